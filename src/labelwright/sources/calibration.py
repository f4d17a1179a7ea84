"""Made-up images with the statistics of photos, on which a model's activations are measured."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFilter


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
