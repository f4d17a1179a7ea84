"""Grounding DINO and MM Grounding DINO: many phrases a prompt, each scored on its own tokens."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from labelwright.core.arrays import Arrays, Floats
from labelwright.core.boxes import from_centres
from labelwright.core.items import fingerprint
from labelwright.core.ontology import ObjectClass
from labelwright.methods.probability import sigmoid
from labelwright.sources.checkpoint import Checkpoint
from labelwright.sources.loading import Lazy, infer
from labelwright.sources.phrases import Phrases, tokenize
from labelwright.sources.protocol import DetectorCard, Runtime
from labelwright.sources.transformers_model import (
    TransformersModel,
    batched_observer,
    boxes_and_logits,
    engine_settings,
)

_DEFAULT_MAX_TOKENS = 256


@dataclass
class _Prompt:
    ids: list[int]
    spans: list[slice]
    """Where each phrase's own tokens are, without its full stop."""


class GroundingDinoDetector:
    """An open-vocabulary detector that searches for many phrases in one pass."""

    def __init__(
        self, checkpoint: Checkpoint, classes: Sequence[ObjectClass], runtime: Runtime
    ) -> None:
        self._phrases = Phrases(classes)
        # The model ends a phrase at either mark.
        sentences = [re.sub(r"[.?]", " ", text) + "." for text in self._phrases.texts]
        most = checkpoint.config.get("max_text_len", _DEFAULT_MAX_TOKENS)
        self._prompts = _pack(tokenize(checkpoint, sentences, most), most)
        self._passes = [index for index, prompt in enumerate(self._prompts) for _ in prompt.spans]
        self._observer = Lazy(checkpoint, lambda: _load(checkpoint, runtime, self._prompts))
        engine = engine_settings(runtime)
        self.card = DetectorCard(
            classes=tuple(self._phrases.by_class),
            family="grounding-dino",
            trained_on="Objects365 and grounded captions; some saw COCO (see its model card)",
            pivot=0.35,
            is_open=True,
            observation_key=fingerprint(checkpoint.revision, engine, sentences),
            settings={"prompts": self._phrases.by_class, **engine},
        )

    def observe(self, view: Image.Image) -> Arrays:
        """The boxes in an image or tile, with their logits for each phrase."""
        return self._observer()(view)

    def read(self, observation: Arrays) -> tuple[Floats, Floats]:
        """The boxes, and each class's best score among its phrases."""
        scores = sigmoid(observation["logits"].astype(np.float32))
        return observation["boxes"], self._phrases.class_scores(scores, self._passes)


def _pack(sentences: list[list[int]], most: int) -> list[_Prompt]:
    """Fill prompts in turn: the model would silently drop whatever comes after `most` tokens."""
    prompts: list[_Prompt] = []
    for start, *words, stop, end in sentences:
        if not prompts or len(prompts[-1].ids) + len(words) + 1 > most:
            prompts.append(_Prompt([start, end], []))
        prompt = prompts[-1]
        first = len(prompt.ids) - 1
        prompt.ids[first:first] = [*words, stop]
        prompt.spans.append(slice(first, first + len(words)))
    return prompts


def _load(
    checkpoint: Checkpoint, runtime: Runtime, prompts: Sequence[_Prompt]
) -> Callable[[Image.Image], Arrays]:
    from transformers import AutoModelForZeroShotObjectDetection

    model = TransformersModel.load(AutoModelForZeroShotObjectDetection, checkpoint, runtime)

    def search(inputs: dict[str, Any], prompt: _Prompt) -> list[Floats]:
        ids = model.tokens(prompt.ids).repeat(len(inputs["pixel_values"]), 1)
        found = infer(runtime, lambda: boxes_and_logits(model.network(**inputs, input_ids=ids)))
        return [output.cpu().numpy() for output in found]

    def run(inputs: dict[str, Any]) -> Arrays:
        boxes, logits = [], []
        for prompt in prompts:
            centred, by_token = search(inputs, prompt)
            boxes.append(from_centres(centred))
            logits += [by_token[..., span].max(axis=2) for span in prompt.spans]
        return {"boxes": np.hstack(boxes), "logits": np.stack(logits, axis=2).astype(np.float16)}

    return batched_observer(model, runtime, run)
