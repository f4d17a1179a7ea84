import json
import shutil
from pathlib import Path

import polars as pl

from labelwright.core import pictures
from tests import blobs
from tests.health.scenes import ALTERATIONS, BOX, act, item_of, save, scene, scenes


def names(groups):
    return [["/".join(Path(path).parts[-2:]) for path in group] for group in groups]


def splits(project, **options):
    return dict(project.dataset(**options).images["name", "split"].rows())


def add_labels(project, photos, labels, classes=("red",), name="labels", **options):
    file = blobs.write_coco(photos.parent / f"{name}.json", labels, list(classes))
    return project.add(file, images=photos, **options)


def test_a_plain_folder_has_its_copies_listed_best_first(project, photos, cli, monkeypatch):
    scenes(photos, 6)
    shutil.copy(photos / "00.png", photos / "same.png")
    save(ALTERATIONS["everything"](scene(1)), photos / "0-altered.jpg")
    (photos / "damaged.png").write_bytes((photos / "02.png").read_bytes()[:3000])
    project.add(photos)
    found = json.loads(cli("check", "-p", project.folder, "--json").stdout)
    assert names(found["duplicates"]) == [
        ["photos/01.png", "photos/0-altered.jpg"],
        ["photos/00.png", "photos/same.png"],
    ]
    assert (found["leaks"], found["labels"], found["counts"]["gap"]) == ([], 0, 0)
    assert "Images not compared, as they cannot be read: 1." in found["notes"]

    (photos / "damaged.png").unlink()
    save(ALTERATIONS["mirrored"](scene(3)), photos / "later.jpg")
    read, load = set(), pictures.load
    monkeypatch.setattr(pictures, "load", lambda p, **k: (read.add(p.name), load(p, **k))[1])
    assert len(project.check().duplicates) == 3
    assert read == {"later.jpg", "03.png"}


def test_leaks_in_imported_splits_are_named_until_they_are_mended(project, tmp_path):
    root = tmp_path / "set"
    for split, start in (("train", 0), ("val", 10)):
        for name in scenes(root / "images" / split, 4, start):
            (root / "labels" / split).mkdir(parents=True, exist_ok=True)
            (root / "labels" / split / name).with_suffix(".txt").write_text("0 .5 .5 .2 .2\n")
    save(ALTERATIONS["cropped"](scene(0)), root / "images/val/10.png")
    shutil.copy(root / "images/train/01.png", root / "images/val/11.png")
    (root / "data.yaml").write_text("train: images/train\nval: images/val\nnames: [red]\n")
    project.add(root)
    assert names(project.check().leaks) == [
        ["train/00.png", "val/10.png"],
        ["train/01.png", "val/11.png"],
    ]
    exported = project.export(tmp_path / "out")
    (note,) = (note for note in exported.notes if "Near-duplicates" in note)
    assert "00.png (train) and " in note
    assert "10.png (val)" in note

    act(project, "split", [item_of(project, n) for n in ("10.png", "01.png")], "train")
    assert project.check().leaks == []
    act(project, "exclude", [item_of(project, "10.png")])
    assert names(project.check().duplicates) == [["train/01.png", "val/11.png"]]


def test_drawn_splits_keep_copies_with_their_originals(project, photos):
    originals = scenes(photos, 12)
    add_labels(project, photos, {name: [("red", BOX)] for name in originals})
    before = splits(project, val=0.5)
    copies = [save(ALTERATIONS["mirrored"](scene(n)), photos / f"c{n}.jpg").name for n in range(12)]
    add_labels(project, photos, {name: [("red", BOX)] for name in copies}, name="more")
    after = splits(project, val=0.5)
    assert [after[name] for name in copies] == [after[name] for name in originals]
    assert {name: after[name] for name in originals} == before

    act(project, "split", [item_of(project, "c3.jpg")], "test")
    assert {name for name, split in splits(project).items() if split == "test"} == {
        "03.png",
        "c3.jpg",
    }


