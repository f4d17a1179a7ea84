"""The shape of a SigLIP checkpoint, read without importing transformers."""

from dataclasses import dataclass
from math import isqrt

import numpy as np
from PIL import Image

from labelwright.core.arrays import Floats
from labelwright.core.errors import LabelwrightError
from labelwright.sources.checkpoint import Checkpoint
from labelwright.sources.tower import Tower

_BASE = Tower(layers=12, heads=12, epsilon=1e-6, activation="gelu_pytorch_tanh")
# The base model at 224 px loses far less on a small image if the middle rows and columns of its
# positions are cut out, so that neighbours stay one step apart. Others are interpolated as usual.
_CUT_GRID = 14


@dataclass(frozen=True)
class Layout:
    """The shape of a SigLIP model and of its inputs."""

    vision: Tower
    text: Tower
    side: int
    patch: int
    max_tokens: int
    mean: tuple[float, ...]
    std: tuple[float, ...]
    resample: Image.Resampling
    naflex: bool
    """Whether it is the variant trained on many sizes, whose `model_type` is `siglip2`."""

    @classmethod
    def of(cls, checkpoint: Checkpoint) -> "Layout":
        """The layout that a checkpoint's config files give."""
        if checkpoint.model_type not in ("siglip", "siglip2"):
            raise LabelwrightError(
                f"{checkpoint.name} is not a SigLIP model. Choose one such as "
                "google/siglip2-base-patch16-224."
            )
        vision = checkpoint.config.get("vision_config", {})
        text = checkpoint.config.get("text_config", {})
        pixels = checkpoint.image_settings()
        patch, naflex = vision.get("patch_size", 16), checkpoint.model_type == "siglip2"
        grid = isqrt(vision.get("num_patches", 256))
        return cls(
            vision=_BASE.updated(vision),
            text=_BASE.updated(text),
            side=grid * patch if naflex else vision.get("image_size", 224),
            patch=patch,
            max_tokens=text.get("max_position_embeddings", 64),
            mean=tuple(pixels.get("image_mean", [0.5] * 3)),
            std=tuple(pixels.get("image_std", [0.5] * 3)),
            resample=Image.Resampling(pixels.get("resample", Image.Resampling.BICUBIC)),
            naflex=naflex,
        )

    def positions(self, table: Floats, grid: int) -> Floats:
        """The position embeddings (P, D) for another number of patches. -> (grid * grid, D)."""
        trained = isqrt(len(table))
        if self.naflex:
            along = _bilinear(trained, grid)
        elif grid < trained == _CUT_GRID:
            along = np.delete(np.eye(trained), grid // 2 + np.arange(trained - grid), axis=0)
        else:
            along = _bicubic(trained, grid)
        return (np.kron(along, along) @ table).astype(np.float32)


def _bilinear(old: int, new: int) -> Floats:
    """The matrix of an antialiased linear resize along one axis. -> (new, old)."""
    identity = Image.fromarray(np.eye(old, dtype=np.float32))
    return np.asarray(identity.resize((old, new), Image.Resampling.BILINEAR))


def _bicubic(old: int, new: int) -> Floats:
    """The matrix of torch's cubic resize, whose kernel is not Pillow's. -> (new, old)."""
    centres = (np.arange(new)[:, None] + 0.5) * old / new - 0.5
    taps = np.floor(centres).astype(int) + np.arange(-1, 3)
    d = np.abs(taps - centres)
    shares = np.where(d <= 1, (1.25 * d - 2.25) * d * d + 1, -0.75 * (d - 1) * (d - 2) ** 2)
    matrix = np.zeros((new, old), np.float32)
    np.add.at(matrix, (np.arange(new)[:, None], taps.clip(0, old - 1)), shares)
    return matrix
