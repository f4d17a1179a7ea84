"""Find a machine's boxes again in people's tracks, by where they are and never by a track's id."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from labelwright.annotations.track_paths import ANCHORS, PATH, anchors
from labelwright.core.arrays import Floats
from labelwright.core.boxes import CORNERS, corners, paired_iou
from labelwright.methods.matching import greedy
from labelwright.methods.merging import SAME_OBJECT_IOU
from labelwright.methods.overlay import REJECTED_IOU

_BOXES_AT_ONCE = 20_000
# This close to its anchor, it is the box that the person saw, whatever its track now does.
_UNMOVED = 0.95
# This much overlap is a loose box of the same object, if nothing else explains the box.
_LOOSE_IOU = 0.25
# A track that stays on another for this many seconds and frames is not merely passing it.
_FOLLOWING_SECONDS, _FOLLOWING_FRAMES = 1.0, 3
_PAIR = ["answer", "track"]
_MATCH = ["own", "theirs", *_PAIR]
_IS_CLOSE = pl.col("overlap") >= SAME_OBJECT_IOU


def matched(answered: pl.DataFrame, machine: pl.DataFrame, rate: float) -> pl.DataFrame:
    """The machine's boxes that people's tracks stand in for, with their `answer` and `track`.

    `own` and `theirs` are rows of the two tables, each at most once. `own` is null for a second
    box on the same object, and for a box on a frame that the answer skips.
    """
    answered, machine = answered.with_row_index("own"), machine.with_row_index("theirs")
    pairs = _candidates(answered, machine, rate)
    right, same_class, follows = pl.col("right"), pl.col("same_class"), pl.col("follows")
    # Without a record of the objects around a box, only a close match is safe.
    knows_others, trackless = pl.col("knows_others"), pl.col("track").is_null()
    stays = follows | (trackless & knows_others)
    lingers = (right | knows_others) & pl.col("observed") & (pl.col("votes") > _FOLLOWING_FRAMES)
    sure = (
        pl.col("unmoved")
        | (same_class & _IS_CLOSE & (stays | lingers))
        | (same_class & _IS_CLOSE & trackless & right)
        | ((pl.col("overlap") >= REJECTED_IOU) & ((same_class & trackless) | (right & stays)))
    )
    rivals = pl.concat([pairs.filter(sure), _neighbours(answered, machine)], how="diagonal")
    ranked = rivals.sort("overlap", "votes", "own", "theirs", descending=True, nulls_last=True)
    rest = pairs.filter(same_class, stays).sort("overlap", "own", "theirs", descending=True)
    taken = _one_to_one(pl.concat([ranked.select(_MATCH), rest.select(_MATCH)]))
    # Boxes that no frame shows are guesses, or empty, so their tracks have to speak for them.
    unseen = (
        answered.drop_nulls("was_class")
        .select("own", "answer", "frame")
        .join(main_tracks(taken), on="answer")
        .join(machine.filter(~pl.col("observed")), on=["frame", "track"])
    )
    taken = _one_to_one(pl.concat([taken, unseen.select(_MATCH)]))
    doubles = pairs.filter(
        same_class, _IS_CLOSE, stays | (lingers & right), knows_others, "keep", right.is_not_null()
    ).sort("overlap", "own", descending=True)
    extra = pl.concat([doubles.select(_MATCH[1:]), _between(taken, answered, machine)])
    found = pl.concat([taken, extra], how="diagonal")
    return found.unique("theirs", keep="first", maintain_order=True).drop_nulls("answer")


def main_tracks(pairs: pl.DataFrame) -> pl.DataFrame:
    """For each `answer`, the machine's `track` that it has most boxes of."""
    counts = pairs.drop_nulls(_PAIR).group_by(_PAIR).len()
    ranked = counts.sort("len", "track", descending=[True, False])
    return ranked.unique("answer", keep="first").select(_PAIR)


def with_neighbours(changed: pl.DataFrame, others: pl.DataFrame) -> pl.DataFrame:
    """Edited tracks, each box with the `neighbours` among `others` that overlap it.

    The person saw those as other objects, so no later match may take them for this one. A track
    that the person drew or joined over is the same object, and is no neighbour.
    """
    rows = changed.with_row_index("own").with_columns(answer="track")
    pairs = _candidates(rows, others.with_row_index("theirs"), np.inf)
    drawn_over = pl.col("was_class").is_null() & pl.col("follows") & pl.col("same_class")
    pairs = pairs.filter(~drawn_over)
    boxes = pairs.select("own").with_columns(neighbours=corners(others[pairs["theirs"]]))
    lists = boxes.group_by("own").agg("neighbours").cast({"neighbours": PATH["neighbours"]})
    found = rows.select("own").join(lists, on="own", how="left", maintain_order="left")
    return changed.with_columns(found["neighbours"].fill_null(pl.lit([], PATH["neighbours"])))


