"""What printers, faxes, scanners and cameras do to a page. Its labels move with its pixels."""

import io
import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image, ImageFilter

from labelwright.core.arrays import Floats
from labelwright.synth.chance import RandomDraws
from labelwright.synth.page import Page
from labelwright.synth.sheet import PAPER

RESAMPLING_REACH = 0.5
"""The pixels by which one resampling can carry visible ink outwards."""


def skew(page: Page, degrees: float, _: RandomDraws) -> Page:
    """The page, turned clockwise."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return _warp(page, _corners(page) @ np.array([[cos, sin], [-sin, cos]]))


def perspective(page: Page, share: float, chance: RandomDraws) -> Page:
    """The page as if seen at an angle, with each corner moved by up to `share` of it."""
    shifts = chance.generator.uniform(-share, share, (4, 2)) * page.picture.size
    return _warp(page, _corners(page) + shifts)


def _warp(page: Page, corners: Floats) -> Page:
    """Take the page's corners to `corners`, centred and shrunk until they are in the image."""
    size, (low, high) = np.array(page.picture.size), (corners.min(0), corners.max(0))
    scale = min(1, *size / (high - low))
    corners = (corners - (low + high) / 2) * scale + size / 2
    forward = _homography(_corners(page), corners)
    backward = np.linalg.inv(forward)
    image = page.picture.transform(
        page.picture.size,
        Image.Transform.PERSPECTIVE,
        (backward / backward[2, 2]).ravel()[:8].tolist(),
        Image.Resampling.BICUBIC,
        fillcolor=PAPER,
    )
    moved = page.outlines @ forward[:, :2].T + forward[:, 2]
    return replace(
        page,
        picture=image,
        outlines=(moved[..., :2] / moved[..., 2:]).astype(np.float32),
        font_sizes=page.font_sizes * np.float32(scale),
        spread=page.spread + RESAMPLING_REACH,
    )


def _homography(old: Floats, new: Floats) -> Floats:
    rows = []
    for (x, y), (u, v) in zip(old, new, strict=True):
        rows += [[x, y, 1, 0, 0, 0, -u * x, -u * y], [0, 0, 0, x, y, 1, -v * x, -v * y]]
    return np.append(np.linalg.solve(rows, new.ravel()), 1).reshape(3, 3)


def _corners(page: Page) -> Floats:
    return np.array([[0, 0], [1, 0], [1, 1], [0, 1]], np.float64) * page.picture.size


_BLUR_REACH = 1.5  # In standard deviations. Past it lies under a fourteenth of the ink's darkness.
_LEAST_LEGIBLE = 0.5  # Of a word's ink.


@dataclass(frozen=True)
class Wear:
    """How strong each degradation is on one page. Zero leaves it out."""

    bleed: float = 0
    """Pixels by which strokes thicken, unevenly."""
    skew: float = 0
    """Degrees, clockwise."""
    perspective: float = 0
    """How far each corner may move, as a share of the page."""
    fax: float = 0
    """The grey level, from 0 to 1, below which a pixel turns black and above which white."""
    blur: float = 0
    """A Gaussian's standard deviation, in pixels."""
    fade: float = 0
    """How light the ink is, from 0 to 1."""
    shade: float = 0
    """How dark the paper is, from 0 to 1, under uneven light."""
    moire: float = 0
    """The depth of the interference bands, in grey levels."""
    noise: float = 0
    """The sensor's standard deviation, in grey levels."""
    specks: float = 0
    """Grains of dust in a million pixels."""
    jpeg: float = 0
    """The quality, from 1 to 100."""

    @classmethod
    def draw(cls, chance: RandomDraws, dpi: float = 100) -> "Wear":
        """Random wear: anything from a clean print to a poor fax or a phone's photo."""

        def sometimes(probability: float, low: float, high: float) -> float:
            return chance.between(low, high) if chance.happens(probability) else 0

        return cls(
            bleed=sometimes(0.4, 0.1, 0.7) * dpi / 100,
            skew=sometimes(0.7, -1, 1) * chance.pick((1, 1, 3)),
            perspective=sometimes(0.2, 0.005, 0.04),
            fax=sometimes(0.45, 0.55, 0.75),
            blur=sometimes(0.5, 0.3, 0.85) * dpi / 100,
            fade=sometimes(0.4, 0.05, 0.45),
            shade=sometimes(0.35, 0.02, 0.25),
            moire=sometimes(0.15, 4, 22),
            noise=sometimes(0.45, 1, 11),
            specks=sometimes(0.5, 10, 500) * (100 / dpi) ** 2,
            jpeg=sometimes(0.4, 25, 90),
        )

    def only(self, names: Collection[str]) -> "Wear":
        """The same wear, with only the named degradations."""
        return Wear(**{name: getattr(self, name) for name in names})


def degrade(page: Page, wear: Wear, chance: RandomDraws) -> Page:
    """The page under this wear, in the order that paper meets it. No ink leaves the image."""
    for name, step in DEGRADATIONS.items():
        if strength := getattr(wear, name):
            page = step(page, strength, chance)
    return page


