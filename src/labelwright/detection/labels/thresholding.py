"""Decide a dataset's scored boxes as `label` would, where no run has decided them yet."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from labelwright.core.batch import Batch
from labelwright.core.columns import gathered, only
from labelwright.core.labels import PASSED, REJECTED, UNRESOLVED
from labelwright.core.ontology import Ontology
from labelwright.core.policy import Policy
from labelwright.detection.labels.batches import Translate
from labelwright.methods.checks import decide, required_checks
from labelwright.methods.imported_detections import ScoredBoxes, ScoreScale
from labelwright.store.datasets import DatasetRecord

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
        policy = self._by_class_name()
        ranks = (batch.items.rank("ordinal") - 1).gather(scored["image"])
        ordered = scored.with_columns(row=ranks, column=batch.columns_of(scored))
        ordered = gathered(ordered, np.argsort(ranks.to_numpy(), kind="stable"))
        scale = ScoreScale.of(scored["score"].to_numpy())
        found = ScoredBoxes(ordered, len(batch.items), scale, batch.classes, self.ontology, policy)
        thresholds = found.thresholds()
        boxes = pl.concat(
            _labelled(*found.resolve(rows), thresholds, policy) for rows in found.shards()
        ).drop("row", "column", "claim")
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


def _labelled(
    boxes: pl.DataFrame, candidates: pl.DataFrame, thresholds: dict[str, float], policy: Policy
) -> pl.DataFrame:
    """The box that stands for each candidate, with its decided class and state, best first."""
    candidates = candidates.drop("keep", "state").with_columns(imported=True)
    labels = decide(candidates, thresholds, policy, required_checks(policy, ()))
    leads = np.searchsorted(boxes["row"], candidates["row"]) + candidates["claim"].to_numpy()
    decided = boxes[leads].with_columns(
        *labels["class", "score", "state", "keep"], contested=labels["class_check"] != PASSED
    )
    return decided.sort("score", descending=True, maintain_order=True)


def _with_whole_tracks(boxes: pl.DataFrame, sequences: pl.Series) -> pl.DataFrame:
    """A track that reaches the threshold on some frame keeps its fainter boxes too."""
    is_kept = pl.col("keep").any().over(pl.lit(sequences.gather(boxes["image"])), "track")
    faint = pl.col("track").is_not_null() & is_kept & ~pl.col("keep")
    return boxes.with_columns(
        state=pl.when(faint).then(pl.lit(UNRESOLVED)).otherwise("state"),
        keep=pl.col("keep") | faint,
    )
