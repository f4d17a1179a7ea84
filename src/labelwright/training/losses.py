"""Losses in which unknown is never background, for any detector that scores places by class.

A place is whatever the detector scores: an anchor, a grid point or a query.
"""

from typing import Literal, get_args

import torch
from torch import Tensor
from torchvision.ops import box_area, box_iou

from labelwright.core.errors import check_choice
from labelwright.training.targets import Target

Equal = Literal["pictures", "objects"]

# Anchor matchers stop calling a box background at IoU 0.4, which puts at least this much inside.
_HIDDEN_SHARE = 0.4
SMALLEST_SIDE = 8.0
"""In pixels. A thinner box is widened to this, so that it holds a point of a stride-8 grid."""


def background_mask(target: Target, places: Tensor) -> Tensor:
    """Where each class may be trained as absent: it is known, and no ignore region hides it.

    `places` are points (A, 2) or `xyxy` boxes (A, 4), in the target's units. -> (A, K) bool.
    """
    regions = target["ignore_boxes"]
    hides = holds_points(regions, places) if places.shape[1] == 2 else _hides_boxes(regions, places)
    hidden = hides.T.float() @ target["ignore_classes"].float() > 0
    return target["known"] & ~hidden


def partial_loss(
    losses: Tensor,
    positive: Tensor,
    background: Tensor,
    weights: Tensor | None = None,
    *,
    equal: Equal = "pictures",
) -> Tensor:
    """Reduce elementwise `losses` to a scalar, with no gradient from what is unknown.

    All are (images, A, K). `positive` marks a place's object and `background` where absence
    may be trained; everything else is left out. `weights` scale the positives, and may be
    (images, A, 1).

    With `equal="pictures"`, each image's sum is divided by its own positives, so one labelled
    for a single rare class counts as much as a crowded one. With "objects", the batch's sum is
    divided by all its positives. Either way, what is unknown dilutes nothing.
    """
    check_choice("value of `equal`", equal, get_args(Equal))
    supervised = positive | background
    if weights is not None:
        losses = losses * torch.where(positive, weights, 1)
    sums = torch.where(supervised, losses, 0).sum((1, 2))
    # By count and not by weight, which would cancel out on an image of equally doubtful boxes.
    counts = positive.sum((1, 2))
    if equal == "objects":
        return sums.sum() / counts.sum().clamp(min=1)
    return (sums / counts.clamp(min=1)).sum() / supervised.flatten(1).any(1).sum().clamp(min=1)


def pseudo_label_loss(
    losses: Tensor, positive: Tensor, weights: Tensor | None = None, *, equal: Equal = "pictures"
) -> Tensor:
    """The partial loss where only confident boxes are known, so that nothing is background."""
    return partial_loss(losses, positive, torch.zeros_like(positive), weights, equal=equal)


def holds_points(boxes: Tensor, points: Tensor) -> Tensor:
    """Whether each box holds each point. (N, 4), (A, 2) -> (N, A) bool."""
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    reach = (boxes[:, 2:] - boxes[:, :2]).clamp(min=SMALLEST_SIDE) / 2
    across, down = (
        (points[:, axis] - centres[:, axis, None]).abs() <= reach[:, axis, None] for axis in (0, 1)
    )
    return across & down


def _hides_boxes(regions: Tensor, boxes: Tensor) -> Tensor:
    """(M, 4), (A, 4) -> (M, A) bool."""
    starts = torch.maximum(regions[:, None, :2], boxes[:, :2])
    ends = torch.minimum(regions[:, None, 2:], boxes[:, 2:])
    shared = (ends - starts).clamp(min=0).prod(2)
    # However small a region is, the box that fits it best would have been given its object.
    overlap = box_iou(regions, boxes).nan_to_num()
    fits_best = overlap == overlap.amax(1, keepdim=True)
    return (shared > 0) & (fits_best | (shared >= _HIDDEN_SHARE * box_area(boxes)))
