"""Decide a dataset's scored boxes as `label` would, where no run has decided them yet."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from labelwright.core.batch import Batch
from labelwright.core.boxes import corners
from labelwright.core.columns import by_picture, only
from labelwright.core.detections import Detections
from labelwright.core.labels import PASSED, REJECTED, UNRESOLVED
from labelwright.core.ontology import Ontology
from labelwright.core.policy import Policy
from labelwright.detection.labels.batches import Translate
from labelwright.methods.checks import decide, required_checks
from labelwright.methods.imported_detections import (
    ScoreScale,
    candidates_of,
    cut_into_shards,
    merge_images,
)
from labelwright.methods.operating_point import ScoreLevels
from labelwright.store.datasets import DatasetRecord

_SAMPLED_PARTS = 3

Read = Callable[[Sequence[str], Translate], Batch]


@dataclass(frozen=True)
class Thresholding:
    """The rules that turn another detector's scores into objects and background."""

    ontology: Ontology
    policy: Policy
    rejected: bool
    """Whether rejected boxes stay in the batch."""
    frames: pl.DataFrame | None
    """For a track format, the `sequence` of each `item`."""

    def read(
        self, read: Read, record: DatasetRecord, classes: Sequence[str], translate: Translate
    ) -> Batch:
        """What `read` gives for the dataset, with its undecided boxes decided."""
        if not record.raw:
            return self._decided(read(classes, translate), _among_others)
        # A class that is not wanted still competes for boxes, and moves the thresholds.
        entries = {own: self.ontology.find(own) for own in record.covers if not translate(own)}
        others = {own: [entry.name] for own, entry in entries.items() if entry}
        every = list(dict.fromkeys([*classes, *(name for (name,) in others.values())]))
        batch = read(every, lambda own: translate(own) or others.get(own, []))
        batch = self._decided(batch, lambda _: pl.lit(True))
        boxes = only(batch.boxes, pl.col("class").is_in(list(classes)))
        notes = batch.notes
        if count := int(batch.boxes["keep"].sum()) - int(boxes["keep"].sum()):
            notes = [*notes, f"Boxes of other classes in {batch.name}: {count}."]
        coverage = batch.coverage[:, : len(classes)]
        return replace(batch, classes=classes, coverage=coverage, boxes=boxes, notes=notes)

    def _decided(self, batch: Batch, undecided: Callable[[pl.Series], pl.Expr]) -> Batch:
        is_open = undecided(batch.boxes["score"])
        scored = only(batch.boxes, is_open)
        if scored.is_empty():
            return batch
        scale, classes = ScoreScale.of(scored["score"].to_numpy()), list(batch.classes)
        parts, levels = _parts(scored, batch.items), ScoreLevels(classes)
        sample = [self._candidates(part, batch, scale) for part in parts[:_SAMPLED_PARTS]]
        for found in sample:
            levels.add(found.select("class", unverified_score="score"))
        policy = self._by_class_name()
        thresholds = levels.thresholds(policy)
        # Nothing outlines the boxes of a dataset.
        required = [check for check in required_checks(policy, ()) if check != "boundary"]
        decided = []
        for part in parts:
            found = sample.pop(0) if sample else self._candidates(part, batch, scale)
            labels = decide(found, thresholds, policy, required)
            labels = labels.sort("score", descending=True, maintain_order=True)
            decided.append(
                part[labels["claim"]].with_columns(
                    *labels["class", "score", "state", "keep"],
                    contested=labels["class_check"] != PASSED,
                )
            )
        boxes = pl.concat(decided)
        if self.frames is not None:
            clips = batch.items.replace_strict(*self.frames["item", "sequence"], default=None)
            boxes = _with_whole_tracks(boxes, clips)
        note = (
            f"Scored boxes of {batch.name} left out, as duplicates or below their class's "
            f"threshold: {scored.height - int(boxes['keep'].sum())} of {scored.height}."
        )
        notes = batch.notes
        if not self.rejected:
            boxes = only(boxes, pl.col("state") != REJECTED)
            notes = [*notes, note] if boxes["keep"].sum() < scored.height else notes
        used = {name: thresholds[name] for name in sorted(scored["class"].unique())}
        lineage = {**batch.lineage, "scores": scale.kind, "thresholds": used}
        boxes = pl.concat([only(batch.boxes, ~is_open), boxes])
        return replace(batch, boxes=boxes, lineage=lineage, notes=notes)

    def _candidates(self, boxes: pl.DataFrame, batch: Batch, scale: ScoreScale) -> pl.DataFrame:
        """Each one's `claim` is its row of `boxes`."""
        found = Detections(
            corners(boxes),
            batch.columns_of(boxes).astype(np.intp),
            scale.apply(boxes["score"].to_numpy()),
            views=np.zeros(boxes.height, np.int16),
            cut=np.zeros(boxes.height, bool),
            baselines=np.full(boxes.height, np.nan, np.float32),
        )
        # Boxes of two tracks are two objects however they overlap, so they are never compared.
        scenes = boxes.select(pl.struct("image", "track").rank("dense")).to_series().to_numpy()
        classes = list(batch.classes)
        merged = merge_images(scenes, found, classes, self.ontology, self.policy.rival)
        claims = boxes.select("score", claim=pl.int_range(pl.len(), dtype=pl.Int32))
        return candidates_of(claims, found, merged, classes)

    def _by_class_name(self) -> Policy:
        if not isinstance(self.policy.threshold, dict):
            return self.policy
        given = ((self.ontology.find(name), at) for name, at in self.policy.threshold.items())
        return self.policy.model_copy(update={"threshold": {c.name: at for c, at in given if c}})


def _among_others(scores: pl.Series) -> pl.Expr:
    """The undecided boxes of a file that also has people's boxes, crowds or decided boxes."""
    score = pl.col("score")
    undecided = score.is_not_null() & pl.col("state").is_null() & ~pl.col("ignore")
    # Some annotation tools give every drawn box a score of 1.
    return undecided if (scores > 1).any() else undecided & (score != 1)


def _parts(boxes: pl.DataFrame, items: pl.Series) -> list[pl.DataFrame]:
    """In the order of the items' ids, which are hashes, so the first parts are a random sample."""
    ranks = (items.rank("ordinal") - 1).gather(boxes["image"])
    boxes = by_picture(boxes.with_columns(image=ranks, row="image"))
    counts = np.bincount(ranks.to_numpy())
    ends = counts.cumsum()
    boxes = boxes.with_columns(image="row").drop("row")
    return [
        boxes[int(ends[rows[0]] - counts[rows[0]]) : int(ends[rows[-1]])]
        for rows in cut_into_shards(np.flatnonzero(counts), counts)
    ]


def _with_whole_tracks(boxes: pl.DataFrame, sequences: pl.Series) -> pl.DataFrame:
    """A track that reaches the threshold on some frame keeps its fainter boxes too."""
    is_kept = pl.col("keep").any().over(pl.lit(sequences.gather(boxes["image"])), "track")
    faint = pl.col("track").is_not_null() & is_kept & ~pl.col("keep")
    return boxes.with_columns(
        state=pl.when(faint).then(pl.lit(UNRESOLVED)).otherwise("state"),
        keep=pl.col("keep") | faint,
    )
