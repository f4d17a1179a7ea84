"""The partial loss for transformers' DETR family: softmax heads, sigmoid heads and RT-DETR."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torchvision.ops import box_iou, sigmoid_focal_loss
from transformers.loss.loss_deformable_detr import (
    DeformableDetrForObjectDetectionLoss,
    DeformableDetrHungarianMatcher,
    DeformableDetrImageLoss,
)
from transformers.loss.loss_for_object_detection import (
    ForObjectDetectionLoss,
    HungarianMatcher,
    ImageLoss,
)
from transformers.loss.loss_rt_detr import RTDetrForObjectDetectionLoss, RTDetrLoss
from transformers.loss.loss_utils import LOSS_MAPPING

from labelwright.core.errors import LabelwrightError
from labelwright.training.queries import (
    Matches,
    Tensors,
    WeightedBoxes,
    by_layer,
    matched_boxes,
    supervised_sum,
    supervision,
)

_TERMS = ["labels", "boxes", "cardinality"]


def partial_detr(model: Any) -> Any:
    """Change `model`, in place, to train on `detr_labels`. Weights and inference are untouched."""
    replacements = {
        ForObjectDetectionLoss: partial(_loss, softmax=True),
        DeformableDetrForObjectDetectionLoss: partial(_loss, softmax=False),
        RTDetrForObjectDetectionLoss: rt_detr_loss,
    }
    library_loss = LOSS_MAPPING.get(getattr(model, "loss_type", None))
    if library_loss not in replacements:
        raise LabelwrightError(
            f"{type(model).__name__} has no partial loss. Choose DETR, Conditional DETR, "
            "Deformable DETR, DAB-DETR, RT-DETR, Table Transformer or YOLOS, for object detection."
        )
    model.loss_function = replacements[library_loss]
    return model


def _loss(
    logits: Tensor,
    labels: list[Tensors],
    device: torch.device,
    pred_boxes: Tensor,
    config: Any,
    outputs_class: Tensor | None = None,
    outputs_coord: Tensor | None = None,
    *,
    softmax: bool,
) -> tuple[Tensor, Tensors, list[Tensors] | None]:
    """Called by the model, with the arguments and results of the library's own loss."""
    costs = (config.class_cost, config.bbox_cost, config.giou_cost)
    criterion = (
        _SoftmaxLoss(HungarianMatcher(*costs), config.num_labels, config.eos_coefficient, _TERMS)
        if softmax
        else _SigmoidLoss(
            DeformableDetrHungarianMatcher(*costs), config.num_labels, config.focal_alpha, _TERMS
        )
    )
    outputs: dict[str, Any] = {"logits": logits, "pred_boxes": pred_boxes}
    if config.auxiliary_loss and outputs_class is not None and outputs_coord is not None:
        outputs["auxiliary_outputs"] = by_layer(outputs_class[:-1], outputs_coord[:-1])
    terms = criterion.to(device)(outputs, labels)
    gains = {
        "loss_ce": 1,
        "loss_bbox": config.bbox_loss_coefficient,
        "loss_giou": config.giou_loss_coefficient,
    }
    weighted = [
        gain * term
        for name, term in terms.items()
        for prefix, gain in gains.items()
        if name.startswith(prefix)
    ]
    return torch.stack(weighted).sum(), terms, outputs.get("auxiliary_outputs")


class _SoftmaxLoss(WeightedBoxes, ImageLoss):
    def loss_labels(
        self, outputs: Tensors, labels: list[Tensors], matches: Matches, num_boxes: float
    ) -> Tensors:
        """An unmatched query may be "no object" or any class that is unknown there.

        So the loss is on their summed probability, and the unknown logits are held constant.
        """
        positive, background, weights = supervision(outputs, labels, matches, self.num_classes)
        supervised, matched = positive | background, positive.any(2)
        logits = outputs["logits"].float()
        logits = torch.where(F.pad(supervised, (0, 1), value=True), logits, logits.detach())
        allowed = torch.where(
            matched[..., None], F.pad(positive, (0, 1)), F.pad(~supervised, (0, 1), value=True)
        )
        losses = logits.logsumexp(2) - logits.masked_fill(~allowed, -torch.inf).logsumexp(2)
        shares = torch.where(matched, 1, self.eos_coef)
        return {"loss_ce": (losses * shares * weights * supervised.any(2)).sum() / shares.sum()}


class _SigmoidLoss(WeightedBoxes, DeformableDetrImageLoss):
    def loss_labels(
        self, outputs: Tensors, labels: list[Tensors], matches: Matches, num_boxes: float
    ) -> Tensors:
        positive, background, weights = supervision(outputs, labels, matches, self.num_classes)
        losses = sigmoid_focal_loss(outputs["logits"].float(), positive.float(), self.focal_alpha)
        return {"loss_ce": supervised_sum(losses, positive, background, weights) / num_boxes}


def rt_detr_loss(
    logits: Tensor,
    labels: list[Tensors],
    device: torch.device,
    pred_boxes: Tensor,
    config: Any,
    outputs_class: Tensor,
    outputs_coord: Tensor,
    *,
    enc_topk_logits: Tensor,
    enc_topk_bboxes: Tensor,
    denoising_meta_values: dict[str, Any] | None = None,
    **unused: Any,
) -> tuple[Tensor, Tensors, list[Tensors] | None]:
    """The partial loss for RT-DETR, which adds encoder and denoising outputs and learns IoU.

    Called by the model, with the arguments and results of the library's own loss.
    """
    # Denoising queries come first.
    first = denoising_meta_values["dn_num_split"][0] if denoising_meta_values else 0
    outputs: dict[str, Any] = {"logits": logits[:, first:], "pred_boxes": pred_boxes[:, first:]}
    if config.auxiliary_loss:
        layers = outputs_class.transpose(0, 1), outputs_coord.transpose(0, 1)
        outputs["auxiliary_outputs"] = [
            *by_layer(*(stack[:-1, :, first:] for stack in layers)),
            {"logits": enc_topk_logits, "pred_boxes": enc_topk_bboxes},
        ]
        if denoising_meta_values:
            outputs["dn_auxiliary_outputs"] = by_layer(*(stack[:, :, :first] for stack in layers))
            outputs["denoising_meta_values"] = denoising_meta_values
    terms = _VarifocalLoss(config).to(device)(outputs, labels)
    return torch.stack(list(terms.values())).sum(), terms, outputs.get("auxiliary_outputs")


class _VarifocalLoss(WeightedBoxes, RTDetrLoss):
    def loss_labels_vfl(
        self, outputs: Tensors, labels: list[Tensors], matches: Matches, num_boxes: float
    ) -> Tensors:
        positive, background, weights = supervision(outputs, labels, matches, self.num_classes)
        found, wanted, _ = matched_boxes(outputs, labels, matches)
        fits = box_iou(found.detach().float(), wanted, fmt="cxcywh").diag()
        quality = torch.zeros_like(weights)
        quality[self._get_source_permutation_idx(matches)] = fits
        logits, scores = outputs["logits"].float(), quality[..., None] * positive
        focus = torch.where(positive, scores, self.alpha * logits.detach().sigmoid() ** self.gamma)
        losses = F.binary_cross_entropy_with_logits(logits, scores, focus, reduction="none")
        return {"loss_vfl": supervised_sum(losses, positive, background, weights) / num_boxes}
