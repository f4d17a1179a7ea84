"""Segmentation exports give every object a mask."""

import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw
from pycocotools.coco import COCO

from labelwright import Project
from labelwright.core.errors import LabelwrightError
from labelwright.detection.masks import maker
from labelwright.detection.masks.step import windows
from labelwright.sources.sam2.segmenter import Sam2Segmenter
from tests import blobs
from tests.blobs import BLUE, RED, SIZE, write_coco

LEFT, RIGHT, DARK = (10, 10, 60, 60), (100, 20, 150, 70), (20, 100, 50, 140)
TRIANGLE = [[100, 20, 150, 20, 125, 70]]
DISC = pytest.approx(np.pi / 4 * 50 * 50, rel=0.03)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def add(project, photos):
    """Add a person's boxes, on images with a disc in LEFT and in RIGHT."""

    def run(images, size=SIZE, missing=(), **options):
        for number, name in enumerate(sorted(set(images) - set(missing))):
            image = Image.new("RGB", size)
            for x1, y1, x2, y2 in (LEFT, RIGHT):
                ImageDraw.Draw(image).ellipse((x1, y1, x2 - 1, y2 - 1), (200, 40 * number, 0))
            image.save(photos / name)
        sizes = {"width": [size[0]] * len(images), "height": [size[1]] * len(images)}
        return project.add(write_coco(photos / "set.json", images, ["coin"], **sizes), **options)

    return run


def loaded(folder):
    """Each annotation's mark and pixel count as pycocotools draws it, by image and box."""
    coco, found = COCO(folder / "annotations.json"), {}
    for one in coco.anns.values():
        x, y, width, height = one["bbox"]
        key = coco.imgs[one["image_id"]]["file_name"], (x, y, x + width, y + height)
        found[key] = one.get("mask_by"), coco.annToMask(one).sum()
    return found


def counts(result):
    return result.masks.existing, result.masks.made, result.masks.cached, result.masks.failed


def set_refiner(project, model):
    settings = project.folder / "labelwright.yaml"
    settings.write_text(f"{settings.read_text()}refiner: {model}\n")


def test_every_annotation_has_a_mask_and_says_whose(project, add, segmenter, out):
    drawn, crowd = ("coin", RIGHT, {"segmentation": TRIANGLE}), ("coin", RIGHT, {"iscrowd": 1})
    images = {"a.png": [("coin", LEFT), drawn, ("coin", DARK)], "b.png": [crowd, ("coin", LEFT)]}
    add(images | {"lost.png": [("coin", LEFT)]}, missing=["lost.png"])
    result = project.export(out, format="coco-seg")
    assert loaded(out) == {
        ("a.png", LEFT): ("machine", DISC),
        ("a.png", RIGHT): (None, pytest.approx(1250, abs=30)),
        ("a.png", DARK): ("box", 1200),
        ("b.png", LEFT): ("machine", DISC),
        ("b.png", RIGHT): ("box", 2500),
        ("lost.png", LEFT): ("box", 2500),
    }
    assert counts(result) == (1, 2, 0, 2)
    assert any("lost.png (its file is missing)" in note for note in result.notes)
    manifest = json.loads((out / "labelwright-export.json").read_text())
    assert (manifest["masks"]["made"], manifest["masks"]["on_human_boxes"]) == (2, 2)
    assert manifest["machine_share"] == {"coin": 0}


def test_a_runs_boxes_become_yolo_polygons(project, photos, label, segmenter, out):
    blobs.draw(photos / "a.png", (RED, LEFT), ((0, 0, 0), (10, 10, 25, 25)), (BLUE, RIGHT))
    label()
    result = project.export(out, format="yolo-seg", classes="red")
    assert (counts(result), result.masks.on_human_boxes) == ((0, 1, 0, 0), 0)
    assert segmenter == [(SIZE, 1)]
    (line,) = (out / "labels/train/a.txt").read_text().splitlines()
    x, y = (np.array(line.split()[1:], float).reshape(-1, 2) * SIZE).T
    assert abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2 == pytest.approx(2500 - 225, abs=50)


def test_a_mask_stays_in_its_box_and_one_of_a_part_is_not_used(project, add, segmenter, out):
    half, loose, sliver = (10, 10, 35, 60), (80, 0, 200, 150), (70, 70, 70.5, 90)
    add({"a.png": [("coin", half), ("coin", loose), ("coin", sliver)]})
    assert counts(project.export(out, format="coco-seg")) == (0, 1, 0, 2)
    found = loaded(out)
    assert found["a.png", half][1] * 2 == DISC
    assert found["a.png", loose] == ("box", 120 * 150)


