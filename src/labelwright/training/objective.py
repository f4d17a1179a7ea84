"""The student's loss: each object is given the cells that already suit it best.

The assignment is task-aligned (Feng et al., TOOD) and the score learns the box's IoU (Li et al.,
Generalized Focal Loss), so the best-scored box of an object is also its best-fitting one.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F
from torchvision.ops import box_iou, generalized_box_iou_loss

from labelwright.training.head import Predictions
from labelwright.training.losses import background_mask, holds_points, partial_loss
from labelwright.training.targets import Target

_CELLS_AN_OBJECT = 20
_IOU_POWER = 2
_BOX_GAIN = 3.0


class _Assignment(NamedTuple):
    """P cells, each with the one object that it learns."""

    cells: Tensor
    objects: Tensor
    suitability: Tensor
    """From 0 to 1, which is the object's best cell."""
    quality: Tensor
    """The score to learn."""


def student_loss(predictions: Predictions, targets: Sequence[Target]) -> Tensor:
    """The partial loss of a batch, for both scores and boxes."""
    logits, boxes, points = predictions
    wanted, weights, box_losses = (torch.zeros_like(logits) for _ in range(3))
    for image, target in enumerate(targets):
        if not len(target["boxes"]):
            continue
        cells, objects, suitability, quality = _assign(logits[image], boxes[image], points, target)
        where = (image, cells, target["labels"][objects])
        wanted[where] = quality
        weights[where] = target["weights"][objects]
        misfit = generalized_box_iou_loss(boxes[image, cells], target["boxes"][objects])
        box_losses[where] = suitability * misfit
    class_losses = F.binary_cross_entropy_with_logits(logits, wanted, reduction="none")
    background = torch.stack([background_mask(target, points) for target in targets])
    losses = class_losses + _BOX_GAIN * box_losses
    return partial_loss(losses, weights > 0, background, weights, equal="objects")


@torch.no_grad()
def _assign(logits: Tensor, boxes: Tensor, points: Tensor, target: Target) -> _Assignment:
    overlap = box_iou(target["boxes"], boxes) * holds_points(target["boxes"], points)
    alignment = logits.sigmoid().sqrt().T[target["labels"]] * overlap**_IOU_POWER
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
