"""Box arithmetic. Boxes are float32 pixel `xyxy` on the upright image, in (N, 4) arrays."""

import numpy as np
import polars as pl

from labelwright.core.arrays import Floats, Ints

CORNERS = ("x1", "y1", "x2", "y2")
CORNER_SCHEMA = dict.fromkeys(CORNERS, pl.Float32())
WIDTH, HEIGHT = pl.col("x2") - pl.col("x1"), pl.col("y2") - pl.col("y1")
"""The sides of each box of a table."""
_TINY = np.float32(1e-9)


def corners(table: pl.DataFrame) -> Floats:
    """The boxes of a table with the four corner columns. -> (N, 4)."""
    return table.select(CORNERS).to_numpy().reshape(-1, 4)


def corner_columns(boxes: Floats) -> dict[str, Floats]:
    """The four corner columns of a table, from an (N, 4) array."""
    return {name: boxes[:, axis].astype(np.float32) for axis, name in enumerate(CORNERS)}


def box_sizes(boxes: Floats | Ints) -> Floats:
    """The width and height of each box. (..., 4) -> (..., 2)."""
    return np.subtract(boxes[..., 2:], boxes[..., :2])


def box_centres(boxes: Floats | Ints) -> Floats:
    """The x and y of each box's centre. (..., 4) -> (..., 2)."""
    return np.add(boxes[..., :2], boxes[..., 2:]) / 2


def area(boxes: Floats | Ints) -> Floats:
    """The area of each box; 0 for an inverted one. (N, 4) -> (N,)."""
    sides = np.maximum(box_sizes(boxes), 0).astype(np.float32)
    return sides[:, 0] * sides[:, 1]


def intersection(first: Floats, second: Floats) -> Floats:
    """Shared area of every pair. (N, 4), (M, 4) -> (N, M)."""
    a, b = first.T[:, :, None], second.T[:, None, :]
    width = np.minimum(a[2], b[2]) - np.maximum(a[0], b[0])
    height = np.minimum(a[3], b[3]) - np.maximum(a[1], b[1])
    return np.maximum(width, 0) * np.maximum(height, 0)


def iou(first: Floats, second: Floats) -> Floats:
    """Intersection over union of every pair. (N, 4), (M, 4) -> (N, M)."""
    shared = intersection(first, second)
    return shared / np.maximum(area(first)[:, None] + area(second)[None, :] - shared, _TINY)


def paired_iou(first: Floats, second: Floats) -> Floats:
    """Intersection over union, row by row. (N, 4), (N, 4) -> (N,)."""
    shared = _paired_intersection(first, second)
    return shared / np.maximum(area(first) + area(second) - shared, _TINY)


def paired_inside(first: Floats, second: Floats) -> Floats:
    """The share of each first box that lies within the second of its row. -> (N,)."""
    return _paired_intersection(first, second) / np.maximum(area(first), _TINY)


def _paired_intersection(first: Floats, second: Floats) -> Floats:
    return area(np.hstack([np.maximum(first, second)[:, :2], np.minimum(first, second)[:, 2:]]))


def inside(first: Floats, second: Floats) -> Floats:
    """The share of each first box that lies within each second box. -> (N, M)."""
    return intersection(first, second) / np.maximum(area(first)[:, None], _TINY)


def clip(boxes: Floats, width: float, height: float) -> Floats:
    """The boxes, cut to an image of this size."""
    return np.clip(boxes, 0, np.array([width, height, width, height], np.float32))


def from_centres(boxes: Floats) -> Floats:
    """Boxes as `xyxy`, from centre x, centre y, width and height."""
    centres, half = boxes[..., :2], boxes[..., 2:] / 2
    return np.concatenate([centres - half, centres + half], axis=-1)
