"""Clicks and boxes become masks, through the server and the real SAM."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from labelwright.core import masks
from labelwright.review.clicks import window_around
from labelwright.sources.sam2.segmenter import Sam2Segmenter
from tests.blobs import BLUE, RED, SIZE, draw, write_coco
from tests.review.reviewers import BOX, OTHER, Reviewer, exported


@pytest.fixture
def boxed(project, photos):
    draw(photos / "a.png", (RED, BOX), (BLUE, OTHER))
    boxes = {"a.png": [("red", BOX), ("red", (160, 5, 190, 30))]}
    project.add(write_coco(photos / "set.json", boxes, ["red"]))
    return project.explain(photos / "a.png").item


def test_real_sam_follows_clicks_boxes_and_earlier_masks(project, boxed, serve, monkeypatch):
    file = project.folder / "labelwright.yaml"
    file.write_text(f"{file.read_text()}refiner_size: 256\n")
    page, view = Reviewer(serve().url, "first"), {"item": boxed, "window": (-9, 5, 220, 160)}
    assert page.post("masks/prepare", **view).json()["window"] == [0, 0, *SIZE]
    monkeypatch.delattr(Sam2Segmenter, "encode")

    def best(**prompt):
        return page.post("masks", **view, **prompt).raise_for_status().json()["guesses"][0]

    def pixels(guess):
        return masks.decode(guess["mask"], *SIZE)

    first, second = {"point": (35, 45)}, {"point": (125, 80)}
    one = best(clicks=[first])
    assert one["box"] == pytest.approx(BOX, abs=3)
    assert best(box=OTHER)["box"] == pytest.approx(OTHER, abs=3)
    both = best(clicks=[first, second], mask=one["mask"])
    assert pixels(both)[[45, 80], [35, 125]].all()
    fewer = best(clicks=[first, second, second | {"positive": False}], mask=both["mask"])
    assert pixels(fewer)[[45, 80], [35, 125]].tolist() == [True, False]

    brushed = np.zeros(SIZE[::-1], bool)
    brushed[135:137, 5:190] = True
    added = pixels(best(clicks=[first], mask=masks.encode(brushed, 0, 0, *SIZE)))
    assert added[45, 35]
    assert (added[120:] == brushed[120:]).all()

    assert page.post("masks", **view, clicks=[{"point": (-5, 9)}]).json() == {"guesses": []}
    for broken in (
        "{",
        masks.encode(brushed, 0, 0, 300, 300),
        '{"size": [150, 200], "counts": "~"}',
    ):
        assert "broken" in page.post("masks", **view, clicks=[first], mask=broken).json()["error"]


def test_the_editor_shows_the_machines_mask_on_a_persons_box(project, boxed, segmenter, serve):
    project.segment()
    project.pick(1, strategy="masks")
    masked, doubted = Reviewer(serve().url, "first").next()["boxes"]
    assert (masked["mask_by"], masks.bounds(masked["mask"])) == ("machine", [10, 20, 50, 50])
    assert (doubted["mask"], doubted["reasons"]) == (None, ["no mask fitted it"])
    assert doubted["origin"] == "mask"


def test_a_mask_that_is_taken_off_stays_off(project, boxed, segmenter, serve):
    project.snapshot("boxes")
    project.segment()
    (author,) = project.diff("boxes").by_whom
    assert (author.kind, author.edited) == ("segmenter", 1)
    project.snapshot("masks")
    page = Reviewer(serve().url, "first")
    card = page.open(item := project.find().items[0]["id"])
    cleared = card["boxes"][0] | {"extras": {"mask_by": "box"}}
    page.send({"ticket": card["ticket"], "boxes": [cleared]})
    assert project.segment().masks.failed == 2
    assert [box["mask"] for box in page.open(item)["boxes"]] == [None, None]
    (image,) = exported(project).values()
    assert [one["mask_by"] for one in image["annotations"]] == ["box", "box"]
    (author,) = project.diff("masks").by_whom
    assert (author.name, author.edited) == ("first", 1)


def test_the_machines_mask_on_a_persons_box_is_sent_for_review(project, boxed, segmenter, tmp_path):
    project.segment()
    project.pick(1, strategy="masks")
    project.send_queue(tmp_path / "sent", format="cvat")
    assert (file := tmp_path / "sent/annotations.xml").read_text().count("<mask ") == 1
    assert project.receive_answers(file).boxes == 0


@settings(max_examples=50)
@given(st.tuples(*[st.integers(8, 9000)] * 2), st.tuples(*[st.floats(-0.2, 1.2)] * 4))
def test_a_window_holds_what_is_in_view_and_lies_in_the_image(size, shares):
    low, high = np.sort(np.reshape(shares, (2, 2)), axis=0) * size
    start, end = np.reshape(window_around([*low, *high], size), (2, 2))
    assert ((start >= 0) & (start < end) & (end <= size)).all()
    assert ((start <= low.clip(0, size)) & (end >= high.clip(0, size))).all()
