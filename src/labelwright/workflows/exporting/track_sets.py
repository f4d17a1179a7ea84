"""What tracks mean to an export: whole objects to a track format, and to a detector, less."""

from dataclasses import replace

import polars as pl

from labelwright.core.batch import Batch, positions
from labelwright.core.boxes import CORNERS, corners, paired_iou
from labelwright.core.dataset import BoxDataset
from labelwright.core.evidence import ANSWERED
from labelwright.methods.merging import SAME_OBJECT_IOU
from labelwright.store.datasets import StoredDataset
from labelwright.store.runs import Run

UNOBSERVED = pl.col("observed").eq_missing(False)


def named_in(run: Run | None, relation: str, stored: list[StoredDataset]) -> list[StoredDataset]:
    """The datasets of raw detections that the run's tracks `replaces` or `outranks`."""
    digests = run.manifest.get("tracking", {}).get(relation, {}) if run else {}
    return [entry for entry in stored if digests.get(entry.record.name) == entry.record.digest]


def tracked_frames(run: Run | None) -> pl.Series:
    """The items that the tracker labelled, whether or not a detector examined them."""
    if not (run and "tracking" in run.manifest):
        return pl.Series("item", [], pl.String)
    looks = run.scan("looks").filter(source="tracker", status=ANSWERED)
    return looks.select("item").collect()["item"]


def as_unknown(boxes: pl.DataFrame, notes: list[str]) -> pl.DataFrame:
    """A box that its frame doesn't show teaches a detector to invent, or its absence to miss."""
    if not (count := boxes.select(UNOBSERVED.sum()).item()):
        return boxes
    notes.append(f"Boxes that only other frames of their track support, made unknown: {count}.")
    has_area = (pl.col("x2") > pl.col("x1")) & (pl.col("y2") > pl.col("y1"))
    return boxes.filter(has_area | ~UNOBSERVED).with_columns(ignore=pl.col("ignore") | UNOBSERVED)


def in_their_tracks(boxes: pl.DataFrame, batches: list[Batch], items: pl.Series) -> pl.DataFrame:
    """A person's box on one frame takes the track of the box that it displaced.

    A region that they ignore, where the track's box was unobserved, becomes that box again.
    """
    for number, batch in enumerate(batches):
        loose = pl.col("track").is_null() & (pl.col("batch") < number)
        if (
            batch.boxes["track"].null_count() == batch.boxes.height
            or boxes.filter(loose).is_empty()
        ):
            continue
        image = positions(batch.items, items)[batch.boxes["image"].to_numpy()]
        donors = batch.boxes.with_columns(image=pl.Series(image, dtype=pl.Int32)).filter("keep")
        donors = donors.join(boxes.filter(batch=number), on=["image", "track"], how="anti")
        boxes = boxes.with_row_index("row")
        pairs = donors.select("image", "class", "track", *CORNERS, unseen=UNOBSERVED).join(
            boxes.filter(loose).select("row", "image", "class", "ignore", *CORNERS),
            on=["image", "class"],
        )
        pairs = pairs.filter(pl.col("unseen") | ~pl.col("ignore"))
        theirs = pairs.select(**{name: f"{name}_right" for name in CORNERS})
        heirs = (
            pairs.with_columns(overlap=paired_iou(corners(pairs), corners(theirs)))
            .filter(pl.col("overlap") >= SAME_OBJECT_IOU, pl.col("track").is_not_null())
            .sort("overlap", "row", descending=True)
            .unique("row", keep="first", maintain_order=True)
            .unique(["image", "track"], keep="first")
        )
        heirs = heirs.select(
            *("row", "track"),
            batch=pl.lit(number, pl.Int32),
            observed=pl.when("ignore").then(False),
            ignore=False,
        )
        boxes = boxes.update(heirs, on="row").drop("row")
    return boxes


def with_distinct_tracks(boxes: pl.DataFrame, sequences: pl.Series) -> pl.DataFrame:
    """Batches number their tracks alike, so in each sequence a later one's follow an earlier's."""
    if boxes.filter(pl.col("track").is_not_null())["batch"].n_unique() < 2:
        return boxes
    keys = ["sequence", "batch"]
    boxes = boxes.with_columns(sequence=sequences.gather(boxes["image"]))
    used = boxes.group_by(keys).agg(count=(pl.col("track").max() + 1).fill_null(0)).sort(keys)
    starts = used.select(
        *keys, start=(pl.col("count").cum_sum() - pl.col("count")).over("sequence")
    )
    boxes = boxes.join(starts, on=keys, how="left", maintain_order="left")
    return boxes.with_columns(pl.col("track") + pl.col("start")).drop("sequence", "start")


def on_every_frame(
    dataset: BoxDataset, items: pl.Series, frames: pl.DataFrame
) -> tuple[BoxDataset, pl.Series]:
    """Identical frames are one item, which a track format has to list each time."""
    frames = frames.with_columns(row=positions(frames["item"], items)).filter(pl.col("row") >= 0)
    if frames.height <= len(items):
        return dataset, items
    repeated = dataset.take(frames["row"].to_list())
    images = repeated.images.with_columns(frames["sequence", "frame"])
    return replace(repeated, images=images), frames["item"]
