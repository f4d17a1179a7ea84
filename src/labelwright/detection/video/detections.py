"""One sequence's detections, from a dataset or from the models' candidates, ready to track."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from labelwright.core import geometry
from labelwright.core.batch import positions
from labelwright.core.boxes import CORNERS, corners
from labelwright.core.labels import LABELS, REJECTED
from labelwright.core.tables import conformed
from labelwright.detection.steps.decide import BoxDraft
from labelwright.detection.video.plan import ClipImport, Plan
from labelwright.methods.checks import is_rejected
from labelwright.methods.imported_detections import ScoreScale
from labelwright.methods.lidar.geometry import solids
from labelwright.methods.tracking.clips import USUAL_RATE, Clip
from labelwright.store.workspace import Workspace

EVEN = 0.5
"""The score at which a detection is as often right as wrong, once it is on the tracker's scale."""
_GIVEN = pl.Schema(
    {
        name: LABELS[name]
        for name in (
            "item",
            "claim",
            "class",
            "score",
            "detector_score",
            *CORNERS,
            "box3d",
            "observed",
        )
    }
)


@dataclass(frozen=True)
class Detected:
    """One source's detections on one sequence."""

    sequence: str
    frames: pl.DataFrame
    """`frame`, `item` and `examined`, in order. A dataset's have `in_full` too."""
    boxes: pl.DataFrame
    """By `frame`: `claim`, `class`, `score`, `detector_score`, the corners, `box3d`, `observed`
    and `imported`."""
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

    def under(self, given: float | Mapping[str, float], scale: ScoreScale) -> list["Detected"]:
        """The detections under the user's thresholds. Classes that have none are split off."""
        score = self.boxes["score"].fill_null(strategy="max").fill_null(1)
        boxes = self.boxes.with_columns(score=scale.apply(score.to_numpy()))
        if not isinstance(given, Mapping):
            return [replace(self, boxes=boxes, threshold=given)]
        has_one = pl.col("class").is_in(list(given))
        own = boxes.filter(has_one).with_columns(score=_even_at(given))
        rest = replace(self, boxes=self.boxes.filter(~has_one))
        return [replace(self, boxes=own, threshold=EVEN), *[rest] * bool(rest.boxes.height)]

    @property
    def is_examined(self) -> pl.Expr:
        """Whether a row's `frame` is one that this source examined."""
        return pl.col("frame").is_in(self.frames.filter("examined")["frame"].implode())

    def of_classes(self, names: Collection[str]) -> "Detected":
        """The detections of these classes alone."""
        classes = [name for name in self.classes if name in names]
        return replace(
            self, boxes=self.boxes.filter(pl.col("class").is_in(classes)), classes=classes
        )

    def covered(self, places: pl.Series) -> pl.DataFrame:
        """Each `item` and `class` that the source examined, among the frames at these places."""
        items = self.frames[places].filter("examined").select("item")
        return items.join(pl.DataFrame({"class": self.classes}), how="cross")

    def standing_in_for(self, imported: "Detected") -> "Detected | None":
        """The models' detections of a dataset's classes on the frames that it lacks, if any."""
        shared, lacking = self.of_classes(imported.classes), ~imported.is_examined
        frames = self.frames.with_columns(pl.col("examined") & lacking)
        if not (shared.classes and frames["examined"].any()):
            return None
        return replace(shared, frames=frames, boxes=shared.boxes.filter(lacking))

    def joined(self, models: "Detected", found: pl.DataFrame) -> "Detected":
        """A dataset's image boxes and the models' as one source, on the models' scale of scores.

        `found` has the dataset's own findings, which give each of its boxes the log-odds `alone`.
        """
        keys = ["frame", "claim"]
        own = self.boxes.join(found[*keys, "alone"].unique(keys), keys, maintain_order="left")
        own = own.with_columns(score=1 / (1 + (-pl.col("alone")).exp()), box3d=None).drop("alone")
        boxes = pl.concat([own, models.boxes], how="diagonal_relaxed")
        boxes = boxes.sort("frame", maintain_order=True)
        return replace(self, frames=timeline([self, models]), boxes=boxes, threshold=EVEN)

    def clip(self) -> Clip:
        """The arrays that a tracker takes."""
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


