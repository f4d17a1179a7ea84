"""SAM 3 as a detector: the image is encoded once, then searched for one phrase a pass."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from PIL import Image

from labelwright.core.arrays import Arrays, Floats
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
    engine_settings,
)

_MAX_TOKENS = 32


class Sam3Detector:
    """SAM 3 as an open-vocabulary detector."""

    def __init__(
        self, checkpoint: Checkpoint, classes: Sequence[ObjectClass], runtime: Runtime
    ) -> None:
        self._phrases = Phrases(classes)
        prompts = tokenize(checkpoint, self._phrases.texts, _MAX_TOKENS)
        self._observer = Lazy(checkpoint, lambda: _load(checkpoint, runtime, prompts))
        engine = engine_settings(runtime)
        self.card = DetectorCard(
            classes=tuple(self._phrases.by_class),
            family="sam3",
            trained_on="SA-Co (see its model card)",
            pivot=0.5,
            is_open=True,
            observation_key=fingerprint(checkpoint.revision, engine, self._phrases.texts),
            settings={"prompts": self._phrases.by_class, **engine},
        )

    def observe(self, view: Image.Image) -> Arrays:
        """Each phrase's boxes in an image or tile, with their logits and the phrase's presence."""
        return self._observer()(view)

    def read(self, observation: Arrays) -> tuple[Floats, Floats]:
        """The boxes, and each class's best score among its phrases."""
        # A box's own score assumes that the concept is somewhere in the image.
        scores = sigmoid(observation["logits"]) * sigmoid(observation["presence"])
        return observation["boxes"], self._phrases.class_scores(scores, range(scores.shape[1]))


def _load(
    checkpoint: Checkpoint, runtime: Runtime, prompts: list[list[int]]
) -> Callable[[Image.Image], Arrays]:
    import torch
    from transformers import Sam3Model
    from transformers.models.sam3.modeling_sam3 import Sam3MaskDecoderOutput

    model = TransformersModel.load(Sam3Model, checkpoint, runtime)
    # It would draw a mask for every candidate box of every pass, and nothing reads them.
    model.network.mask_decoder.forward = lambda **_: Sam3MaskDecoderOutput()
    concepts = [model.network.get_text_features(model.tokens(ids)) for ids in prompts]

    def search(pixels: Any) -> list[Any]:
        image = model.network.get_vision_features(pixels)
        outputs = [model.network(vision_embeds=image, text_embeds=text) for text in concepts]
        return [
            torch.cat([output.pred_boxes for output in outputs], dim=1),
            torch.stack([output.pred_logits for output in outputs], dim=2),
            torch.cat([output.presence_logits for output in outputs], dim=1),
        ]

    def run(inputs: dict[str, Any]) -> Arrays:
        found = infer(runtime, lambda: search(inputs["pixel_values"]))
        names = ("boxes", "logits", "presence")
        return {name: one.cpu().numpy() for name, one in zip(names, found, strict=True)}

    # One image of 1,008 pixels a side already fills a GPU.
    return batched_observer(model, replace(runtime, batch=1), run)
