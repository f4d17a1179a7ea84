"""The partial loss for torchvision's RetinaNet."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torchvision.models.detection import RetinaNet
from torchvision.models.detection._utils import Matcher, _box_loss
from torchvision.ops import sigmoid_focal_loss

from labelwright.training.losses import background_mask, partial_loss
from labelwright.training.targets import Target, check_class_count, moved


def partial_retinanet(model: RetinaNet) -> RetinaNet:
    """Change `model`, in place, to train on `Target`s. Its weights and inference stay as they are.

    Build it with `num_classes=len(dataset.classes)`: RetinaNet needs no background class.
    """
    if not isinstance(model, RetinaNet):
        raise TypeError(f"Expected a torchvision RetinaNet, but got {type(model).__name__}.")
    if "compute_loss" not in vars(model.head):
        model.head.compute_loss = partial(_compute_loss, model.head.regression_head)
        model.transform.register_forward_hook(_resize_regions)
    return model


def _resize_regions(transform: Any, inputs: Any, outputs: Any) -> None:
    """The model resizes images and `boxes` itself, and knows nothing of ignore regions."""
    resized, targets = outputs
    if targets is None:
        return
    for image, (height, width), target in zip(inputs[0], resized.image_sizes, targets, strict=True):
        scale = (width / image.shape[-1], height / image.shape[-2])
        target["ignore_boxes"] = moved(target, scale)["ignore_boxes"]


def _compute_loss(
    regression_head: Any,
    targets: list[Target],
    outputs: dict[str, Tensor],
    anchors: list[Tensor],
    matches: list[Tensor],
) -> dict[str, Tensor]:
    logits, offsets = outputs["cls_logits"], outputs["bbox_regression"]
    positive, background = (torch.zeros_like(logits, dtype=torch.bool) for _ in range(2))
    weights, box_losses = (torch.zeros_like(logits[..., :1], dtype=torch.float32) for _ in range(2))
    for image, (target, places, match) in enumerate(zip(targets, anchors, matches, strict=True)):
        check_class_count(target, logits.shape[2])
        decided = match != Matcher.BETWEEN_THRESHOLDS
        background[image] = background_mask(target, places) & decided[:, None]
        matched = torch.where(match >= 0)[0]
        positive[image, matched, target["labels"][match[matched]]] = True
        weights[image, matched, 0] = target["weights"][match[matched]]
        # torchvision gives only the sum, so it is taken for each weight. Without any box, the
        # empty sum keeps the regression head in the graph, as distributed training requires.
        groups = [matched[weights[image, matched, 0] == one] for one in target["weights"].unique()]
        for group in groups or [matched]:
            total = _box_loss(
                regression_head._loss_type,
                regression_head.box_coder,
                places[group],
                target["boxes"][match[group]],
                offsets[image, group],
            )
            box_losses[image, group] = total.float() / max(1, len(group))
    class_losses = sigmoid_focal_loss(logits, positive.to(logits.dtype))
    return {
        "classification": partial_loss(class_losses, positive, background, weights),
        "bbox_regression": partial_loss(
            box_losses, positive.any(2, keepdim=True), background.any(2, keepdim=True), weights
        ),
    }
