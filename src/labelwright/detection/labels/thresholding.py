"""Decide a dataset's scored boxes as `label` would, where no run has decided them yet."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from typing import Any, TypedDict

import numpy as np
import polars as pl

from labelwright.core.batch import Batch
from labelwright.core.columns import gathered, only
from labelwright.core.items import fingerprint
from labelwright.core.labels import PASSED, REJECTED, UNRESOLVED
from labelwright.core.ontology import Ontology
from labelwright.core.policy import Policy
from labelwright.detection.labels.batches import Translate, stored_batch
from labelwright.methods.checks import decide, required_checks
from labelwright.methods.imported_detections import ScoredBoxes, ScoreScale
from labelwright.store import census
from labelwright.store.code_stamp import code_stamp
from labelwright.store.datasets import StoredDataset
from labelwright.store.workspace import Workspace


class _Calibration(TypedDict):
    """What deciding any of a dataset's boxes needs to know of them all."""

    ones_are_scores: bool
    scale: dict[str, Any]
    thresholds: dict[str, float]


@dataclass(frozen=True)
class Thresholding:
    """The rules that turn another detector's scores into objects and background."""

    workspace: Workspace
    ontology: Ontology
    rejected: bool
    """Whether rejected boxes stay in the batch."""
    frames: pl.DataFrame | None
    """For a track format, the `sequence` of each `item`."""

    def read(
        self,
        stored: StoredDataset,
        among: pl.Series | None,
        classes: Sequence[str],
        translate: Translate,
    ) -> Batch:
        """A dataset as a batch, with its undecided boxes decided; with `among`, on those items."""
        if not stored.record.raw:
            return self._decided(stored, among, classes, translate)
        # A class that is not wanted still competes for boxes, and moves the thresholds.
        entries = {n: self.ontology.find(n) for n in stored.record.covers if not translate(n)}
        others = {own: [entry.name] for own, entry in entries.items() if entry}
        every = list(dict.fromkeys([*classes, *(name for (name,) in others.values())]))
        batch = self._decided(stored, among, every, lambda n: translate(n) or others.get(n, []))
        boxes = only(batch.boxes, pl.col("class").is_in(list(classes)))
        notes = batch.notes
        if count := int(batch.boxes["keep"].sum()) - int(boxes["keep"].sum()):
            notes = [*notes, f"Boxes of other classes in {batch.name}: {count}."]
        coverage = batch.coverage[:, : len(classes)]
        return replace(batch, classes=classes, coverage=coverage, boxes=boxes, notes=notes)

    def _decided(
        self,
        stored: StoredDataset,
        among: pl.Series | None,
        classes: Sequence[str],
        translate: Translate,
    ) -> Batch:
        read = partial(stored_batch, self.workspace, stored, classes, translate)
        batch, raw = read(among), stored.record.raw
        if not batch.boxes.select(_undecided(raw, ones_are_scores=True).any()).item():
            return batch
        known = None
        if among is not None:
            key = fingerprint(
                *(stored.folder.name, census.rematched(self.workspace.connection, stored.id)),
                *(list(classes), [translate(own) for own in stored.record.covers]),
                [entry.model_dump(mode="json") for entry in self.ontology.classes],
                *(self._policy.model_dump(mode="json"), code_stamp()),
            )
            known = self.workspace.cache.remembered(
                "calibration", key, lambda: self._scored(read(None), raw, None)[1]
            )
        found, known = self._scored(batch, raw, known)
        if not (count := int(found.counts.sum())):
            return batch
        thresholds = known["thresholds"]
        boxes = pl.concat(
            _labelled(*found.resolve(rows), thresholds, self._policy) for rows in found.shards()
        ).drop("row", "column", "claim")
        if self.frames is not None:
            clips = batch.items.replace_strict(*self.frames["item", "sequence"], default=None)
            boxes = _with_whole_tracks(boxes, clips)
        note = (
            f"Scored boxes of {batch.name} left out, as duplicates or below their class's "
            f"threshold: {count - int(boxes['keep'].sum())} of {count}."
        )
        notes, is_open = batch.notes, _undecided(raw, known["ones_are_scores"])
        if not self.rejected:
            boxes = only(boxes, pl.col("state") != REJECTED)
            notes = [*notes, note] if boxes["keep"].sum() < count else notes
        scored = batch.boxes.select(pl.col("class").filter(is_open).unique()).to_series()
        used = {name: thresholds[name] for name in sorted(scored)}
        lineage = {**batch.lineage, "scores": found.scale.kind, "thresholds": used}
        boxes = pl.concat([only(batch.boxes, ~is_open), boxes])
        return replace(batch, boxes=boxes, lineage=lineage, notes=notes)

    def _scored(
        self, batch: Batch, raw: bool, known: _Calibration | None
    ) -> tuple[ScoredBoxes, _Calibration]:
        """The batch's undecided boxes, with the calibration that is `known` or that they give."""
        # Some annotation tools give every drawn box a score of 1.
        ones = known["ones_are_scores"] if known else bool((batch.boxes["score"] > 1).any())
        scored = only(batch.boxes, _undecided(raw, ones))
        ranks = (batch.items.rank("ordinal") - 1).gather(scored["image"])
        ordered = scored.with_columns(row=ranks, column=batch.columns_of(scored))
        ordered = gathered(ordered, np.argsort(ranks.to_numpy(), kind="stable"))
        scale = ScoreScale(**known["scale"]) if known else ScoreScale.of(scored["score"].to_numpy())
        rules = batch.classes, self.ontology, self._policy
        found = ScoredBoxes(ordered, len(batch.items), scale, *rules)
        return found, known or _Calibration(
            ones_are_scores=ones, scale=asdict(scale), thresholds=found.thresholds()
        )

    @cached_property
    def _policy(self) -> Policy:
        """The project's policy, with its thresholds under the ontology's names."""
        policy = self.workspace.file.settings.policy
        if not isinstance(policy.threshold, dict):
            return policy
        given = ((self.ontology.find(name), at) for name, at in policy.threshold.items())
        return policy.model_copy(update={"threshold": {c.name: at for c, at in given if c}})


def _undecided(raw: bool, ones_are_scores: bool) -> pl.Expr:
    """Every box of a raw dataset; in any other, those that have a score and no state."""
    if raw:
        return pl.col("score").is_not_null()
    undecided = pl.col("score").is_not_null() & pl.col("state").is_null() & ~pl.col("ignore")
    return undecided if ones_are_scores else undecided & (pl.col("score") != 1)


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