def test_moving_one_image_of_a_lone_validation_file_moves_few_others(project, photos):
    add_labels(project, photos, {name: [("red", BOX)] for name in scenes(photos, 10)}, name="val")
    act(project, "split", [item_of(project, "00.png")], "train")
    assert list(splits(project).values()).count("val") == 2


def test_a_mirrored_copy_of_gold_is_not_exported(project, photos):
    scenes(photos, 3)
    save(ALTERATIONS["mirrored"](scene(0)), photos / "copy.jpg")
    add_labels(project, photos, {"00.png": [("red", BOX)]}, name="gold", as_="gold")
    add_labels(project, photos, {name: [("red", BOX)] for name in ("01.png", "02.png", "copy.jpg")})
    assert set(splits(project)) == {"01.png", "02.png"}


def test_odd_boxes_gaps_and_balance(project, photos):
    labels = {name: [("red", BOX), ("red", (100, 60, 150, 120))] for name in scenes(photos, 12)}
    labels["00.png"] += [("red", (5, 5, 9, 9)), ("red", (21, 20, 80, 70))]
    labels["01.png"] += [("red", (0, 0, 200, 149)), ("red", (0, 100, 190, 110))]
    labels["02.png"] += [("red", (150, 5, 160, 15))]
    add_labels(project, photos, labels)
    add_labels(project, photos, {"03.png": [("green", (90, 5, 120, 40))]}, ["green"], "greens")
    found = project.check()
    boxes = {
        kind: [one.box for one in own] for kind, own in found.findings.items() if kind != "gap"
    }
    assert boxes == {
        "repeated_box": [[21, 20, 80, 70]],
        "suspect": [],
        "tiny_box": [[5, 5, 9, 9]],
        "huge_box": [[0, 0, 200, 149]],
        "odd_shape": [[0, 100, 190, 110]],
        "size_outlier": [[150, 5, 160, 15]],
    }
    balance = [(c.name, c.labels, c.items, c.gaps, c.rare) for c in found.classes]
    assert balance == [("red", 29, 12, 0, False), ("green", 1, 1, 11, True)]
    assert {one.detail for one in found.findings["gap"]} == {"Not examined for green"}
    assert sum(one.boxes for one in found.box_sizes) == found.labels == 30


def test_a_misnamed_box_is_a_suspect(project, photos, label):
    labels = {}
    for n in range(12):
        box = (10 + 9 * n, 10 + 6 * n, 50 + 9 * n, 40 + 7 * n)
        name = "red" if n % 2 else "green"
        blobs.draw(photos / f"{n}.png", (blobs.RED if n % 2 else blobs.GREEN, box))
        labels[f"{n}.png"] = [("green" if n == 1 else name, box)]
    add_labels(project, photos, labels, ["red", "green"])
    label(classes="red,green", learn=False)
    (suspect,) = project.check(learn=True).findings["suspect"]
    assert (Path(suspect.path).name, suspect.name) == ("1.png", "green")


def test_rows_that_differ_in_case_and_punctuation_are_copies(project):
    texts = [f"message number {n}" for n in range(8)]
    rows = {
        "id": [f"r{n}" for n in range(16)],
        "text": [*texts, *(f"{text.upper()} !!" for text in texts)],
        "label": ["a", "b"] * 7 + ["a", None],
        "split": ["train"] * 15 + ["test"],
    }
    project.add(pl.DataFrame(rows), name="rows", as_="human")
    found = project.check()
    assert sorted(found.duplicates) == [[f"r{n}", f"r{n + 8}"] for n in range(8)]
    assert found.leaks == [["r7", "r15"]]
    assert [one.path for one in found.findings["gap"]] == ["r15"]
    drawn = project.dataset(val=0.5)["split"].to_list()
    assert drawn[:8] == drawn[8:]
    assert set(drawn) == {"train", "val"}
