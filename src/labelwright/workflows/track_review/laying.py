"""People's tracks in the shapes that other verbs use.

They are put inside the run's own batch, box for box. A batch laid over it would displace whatever
overlaps its boxes, and a track says nothing of the objects that pass it.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from labelwright.core.batch import BATCH_BOXES, PARTIAL, Batch, positions
from labelwright.core.boxes import CORNERS
from labelwright.core.labels import UNRESOLVED
from labelwright.core.tables import conformed
from labelwright.store.runs import Run
from labelwright.store.workspace import Workspace
from labelwright.workflows.batches import Translate
from labelwright.workflows.track_review.reel import IS_OPEN, Reel, answered_reels

_SAME_ROW = ["image", "track", *CORNERS]


def with_settled_tracks(
    batch: Batch, reels: Sequence[Reel], translate: Translate, *, whole: bool
) -> Batch:
    """A run's batch as people left its tracks. `whole` keeps unobserved boxes as objects."""
    if not reels:
        return batch
    own = pl.concat(_answered(reel) for reel in reels)
    own = own.with_columns(image=pl.Series(positions(own["item"], batch.items), dtype=pl.Int32))
    own = own.filter(pl.col("image") >= 0).with_row_index("row")
    spoken = own.drop_nulls("label").select(
        "row", "image", **{c: f"run_{c}" for c in _SAME_ROW[1:]}
    )
    boxes = batch.boxes.join(
        spoken, on=_SAME_ROW, how="left", nulls_equal=True, maintain_order="left"
    )
    regrouped = own.filter(IS_OPEN).select("row", "track").join(boxes.drop("track"), on="row")

    names = {name: to[0] for name in own["class"].unique() if (to := translate(name))}
    unmoved = pl.all_horizontal(pl.col(corner) == pl.col(f"run_{corner}") for corner in CORNERS)
    hidden = ~pl.col("observed") & (not whole)
    confirmed = (
        own.filter(pl.col("right"), pl.col("class").is_in(list(names)))
        .join(boxes.select("row", "mask", "text").drop_nulls("row"), on="row", how="left")
        .with_columns(
            pl.col("class").replace(names),
            mask=pl.when(unmoved).then("mask"),
            state=pl.when(hidden).then(pl.lit(UNRESOLVED)),
            ignore=hidden,
            weight=pl.lit(1, BATCH_BOXES["weight"]),
            keep=True,
            contested=False,
        )
    )
    parts = (boxes.filter(pl.col("row").is_null()), regrouped, confirmed)
    coverage, seen = batch.coverage.copy(), confirmed.filter(~pl.col("ignore"))
    np.maximum.at(coverage, (seen["image"].to_numpy(), batch.columns_of(seen)), PARTIAL)
    answers = [said for reel in reels for said in reel.answers]
    reviewers = sorted({said.reviewer for said in answers})
    return replace(
        batch,
        boxes=pl.concat(conformed(part, BATCH_BOXES) for part in parts),
        coverage=coverage,
        lineage={**batch.lineage, "answered_tracks": len(answers), "reviewers": reviewers},
        notes=[*batch.notes, f"Tracks that are as reviewers left them: {len(answers)}."],
    )


def confirmed_tracks(
    reels: Sequence[Reel], classes: Sequence[str], translate: Translate, *, whole: bool
) -> list[Batch]:
    """People's tracks without the run. No class is boxed in full. One batch, or none."""
    if not reels:
        return []
    own = pl.concat(_answered(reel) for reel in reels)
    items = own.filter(pl.col("right"), pl.col("observed") | whole)["item"].unique().sort()
    coverage = np.zeros((len(items), len(classes)), np.int8)
    empty = Batch("reviewed tracks", "human", classes, items, coverage, BATCH_BOXES.to_frame())
    return [with_settled_tracks(empty, reels, translate, whole=whole)]


def judged_labels(workspace: Workspace, run: Run) -> pl.DataFrame:
    """The run's labels whose track a person has judged. Columns: item, label."""
    none = pl.Schema({"item": pl.String(), "label": pl.Int32()}).to_frame()
    own = (_answered(reel).filter(~IS_OPEN) for reel in answered_reels(workspace, run))
    return pl.concat([none, *(one.select(none.columns).drop_nulls() for one in own)])


def _answered(reel: Reel) -> pl.DataFrame:
    """Its people's rows, each with its `item`, and the `run_` track and box that it displaced."""
    theirs = reel.machine.select("frame", "label", **{f"run_{c}": c for c in _SAME_ROW[1:]})
    own = reel.boxes.drop_nulls("answer").drop("score", "keep").join(reel.frames, on="frame")
    return own.join(theirs, on=["frame", "label"], how="left").sort("frame", "track")
