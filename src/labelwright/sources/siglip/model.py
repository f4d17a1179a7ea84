"""Embed images and texts with SigLIP: on ONNX Runtime for a CPU, on torch for a GPU."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from labelwright.core.arrays import Arrays, Floats
from labelwright.core.errors import LabelwrightError
from labelwright.core.items import fingerprint
from labelwright.core.ontology import ObjectClass, Ontology
from labelwright.sources.batching import Batcher
from labelwright.sources.calibration import calibration_images
from labelwright.sources.checkpoint import Checkpoint
from labelwright.sources.conversion import Conversion, as_patches
from labelwright.sources.loading import Lazy, infer, library_versions, load_pretrained, precision_of
from labelwright.sources.protocol import Runtime
from labelwright.sources.siglip import graph
from labelwright.sources.siglip.layout import Layout

DEFAULT_SIGLIP = "google/siglip2-base-patch16-224"
_GRAPH_VERSION = 1
"""Raise it when a change to `graph` changes any output."""
_INPUT_VERSION = 1
"""Raise it when an image's pixels or positions are prepared differently."""
# How many patches go through at once. A CPU is fastest while they stay in its cache.
_CPU_PATCHES, _GPU_PATCHES = 400, 4096
_TEXTS_AT_ONCE = 8

_ImageTower = Callable[[NDArray[np.uint8], Floats], Floats]
"""Patches (N, P, patch * patch * 3) and their position embeddings (P, D) -> (N, D)."""


