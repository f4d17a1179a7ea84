"""Choose which imported dataset of detections labels each still image and class."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from labelwright.core.arrays import Bools, Ints
from labelwright.core.batch import positions
from labelwright.core.ontology import Ontology
from labelwright.store import census
from labelwright.store.datasets import StoredDataset
from labelwright.store.workspace import Workspace


@dataclass(frozen=True)
class ImportedDataset:
    """One dataset of detections, matched to the run's images and classes."""

    stored: StoredDataset
    columns: dict[str, int]
    """From its spelling of a class to that class's position in `ImportedDetections.classes`."""
    rows: Ints
    """The position of each of its images in `ImportedDetections.items`; -1 for a repeat."""


@dataclass(frozen=True)
class ImportedDetections:
    """The imported detections that a run uses. It is false if there are none.

    For each image and class, the newest dataset that examined it is the one used.
    """

    datasets: list[ImportedDataset]
    items: pl.Series
    """In order, so that a search for one reads a single shard of the run."""
    classes: list[str]
    chosen: Ints
    """For each item and class, the position in `datasets` of the one that labels it, or -1."""
    notes: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.datasets)

    def in_full(self, targets: Sequence[str]) -> pl.Series:
        """The images that leave the models nothing to look for."""
        if not set(targets).issubset(self.classes):
            return self.items.clear()
        columns = [self.classes.index(name) for name in targets]
        return self.items.filter(np.asarray((self.chosen[:, columns] >= 0).all(axis=1)))


def raw_detections(workspace: Workspace) -> list[StoredDataset]:
    """The datasets of undecided detections on still images, newest first.

    Those on frames of clips are the tracker's unless tracking is off. Pages have their own rules.
    """
    settings = workspace.file.settings
    if settings.regions:
        return []
    raw = [stored for stored in workspace.datasets.all("machine") if stored.record.raw]
    if settings.tracking.enabled and workspace.sequences.all():
        raw = [stored for stored in raw if not workspace.sequences.of_dataset(stored.id)]
    return raw[::-1]


def find_imports(workspace: Workspace, ontology: Ontology) -> ImportedDetections:
    """The project's imported detections on still images, with notes on any that are not used."""
    usable, notes = [], []
    for stored in raw_detections(workspace):
        names = {own: c.name for own in stored.record.covers if (c := ontology.find(own))}
        members = workspace.datasets.members(stored)
        if obstacle := _obstacle(workspace, stored, members, ontology, list(names.values())):
            notes.append(
                f"This run leaves out {stored.record.name}, because {obstacle}. Exports still "
                "use its boxes."
            )
        elif names:
            usable.append((stored, names, members))
    covered = {name for _, names, _ in usable for name in names.values()}
    classes = [name for name in ontology.names if name in covered]
    items = pl.concat([pl.Series("item", [], pl.String), *(m for *_, m in usable)]).unique().sort()
    chosen, datasets = np.full((len(items), len(classes)), -1, np.int16), []
    for number, (stored, names, members) in enumerate(usable):
        columns = {own: classes.index(name) for own, name in names.items()}
        examined = _examined(workspace, stored, columns, len(classes))
        rows = _without_repeats(workspace, stored, positions(members, items), examined)
        if gaps := np.count_nonzero(~examined[:, list(columns.values())].all(axis=1)):
            notes.append(
                f"Images on which {stored.record.name} covers some class only in part or not at "
                f"all: {gaps:,}. Its boxes of that class are not used there."
            )
        own = rows[rows >= 0]
        chosen[own] = np.where(examined[rows >= 0] & (chosen[own] < 0), number, chosen[own])
        datasets.append(ImportedDataset(stored, columns, rows))
    if outdated := [one.stored for n, one in enumerate(datasets) if not (chosen == n).any()]:
        notes += [f"{one.record.name} is not used: newer detections cover it." for one in outdated]
    return ImportedDetections(datasets, items, classes, chosen, notes)


def _obstacle(
    workspace: Workspace,
    stored: StoredDataset,
    members: pl.Series,
    ontology: Ontology,
    classes: Sequence[str],
) -> str | None:
    if parents := [name for name in classes if ontology.is_parent(name)]:
        return f"its class {parents[0]!r} is a parent, so the classes under it are unknown"
    fractions = workspace.datasets.scan(stored, "images").select("normalised").collect()
    in_fractions = members.filter(fractions["normalised"])
    if (
        len(in_fractions)
        and in_fractions.is_in(census.sizeless(workspace.connection).implode()).any()
    ):
        return "its boxes are given as fractions of images that were not found"
    return None


def _examined(
    workspace: Workspace, stored: StoredDataset, columns: dict[str, int], count: int
) -> Bools:
    """(its images, classes). In full: under each of its spellings, and with no box skipped."""
    images = workspace.datasets.scan(stored, "images")
    unknown = images.select(pl.concat_list("unknown", "partial")).collect()
    examined = np.zeros((unknown.height, count), bool)
    examined[:, list(columns.values())] = True
    gaps = (
        unknown.with_row_index().explode("unknown").filter(pl.col("unknown").is_in(list(columns)))
    )
    column = gaps["unknown"].replace_strict(columns, return_dtype=pl.Int32).cast(pl.Int32)
    examined[gaps["index"].to_numpy(), column.to_numpy()] = False
    return examined


def _without_repeats(
    workspace: Workspace, stored: StoredDataset, rows: Ints, examined: Bools
) -> Ints:
    """The same image listed twice is one item, and its fullest entry stands."""
    if stored.record.pictures == len(rows) == pl.Series(rows).n_unique():
        return rows
    images = workspace.datasets.scan(stored, "boxes").select("image").collect()["image"]
    counts = np.bincount(images.to_numpy(), minlength=len(rows))
    fullest = np.lexsort((-counts, -examined.sum(axis=1)))
    single = np.full(len(rows), -1)
    first = fullest[np.unique(rows[fullest], return_index=True)[1]]
    single[first] = rows[first]
    return single
