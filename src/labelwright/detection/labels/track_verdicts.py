"""Training examples from answers on whole tracks: a few boxes from along each one."""

import polars as pl

from labelwright.annotations.track_paths import HAS_AREA
from labelwright.core.boxes import CORNERS, corners, paired_iou
from labelwright.core.class_history import is_removed
from labelwright.core.progress import Progress
from labelwright.core.tables import conformed
from labelwright.detection.labels.answers import VERDICTS
from labelwright.detection.labels.gold_copies import may_train
from labelwright.detection.tracks.answers import TrackAnswers
from labelwright.methods.merging import SAME_OBJECT_IOU
from labelwright.store.workspace import Workspace

# A track's boxes are much alike, so more of them would only outweigh other answers.
_BOXES_A_TRACK = 4


def track_verdicts(workspace: Workspace, progress: Progress) -> pl.DataFrame:
    """Boxes to train on (VERDICTS), from the answers alone and so the same after any run.

    A box that its frame doesn't show is left out, as is one on a gold frame or a copy of it.
    """
    stored = TrackAnswers(workspace)
    found = (_telling(stored.on(workspace, name).boxes) for name in stored.sequences())
    verdicts = pl.concat([VERDICTS.to_frame(), *(conformed(one, VERDICTS) for one in found)])
    removed = list(filter(is_removed, verdicts["class"].unique()))
    verdicts = verdicts.filter(~pl.col("class").is_in(removed)).unique().sort(pl.all())
    items = verdicts["item"].unique()
    allowed = items.filter(may_train(workspace, items, progress))
    return verdicts.filter(pl.col("item").is_in(allowed.implode()))


def _telling(answered: pl.DataFrame) -> pl.DataFrame:
    """Each track's key frames, and some others, evenly spaced."""
    boxes = answered.drop_nulls("right")
    turn = (pl.int_range(pl.len()) * _BOXES_A_TRACK / pl.len() + 0.5).floor()
    shown = boxes.filter("observed", HAS_AREA)
    chosen = shown.filter(pl.col("key") | (turn.diff() > 0).over("answer")).with_row_index()
    # A second box on a confirmed object was rejected as a double, and not for what it shows.
    pairs = chosen.filter(~pl.col("right")).join(boxes.filter("right"), on=["frame", "class"])
    theirs = pairs.select(**{name: f"{name}_right" for name in CORNERS})
    doubles = pairs["index"].filter(paired_iou(corners(pairs), corners(theirs)) >= SAME_OBJECT_IOU)
    return chosen.filter(~pl.col("index").is_in(doubles.implode()))
