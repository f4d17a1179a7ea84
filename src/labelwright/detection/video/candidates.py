"""What the tracker adds to a run: its findings, and the candidates and evidence made of them."""

from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np
import polars as pl

from labelwright.core import geometry
from labelwright.core.arrays import Ints
from labelwright.core.boxes import CORNERS, corner_columns
from labelwright.core.evidence import ABSTAINED, ANSWERED, CLAIMS, LOOKS
from labelwright.core.labels import LABELS
from labelwright.core.tables import conformed, table
from labelwright.detection.video.detections import Detected, timeline
from labelwright.methods.checks import NOT_SEGMENTED
from labelwright.methods.lidar.geometry import solid_column
from labelwright.methods.tracking.clips import Clip, Tracks
from labelwright.methods.tracking.runs import bounds, ranges
from labelwright.methods.tracking.scores import strengths

TRACKER = "tracker"
# A detection in no track has at most these log-odds.
_STRAY = -1.0
# A box that its own frame doesn't show has this share of its track's log-odds.
_UNOBSERVED = 0.5
_LEAST_SHARE = 0.01
_ROWS_AT_ONCE = 100_000
# What a frame says of its own box, which no other frame can overrule.
_FLAGS = (
    *("outlined", "mask_disagrees", "refiner_failed", "cut_by_tile", "part_of_one", "several"),
    *("verifier_disagrees", "verifier_failed", "verifier_other_class", "check_fails"),
)
_FROM_THE_FRAME = pl.Schema(
    {
        **{name: LABELS[name] for name in ("item", "claim", "alternatives", "verifier_claim")},
        **geometry.schema(of_track=False),
        **dict.fromkeys(_FLAGS, pl.Boolean()),
    }
)


def tracked_candidates(
    found: pl.DataFrame,
    per_frame: pl.DataFrame,
    thresholds: Mapping[str, float],
    required: Collection[str],
) -> pl.DataFrame:
    """Candidates from `findings` with their `item`, and the models' candidates on those items.

    A box takes its track's score, on the scale of its class's threshold. Per-frame candidates that
    the tracker was not given stay as they are.
    """
    own = conformed(per_frame, _FROM_THE_FRAME).with_columns(imported=False)
    unsegmented = NOT_SEGMENTED & ("boundary" in required)
    keys = ["item", "claim", "imported"]
    threshold = pl.col("class").replace_strict(thresholds, return_dtype=pl.Float32)
    odds = pl.col("odds").exp() * threshold.clip(1e-3) / (1 - threshold).clip(1e-3)
    rows = found.join(own.with_columns(not_outlined=unsegmented), on=keys, how="left").with_columns(
        pl.col("alternatives").fill_null([]),
        score=(odds / (1 + odds)).cast(pl.Float32),
        name="class",
    )
    # An imported detection brings its own optional columns, and a model's has its frame's.
    for name in set(geometry.names(of_track=False)).intersection(found.columns):
        rows = rows.with_columns(pl.coalesce(name, f"{name}_right")).drop(f"{name}_right")
    given = found.filter(~pl.col("imported"))
    untouched = per_frame.join(given, on=["item", "claim"], how="anti")
    return (
        pl.concat([rows.drop("odds", "alone", "place", "frame"), untouched], how="diagonal")
        .sort("item", "score", "track", "claim", descending=[False, True, False, False])
        .with_columns(label=pl.int_range(pl.len(), dtype=pl.Int32).over("item"))
    )


def tracker_claims(candidates: pl.DataFrame) -> pl.DataFrame:
    """The tracker's claim on each box of a track, `about` the detection that it started from."""
    claims = candidates.filter(pl.col("track").is_not_null()).select(
        *("item", "class", "score", *CORNERS),
        *geometry.names(claimed=True, of_track=True),
        claim="label",
        about="claim",
    )
    return _whole_image_claims(claims, TRACKER)


def tracker_looks(models: Detected | None, imports: Sequence[Detected]) -> pl.DataFrame:
    """The tracker's look at each frame of a sequence.

    It is never exhaustive, as the tracker finds only what some frame's detections show.
    """
    sources = [*imports, models] if models else imports
    imported = [name for one in imports for name in one.classes]
    classes = _list_of([*(models.classes if models else ()), *imported])
    if models and imports:
        # A frame that has no image lies beyond what the models' tracks can reach.
        has_image = pl.col("frame").is_in(models.frames["frame"].implode())
        classes = pl.when(has_image).then(classes).otherwise(_list_of(imported))
    unseen = pl.when("examined").then(pl.lit("")).otherwise(pl.lit(", which no model examined"))
    reason = pl.concat_str(pl.format("frame {} of ", "frame"), pl.lit(sources[0].sequence), unseen)
    columns = timeline(sources).select("item", reason=reason, classes=classes).to_dict()
    rest = {"source": TRACKER, "status": ANSWERED, "views": [], "exhaustive": False}
    return table(LOOKS, columns, rest)


