"""One sequence's detections, from a dataset or from a run's per-frame labels, ready to track."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from labelwright.core.batch import positions
from labelwright.core.boxes import CORNERS, corners
from labelwright.core.labels import REJECTED
from labelwright.methods.lidar.geometry import solids
from labelwright.methods.tracking.clips import USUAL_RATE, Clip
from labelwright.store.runs import Draft
from labelwright.store.workspace import Workspace
from labelwright.workflows.sequences.plan import Plan, Supply


@dataclass(frozen=True)
class Detected:
    sequence: str
    frames: pl.DataFrame
    """`frame`, `item` and `examined`, in order. A dataset's have `in_full` too."""
    boxes: pl.DataFrame
    """`frame`, `claim`, `class`, `score`, the corners, `box3d` and `observed`, by frame."""
    classes: list[str]
    rate: float | None
    size: tuple[int, int] | None
    threshold: float | None = None

    def by_kind(self) -> list["Detected"]:
        """Its 3D boxes and its image boxes, which have different trackers, in that order."""
        if self.boxes["box3d"].null_count() in (0, self.boxes.height):
            return [self]
        is_flat = pl.col("box3d").is_null()
        return [replace(self, boxes=self.boxes.filter(kind)) for kind in (~is_flat, is_flat)]

    def clip(self) -> Clip:
        boxes = self.boxes
        is_solid = boxes.height and not boxes["box3d"].has_nulls()
        return Clip(
            frames=boxes["frame"].cast(pl.Int64).to_numpy(),
            boxes=np.ascontiguousarray(corners(boxes)),
            scores=boxes["score"].fill_null(strategy="max").fill_null(1).to_numpy(),
            classes=boxes["class"].cast(pl.Enum(self.classes)).to_physical().to_numpy(),
            timeline=self.frames["frame"].cast(pl.Int64).to_numpy(),
            examined=self.frames["examined"].to_numpy(),
            rate=self.rate or USUAL_RATE,
            size=self.size,
            threshold=self.threshold,
            box3d=solids(boxes) if is_solid else None,
        )


def supplied(workspace: Workspace, supply: Supply) -> Detected:
    """Its `claim`s count from 0 on each frame."""
    stored, sequences = supply.stored, workspace.sequences
    unknown, partial = (
        pl.col(gap).list.set_intersection(list(supply.classes)).list.len()
        for gap in ("unknown", "partial")
    )
    looked = supply.images.filter(unknown < len(supply.classes))
    in_full = looked.filter(unknown + partial == 0)["frame"]
    looked = looked.select("image", "frame")
    is_object = ~pl.col("ignore") & pl.col("state").ne_missing(REJECTED)
    boxes = (
        workspace.datasets.scan(stored, "boxes")
        .filter(pl.col("image").is_between(looked["image"].min() or 0, looked["image"].max() or 0))
        .filter(is_object, pl.col("class").is_in(list(supply.classes)))
        .select("image", "class", "score", *CORNERS, "box3d", "observed")
        .with_columns(pl.col("class").replace(supply.classes))
        .join(looked.lazy(), on="image", maintain_order="left")
        .drop("image")
        .sort("frame", maintain_order=True)
        .with_columns(claim=pl.int_range(pl.len(), dtype=pl.Int32).over("frame"))
        .collect()
    )
    clip, is_among = sequences.get(supply.sequence), pl.col("frame").is_in
    timeline = sequences.table(supply.sequence).select(
        *("frame", "item"),
        examined=is_among(looked["frame"].implode()),
        in_full=is_among(in_full.implode()),
    )
    return Detected(
        supply.sequence,
        timeline,
        boxes,
        list(dict.fromkeys(supply.classes.values())),
        rate=clip.fps if clip else None,
        size=sequences.size(clip) if clip else None,
    )


def examined(
    workspace: Workspace, plan: Plan, draft: Draft, thresholds: Mapping[str, float]
) -> Iterator[Detected]:
    """From the labels that are not rejected, with each class's threshold moved to 0.5."""
    frames = plan.frames.with_columns(examined=pl.col("item").is_in(draft.answered().implode()))
    level = pl.col("class").replace_strict(thresholds, return_dtype=pl.Float32).clip(1e-3, 1 - 1e-3)
    score = pl.col("score")
    items = frames["item"].unique()
    labels = (
        draft.scan("labels")
        .filter(pl.col("state") != REJECTED, pl.col("item").is_in(items.implode()))
        .select(
            *("item", "claim", "class", *CORNERS, "box3d", "observed"),
            score=score * (1 - level) / (score * (1 - level) + (1 - score) * level),
        )
        .collect()
    )
    labels = labels.with_columns(item=positions(labels["item"], items))
    places = frames.select("sequence", "frame", item=positions(frames["item"], items))
    found = labels.join(places, on="item").drop("item").sort("frame", "claim")
    by_sequence = found.partition_by("sequence", as_dict=True)
    for (name,), own in frames.group_by("sequence", maintain_order=True):
        clip = workspace.sequences.get(str(name))
        yield Detected(
            str(name),
            own.select("frame", "item", "examined"),
            by_sequence.get((name,), found.clear()).drop("sequence"),
            list(thresholds),
            rate=clip.fps if clip else None,
            size=own["width", "height"].row(0),
            threshold=0.5,
        )
