"""One dataset's detections, held as arrays, that give evidence and candidates a shard at a time."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import polars as pl

from labelwright.core import geometry
from labelwright.core.arrays import Ints
from labelwright.core.boxes import CORNERS
from labelwright.core.evidence import ANSWERED, CLAIMS, LOOKS, Evidence, SourceInfo
from labelwright.core.ontology import Ontology
from labelwright.core.policy import Policy
from labelwright.core.tables import conformed, table
from labelwright.detection.imports.plan import ImportedDetections
from labelwright.detection.labels.batches import in_pixels
from labelwright.methods.imported_detections import ScoredBoxes, ScoreScale
from labelwright.store.datasets import StoredDataset
from labelwright.store.runs import ADDED
from labelwright.store.workspace import Workspace


def source_of(stored: StoredDataset) -> SourceInfo:
    """A dataset of detections, as the source of a run's evidence."""
    record = stored.record
    return SourceInfo(
        name=ADDED + record.name,
        role="dataset",
        model=record.origin,
        revision=record.digest,
        fingerprint=record.digest,
        family=record.name,
        trained_on="unknown",
    )


def scale_note(dataset: str, scale: ScoreScale) -> list[str]:
    """A note on how a dataset's scores were read, unless they are probabilities."""
    note = (
        f"The scores of {dataset} were taken as {scale.kind}, and put between 0 and 1; "
        "--threshold is on that scale."
    )
    return [note] * (scale.kind != "probabilities")


class DatasetDetections:
    """One dataset's boxes, on the images and classes that the run takes from it."""

    def __init__(
        self,
        workspace: Workspace,
        imports: ImportedDetections,
        number: int,
        ontology: Ontology,
        policy: Policy,
        required: Collection[str],
    ) -> None:
        self._imports, self._number, self._required = imports, number, required
        self._record, classes = imports.datasets[number].stored.record, imports.classes
        boxes, scale = _load(workspace, imports, number)
        self.boxes = ScoredBoxes(boxes, len(imports.items), scale, classes, ontology, policy)
        own = {classes[column] for column in imports.datasets[number].columns.values()}
        self.thresholds = {name: at for name, at in self.boxes.thresholds().items() if name in own}

    @property
    def info(self) -> SourceInfo:
        """The dataset as a source, with the rules that its boxes are decided by."""
        rules = {"thresholds": self.thresholds, "require": list(self._required)}
        source = source_of(self._imports.datasets[self._number].stored)
        return replace(source, settings={"scores": self.boxes.scale.kind, **rules})

    def resolve(self, rows: Ints) -> tuple[Evidence, pl.DataFrame]:
        """The evidence and the unnumbered candidates on the images at these positions."""
        claims, candidates = (
            one.with_columns(item=self._imports.items.gather(one["row"])).drop("row", "column")
            for one in self.boxes.resolve(rows)
        )
        claims = claims.with_columns(
            source=pl.lit(ADDED + self._record.name), view=pl.lit(0, pl.Int16), cut=False
        )
        threshold = pl.col("class").replace_strict(self.thresholds, return_dtype=pl.Float32)
        candidates = candidates.with_columns(threshold=threshold, imported=True)
        return Evidence(self._looks(rows), conformed(claims, CLAIMS)), candidates

    def _looks(self, rows: Ints) -> pl.DataFrame:
        """A look at each image, with only the classes that the run takes from this dataset."""
        is_chosen = self._imports.chosen[rows] == self._number
        rows, is_chosen = rows[is_chosen.any(axis=1)], is_chosen[is_chosen.any(axis=1)]
        packed = np.packbits(is_chosen, axis=1)
        keys = packed.view(f"V{packed.shape[1]}").ravel()
        _, first, kind = np.unique(keys, return_index=True, return_inverse=True)
        names = np.array(self._imports.classes, object)
        lists = pl.Series([names[own].tolist() for own in is_chosen[first]], dtype=LOOKS["classes"])
        columns = {"item": self._imports.items.gather(rows), "classes": lists.gather(kind)}
        rest = {"source": ADDED + self._record.name, "status": ANSWERED, "exhaustive": True}
        return table(LOOKS, columns, {**rest, "reason": "added", "views": []})


def _load(
    workspace: Workspace, imports: ImportedDetections, number: int
) -> tuple[pl.DataFrame, ScoreScale]:
    """The boxes that the run takes, by `row`: 26 bytes each, since a file may be in any order."""
    dataset, datasets = imports.datasets[number], workspace.datasets
    stored = datasets.scan(dataset.stored, "boxes")
    if datasets.scan(dataset.stored, "images").select(pl.col("normalised").any()).collect().item():
        whole, members = datasets.read(dataset.stored), datasets.members(dataset.stored)
        stored = in_pixels(whole, members, workspace.items.table()).boxes.lazy()
    given = geometry.filled(stored, geometry.names(claimed=True))
    column = pl.col("class").replace_strict(dataset.columns, default=-1, return_dtype=pl.Int16)
    boxes = stored.select("image", "score", *CORNERS, *given, column=column).collect(
        engine="streaming"
    )
    scale = ScoreScale.of(boxes["score"].to_numpy())
    rows, columns = (
        dataset.rows.astype(np.int32)[boxes["image"].to_numpy()],
        boxes["column"].to_numpy(),
    )
    wanted = np.flatnonzero(
        (rows >= 0) & (columns >= 0) & (imports.chosen[rows, columns] == number)
    )
    order = pl.Series(wanted[np.argsort(rows[wanted], kind="stable")], dtype=pl.UInt32)
    boxes = boxes.drop("image").with_columns(row=rows)
    # A column at a time, so that the table is never held twice.
    return pl.DataFrame(
        [boxes.drop_in_place(c).rechunk().gather(order) for c in boxes.columns]
    ), scale
