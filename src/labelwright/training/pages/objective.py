"""The page student's loss. Words are many and never overlap, so each has the cells within it."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F
from torchvision.ops import generalized_box_iou_loss

from labelwright.training.losses import background_mask, partial_loss
from labelwright.training.pages.network import STRIDE, Cells, boxes_from
from labelwright.training.targets import Target

_BOX_GAIN = 3.0


def page_loss(cells: Cells, targets: Sequence[Target]) -> Tensor:
    """The partial loss of a batch of crops.

    A cell's score learns how well its box fits, less the further it is from the middle.
    """
    logits, log_reach, points = cells
    wanted, weights, box_losses = (torch.zeros_like(logits) for _ in range(3))
    parts = [_assign(number, target, points) for number, target in enumerate(targets)]
    images, places, labels, true_boxes, centrality, weight = map(
        torch.cat, zip(*parts, strict=True)
    )
    where = (images, places, labels)
    misfit = generalized_box_iou_loss(boxes_from(log_reach[where], points[places]), true_boxes)
    wanted[where] = centrality * (1 - misfit.detach()).clamp(min=0)
    weights[where] = weight
    box_losses[where] = centrality * misfit
    class_losses = F.binary_cross_entropy_with_logits(logits, wanted, reduction="none")
    background = torch.stack([background_mask(target, points) for target in targets])
    losses = class_losses + _BOX_GAIN * box_losses
    return partial_loss(losses, weights > 0, background, weights, equal="objects")


def _assign(number: int, target: Target, points: Tensor) -> tuple[Tensor, ...]:
    """For each pair of a cell and a class: image, cell, class, box, centrality and weight."""
    boxes, labels = target["boxes"], target["labels"]
    centres, sides = (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]
    reach = (sides / 2).clamp(min=0.6 * STRIDE)
    across, down = (
        (1 - ((points[:, axis] - centres[:, axis, None]) / reach[:, axis, None]) ** 2).clamp(min=0)
        for axis in (0, 1)
    )
    centrality = across * down
    objects, places = centrality.nonzero(as_tuple=True)
    centrality = (centrality / centrality.amax(1, keepdim=True))[objects, places]
    # A cell within two boxes of one class goes to the one that it is more central in.
    slots = places * len(target["known"]) + labels[objects]
    best = centrality.new_zeros(len(points) * len(target["known"]))
    won = centrality == best.scatter_reduce(0, slots, centrality, "amax")[slots]
    objects, places = objects[won], places[won]
    owner = torch.full_like(places, number)
    return (
        owner,
        places,
        labels[objects],
        boxes[objects],
        centrality[won],
        target["weights"][objects],
    )
