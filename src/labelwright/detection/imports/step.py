"""The step that makes candidates of imported detections on still images, with no model."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from labelwright.core.arrays import Ints
from labelwright.core.batch import positions
from labelwright.core.evidence import Evidence
from labelwright.core.items import fingerprint
from labelwright.core.manifest import ImportsSection
from labelwright.detection.imports.detections import DatasetDetections, scale_note
from labelwright.detection.imports.plan import ImportedDetections
from labelwright.detection.steps.decide import BoxDraft, add_classes, add_sources
from labelwright.methods.imported_detections import cut_into_shards
from labelwright.store import census
from labelwright.store.code_stamp import code_stamp


class ImportDetections:
    """The run step for other programs' scored boxes. The models keep the classes that are left."""

    def __init__(self, imports: ImportedDetections) -> None:
        self._imports = imports

    def run(self, draft: BoxDraft) -> None:
        """Add each dataset's evidence and candidates, and the manifest's `added`."""
        workspace, manifest = draft.workspace, draft.manifest
        datasets = [dataset.stored for dataset in self._imports.datasets]
        section: ImportsSection = {
            "replaces": {one.record.name: one.record.digest for one in datasets},
            "rematched": {
                one.record.name: census.rematched(workspace.connection, one.id) for one in datasets
            },
            "inputs": None,
            "notes": [],
        }
        if draft.step_count == 1:
            inputs = [one.id for one in datasets], section, manifest["ontology"], manifest["policy"]
            section["inputs"] = fingerprint(inputs, code_stamp())
            last = workspace.runs.latest()
            earlier = last and last.manifest.get("added")
            if last and earlier and earlier["inputs"] == section["inputs"] and draft.repeat(last):
                return
        section["notes"] = self._resolve(draft, section["replaces"])
        manifest["added"] = section

    def _resolve(self, draft: BoxDraft, digests: dict[str, str]) -> list[str]:
        imports = self._imports
        # Nothing segments the boxes of a dataset.
        required = [check for check in draft.manifest["policy"]["require"] if check != "boundary"]
        sources = [
            DatasetDetections(draft.workspace, imports, n, draft.ontology, draft.policy, required)
            for n in range(len(imports.datasets))
        ]
        waiting = np.asarray((imports.chosen >= 0).any(axis=1))
        by_models = imports.items.is_in(draft.tables.answered().implode()).to_numpy()
        shared, total = int((by_models & waiting).sum()), int(waiting.sum())
        for number, shard in enumerate(draft.candidates if shared else ()):
            at = positions(shard["item"], imports.items)
            if len(rows := np.unique(at[(at >= 0) & waiting[at]])):
                waiting[rows] = False
                both = [self._left_to_models(shard, at), *_candidates(draft, sources, rows)]
                draft.candidates.replace(number, _numbered(both))
        done = total - int(waiting.sum())
        counts = np.sum([one.boxes.counts for one in sources], axis=0)
        for rows in cut_into_shards(np.flatnonzero(waiting), counts):
            draft.candidates.append(_numbered(_candidates(draft, sources, rows)))
            draft.progress("Resolving detections", done := done + len(rows), total)
        add_sources(draft, *(source.info for source in sources))
        # The newest dataset comes first, and its threshold is the one shown.
        thresholds: dict[str, float] = {}
        for source in sources:
            thresholds |= {c: at for c, at in source.thresholds.items() if c not in thresholds}
        add_classes(draft, thresholds, digests)
        used = [one for number, one in enumerate(sources) if (imports.chosen == number).any()]
        return _notes(draft, used, total - shared, shared)

    def _left_to_models(self, candidates: pl.DataFrame, rows: Ints) -> pl.DataFrame:
        classes = pl.Series(self._imports.classes, dtype=pl.String)
        columns = positions(candidates["class"], classes)
        is_chosen = (rows >= 0) & (columns >= 0) & (self._imports.chosen[rows, columns] >= 0)
        return candidates.filter(~is_chosen)


def _notes(
    draft: BoxDraft, sources: Sequence[DatasetDetections], alone: int, shared: int
) -> list[str]:
    counted = {
        "Images labelled by added detections alone, with no model": alone,
        "Images where the models give only the classes that added detections lack": shared,
    }
    notes = [f"{text}: {count:,}." for text, count in counted.items() if count]
    notes += [
        note for source in sources for note in scale_note(source.info.family, source.boxes.scale)
    ]
    if draft.policy.precision is not None:
        notes.append("Added detections are not certified, so none of them is accepted.")
    return notes


def _candidates(
    draft: BoxDraft, sources: Sequence[DatasetDetections], rows: Ints
) -> list[pl.DataFrame]:
    """Of each source, whose evidence goes into the draft."""
    found = [source.resolve(rows) for source in sources]
    draft.tables.append_evidence(Evidence.concat(evidence for evidence, _ in found))
    return [candidates for _, candidates in found]


def _numbered(tables: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """By item, likeliest first."""
    joined = pl.concat(tables, how="diagonal")
    ordered = joined.sort("item", "score", descending=[False, True], maintain_order=True)
    image = ordered["item"].rle_id().to_numpy()
    number = np.arange(ordered.height) - np.searchsorted(image, image)
    return ordered.with_columns(label=number.astype(np.int32))
