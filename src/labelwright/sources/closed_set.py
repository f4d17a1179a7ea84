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
from labelwright.core.ontology import ObjectClass, name_key
from labelwright.methods.probability import sigmoid
from labelwright.sources.checkpoint import Checkpoint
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
        labels = {int(i): str(name) for i, name in checkpoint.config.get("id2label", {}).items()}
        self._label_count = len(labels)
        self._columns = _match(classes, labels)
        if not self._columns:
            own = listed(name for _, name in sorted(labels.items()) if name != "N/A")
            raise LabelwrightError(
                f"Model {checkpoint.name} knows none of {listed(c.name for c in classes)}. "
                f"Its classes are: {own or 'unnamed'}. Give yours `aliases` from `id2label` in "
                "its config.json, or choose an open-vocabulary model."
            )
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


def _require_detector(checkpoint: Checkpoint) -> None:
    architectures = checkpoint.config.get("architectures") or []
    detects = any(name.endswith("ForObjectDetection") for name in architectures)
    if not detects or checkpoint.model_type.startswith(_UNSUPPORTED_TYPES):
        kind = listed(architectures) or "of no named architecture"
        raise LabelwrightError(
            f"Model {checkpoint.name} ({kind}) is not a supported detector. Choose OWL-ViT, "
            "OWLv2, Grounding DINO, SAM 3, or one like DETR or RT-DETR, or install a plug-in "
            f"for the model type {checkpoint.model_type!r}."
        )


def _match(classes: Sequence[ObjectClass], labels: dict[int, str]) -> dict[str, list[int]]:
    """The model's columns for each class that it knows."""
    columns: dict[str, list[int]] = {}
    for column, label in labels.items():
        columns.setdefault(_joined_key(label), []).append(column)
    matches = {}
    prompted = {_joined_key(prompt) for entry in classes for prompt in entry.prompts}
    for entry in classes:
        asked, aliases = (set(map(_joined_key, own)) for own in (entry.prompts, entry.aliases))
        keys, name = asked | aliases, _joined_key(entry.name)
        # A renamed class is asked for by its former name, and its new one may be another label.
        is_renamed = asked & columns.keys() and (name in prompted or asked & aliases)
        keys |= set() if is_renamed else {name}
        if found := sorted(column for key in keys for column in columns.get(key, [])):
            matches[entry.name] = found
    return matches


def _joined_key(name: str) -> str:
    """Checkpoints disagree on spellings such as `dining table` and `diningtable`."""
    return name_key(name).replace(" ", "")


def _load(checkpoint: Checkpoint, runtime: Runtime) -> Callable[[Image.Image], Arrays]:
    from transformers import AutoModelForObjectDetection

    model = TransformersModel.load(AutoModelForObjectDetection, checkpoint, runtime)
    accepted = inspect.signature(model.network.forward).parameters

    def run(inputs: dict[str, Any]) -> Arrays:
        given = {name: inputs[name] for name in inputs if name in accepted}
        boxes, logits = infer(runtime, lambda: boxes_and_logits(model.network(**given)))
        return {"boxes": from_centres(boxes.cpu().numpy()), "logits": logits.half().cpu().numpy()}

    return batched_observer(model, runtime, run)
