"""Recognise the images that look like a given one at a glance, by a coarse grid of colours."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from labelwright.core.arrays import Bools, Floats

SKETCH_SIDE = 16
_LEAST_CORRELATION = 0.98
# Out of 255, in any cell. Saving again moves a cell's mean colour by two or three.
_MOST_DIFFERENCE = 10
_ROWS_AT_ONCE = 1024


def sketch(image: Image.Image) -> NDArray[np.uint8]:
    """An image's sketch: the mean colour of each cell of a coarse grid, flattened."""
    return np.array(image.resize((SKETCH_SIDE,) * 2, Image.Resampling.BILINEAR)).ravel()


def copies_of(sketches: NDArray[np.uint8], originals: NDArray[np.uint8]) -> Bools:
    """Which sketches show one of `originals`. (N, D), (M, D) -> (N,)."""
    found = np.zeros(len(sketches), bool)
    reference = _standardised(originals)
    for start in range(0, len(sketches), _ROWS_AT_ONCE):
        alike = _standardised(sketches[start : start + _ROWS_AT_ONCE]) @ reference.T
        for row in np.flatnonzero((alike >= _LEAST_CORRELATION).any(axis=1)):
            shortlist = originals[alike[row] >= _LEAST_CORRELATION].astype(np.int16)
            difference = np.abs(shortlist - sketches[start + row]).max(axis=1)
            found[start + row] = difference.min() <= _MOST_DIFFERENCE
    return found


def _standardised(sketches: NDArray[np.uint8]) -> Floats:
    # Centred colour by colour, so that a shared tint is not mistaken for a shared scene.
    cells = sketches.reshape(len(sketches), SKETCH_SIDE**2, 3).astype(np.float32)
    centred = (cells - cells.mean(axis=1, keepdims=True)).reshape(sketches.shape)
    return centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-6)
