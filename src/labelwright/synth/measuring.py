"""Measure what a scan has been through, from its grey pixels alone."""

import math
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

from labelwright.core.arrays import Bools, Floats, Ints

_LEAST_CONTRAST = 40
_LEAST_INK = 200  # In pixels.
_MOST_SKEW = 6.0
_MOST_POINTS = 20_000
_WINDOW = 512
_LONGEST_PITCH = 12
_USUAL_QUANTISATION = 57.6  # The mean of the JPEG standard's luminance table, at quality 50.


class Scan:
    def __init__(self, picture: Image.Image) -> None:
        self.grey = np.asarray(picture.convert("L"), np.float32)
        self.paper = float(np.median(self.grey))
        darker = self.grey[self.grey < self.paper - _LEAST_CONTRAST]
        self.is_blank = len(darker) < _LEAST_INK
        self.ink = 0.0 if self.is_blank else float(np.percentile(darker, 5))
        self.darkness = (self.paper - self.grey) / max(self.paper - self.ink, 1)
        """0 on paper and 1 in the darkest ink."""
        self._is_ink = self.darkness > 0.5

    def strokes(self) -> Floats:
        """The ink's level, steepness at edges, curvature, share of half-tones and log width."""
        steps = np.abs(np.diff(self.darkness, axis=1))
        edges = np.diff(self._is_ink, axis=1)
        bends = np.abs(np.diff(self.darkness, 2, axis=1))[self._is_ink[:, 1:-1]]
        inked, widths = self.darkness > 0.2, _runs(self._is_ink)
        return np.array(
            [
                self.ink / max(self.paper, 1),
                steps[edges].sum() / max(edges.sum(), 1),
                bends.sum() / max(len(bends), 1),
                (self.darkness[inked] < 0.8).mean(),
                math.log(widths[widths <= 2 * np.median(widths)].mean()),
            ]
        )

    def tilt(self) -> tuple[float, float]:
        """The lines' angle, clockwise, and how far the top half's differs from the bottom's."""
        rows, columns = np.nonzero(self._is_ink)
        step = len(rows) // _MOST_POINTS + 1
        points = np.stack([columns[::step], rows[::step]], 1)
        top, bottom = np.array_split(points, 2)
        return _angle(points), abs(_angle(top) - _angle(bottom))

    def grain(self) -> tuple[float, float]:
        """On bare paper, in grey levels: the strongest grating's amplitude, and the noise."""
        top, left = (max(0, (side - _WINDOW) // 2) for side in self.grey.shape)
        window = np.s_[top : top + _WINDOW, left : left + _WINDOW]
        bare = ~ndimage.maximum_filter(self._is_ink[window], 9)
        if bare.mean() < 0.05:
            return 0, 0
        light, share = (ndimage.uniform_filter(x * bare, 15) for x in (self.grey[window], 1.0))
        rest = (self.grey[window] - light / np.maximum(share, 1e-6)) * bare
        power = np.abs(np.fft.fft2(rest)) ** 2
        down, across = np.meshgrid(*map(np.fft.fftfreq, rest.shape), indexing="ij")
        power[np.hypot(down, across) < 1 / _LONGEST_PITCH] = 0
        # A grating that falls between bins shares its power among them.
        peak = 9 * (ndimage.uniform_filter(power, 3, mode="wrap").max() - 5 * power.mean())
        amplitude = 2 * math.sqrt(max(peak, 0)) / int(bare.sum())
        # The darker side alone, since white paper clips the other.
        spread = float(np.median(rest[bare]) - np.percentile(rest[bare], 16))
        return amplitude, math.sqrt(max(spread**2 - amplitude**2, 0))

    def specks(self) -> float:
        """Tiny marks that stand alone, in a million pixels."""
        groups, count = ndimage.label(ndimage.maximum_filter(self._is_ink, 7))
        sizes = np.bincount(groups[self._is_ink], minlength=count + 1)[1:]
        return float((sizes <= 4).sum() / self.grey.size * 1e6)


def jpeg_quality(path: Path) -> float:
    """What the file's own table comes to on libjpeg's scale; 0 for any other kind of file."""
    try:
        with Image.open(path, formats=["JPEG"]) as file:
            percent = 100 * float(np.mean(file.quantization[0])) / _USUAL_QUANTISATION  # type: ignore[attr-defined]
    except (OSError, KeyError):
        return 0
    return max(1, 100 - percent / 2 if percent <= 100 else 5000 / percent)


def _runs(flags: Bools) -> Floats:
    """The lengths of the unbroken stretches along each row."""
    changes = np.flatnonzero(np.diff(np.pad(flags, ((0, 0), (1, 1))).ravel()))
    return (changes[1::2] - changes[::2]).astype(np.float32)


def _angle(points: Ints) -> float:
    """The slope along which the ink piles up into the sharpest lines."""

    def sharpness(degrees: float) -> float:
        heights = points[:, 1] - points[:, 0] * math.tan(math.radians(degrees))
        return float(np.square(np.bincount((heights - heights.min()).round().astype(int))).sum())

    rough = max(np.arange(-_MOST_SKEW, _MOST_SKEW + 0.1, 0.25), key=sharpness)
    return float(max(rough + np.array([0, *np.linspace(-0.2, 0.2, 9)]), key=sharpness))
