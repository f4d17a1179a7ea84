"""The degradations that move a page's pixels, and its outlines with them."""

import math
from dataclasses import replace

import numpy as np
from PIL import Image

from labelwright.core.arrays import Floats
from labelwright.synth.chance import RandomDraws
from labelwright.synth.page import Page
from labelwright.synth.sheet import PAPER

RESAMPLING_REACH = 0.5
"""The pixels by which one resampling can carry visible ink outwards."""


def skew(page: Page, degrees: float, _: RandomDraws) -> Page:
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return _warp(page, _corners(page) @ np.array([[cos, sin], [-sin, cos]]))


def perspective(page: Page, share: float, chance: RandomDraws) -> Page:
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
