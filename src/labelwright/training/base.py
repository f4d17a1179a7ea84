"""What the students for photos and for pages share: how they predict, and how they are saved."""

import json
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal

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
from labelwright.training.backbone import CELL, WEIGHTS_FILE
from labelwright.training.dataset import image_path
from labelwright.training.settings import (
    CONFIG_FILE,
    TRAINED_IDS_FILE,
    PageSettings,
    StudentConfig,
    StudentSettings,
)

Found = tuple[Tensor, Tensor, Tensor]
"""Boxes (N, 4) in fractions of the image, labels (N,) and scores (N,), best first."""

VOTER_IOU = 0.6


class BaseStudent(nn.Module):
    """A trained detector, for photos or for pages.

    `forward` takes RGB from 0 to 1, (1, 3, 16 h, 16 w), to boxes (A, 4) and scores (A, K). Its
    boxes are `xyxy` in fractions of the image, and nothing is thresholded or suppressed.
    """

    settings: StudentSettings | PageSettings
    layout: Literal[1, 2] = 1

    def __init__(self, classes: Sequence[str], trained_on: str) -> None:
        super().__init__()
        self.classes = tuple(classes)
        self.trained_on = trained_on
        """Free text, saved with the student and shown wherever its labels are explained."""
        self.trained_ids: Sequence[str] = ()
        """The ids of the images whose human labels it trained on. It is never scored on them."""

    def candidates(self, image: Image.Image) -> tuple[Floats, Floats]:
        """The likeliest boxes and their scores in an RGB image of any size, best first."""
        raise NotImplementedError

    @property
    def config(self) -> StudentConfig:
        """All but the weights that it takes to make this student again."""
        return StudentConfig(
            layout=self.layout,
            classes=self.classes,
            trained_on=self.trained_on,
            settings=self.settings,
            backbone=self._backbone_shape(),
        )

    def save(self, folder: Path) -> None:
        """Write every weight, so that the folder needs nothing else."""
        with replacing(folder / WEIGHTS_FILE) as draft:
            save_file({name: one.contiguous() for name, one in self.state_dict().items()}, draft)
        if self.trained_ids:
            with replacing(folder / TRAINED_IDS_FILE) as draft:
                draft.write_text("\n".join(self.trained_ids), encoding="ascii")
        with replacing(folder / CONFIG_FILE) as draft:
            draft.write_text(self.config.model_dump_json(indent=2), encoding="utf-8")

    def export_onnx(self, path: Path) -> None:
        """Write `forward` as one ONNX file, for images of any size in whole cells."""
        _export_onnx(self, path)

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
    agree = (box_iou(boxes[kept], boxes) >= VOTER_IOU) & (labels[kept, None] == labels)
    votes = agree * scores**2
    return votes @ boxes / votes.sum(1, keepdim=True), labels[kept], scores[kept]


def _export_onnx(student: BaseStudent, path: Path) -> None:
    """Input `pixels`; outputs `boxes` and `scores`; the class names are in the metadata."""
    import onnx

    example = torch.zeros(1, 3, 5 * CELL, 7 * CELL, device=next(student.parameters()).device)
    with replacing(path) as draft, warnings.catch_warnings(), torch.no_grad():
        # The tracing exporter is deprecated, but it is far quicker and needs no further package.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            student,
            (example,),
            draft,
            input_names=["pixels"],
            output_names=["boxes", "scores"],
            dynamic_axes={
                "pixels": {2: "height", 3: "width"},
                "boxes": {0: "cells"},
                "scores": {0: "cells"},
            },
            opset_version=18,
            dynamo=False,
        )
        model = onnx.load(draft)
        scale = student.settings.model_dump(include={"picture_size", "zoom"}, exclude_none=True)
        about = {"classes": student.classes, **scale}
        onnx.helper.set_model_props(model, {key: json.dumps(one) for key, one in about.items()})
        onnx.save(model, draft)
