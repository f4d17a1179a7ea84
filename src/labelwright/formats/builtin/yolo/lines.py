"""Work out what the numbers on YOLO's lines stand for.

After the class comes a box, a polygon, or a box and its keypoints. A score and a track id may
follow, in that order. Nothing on a line says which, so a dataset's lines are judged together.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
import polars as pl

from labelwright.core.arrays import Bools, Floats
from labelwright.formats.polygons import crossing

VALUES = pl.col("values")
"""The numbers on a line, its class first."""
COUNT = VALUES.list.len()

_LAST = VALUES.list.last()
_ENDS_WHOLE = (_LAST % 1 == 0) & ((_LAST.abs() > 1) | pl.col("text").str.contains(r"\s-?\d$"))
# The share of lines that must agree. The rest are then faults, each named by its line.
_MOST = 0.8
_SAMPLE = 200
# Whole-body poses have 133. Anything much longer is a traced polygon.
_MOST_KEYPOINTS = 300


class PoseOrPolygon(ValueError):
    """The error for lines that could equally be polygons, or boxes with keypoints."""

    def __init__(self, keypoints: int, values_each: int) -> None:
        super().__init__(
            f"its lines may be polygons, or boxes with {keypoints} keypoints. For polygons, add "
            f"--format yolo-seg. For keypoints, put `kpt_shape: [{keypoints}, {values_each}]` "
            "and the class `names` in a data.yaml."
        )


@dataclass(frozen=True)
class Layout:
    """The meaning of the lines that hold more than a box and one other number."""

    keypoint_values: int = 0
    """How many numbers follow the box as its keypoints."""
    polygons: bool = False
    scored: bool = False
    tracked: bool = False
    values_each: int = 3
    """How many numbers a keypoint has."""
    oriented: bool = False
    """Whether a polygon of four points is an oriented box."""


def has_score_first(lines: pl.DataFrame) -> bool:
    """Whether the lines are `class score x y width height`, as some evaluation tools have them."""
    six = lines.filter(COUNT == 6, VALUES.list.drop_nulls().list.len() == 6)["values"]
    if len(six) < max(2, _MOST * lines.height):
        return False
    rows = np.array(six.gather_every(len(six) // _SAMPLE + 1).to_list())
    return bool(_boxes_fit(rows[:, 1:]).mean() < _MOST and _boxes_fit(rows[:, 2:]).mean() >= 0.95)


def with_score_last(lines: pl.DataFrame) -> pl.DataFrame:
    """The lines, with the second of six values moved to the end."""
    moved = pl.concat_list(VALUES.list.head(1), VALUES.list.slice(2), VALUES.list.slice(1, 1))
    return lines.with_columns(values=pl.when(COUNT == 6).then(moved).otherwise(VALUES))


def parts(lines: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    """The lines, with `score`, `has_id`, `is_polygon`, `has_keypoints` and `shaped`.

    `values` loses its score and id. A line that is not `shaped` does not follow the layout.
    """
    is_long = COUNT > 6
    sixth = lines.filter(COUNT == 6)
    has_ids = _share(sixth, _ENDS_WHOLE) >= _MOST and _share(sixth, _LAST != 1) > 0
    if _share(sixth, _LAST.is_between(0, 1, closed="none")) > 0:
        has_ids = False
    # Only some lines may have an id: CVAT gives none to a lone shape, nor a tracker to a new one.
    spare = COUNT.cast(pl.Int64) - 5 - layout.keypoint_values - layout.scored
    has_room = spare % 2 == 1 if layout.polygons else spare == 1
    has_id = pl.when(is_long).then(has_room).otherwise((COUNT == 6) & has_ids) & _ENDS_WHOLE
    has_id = has_id.fill_null(False)
    has_score = pl.when(is_long).then(layout.scored).otherwise((COUNT == 6) & ~has_id)
    end = COUNT.cast(pl.Int64) - has_id.cast(pl.Int64) - has_score.cast(pl.Int64)
    lines = lines.with_columns(
        has_id=has_id,
        score=pl.when(has_score).then(VALUES.list.get(end, null_on_oob=True)),
        all_numbers=VALUES.list.drop_nulls().list.len() == COUNT,
        values=VALUES.list.head(end) if lines.select(COUNT.max() > 5).item() else VALUES,
    )
    is_polygon = layout.polygons & (COUNT > 6) & (COUNT % 2 == 1)
    has_keypoints = (COUNT > 5) & (5 + layout.keypoint_values == COUNT)
    return lines.with_columns(
        is_polygon=is_polygon,
        has_keypoints=has_keypoints,
        shaped=pl.col("all_numbers")
        & pl.col("score").is_between(0, 1).fill_null(True)
        & ((COUNT == 5) | is_polygon | has_keypoints),
    ).drop("all_numbers")


def layout_of(
    lines: pl.DataFrame, keypoint_values: int | None, *, polygons_expected: bool
) -> Layout | None:
    """The layout of the lines that have more than six numbers, or None if none has.

    `keypoint_values` is what a data.yaml says, if anything.
    """
    long = lines.filter(COUNT > 6, VALUES.list.drop_nulls().list.len() == COUNT)
    if long.is_empty():
        return None
    count = long.select(COUNT.mode().min()).item()
    ends_whole = _share(long, _ENDS_WHOLE) >= _MOST
    if keypoint_values:
        extra = count - 5 - keypoint_values
        tracked = extra == 2 or (extra == 1 and ends_whole)
        return Layout(keypoint_values, scored=extra - tracked == 1, tracked=tracked)
    usual = long.filter(count == COUNT)["values"]
    rows = np.array(usual.gather_every(len(usual) // _SAMPLE + 1).to_list())[:, 1:]
    polygon = _polygon_layout(long)
    # Polygons differ in length, while every pose has the same keypoints.
    is_even = _share(long, COUNT.is_between(count - ends_whole, count)) >= _MOST
    if not is_even or not np.isfinite(rows).all() or _boxes_fit(rows).mean() < _MOST:
        return polygon
    if count == 7 and _share(long, (COUNT == 7) & _ENDS_WHOLE) >= _MOST:
        return Layout(scored=True, tracked=True)
    if (pose := _best_pose(rows, ends_whole)) is None:
        return polygon
    layout, points = pose
    corners = rows[:, : rows.shape[1] - polygon.scored - polygon.tracked]
    ends_in_visibility = polygon.tracked and not (layout.tracked or polygons_expected)
    if corners.shape[1] % 2 or (corners > 1.5).any() or ends_in_visibility:
        return layout
    rings = corners.reshape(len(rows), -1, 2)
    # A third value to each point, or points marked absent, seldom leave a polygon's edges apart.
    if crossing(rings.reshape(-1, 2), np.full(len(rings), rings.shape[1])).mean() > 0.5:
        return polygon if polygons_expected and points.shape[1] < 3 else layout
    if polygons_expected or _are_parallelograms(rings):
        return polygon
    if points.shape[1] > 2 and (_size_is_far_off(rings) | _surround(rows, points)).mean() >= _MOST:
        return layout
    # A box's width and height, taken for a point, have no reason to fall inside that box.
    if _inside(rows, rings[:, 1:2]).mean() >= _MOST:
        return polygon
    raise PoseOrPolygon(points.shape[1], layout.keypoint_values // points.shape[1])


def are_oriented(lines: pl.DataFrame) -> bool:
    """Whether the polygons among the `parts` all have four points, and nearly parallel sides."""
    rings = lines.filter("is_polygon", "shaped")
    if rings.is_empty() or _share(rings, COUNT == 9) < 1:
        return False
    quads = np.array(rings["values"].gather_every(len(rings) // _SAMPLE + 1).to_list())[:, 1:]
    first, second, third, fourth = np.nan_to_num(quads).reshape(-1, 4, 2).transpose(1, 0, 2)
    skew = np.linalg.norm(first + third - second - fourth, axis=1)
    # DOTA's boxes were drawn corner by corner, and converters cut them at the image's edge.
    return bool((skew <= 0.15 * np.linalg.norm(third - first, axis=1)).mean() >= _MOST)


def _share(lines: pl.DataFrame, holds: pl.Expr) -> float:
    return lines.select(holds.mean()).item() or 0.0


def _polygon_layout(long: pl.DataFrame) -> Layout:
    """A class and pairs make an odd count. No corner is a whole number above 1, as an id is."""
    paired = COUNT % 2 == 1
    with_id = paired & _ENDS_WHOLE
    has_ids = _share(long, with_id & (_LAST > 1)) > 0 or long.filter(with_id).height > 2
    if has_ids and _share(long, with_id | ~paired) >= _MOST and _share(long, with_id) >= 0.5:
        return Layout(polygons=True, scored=True, tracked=True)
    if _share(long, ~paired) > 0.5:
        ends_whole = _share(long.filter(~paired), _ENDS_WHOLE) >= _MOST
        return Layout(polygons=True, scored=not ends_whole, tracked=ends_whole)
    return Layout(polygons=True)


def _boxes_fit(rows: Floats) -> Bools:
    """Whether each line's first four numbers are a box that lies in the image."""
    reach = np.abs(rows[:, :2] - 0.5) + rows[:, 2:4] / 2
    return np.asarray(((reach <= 0.52) & (rows[:, 2:4] > 0)).all(1))