def test_only_new_and_corrected_boxes_are_segmented_again(project, add, segmenter, out):
    add({"a.png": [("coin", LEFT), ("coin", RIGHT)], "b.png": [("coin", LEFT)]})
    assert project.export(out, format="coco-seg", dry_run=True).masks.images == 2
    assert not segmenter
    project.export(out, format="coco-seg")
    add({"a.png": [("coin", LEFT), ("coin", (97, 20, 150, 70))], "b.png": []}, replace=True)
    assert project.export(out, format="coco-seg", dry_run=True).masks.images == 1
    assert counts(project.export(out, format="yolo-seg")) == (0, 1, 1, 0)
    assert sorted(boxes for _, boxes in segmenter) == [1, 1, 2]


def test_a_second_export_imports_no_model_library(project, add, segmenter, out):
    add({"a.png": [("coin", LEFT), ("coin", DARK)]})
    set_refiner(project, maker.SEGMENTER)
    project.export(out, format="coco-seg")
    first = (out / "annotations.json").read_text()
    code = f"""
import sys, labelwright
masks = labelwright.Project({str(project.folder)!r}).export({str(out)!r}, format="coco-seg").masks
print(masks.images, masks.cached, {{"torch", "onnxruntime"}} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "0 1 set()"
    assert (out / "annotations.json").read_text() == first


def test_a_stopped_export_keeps_its_masks(project, add, segmenter, out):
    def stop(step, done, total):
        if (step, done) == ("Segmenting", 2):
            raise KeyboardInterrupt

    add({f"{number}.png": [("coin", LEFT)] for number in range(3)})
    with pytest.raises(KeyboardInterrupt):
        Project(project.folder, progress=stop).export(out, format="coco-seg")
    assert counts(project.export(out, format="coco-seg")) == (0, 1, 2, 0)


def test_a_failure_on_an_image_is_named_and_tried_again(project, add, segmenter, out, monkeypatch):
    add({"a.png": [("coin", LEFT)]})
    with monkeypatch.context() as broken:
        broken.setattr(Sam2Segmenter, "read_boxes", lambda *_: 1 / 0)
        result = project.export(out, format="coco-seg")
    assert counts(result) == (0, 0, 0, 1)
    assert any("a.png (the segmenter failed" in note for note in result.notes)
    assert counts(project.export(out, format="coco-seg")) == (0, 1, 0, 0)


def test_the_model_is_needed_only_for_a_missing_mask(project, add, segmenter, out, tmp_path):
    add({"a.png": [("coin", RIGHT, {"segmentation": TRIANGLE}), ("coin", LEFT, {"iscrowd": 1})]})
    (empty := tmp_path / "no weights").mkdir()
    set_refiner(project, empty)
    assert counts(project.export(out, format="coco-seg")) == (1, 0, 0, 0)
    add({"a.png": [("coin", LEFT)]}, replace=True)
    assert project.export(out, format="parquet").masks is None
    assert project.export(out, format="coco-seg", dry_run=True).masks.images == 1
    with pytest.raises(LabelwrightError, match="refiner: none"):
        project.export(out, format="coco-seg")


def test_without_a_refiner_rectangles_stand_in_and_are_no_masks(project, add, segmenter, out):
    add({"a.png": [("coin", LEFT)]})
    set_refiner(project, "none")
    assert counts(project.export(out, format="coco-seg")) == (0, 0, 0, 1)
    assert (loaded(out), segmenter) == ({("a.png", LEFT): ("box", 2500)}, [])
    again = Project(out.parent / "again")
    again.add(out)
    assert counts(again.export(out.parent / "back", format="coco-seg")) == (0, 1, 0, 0)


def test_a_snapshot_gets_masks_and_keeps_them_when_its_image_goes(
    project, add, segmenter, photos, out
):
    add({"a.png": [("coin", LEFT)]})
    project.snapshot("v1")
    add({"a.png": [("coin", RIGHT)]}, replace=True)
    assert counts(project.export(out, format="coco-seg", snapshot="v1")) == (0, 1, 0, 0)
    (photos / "a.png").unlink()
    assert counts(project.export(out, format="coco-seg", snapshot="v1")) == (0, 0, 1, 0)
    assert loaded(out) == {("a.png", LEFT): ("machine", DISC)}


def test_small_objects_of_a_large_image_share_a_window(project, add, segmenter, out):
    add({"a.png": [("coin", LEFT), ("coin", RIGHT)]}, size=(2000, 1000))
    project.export(out, format="coco-seg")
    assert segmenter == [((500, 500), 2)]
    assert list(loaded(out).values()) == [("machine", DISC)] * 2


@given(st.tuples(*[st.integers(8, 9000)] * 2), st.tuples(*[st.floats(0, 1)] * 4))
def test_a_window_holds_its_box_and_lies_in_the_image(size, shares):
    extent = np.maximum(np.power(shares[:2], 4) * size, 1)
    corner = np.multiply(shares[2:], size - extent)
    (window,) = windows(np.hstack([corner, corner + extent])[None], size, 512)
    assert (np.hstack([window[:2], corner - window[:2], size - window[2:]]) >= 0).all()
    assert (window[2:] + 1e-6 >= corner + extent).all()
