"""Measure a sample of real scans, and find the wear that makes rendered pages look like them.

Skew, paper, grain and dust are measured directly. Bleed, fax, blur and fade mask one another, so
they are taken from whichever of many trial prints has strokes most like the scan's.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

from labelwright.core import pictures
from labelwright.core.arrays import Bools, Floats, Ints
from labelwright.core.errors import ImageError
from labelwright.synth.chance import RandomDraws
from labelwright.synth.composer import Composer
from labelwright.synth.degradations import Wear, degrade
from labelwright.synth.layouts import PAGE_AREA
from labelwright.synth.press import Press
from labelwright.synth.sheet import PAPER

_LEAST_CONTRAST = 40
_LEAST_INK = 200  # In pixels.
_MOST_SKEW = 6.0
_MOST_POINTS = 20_000
_WINDOW = 512
_LONGEST_PITCH = 12
_USUAL_QUANTISATION = 57.6  # The mean of the JPEG standard's luminance table, at quality 50.


class Scan:
    """A scanned page's ink and paper, ready to be measured."""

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
        """The strongest grating's amplitude and the noise on bare paper, in grey levels."""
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
        """How many tiny marks stand alone, in a million pixels."""
        groups, count = ndimage.label(ndimage.maximum_filter(self._is_ink, 7))
        sizes = np.bincount(groups[self._is_ink], minlength=count + 1)[1:]
        return float((sizes <= 4).sum() / self.grey.size * 1e6)


def jpeg_quality(path: Path) -> float:
    """A JPEG file's quality on libjpeg's scale, by its own table; 0 for any other kind of file."""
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


_TRIALS = 400
_TRIAL_INCHES = (2.5, 0.8)
_FAINTEST_GRATING = 0.6  # In grey levels. Below it lies what the text's own rhythm gives.


def scanned_dpi(scans: Sequence[Path], lowest: int, highest: int) -> int:
    """The resolution at which a sheet has as many pixels as the median scan."""
    areas = [header.width * header.height for header in map(pictures.read_header, scans)]
    return int(np.clip(round(math.sqrt(np.median(areas) / PAGE_AREA)), lowest, highest))


class Matcher:
    """A set of trial prints, from which the wear of real scans is estimated."""

    def __init__(self, press: Press) -> None:
        self._dpi = press.dpi
        trials = filter(None, (_trial(press, number) for number in range(_TRIALS)))
        self._wears, strokes = zip(*trials, strict=True)
        self._strokes = np.stack(strokes)

    def wear_of(self, path: Path) -> Wear:
        """The wear that makes a rendered page look like this scan."""
        image = pictures.load(path)
        scale = self._dpi * math.sqrt(PAGE_AREA / (image.width * image.height))
        if scale < 0.8:
            size = [max(1, round(side * scale)) for side in image.size]
            image = image.resize(size, Image.Resampling.BOX)
        scan = Scan(image)
        if scan.is_blank or min(image.size) < 32:
            raise ImageError("it shows no dark text on lighter paper")
        distances = np.square((self._strokes - scan.strokes()) / self._strokes.std(0)).sum(1)
        (skew, keystone), (grating, noise) = scan.tilt(), scan.grain()
        return replace(
            self._wears[distances.argmin()],
            skew=skew,
            perspective=min(math.radians(keystone), 0.06),
            shade=min(1 - scan.paper / PAPER, 0.6),
            moire=4 * grating if grating >= _FAINTEST_GRATING else 0,
            noise=noise,
            specks=scan.specks(),
            jpeg=jpeg_quality(path),
        )


def _trial(press: Press, number: int) -> tuple[Wear, Floats] | None:
    chance, unit = RandomDraws(press.seed, number, 2), press.dpi / 100
    page = Composer(_TRIAL_INCHES, press.dpi, press.fonts, press.corpus, {}, chance)
    for _ in range(3):
        page.line(page.prose(8), page.body, 0, page.width)
        page.feed(page.body)
    wear = Wear(
        bleed=chance.pick((0, chance.between(0, 0.8))) * unit,
        fax=chance.pick((0, chance.between(0.55, 0.8))),
        blur=chance.pick((0, chance.between(0.2, 1.3))) * unit,
        fade=chance.pick((0, chance.between(0, 0.6))),
    )
    scan = Scan(degrade(page.sheet.page(), wear, chance).picture)
    return None if scan.is_blank else (wear, scan.strokes())
