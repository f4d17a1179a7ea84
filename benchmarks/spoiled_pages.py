"""Scans that OCR may not be able to read, and blank sheets as scanners give them."""

from collections.abc import Callable
from functools import partial

import numpy as np
from PIL import Image, ImageDraw, ImageFilter


def blurred(page: Image.Image, sigma: float, rows: tuple[float, float] = (0, 1)) -> Image.Image:
    band = (0, round(rows[0] * page.height), page.width, round(rows[1] * page.height))
    spoiled = page.copy()
    spoiled.paste(page.filter(ImageFilter.GaussianBlur(sigma)).crop(band), band)
    return spoiled


def shrunk(page: Image.Image, times: int) -> Image.Image:
    return page.reduce(times)


def faint(page: Image.Image, contrast: float) -> Image.Image:
    return grainy(page.point(lambda grey: 240 - contrast * (255 - grey)), 1.5)


def grainy(page: Image.Image, sigma: float, seed: int = 0) -> Image.Image:
    grey = np.asarray(page) + np.random.default_rng(seed).normal(0, sigma, page.size[::-1])
    return Image.fromarray(grey.clip(0, 255).astype(np.uint8))


def blank(seed: int) -> Image.Image:
    """With some of: punch holes, a shadow or black band at an edge, a streak, dust and grain."""
    random = np.random.default_rng(seed)
    grey = np.full((1000, 770), random.uniform(215, 255))
    if random.random() < 0.6:
        grey *= 1 - random.uniform(0.2, 0.9) * np.exp(-np.arange(770) / random.uniform(5, 50))
    if random.random() < 0.4:
        grey[np.arange(1000)[:, None] < random.uniform(5, 40) + 0.02 * np.arange(770)] = 20
    if random.random() < 0.4:
        grey[:, random.integers(100, 700)] *= random.uniform(0.3, 0.9)
    grey[tuple(random.integers(0, 770, (2, random.choice([0, 30, 400]))))] = 40
    page = Image.fromarray(grey.astype(np.uint8))
    if random.random() < 0.6:
        fill = random.choice([0, 90, None])
        for y in (150, 500, 850):
            ImageDraw.Draw(page).ellipse((25, y, 50, y + 25), fill and int(fill), 60, 2)
    return grainy(blurred(page, 0.6), random.choice([0, 3, 8, 15]), seed)


SPOILS: dict[str, Callable[[Image.Image], Image.Image]] = {
    "turned sideways": lambda page: page.rotate(90, expand=True),
    "upside down": lambda page: page.rotate(180),
    "ink at 6% of its darkness": partial(faint, contrast=0.06),
    "blurred by 1.5 px": partial(blurred, sigma=1.5),
    "blurred by 2.5 px": partial(blurred, sigma=2.5),
    "blurred by 6 px": partial(blurred, sigma=6),
    "top half blurred by 3 px": partial(blurred, sigma=3, rows=(0, 0.5)),
    "half the size": partial(shrunk, times=2),
    "a quarter of the size": partial(shrunk, times=4),
}
