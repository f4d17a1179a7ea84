"""Find a run's boxes again in people's tracks, by where they are and never by a track's id."""

import numpy as np
import polars as pl

from labelwright.core.boxes import CORNERS, corners, paired_iou
from labelwright.methods.merging import SAME_OBJECT_IOU
from labelwright.methods.overlay import REJECTED_IOU
from labelwright.workflows.track_review.paths import anchors

_BOXES_AT_ONCE = 20_000
# This close to its anchor, it is the box that the person saw, whatever its track now does.
_UNMOVED = 0.95
_PAIR = ["answer", "track"]


def matched(answered: pl.DataFrame, machine: pl.DataFrame) -> pl.DataFrame:
    """One to one: `own` and `theirs` are rows of the two tables, with their `answer` and `track`.

    Objects that pass each other overlap for a moment, so a box that has moved counts only where
    its track follows the person's over most of the frames that they share.
    """
    answered, machine = answered.with_row_index("own"), machine.with_row_index("theirs")
    theirs = machine.select("theirs", "frame", "track", "class", *CORNERS)
    found, shared = [], []
    for part in answered.drop("box3d").iter_slices(_BOXES_AT_ONCE):
        pairs = part.join(theirs, on="frame")
        shared.append(pairs.group_by(_PAIR).len("shared"))
        found.append(_close(pairs))
    counts = pl.concat(shared).group_by(_PAIR).sum()
    follows = pl.len().over(_PAIR) * 2 > pl.col("shared")
    pairs = (
        pl.concat(found)
        .join(counts, on=_PAIR, how="left")
        .filter(pl.col("unmoved") | pl.col("track").is_null() | follows)
        .sort("overlap", "own", "theirs", descending=True)
        .select("own", "theirs", *_PAIR)
    )
    taken = _one_to_one(pairs)
    # Boxes that no frame shows are guesses, or empty, so their tracks have to speak for them.
    unseen = (
        answered.drop_nulls("was_class")
        .select("own", "answer", "frame")
        .join(main_tracks(taken), on="answer")
        .join(machine.filter(~pl.col("observed")), on=["frame", "track"])
        .select(taken.columns)
    )
    return _one_to_one(pl.concat([taken, unseen]))


def main_tracks(pairs: pl.DataFrame) -> pl.DataFrame:
    """For each `answer`, the run's `track` that it has most boxes of."""
    counts = pairs.drop_nulls("track").group_by(_PAIR).len()
    ranked = counts.sort("len", "track", descending=[True, False])
    return ranked.unique("answer", keep="first").select(_PAIR)


def _close(pairs: pl.DataFrame) -> pl.DataFrame:
    boxes = corners(pairs.select(**{name: f"{name}_right" for name in CORNERS}))
    on_anchor = paired_iou(np.nan_to_num(anchors(pairs)), boxes)
    overlap, named, right = pl.col("overlap"), pl.col("class_right"), pl.col("right")
    same_class = named.eq_missing(pl.col("was_class")) | (named == pl.col("class"))
    least = pl.when(right.eq_missing(False)).then(REJECTED_IOU).otherwise(SAME_OBJECT_IOU)
    return (
        pairs.with_columns(
            # The anchor wins a tie with a box that was moved onto a neighbour.
            overlap=np.maximum(on_anchor, _UNMOVED * paired_iou(corners(pairs), boxes)),
            unmoved=on_anchor > _UNMOVED,
        )
        .filter((same_class & (overlap >= least)) | (right & (overlap >= REJECTED_IOU)))
        .select("own", "theirs", *_PAIR, "overlap", "unmoved")
    )


def _one_to_one(pairs: pl.DataFrame) -> pl.DataFrame:
    """Greedily, in the order given."""
    taken = [pairs.clear()]
    while pairs.height:
        best = pairs.filter(pl.col("own", "theirs").is_first_distinct().pipe(pl.all_horizontal))
        taken.append(best)
        for side in ("own", "theirs"):
            pairs = pairs.filter(~pl.col(side).is_in(best[side].implode()))
    return pl.concat(taken)
