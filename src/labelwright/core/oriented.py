"""Oriented boxes, each held as its four corners, in (N, 4, 2) arrays and the column `obb`.

The corners run round the box, and the first two are the ends of its top edge. An angle is in
degrees, clockwise as seen on the image. Corners stay exact when an image is stretched or given in
fractions, and they hold DOTA's quadrilaterals, which are not quite rectangles.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl

from labelwright.core import masks
from labelwright.core.arrays import Floats
from labelwright.core.boxes import corners as upright_corners
from labelwright.core.boxes import intersection

_UNIT = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) / 2
_PAIRS_AT_ONCE = 50_000
# Corners that were rounded on their way through a file still count as square.
_SQUARE_COSINE = 1e-3


def corners(table: pl.DataFrame) -> Floats:
    """The oriented box of each row of a table, or its upright box if it has none. -> (N, 4, 2)."""
    found = of_upright(upright_corners(table))
    if "obb" in table and table["obb"].count():
        given = table["obb"].drop_nulls().cast(pl.Array(pl.Float64, 8)).to_numpy()
        found[table["obb"].is_not_null().to_numpy()] = given.reshape(-1, 4, 2)
    return found


def column(quads: Floats) -> pl.Series:
    """An `obb` column from an (N, 4, 2) array, with null for a NaN row."""
    flat = pl.Series("obb", quads.reshape(-1, 8).astype(np.float32), pl.Array(pl.Float32, 8))
    lists = flat.arr.to_list()
    return pl.select(pl.when(lists.list.first().is_not_nan()).then(lists)).to_series()


def of_upright(boxes: Floats) -> Floats:
    """The corners of upright `xyxy` boxes. (N, 4) -> (N, 4, 2)."""
    return boxes[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2).astype(np.float64)


def enclosing(quads: Floats) -> Floats:
    """The upright `xyxy` box around each. (N, 4, 2) -> (N, 4)."""
    return np.hstack([quads.min(axis=1), quads.max(axis=1)])


def from_xywha(boxes: Floats) -> Floats:
    """Corners from the centre's x and y, the width, the height and the angle. -> (N, 4, 2)."""
    own = _UNIT * boxes[:, None, 2:4]
    return _turned(own, np.radians(boxes[:, 4:5])) + boxes[:, None, :2]


def xywha(quads: Floats) -> Floats:
    """The centre's x and y, the width, the height and the angle, in (-180, 180]. -> (N, 5).

    A quadrilateral that is no rectangle gives the smallest rectangle around it.
    """
    edges = np.roll(quads, -1, axis=1) - quads
    lengths = np.linalg.norm(edges, axis=2)
    # The longer pair of sides gives the truer direction.
    across, down = edges[:, 0] - edges[:, 2], edges[:, 1] - edges[:, 3]
    down = down[:, ::-1] * (1, -1) * np.where(_signed_areas(quads) < 0, -1, 1)[:, None]
    along = np.where((lengths[:, 0] >= lengths[:, 1])[:, None], across, down)
    angles = np.arctan2(along[:, 1], along[:, 0])
    dots = np.abs((edges * np.roll(edges, -1, axis=1)).sum(axis=2))
    skewed = (dots > _SQUARE_COSINE * lengths * np.roll(lengths, -1, axis=1)).any(axis=1)
    for row in np.flatnonzero(skewed):
        first = np.arctan2(edges[row, 0, 1], edges[row, 0, 0])
        angles[row] = _tightest_angle(quads[row], edges[row], first)
    return _fitted(quads, angles)


def squared(quads: Floats) -> Floats:
    """The rectangle around each, with its corners running clockwise. -> (N, 4, 2)."""
    return from_xywha(xywha(quads))


def around(points: Floats) -> Floats:
    """The smallest rectangle around points, turned by 45 degrees at most. (P, 2) -> (4, 2)."""
    from scipy.spatial import ConvexHull, QhullError

    try:
        hull = points[ConvexHull(points).vertices]
    except QhullError:  # They lie on one line.
        hull = points[np.lexsort(points.T)[[0, -1]]]
    angle = _tightest_angle(hull, np.roll(hull, -1, axis=0) - hull, 0.0)
    return from_xywha(_fitted(hull[None], np.array([angle])))[0]


