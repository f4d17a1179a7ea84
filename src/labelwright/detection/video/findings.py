"""A sequence's tracks as one row a label, with what hindsight found of each."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from labelwright.core.arrays import Ints
from labelwright.core.boxes import CORNERS, corner_columns
from labelwright.detection.video.detections import Detected
from labelwright.methods.lidar.geometry import solid_column
from labelwright.methods.tracking.clips import Clip, Tracks
from labelwright.methods.tracking.runs import bounds, ranges
from labelwright.methods.tracking.scores import strengths

# A detection in no track has at most these log-odds.
_STRAY = -1.0
# A box that its own frame doesn't show has this share of its track's log-odds.
_UNOBSERVED = 0.5
_LEAST_SHARE = 0.01
_ROWS_AT_ONCE = 100_000


def findings(
    detected: Detected, clip: Clip, tracks: Tracks, rival: float, first_id: int = 1
) -> pl.DataFrame:
    """A row for each box of a track and each detection in none, in order of frame.

    `claim` is the detection behind it, `odds` are log-odds, and `keep` is the best guess. Each
    other Boolean but `observed` is a reason. Tracks count from `first_id`, the kept ones first.
    """
    behind, verdicts = tracks.detections, tracks.verdicts
    in_track = np.full(len(clip.frames), -1)
    in_track[behind[behind >= 0]] = tracks.tracks[behind >= 0]
    strays = np.flatnonzero(in_track < 0)
    in_track[strays] = len(verdicts.scores) + np.arange(len(strays))
    own = detected.boxes.with_columns(
        alone=strengths(clip.scores, in_track, clip.threshold).astype(np.float32)
    )
    boxes = pl.DataFrame(
        {
            "frame": tracks.frames.astype(np.int32),
            **corner_columns(np.nan_to_num(tracks.boxes)),
            "observed": tracks.observed & ~np.isnan(tracks.boxes[:, 0]),
            "looked": clip.examined[np.searchsorted(clip.timeline, tracks.frames)],
        }
    )
    if tracks.box3d is not None:
        boxes = boxes.with_columns(box3d=solid_column(tracks.box3d))
    detections = own.select("claim", "alone", "detector_score", named="class", shown="observed")
    detections = detections[pl.Series(behind).replace(-1, None)]
    boxes = pl.concat(
        [boxes, detections, _of_tracks(tracks, detected.classes, rival, first_id)[tracks.tracks]],
        how="horizontal",
    )
    # An added box may itself say that its frame doesn't show it.
    boxes = boxes.with_columns(pl.col("observed") & pl.col("shown").fill_null(True)).drop("shown")
    keep, observed, alone = pl.col("keep"), pl.col("observed"), pl.col("alone")
    boxes = boxes.with_columns(
        odds=pl.when(keep & ~observed).then(_UNOBSERVED * pl.col("odds")).otherwise("odds"),
        faint_track=~keep & ~pl.col("flicker"),
        unobserved=keep & ~observed & pl.col("looked"),
        between_key_frames=~pl.col("looked"),
        weak_alone=keep & observed & (alone < 0),
        likely_alone=~keep & (alone >= 0),
        outvoted=pl.col("named") != pl.col("class"),
    ).drop("looked", "named", "alone")
    loose = own[strays].select(
        *("frame", "claim", "class", "detector_score", "box3d", *CORNERS),
        classes=pl.concat_list("class"),
        probabilities=pl.concat_list(pl.repeat(1, pl.len(), dtype=pl.Float32)),
        odds=alone.clip(upper_bound=_STRAY),
        in_no_track=alone.is_not_null(),
        likely_alone=alone >= 0,
    )
    rows = pl.concat([boxes, loose], how="diagonal")
    flags = pl.col(pl.Boolean).exclude("observed").fill_null(False)
    return rows.with_columns(flags).sort("frame", maintain_order=True)


def _of_tracks(tracks: Tracks, classes: list[str], rival: float, first_id: int) -> pl.DataFrame:
    verdicts, shares = tracks.verdicts, tracks.shares.astype(np.float32)
    ids = np.empty(len(shares), np.int32)
    ids[np.argsort(~verdicts.keep, kind="stable")] = first_id + np.arange(len(shares))
    scores = verdicts.scores.clip(1e-6, 1 - 1e-6)
    voter, voted = np.nonzero(
        shares >= np.minimum(_LEAST_SHARE, shares.max(axis=1, initial=0))[:, None]
    )
    votes = (
        pl.DataFrame({"voter": voter, "share": shares[voter, voted]})
        .with_columns(name=pl.Series(classes, dtype=pl.String).gather(voted))
        .sort("voter", "share", descending=[False, True], maintain_order=True)
        .group_by("voter", maintain_order=True)
        .agg(classes="name", probabilities="share")
    )
    share = pl.col("probabilities").list
    return votes.drop("voter").with_columns(
        pl.col("classes").list.first().alias("class"),
        classes_compete=share.get(1, null_on_oob=True) >= rival * share.first(),
        track=ids,
        odds=np.log(scores / (1 - scores)).astype(np.float32),
        keep=verdicts.keep,
        flicker=verdicts.flicker,
    )


class ByFrame:
    """Findings in order of `place`, so that a frame's are a slice."""

    def __init__(self, found: pl.DataFrame) -> None:
        self._found, self._places = found, found["place"].to_numpy()

    def on(self, frames: pl.DataFrame) -> pl.DataFrame:
        owners, rows = ranges(*self._spans(frames))
        return self._found[rows].with_columns(frames["item"].gather(owners))

    def in_shards(self, frames: pl.DataFrame) -> Iterator[pl.DataFrame]:
        starts, ends = self._spans(frames)
        for first, last in zip(*bounds(np.cumsum(ends - starts) // _ROWS_AT_ONCE), strict=True):
            yield frames[first : last + 1]

    def _spans(self, frames: pl.DataFrame) -> tuple[Ints, Ints]:
        places = frames["place"].cast(pl.Int64).to_numpy()
        return np.searchsorted(self._places, places), np.searchsorted(self._places, places + 1)