def _inside(rows: Floats, points: Floats) -> Bools:
    """Whether each point is in or near its line's box. -> (lines, points)."""
    return np.asarray((np.abs(points - rows[:, None, :2]) <= 0.65 * rows[:, None, 2:4]).all(2))


def _best_pose(rows: Floats, ends_whole: bool) -> tuple[Layout, Floats] | None:
    """The reading that puts most keypoints in their boxes, and those keypoints."""
    best, best_fit = None, _MOST - 1e-9
    tails = [(False, False), (not ends_whole, ends_whole), *[(True, True)] * ends_whole]
    for (scored, tracked), each in product(tails, (3, 2)):
        values = rows.shape[1] - 4 - scored - tracked
        if values % each or not 0 < values // each <= _MOST_KEYPOINTS:
            continue
        keypoints = rows[:, 4 : 4 + values].reshape(len(rows), -1, each)
        points, seen = keypoints[..., :2], keypoints[..., 2:]
        if ((seen < 0) | ((seen > 1) & (seen != 2))).any():
            continue
        # A keypoint that is absent, or that a model doubts, may be put anywhere.
        unseen = (points == 0).all(2) | ((seen < 0.5).any(2) & (points.shape[1] > 2))
        inside = _inside(rows, points)
        fit = inside.sum() / max((inside | ~unseen).sum(), 1)
        if fit > best_fit + 1e-9:
            best, best_fit = (Layout(values, False, scored, tracked, each), points), fit
    return best


def _are_parallelograms(rings: Floats) -> bool:
    """An oriented box stays one when its corners become fractions of the image."""
    return rings.shape[1] == 4 and np.allclose(
        rings[:, 0] + rings[:, 2], rings[:, 1] + rings[:, 3], atol=0.01
    )


def _size_is_far_off(rings: Floats) -> Bools:
    """Whether the second point, which would be a box's size, lies far from all the others."""
    rest = np.delete(rings, 1, axis=1)
    low, high = rest.min(1), rest.max(1)
    gap = np.linalg.norm(rings[:, 1] - rings[:, 1].clip(low, high), axis=1)
    return np.asarray(gap > np.linalg.norm(high - low, axis=1))


def _surround(rows: Floats, points: Floats) -> Bools:
    """Whether the points lie on all sides of the box's centre. A corner is never so placed."""
    offsets = (points - rows[:, None, :2]) / rows[:, None, 2:4]
    return np.asarray(((offsets.min(1) < -0.15) & (offsets.max(1) > 0.15)).all(1))
