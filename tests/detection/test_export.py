import json

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from ruamel.yaml import YAML

from labelwright import LabelwrightError, Project, formats
from tests.blobs import BLUE, GREEN, RED, draw, read_coco, write_coco

BOX, OTHER, THIRD = (10, 20, 60, 70), (100, 40, 150, 120), (65, 100, 90, 140)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def doubts(photos, label):
    """One sure box, one likely, one faint and one rejected; and an image with no doubts."""
    patches = [
        (RED, BOX),
        ((0, 128, 0), OTHER),
        ((0, 0, 25), THIRD),
        ((9, 0, 0), (160, 5, 190, 30)),
    ]
    draw(photos / "doubtful.png", *patches)
    draw(photos / "sure.png", (BLUE, BOX))
    label()


def test_by_default_unresolved_boxes_are_decided_and_counted(project, doubts, out):
    result = project.export(out)
    assert result.unresolved == {"total": 2, "kept": 1, "class_guessed": 0, "dropped": 1}
    image = read_coco(out)["doubtful.png"]
    assert image["boxes"] == {("red", BOX), ("green", OTHER)}
    assert [a["state"] for a in image["annotations"]] == ["accepted", "unresolved"]
    assert image["absent"] == {"blue"}
    assert len(COCO(out / "annotations.json").anns) == result.boxes == 3


def test_all_writes_rejected_candidates_too(project, doubts, out):
    project.export(out, all=True)
    states = [a["state"] for a in read_coco(out)["doubtful.png"]["annotations"]]
    assert states == ["accepted", "unresolved", "unresolved", "rejected"]


def test_masked_boxes_are_neither_objects_nor_background(project, doubts, out):
    project.export(out, unresolved="mask")
    image = read_coco(out)["doubtful.png"]
    assert image["boxes"] == {("red", BOX)}
    assert {a["class"] for a in image["annotations"] if a["iscrowd"]} == {"green", "blue"}
    with pytest.raises(LabelwrightError, match="best-guess, paint or withhold"):
        project.export(out, format="yolo", unresolved="mask")


def test_painting_greys_a_copy(project, photos, doubts, out):
    original = (photos / "doubtful.png").read_bytes()
    project.export(out, unresolved="paint")
    image = read_coco(out)["doubtful.png"]
    painted = Image.open(out / "images" / image["file_name"])
    assert [painted.getpixel(box[:2]) for box in (BOX, OTHER, THIRD)] == [RED, *[(114,) * 3] * 2]
    assert len(image["annotations"]) == 1
    assert (photos / "doubtful.png").read_bytes() == original


def test_withholding_leaves_the_image_out(project, doubts, out):
    assert project.export(out, unresolved="withhold").left_out == {"withheld": 1}
    assert set(read_coco(out)) == {"sure.png"}


def test_a_crowd_is_painted_for_yolo_sparing_its_objects(project, photos, out):
    draw(photos / "a.png", (RED, BOX))
    crowd = ("red", (0, 0, 100, 100), {"iscrowd": 1})
    project.add(write_coco(photos / "a.json", {"a.png": [("red", BOX), crowd]}, ["red"]))
    project.export(out, format="yolo")
    (path,) = (out / "images").rglob("*.png")
    picture = Image.open(path)
    assert [picture.getpixel(at) for at in ((2, 2), (30, 30), (150, 30))] == [
        (114,) * 3,
        RED,
        (0, 0, 0),
    ]
    with pytest.raises(LabelwrightError, match="No image is left"):
        project.export(out, format="yolo", pictures=False)


@pytest.mark.parametrize(
    ("options", "shown"),
    [
        ({}, (114,) * 3),
        ({"unresolved": "mask"}, (0, 0, 0)),
        ({"gaps": "partial"}, (0, 0, 0)),
        ({"format": "cvat"}, (0, 0, 0)),
    ],
)
def test_a_crowd_is_painted_only_for_plain_trainers(project, photos, out, options, shown):
    original = draw(photos / "a.png", (RED, BOX)).read_bytes()
    crowd = ("red", (0, 0, 100, 100), {"iscrowd": 1})
    project.add(write_coco(photos / "a.json", {"a.png": [("red", BOX), crowd]}, ["red"]))
    notes = project.export(out, **options).notes
    picture = Image.open(next((out / "images").rglob("*.png")))
    assert [picture.getpixel(at) for at in ((2, 2), (30, 30))] == [shown, RED]
    assert any("painted grey" in note for note in notes) == (not options)
    assert formats.read(out).dataset.boxes["ignore"].to_list() == [False, True]
    assert (photos / "a.png").read_bytes() == original


