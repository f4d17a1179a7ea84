"""The ONNX file of a student, as `training.onnx_export` writes it."""

import numpy as np
from PIL import Image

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
        return found.take(likeliest(found.scores.max(axis=1), least, most))
