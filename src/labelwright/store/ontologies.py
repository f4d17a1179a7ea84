"""Every version of the project's ontology. A class keeps its id from one to the next."""

import json
import sqlite3
from collections.abc import Callable, Sequence
from typing import Literal, get_args

from pydantic import BaseModel

from labelwright.core.class_history import UNCHANGED, ClassHistory, Renaming
from labelwright.core.errors import LabelwrightError
from labelwright.core.ontology import ObjectClass, Ontology, exact_key, name_key

Work = Literal["answers", "datasets", "runs", "row_tables", "row_students"]
"""The tables whose entries hold class names."""


class ClassChange(BaseModel, frozen=True, defer_build=True):
    """A rename, merge or removal, with what it takes to undo it."""

    summary: str
    versions: tuple[int, int]
    """The ontology's version before it and after it."""
    settings: tuple[str, str]
    """The text of `labelwright.yaml` before it and after it."""
    removed: tuple[str, ...] = ()


class Ontologies:
    """The recorded versions, followed by the classes that `declared` gives if those differ."""

    def __init__(
        self, connection: sqlite3.Connection, declared: Callable[[], tuple[ObjectClass, ...]]
    ) -> None:
        self._db, self._declared = connection, declared
        self._versions: list[Ontology] = []
        self._began: list[dict[str, int]] = []
        self._identified: tuple[tuple[ObjectClass, ...], Ontology] | None = None
        self._history: ClassHistory | None = None
        self._renamings: dict[int, Renaming] = {}
        # What a command stores belongs to the version that it ends with.
        self._opened = self._highest_ids()
        self._read_new()

    def current(self) -> Ontology:
        """The declared classes with their ids: the latest version, or else the next."""
        classes = self._declared()
        if self._identified is None or self._identified[0] is not classes:
            self._identified, self._history = (classes, self.identify(classes)), None
        return self._identified[1]

    def version(self, number: int) -> Ontology:
        """A recorded version, with the ids that its classes have now. Versions count from 1."""
        history, current = self.history(), self.current()
        ids = dict(zip(history.present.by_id, current.by_id, strict=True))
        spare = max(self.highest_id(), *current.by_id, 0)
        classes = []
        for lasting, entry in zip(
            history.versions[number - 1].by_id, self._versions[number - 1].classes, strict=True
        ):
            free = spare + lasting if entry.id in current.by_id else entry.id
            classes.append(entry.model_copy(update={"id": ids.get(lasting, free)}))
        return Ontology(classes, number)

    def history(self) -> ClassHistory:
        """Every version up to the current one."""
        current = self.current()
        if self._history is None:
            removed = [(c.versions[0], name) for c in self.changes() for name in c.removed]
            versions = [*self._versions[: current.version - 1], current]
            made = "SELECT json_extract(record, '$.versions[1]'), undone FROM class_changes"
            commanded = {version for row in self._db.execute(made) for version in row}
            self._history, self._renamings = ClassHistory(versions, removed, commanded), {}
        return self._history

    def renaming(self, table: Work, entry_id: int) -> Renaming:
        """The map from the class names in one entry of a table to the present ones."""
        began = [*self._began, self._opened][: self.current().version]
        return self.renaming_since(sum(ids.get(table, 0) < entry_id for ids in began[1:]) + 1)

    def renaming_since(self, version: int) -> Renaming:
        """The map from a version's class names to the present ones."""
        history = self.history()
        if len(history.versions) == 1:
            return UNCHANGED
        position = min(max(version, 1), len(history.versions)) - 1
        if position not in self._renamings:
            self._renamings[position] = Renaming(history, position)
        return self._renamings[position]

    def identify(self, classes: Sequence[ObjectClass]) -> Ontology:
        """The classes with their ids, as the latest version if nothing changed, else the next."""
        taken: dict[int, str] = {}
        for entry in classes:
            if entry.id and taken.setdefault(entry.id, entry.name) != entry.name:
                raise LabelwrightError(
                    f"Classes {taken[entry.id]!r} and {entry.name!r} both have id {entry.id}. "
                    "Remove one, and a free id will be given."
                )
        ids = [entry.id for entry in classes]
        # A class that was renamed keeps its id, if the old name stays as an alias.
        for by_alias in (False, True):
            for key in (exact_key, name_key):
                for version in reversed(self._versions):
                    if all(ids):
                        break
                    known = {key(entry.name): entry.id for entry in version.classes}
                    for place, entry in enumerate(classes):
                        for name in entry.aliases if by_alias else (entry.name,):
                            found = None if ids[place] else known.get(key(name))
                            if found and found not in taken:
                                ids[place], taken[found] = found, entry.name
        highest = max([self.highest_id(), *taken])
        identified = []
        for entry, class_id in zip(classes, ids, strict=True):
            highest += not class_id
            identified.append(entry.model_copy(update={"id": class_id or highest}))
        if self._versions and self._versions[-1].classes == tuple(identified):
            return self._versions[-1]
        return Ontology(identified, len(self._versions) + 1)

    def highest_id(self) -> int:
        """The highest id that any class has ever had."""
        return max((i for version in self._versions for i in version.by_id), default=0)

    def record(self, ontology: Ontology | None = None) -> None:
        """Keep this version, by default the current one, in the caller's transaction."""
        ontology = ontology or self.current()
        if ontology.version <= len(self._versions) or not ontology.classes:
            return
        classes = json.dumps([entry.model_dump() for entry in ontology.classes])
        self._db.execute(
            "INSERT OR IGNORE INTO ontologies VALUES (?, ?, ?)",
            (ontology.version, classes, json.dumps(self._opened)),
        )
        self._opened = self._highest_ids()
        self._read_new()

    def changes(self) -> list[ClassChange]:
        """The class changes that were not undone, oldest first."""
        rows = self._db.execute("SELECT record FROM class_changes WHERE NOT undone ORDER BY id")
        return [ClassChange.model_validate_json(record) for (record,) in rows]

    def add_change(self, change: ClassChange) -> None:
        """Log a class change, in the caller's transaction."""
        query = "INSERT INTO class_changes (record) VALUES (?)"
        self._db.execute(query, (change.model_dump_json(),))
        self._history = None

    def drop_last_change(self) -> None:
        """Mark the last change as undone by the latest version, in the caller's transaction."""
        self._db.execute(
            """UPDATE class_changes SET undone = (SELECT max(version) FROM ontologies)
            WHERE id = (SELECT max(id) FROM class_changes WHERE NOT undone)"""
        )
        self._history = None

    def _read_new(self) -> None:
        query = "SELECT version, classes, began FROM ontologies WHERE version > ? ORDER BY version"
        for version, classes, began in self._db.execute(query, (len(self._versions),)).fetchall():
            self._versions.append(
                Ontology([ObjectClass(**c) for c in json.loads(classes)], version)
            )
            self._began.append(json.loads(began))
        self._identified = self._history = None

    def _highest_ids(self) -> dict[str, int]:
        return {
            table: self._db.execute(f"SELECT coalesce(max(id), 0) FROM {table}").fetchone()[0]
            for table in get_args(Work)
        }
