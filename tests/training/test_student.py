import json
import shutil
from copy import copy
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file

from labelwright.core import pictures
from labelwright.core.boxes import corners, iou
from labelwright.core.dataset import BOXES
from labelwright.core.errors import LabelwrightError
from labelwright.core.ontology import ObjectClass
from labelwright.sources.checkpoint import locate
from labelwright.sources.protocol import Runtime
from labelwright.sources.registry import open_detector
from labelwright.training import Backbone, Student, train_student
from labelwright.training.backbone import as_pixels
from labelwright.training.head import Head
from tests.training.scenes import CLASSES, HEIGHT, SETTINGS, WIDTH

BRIEF = SETTINGS.model_copy(update={"epochs": 1, "min_steps": 3})


def test_it_finds_both_classes_although_no_image_was_labelled_for_both(student, unseen_scenes):
    found = student.predict(unseen_scenes)
    assert found.schema == BOXES
    found, truth = found.filter(pl.col("score") >= 0.4), unseen_scenes.boxes
    matches = iou(corners(truth), corners(found)) >= 0.5
    for key in ("image", "class"):
        matches &= truth[key].to_numpy()[:, None] == found[key].to_numpy()
    assert matches.any(1).mean() >= 0.85
    assert matches.any(0).mean() >= 0.85


def test_a_seed_fixes_the_student_and_spares_the_global_generator(scenes, backbone):
    before = torch.get_rng_state()
    first, again, other = (
        train_student(scenes.take(range(4)), BRIEF, backbone=backbone, seed=seed).head
        for seed in (1, 1, 2)
    )
    torch.testing.assert_close(first.state_dict(), again.state_dict(), rtol=0, atol=0)
    assert not torch.equal(next(first.parameters()), next(other.parameters()))
    assert torch.equal(torch.get_rng_state(), before)


def test_unlabelled_images_and_unboxed_classes_are_left_out(scenes, backbone):
    few, steps = scenes.take(range(3)), []
    unlabelled = few.images[:1].with_columns(
        path=pl.lit(None, pl.String), unknown=pl.lit(["ring", *CLASSES])
    )
    dataset = replace(few, classes=("ring", *CLASSES), images=pl.concat([few.images, unlabelled]))
    student = train_student(
        dataset, BRIEF, backbone=backbone, progress=lambda *at: steps.append(at)
    )
    assert student.classes == CLASSES
    assert steps[-1] == ("Training", 3, 3)


def test_labels_that_cannot_teach_are_refused(scenes, backbone):
    with pytest.raises(LabelwrightError, match="no boxes to train on"):
        train_student(replace(scenes, boxes=scenes.boxes.clear()), backbone=backbone)
    in_part = scenes.images.with_columns(partial=pl.lit(["disc"]))
    with pytest.raises(LabelwrightError, match="No image is labelled in full for disc"):
        train_student(replace(scenes, images=in_part), backbone=backbone)


def test_a_saved_student_predicts_the_same(student, student_folder, unseen_scenes):
    loaded, few = Student.load(student_folder), unseen_scenes.take([0, 1])
    assert (loaded.classes, loaded.trained_on) == (CLASSES, "drawn shapes")
    assert loaded.predict(few).equals(student.predict(few))
    assert Student.from_bytes(student.to_bytes()).predict(few).equals(student.predict(few))


def test_a_huge_image_is_run_in_tiles_and_each_object_is_found_once(student, unseen_scenes):
    scene, zoomed = pictures.load(Path(unseen_scenes.images["path"][0])), copy(student)
    zoomed.settings = student.settings.model_copy(update={"zoom": 0.48})
    strip = Image.new("RGB", (16 * WIDTH, 2 * HEIGHT), (195, 195, 195))
    for column in range(16):
        strip.paste(scene, (column * WIDTH, 0))
    boxes, scores = zoomed.candidates(strip)
    truth = corners(unseen_scenes.boxes[:2]) + np.arange(16)[:, None, None] * [WIDTH, 0, WIDTH, 0]
    found = boxes[scores.max(1) > 0.3] * (strip.size * 2)
    assert (iou(truth.reshape(-1, 4), found) >= 0.5).sum(1).tolist() == [1] * 32


def test_a_student_of_layout_1_still_opens_and_labels(backbone_folders, unseen_scenes, tmp_path):
    """It has a DINOv2, and one sigmoid for each class."""
    backbone = Backbone.from_folders(*backbone_folders)
    head = Head(backbone.channels, 16, len(CLASSES))
    head.initialise(backbone(torch.rand(1, 3, 32, 32)), torch.Generator())
    both = torch.nn.ModuleDict({"backbone": backbone, "head": head})
    save_file(both.state_dict(), tmp_path / "model.safetensors")
    config = {
        "layout": 1,
        "classes": CLASSES,
        "trained_on": "",
        "settings": {"picture_size": 64, "channels": 16},
        "backbone": {key: backbone.shape[key] for key in ("width", "depth", "positions")},
    }
    (tmp_path / "config.json").write_text(json.dumps(config))
    image = pictures.load(Path(unseen_scenes.images["path"][0]))
    _, scores = Student.load(tmp_path).candidates(image)
    assert scores.mean(0) == pytest.approx([0.01, 0.5], abs=0.01)


def test_a_damaged_student_is_refused(student_folder, tmp_path):
    with pytest.raises(LabelwrightError, match="does not describe a student"):
        Student.load(tmp_path)
    shutil.copy(student_folder / "config.json", tmp_path)
    (tmp_path / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(LabelwrightError, match="It should hold a student"):
        Student.load(tmp_path)


def test_onnx_runtime_agrees_with_torch_at_any_size(student, unseen_scenes, tmp_path, monkeypatch):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    student.export_onnx(tmp_path / "student.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "student.onnx")
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == list(CLASSES)
    picture = pictures.load(Path(unseen_scenes.images["path"][0]))
    assert (tmp_path / "student.onnx").stat().st_size < 25e6
    for size in ((96, 64), (208, 144)):
        pixels = as_pixels(picture.resize(size))
        actual = session.run(["boxes", "scores"], {"pixels": pixels.numpy()})
        for theirs, ours in zip(actual, student(pixels), strict=True):
            np.testing.assert_allclose(theirs, ours.detach(), atol=1e-3)


def test_as_a_detector_it_answers_by_alias_and_abstains_on_the_rest(student_folder, unseen_scenes):
    checkpoint = locate(str(student_folder))
    asked = [ObjectClass(name="dog"), ObjectClass(name="tile", aliases=("Square",))]
    detector = open_detector(checkpoint, asked, Runtime(threads=torch.get_num_threads()))
    assert (detector.card.classes, detector.card.trained_on) == (("tile",), "drawn shapes")
    picture = pictures.load(Path(unseen_scenes.images["path"][0]))
    boxes, scores = detector.read(detector.observe(picture))
    assert scores.shape == (len(boxes), 1)
    best = boxes[[scores.argmax()]] * [WIDTH, HEIGHT, WIDTH, HEIGHT]
    assert iou(best, corners(unseen_scenes.boxes[1])) >= 0.5
    with pytest.raises(LabelwrightError, match="learned disc, square, and none of dog"):
        open_detector(checkpoint, asked[:1], Runtime())