def timeline(sources: Sequence[Detected]) -> pl.DataFrame:
    """The first source's `frame` and `item` columns, and whether any source `examined` each."""
    by_any = pl.any_horizontal(one.is_examined for one in sources)
    return sources[0].frames.select("frame", "item", examined=by_any)


def read_import(
    workspace: Workspace, imported: ClipImport, *, only_in_full: bool = False
) -> Detected:
    """A dataset's detections. Its `claim`s count from 0 on each frame."""
    stored, sequences = imported.stored, workspace.sequences
    unknown, partial = (
        pl.col(gap).list.set_intersection(list(imported.classes)).list.len()
        for gap in ("unknown", "partial")
    )
    looked = imported.images.filter(unknown < len(imported.classes))
    in_full = looked.filter(unknown + partial == 0)["frame"]
    looked = looked.filter(unknown + partial == 0) if only_in_full else looked
    looked = looked.select("image", "frame")
    is_object = ~pl.col("ignore") & pl.col("state").ne_missing(REJECTED)
    carried = geometry.names(claimed=True, of_track=False)
    boxes = (
        workspace.datasets.scan(stored, "boxes")
        .filter(pl.col("image").is_between(looked["image"].min() or 0, looked["image"].max() or 0))
        .filter(is_object, pl.col("class").is_in(list(imported.classes)))
        .select("image", "class", "score", *CORNERS, "box3d", "observed", *carried)
        .with_columns(
            pl.col("class").replace(imported.classes), detector_score="score", imported=True
        )
        .join(looked.lazy(), on="image", maintain_order="left")
        .drop("image")
        .sort("frame", maintain_order=True)
        .with_columns(claim=pl.int_range(pl.len(), dtype=pl.Int32).over("frame"))
        .collect()
    )
    boxes = boxes.drop(set(carried).difference(geometry.filled(boxes, carried)))
    clip, is_among = sequences.get(imported.sequence), pl.col("frame").is_in
    frames = sequences.table(imported.sequence).select(
        *("frame", "item"),
        examined=is_among(looked["frame"].implode()),
        in_full=is_among(in_full.implode()),
    )
    return Detected(
        imported.sequence,
        frames,
        boxes,
        list(dict.fromkeys(imported.classes.values())),
        rate=clip.fps if clip else None,
        size=sequences.size(clip) if clip else None,
    )


def examined(
    workspace: Workspace, plan: Plan, draft: BoxDraft, thresholds: Mapping[str, float]
) -> Iterator[Detected]:
    """The models' candidates that are not rejected, with each class's threshold moved to EVEN."""
    answered = draft.tables.answered().implode()
    frames = plan.frames.with_columns(examined=pl.col("item").is_in(answered))
    items = frames["item"].unique()
    is_given = ~is_rejected(thresholds, draft.policy) & pl.col("item").is_in(items.implode())
    # A guess at a class that no model understands could take over another class's track.
    is_given &= ~pl.col("class").is_in(draft.manifest["coverage"].get("not_understood", []))
    shards = (conformed(shard.filter(is_given), _GIVEN) for shard in draft.candidates.scans())
    labels = pl.concat([_GIVEN.to_frame(), *(shard.collect() for shard in shards)])
    labels = labels.with_columns(score=_even_at(thresholds), imported=False)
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
            threshold=EVEN,
        )


def _even_at(thresholds: Mapping[str, float]) -> pl.Expr:
    """The score, with its odds scaled so that its class's threshold becomes EVEN."""
    level = pl.col("class").replace_strict(thresholds, return_dtype=pl.Float32).clip(1e-3, 1 - 1e-3)
    score = pl.col("score")
    return score * (1 - level) / (score * (1 - level) + (1 - score) * level)
