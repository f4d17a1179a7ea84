"""The shape of an OWL checkpoint, read without importing transformers."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from labelwright.core.arrays import Floats
from labelwright.sources.checkpoint import Checkpoint
from labelwright.sources.tower import Tower

_CLIP_MEAN = (0.48145466, 0.4578275, 0.40821073)
_CLIP_STD = (0.26862954, 0.26130258, 0.27577711)


@dataclass(frozen=True)
class Layout:
    """The shape of an OWL model and of its inputs.

    Published configs leave out values that equal transformers' defaults, so those are here.
    """

    model_type: str
    vision: Tower
    text: Tower
    side: int
    patch: int
    max_tokens: int
    mean: tuple[float, ...]
    std: tuple[float, ...]

    @classmethod
    def of(cls, checkpoint: Checkpoint) -> "Layout":
        """The layout that a checkpoint's config files give."""
        vision = checkpoint.config.get("vision_config", {})
        text = checkpoint.config.get("text_config", {})
        pixels = checkpoint.image_settings()
        return cls(
            model_type=checkpoint.model_type,
            vision=Tower(12, 12, 1e-5, "quick_gelu").updated(vision),
            text=Tower(12, 8, 1e-5, "quick_gelu").updated(text),
            side=vision.get("image_size", 768),
            patch=vision.get("patch_size", 32 if checkpoint.model_type == "owlvit" else 16),
            max_tokens=text.get("max_position_embeddings", 16),
            mean=tuple(pixels.get("image_mean", _CLIP_MEAN)),
            std=tuple(pixels.get("image_std", _CLIP_STD)),
        )

    @property
    def grid(self) -> int:
        """How many patches lie along each side of the input."""
        return self.side // self.patch

    @property
    def has_objectness(self) -> bool:
        """Whether it scores how likely each box is to be any object at all, as OWLv2 does."""
        return self.model_type == "owlv2"

    def square(self, view: Image.Image) -> tuple[NDArray[np.uint8], Floats]:
        """The model's input (side, side, 3), and the factors (4,) that undo it on `xyxy`.

        OWL-ViT stretches an image to a square. OWLv2 pads it at the bottom and right.
        """
        size = (self.side, self.side)
        if self.model_type == "owlvit":
            return np.array(view.resize(size, Image.Resampling.BICUBIC)), np.ones(4, np.float32)
        width, height = (max(1, round(n * self.side / max(view.size))) for n in view.size)
        padded = Image.new("RGB", size)
        padded.paste(view.resize((width, height), Image.Resampling.BILINEAR))
        return np.array(padded), self.side / np.array([width, height] * 2, np.float32)
