import json
import shutil
from dataclasses import asdict
from pathlib import Path

import polars as pl
import pytest

from labelwright import LabelwrightError
from labelwright.store.workspace import open_workspace
from tests import blobs
from tests.health.scenes import ALTERATIONS, BOX, act, answer, item_of, save, scene, scenes

OTHER = (100, 60, 150, 120)


@pytest.fixture
def labelled(project, photos, tmp_path):
    names = [*scenes(photos, 9), save(ALTERATIONS["mirrored"](scene(0)), photos / "copy.jpg").name]
    labels = {name: [("red", BOX), ("green", OTHER)] for name in names}
    file = blobs.write_coco(tmp_path / "drawn.json", labels, ["red", "green", "blue"])
    project.add(file, images=photos, name="drawn")
    return project


def written(project, out, **options):
    project.export(out, **options)
    coco = json.loads((out / "annotations.json").read_text())
    return coco["images"], coco["annotations"], coco["categories"]


def counts(changes):
    return {
        k: n
        for k, n in asdict(changes).items()
        if k in ("added", "removed", "moved", "renamed", "edited", "confirmed") and n
    }


def test_a_snapshot_exports_the_same_whatever_happens(labelled, photos, tmp_path, label):
    project = labelled
    answer(project, "one", "first", item_of(project, "01.png"), ("blue", BOX))
    act(project, "split", [item_of(project, "02.png")], "test")
    gold = blobs.write_coco(tmp_path / "gold.json", {"00.png": [("red", BOX)]}, ["red"])
    project.add(gold, images=photos, as_="gold")
    project.snapshot("v1")
    options = ({}, {"val": 0.5, "seed": 3, "classes": "red"})
    then = [written(project, tmp_path / f"then{n}", **own) for n, own in enumerate(options)]

    with open_workspace(project.folder, "read") as workspace:
        workspace.answers.undo("undo", "first", "one")
    answer(project, "two", "second", item_of(project, "03.png"))
    act(project, "exclude", [item_of(project, "04.png")])
    scenes(photos, 3, 20)
    label(threshold=0.9)
    project.rename_class("red", "crimson")
    project.merge_classes(["green"], "blue")
    project.remove("drawn")
    (photos / "00.png").unlink()
    project.gc(0)
    for n, own in enumerate(options):
        assert written(project, tmp_path / f"later{n}", snapshot="V1", **own) == then[n]
    assert project.dataset(snapshot="v1").classes == ("red", "green", "blue")
    assert [entry.name for entry in project.classes().classes] == ["crimson", "blue"]


def test_changed_gone_and_moved_files_are_told_apart(labelled, photos, tmp_path):
    labelled.snapshot("v1")
    splits = dict(labelled.dataset().images["name", "split"].rows())
    save(scene(50), photos / "01.png")
    (photos / "02.png").unlink()
    moved = Path(shutil.move(photos / "03.png", tmp_path))
    labelled.add(moved)
    result = labelled.export(tmp_path / "out", snapshot="v1")
    changed, gone = (note for note in result.notes if "since snapshot 'v1'" in note)
    assert ("changed" in changed, "01.png" in changed, "gone" in gone, "02.png" in gone) == (
        True,
    ) * 4
    assert result.left_out == {"changed": 1}
    with pytest.warns(UserWarning, match="since snapshot"):
        images = labelled.dataset(snapshot="v1").images
    del splits["01.png"]
    assert dict(images["name", "split"].rows()) == splits
    assert images.filter(name="03.png")["path"].item() == str(moved)


def test_a_name_is_text_and_is_taken_once(labelled, tmp_path):
    for name in ("../../up", "<b>é</b> 1/2"):
        labelled.snapshot(name)
    assert [one.name for one in labelled.snapshot().snapshots] == ["../../up", "<b>é</b> 1/2"]
    assert not list(tmp_path.rglob("up"))
    for name, message in (
        ("../../UP ", "already"),
        (" ", "one line"),
        ("a\nb", "one line"),
        ("Now", "stands for"),
    ):
        with pytest.raises(LabelwrightError, match=message):
            labelled.snapshot(name)
    with pytest.raises(LabelwrightError, match=r"no snapshot 'v9'.*up"):
        labelled.export(tmp_path / "out", snapshot="v9")


