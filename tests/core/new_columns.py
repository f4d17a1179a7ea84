"""The journeys of `test_geometry`, which runs them with three more columns registered."""

import sys
from pathlib import Path

import polars as pl

from labelwright import Project, formats
from labelwright.core.dataset import BoxDataset
from labelwright.store.workspace import open_workspace
from tests import blobs
from tests.review.reviewers import Reviewer

BOX, OTHER, MOVED = (10, 20, 60, 70), (100, 40, 150, 120), (120, 40, 174, 120)
NEW = ("angle", "anchor", "occluded")


def plain_project(folder):
    """Make a project whose file has none of the new columns, and give its dataset's digest."""
    boxes = {"a.png": [("red", BOX, {"score": 0.9})]}
    project = Project(folder / "project")
    project.add(blobs.write_coco(folder / "found.json", boxes, ["red"]), as_="machine")
    project.label()
    with open_workspace(project.folder, "read") as workspace:
        return workspace.datasets.all()[0].record.digest


def exported(project, out, **options):
    project.export(out, format="parquet", **options)
    return formats.read(out).dataset.boxes


def write(folder, images, boxes):
    """A Parquet dataset of these columns."""
    formats.write(BoxDataset.build(["red"], images, boxes), folder, "parquet")
    return folder


def photos(folder):
    """From a file in fractions, through a run and a review, to an export."""
    blobs.draw(folder / "photos/a.png", (blobs.RED, BOX), size=(200, 160))
    x1, y1, x2, y2 = zip(BOX, OTHER, strict=True)
    corners = {"x1": x1, "y1": y1, "x2": x2, "y2": y2}
    fractions = {k: [v / (200 if k[0] == "x" else 160) for v in own] for k, own in corners.items()}
    given = {"angle": [30.0, 45.0], "anchor": [[0.25, 0.25], [0.5, 0.5]], "occluded": [True] * 2}
    boxes = {"image": [0, 0], "class": ["red"] * 2, "score": [0.9, 0.8], **fractions, **given}
    file = write(folder / "found", {"name": ["a.png"], "normalised": [True]}, boxes)
    project = Project(folder / "project")
    project.add(file, as_="machine", images=folder / "photos")
    project.label(threshold=0.5)
    expected = [(30, [50, 40], True), (45, [100, 80], True)]
    assert project.labels().sort("x1").select(NEW).rows() == expected
    assert exported(project, folder / "by_run").sort("x1").select(NEW).rows() == expected
    assert (
        "Angles left out, as voc has none: 2." in project.export(folder / "voc", format="voc").notes
    )

    project.pick(1, strategy="random")
    server = project.review(port=0)
    try:
        reviewer = Reviewer(server.url, "first")
        boxes = [{"name": "red", "box": BOX}, {"name": "red", "box": MOVED, "shown": OTHER}]
        reviewer.send({"ticket": reviewer.next()["ticket"], "boxes": boxes, "complete": ["red"]})
    finally:
        server.stop()
    answered = exported(project, folder / "answered").sort("x1")
    assert answered["score"].null_count() == 2
    assert answered.select(NEW).rows() == expected


def tracks(folder):
    """Each frame's box keeps its own value, and a box that fills a gap has none."""
    frames = [frame for frame in range(1, 21) if frame != 10]
    lines = [f"{frame},-1,{10 + 2 * frame},20,40,80,0.9,-1,-1,-1\n" for frame in frames]
    (folder / "walk/det").mkdir(parents=True)
    (folder / "walk/det/det.txt").write_text("".join(lines))
    read = formats.read

    def read_with_angles(*arguments, **options):
        """No built-in format has both frames and angles."""
        imported = read(*arguments, **options)
        boxes = imported.dataset.boxes
        boxes.replace_column(boxes.get_column_index("angle"), (boxes["x1"] / 2 - 5).alias("angle"))
        return imported

    formats.read = read_with_angles
    project = Project(folder / "project")
    project.add(folder / "walk/det/det.txt", as_="machine")
    formats.read = read
    project.label()
    expected = [*range(1, 10), None, *range(11, 21)]
    assert project.labels().sort("x1")["angle"].to_list() == expected
    boxes = exported(project, folder / "out").filter(pl.col("observed")).sort("x1")
    assert boxes["angle"].to_list() == frames
    assert boxes["track"].unique().to_list() == [1]
    assert boxes["occluded"].null_count() == boxes.height


def run():
    journey, folder, digest = sys.argv[1], Path(sys.argv[2]), sys.argv[3]
    assert plain_project(folder / "after") == digest
    earlier = exported(Project(folder / "before/project"), folder / "earlier")
    assert earlier.select(NEW).rows() == [(None, None, None)]
    {"photos": photos, "tracks": tracks}[journey](folder)
