"""The student's loss: each object is given the cells that already suit it best.

The assignment is task-aligned (Feng et al., TOOD) and the score learns the box's IoU (Li et al.,
Generalized Focal Loss), so the best-scored box of an object is also its best-fitting one.

A score is objectness times a softmax over the classes. So look-alike classes pool their examples
of what an object is, and an object of doubtful class is still found.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F
from torchvision.ops import box_iou, generalized_box_iou_loss

from labelwright.methods.overlay import REJECTED_IOU
from labelwright.training.head import Predictions, class_scores
from labelwright.training.losses import background_mask, holds_points, partial_loss
from labelwright.training.targets import Target

_CELLS_AN_OBJECT = 20
_IOU_POWER = 2
_BOX_GAIN, _CLASS_GAIN = 3.0, 2.0
_LABEL_SMOOTHING = 0.1


class _Assignment(NamedTuple):
    """P cells, each with the one object that it learns."""

    cells: Tensor
    objects: Tensor
    suitability: Tensor
    """From 0 to 1, which is the object's best cell."""
    quality: Tensor
    """The score to learn."""


def student_loss(
    predictions: Predictions,
    targets: Sequence[Target],
    refused: Sequence[tuple[Tensor, Tensor]] = (),
) -> Tensor:
    """The partial loss of a batch, for both scores and boxes.

    `refused` has each image's rejected boxes and their classes. Only a cell that predicts such a
    box learns from it.
    """
    logits, boxes, points = predictions
    objectness, classes = logits[..., 0], logits[..., 1:]
    absent = torch.stack([background_mask(target, points) for target in targets])
    for image, (wrong, labels) in enumerate(refused):
        rows, cells = torch.where(box_iou(wrong, boxes[image].detach()) >= REJECTED_IOU)
        absent[image, cells, labels[rows]] = True
    # -log(1 - the summed score of the absent classes), which leaves the unknown ones free.
    shares = torch.where(absent, classes, classes.detach()).softmax(2)
    unknown = (shares * ~absent).sum(2).clamp(min=1e-12)
    losses = F.softplus(objectness) - F.softplus(objectness + unknown.log())

    weights = torch.zeros_like(losses)
    for image, target in enumerate(targets):
        if not len(target["boxes"]):
            continue
        scores = class_scores(logits[image].detach())
        cells, objects, suitability, quality = _assign(scores, boxes[image], points, target)
        where = (image, cells)
        misfit = generalized_box_iou_loss(boxes[where], target["boxes"][objects])
        misnamed = F.cross_entropy(
            classes[where],
            target["labels"][objects],
            reduction="none",
            label_smoothing=_LABEL_SMOOTHING,
        )
        missed = F.binary_cross_entropy_with_logits(objectness[where], quality, reduction="none")
        losses[where] = missed + suitability * (_BOX_GAIN * misfit + _CLASS_GAIN * misnamed)
        weights[where] = target["weights"][objects]
    weights = weights[..., None]
    return partial_loss(
        losses[..., None], weights > 0, absent.any(2, keepdim=True), weights, equal="objects"
    )


@torch.no_grad()
def _assign(scores: Tensor, boxes: Tensor, points: Tensor, target: Target) -> _Assignment:
    overlap = box_iou(target["boxes"], boxes) * holds_points(target["boxes"], points)
    alignment = scores.sqrt().T[target["labels"]] * overlap**_IOU_POWER
    alignment, cells = alignment.topk(min(_CELLS_AN_OBJECT, len(points)), dim=1)
    fits = overlap.gather(1, cells)
    # A cell that two objects want goes to the one that it fits better.
    best_fit = fits.new_zeros(len(points)).scatter_reduce(
        0, cells.flatten(), fits.flatten(), "amax"
    )
    won = (fits == best_fit[cells]) & (alignment > 0)
    alignment = alignment * won
    suitability = (alignment / alignment.amax(1, keepdim=True)).sqrt()
    quality = suitability * (fits * won).amax(1, keepdim=True)
    return _Assignment(cells[won], won.nonzero()[:, 0], suitability[won], quality[won])
