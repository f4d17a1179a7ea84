"""Exclusions and chosen splits: what they change, as of when, and what they leave alone."""

import polars as pl
import pytest

from labelwright.classification.contents import row_key
from labelwright.core.batch import FULL
from labelwright.core.progress import silent
from labelwright.detection.labels.truth import gold_truth, human_truth
from labelwright.store.actions import Action
from labelwright.store.moments import as_of, now
from labelwright.store.workspace import open_workspace
from tests import blobs

BOX = (10, 20, 60, 70)


def act(project, request, kind, names, value=None):
    with open_workspace(project.folder, "read") as workspace:
        ids = dict(workspace.items.table()["name", "item"].rows())
        items = [ids.get(name) or row_key(workspace, name) for name in names]
        workspace.actions.append(Action(request, "Ann", kind, value), items)


def undo(project, request):
    with open_workspace(project.folder, "read") as workspace:
        workspace.actions.undo(f"undo-{request}", "Ann", workspace.actions.get(request).action)


def splits(project, **options):
    return dict(project.dataset(gaps="partial", **options).images["name", "split"].rows())


@pytest.fixture
def images(project, photos, tmp_path):
    """0.png to 5.png have people's labels, and 6.png is gold."""
    for n in range(7):
        folder = photos / ("gold" if n == 6 else "human")
        blobs.draw(
            folder / f"{n}.png", (blobs.RED, (10 + 20 * n, 15 * n, 30 + 20 * n, 20 + 15 * n))
        )
    for kind, numbers in (("human", range(6)), ("gold", [6])):
        boxes = {f"{n}.png": [("red", BOX)] for n in numbers}
        file = blobs.write_coco(tmp_path / f"{kind}.json", boxes, ["red"])
        project.add(file, images=photos / kind, as_=kind)


def test_an_excluded_image_leaves_everything_and_can_come_back(project, images, tmp_path):
    act(project, "out", "exclude", ["0.png", "6.png"])
    result, status = project.export(tmp_path / "out"), project.status()
    assert result.left_out == {"gold": 1, "excluded": 1}
    assert (status.excluded, status.labels.images) == (2, 5)
    with open_workspace(project.folder, "read") as workspace:
        assert (human_truth(workspace, ["red"], silent).coverage == FULL).sum() == 5
        assert gold_truth(workspace, ["red"]).items.is_empty()
        then = now(workspace)
    act(project, "in", "include", ["0.png"])
    assert "0.png" in splits(project)
    with open_workspace(project.folder, "read") as workspace, as_of(workspace, then) as earlier:
        assert (len(earlier.actions.excluded()), len(workspace.actions.excluded())) == (2, 1)
    undo(project, "in")
    assert "0.png" not in splits(project)


def test_an_excluded_image_is_not_picked_or_dealt(project, photos, label):
    for n in range(3):
        blobs.draw(photos / f"{n}.png", (blobs.RED, (10, 20, 60 + n, 70)))
    label()
    act(project, "one", "exclude", ["0.png"])
    assert project.status().labels.boxes == 2
    assert project.pick(3, strategy="random").pool == 2
    act(project, "two", "exclude", ["1.png"])
    assert project.status().review.waiting == 1
    undo(project, "two")
    assert project.status().review.waiting == 2


def test_a_chosen_split_wins_over_any_draw_and_never_lets_gold_train(project, images):
    drawn = splits(project)
    held_out = next(name for name, split in drawn.items() if split == "val")
    other = next(name for name, split in drawn.items() if split == "train")
    act(project, "a", "split", [held_out, "6.png"], "train")
    act(project, "b", "split", [other], "test")
    for options in ({}, {"val": 0.5, "seed": 3}):
        found = splits(project, **options)
        assert (found[held_out], found[other], "6.png" in found) == ("train", "test", False)
        assert "val" in found.values()
    act(project, "c", "split", [held_out, other], None)
    assert splits(project) == drawn


def test_rows_are_excluded_and_moved_alike(project, tmp_path):
    rows = "".join(f"{n},text {n},{'ab'[n % 2]}\n" for n in range(10))
    (tmp_path / "rows.csv").write_text(f"id,text,label\n{rows}")
    project.add(tmp_path / "rows.csv", as_="human")
    act(project, "out", "exclude", ["0"])
    act(project, "move", "split", ["1"], "test")
    result = project.export(tmp_path / "out.csv")
    table = pl.read_csv(tmp_path / "out.csv")
    assert table["id"].to_list() == list(range(1, 10))
    assert table.filter(split="test")["id"].to_list() == [1]
    assert "Rows left out, as they are excluded: 1." in result.notes
    status = project.status()
    assert (status.rows, status.excluded, status.gold, status.human) == (10, 1, 0, 9)
