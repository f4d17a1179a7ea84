"""An OWL checkpoint and its prompts' embeddings in forms that need no torch, made once per user."""

import os
import secrets
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from platformdirs import user_cache_path

from labelwright.core.arrays import Floats
from labelwright.core.errors import LabelwrightError
from labelwright.core.files import flush_to_disk, replacing
from labelwright.core.items import fingerprint
from labelwright.sources.checkpoint import Checkpoint
from labelwright.sources.owl.layout import Layout
from labelwright.store.cache import ArrayCache

GRAPH_VERSION = 1
"""Raise it when a change to `graph` changes any output."""


class Converted:
    """The ONNX files and tokenizer of an OWL checkpoint, in the user's cache folder."""

    def __init__(self, checkpoint: Checkpoint, layout: Layout) -> None:
        self._checkpoint = checkpoint
        self._layout = layout
        key = fingerprint(checkpoint.revision, GRAPH_VERSION)
        self.folder = user_cache_path("labelwright") / f"{layout.model_type}-{key}"

    def tokenizer(self) -> Any:
        """The tokenizer, without padding or truncation."""
        from tokenizers import Tokenizer

        def write(draft: Path) -> None:
            from transformers import AutoTokenizer

            tokenizer = AutoTokenizer.from_pretrained(self._checkpoint.folder).backend_tokenizer
            tokenizer.no_padding()
            tokenizer.no_truncation()
            tokenizer.save(str(draft))

        return Tokenizer.from_file(str(self._file("tokenizer.json", write)))

    def text_tower(self) -> Any:
        """An ONNX session of the text encoder.

        It runs once, on a few prompts, so it is mapped from disk and not tuned on loading.
        """

        def write(draft: Path) -> None:
            import onnx

            from labelwright.sources.owl import graph

            weights = draft.with_name(f"text-{secrets.token_hex(4)}.weights")
            model = graph.text_tower(self._weight, self._layout)
            onnx.save_model(model, draft, save_as_external_data=True, location=weights.name)
            flush_to_disk(weights)

        return _session(self._file("text-mapped.onnx", write), threads=1, tuned=False)

    def image_tower(self, *, int8: bool, threads: int) -> Any:
        """An ONNX session of the image encoder and its heads."""

        def write(draft: Path) -> None:
            from labelwright.sources.owl import graph

            model = graph.image_tower(self._weight, self._layout, int8=int8)
            draft.write_bytes(model.SerializeToString())

        name = "image-int8.onnx" if int8 else "image.onnx"
        name = f"objectness-{name}" if self._layout.has_objectness else name
        return _session(self._file(name, write), threads, tuned=True)

    def _file(self, name: str, write: Callable[[Path], object]) -> Path:
        path = self.folder / name
        if not path.is_file():
            with replacing(path) as draft:
                write(draft)
        return path

    def _weight(self, name: str) -> NDArray[np.float32]:
        import ml_dtypes  # noqa: F401  (gives NumPy the bfloat16 that some checkpoints use)
        from safetensors import safe_open

        for shard in sorted(self._checkpoint.folder.glob("*.safetensors")):
            with safe_open(shard, "numpy") as file:
                if name in file.keys():  # noqa: SIM118  (not a mapping)
                    return file.get_tensor(name).astype(np.float32)
        raise LookupError(f"it has no weight named {name}")


def _session(path: Path, threads: int, *, tuned: bool) -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    if not tuned:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.add_session_config_entry("session.disable_prepacking", "1")
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


_TEMPLATE = "a photo of a {}"
_ARTICLES = ("a ", "an ", "the ")


def as_prompt(phrase: str) -> str:
    """The prompt for a class's phrase.

    A phrase that starts with an article is taken to be a whole prompt.
    """
    return phrase if phrase.lower().startswith(_ARTICLES) else _TEMPLATE.format(phrase)


def embed(prompts: Sequence[str], converted: Converted, layout: Layout) -> Floats:
    """A unit vector for each prompt, computed at most once per user. -> (N, D)."""
    cache = ArrayCache(converted.folder)
    known = {prompt: cache.get("prompts", fingerprint(prompt)) for prompt in prompts}
    vectors = {prompt: entry["vector"] for prompt, entry in known.items() if entry}
    if new := [prompt for prompt in known if prompt not in vectors]:
        for prompt, vector in zip(new, _run_text_tower(new, converted, layout), strict=True):
            cache.put("prompts", fingerprint(prompt), {"vector": vector})
            vectors[prompt] = vector
    return np.stack([vectors[prompt] for prompt in prompts])


def _run_text_tower(prompts: list[str], converted: Converted, layout: Layout) -> Floats:
    tokenizer = converted.tokenizer()
    tokens = np.zeros((len(prompts), layout.max_tokens), np.int64)
    for row, prompt in enumerate(prompts):
        ids = tokenizer.encode(prompt).ids
        if len(ids) > layout.max_tokens:
            raise LabelwrightError(
                f"The prompt {prompt!r} is {len(ids)} tokens long, and this model reads at most "
                f"{layout.max_tokens}. Shorten the class name, or give the class shorter `prompts`."
            )
        tokens[row, : len(ids)] = ids
    (states,) = converted.text_tower().run(None, {"tokens": tokens})
    # The end-of-text token has the highest id, and its state stands for the prompt.
    vectors = states[np.arange(len(tokens)), tokens.argmax(axis=1)]
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