def _list_of(classes: Sequence[str]) -> pl.Expr:
    return pl.lit(list(dict.fromkeys(classes)), LOOKS["classes"])


def dataset_evidence(
    source: str, detected: Detected, places: pl.Series
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A dataset's looks and claims on these frames of its sequence."""
    frames = detected.frames[places].filter("examined")
    in_full = pl.col("in_full")
    columns = frames.select(
        "item",
        status=pl.when(in_full).then(pl.lit(ANSWERED)).otherwise(pl.lit(ABSTAINED)),
        reason=pl.when(in_full).then(pl.lit("added")).otherwise(pl.lit("added, but incomplete")),
        exhaustive=in_full,
    )
    rest = {"source": source, "classes": detected.classes, "views": []}
    looks = table(LOOKS, columns.to_dict(), rest)
    near = detected.boxes.filter(
        pl.col("frame").is_between(frames["frame"].min() or 0, frames["frame"].max() or 0)
    )
    claims = near.join(frames, on="frame").with_columns(score="detector_score")
    return looks, _whole_image_claims(claims, source)


def _whole_image_claims(claims: pl.DataFrame, source: str) -> pl.DataFrame:
    rest = {"source": pl.lit(source), "view": pl.lit(0, pl.Int16), "cut": pl.lit(False)}
    return conformed(claims.with_columns(**rest), CLAIMS)


def findings(detected: Detected, clip: Clip, tracks: Tracks, rival: float) -> pl.DataFrame:
    """A row for each box of a track and each detection in none, in order of frame.

    `claim` is the detection behind it, `alone` that detection's log-odds, `odds` the row's, and
    `keep` the best guess. Each other Boolean but `observed` and `imported` is a reason.
    Tracks count from 1, the kept ones first.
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
    carried = ["claim", "detector_score", "alone", "imported"]
    carried += geometry.filled(own, geometry.names(of_track=False))
    detections = own.select(*carried, named="class", shown="observed")
    detections = detections[pl.Series(behind).replace(-1, None)]
    boxes = pl.concat(
        [boxes, detections, _of_tracks(tracks, detected.classes, rival)[tracks.tracks]],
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
        imported=pl.col("imported").fill_null(pl.col("imported").any().over("track")),
        outvoted=pl.col("named") != pl.col("class"),
    ).drop("looked", "named")
    loose = own[strays].select(
        *("frame", "class", "box3d", *CORNERS, *carried),
        classes=pl.concat_list("class"),
        probabilities=pl.concat_list(pl.repeat(1, pl.len(), dtype=pl.Float32)),
        odds=alone.clip(upper_bound=_STRAY),
        in_no_track=alone.is_not_null(),
        likely_alone=alone >= 0,
    )
    rows = pl.concat([boxes, loose], how="diagonal")
    flags = pl.col(pl.Boolean).exclude(geometry.names()).fill_null(False)
    return rows.with_columns(flags).sort("frame", maintain_order=True)


def _of_tracks(tracks: Tracks, classes: list[str], rival: float) -> pl.DataFrame:
    verdicts, shares = tracks.verdicts, tracks.shares.astype(np.float32)
    ids = np.empty(len(shares), np.int32)
    ids[np.argsort(~verdicts.keep, kind="stable")] = 1 + np.arange(len(shares))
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
        """The findings on these frames, each with its `item`."""
        owners, rows = ranges(*self._spans(frames))
        return self._found[rows].with_columns(frames["item"].gather(owners))

    def in_shards(self, frames: pl.DataFrame) -> Iterator[pl.DataFrame]:
        """These frames, in shards that hold a bounded number of findings."""
        starts, ends = self._spans(frames)
        for first, last in zip(*bounds(np.cumsum(ends - starts) // _ROWS_AT_ONCE), strict=True):
            yield frames[first : last + 1]

    def _spans(self, frames: pl.DataFrame) -> tuple[Ints, Ints]:
        places = frames["place"].cast(pl.Int64).to_numpy()
        return np.searchsorted(self._places, places), np.searchsorted(self._places, places + 1)
