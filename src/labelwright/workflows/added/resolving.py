"""The step of a run that turns added detections into its labels, with no model."""

import time
from collections.abc import Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

import numpy as np
import polars as pl

from labelwright.core.arrays import Ints
from labelwright.core.batch import positions
from labelwright.core.evidence import Evidence
from labelwright.core.items import fingerprint
from labelwright.core.policy import Policy
from labelwright.core.progress import Progress
from labelwright.engine.counting import count_labels
from labelwright.methods.added_detections import cut_into_parts
from labelwright.store import census
from labelwright.store.code_stamp import code_stamp
from labelwright.store.runs import Draft
from labelwright.store.workspace import Workspace
from labelwright.workflows.added.detections import AddedDetections
from labelwright.workflows.added.supplies import Supplies

Manifest = dict[str, Any]


class Resolving:
    def __init__(
        self, workspace: Workspace, supplies: Supplies, policy: Policy, progress: Progress
    ) -> None:
        self._workspace, self._supplies = workspace, supplies
        self._policy, self._progress = policy, progress

    def __call__(self, draft: Draft, manifest: Manifest) -> Manifest:
        """Add to a draft that is about to be sealed. Models keep the classes that are left."""
        started, workspace = time.monotonic(), self._workspace
        datasets = [supply.stored for supply in self._supplies.each]
        added: Manifest = {
            "replaces": {one.record.name: one.record.digest for one in datasets},
            "rematched": {
                one.record.name: census.rematched(workspace.connection, one.id) for one in datasets
            },
        }
        # With no other source, these are all that the labels depend on.
        inputs = [[one.id for one in datasets], added, manifest["ontology"], manifest["policy"]]
        added["inputs"] = None if manifest["sources"] else fingerprint(inputs, code_stamp())
        last, seconds = workspace.runs.latest(), manifest["seconds"]
        before = last and last.manifest.get("added", {}).get("inputs")
        if last and before and before == added["inputs"] and draft.repeat(last):
            manifest = {key: last.manifest[key] for key in (*manifest, "labels", "added")}
        else:
            manifest = self._resolve(draft, manifest, added)
        return {
            **manifest,
            "sealed": datetime.now(UTC).isoformat(timespec="seconds"),
            "seconds": round(seconds + time.monotonic() - started, 2),
        }

    def _resolve(self, draft: Draft, manifest: Manifest, added: Manifest) -> Manifest:
        supplies, ontology = self._supplies, self._workspace.ontology()
        # Nothing outlines the boxes of a dataset.
        required = [check for check in manifest["policy"]["require"] if check != "boundary"]
        sources = [
            AddedDetections(self._workspace, supplies, number, ontology, self._policy, required)
            for number in range(len(supplies.each))
        ]
        waiting = np.asarray((supplies.supplier >= 0).any(axis=1))
        shared = int((supplies.items.is_in(draft.answered().implode()).to_numpy() & waiting).sum())
        total = int(waiting.sum())
        for number, part in enumerate(draft.parts("labels") if shared else ()):
            at = positions(part["item"], supplies.items)
            if len(rows := np.unique(at[(at >= 0) & waiting[at]])):
                waiting[rows] = False
                left = self._left_to_models(part, at)
                draft.rewrite("labels", number, _numbered([left, *_labels(draft, sources, rows)]))
        done = total - int(waiting.sum())
        counts = np.sum([one.counts for one in sources], axis=0)
        for rows in cut_into_parts(np.flatnonzero(waiting), counts):
            draft.append("labels", _numbered(_labels(draft, sources, rows)))
            self._progress("Resolving detections", done := done + len(rows), total)

        coverage, thresholds = manifest["coverage"], dict(manifest["thresholds"])
        for source in sources:
            thresholds |= {c: at for c, at in source.thresholds.items() if c not in thresholds}
        return {
            **manifest,
            "sources": [*manifest["sources"], *(asdict(source.info) for source in sources)],
            "thresholds": thresholds,
            # It was earned by the models' labels, some of which have given way.
            "certificate": None if shared else manifest["certificate"],
            "coverage": {
                **coverage,
                "asked": list(dict.fromkeys([*coverage["asked"], *thresholds])),
                "classes": list(thresholds),
                "items_digest": fingerprint(coverage["items_digest"], added["replaces"]),
                # No model ran on them.
                **{key: coverage[key] + total - shared for key in ("answered", "cached")},
            },
            "labels": count_labels(draft, thresholds),
            "added": {**added, "notes": self._notes(sources, total - shared, shared)},
        }

    def _left_to_models(self, labels: pl.DataFrame, rows: Ints) -> pl.DataFrame:
        classes = pl.Series(self._supplies.classes, dtype=pl.String)
        columns = positions(labels["class"], classes)
        supplied = (rows >= 0) & (columns >= 0) & (self._supplies.supplier[rows, columns] >= 0)
        return labels.filter(~supplied)

    def _notes(self, sources: Sequence[AddedDetections], alone: int, shared: int) -> list[str]:
        counted = {
            "Pictures labelled by added detections alone, with no model": alone,
            "Pictures where the models give only the classes that added detections lack": shared,
        }
        notes = [f"{text}: {count:,}." for text, count in counted.items() if count]
        notes += [
            f"The scores of {source.info.family} were taken as {source.scale.kind}, and put "
            "between 0 and 1; --threshold is on that scale."
            for source in sources
            if source.scale.kind != "probabilities"
        ]
        if self._policy.precision is not None:
            notes.append("Added detections are not certified, so none of them is accepted.")
        return notes


def _labels(draft: Draft, sources: Sequence[AddedDetections], rows: Ints) -> list[pl.DataFrame]:
    """Of each source, whose evidence goes into the draft."""
    found = [source.resolve(rows) for source in sources]
    evidence = Evidence.concat(evidence for evidence, _ in found)
    draft.append("looks", evidence.looks)
    draft.append("claims", evidence.claims)
    return [labels for _, labels in found]


def _numbered(tables: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """LABELS by item, likeliest first."""
    labels = pl.concat(tables).sort("item", "score", descending=[False, True], maintain_order=True)
    picture = labels["item"].rle_id().to_numpy()
    number = np.arange(labels.height) - np.searchsorted(picture, picture)
    return labels.with_columns(label=number.astype(np.int32))
