"""Drawn images and plain targets for the training tests."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import torch
from PIL import Image, ImageDraw

from labelwright.core.boxes import corner_columns
from labelwright.core.dataset import BoxDataset
from labelwright.training import StudentSettings, Target

CLASSES = ("disc", "square")
WIDTH, HEIGHT = 200, 150
SETTINGS = StudentSettings(picture_size=80, channels=32, min_steps=100)


def draw_scenes(folder: Path, *, count: int, seed: int) -> BoxDataset:
    """A red disc and a blue square on each image, one to a half."""
    random = np.random.default_rng(seed)
    paths, boxes = [folder / f"{number}.png" for number in range(count)], []
    for path in paths:
        picture = Image.fromarray(random.integers(170, 220, (HEIGHT, WIDTH, 3), np.uint8))
        pen = ImageDraw.Draw(picture)
        shapes = ((pen.ellipse, "red"), (pen.rectangle, "blue"))
        for half, (draw, colour) in zip(random.permutation(2), shapes, strict=True):
            side = random.integers(35, 60)
            x, y = random.integers([WIDTH // 2 - side, HEIGHT - side]) + np.array([half * 100, 0])
            boxes.append((x, y, x + side, y + side))
            draw(boxes[-1], fill=colour)
        picture.save(path)
    return BoxDataset.build(
        CLASSES,
        {
            "name": [path.name for path in paths],
            "path": [str(path) for path in paths],
            "width": [WIDTH] * count,
            "height": [HEIGHT] * count,
        },
        {
            "image": np.arange(count).repeat(2),
            "class": list(CLASSES) * count,
            **corner_columns(np.array(boxes)),
        },
    )


def one_class_an_image(dataset: BoxDataset) -> BoxDataset:
    """Discs are labelled on even images and squares on odd ones."""
    unknown = pl.Series([[CLASSES[1 - row % 2]] for row in range(len(dataset.images))])
    labelled = (pl.col("class") == "disc") == (pl.col("image") % 2 == 0)
    images = dataset.images.with_columns(unknown=unknown)
    return replace(dataset, images=images, boxes=dataset.boxes.filter(labelled))


def target(boxes=(), labels=(), *, weights=None, known=(True,) * 3, regions=(), hides=None):
    """Regions hide every class unless `hides` says which."""
    return Target(
        boxes=torch.tensor(boxes, dtype=torch.float32).view(-1, 4),
        labels=torch.tensor(labels, dtype=torch.int64),
        weights=torch.tensor(weights or [1.0] * len(labels)),
        known=torch.tensor(known),
        ignore_boxes=torch.tensor(regions, dtype=torch.float32).view(-1, 4),
        ignore_classes=torch.tensor(hides or np.ones((len(regions), len(known)), bool)),
    )
