"""3D box arithmetic.

A box is a row of height, width, length, x, y, z and heading, in metres and radians, in KITTI's
camera frame: x right, y down, z ahead. (x, y, z) is the centre of its bottom face, and at heading
0 its length lies along x.
"""

import numpy as np
import polars as pl

from labelwright.core.arrays import Floats
from labelwright.core.oriented import area_within

HEIGHT, WIDTH, LENGTH, X, Y, Z, HEADING = range(7)
SIZE, PLACE, GROUND = slice(HEIGHT, X), slice(X, HEADING), [X, Z]
_FOOTPRINT = np.array([[1, 1], [-1, 1], [-1, -1], [1, -1]]) / 2
_PAIRS_AT_ONCE = 50_000


def solids(table: pl.DataFrame) -> Floats:
    """The `box3d` column of a table, with NaN where a row has none. -> (N, 7)."""
    column = table["box3d"].fill_null([np.nan] * 7).cast(pl.Array(pl.Float64, 7))
    return column.to_numpy(writable=True).reshape(-1, 7)


def solid_column(boxes: Floats) -> pl.Series:
    """A `box3d` column from an (N, 7) array, with null for a NaN row."""
    column = pl.Series("box3d", boxes.astype(np.float32), pl.Array(pl.Float32, 7)).arr.to_list()
    return pl.select(pl.when(column.list.first().is_not_nan()).then(column)).to_series()


def wrapped(angles: Floats, period: float = 2 * np.pi) -> Floats:
    """Each angle, shifted by whole periods to be as near to 0 as it can."""
    return (angles + period / 2) % period - period / 2


def turned(points: Floats, angles: Floats) -> Floats:
    """Points on boxes of these headings, from (along, across) to (x, z). -> (..., 2)."""
    cos, sin = np.cos(angles), np.sin(angles)
    along, across = points[..., 0], points[..., 1]
    return np.stack([cos * along + sin * across, cos * across - sin * along], axis=-1)


def footprints(boxes: Floats) -> Floats:
    """The corners on the ground as (x, z), in order round the box. -> (N, 4, 2)."""
    own = _FOOTPRINT * boxes[:, None, [LENGTH, WIDTH]]
    return turned(own, boxes[:, None, HEADING]) + boxes[:, None, GROUND]


def ground_squares(boxes: Floats) -> Floats:
    """A square on the ground around each box, as `xyxy`; an empty one for a NaN row. -> (N, 4)."""
    # The margin covers rounding to float32.
    reach = np.hypot(boxes[:, WIDTH], boxes[:, LENGTH])[:, None] / 2 + 0.01
    return np.nan_to_num(np.hstack([boxes[:, GROUND] - reach, boxes[:, GROUND] + reach]))


def vertices(boxes: Floats) -> Floats:
    """The four bottom corners, then the four above them. -> (N, 8, 3)."""
    ground = np.tile(footprints(boxes), (1, 2, 1))
    levels = boxes[:, Y, None] - boxes[:, HEIGHT, None] * np.repeat([0, 1], 4)
    return np.stack([ground[..., 0], levels, ground[..., 1]], axis=-1)


def in_box_frame(points: Floats, box: Floats) -> Floats:
    """Points as (up, across, along) from a box's centre: the order of its size. (P, 3), (7,)."""
    flat = turned(points[:, [0, 2]] - box[GROUND], -box[HEADING])
    return np.column_stack([box[Y] - box[HEIGHT] / 2 - points[:, 1], flat[:, ::-1]])


def paired_iou3d(first: Floats, second: Floats) -> Floats:
    """Intersection over union of volumes, row by row; 0 for a NaN row. (N, 7), (N, 7) -> (N,)."""
    bottom = np.minimum(first[:, Y], second[:, Y])
    tall = bottom - np.maximum(first[:, Y] - first[:, HEIGHT], second[:, Y] - second[:, HEIGHT])
    reach = np.hypot(first[:, WIDTH], first[:, LENGTH]) + np.hypot(*second[:, WIDTH:X].T)
    apart = np.hypot(*(first[:, GROUND] - second[:, GROUND]).T)
    near = np.flatnonzero((tall > 0) & (2 * apart < reach))
    overlap = np.zeros(len(first))
    for rows in np.array_split(near, 1 + len(near) // _PAIRS_AT_ONCE):
        a, b = first[rows], second[rows]
        shared = _shared_ground(a, b) * tall[rows]
        union = a[:, SIZE].prod(axis=1) + b[:, SIZE].prod(axis=1) - shared
        overlap[rows] = shared / np.maximum(union, 1e-9)
    return overlap


def _shared_ground(first: Floats, second: Floats) -> Floats:
    inside = turned(footprints(first) - second[:, None, GROUND], -second[:, None, HEADING])
    return area_within(inside, second[:, [LENGTH, WIDTH]])
