"""What each query of a DETR is trained towards, once queries and objects are matched."""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor
from torchvision.ops import box_convert, generalized_box_iou_loss

from labelwright.training.losses import background_mask
from labelwright.training.targets import Target, check_class_count, moved

Tensors = dict[str, Tensor]
Matches = Sequence[tuple[Tensor, Tensor]]
"""For each image, the matched queries and their objects."""


def detr_labels(image: Tensor, target: Target) -> Tensors:
    """One entry of the model's `labels`, in fractions so that it survives resizing and padding."""
    height, width = image.shape[-2:]
    labels = cast(Tensors, moved(target, (1 / width, 1 / height)))
    labels["class_labels"] = labels.pop("labels")
    labels["boxes"] = box_convert(labels["boxes"], "xyxy", "cxcywh")
    return labels


def supervision(
    outputs: Tensors, labels: list[Tensors], matches: Matches, classes: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Positives and background, each (images, queries, K), and weights (images, queries)."""
    places = _corners(outputs["pred_boxes"].detach().float())
    shape = (*places.shape[:2], classes)
    positive, background = (places.new_zeros(shape, dtype=torch.bool) for _ in range(2))
    weights = places.new_ones(shape[:2])
    for image, (one, (queries, objects)) in enumerate(zip(labels, matches, strict=True)):
        check_class_count(cast(Target, one), classes)
        background[image] = background_mask(cast(Target, one), places[image])
        positive[image, queries, one["class_labels"][objects]] = True
        weights[image, queries] = one["weights"][objects]
    return positive, background, weights


def supervised_sum(losses: Tensor, positive: Tensor, background: Tensor, weights: Tensor) -> Tensor:
    """The weighted sum of elementwise losses over what `supervision` says is known."""
    return (losses * torch.where(positive, weights[..., None], background.float())).sum()


def matched_boxes(
    outputs: Tensors, labels: list[Tensors], matches: Matches
) -> tuple[Tensor, Tensor, Tensor]:
    """The query's box, the object's box and the weight of every match, image by image."""
    parts = [
        (boxes[queries], one["boxes"][objects], one["weights"][objects])
        for boxes, one, (queries, objects) in zip(
            outputs["pred_boxes"], labels, matches, strict=True
        )
    ]
    found, wanted, weights = (torch.cat(column) for column in zip(*parts, strict=True))
    return found, wanted, weights


class WeightedBoxes:
    """A mixin for a transformers criterion, which replaces its unweighted box losses."""

    def loss_boxes(
        self, outputs: Tensors, labels: list[Tensors], matches: Matches, num_boxes: float
    ) -> Tensors:
        """The L1 and GIoU losses of the matched boxes, each box counting by its weight."""
        found, wanted, weights = matched_boxes(outputs, labels, matches)
        misfit = generalized_box_iou_loss(_corners(found), _corners(wanted), eps=1e-12)
        return {
            "loss_bbox": (weights * (found - wanted).abs().sum(1)).sum() / num_boxes,
            "loss_giou": (weights * misfit).sum() / num_boxes,
        }


def by_layer(logits: Tensor, boxes: Tensor) -> list[Tensors]:
    """A criterion's inputs for each decoder layer, from tensors whose first axis is layers."""
    return [{"logits": one, "pred_boxes": other} for one, other in zip(logits, boxes, strict=True)]


def _corners(boxes: Tensor) -> Tensor:
    return box_convert(boxes, "cxcywh", "xyxy")
