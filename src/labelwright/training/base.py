"""What the students for photos and for pages share: how they predict, and how they are saved."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Literal, Self

import numpy as np
import polars as pl
import torch
from PIL import Image
from safetensors.torch import save_file
from torch import Tensor, nn
from torchvision.ops import batched_nms, box_iou

from labelwright.core import pictures
from labelwright.core.arrays import Floats
from labelwright.core.boxes import corner_columns
from labelwright.core.dataset import BOXES, BoxDataset
from labelwright.core.files import replacing
from labelwright.core.progress import Progress
from labelwright.core.tables import table
from labelwright.training.backbone import WEIGHTS_FILE
from labelwright.training.dataset import image_path
from labelwright.training.settings import (
    CONFIG_FILE,
    TRAINED_IDS_FILE,
    USUAL_THRESHOLD,
    PageSettings,
    StudentConfig,
    StudentSettings,
    read_threshold,
    read_trained_ids,
    write_threshold,
)

Found = tuple[Tensor, Tensor, Tensor]
"""Boxes (N, 4) in fractions of the image, labels (N,) and scores (N,), best first."""

VOTER_IOU = 0.6


class BaseStudent(nn.Module):
    """A trained detector, for photos or for pages.

    `forward` takes RGB from 0 to 1, (1, 3, 16 h, 16 w), to boxes (A, 4) and scores (A, K). Its
    boxes are `xyxy` in fractions of the image, and nothing is thresholded or suppressed.

    The methods from `input_size` to `distinct` are traced for the ONNX file, so they take no
    Python number from a tensor.
    """

    settings: StudentSettings | PageSettings
    layout: Literal[1, 2] = 1
    tile, margin = 2**30, 0
    """A larger image is run in tiles, each with a margin for the objects that reach out of it."""

    has_masks = False
    """Whether it has the methods `masks` and `mask_logits`."""

    def __init__(self, classes: Sequence[str], trained_on: str) -> None:
        super().__init__()
        self.classes = tuple(classes)
        self.trained_on = trained_on
        """Free text, saved with the student and shown wherever its labels are explained."""
        self.trained_ids: Sequence[str] = ()
        """The ids of the images whose human labels it trained on. It is never scored on them."""
        self.threshold = USUAL_THRESHOLD
        """The lowest score of a final box. `train` tunes it."""

    def candidates(self, image: Image.Image) -> tuple[Floats, Floats]:
        """The likeliest boxes and their scores in an RGB image of any size, best first."""
        raise NotImplementedError

    def input_size(self, size: Tensor) -> Tensor:
        """The width and height at which it sees an image of this width and height."""
        raise NotImplementedError

    def objects(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """Like `forward`, with one row for each likely object."""
        raise NotImplementedError

    def in_core(self, boxes: Tensor, start: Tensor, end: Tensor) -> Tensor:
        """Which boxes have their centres in a tile, without its margin. -> (N,)."""
        centres = (boxes[:, :2] + boxes[:, 2:]) / 2
        # Two tiles place an object a little differently, so both keep one near their border.
        slack = self.margin / 8
        within = (centres >= start.float() - slack) & (centres <= end.float() + slack)
        return within[:, 0] & within[:, 1]

    def distinct(self, boxes: Tensor, scores: Tensor) -> tuple[Tensor, Tensor]:
        """The objects of all tiles, each of them once."""
        return boxes, scores

    @property
    def config(self) -> StudentConfig:
        """All but the weights that it takes to make this student again."""
        return StudentConfig(
            layout=self.layout,
            classes=self.classes,
            trained_on=self.trained_on,
            settings=self.settings,
            backbone=self._backbone_shape(),
            masks=self.has_masks,
        )

    def save(self, folder: Path) -> None:
        """Write every weight, so that the folder needs nothing else."""
        with replacing(folder / WEIGHTS_FILE) as draft:
            save_file({name: one.contiguous() for name, one in self.state_dict().items()}, draft)
        if self.trained_ids:
            with replacing(folder / TRAINED_IDS_FILE) as draft:
                draft.write_text("\n".join(self.trained_ids), encoding="ascii")
        if self.threshold != USUAL_THRESHOLD:
            write_threshold(folder, self.threshold)
        with replacing(folder / CONFIG_FILE) as draft:
            draft.write_text(self.config.model_dump_json(indent=2), encoding="utf-8")

    def export_onnx(self, path: Path | str) -> None:
        """Write one ONNX file that takes an RGB image of any size, and gives its final boxes."""
        from labelwright.training.onnx_export import write_onnx

        write_onnx(deepcopy(self).cpu(), Path(path))

    def _with_notes(self, folder: Path) -> Self:
        """The student, with what `save` wrote beside its weights and config."""
        self.threshold, self.trained_ids = read_threshold(folder), read_trained_ids(folder)
        return self

    def _backbone_shape(self) -> dict[str, int]:
        return {}

    def _predict(
        self, dataset: BoxDataset, find: Callable[[Path], Found], progress: Progress
    ) -> pl.DataFrame:
        found = [BOXES.to_frame()]
        for row, normalised in enumerate(dataset.images["normalised"]):
            with image_path(dataset, row) as path:
                header = pictures.read_header(path)
                boxes, labels, scores = find(path)
            scale = np.array(1 if normalised else (header.width, header.height) * 2)
            columns = {
                "class": [self.classes[label] for label in labels.tolist()],
                "score": scores.numpy(),
                **corner_columns(boxes.numpy() * scale),
            }
            found.append(table(BOXES, columns, {"image": row, "ignore": False, "weight": 1.0}))
            progress("Predicting", row + 1, len(dataset.images))
        return pl.concat(found, rechunk=True)


def suppress(boxes: Tensor, labels: Tensor, scores: Tensor, same_iou: float, most: int) -> Found:
    """Non-maximum suppression with box voting: one box for each object and class."""
    kept = batched_nms(boxes, scores, labels, same_iou)[:most]
    # Neighbouring cells err independently, so their mean fits better than the best-scored one.
    agree = (box_iou(boxes[kept], boxes) >= VOTER_IOU) & (labels[kept][:, None] == labels)
    votes = agree.float() * scores**2
    return votes @ boxes / votes.sum(1, keepdim=True), labels[kept], scores[kept]


def in_fractions(boxes: Tensor, pixels: Tensor) -> Tensor:
    """Boxes (N, 4) in the pixels of an image (1, C, H, W), as fractions of it."""
    height, width = pixels.shape[2:]
    x1, y1, x2, y2 = boxes.unbind(1)
    return torch.stack([x1 / width, y1 / height, x2 / width, y2 / height], 1).clamp(0, 1)


def by_class(found: Found, classes: int) -> tuple[Tensor, Tensor]:
    """The boxes with a score for each class, which is 0 for all but their own."""
    boxes, labels, scores = found
    return boxes, (labels[:, None] == torch.arange(classes)).float() * scores[:, None]
