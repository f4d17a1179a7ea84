"""The OWL detector. Its observations hold box embeddings, so new prompts need no image pass."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from labelwright.core.arrays import Arrays, Floats
from labelwright.core.boxes import from_centres
from labelwright.core.items import fingerprint
from labelwright.core.ontology import ObjectClass
from labelwright.methods.probability import sigmoid
from labelwright.sources.checkpoint import Checkpoint
from labelwright.sources.loading import Lazy, library_versions, precision_of
from labelwright.sources.owl.converted import GRAPH_VERSION, Converted, as_prompt, embed
from labelwright.sources.owl.layout import Layout
from labelwright.sources.owl.towers import ImageTower, onnx_tower, torch_tower
from labelwright.sources.protocol import DetectorCard, Runtime

_NEUTRAL_PROMPT = "a photo of an object"
# OWLv2 proposes 3,600 boxes a view, whose embeddings would take 95 MB for one phone photo. Those
# most like an object are kept, as many as OWL-ViT proposes. Objectness doesn't depend on the
# prompts, so new prompts still need no image pass.
_MOST_BOXES = 576
_PIVOTS = {"owlvit": 0.1, "owlv2": 0.2}
_TRAINED_ON = {
    "owlvit": "web image-text pairs, then public detection sets (see its model card)",
    "owlv2": "web image-text pairs with pseudo-boxes, then public detection sets (see its card)",
}


class OwlDetector:
    """The open-vocabulary detectors OWL-ViT and OWLv2."""

    def __init__(
        self, checkpoint: Checkpoint, classes: Sequence[ObjectClass], runtime: Runtime
    ) -> None:
        self._layout = layout = Layout.of(checkpoint)
        converted = Converted(checkpoint, layout)
        prompts = {entry.name: [as_prompt(p) for p in entry.phrases] for entry in classes}
        # The box features' weight for the baseline was fitted on OWL-ViT, and holds only there.
        baseline = [[_NEUTRAL_PROMPT]] if layout.model_type == "owlvit" else []
        columns = [*prompts.values(), *baseline]
        every_prompt = [prompt for column in columns for prompt in column]
        self._queries = Lazy(checkpoint, lambda: embed(every_prompt, converted, layout))()
        self._first_prompts = np.cumsum([0, *map(len, columns)])[:-1]

        self._tower: Lazy[ImageTower]
        if runtime.device == "cpu":
            self._tower = Lazy(checkpoint, lambda: onnx_tower(converted, layout, runtime))
            engine = {"precision": "int8" if runtime.int8 else "float32", "graph": GRAPH_VERSION}
            engine |= library_versions("onnxruntime")
        else:
            self._tower = Lazy(checkpoint, lambda: torch_tower(checkpoint, layout, runtime))
            engine = {"precision": precision_of(runtime), **library_versions("transformers")}
        if layout.has_objectness:
            engine["boxes"] = _MOST_BOXES
        self.card = DetectorCard(
            classes=tuple(prompts),
            family="owl",
            trained_on=_TRAINED_ON[layout.model_type],
            pivot=_PIVOTS[layout.model_type],
            observation_key=fingerprint(checkpoint.revision, engine),
            settings={"prompts": prompts, **engine},
            is_open=True,
            has_baseline=bool(baseline),
        )

    def observe(self, view: Image.Image) -> Arrays:
        """The boxes in an image or tile, with their embeddings. No prompt affects them."""
        pixels, to_view = self._layout.square(view)
        outputs = self._tower()(pixels)
        if self._layout.has_objectness:
            *outputs, objectness = outputs
            kept = np.sort(np.argsort(-objectness[:, 0], kind="stable")[:_MOST_BOXES])
            outputs = [output[kept] for output in outputs]
        boxes, embeddings, shift, scale = outputs
        # A byte a dimension halves the cache and moves a score by about one part in a hundred.
        peak = np.abs(embeddings).max(axis=1, keepdims=True) + 1e-6
        length = np.linalg.norm(embeddings, axis=1, keepdims=True) + 1e-6
        return {
            "boxes": from_centres(boxes) * to_view,
            "embeddings": np.rint(embeddings * (127 / peak)).astype(np.int8),
            # A box's logit for a unit query is (embedding . query) * slope + intercept.
            "line": np.hstack([scale * peak / (127 * length), scale * shift]),
        }

    def read(self, observation: Arrays) -> tuple[Floats, Floats]:
        """The boxes, and each class's best score among its prompts."""
        similarity = observation["embeddings"].astype(np.float32) @ self._queries.T
        logits = similarity * observation["line"][:, :1] + observation["line"][:, 1:]
        best = np.maximum.reduceat(logits, self._first_prompts, axis=1)
        return observation["boxes"], sigmoid(best)

    def embed(self, observation: Arrays) -> Floats:
        """A unit vector for each box. -> (N, D)."""
        vectors = observation["embeddings"].astype(np.float32)
        return vectors / np.sqrt(np.einsum("nd,nd->n", vectors, vectors) + 1e-6)[:, None]
