"""Run a transformers model over rows' text or images."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl
from PIL import Image

from labelwright.core import pictures
from labelwright.core.errors import ImageError
from labelwright.core.files import as_path
from labelwright.formats.tables.reading import as_text_column
from labelwright.sources.checkpoint import Checkpoint
from labelwright.sources.loading import load_pretrained
from labelwright.sources.protocol import Runtime
from labelwright.sources.rows.protocol import IMAGE

_MOST_TOKENS = 512
_LEAST_SIDE = 512


def joined_text(rows: pl.DataFrame, columns: Sequence[str]) -> list[str]:
    """Each row's text in these columns, a line for each."""
    parts = pl.DataFrame(as_text_column(rows[column]) for column in columns)
    joined = parts.select(pl.concat_str(pl.all(), separator="\n", ignore_nulls=True))
    return joined.to_series().fill_null("").to_list()


def row_image(path: str | None, at_least: int | None = _LEAST_SIDE) -> Image.Image:
    """A row's image, decoded with sides of `at_least` pixels where it has them."""
    if path is None:
        raise ImageError("the row names no image")
    return pictures.load(as_path(path), at_least=at_least)


@dataclass(frozen=True)
class Network:
    """A transformers model with its tokenizer or image processor."""

    model: Any
    preprocessor: Any
    """A tokenizer, or an image processor."""
    sees_images: bool

    @classmethod
    def load(
        cls, auto_class: str, checkpoint: Checkpoint, runtime: Runtime, sees_images: bool
    ) -> "Network":
        """Load a checkpoint with the transformers class named `auto_class`."""
        import transformers

        reader = transformers.AutoImageProcessor if sees_images else transformers.AutoTokenizer
        model_class = getattr(transformers, auto_class)
        return cls(
            load_pretrained(model_class, checkpoint, runtime, trust_remote_code=False),
            reader.from_pretrained(checkpoint.folder, trust_remote_code=False),
            sees_images,
        )

    def inputs(
        self, rows: pl.DataFrame, columns: Sequence[str]
    ) -> tuple[Any, list[int], dict[int, str]]:
        """The model's inputs, the rows that they are of, and why each other row has none."""
        if not self.sees_images:
            limit = min(self.preprocessor.model_max_length, _MOST_TOKENS)
            tokens = self.preprocessor(
                joined_text(rows, columns),
                padding=True,
                truncation=True,
                max_length=limit,
                return_tensors="pt",
            )
            return tokens.to(self.model.device), list(range(rows.height)), {}
        loaded, faults = {}, {}
        for at, path in enumerate(rows[IMAGE]):
            try:
                loaded[at] = row_image(path)
            except ImageError as error:
                faults[at] = str(error)
        if not loaded:
            return None, [], faults
        pixels = self.preprocessor(list(loaded.values()), return_tensors="pt")
        return pixels.to(self.model.device), list(loaded), faults
