"""Telling a folder's format, and finding each label's own image."""

from pathlib import Path

import pytest

from labelwright import formats
from labelwright.core.errors import LabelwrightError
from tests.formats.builders import by_name, coco, lay_out, read, voc

SIZE = (100, 50)
LINE = "0 .2 .4 .2 .4\n"


def found(root, files, **options):
    paths = read(root, files, **options).dataset.images["path"]
    return [path and Path(path).relative_to(root).as_posix() for path in paths]


def naming(*names):
    return coco([{"id": id, "file_name": name} for id, name in enumerate(names)], [])


def test_sidecars_are_not_labels(tmp_path):
    files = {
        "a.jpg": SIZE,
        "a.txt": "a cat on a mat",
        "empty.txt": "",
        "gps.txt": "12 51.5 0.12 33 7\n",
        "a.jpg.json": {"title": "a.jpg", "images": [], "data": {}},
        "a.xml": "<metadata><annotation>holiday</annotation></metadata>",
        "list.csv": "filename,date\na.jpg,today",
        "settings.yaml": "names: [me]",
        "export/labelwright-export.json": {},
        "export/annotations.json": coco([{}], [{}]),
    }
    assert formats.detect(lay_out(tmp_path, files)) is None


def test_two_formats_side_by_side_are_listed(tmp_path):
    lay_out(tmp_path, {"x/a.xml": voc(), "y/a.txt": LINE})
    with pytest.raises(LabelwrightError, match=r"voc \(x.a.xml\), yolo \(y.a.txt\)"):
        formats.detect(tmp_path)


def test_labels_at_the_top_speak_for_the_folder(tmp_path):
    imported = read(tmp_path, {"c.json": coco([{}], [{}]), "old/a.xml": voc()})
    assert imported.format == "coco"
    assert "also holds voc" in imported.notes[0]


def test_separators_case_and_another_machines_folders(tmp_path):
    names = naming("x\\a.jpg", "b.jpg", "C:\\data\\c.png", "../d.jpg")
    pictures = ["images/x/a.jpg", "images/b.JPG", "images/c.png", "images/d.jpg"]
    assert found(tmp_path, {"c.json": names, **dict.fromkeys(pictures, SIZE)}) == pictures


def test_a_missing_image_never_takes_its_namesake(tmp_path):
    files = {"c.json": naming("x/a.jpg", "y/a.jpg", "z/b.jpg"), "x/a.jpg": SIZE, "x/b.jpg": SIZE}
    assert found(tmp_path, files) == ["x/a.jpg", None, None]


def test_a_name_that_fits_two_images_takes_neither(tmp_path):
    files = {"c.json": naming("a.jpg"), "x/a.jpg": SIZE, "y/a.jpg": SIZE}
    assert found(tmp_path, files) == [None]
    assert found(tmp_path, {}, images=tmp_path / "y") == ["y/a.jpg"]


def test_splits_that_repeat_a_name_keep_their_own_image(tmp_path):
    files = {f"annotations/instances_{s}2017.json": naming("a.jpg") for s in ("train", "val")}
    files |= {"train2017/a.jpg": SIZE, "val2017/a.jpg": SIZE}
    assert found(tmp_path, files) == ["train2017/a.jpg", "val2017/a.jpg"]
    assert by_name(formats.read(tmp_path).dataset, "split") == {
        "train/a.jpg": "train",
        "val/a.jpg": "val",
    }


def test_nested_label_folders_mirror_the_images(tmp_path):
    files = {f"labels/{folder}/a.txt": LINE for folder in ("x", "y", "z")}
    files |= {"images/x/a.jpg": SIZE, "images/y/a.png": SIZE}
    assert found(tmp_path, files) == ["images/x/a.jpg", "images/y/a.png", None]


def test_a_label_never_moves_to_an_unlabelled_namesake(tmp_path):
    files = {"labels/x/a.txt": LINE, "labels/y/b.txt": LINE, "images/y/b.jpg": SIZE}
    assert found(tmp_path, {**files, "images/y/a.jpg": SIZE})[:2] == [None, "images/y/b.jpg"]


def test_empty_means_no_objects_and_missing_means_unlabelled(tmp_path):
    files = {"labels/a.txt": "", "images/a.jpg": SIZE, "images/b.jpg": SIZE}
    dataset = read(tmp_path, files, classes=["cat"]).dataset
    assert by_name(dataset, "unknown") == {"a.jpg": [], "b.jpg": ["cat"]}


def test_a_renamed_voc_pair_follows_the_file(tmp_path):
    files = {"new.xml": voc(name="old.jpg"), "new.png": SIZE, "old.jpg": SIZE}
    assert found(tmp_path, files)[0] == "new.png"
