"""Who supplies each sequence's detections: a dataset that was added, or the project's models."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import polars as pl

from labelwright.core.items import Item
from labelwright.core.ontology import Ontology
from labelwright.store.datasets import StoredDataset
from labelwright.store.sequences import FRAMES
from labelwright.store.workspace import Workspace
from labelwright.workflows.narrowing import as_people


@dataclass(frozen=True)
class Supply:
    """What one dataset of machine labels has for one sequence."""

    stored: StoredDataset
    sequence: str
    classes: dict[str, str]
    """The classes for which it is the newest, from its spelling to the ontology's."""


@dataclass(frozen=True)
class Plan:
    frames: pl.DataFrame
    """Of the sequences that the models examine: FRAMES, with `width`, `height` and `key`."""
    supplies: list[Supply] = field(default_factory=list)
    outranked: list[StoredDataset] = field(default_factory=list)
    """Datasets with detections for a sequence that the models examine instead."""
    superseded: list[StoredDataset] = field(default_factory=list)
    """Datasets with detections for a sequence that newer ones supply."""
    skipped: frozenset[str] = frozenset()
    """The pictures that no model examines: those of `supplies`, and those between key frames."""
    key_frames: int = 1

    def __bool__(self) -> bool:
        return bool(self.supplies or self.frames.height)

    def to_examine(self, pictures: Iterable[Item]) -> Iterator[Item]:
        return (item for item in pictures if item.id not in self.skipped)


def has_detections(workspace: Workspace) -> bool:
    return any(_sequences_of(workspace, s) for s in workspace.datasets.all("machine"))


def make_plan(workspace: Workspace, ontology: Ontology, targets: Sequence[str]) -> Plan:
    """Detections stand in for the models, unless a detector is named or they lack a class."""
    settings = workspace.file.settings
    if not settings.tracking.enabled or settings.regions or not workspace.sequences.all():
        return Plan(FRAMES.to_frame())
    items = workspace.items.table().filter(pl.col("path").is_not_null())
    frames = workspace.sequences.table().join(
        items["item", "width", "height"], on="item", maintain_order="left"
    )
    with_pictures, supplies, outranked, superseded = set(frames["sequence"]), [], [], []
    for sequence, own in _supplies(workspace, ontology, targets).items():
        covered = {name for supply in own for name in supply.classes.values()}
        if sequence in with_pictures and (settings.detector or not covered.issuperset(targets)):
            outranked += [supply.stored for supply in own]
        else:
            supplies += [supply for supply in own if supply.classes]
            superseded += [supply.stored for supply in own if not supply.classes]

    every, place = settings.tracking.key_frames, pl.int_range(pl.len())
    # The last frame is examined too, so that every other one lies between two that were.
    is_key = ((place % every == 0) | (place == pl.len() - 1)).over("sequence")
    is_supplied = pl.col("sequence").is_in([supply.sequence for supply in supplies])
    examined = frames.filter(~is_supplied).with_columns(key=is_key)
    skipped = frozenset(frames["item"]).difference(examined.filter("key")["item"])
    return Plan(examined, supplies, outranked, superseded, skipped, every)


def _supplies(
    workspace: Workspace, ontology: Ontology, targets: Sequence[str]
) -> dict[str, list[Supply]]:
    found: dict[str, list[Supply]] = {}
    for stored in reversed(workspace.datasets.all("machine")):
        record = stored.record
        meant = as_people(record.format, record.covers, targets)
        names = {own: ontology.find(meant.get(own, own)) for own in record.covers}
        for sequence in _sequences_of(workspace, stored):
            newer = found.setdefault(sequence, [])
            taken = {name for supply in newer for name in supply.classes.values()}
            classes = {own: c.name for own, c in names.items() if c and c.name not in taken}
            newer.append(Supply(stored, sequence, classes))
    return dict(sorted(found.items()))


def _sequences_of(workspace: Workspace, stored: StoredDataset) -> list[str]:
    """By the project's names, which differ from the file's where two clips have one name."""
    stated = workspace.datasets.scan(stored, "images").select("frame").collect()
    if stated["frame"].has_nulls():
        return []
    return workspace.sequences.of_dataset(stored.id)
