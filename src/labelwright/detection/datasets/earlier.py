"""Name a dataset: find the one that a label file was added as before, wherever it has moved."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from operator import eq
from pathlib import Path

from labelwright.core.errors import LabelwrightError, listed
from labelwright.core.files import as_path, as_text
from labelwright.formats.archives import archive_in
from labelwright.store.datasets import StoredDataset
from labelwright.store.workspace import Workspace

# These say nothing about which dataset a file belongs to.
_COMMON_NAMES = {"annotations", "annotation", "labels", "data", "instances_default", "tasks"}


@dataclass(frozen=True)
class NewFile:
    """A label file that is being added with no name of its own."""

    path: Path
    kind: str
    covers: Sequence[str]
    members: Sequence[str]
    splits: Sequence[str]
    narrowed: bool
    """Its classes were chosen with --covers, so other datasets may hold the file's others."""
    replace: bool


def dataset_name(workspace: Workspace, new: NewFile, notes: list[str]) -> str:
    """The name that this file has in the project, or else the next one that is free."""
    stem = new.path.stem if new.path.is_file() else new.path.name
    is_common = stem.lower().strip("_").removesuffix(".coco") in _COMMON_NAMES
    base = "-".join([as_text(new.path.parent.name if is_common else stem), *new.splits])
    stored = workspace.datasets.all()
    ranks = {one.record.name: _match_rank(workspace, one, new, base) for one in stored}
    best = max(filter(None, ranks.values()), default=None)
    same = [name for name, rank in ranks.items() if rank and rank == best]
    if len(same) > 1 and new.replace:
        raise LabelwrightError(
            f"{new.path} could replace any of {listed(same)}. Say which with --name."
        )
    if same:
        return same[0]
    if new.replace and stored:
        notes.append(
            f"Nothing was replaced, as no dataset came from this file. The others are "
            f"{listed(ranks, 5)}; `labelwright remove NAME` takes one out."
        )
    names = (base if number == 1 else f"{base}-{number}" for number in range(1, len(ranks) + 2))
    return next(name for name in names if name not in ranks)


def _match_rank(
    workspace: Workspace, stored: StoredDataset, new: NewFile, base: str
) -> tuple[int, ...] | None:
    """How well a stored dataset passes for an earlier version of the new one. None if not."""
    record, origin = stored.record, as_path(stored.record.origin)
    same_classes = record.covers == tuple(new.covers) or stored.declared(new.covers)
    has_its_name = bool(re.fullmatch(rf"{re.escape(base)}(-\d+)?", record.name))
    shares_classes = not set(record.covers).isdisjoint(new.covers)
    if not same_classes and not (new.replace and (shares_classes or not new.narrowed)):
        return None
    if not (origin == new.path and has_its_name):
        places = _places_of(origin, workspace.root)
        may_be_it = origin.name == new.path.name or (new.replace and shares_classes)
        has_moved = not places and may_be_it and record.kind == new.kind
        if not (new.path in places or has_moved):
            return None
        members = set(workspace.datasets.members(stored))
        if not new.replace and (origin == new.path or members != set(new.members)):
            return None
        # A file that was moved or renamed is known by its images. One that moved with the project
        # may have been given new ones.
        if members.isdisjoint(new.members) and not (has_its_name and places == {new.path}):
            return None
    shared = sum(takewhile(bool, map(eq, reversed(origin.parts), reversed(new.path.parts))))
    return shared, same_classes, record.kind == new.kind, has_its_name, shares_classes


def _places_of(origin: Path, root: Path) -> set[Path]:
    """Where a file may be today: where it was, or where a move or copy of the project took it."""
    tails = [origin.parts[start:] for start in range(1, len(origin.parts))]
    places = {origin, *(home.joinpath(*tail) for home in (root, *root.parents) for tail in tails)}
    return {place for place in places if os.path.lexists(archive_in(place) or place)}