class Siglip:
    """A SigLIP or SigLIP 2 model. Threads can share one, and each tower loads on first use.

    The logit that a text describes an image is `scale * (image @ text) + bias`.
    """

    family = "siglip"
    trained_on = "web image-text pairs (see its model card)"

    def __init__(self, checkpoint: Checkpoint, runtime: Runtime) -> None:
        self._checkpoint, self._runtime = checkpoint, runtime
        self._layout = layout = Layout.of(checkpoint)
        self._files = Conversion(checkpoint, _GRAPH_VERSION)
        self.side = layout.side
        """The side in pixels of the images that it was trained on."""
        self.settings: dict[str, Any]
        """What changes an image's embedding, besides the checkpoint and the side."""
        if runtime.device == "cpu":
            self._image_tower = Lazy(checkpoint, self._onnx_tower)
            precision = "int8" if runtime.int8 else "float32"
            self.settings = {"precision": precision, "graph": _GRAPH_VERSION}
            self.settings |= library_versions("onnxruntime")
        else:
            self._image_tower = Lazy(checkpoint, self._torch_tower)
            self.settings = {"precision": precision_of(runtime), **library_versions("transformers")}
        self.key = fingerprint(checkpoint.revision, self.settings, _INPUT_VERSION)
        """A cache key for its image embeddings. Add the side to it."""
        self._text_tower = Lazy(checkpoint, self._load_text_tower)
        table = self._tensor("vision_model.embeddings.position_embedding.weight")
        self._positions = cache(lambda grid: layout.positions(table(), grid))

    @cached_property
    def scale(self) -> float:
        """The factor from a cosine to a logit."""
        return float(np.exp(self._tensor("logit_scale")().item()))

    @cached_property
    def bias(self) -> float:
        """The logit at a cosine of 0."""
        return float(self._tensor("logit_bias")().item())

    @cached_property
    def dimensions(self) -> int:
        """The length of an embedding."""
        return int(self._checkpoint.config.get("vision_config", {}).get("hidden_size", 768))

    def embed_images(
        self, images: Sequence[Image.Image | NDArray[np.uint8]], side: int | None = None
    ) -> Floats:
        """A unit vector for each RGB image, stretched to a square of `side` pixels. -> (N, D).

        The cost grows with the square's area. An image's vector doesn't depend on the others.
        """
        side, patch = side or self.side, self._layout.patch
        if side != self.side:
            side = max(1, round(side / patch)) * patch
        grid = side // patch
        budget = _CPU_PATCHES if self._runtime.device == "cpu" else _GPU_PATCHES
        count = max(1, budget // grid**2)
        vectors = np.empty((len(images), self.dimensions), np.float32)
        for start in range(0, len(images), count):
            squares = np.stack([self._square(one, side) for one in images[start : start + count]])
            patches = as_patches(squares, patch)
            vectors[start : start + count] = self._image_tower()(patches, self._positions(grid))
        return _unit(vectors)

    def embed_texts(self, texts: Sequence[str]) -> Floats:
        """A unit vector for each text, computed at most once per user. -> (N, D).

        Case is ignored, and a text is cut after the 64 tokens that the model reads.
        """
        if not texts:
            return np.empty((0, self.dimensions), np.float32)
        plain = [" ".join(text.lower().split()) for text in texts]
        return self._files.text_vectors(plain, lambda new: self._text_tower()(new))

    def class_vectors(self, prompts: Sequence[Sequence[str]]) -> Floats:
        """The mean vector of each class's prompts, scaled to give logits. -> (K, D)."""
        each = self.embed_texts([text for own in prompts for text in own])
        texts = np.add.reduceat(each, np.cumsum([0, *map(len, prompts)])[:-1])
        texts *= self.scale / np.linalg.norm(texts, axis=1, keepdims=True)
        return texts

    def _tensor(self, name: str) -> Lazy[Floats]:
        return Lazy(self._checkpoint, lambda: self._files.weights(name))

    def _square(self, image: Image.Image | NDArray[np.uint8], side: int) -> NDArray[np.uint8]:
        image = image if isinstance(image, Image.Image) else Image.fromarray(image)
        image = image if image.mode == "RGB" else image.convert("RGB")
        return np.asarray(image.resize((side, side), self._layout.resample, reducing_gap=3))

    def _onnx_tower(self) -> _ImageTower:
        int8, patch = self._runtime.int8, self._layout.patch

        def samples() -> Iterator[Arrays]:
            for square in calibration_images(8, 8 * patch):
                yield {"patches": as_patches(square[None], patch), "positions": self._positions(8)}

        session = self._files.session(
            "image-int8.onnx" if int8 else "image.onnx",
            lambda new: graph.image_tower(new, self._layout, int8=int8),
            self._runtime,
            samples if int8 else None,
        )
        return lambda patches, at: session.run(None, {"patches": patches, "positions": at})[0]

    def _torch_tower(self) -> _ImageTower:
        import torch
        from transformers import Siglip2VisionModel, SiglipVisionModel

        layout, runtime = self._layout, self._runtime
        model_class = Siglip2VisionModel if layout.naflex else SiglipVisionModel
        model = load_pretrained(model_class, self._checkpoint, runtime)
        model = getattr(model, "vision_model", model)
        embedding = model.embeddings.patch_embedding
        kernel = embedding.weight
        kernel = kernel if layout.naflex else kernel.permute(0, 2, 3, 1).flatten(1)
        mean, std = (
            torch.tensor(v * layout.patch**2, device=runtime.device)
            for v in (layout.mean, layout.std)
        )

        def run(calls: Sequence[tuple[NDArray[np.uint8], Floats]]) -> list[Floats]:
            patches = torch.from_numpy(np.concatenate([patches for patches, _ in calls]))
            values = (patches.to(runtime.device) / 255 - mean) / std
            positions = torch.from_numpy(calls[0][1]).to(runtime.device)

            def compute() -> list[Any]:
                x = torch.nn.functional.linear(values, kernel, embedding.bias) + positions
                x = model.encoder(inputs_embeds=x).last_hidden_state
                return [model.head(model.post_layernorm(x))]

            (vectors,) = infer(runtime, compute)
            ends = np.cumsum([len(patches) for patches, _ in calls])
            return np.split(vectors.cpu().numpy(), ends[:-1])

        batcher = Batcher(run, runtime, lambda call: len(call[1]))
        return lambda patches, positions: batcher((patches, positions))

    def _load_text_tower(self) -> Callable[[list[str]], Floats]:
        tokenizer = _tokenizer(self._checkpoint, self._layout.max_tokens)
        session = self._files.session(
            "text.onnx", lambda new: graph.text_tower(new, self._layout), None
        )

        def run(texts: list[str]) -> Floats:
            ids = np.array([tokenizer.encode(text).ids for text in texts])
            used, places = np.unique(ids, return_inverse=True)
            table = "text_model.embeddings.token_embedding.weight"
            rows = self._files.weights.rows(table, used.tolist())
            groups = np.split(places, range(_TEXTS_AT_ONCE, len(texts), _TEXTS_AT_ONCE))
            return _unit(np.vstack([session.run(None, {"tokens": rows[g]})[0] for g in groups]))

        return run


def class_prompts(entry: ObjectClass, ontology: Ontology, *, bare_too: bool = False) -> list[str]:
    """The texts whose mean embedding stands for a class.

    `bare_too` adds one with no article, for a name such as `snow` or `indoors`.
    """
    parent = ontology.lineage(entry.name)[1:2]
    forms = ["a photo of a {0}.", *["a photo of {0}."] * bare_too]
    if parent:
        forms = ["a photo of a {0} {1}.", "a photo of a {0}, a type of {1}.", "{1}: {0}."]
    kind = ObjectClass(name=parent[0]).phrases[0] if parent else ""
    prompts = [form.format(phrase, kind) for phrase in entry.phrases for form in forms]
    described = [f"{entry.phrases[0]}: {entry.description}"] * bool(entry.description)
    return prompts + described * len(prompts)


def _tokenizer(checkpoint: Checkpoint, length: int) -> Any:
    """The tokenizer, set to give exactly `length` tokens, as in training."""
    from tokenizers import Tokenizer

    if not (file := checkpoint.folder / "tokenizer.json").is_file():
        raise LabelwrightError(
            f"Model {checkpoint.name} has no tokenizer.json. Copy it from the model that this one "
            "was trained from."
        )
    tokenizer = Tokenizer.from_file(str(file))
    pad = checkpoint.read_json("tokenizer_config.json")["pad_token"]
    pad = pad["content"] if isinstance(pad, dict) else pad
    tokenizer.enable_truncation(length)
    tokenizer.enable_padding(length=length, pad_id=tokenizer.token_to_id(pad), pad_token=pad)
    return tokenizer


def _unit(vectors: Floats) -> Floats:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
