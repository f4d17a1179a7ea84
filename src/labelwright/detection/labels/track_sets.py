"""Tracks in an export: their ids, and their unobserved boxes, which only track formats keep."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import polars as pl

from labelwright.core.batch import FULL, UNKNOWN, Batch, positions
from labelwright.core.boxes import CORNERS, corners, paired_iou
from labelwright.core.dataset import BoxDataset
from labelwright.core.evidence import ANSWERED
from labelwright.methods.matching import greedy
from labelwright.methods.merging import SAME_OBJECT_IOU
from labelwright.methods.overlay import Reviewed
from labelwright.store.datasets import StoredDataset
from labelwright.store.items import NAMED
from labelwright.store.runs import Run

UNOBSERVED = pl.col("observed").eq_missing(False)
_COUNTS = pl.Schema({"sequence": pl.String(), "count": pl.Int32()})


@dataclass(frozen=True)
class TrackLayer(Reviewed):
    """The batch of the tracks that people confirmed and rejected."""

    spare_ids: Mapping[str, int] = field(default_factory=dict)
    """By clip, an id above that of every track which people have seen there."""

    @property
    def imageless(self) -> pl.Series:
        """Its labelled frames that are known only by number, and so have no file to keep them."""
        return self.examined.filter(self.examined.str.starts_with(NAMED))

    def alone(self, classes: Sequence[str]) -> Batch:
        """A bottom layer that lets a track format have these tracks with nothing beneath them.

        Such a file lists tracks, and a reviewer's must outlast the detections that it came from.
        """
        items, levels = self.examined, np.where(np.isin(self.classes, classes), FULL, UNKNOWN)
        coverage = np.tile(levels.astype(np.int8), (len(items), 1))
        notes = ["Where no detections are left, only the reviewed tracks are written."]
        covered = self.classes, items, coverage
        return Batch("removed detections", "machine", *covered, self.boxes.clear(), notes=notes)


def is_run(batch: Batch) -> bool:
    """Whether a batch holds the labels of a run."""
    return "run" in batch.lineage


def named_in(
    run: Run | None, relation: Literal["replaces", "outranks"], stored: list[StoredDataset]
) -> list[StoredDataset]:
    """The datasets of raw detections that the run's tracks `replaces` or `outranks`."""
    digests = run.manifest["tracking"][relation] if run and run.is_tracked else {}
    return [entry for entry in stored if digests.get(entry.record.name) == entry.record.digest]


def tracked_frames(run: Run | None) -> pl.Series:
    """The items that the tracker labelled, whether or not a detector examined them."""
    if not (run and run.is_tracked):
        return pl.Series("item", [], pl.String)
    looks = run.scan("looks").filter(source="tracker", status=ANSWERED)
    return looks.select("item").collect()["item"]


def as_unknown(boxes: pl.DataFrame, notes: list[str]) -> pl.DataFrame:
    """The boxes, with the unobserved ones as ignore regions.

    A detector trained on a box that its frame doesn't show learns to invent objects. Trained on
    its absence, it learns to miss them.
    """
    if not (count := boxes.select(UNOBSERVED.sum()).item()):
        return boxes
    notes.append(f"Boxes that only other frames of their track support, made unknown: {count}.")
    has_area = (pl.col("x2") > pl.col("x1")) & (pl.col("y2") > pl.col("y1"))
    return boxes.filter(has_area | ~UNOBSERVED).with_columns(ignore=pl.col("ignore") | UNOBSERVED)


