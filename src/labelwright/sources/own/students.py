"""The ONNX file of a student, as `training.onnx_export` writes it."""

from dataclasses import replace

import numpy as np
from PIL import Image

from labelwright.methods.masks.fields import to_mask
from labelwright.sources.checkpoint import Checkpoint
from labelwright.sources.own.found import Found, likeliest
from labelwright.sources.own.onnx_file import OnnxFile
from labelwright.sources.protocol import Runtime
from labelwright.training.settings import STUDENT_FAMILY, USUAL_THRESHOLD


class StudentFile(OnnxFile):
    """A student's ONNX file, which scales and tiles the image itself."""

    family: str = STUDENT_FAMILY

    def __init__(self, checkpoint: Checkpoint, runtime: Runtime) -> None:
        super().__init__(checkpoint, runtime)
        if not self.signature.outputs.keys() >= {"all_boxes", "all_scores"}:
            raise self.refusal("it lacks a student's outputs all_boxes and all_scores")
        self.names = self.numbered(self.signature.value("classes"), "Export the student again.")
        self.threshold = float(self.signature.value("threshold") or USUAL_THRESHOLD)

    def find(self, image: Image.Image, least: float, most: int | None) -> Found:
        """The objects in an RGB image, with their scores for every class."""
        outputs = self.run({"image": np.asarray(image)})
        found = Found(outputs["all_boxes"], outputs["all_scores"], self.names)
        rows = likeliest(found.scores.max(axis=1), least, most)
        found = found.take(rows)
        if "all_masks" not in outputs:
            return found
        pairs = zip(outputs["all_masks"][rows], found.boxes, strict=True)
        masks = [to_mask(own, box, image.size) if own.max() > 0 else None for own, box in pairs]
        return replace(found, columns={"mask": masks})