def of_mask(mask: str) -> Floats | None:
    """The smallest rectangle around a mask; None for an empty one. -> (4, 2)."""
    points = masks.extreme_points(mask)
    return around(points) if len(points) else None


def moved(obb: Sequence[float], old: Sequence[float], new: Sequence[float]) -> tuple[float, ...]:
    """One box's eight numbers after its upright box goes from `old` to `new`.

    A turned rectangle that is stretched unevenly becomes a parallelogram; see `xywha`.
    """
    return tuple(masks.mapped(np.reshape(obb, (4, 2)), old, new).round(3).ravel().tolist())


def iou(first: Floats, second: Floats) -> Floats:
    """Intersection over union of every pair. (N, 4, 2), (M, 4, 2) -> (N, M)."""
    rows, columns = np.nonzero(intersection(enclosing(first), enclosing(second)))
    overlaps = np.zeros((len(first), len(second)))
    overlaps[rows, columns] = paired_iou(first[rows], second[columns])
    return overlaps


def paired_iou(first: Floats, second: Floats) -> Floats:
    """Intersection over union of the rectangles, row by row. (N, 4, 2), (N, 4, 2) -> (N,)."""
    overlaps = np.zeros(len(first))
    for rows in np.array_split(np.arange(len(first)), 1 + len(first) // _PAIRS_AT_ONCE):
        a, b = xywha(first[rows].astype(np.float64)), xywha(second[rows].astype(np.float64))
        inside = _turned(from_xywha(a) - b[:, None, :2], -np.radians(b[:, 4:5]))
        shared = area_within(inside, b[:, 2:4])
        overlaps[rows] = shared / np.maximum(a[:, 2] * a[:, 3] + b[:, 2] * b[:, 3] - shared, 1e-9)
    return overlaps


def area_within(quads: Floats, sizes: Floats) -> Floats:
    """The area of each quadrilateral inside an upright rectangle about the origin. -> (N,).

    The quadrilateral, pressed into the rectangle, encloses just that area. Unlike clipping, this
    needs no case for edges that touch or coincide.
    """
    step = np.roll(quads, -1, axis=1) - quads
    half = sizes[:, None] / 2
    safe = np.where(np.abs(step) < 1e-12, 1e-12, step)
    # A pressed edge bends only where it crosses the line of one of the rectangle's sides.
    bends = np.concatenate([0 * quads[..., :1], (half - quads) / safe, (-half - quads) / safe], 2)
    path = quads[:, :, None] + np.sort(bends.clip(0, 1))[..., None] * step[:, :, None]
    return np.abs(_signed_areas(np.clip(path.reshape(-1, 20, 2), -half, half)))


def _signed_areas(rings: Floats) -> Floats:
    x, y = rings.transpose(2, 0, 1)
    return np.asarray((x * np.roll(y, -1, axis=1) - y * np.roll(x, -1, axis=1)).sum(axis=1) / 2)


def _turned(points: Floats, radians: Floats) -> Floats:
    cos, sin = np.cos(radians), np.sin(radians)
    x, y = points[..., 0], points[..., 1]
    return np.stack([cos * x - sin * y, sin * x + cos * y], axis=-1)


def _tightest_angle(points: Floats, edges: Floats, near: float) -> float:
    """The smallest rectangle has a side on an edge. Of its four angles, the one nearest `near`."""
    angles = np.arctan2(edges[:, 1], edges[:, 0])
    areas = np.ptp(_turned(points[None], -angles[:, None]), axis=1).prod(axis=1)
    return float(near + (angles[areas.argmin()] - near + np.pi / 4) % (np.pi / 2) - np.pi / 4)


def _fitted(points: Floats, radians: Floats) -> Floats:
    """The rectangles at these angles around sets of points. (N, P, 2), (N,) -> (N, 5)."""
    own = _turned(points, -radians[:, None])
    low, high = own.min(axis=1), own.max(axis=1)
    degrees = 180 - (180 - np.degrees(radians)) % 360
    return np.column_stack([_turned((low + high) / 2, radians), high - low, degrees])
