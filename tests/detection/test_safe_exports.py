"""Exports can be shared and trained on as they come."""

import json
import os

import numpy as np
import polars as pl
import pytest
from PIL import Image
from pycocotools.coco import COCO
from ruamel.yaml import YAML

from labelwright import LabelwrightError, Project, formats
from labelwright.core.files import without_folders
from labelwright.formats.naming import relative_names
from tests.blobs import SIZE, read_coco, write_coco
from tests.core.test_metadata import SECRET, exif

BOX, NEAR, OTHER = (10, 10, 60, 60), (12, 10, 62, 60), (100, 20, 150, 70)
STILL_FORMATS = [n for n in formats.names(writable=True) if not formats.get(n).keeps_tracks]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def add(project, tmp_path):
    """Add labelled photos that carry a GPS position."""

    def run(boxes, classes=("car", "owl"), as_=None, **fields):
        folder = tmp_path / "my private folder"
        folder.mkdir(exist_ok=True)
        for number, name in enumerate(boxes):
            pixels = np.random.default_rng(number).integers(0, 256, (*SIZE[::-1], 3), np.uint8)
            Image.fromarray(pixels).save(folder / name, exif=exif())
        return project.add(write_coco(folder / "set.json", boxes, classes, **fields), as_=as_)

    return run


def cars(count):
    return {f"{number}.jpg": [("car", BOX)] for number in range(count)}


@pytest.mark.parametrize("pictures", [True, False])
def test_no_format_writes_metadata_or_a_path(project, add, segmenter, tmp_path, pictures):
    named = str(tmp_path / "my private folder" / "named in full.png")
    crowd = ("car", OTHER, {"iscrowd": 1})
    add({**cars(2), named: [("owl", BOX, {"text": "hoot"})], "c.jpg": [crowd], "bad.jpg": []})
    (tmp_path / "my private folder" / "bad.jpg").write_bytes(b"damaged")
    for format in STILL_FORMATS:
        project.export(out := tmp_path / format, format=format, pictures=pictures, crops=pictures)
        for file in filter(os.path.isfile, out.rglob("*")):
            content = file.read_bytes()
            if file.suffix == ".parquet":
                content = pl.read_parquet(file).write_json().encode()
            for private in (SECRET, b"private folder", tmp_path.name.encode()):
                assert private not in content, file
    assert "named in full.png" in read_coco(tmp_path / "coco")


def test_paths_are_cut_to_what_tells_them_apart():
    names = ["/home/a/x.jpg", "/home/b/x.jpg", "C:\\Users\\a\\y.jpg", "sub/z.jpg", "s3://b/k", None]
    short = ["a/x.jpg", "b/x.jpg", "y.jpg", "sub/z.jpg", "s3://b/k", None]
    assert relative_names(pl.Series(names)).to_list() == short
    note = "Left out /home/my photos/a.jpg: not in 'C:\\set\\b.json', 1/2 / crops/ of org/model."
    assert without_folders(note) == "Left out a.jpg: not in 'b.json', 1/2 / crops/ of org/model."


def test_coco_has_a_file_for_each_split_and_is_added_back_once(project, add, out, tmp_path):
    add({**cars(17), **{f"owl {n}.jpg": [("owl", BOX)] for n in range(3)}})
    assert project.export(out, val=0.2, test=0.1).splits == {"train": 14, "val": 4, "test": 2}
    whole = COCO(out / "annotations.json")
    for split in ("train", "val", "test"):
        part = COCO(out / "annotations" / f"instances_{split}.json")
        assert part.dataset["licenses"]
        assert part.imgs == {id: one for id, one in whole.imgs.items() if one["split"] == split}
        assert set(part.anns) == set(whole.getAnnIds(list(part.imgs)))
        assert len(part.getAnnIds(catIds=[2])) == 1
    added = Project(tmp_path / "second").add(out)
    assert (added.pictures, added.boxes) == (20, 20)
    assert formats.read(out).notes == []
    alone = formats.read(out / "annotations" / "instances_val.json").dataset.images
    assert (alone.height, alone["path"].null_count()) == (4, 0)


def test_a_stripped_copy_is_the_image_that_it_was_made_from(project, add, out):
    add(cars(5))
    project.export(out)
    assert project.add(out, as_="gold").new_pictures == 0
    with pytest.raises(LabelwrightError, match="5 gold"):
        project.export(out.with_name("again"))


