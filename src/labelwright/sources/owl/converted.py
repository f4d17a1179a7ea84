"""An OWL checkpoint and its prompts' embeddings in forms that need no torch, made once per user."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from labelwright.core.arrays import Floats
from labelwright.core.errors import LabelwrightError
from labelwright.sources.checkpoint import Checkpoint
from labelwright.sources.conversion import Conversion
from labelwright.sources.owl import graph
from labelwright.sources.owl.layout import Layout
from labelwright.sources.protocol import Runtime

GRAPH_VERSION = 1
"""Raise it when a change to `graph` changes any output."""


class Converted(Conversion):
    """The ONNX files and tokenizer of an OWL checkpoint, in the user's cache folder."""

    def __init__(self, checkpoint: Checkpoint, layout: Layout) -> None:
        self._checkpoint = checkpoint
        self._layout = layout
        super().__init__(checkpoint, GRAPH_VERSION)

    def tokenizer(self) -> Any:
        """The tokenizer, without padding or truncation."""
        from tokenizers import Tokenizer

        def write(draft: Path) -> None:
            from transformers import AutoTokenizer

            tokenizer = AutoTokenizer.from_pretrained(self._checkpoint.folder).backend_tokenizer
            tokenizer.no_padding()
            tokenizer.no_truncation()
            tokenizer.save(str(draft))

        return Tokenizer.from_file(str(self.file("tokenizer.json", write)))

    def text_tower(self) -> Any:
        """An ONNX session of the text encoder."""
        return self.session(
            "text-mapped.onnx", lambda new: graph.text_tower(new, self._layout), None
        )

    def image_tower(self, runtime: Runtime) -> Any:
        """An ONNX session of the image encoder and its heads."""
        name = "image-int8.onnx" if runtime.int8 else "image.onnx"
        name = f"objectness-{name}" if self._layout.has_objectness else name
        return self.session(
            name, lambda new: graph.image_tower(new, self._layout, int8=runtime.int8), runtime
        )


_TEMPLATE = "a photo of a {}"
_ARTICLES = ("a ", "an ", "the ")


def as_prompt(phrase: str) -> str:
    """The prompt for a class's phrase.

    A phrase that starts with an article is taken to be a whole prompt.
    """
    return phrase if phrase.lower().startswith(_ARTICLES) else _TEMPLATE.format(phrase)


def embed(prompts: Sequence[str], converted: Converted, layout: Layout) -> Floats:
    """A unit vector for each prompt, computed at most once per user. -> (N, D)."""
    return converted.text_vectors(prompts, lambda new: _run_text_tower(new, converted, layout))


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
