"""What is known about one image, as tensors."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import TypedDict, cast

import numpy as np
import polars as pl
import torch
from torch import Tensor
from torch.nn import functional as F
from torchvision.ops import box_area, clip_boxes_to_image

from labelwright.core.arrays import Floats
from labelwright.core.batch import FULL, PARTIAL, UNKNOWN
from labelwright.core.boxes import corners
from labelwright.core.dataset import BoxDataset
from labelwright.core.errors import LabelwrightError, listed
from labelwright.methods.human_boxes import OBJECT, REGION, HumanBoxes

_LEAST_VISIBLE = 0.4  # Of a box's area. A smaller remnant is ignored.


class Target(TypedDict):
    """One image's labels: N objects, M ignore regions and K classes. Boxes are pixel `xyxy`."""

    boxes: Tensor
    """(N, 4), each with some area."""
    labels: Tensor
    """(N,) positions in the dataset's classes, from 0."""
    weights: Tensor
    """(N,) how much each box counts; a person's counts 1."""
    known: Tensor
    """(K,) True where the class is boxed exhaustively, so that no box means no object."""
    ignore_boxes: Tensor
    """(M, 4) regions that are not background."""
    ignore_classes: Tensor
    """(M, K) the classes that each region hides."""


class Targets:
    """A dataset's labels by image, held in a few flat arrays whatever its length."""

    def __init__(self, dataset: BoxDataset) -> None:
        classes = dataset.classes
        boxes = dataset.boxes.sort("image", maintain_order=True)
        if strangers := sorted(set(boxes["class"].drop_nulls().unique()) - set(classes)):
            raise LabelwrightError(
                f"Boxes name {listed(strangers)}, but the classes are: {listed(classes)}."
            )
        position = pl.col("class").replace_strict(classes, range(len(classes)), default=-1)
        self._labels = boxes.select(position.cast(pl.Int64)).to_series().to_numpy()
        self._corners = corners(boxes)
        self._weights = boxes["weight"].fill_null(1).to_numpy()
        # A box without weight or area cannot be learned, but something is there all the same.
        learnable = (self._weights > 0) & (self._corners[:, 2:] > self._corners[:, :2]).all(1)
        self._is_object = learnable & ~boxes["ignore"].to_numpy() & (self._labels >= 0)
        self._starts = boxes["image"].to_numpy().searchsorted(np.arange(len(dataset.images) + 1))
        self._normalised = dataset.images["normalised"].to_numpy()
        gaps = dataset.images.select(pl.concat_list("unknown", "partial")).to_series()
        self.known = np.ones((len(gaps), len(classes)), bool)
        """(images, K)"""
        for label, name in enumerate(classes):
            self.known[:, label] = ~gaps.list.contains(name).fill_null(True).to_numpy()
        self.boxed = np.zeros_like(self.known)
        """(images, K) whether the image has an object of the class to learn."""
        self.boxed[boxes["image"].to_numpy()[self._is_object], self._labels[self._is_object]] = True

    def get(self, row: int, size: tuple[int, int]) -> Target:
        """The labels of an image whose upright (width, height) is `size`."""
        rows = slice(self._starts[row], self._starts[row + 1])
        boxes = torch.tensor(self._corners[rows], dtype=torch.float32)
        if self._normalised[row]:
            boxes *= torch.tensor(size * 2)
        labels, is_object = torch.tensor(self._labels[rows]), torch.tensor(self._is_object[rows])
        hidden = labels[~is_object, None]
        return Target(
            boxes=boxes[is_object],
            labels=labels[is_object],
            weights=torch.tensor(self._weights[rows])[is_object],
            known=torch.tensor(self.known[row]),
            ignore_boxes=boxes[~is_object],
            ignore_classes=(hidden == torch.arange(self.known.shape[1])) | (hidden < 0),
        )

    def marks(self, row: int, size: tuple[int, int]) -> tuple[HumanBoxes, Floats]:
        """The same labels as arrays, and each box's weight."""
        rows = slice(self._starts[row], self._starts[row + 1])
        boxes = self._corners[rows] * (size * 2 if self._normalised[row] else 1)
        coverage = np.where(self.known[row], FULL, np.where(self.boxed[row], PARTIAL, UNKNOWN))
        kinds = np.where(self._is_object[rows], OBJECT, REGION)
        return HumanBoxes(coverage, boxes, self._labels[rows], kinds), self._weights[rows]


def learnable_classes(*datasets: BoxDataset) -> tuple[str, ...]:
    """The classes that have a box. A student's silence about any other would pass for "absent"."""
    boxed: list[str] = []
    known: list[str] = []
    for dataset in datasets:
        targets = Targets(dataset)
        boxed += compress(dataset.classes, np.asarray(targets.boxed.any(0)))
        known += compress(dataset.classes, np.asarray(targets.known.any(0)))
    if not boxed:
        raise LabelwrightError("There are no boxes to train on. Label some images first.")
    if boundless := [name for name in boxed if name not in known]:
        raise LabelwrightError(
            f"No image is labelled in full for {listed(boundless)}, so a student cannot learn "
            "where there is none. Label some images in full, or fill the gaps."
        )
    return tuple(dict.fromkeys(boxed))


def with_classes(dataset: BoxDataset, classes: Sequence[str]) -> BoxDataset:
    """The dataset over exactly these classes. Any new one is unknown on every image."""
    new = pl.lit([name for name in classes if name not in dataset.classes], pl.List(pl.String))
    images = dataset.images.with_columns(pl.col("unknown").list.concat(new))
    boxes = dataset.boxes.filter(pl.col("class").is_in(classes) | pl.col("class").is_null())
    return replace(dataset, classes=tuple(classes), images=images, boxes=boxes, class_ids=None)


def moved(
    target: Target, scale: tuple[float, float], shift: tuple[float, float] = (0, 0)
) -> Target:
    """The target with its boxes and regions scaled by (x, y) and then shifted."""

    def move(boxes: Tensor) -> Tensor:
        return boxes * boxes.new_tensor(scale * 2) + boxes.new_tensor(shift * 2)

    return {**target, "boxes": move(target["boxes"]), "ignore_boxes": move(target["ignore_boxes"])}


def clipped(target: Target, height: int, width: int) -> Target:
    """The labels of a crop whose top left is the origin."""
    boxes = clip_boxes_to_image(target["boxes"], (height, width))
    visible = box_area(boxes) / box_area(target["boxes"])
    kept, remnant = visible >= _LEAST_VISIBLE, (visible > 0) & (visible < _LEAST_VISIBLE)
    remnant_classes = F.one_hot(target["labels"][remnant], len(target["known"])).bool()
    return Target(
        boxes=boxes[kept],
        labels=target["labels"][kept],
        weights=target["weights"][kept],
        known=target["known"],
        ignore_boxes=torch.cat([target["ignore_boxes"], boxes[remnant]]),
        ignore_classes=torch.cat([target["ignore_classes"], remnant_classes]),
    )


def on_device(target: Target, device: torch.device | str) -> Target:
    """The target with all of its tensors on a device."""
    return cast(Target, {name: cast(Tensor, value).to(device) for name, value in target.items()})


def check_class_count(target: Target, model_classes: int) -> None:
    """Raise an error unless the model has an output for each of the target's classes."""
    if len(target["known"]) != model_classes:
        raise LabelwrightError(
            f"The model scores {model_classes} classes, but the target has "
            f"{len(target['known'])}. Build the model with one output for each dataset class."
        )