def test_class_order_is_kept_and_ids_are_stable(project, photos, label, out, tmp_path):
    draw(photos / "a.png", (RED, BOX), (BLUE, OTHER))
    label(classes="red,green,blue")
    project.label(classes="blue,red")
    project.export(out)
    categories = json.loads((out / "annotations.json").read_text())["categories"]
    assert [(c["id"], c["name"]) for c in categories] == [(3, "blue"), (1, "red")]
    project.export(tmp_path / "yolo", format="yolo")
    assert dict(YAML().load(tmp_path / "yolo" / "data.yaml")["names"]) == {0: "blue", 1: "red"}
    (labels,) = (tmp_path / "yolo" / "labels").rglob("*.txt")
    rows = sorted(np.loadtxt(labels).tolist())
    assert rows == [
        pytest.approx(r, abs=1e-5)
        for r in ([0, 0.625, 80 / 150, 0.25, 80 / 150], [1, 0.175, 0.3, 0.25, 1 / 3])
    ]


def test_imported_category_ids_are_names(project, photos, out):
    draw(photos / "a.png")
    project.add(write_coco(photos / "a.json", {"a.png": [("cat", BOX)]}, {"dog": 18, "cat": 7}))
    project.export(out)
    coco = json.loads((out / "annotations.json").read_text())
    assert [(c["id"], c["name"]) for c in coco["categories"]] == [(18, "dog"), (7, "cat")]
    assert coco["annotations"][0]["category_id"] == 7


def test_splits_are_seeded_and_keep_groups_whole(project, photos, label, out):
    for site in range(10):
        for frame in range(3):
            draw(photos / f"site{site}" / f"{site}-{frame}.png", (RED, (site, frame, 50, 50)))
    label(group_by="folder")

    def splits(**options):
        project.export(out, pictures=False, **options)
        return {name: image["split"] for name, image in read_coco(out).items()}

    first = splits(seed=1, val=0.2, test=0.1)
    assert sorted(first.values()) == ["test"] * 3 + ["train"] * 21 + ["val"] * 6
    assert len({(name[0], split) for name, split in first.items()}) == 10
    assert splits(seed=1, val=0.2, test=0.1) == first != splits(seed=2, val=0.2, test=0.1)


