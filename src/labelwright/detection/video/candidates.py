"""What the tracker adds to a run: candidates in place of the per-frame ones, looks and claims."""

from collections.abc import Collection, Mapping

import polars as pl

from labelwright.core.boxes import CORNERS
from labelwright.core.evidence import ABSTAINED, ANSWERED, CLAIMS, LOOKS
from labelwright.core.labels import LABELS
from labelwright.core.tables import conformed, table
from labelwright.detection.video.detections import Detected
from labelwright.methods.checks import NOT_SEGMENTED

TRACKER = "tracker"
# What a frame says of its own box, which no other frame can overrule.
_FLAGS = (
    *("outlined", "mask_disagrees", "refiner_failed", "cut_by_tile", "part_of_one", "several"),
    *("verifier_disagrees", "verifier_failed", "verifier_other_class", "check_fails"),
)
_FROM_THE_FRAME = pl.Schema(
    {
        **{name: LABELS[name] for name in ("item", "claim", "alternatives", "verifier_claim")},
        **{name: LABELS[name] for name in ("mask", "text")},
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
    given = found.filter(~pl.col("imported"))
    untouched = per_frame.join(given, on=["item", "claim"], how="anti")
    return (
        pl.concat([rows.drop("odds", "place", "frame"), untouched], how="diagonal")
        .sort("item", "score", "track", "claim", descending=[False, True, False, False])
        .with_columns(label=pl.int_range(pl.len(), dtype=pl.Int32).over("item"))
    )


def tracker_claims(candidates: pl.DataFrame) -> pl.DataFrame:
    """The tracker's claim on each box of a track, `about` the detection that it started from."""
    claims = candidates.filter(pl.col("track").is_not_null()).select(
        *("item", "class", "score", *CORNERS, "track", "box3d"), claim="label", about="claim"
    )
    return _whole_view_claims(claims, TRACKER)


def tracker_looks(detected: Detected) -> pl.DataFrame:
    """A look at each frame. Never exhaustive: it finds only what some frame's detections show."""
    unseen = pl.when("examined").then(pl.lit("")).otherwise(pl.lit(", which no model examined"))
    reason = pl.concat_str(pl.format("frame {} of ", "frame"), pl.lit(detected.sequence), unseen)
    rest = {"source": TRACKER, "classes": detected.classes, "status": ANSWERED, "views": []}
    columns = detected.frames.select("item", reason=reason).to_dict()
    return table(LOOKS, columns, {**rest, "exhaustive": False})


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
    return looks, _whole_view_claims(claims, source)


def _whole_view_claims(claims: pl.DataFrame, source: str) -> pl.DataFrame:
    rest = {"source": pl.lit(source), "view": pl.lit(0, pl.Int16), "cut": pl.lit(False)}
    return conformed(claims.with_columns(**rest), CLAIMS)
