import json
from copy import deepcopy
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import torch
from PIL import Image

from labelwright.core import masks
from labelwright.core.boxes import corners
from labelwright.core.progress import silent
from labelwright.training import Student, mask_head
from tests.training.scenes import HEIGHT, SETTINGS, WIDTH


def outline(name, x1, y1, x2, y2):
    turn = np.linspace(0, 2 * np.pi, 24, endpoint=False)
    disc = (np.c_[np.cos(turn), np.sin(turn)] + 1) / 2 * (x2 - x1, y2 - y1) + (x1, y1)
    return json.dumps(
        [disc.ravel().tolist() if name == "disc" else [x1, y1, x2, y1, x2, y2, x1, y2]]
    )


@pytest.fixture
def masked(scenes):
    """Only the objects of the first two images have a mask."""
    rows = scenes.boxes["image", "class", "x1", "y1", "x2", "y2"].rows()
    given = [outline(*rest) if image < 2 else None for image, *rest in rows]
    return replace(scenes, boxes=scenes.boxes.with_columns(mask=pl.Series(given)))


def test_its_masks_fit_though_most_objects_had_none_and_leave_in_its_onnx_file(
    student, masked, unseen_scenes, project, tmp_path
):
    student, before = deepcopy(student), torch.get_rng_state()
    brief = SETTINGS.model_copy(update={"min_steps": 25})
    student.add_mask_head(mask_head.train_mask_head(masked, student.backbone, brief, 0, silent))
    student.save(tmp_path / "student")
    student = Student.load(tmp_path / "student")
    assert torch.equal(torch.get_rng_state(), before)
    student.export_onnx(tmp_path / "student.onnx")

    one = unseen_scenes.take([0])
    models = tmp_path / "student", tmp_path / "student.onnx"
    found = [project.predict(model, one.images["path"][0]).dataset.boxes for model in models]
    for boxes in (*found, student.predict(one).filter(pl.col("score") >= student.threshold)):
        assert sorted(boxes["class"]) == ["disc", "square"]
        for name, mask, box in zip(boxes["class"], boxes["mask"], corners(boxes), strict=True):
            ours, true = (
                masks.decode(m, WIDTH, HEIGHT) for m in (mask, outline(name, *box.tolist()))
            )
            assert (ours & true).sum() / (ours | true).sum() > 0.82
    blank = tmp_path / "blank.png"
    Image.new("RGB", (WIDTH, HEIGHT), (195, 195, 195)).save(blank)
    assert project.predict(models[1], blank).dataset.boxes.is_empty()


def test_an_ignore_region_is_not_taught_as_outside_the_mask(masked):
    disc = masked.boxes[:1]
    region = disc.with_columns(ignore=True, mask=pl.lit(None, pl.String))
    dataset = replace(masked, boxes=pl.concat([disc, region]))
    (crops,) = mask_head._training_crops(dataset, SETTINGS, np.random.default_rng(0), silent)
    assert (crops.weights[crops.truth >= 0.5] == 1).all()
    assert crops.weights[crops.truth < 0.5].mean() < 0.6