def _bleed(page: Page, pixels: float, chance: RandomDraws) -> Page:
    grey, steps = _grey(page), math.ceil(pixels)
    flow = np.minimum(pixels / steps * (0.5 + _patches(page, 24, chance)), 1)
    for _ in range(steps):
        edged = np.pad(grey, 1, mode="edge")
        across = np.minimum(edged[1:-1, :-2], edged[1:-1, 2:])
        darkest = np.minimum(across, np.minimum(edged[:-2, 1:-1], edged[2:, 1:-1]))
        grey -= flow * np.maximum(grey - darkest, 0)
    return _with(page, grey, steps)


def _fax(page: Page, level: float, _: RandomDraws) -> Page:
    """At twice the resolution, as a fax is finer than the image that is kept of it."""
    fine = page.picture.resize([2 * side for side in page.picture.size], Image.Resampling.BILINEAR)
    black_or_white = fine.point([0 if grey < level * PAPER else PAPER for grey in range(256)])
    faxed = replace(page, picture=black_or_white.reduce(2), spread=page.spread + RESAMPLING_REACH)
    # Hairlines drop out. What remains of such a word is neither legible text nor bare paper.
    return replace(faxed, ignore=page.ignore | (_ink(faxed) < _LEAST_LEGIBLE * _ink(page)))


def _blur(page: Page, sigma: float, _: RandomDraws) -> Page:
    image = page.picture.filter(ImageFilter.GaussianBlur(sigma))
    return replace(page, picture=image, spread=math.hypot(page.spread, _BLUR_REACH * sigma))


def _fade(page: Page, lightness: float, chance: RandomDraws) -> Page:
    lost = lightness * (0.6 + 0.8 * _patches(page, 60, chance))
    return _with(page, PAPER - (PAPER - _grey(page)) * (1 - lost))


def _shade(page: Page, darkness: float, chance: RandomDraws) -> Page:
    return _with(page, _grey(page) * (1 - darkness * (0.6 + 0.8 * _patches(page, 3, chance))))


def _moire(page: Page, depth: float, chance: RandomDraws) -> Page:
    """Two fine gratings, a little apart in pitch and angle, which beat against each other."""
    down, across = (np.arange(side, dtype=np.float32) for side in page.picture.size[::-1])
    angle, pitch = chance.between(0, math.pi), chance.between(3, 9)
    bands = np.zeros((len(down), len(across)), np.float32)
    for turn, stretch in ((0, 1), (chance.between(0.02, 0.15), chance.between(0.9, 1.1))):
        wave = 2 * math.pi / (pitch * stretch)
        x, y = wave * math.cos(angle + turn), wave * math.sin(angle + turn)
        bands += np.sin(across * x + down[:, None] * y)
    return _with(page, _grey(page) * (1 - depth / PAPER * (bands + 2) / 4))


def _noise(page: Page, sigma: float, chance: RandomDraws) -> Page:
    grey = _grey(page)
    return _with(page, grey + sigma * chance.generator.standard_normal(grey.shape, np.float32))


def _specks(page: Page, density: float, chance: RandomDraws) -> Page:
    grey, random = _grey(page), chance.generator
    count = round(density * grey.size / 1e6)
    rows, columns = (random.integers(side - 1, size=count) for side in grey.shape)
    darkness = random.uniform(0, 0.6, count)
    for down, across, share in ((0, 0, 1), (0, 1, 0.4), (1, 0, 0.4), (1, 1, 0.3)):
        grey[rows + down, columns + across] *= np.where(random.random(count) < share, darkness, 1)
    return _with(page, grey)


def _jpeg(page: Page, quality: float, _: RandomDraws) -> Page:
    buffer = io.BytesIO()
    page.picture.save(buffer, "JPEG", quality=round(quality))
    return replace(page, picture=Image.open(buffer).copy())


def _patches(page: Page, across: int, chance: RandomDraws) -> Floats:
    """A smooth field from 0 to 1 over the page, with `across` patches a side."""
    coarse = Image.fromarray(chance.generator.random((across, across), np.float32))
    return np.asarray(coarse.resize(page.picture.size, Image.Resampling.BILINEAR))


def _ink(page: Page) -> Floats:
    """The darkness summed within each label's box. -> (N,)."""
    darkness, boxes = PAPER - np.asarray(page.picture), page.boxes(0).round().astype(int)
    return np.array([darkness[y1:y2, x1:x2].sum() for x1, y1, x2, y2 in boxes], np.float32)


def _grey(page: Page) -> Floats:
    return np.array(page.picture, np.float32)


def _with(page: Page, grey: Floats, reach: float = 0) -> Page:
    image = Image.fromarray((grey + 0.5).clip(0, PAPER).astype(np.uint8))
    return replace(page, picture=image, spread=page.spread + reach)


DEGRADATIONS: dict[str, Callable[[Page, float, RandomDraws], Page]] = {
    "bleed": _bleed,
    "skew": skew,
    "perspective": perspective,
    "fax": _fax,
    "blur": _blur,
    "fade": _fade,
    "shade": _shade,
    "moire": _moire,
    "noise": _noise,
    "specks": _specks,
    "jpeg": _jpeg,
}
