"""The stand-in detector of the timed jobs.

It has a file of its own, since a function's cache follows every file that its script names.
"""

import numpy as np
from PIL import Image

COLOURS = ("red", "green", "blue")
CELL = 80


def find_colours(image: Image.Image) -> list[tuple]:
    """The patch of pure colour in each cell of the grid."""
    pixels, found = np.asarray(image), []
    for left, top in np.ndindex(image.width // CELL, image.height // CELL):
        cell = pixels[top * CELL : (top + 1) * CELL, left * CELL : (left + 1) * CELL]
        y, x, band = np.nonzero(cell > 200)
        if len(x) > 100:
            x, y = x + left * CELL, y + top * CELL
            score = 0.35 + cell[0, 0, 0] % 16 / 25
            found.append((x.min(), y.min(), x.max() + 1, y.max() + 1, COLOURS[band[0]], score))
    return found


find_colours.classes = COLOURS
