"""What the tracker, and a dataset that stands in for a detector, say they examined."""

import polars as pl

from labelwright.core.evidence import ABSTAINED, ANSWERED, LOOKS
from labelwright.core.tables import table
from labelwright.workflows.sequences.deciding import TRACKER, whole_view_claims
from labelwright.workflows.sequences.detections import Detected


def tracker_looks(detected: Detected) -> pl.DataFrame:
    """Never exhaustive: the tracker finds only what some frame's detections show."""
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
    return looks, whole_view_claims(near.join(frames, on="frame"), source)
