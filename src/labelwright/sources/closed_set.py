"""Any transformers detector with a fixed list of classes: DETR, YOLOS, RT-DETR and their kin."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image

from labelwright.core.arrays import Arrays, Floats
from labelwright.core.boxes import from_centres
from labelwright.core.errors import LabelwrightError, listed
from labelwright.core.items import fingerprint
from labelwright.core.ontology import ObjectClass
from labelwright.methods.probability import sigmoid
from labelwright.sources.checkpoint import Checkpoint
from labelwright.sources.detr.model import OnnxDetr
from labelwright.sources.label_names import match_labels, trained_labels
from labelwright.sources.loading import Lazy, infer
from labelwright.sources.protocol import DetectorCard, Runtime
from labelwright.sources.transformers_model import (
    TransformersModel,
    batched_observer,
    boxes_and_logits,
    engine_settings,
)

# Their softmax scores run far higher than the others' sigmoids.
_SOFTMAX_TYPES = ("detr", "table-transformer", "yolos")
# Named like the others, but they need text, or give polygons in place of boxes.
_UNSUPPORTED_TYPES = ("omdet-turbo", "pp_ocr", "pp_doclayout_v4")


class ClosedSetDetector:
    """A detector with a fixed list of classes.

    An observation holds every class of the model, so asking for others needs no new pass.
    """

    def __init__(
        self, checkpoint: Checkpoint, classes: Sequence[ObjectClass], runtime: Runtime
    ) -> None:
        _require_detector(checkpoint)
        # These are any architecture, and RT-DETR in float16 can give finite nonsense.
        runtime = replace(runtime, half=False)
        labels = trained_labels(checkpoint.config)
        self._label_count = len(checkpoint.config.get("id2label", {}))
        self._columns = match_labels(classes, labels)
        if not self._columns:
            own = listed(labels.values())
            raise LabelwrightError(
                f"Model {checkpoint.name} knows none of {listed(c.name for c in classes)}. "
                f"Its classes are: {own or 'unnamed'}. Give yours `aliases` from `id2label` in "
                "its config.json, or choose an open-vocabulary model."
            )
        engine: dict[str, Any]
        if detr := OnnxDetr.of(checkpoint, runtime):
            self._observer, engine = Lazy(checkpoint, detr.load), detr.settings
        else:
            self._observer = Lazy(checkpoint, lambda: _load(checkpoint, runtime))
            engine = engine_settings(runtime)
        matches = {name: [labels[i] for i in columns] for name, columns in self._columns.items()}
        self.card = DetectorCard(
            classes=tuple(self._columns),
            family=checkpoint.model_type,
            trained_on="a dataset of its own classes, often COCO (see its model card)",
            pivot=0.8 if checkpoint.model_type in _SOFTMAX_TYPES else 0.4,
            observation_key=fingerprint(checkpoint.revision, engine),
            settings={"labels": matches, **engine},
        )

    def observe(self, view: Image.Image) -> Arrays:
        """The boxes in an image or tile, with their logits for all of the model's classes."""
        return self._observer()(view)

    def read(self, observation: Arrays) -> tuple[Floats, Floats]:
        """The boxes, and their scores for the classes that were asked for."""
        logits = observation["logits"].astype(np.float32)
        scores: Floats
        if logits.shape[1] > self._label_count:  # A softmax, with a last column for "no object".
            odds = np.exp(logits - logits.max(axis=1, keepdims=True))
            scores = odds / odds.sum(axis=1, keepdims=True)
        else:
            scores = sigmoid(logits)
        best = [scores[:, columns].max(axis=1) for columns in self._columns.values()]
        return observation["boxes"], np.stack(best, axis=1)


def known_classes(config: dict[str, Any], classes: Sequence[ObjectClass]) -> tuple[str, ...]:
    """The classes that a closed-set detector can look for, from its config alone.

    With `checkpoint.read_config`, this tells whether its weights are worth downloading.
    """
    return tuple(match_labels(classes, trained_labels(config)))


def _require_detector(checkpoint: Checkpoint) -> None:
    folder, architectures = checkpoint.folder, checkpoint.config.get("architectures") or []
    if not any(folder.glob("*.safetensors")) and (file := next(folder.glob("*.onnx"), None)):
        raise LabelwrightError(f"Give the ONNX file itself as the model: {file}")
    detects = any(name.endswith("ForObjectDetection") for name in architectures)
    if not detects or checkpoint.model_type.startswith(_UNSUPPORTED_TYPES):
        kind = listed(architectures) or "of no named architecture"
        raise LabelwrightError(
            f"Model {checkpoint.name} ({kind}) is not a supported detector. Choose OWL-ViT, "
            "OWLv2, Grounding DINO, SAM 3, or one like DETR or RT-DETR, or install a plug-in "
            f"for the model type {checkpoint.model_type!r}."
        )


def _load(checkpoint: Checkpoint, runtime: Runtime) -> Callable[[Image.Image], Arrays]:
    from transformers import AutoModelForObjectDetection

    model = TransformersModel.load(AutoModelForObjectDetection, checkpoint, runtime)
    accepted = inspect.signature(model.network.forward).parameters

    def run(inputs: dict[str, Any]) -> Arrays:
        given = {name: inputs[name] for name in inputs if name in accepted}
        boxes, logits = infer(runtime, lambda: boxes_and_logits(model.network(**given)))
        return {"boxes": from_centres(boxes.cpu().numpy()), "logits": logits.half().cpu().numpy()}

    return batched_observer(model, runtime, run)