def _candidates(answered: pl.DataFrame, machine: pl.DataFrame, rate: float) -> pl.DataFrame:
    """The pairs that overlap at all, and whether the machine's track `follows` the person's.

    Objects that pass each other overlap only for a moment.
    """
    own = answered.select(
        *("own", "answer", "frame", "class", "was_class", "right", "observed", *CORNERS, *ANCHORS),
        knows_others=pl.col("neighbours").is_not_null(),
    )
    theirs = machine.select("theirs", "frame", "track", "class", "keep", *CORNERS)
    found, shared = [], []
    for pairs in _on_same_frames(own, theirs):
        shared.append(pairs.group_by(_PAIR).len("shared"))
        on_anchor = paired_iou(np.nan_to_num(anchors(pairs)), _right_corners(pairs))
        pairs = pairs.with_columns(
            # The anchor wins a tie with a box that was moved onto a neighbour.
            overlap=np.maximum(on_anchor, _UNMOVED * pairs["overlap"].to_numpy()),
            on_anchor=on_anchor,
        )
        found.append(pairs.filter(pl.col("overlap") >= _LOOSE_IOU).drop("^.*[xy][12].*$"))
    named, votes = pl.col("class_right"), pl.col("votes")
    same_class = named.eq_missing(pl.col("was_class")) | (named == pl.col("class"))
    # An unbroken stretch, so that two brief meetings don't add up to one long one.
    stretch = [*_PAIR, (~_IS_CLOSE | (pl.col("own").diff() != 1)).cum_sum()]
    close_frames = pl.when(_IS_CLOSE).then("frame")
    lasts = (close_frames.max() - close_frames.min() >= _FOLLOWING_SECONDS * rate) & (
        _IS_CLOSE.sum() >= _FOLLOWING_FRAMES
    )
    return (
        pl.concat(found)
        .join(pl.concat(shared).group_by(_PAIR).sum(), on=_PAIR, how="left")
        .sort(*_PAIR, "own")
        .with_columns(
            votes=_IS_CLOSE.sum().over(_PAIR),
            lasts=lasts.over(stretch).fill_null(False),
            same_class=same_class,
            unmoved=(pl.col("on_anchor") > _UNMOVED) & (same_class | pl.col("right")),
        )
        .with_columns(
            follows=pl.col("track").is_not_null()
            & ((votes * 2 > pl.col("shared")) | pl.col("lasts").any().over(_PAIR))
        )
    )


def _neighbours(answered: pl.DataFrame, machine: pl.DataFrame) -> pl.DataFrame:
    """Matches for the objects that people left alone, with no `answer`. Each keeps one box."""
    boxes = answered.select("frame", "answer", "neighbours").explode("neighbours").drop_nulls()
    boxes = boxes.select(
        "frame",
        "answer",
        **{name: pl.col("neighbours").arr.get(at) for at, name in enumerate(CORNERS)},
    ).with_row_index("own", answered.height)
    # A later answer at that place either judged the object, or lists it again.
    is_later = pl.col("answer_right") > pl.col("answer")
    stale = _close(boxes, answered.select("frame", "answer", *CORNERS)).filter(is_later)
    boxes = boxes.join(stale, on="own", how="anti").sort("own")
    boxes = boxes.unique(["frame", *CORNERS], keep="first")
    found = _close(boxes, machine.filter("keep").select("theirs", "frame", *CORNERS))
    return found.select("own", "theirs", "overlap")


def _between(taken: pl.DataFrame, answered: pl.DataFrame, machine: pl.DataFrame) -> pl.DataFrame:
    """The boxes of a track between two that one answer has, where it can't be shown to differ."""
    answer = pl.col("answer")
    before, after = (fill.over("track") for fill in (answer.forward_fill(), answer.backward_fill()))
    inside = (
        machine.select("theirs", "frame", "track", "observed")
        .join(taken.select("track").unique(), on="track", how="semi")
        .join(taken.select("theirs", "answer"), on="theirs", how="left")
        .sort("track", "frame")
        .with_columns(answer=pl.when(answer.is_null() & (before == after)).then(before))
        .drop_nulls("answer")
        .join(answered.select("answer", "frame", "own"), on=["answer", "frame"], how="left")
    )
    return inside.filter(pl.col("own").is_null() | ~pl.col("observed")).select(_MATCH[1:])


def _on_same_frames(own: pl.DataFrame, theirs: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """Every pair of boxes on one frame, with their `overlap`, a shard at a time."""
    for start in range(0, max(own.height, 1), _BOXES_AT_ONCE):
        pairs = own.slice(start, _BOXES_AT_ONCE).join(theirs, on="frame")
        yield pairs.with_columns(overlap=paired_iou(corners(pairs), _right_corners(pairs)))


def _close(own: pl.DataFrame, theirs: pl.DataFrame) -> pl.DataFrame:
    return pl.concat(pairs.filter(_IS_CLOSE) for pairs in _on_same_frames(own, theirs))


def _right_corners(pairs: pl.DataFrame) -> Floats:
    return corners(pairs.select(**{name: f"{name}_right" for name in CORNERS}))


def _one_to_one(pairs: pl.DataFrame) -> pl.DataFrame:
    """The pairs that a greedy matching takes, in the order given."""
    return pairs.filter(greedy(pairs["own"].to_numpy(), pairs["theirs"].to_numpy()))
