import json
import re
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
from labelwright.sources.own.detector import open_model
from labelwright.sources.protocol import Runtime
from labelwright.sources.registry import open_detector
from labelwright.training import Backbone, Student, train_student
from labelwright.training.head import Head
from tests.training.scenes import CLASSES, HEIGHT, SETTINGS, WIDTH

GUIDE = Path(__file__).parents[2] / "docs/guides/own-models.md"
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


@pytest.fixture(scope="module")
def exported(student, tmp_path_factory):
    path = tmp_path_factory.mktemp("exported") / "student.onnx"
    student.export_onnx(path)
    return path


def own_boxes(student, image):
    boxes, scores = student.candidates(image)
    rows = np.argsort(-scores.max(1))[: (scores.max(1) >= student.threshold).sum()]
    return boxes[rows] * (image.size * 2), [CLASSES[n] for n in scores[rows].argmax(1)]


def test_the_ten_documented_lines_give_the_student_s_boxes(
    student, exported, unseen_scenes, monkeypatch
):
    monkeypatch.chdir(exported.parent)
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    (lines,) = re.findall(r"```python\n(import json\n.*?)```", GUIDE.read_text(), re.S)
    assert len(lines.splitlines()) <= 10
    assert "labelwright" not in lines
    # Stored on its side, as a phone does it.
    tags = Image.Exif()
    tags[0x0112] = 6
    Image.open(unseen_scenes.images["path"][0]).rotate(90, expand=True).save("photo.jpg", exif=tags)
    printed = []
    exec(lines, {"print": lambda *row: printed.append(row)})
    boxes, names = own_boxes(student, pictures.load(Path("photo.jpg")))
    assert [name for name, _, _ in printed] == names != []
    np.testing.assert_allclose([box for _, _, box in printed], boxes, atol=0.5)
    assert exported.stat().st_size < 25e6


def test_its_file_gives_its_boxes_through_predict_and_label(
    student, student_folder, exported, unseen_scenes, project
):
    path = Path(unseen_scenes.images["path"][1])
    boxes, names = own_boxes(student, pictures.load(path))
    project.label(path, detector=exported)
    found = [project.predict(model, path).dataset for model in (exported, student_folder)]
    for dataset in (*found, project.dataset()):
        best_first = dataset.boxes.sort("score", descending=True)
        assert best_first["class"].to_list() == names != []
        np.testing.assert_allclose(corners(best_first), boxes, atol=0.5)


def test_its_file_tiles_a_large_image_as_it_does(student, unseen_scenes, tmp_path):
    tiled = copy(student)
    tiled.settings, tiled.tile, tiled.margin = SETTINGS.model_copy(update={"zoom": 0.45}), 96, 32
    tiled.export_onnx(tmp_path / "tiled.onnx")
    model = open_model(locate(str(tmp_path / "tiled.onnx")), Runtime())
    mosaic = Image.new("RGB", (3 * WIDTH, 3 * HEIGHT), (195, 195, 195))
    for number, path in enumerate(unseen_scenes.images["path"]):
        mosaic.paste(Image.open(path), (number % 3 * WIDTH, number // 3 * HEIGHT))
    boxes, _ = own_boxes(tiled, mosaic)
    assert len(boxes) > 8
    gaps = np.abs(model.find(mosaic, 0.35, None).boxes - boxes[:, None]).max(2)
    assert gaps.min(1).max() < 0.5
    assert not len(model.find(Image.new("RGB", (1, 1), (195, 195, 195)), 0.4, None).boxes)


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
