"""Measure a model's activations on made-up images, so that it can be quantised well."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFilter

from labelwright.core.arrays import Floats


class Statistics(NamedTuple):
    """The mean, standard deviation and range of each channel of an activation."""

    mean: Floats
    spread: Floats
    low: Floats
    high: Floats

    @classmethod
    def of(cls, values: Floats) -> "Statistics":
        """Those of one sample (..., C)."""
        rows = values.reshape(-1, values.shape[-1])
        return cls(rows.mean(axis=0), rows.std(axis=0), rows.min(axis=0), rows.max(axis=0))

    @classmethod
    def pooled(cls, samples: Sequence["Statistics"]) -> "Statistics":
        """Those of several samples of one size."""
        means, spreads, lows, highs = np.array(samples).swapaxes(0, 1)
        spread = np.sqrt(means.var(axis=0) + np.square(spreads).mean(axis=0))
        return cls(means.mean(axis=0), spread, lows.min(axis=0), highs.max(axis=0))


def calibration_images(count: int, side: int) -> NDArray[np.uint8]:
    """Images of overlapping shapes at every scale (the dead leaves model). -> (N, side, side, 3).

    They are the same on every machine, so a user's data never changes a converted model.
    """
    random = np.random.default_rng(0)
    images = []
    for _ in range(count):
        canvas = Image.new("RGB", (2 * side, 2 * side), "grey")
        draw, saturation = ImageDraw.Draw(canvas), random.uniform(10, 70)
        for radius in side * np.geomspace(0.8, random.uniform(0.01, 0.1), 150):
            centre, reach = random.uniform(0, 2 * side, 2), radius * random.uniform(0.1, 1, 2)
            colour = random.uniform(0, 255) + random.normal(0, saturation, 3)
            shape = draw.ellipse if random.random() < 0.6 else draw.rectangle
            fill = tuple(colour.clip(0, 255).astype(int).tolist())
            shape([*(centre - reach), *(centre + reach)], fill=fill)
        canvas = canvas.rotate(random.normal(0, 20), fillcolor=fill)
        canvas = canvas.filter(ImageFilter.GaussianBlur(random.uniform(0, 3))).reduce(2)
        grain = random.normal(0, random.uniform(0, 8), (side, side, 1))
        images.append((np.asarray(canvas) + grain).clip(0, 255))
    return np.stack(images).astype(np.uint8)