def with_track_ids(
    boxes: pl.DataFrame, batches: list[Batch], items: pl.DataFrame, whole: bool, notes: list[str]
) -> pl.DataFrame:
    """Overlaid boxes with the ids that an export gives them, which are alike in every format.

    The run's tracks and people's keep the ids on the review page. `whole` is for a track format.
    """
    if items["sequence"].null_count() == items.height:
        return boxes
    spare = next((one.spare_ids for one in batches if isinstance(one, TrackLayer)), {})
    boxes = _in_their_tracks(boxes, batches, items["item"], whole)
    boxes = _with_distinct_tracks(boxes, batches, items["sequence"], spare)
    if not (whole and spare and boxes["track"].has_nulls()):
        return boxes
    # A writer would number these after the last track that it sees, and so reuse a rejected id.
    sequence, track = pl.col("sequence"), pl.col("track")
    loose = track.is_null() & pl.col("keep") & sequence.is_in(list(spare))
    boxes = boxes.with_columns(sequence=items["sequence"].gather(boxes["image"]))
    if count := boxes.select(loose.sum()).item():
        notes.append(f"Boxes in no track, each written as a track of its own: {count}.")
    used = sequence.replace_strict(spare, default=1, return_dtype=pl.Int32) - 1
    own = (pl.max_horizontal(track.max(), used) + loose.cum_sum()).over(sequence).cast(pl.Int32)
    return boxes.with_columns(track=pl.when(loose).then(own).otherwise(track)).drop("sequence")


def _in_their_tracks(
    boxes: pl.DataFrame, batches: list[Batch], items: pl.Series, whole: bool
) -> pl.DataFrame:
    """A person's box on one frame takes the track of the box that it displaced.

    With `whole`, a region that they ignore where the track's box was unobserved is that box again.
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
        pairs = pairs.filter((pl.col("unseen") & whole) | ~pl.col("ignore"))
        theirs = pairs.select(**{name: f"{name}_right" for name in CORNERS})
        heirs = (
            pairs.with_columns(overlap=paired_iou(corners(pairs), corners(theirs)))
            .filter(pl.col("overlap") >= SAME_OBJECT_IOU, pl.col("track").is_not_null())
            .sort("overlap", "row", descending=True)
        )
        donor = heirs.select(pl.struct("image", "track").rank("dense")).to_series()
        heirs = heirs.filter(greedy(heirs["row"].to_numpy(), donor.to_numpy()))
        heirs = heirs.select(
            *("row", "track"),
            batch=pl.lit(number, pl.Int32),
            observed=pl.when("ignore").then(False),
            ignore=False,
        )
        boxes = boxes.update(heirs, on="row").drop("row")
    return boxes


def _with_distinct_tracks(
    boxes: pl.DataFrame, batches: Sequence[Batch], sequences: pl.Series, spare: Mapping[str, int]
) -> pl.DataFrame:
    """Batches number their tracks alike, so a dataset's follow the ids that a clip has used."""
    fixed = [at for at, one in enumerate(batches) if is_run(one) or isinstance(one, TrackLayer)]
    givers = set(boxes.select("batch", "track").drop_nulls()["batch"].unique())
    if givers.issubset(fixed) or (len(givers) < 2 and not spare):
        return boxes
    keys, after = ["sequence", "turn"], pl.col("track").max() + 1
    boxes = boxes.with_columns(
        sequence=sequences.gather(boxes["image"]),
        turn=pl.when(pl.col("batch").is_in(fixed)).then(-1).otherwise("batch"),
    )
    seen = pl.DataFrame({"sequence": list(spare), "count": list(spare.values())}, _COUNTS)
    used = pl.concat(
        [boxes.group_by(keys).agg(count=after.fill_null(0)), seen.with_columns(turn=-1)],
        how="diagonal",
    )
    starts = (
        used.group_by(keys)
        .max()
        .sort(keys)
        .select(*keys, start=(pl.col("count").cum_sum() - pl.col("count")).over("sequence"))
    )
    boxes = boxes.join(starts, on=keys, how="left", maintain_order="left", nulls_equal=True)
    return boxes.with_columns(pl.col("track") + pl.col("start")).drop(*keys, "start")


def on_every_frame(
    dataset: BoxDataset, items: pl.Series, frames: pl.DataFrame
) -> tuple[BoxDataset, pl.Series]:
    """The dataset and its items with a row for each frame, though identical frames are one item."""
    frames = frames.with_columns(row=positions(frames["item"], items)).filter(pl.col("row") >= 0)
    if frames.height <= len(items):
        return dataset, items
    repeated = dataset.take(frames["row"].to_list())
    images = repeated.images.with_columns(frames["sequence", "frame"])
    return replace(repeated, images=images), frames["item"]
