"""Random views of an image, which differ in what should not matter to its class."""

import math

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter

VIEWS = 4
# DINOv2 was trained on small crops too, and four of these cost as much as one whole image.
SIDE = 112
RECIPE = 1
"""Goes up when the views change, since their embeddings are cached."""


def views(image: Image.Image, rng: np.random.Generator) -> list[Image.Image]:
    """Random augmentations of an image.

    Cropped, mirrored, relit and blurred. Hue is kept: it often is what tells the class.
    """
    return [_view(image, rng) for _ in range(VIEWS)]


def _view(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    area, shape = rng.uniform(0.35, 1), math.exp(rng.uniform(-0.3, 0.3))
    width = image.width * min(1, math.sqrt(area * shape))
    height = image.height * min(1, math.sqrt(area / shape))
    left, top = rng.uniform(0, image.width - width), rng.uniform(0, image.height - height)
    box = (left, top, min(left + width, image.width), min(top + height, image.height))
    view = image.resize((SIDE, SIDE), Image.Resampling.BICUBIC, box)
    if rng.random() < 0.5:
        view = view.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    for enhancer in (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color):
        view = enhancer(view).enhance(rng.uniform(0.6, 1.4))
    if rng.random() < 0.5:
        view = view.filter(ImageFilter.GaussianBlur(rng.uniform(0.1, 1.5)))
    return view