def test_an_image_keeps_its_split_until_val_would_be_empty(project, photos, label, out):
    def splits(**options):
        notes = project.export(out, pictures=False, **options).notes
        return {name: image["split"] for name, image in read_coco(out).items()}, str(notes)

    def add(numbers):
        for n in numbers:
            draw(
                photos / f"{n}.png", (RED, (17 * (n % 10), 60 * (n // 10), 17 * (n % 10) + 20, 140))
            )
        label()

    def exclude(name):
        project.find(where=f'name = "{name}"', exclude=True, yes=True)

    add(range(10))
    first = splits()[0]
    project.snapshot("v1")
    val = [name for name, split in first.items() if split == "val"]
    exclude(val[0])
    assert splits()[0].items() < first.items()
    exclude(val[1])
    refilled, notes = splits()
    assert "val" in refilled.values() and "Moved from the split of an earlier export" in notes
    project.find(where="excluded", include=True, yes=True)
    add(range(10, 20))
    assert splits()[0].items() > first.items()
    assert splits(snapshot="v1")[0] == first


def test_imported_splits_stay_unless_they_cut_a_group(project, photos, out):
    names = [f"{number}.png" for number in range(5)]
    for number, name in enumerate(names):
        draw(photos / name, (RED, (number, 0, 50, 50)))
    fields = {
        "split": ["train", "train", "val", "val", "test"],
        "group": ["a", "a", "a", None, None],
    }
    project.add(write_coco(photos / "a.json", dict.fromkeys(names, ()), ["red"], **fields))
    assert "keep their group whole: 1" in project.export(out).notes[0]
    assert [read_coco(out)[name]["split"] for name in names] == ["train"] * 3 + ["val", "test"]


def test_gold_and_its_copies_never_enter_an_export(project, photos, label, out):
    gold = draw(photos / "gold.png", (RED, BOX), (GREEN, OTHER))
    Image.open(gold).resize((400, 300)).save(photos / "resized.jpg", quality=70)
    draw(photos / "other.png", (RED, BOX), (GREEN, THIRD))
    project.add(write_coco(photos / "gold.json", {"gold.png": [("red", BOX)]}, ["red"]), as_="gold")
    label()
    for options in ({}, {"all": True}, {"gaps": "partial"}):
        assert project.export(out, **options).left_out == {"gold": 1, "copy_of_gold": 1}
        assert set(read_coco(out)) == {"other.png"}
    with pytest.raises(LabelwrightError, match="is gold"):
        project.export(out, datasets="gold")


def test_a_mapping_merges_classes(project, doubts, out):
    assert project.export(out, mapping="green=red").classes == ["red", "blue"]
    assert read_coco(out)["doubtful.png"]["boxes"] == {("red", BOX), ("red", OTHER)}
    with pytest.raises(LabelwrightError, match="Unknown class 'van'"):
        project.export(out, mapping="van=red")


@pytest.mark.parametrize(
    "format", [name for name in formats.names(writable=True) if not formats.get(name).keeps_tracks]
)
def test_an_export_comes_back_with_its_boxes(project, doubts, segmenter, out, tmp_path, format):
    project.export(out, format=format)
    again = Project(tmp_path / "again")
    added = again.add(out)
    assert (added.pictures, added.boxes) == (2, 3)
    again.export(tmp_path / "back")
    back = sorted(box for image in read_coco(tmp_path / "back").values() for box in image["boxes"])
    assert back == [("blue", BOX), ("green", OTHER), ("red", BOX)]


def test_reimported_machine_labels_do_not_become_a_persons(project, doubts, out, tmp_path):
    project.export(out, all=True)
    again = Project(tmp_path / "again")
    assert again.add(out).kind == "machine"
    result = again.export(tmp_path / "back")
    assert result.machine_share["red"] == 1
    assert ("red", (160, 5, 190, 30)) not in read_coco(tmp_path / "back")["doubtful.png"]["boxes"]


def test_an_export_never_destroys_other_files(project, photos, doubts, out):
    with pytest.raises(LabelwrightError, match="is not an export"):
        project.export(photos)
    project.export(out)
    project.export(out, format="yolo")
    assert not (out / "annotations.json").exists()
    (out / "labels" / "notes.txt").write_text("mine")
    with pytest.raises(LabelwrightError, match="has changed since"):
        project.export(out)
    assert (out / "labels" / "notes.txt").exists()
    project.export(out, overwrite=True)
    assert [path.name for path in out.parent.glob(".out*")] == []


def test_a_failed_export_leaves_the_last_one(project, doubts, out, monkeypatch):
    project.export(out)

    def full_disk(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("pathlib.Path.write_bytes", full_disk)
    with pytest.raises((OSError, LabelwrightError), match="No space"):
        project.export(out, format="yolo")
    assert len(read_coco(out)) == 2


def test_images_that_have_gone_are_counted_and_can_come_back(project, photos, doubts, out):
    (photos / "sure.png").unlink()
    assert project.export(out).left_out == {"missing": 1}
    moved = photos.rename(photos.with_name("moved"))
    with pytest.raises(LabelwrightError, match=r"2 missing.*new folder"):
        project.export(out)
    project.add(moved)
    assert project.export(out).boxes == 2


def test_a_damaged_image_is_named_and_the_rest_are_converted(project, photos, out):
    draw(photos / "whole.tif", (RED, BOX))
    cut = draw(photos / "cut.tif", (RED, OTHER))
    cut.write_bytes(cut.read_bytes()[:-9000])
    boxes = {"whole.tif": [("red", BOX)], "cut.tif": [("red", OTHER)]}
    project.add(write_coco(photos / "a.json", boxes, ["red"]))
    result = project.export(out)
    assert result.left_out == {"failed": 1}
    assert "cut.tif" in result.notes[0]
    assert Image.open(out / "images" / read_coco(out)["whole.tif"]["file_name"]).format == "PNG"
