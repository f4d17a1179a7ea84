"""Bring any colour mode and bit depth to 8-bit RGB."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Alpha = Literal["none", "straight", "premultiplied"]

_DEEP_GREY_MODES = ("I", "F", "I;16", "I;16B", "I;16L", "I;16N")
_SAMPLES_A_BAND = 2**21


def as_rgb(image: Image.Image) -> Image.Image:
    """The image as 8-bit RGB, with transparency over white."""
    if image.mode in _DEEP_GREY_MODES:
        image = from_deep(np.asarray(image)[..., None])
    if not image.has_transparency_data:
        return image if image.mode == "RGB" else image.convert("RGB")
    layer = (image.convert("LA") if image.mode == "La" else image).convert("RGBA")
    backdrop = Image.new("RGB", image.size, "white")
    backdrop.paste(layer, mask=layer)
    return backdrop


def from_deep(samples: NDArray[Any], alpha: Alpha = "none") -> Image.Image:
    """Scale to 8 bits by the range that the samples use. (H, W, channels), any alpha last.

    Cameras often fill 10 or 12 of 16 bits, so keeping the high byte would leave them near black.
    """
    tones = samples if alpha == "none" else samples[..., :-1]
    low, high = _range(tones)
    # A flat image has no range of its own, and premultiplied tones are relative to zero.
    if low == high or alpha == "premultiplied":
        low = min(low, 0.0)
    scaled = _scaled(tones, low, high)
    mode = "L" if tones.shape[2] == 1 else "RGB"
    if alpha != "none":
        opacity = samples[..., -1:]
        scaled = np.dstack([scaled, _scaled(opacity, 0.0, _range(opacity)[1])])
        mode += "A" if alpha == "straight" else "a"
    return Image.frombytes(mode, (samples.shape[1], samples.shape[0]), scaled.data)


def _range(samples: NDArray[Any]) -> tuple[float, float]:
    finite = samples[np.isfinite(samples)] if samples.dtype.kind == "f" else samples
    return (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)


def _scaled(samples: NDArray[Any], low: float, high: float) -> NDArray[np.uint8]:
    scaled = np.empty(samples.shape, np.uint8)
    # In bands, because a float copy of the whole image is several times its size.
    rows = max(1, _SAMPLES_A_BAND // samples[0].size)
    for top in range(0, len(samples), rows):
        band = np.fmin(np.fmax(samples[top : top + rows].astype(np.float64), low), high)
        scaled[top : top + rows] = np.rint((band - low) * (255 / (high - low or 1)))
    return scaled
