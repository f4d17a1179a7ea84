"""Polygons: to and from masks, and the shapes that annotation tools draw."""

import json
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from labelwright.core import masks
from labelwright.formats.parsing import BadInput, number

ORIENTED = "Oriented boxes read as their enclosing box"

Ring = Sequence[tuple[float, float]]


def ring_of(points: Iterable[Sequence[Any]]) -> Ring:
    """A polygon from pairs of numbers, which may be written as text."""
    return [(number(x), number(y)) for x, y in points]


def enclosing(ring: Ring) -> tuple[float, float, float, float]:
    """The upright box around a polygon: x1, y1, x2, y2."""
    if not ring:
        raise BadInput("the shape has no points. Remove it.")
    xs, ys = zip(*ring, strict=True)
    return min(xs), min(ys), max(xs), max(ys)


def rectangle(x1: float, y1: float, x2: float, y2: float) -> Ring:
    """An upright box as a polygon, clockwise from its top left."""
    return [(x1, y1), (x2, y1), (x2, y2), (x1, y2)]


def ellipse(x: float, y: float, across: float, down: float) -> Ring:
    """An ellipse as a polygon, from its centre and radii."""
    angles = [step * math.tau / 64 for step in range(64)]
    return [(x + across * math.cos(angle), y + down * math.sin(angle)) for angle in angles]


def rotated(ring: Ring, degrees: float, x: float, y: float) -> Ring:
    """A polygon turned clockwise, as seen on an image, about (`x`, `y`)."""
    turn = complex(math.cos(math.radians(degrees)), math.sin(math.radians(degrees)))
    points = (complex(px - x, py - y) * turn for px, py in ring)
    return [(x + point.real, y + point.imag) for point in points]


def turned_box(corners: Sequence[float], degrees: float) -> Ring:
    """A box's corners after a clockwise turn about its centre."""
    x1, y1, x2, y2 = corners
    return rotated(rectangle(x1, y1, x2, y2), degrees, (x1 + x2) / 2, (y1 + y2) / 2)


def as_mask(rings: Sequence[Ring]) -> str | None:
    """Polygons as a COCO segmentation in JSON. None if none has three points."""
    flat = [[value for point in ring for value in point] for ring in rings if len(ring) > 2]
    return json.dumps(flat) if flat else None


def rings_of(mask: str) -> list[Ring]:
    """A mask's polygons. Run lengths are traced around the outside, so holes are filled."""
    segmentation = json.loads(mask)
    if isinstance(segmentation, list):
        return [list(zip(flat[::2], flat[1::2], strict=True)) for flat in segmentation]
    from scipy.ndimage import binary_fill_holes
    from skimage.measure import approximate_polygon, find_contours

    height, width = segmentation["size"]
    pixels = masks.decode(mask, width, height)
    rows, columns = np.flatnonzero(pixels.any(1)), np.flatnonzero(pixels.any(0))
    if not rows.size:
        return []
    patch = pixels[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    rings: list[Ring] = []
    for contour in find_contours(binary_fill_holes(np.pad(patch, 1)), 0.5):
        simpler = approximate_polygon(contour, 0.4)
        # Contours count from the centre of the padding's first pixel, and repeat their start.
        points = (simpler if len(simpler) > 3 else contour)[:-1, ::-1] - 0.5
        rings.append([(x, y) for x, y in (points + np.array([columns[0], rows[0]])).tolist()])
    return rings


def joined(rings: Sequence[Ring]) -> Ring:
    """One ring through all parts, linked where they are nearest by bridges of no width."""
    whole = list(rings[0])
    for ring in rings[1:]:
        gaps = np.linalg.norm(np.array(whole)[:, None] - np.array(ring), axis=2)
        here, there = divmod(int(gaps.argmin()), len(ring))
        whole[here:here] = [whole[here], *ring[there:], *ring[: there + 1]]
    return whole
