"""A user's own model as a `Detector`, so that it is tiled, cached and fused like any other."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from labelwright.core.arrays import Arrays, Floats
from labelwright.core.errors import LabelwrightError, listed
from labelwright.core.evidence import OWN_THRESHOLD
from labelwright.core.items import fingerprint
from labelwright.core.ontology import ObjectClass
from labelwright.sources.checkpoint import Checkpoint
from labelwright.sources.label_names import match_names
from labelwright.sources.loading import library_versions
from labelwright.sources.own.detr import DetrFile
from labelwright.sources.own.found import OwnModel
from labelwright.sources.own.function import FunctionModel
from labelwright.sources.own.onnx_file import unknown_layout
from labelwright.sources.own.students import StudentFile
from labelwright.sources.own.yolo import YoloFile
from labelwright.sources.protocol import DetectorCard, Runtime
from labelwright.training.settings import STUDENT_FAMILY, USUAL_THRESHOLD

_READING = 1
"""Raise it when a change to this package changes any observation."""
_LEAST_SCORE, _MOST_BOXES = 0.01, 3000


def open_model(checkpoint: Checkpoint, runtime: Runtime) -> OwnModel:
    """The model in a user's function or ONNX file. A layout that can't be told is refused."""
    if not (signature := checkpoint.config.get("signature")):
        return FunctionModel(checkpoint)
    if signature.metadata.get("model_type") == STUDENT_FAMILY:
        return StudentFile(checkpoint, runtime)
    if DetrFile.reads(signature):
        return DetrFile(checkpoint, runtime)
    if "names" in signature.metadata:
        return YoloFile(checkpoint, runtime)
    if "pixels" in signature.inputs and "classes" in signature.metadata:
        raise LabelwrightError(
            f"{checkpoint.name} is a student as version 0.1.0 exported it, without its last steps. "
            "Give the student's folder, or export it again with "
            "`labelwright.training.load_student(FOLDER).export_onnx(FILE)`."
        )
    raise unknown_layout(checkpoint, "it has neither a DETR's outputs nor `names` in its metadata")


class OwnDetector:
    """A user's own model as a detector. It abstains on the classes that the model doesn't know.

    An observation holds all of the model's classes, so asking for others needs no new pass.
    """

    def __init__(
        self, checkpoint: Checkpoint, classes: Sequence[ObjectClass], runtime: Runtime
    ) -> None:
        self._model = model = open_model(checkpoint, runtime)
        self._classes, self._columns = classes, match_names(classes, model.names)
        if model.names and not self._columns:
            raise LabelwrightError(
                f"Model {checkpoint.name} knows none of {listed(c.name for c in classes)}. Its "
                f"classes are: {listed(filter(None, model.names))}. Choose among those with "
                "--classes, or add them to yours as `aliases`."
            )
        signature, is_student = checkpoint.config.get("signature"), model.family == STUDENT_FAMILY
        versions = library_versions("onnxruntime") if signature else {}
        # A DETR has no threshold of its own, only a usual one.
        own = None if isinstance(model, DetrFile) else model.threshold
        spellings = {one.name: [*one.aliases, *one.prompts] for one in classes}
        self.card = DetectorCard(
            classes=tuple(self._columns or spellings),
            family=model.family,
            trained_on=(signature and signature.metadata.get("trained_on"))
            or "the user's own data",
            pivot=USUAL_THRESHOLD if is_student else model.threshold or USUAL_THRESHOLD,
            observation_key=fingerprint(checkpoint.revision, _READING, versions),
            settings={"columns": self._columns or spellings, OWN_THRESHOLD: own, **versions},
            tiling="unwanted" if is_student else "wanted",
            calibrated=True,
            # A function that lists no classes may not know one that it never returns.
            is_open=not model.names,
        )

    def observe(self, view: Image.Image) -> Arrays:
        """The objects in an image or tile. Only the scores that are not 0 are kept."""
        found = self._model.find(view, _LEAST_SCORE, _MOST_BOXES)
        rows, columns = np.nonzero(found.scores >= _LEAST_SCORE / 10)
        texts = {"geometry": found.columns, "names": [] if self._model.names else found.names}
        return {
            "boxes": (found.boxes / (view.size * 2)).astype(np.float32),
            "places": np.array([rows, columns], np.int32),
            "scores": found.scores[rows, columns],
            **{
                key: np.frombuffer(json.dumps(one).encode(), np.uint8) for key, one in texts.items()
            },
        }

    def read(self, observation: Arrays) -> tuple[Floats, Floats]:
        """The boxes, and their scores for the classes that were asked for."""
        names = self._model.names or json.loads(observation["names"].tobytes())
        columns = self._columns or match_names(self._classes, names)
        scores = np.zeros((len(observation["boxes"]), len(names)), np.float32)
        scores[tuple(observation["places"])] = observation["scores"]
        best = [scores[:, columns.get(c, [])].max(axis=1, initial=0) for c in self.card.classes]
        return observation["boxes"], np.stack(best, axis=1)

    def geometry(self, observation: Arrays) -> dict[str, Sequence[Any]]:
        """The masks, oriented boxes or keypoints of the boxes that `read` gives."""
        return dict(json.loads(observation["geometry"].tobytes()))
