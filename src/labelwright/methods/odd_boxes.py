"""Find the boxes that look like slips: tiny, huge, too thin, unlike their class, or repeated."""

import math

import numpy as np
import polars as pl

from labelwright.core.arrays import Bools
from labelwright.core.boxes import corners
from labelwright.methods.overlaps import close_pairs

WIDTH, HEIGHT = pl.col("x2") - pl.col("x1"), pl.col("y2") - pl.col("y1")
SIZE = (WIDTH * HEIGHT).clip(0).sqrt()
"""The side of a square of the box's area."""
REPEAT_IOU = 0.9
_TINY_SIZE, _TINY_SIDE = 8, 2
_HUGE_SHARE, _ODD_ASPECT = 0.9, 8
# A class needs this many boxes to have a usual size and shape.
_FEWEST_BOXES = 20
# In standard deviations of the logarithm. The floor spares a class whose boxes are all alike.
_OUTLYING, _LEAST_SPREAD = 3.5, 0.25


def size_findings(boxes: pl.DataFrame) -> pl.Series:
    """Each box's finding, or null. They need a `class`, and their image's `width` and `height`.

    A shape or a huge size that is usual in a class, as it is for lines of text, is no finding.
    """
    share = WIDTH * HEIGHT / (pl.col("width").cast(pl.Float32) * pl.col("height"))
    measures = boxes.with_columns(
        share=share, scale=share.clip(1e-12).log() / 2, shape=(WIDTH / HEIGHT).clip(1e-6, 1e6).log()
    )
    for name in ("scale", "shape"):
        measures = measures.with_columns(off=(pl.col(name) - pl.median(name).over("class")).abs())
        spread = (1.4826 * pl.median("off").over("class")).clip(_LEAST_SPREAD)
        measures = measures.with_columns((pl.col("off") / spread).alias(f"{name}_off"))
    is_small_class = pl.len().over("class") < _FEWEST_BOXES
    is_tiny = SIZE.lt(_TINY_SIZE) | (pl.min_horizontal(WIDTH, HEIGHT) < _TINY_SIDE)
    is_huge = (pl.col("share") >= _HUGE_SHARE) & (
        is_small_class | (pl.median("share").over("class") < _HUGE_SHARE / 2)
    )
    is_odd = (pl.col("shape").abs() >= math.log(_ODD_ASPECT)) & (
        is_small_class | (pl.col("shape_off") > _OUTLYING)
    )
    finding = (
        pl.when(pl.col("width").is_null())
        .then(None)
        .when(is_tiny)
        .then(pl.lit("tiny_box"))
        .when(is_huge)
        .then(pl.lit("huge_box"))
        .when(is_odd)
        .then(pl.lit("odd_shape"))
        .when(~is_small_class & (pl.col("scale_off") > _OUTLYING))
        .then(pl.lit("size_outlier"))
    )
    return measures.select(finding=finding).to_series()


def repeats(boxes: pl.DataFrame) -> Bools:
    """Which boxes repeat an earlier one of their `class` on their `image`."""
    groups = boxes.select(pl.struct("image", "class").rank("dense")).to_series().to_numpy()
    places, groups = corners(boxes), groups.astype(np.int64)
    pairs = close_pairs(places, places, REPEAT_IOU, (groups, groups))
    found = np.zeros(boxes.height, bool)
    found[pairs.first[pairs.second < pairs.first]] = True
    return found
