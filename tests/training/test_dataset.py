import subprocess
import sys
from dataclasses import replace

import polars as pl
import pytest
import torch
from torch.utils.data import DataLoader
from torchvision.transforms import v2

from labelwright import formats
from labelwright.core.dataset import BoxDataset
from labelwright.core.errors import LabelwrightError
from labelwright.training import DetectionDataset, collate
from tests.training.scenes import one_class_an_image


@pytest.fixture
def mixed(scenes) -> BoxDataset:
    return BoxDataset.build(
        ["car", "person", "dog"],
        {
            "name": ["a.png", "b.png"],
            "path": scenes.images["path"][:2],
            "width": [200, 200],
            "height": [150, 150],
            "split": ["train", "val"],
            "unknown": [["dog"], []],
            "partial": [["person"], []],
        },
        {
            "image": [0] * 5,
            "class": ["car", "person", "car", None, "dog"],
            "x1": [10.0, 20.0, 30.0, 40.0, 50.0],
            "y1": [10.0] * 5,
            "x2": [60.0] * 5,
            "y2": [50.0] * 5,
            "ignore": [False, False, True, True, False],
            "weight": [1.0, 0.5, 1.0, 1.0, 0.0],
        },
    )


def test_a_target_says_what_is_known(mixed):
    picture, target = DetectionDataset(mixed)[0]
    assert picture.shape == (3, 150, 200)
    assert target["boxes"].tolist() == [[10, 10, 60, 50], [20, 10, 60, 50]]
    assert target["labels"].tolist() == [0, 1]
    assert target["weights"].tolist() == [1, 0.5]
    assert target["known"].tolist() == [True, False, False]
    # A crowd of cars, a region for every class, and a dog whose box has no weight.
    assert target["ignore_boxes"][:, 0].tolist() == [30, 40, 50]
    assert target["ignore_classes"].int().tolist() == [[1, 0, 0], [1, 1, 1], [0, 0, 1]]


def test_an_export_keeps_its_unknowns(scenes, tmp_path):
    labelled = one_class_an_image(scenes.take([0, 1]))
    formats.write(labelled, tmp_path / "export", "coco")
    for (_, read), (_, given) in zip(
        DetectionDataset(tmp_path / "export"), DetectionDataset(labelled), strict=True
    ):
        assert read["known"].sum() == 1
        torch.testing.assert_close(read, given)


def test_a_split_without_boxes_is_all_background(mixed):
    ((_, target),) = DetectionDataset(mixed, split="val")
    assert target["boxes"].shape == (0, 4)
    assert target["known"].all()


def test_transforms_move_regions_with_boxes(mixed):
    flipped = DetectionDataset(mixed, transform=v2.RandomHorizontalFlip(1))
    pictures, targets = next(iter(DataLoader(flipped, batch_size=2, collate_fn=collate)))
    assert torch.equal(pictures[0], DetectionDataset(mixed)[0][0].flip(2))
    assert targets[0]["boxes"][0].tolist() == [140, 10, 190, 50]
    assert targets[0]["ignore_boxes"][0].tolist() == [140, 10, 170, 50]


def test_fractional_boxes_become_pixels(mixed):
    fractions = replace(
        mixed,
        images=mixed.images.with_columns(normalised=True),
        boxes=mixed.boxes.with_columns(pl.col("x1", "y1", "x2", "y2") / 100),
    )
    assert DetectionDataset(fractions)[0][1]["boxes"][0].tolist() == pytest.approx(
        [20, 15, 120, 75]
    )


@pytest.mark.parametrize(
    ("path", "message"), [(None, "a.png has labels"), ("gone.png", "gone.png")]
)
def test_a_missing_image_is_named(mixed, path, message):
    images = mixed.images.with_columns(path=pl.lit(path, pl.String))
    with pytest.raises(LabelwrightError, match=message):
        DetectionDataset(replace(mixed, images=images))[0]


def test_a_box_of_an_undeclared_class_is_refused(mixed):
    with pytest.raises(LabelwrightError, match="Boxes name dog"):
        DetectionDataset(replace(mixed, classes=("car", "person")))


def test_settings_and_the_detector_import_no_torch():
    code = "import sys, labelwright.sources.student; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