def test_diff_says_what_changed_and_by_whom(labelled, photos, cli):
    project = labelled
    project.snapshot("v1")
    assert project.diff("v1").changed == []
    item = {n: item_of(project, f"0{n}.png") for n in range(1, 6)}
    answer(project, "a", "first", item[1], ("red", (24, 20, 84, 70)), ("blue", OTHER))
    answer(project, "b", "second", item[2], ("red", BOX), ("blue", (160, 5, 190, 40)))
    act(project, "split", [item[4]], "test")
    act(project, "exclude", [item[3]])
    scenes(photos, 1, 30)
    project.add(photos)
    project.snapshot("v2")
    found = project.diff("v1", "v2")
    assert {(one.kind, one.name): counts(one) for one in found.by_whom} == {
        ("reviewer", "first"): {"moved": 1, "renamed": 1, "removed": 2},
        ("reviewer", "second"): {"added": 1, "removed": 1, "confirmed": 1},
    }
    assert {one.name: (one.before, one.after) for one in found.by_class} == {
        "red": (10, 9),
        "green": (10, 7),
        "blue": (0, 2),
    }
    changed = {Path(one.path).name: one for one in found.changed}
    assert (changed["03.png"].state, changed["30.png"].state) == ("excluded", "added")
    assert (changed["04.png"].split_after, changed["04.png"].by) == ("test", ["first"])
    assert counts(project.diff("v2", "v1").labels)["added"] == 3
    printed = cli("diff", "v1", "v2", "-p", project.folder).stdout
    assert "01.png: 1 moved, 1 renamed, by first" in printed

    project.rename_class("red", "crimson")
    renamed = project.diff("v2")
    assert renamed.classes_renamed == {"red": "crimson"}
    assert [(one.kind, counts(one)) for one in renamed.by_whom] == [("classes", {"renamed": 9})]


def test_diff_credits_runs_and_datasets_and_hides_a_blind_audit(project, photos, label, tmp_path):
    for n in range(4):
        blobs.draw(photos / f"{n}.png", (blobs.RED, (10 + 20 * n, 10, 50 + 25 * n, 60)))
    project.add(photos)
    project.snapshot("empty")
    label()
    found = project.diff("empty")
    assert [(one.kind, one.name, one.added) for one in found.by_whom] == [("run", "1", 4)]
    assert {one.coverage_gained for one in found.by_class} == {4}
    project.snapshot("run")
    project.add(blobs.write_coco(tmp_path / "hand.json", {"0.png": []}, ["red"]), images=photos)
    assert [(o.kind, o.name, o.removed) for o in project.diff("run").by_whom] == [
        ("dataset", "hand", 1)
    ]
    project.pick(4, strategy="audit")
    hidden = project.diff("empty", "run")
    assert len(hidden.changed) == hidden.labels.added == 4 - int(hidden.notes[0].split()[-1][:-1])
    assert hidden.labels.added <= 1


def test_rows_are_kept_and_compared(project, tmp_path):
    rows = pl.DataFrame({"id": list("abcd"), "text": list("wxyz"), "label": ["p", "q", "p", None]})
    project.add(rows, name="rows", as_="human")
    project.snapshot("v1")
    then = project.dataset(val=0.3)
    answer(project, "one", "first", "a", label="q")
    answer(project, "two", "first", "d", label="p")
    act(project, "exclude", ["b"])
    found = project.diff("v1")
    assert [(one.name, counts(one)) for one in found.by_whom] == [
        ("first", {"added": 1, "removed": 1, "renamed": 1})
    ]
    project.rename_class("p", "positive")
    project.add(
        rows.with_columns(text=pl.col("text") + "!"), name="rows", as_="human", replace=True
    )
    project.gc(0)
    assert project.dataset(val=0.3, snapshot="v1").equals(then)
    for _ in range(2):
        assert project.export(tmp_path / "v1.csv", snapshot="v1").rows == 4
