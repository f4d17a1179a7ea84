"""`snapshot`: name the dataset as it is, or list the names."""

from dataclasses import dataclass
from datetime import UTC, datetime

import polars as pl

from labelwright.core.display import Displayable
from labelwright.core.progress import Progress
from labelwright.core.tables import conformed
from labelwright.store.moments import now
from labelwright.store.snapshots import (
    HELD_LABELS,
    NOW,
    Contents,
    Snapshot,
    Snapshots,
    people_at_work,
)
from labelwright.store.workspace import Workspace
from labelwright.verbs.kinds import kind_of

_TABLES = ("items", "labels", "people")


@dataclass(frozen=True)
class SnapshotList(Displayable):
    """The project's snapshots, oldest first."""

    snapshots: list[Snapshot]


@dataclass(frozen=True)
class Version:
    """A snapshot, or the dataset as it is, with the tables that `diff` compares."""

    record: Snapshot
    items: pl.DataFrame
    labels: pl.DataFrame
    people: pl.DataFrame
    """As `people_at_work` gives it."""


def take_snapshot(workspace: Workspace, name: str, progress: Progress) -> Snapshot:
    """Store the dataset as it is under a new name."""
    store = Snapshots(workspace)
    name = store.check_name(name)
    with workspace.transaction():
        workspace.ontologies.record()  # The settings may have been edited by hand.
    before = now(workspace)
    contents = kind_of(workspace, progress).contents()
    with store.draft() as (folder, copy):
        if now(copy) != before:  # People may answer at any time.
            contents = kind_of(copy, progress).contents()
        version = _version(copy, name, contents)
        copy.connection.close()
        tables = {table: getattr(version, table) for table in _TABLES}
        store.add(folder, version.record, {**tables, **contents.settled})
    return version.record


def list_snapshots(workspace: Workspace) -> SnapshotList:
    """The project's snapshots."""
    return SnapshotList(Snapshots(workspace).all())


def read_version(workspace: Workspace, name: str | None, progress: Progress) -> Version:
    """The snapshot of this name, or for None or `now` the dataset as it is."""
    if is_now(name):
        return _version(workspace, NOW, kind_of(workspace, progress).contents())
    store = Snapshots(workspace)
    items, labels, people = map(store.frozen(str(name)).table, _TABLES)
    return Version(store.get(str(name)), items, conformed(labels, HELD_LABELS), people)


def is_now(name: str | None) -> bool:
    """Whether a name stands for the dataset as it is."""
    return name is None or name.strip().casefold() == NOW


def _version(workspace: Workspace, name: str, contents: Contents) -> Version:
    splits = contents.items["split"].drop_nulls().value_counts().sort("count", descending=True)
    record = Snapshot(
        name=name,
        created=datetime.now(UTC).isoformat(timespec="microseconds"),
        unit=kind_of(workspace).unit,
        items=contents.items.height,
        labels=contents.labels.height,
        classes=contents.classes,
        splits=dict(splits.rows()),
        ontology_version=workspace.ontology().version,
        moment=now(workspace),
    )
    return Version(record, contents.items, contents.labels, people_at_work(workspace))
