"""Write a student as one ONNX file."""

import json
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

import onnx
import torch

from labelwright.core.files import replacing
from labelwright.training.backbone import CELL

if TYPE_CHECKING:
    from labelwright.training.base import BaseStudent


def export_onnx(student: "BaseStudent", path: Path) -> None:
    """Input `pixels`; outputs `boxes` and `scores`; the class names are in the metadata."""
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
        onnx.helper.set_model_props(
            model,
            {
                "classes": json.dumps(student.classes),
                "picture_size": str(student.settings.picture_size),
            },
        )
        onnx.save(model, draft)