@pytest.mark.parametrize("format", ["yolo", "roboflow-yolo"])
@pytest.mark.parametrize("splits", [[None], [None] * 3, ["val", "val", "train"]])
def test_one_group_is_never_its_own_validation(project, add, out, format, splits):
    add(cars(len(splits)), group=["site"] * 3, split=splits)
    result = project.export(out, format=format)
    assert result.splits == {"train": len(splits)}
    assert any("no validation split" in note for note in result.notes)
    config = YAML().load(out / "data.yaml")
    assert not list((out / config["val"]).iterdir())
    assert formats.read(out).dataset.boxes.height == len(splits)


def test_a_class_that_misses_a_split_is_named(project, add, out):
    add({**cars(9), "owl.jpg": [("owl", BOX)]})
    assert "Classes with no box in the val split: owl." in project.export(out).notes


def test_a_trainers_index_and_litter_are_not_edits(project, add, out):
    add(cars(5))
    project.export(out, format="yolo")
    for name in ("labels/train.cache", ".DS_Store", "images/train/Thumbs.db", "labels/._val"):
        (out / name).write_text("litter")
    assert project.export(out, format="yolo").images == 5
    assert not (out / "labels" / "train.cache").exists()


@pytest.mark.parametrize("change", ["add", "replace", "delete"])
def test_litter_hides_no_edit(project, add, out, tmp_path, change):
    (mine := tmp_path / "mine.cache").write_text("made before the export")
    add(cars(5))
    project.export(out, format="yolo")
    # Dated earlier, so that the file system's clock need not tick.
    for path in (out, *out.rglob("*"), mine):
        os.utime(path, (1000, 1000))
    (out / "labels" / "train" / ".DS_Store").touch()
    label = next((out / "labels" / "train").glob("*.txt"))
    if change == "delete":
        label.unlink()
    else:
        mine.rename(label if change == "replace" else label.with_name(mine.name))
    with pytest.raises(LabelwrightError, match="has changed"):
        project.export(out, format="yolo")


def scored(scale):
    random = np.random.default_rng(0)
    return {
        f"{number}.jpg": [
            (str(random.choice(["car", "owl"])), box, {"score": scale * random.random() ** 3})
            for box in (BOX, NEAR, OTHER, OTHER)
        ]
        for number in range(30)
    }


@pytest.mark.parametrize("scale", [1, 100])
def test_scored_boxes_are_exported_as_label_would_decide_them(project, add, out, scale):
    def exports():
        for options in ({}, {"classes": "owl"}, {"unresolved": "mask"}, {"all": True}):
            result = project.export(out, pictures=False, **options)
            found = json.loads((out / "annotations.json").read_text())["annotations"]
            yield result.unresolved, sorted(json.dumps(one | {"id": 0}) for one in found)

    add(scored(scale))
    before = list(exports())
    assert 10 < len(before[0][1]) < 60
    project.label()
    assert list(exports()) == before


def test_the_projects_threshold_holds_for_a_dataset_chosen_by_name(project, add, out):
    added = add({"a.jpg": [("car", BOX, {"score": 0.9}), ("car", OTHER, {"score": 0.5})]})
    assert project.export(out).boxes == 2
    project.label(threshold={"car": 0.6})
    assert project.export(out, datasets=added.name).boxes == 1


def test_scored_boxes_among_a_persons_are_thresholded_too(project, add, out):
    add({"a.jpg": [("car", BOX), ("car", NEAR, {"score": 1}), ("car", OTHER, {"score": 0.001})]})
    project.export(out)
    assert read_coco(out)["a.jpg"]["boxes"] == {("car", BOX), ("car", NEAR)}


def test_a_trackers_results_keep_whole_tracks(project, tmp_path, out):
    scores = {1: [0.9, 0.01, 0.9], 2: [0.8, 0.8, 0.8], 3: [0.001] * 3}
    lines = [
        f"{frame},{track},{10 + track},10,50,50,{score},-1,-1,-1\n"
        for track, own in scores.items()
        for frame, score in enumerate(own, 1)
    ]
    (results := tmp_path / "walk.txt").write_text("".join(lines))
    project.add(results, format="mot")
    assert project.export(out, format="mot").boxes == 6
    assert project.export(out).boxes == 5
