"""Tables that were added to the project: their rows, labels and votes, kept as they were read."""

import os
import sqlite3
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import reduce
from operator import add
from pathlib import Path
from typing import Any, Literal

import polars as pl
from pydantic import BaseModel

from labelwright.core.class_history import UNCHANGED, Renaming
from labelwright.core.display import Displayable
from labelwright.core.errors import check_choice
from labelwright.core.files import as_path, as_text
from labelwright.store.folders import new_folder, remove_others, write_tables
from labelwright.store.ontologies import Ontologies
from labelwright.store.row_states import RowStates

Part = Literal["rows", "labels", "probabilities"]
"""`rows` has `id` and the fields; `labels` has `id`, `source` and `label`; `probabilities` has
`id` and a column a class. Labels are stored apart, so that nothing can read one as a field.
A multi-label table's `labels` has a row for each class that is known, and says if it is `present`.
"""


class TableRecord(BaseModel, Displayable, frozen=True, defer_build=True):
    """What the database records of an added table."""

    name: str
    kind: str
    """`rows`, `human`, `machine`, `gold` or `votes`."""
    origin: str | None
    """None for a data frame."""
    modified_ns: int | None
    digest: str
    rows: int
    labels: int
    label_columns: tuple[str, ...]
    sources: tuple[str, ...]
    lists_every_look: bool
    """Its sources saw no row that it leaves out. Long votes may leave out abstentions."""
    adopted: tuple[str, ...]
    """The classes that it brought into the ontology."""
    made_up_ids: bool
    options: dict[str, Any]
    """How it was read, for when it is added again."""
    home: str | None = None
    """Where the project was when it was added."""
    changed_files: tuple[tuple[str, int], ...] = ()
    """The tables whose files had changed by then, each with the time of that change."""


@dataclass(frozen=True)
class StoredTable:
    """An added table: its record, and the folder of its parts."""

    folder: Path
    record: TableRecord
    names: Renaming = field(default=UNCHANGED, compare=False, repr=False)
    """Its labels are read by names that lead to the project's present classes."""

    @property
    def key(self) -> str:
        """What tells this version of the table from every other."""
        return self.folder.name

    @property
    def describes(self) -> bool:
        """Whether it gives its rows' fields, and not only their ids."""
        return len(self.scan("rows").collect_schema()) > 1

    def ids(self) -> pl.Series:
        """Its rows' ids, as the file gave them."""
        return self.scan("rows").select("id").collect()["id"]

    def has(self, part: Part) -> bool:
        """Whether it has this part."""
        return (self.folder / f"{part}.parquet").exists()

    def scan(self, part: Part) -> pl.LazyFrame:
        """One of its parts, lazily."""
        table = pl.scan_parquet(self.folder / f"{part}.parquet", glob=False)
        if part == "rows" or self.names is UNCHANGED:
            return table
        if part == "probabilities":
            columns: dict[str, list[str]] = {}
            for name in table.drop("id").collect_schema():
                columns.setdefault(f"p_{self.names.spelling(name[2:])}", []).append(name)
            sums = (reduce(add, map(pl.col, own)).alias(name) for name, own in columns.items())
            return table.select("id", *sums)
        labels = table.select(pl.col("label").drop_nulls().unique()).collect()["label"]
        if "present" in table.collect_schema():
            return _in_present_classes(table, labels, self.names)
        changes = self.names.changes(labels, keep_aliases=True)
        return table.with_columns(pl.col("label").replace(changes)) if changes else table


def _in_present_classes(table: pl.LazyFrame, labels: pl.Series, names: Renaming) -> pl.LazyFrame:
    """A merged class is present if one of its former classes is, and absent if all of them are."""
    renamed = pl.col("label").replace(names.changes(labels))
    if all(names.needed(label) <= names.parts(label) for label in labels):
        return table.with_columns(renamed)
    parts, needed = (
        pl.col("label").replace_strict({label: len(ids(label)) for label in labels})
        for ids in (names.parts, names.needed)
    )
    return (
        table.with_columns(renamed, parts=parts, needed=needed)
        .group_by("id", "source", "label", maintain_order=True)
        .agg(pl.col("present").any(), whole=pl.col("parts").sum() >= pl.col("needed").max())
        .filter(pl.col("present") | pl.col("whole"))
        .drop("whole")
    )


class RowTables:
    """The tables of a classification project, and the students and exports made from them."""

    def __init__(self, connection: sqlite3.Connection, data: Path, ontologies: Ontologies) -> None:
        self._db = connection
        self._ontologies = ontologies
        self._folder = data / "tables"
        self._root = data.parent
        self.states = RowStates(connection, self._folder)

    def add(self, record: TableRecord, parts: Mapping[Part, pl.DataFrame]) -> StoredTable:
        """Store a table, in the caller's transaction. One of the same name is set aside."""
        folder = self.new_folder()
        write_tables(folder, parts.items())
        self.remove(record.name)
        self._db.execute(
            "INSERT INTO row_tables (name, folder, record) VALUES (?, ?, ?)",
            (record.name, folder.name, record.model_dump_json()),
        )
        # In order, since SQLite fills its tree several times as fast that way.
        self._db.executemany(
            "INSERT OR IGNORE INTO items (id, name) VALUES (?, ?)",
            ((row, row) for row in parts["rows"]["id"].sort()),
        )
        return StoredTable(folder, record)

    def remove(self, name: str) -> None:
        """Set aside the table of this name. Its files stay."""
        self._db.execute("UPDATE row_tables SET removed = 1 WHERE name = ?", (name,))

    def all(self, *kinds: str, removed_too: bool = False) -> list[StoredTable]:
        """The tables in the order added, of every kind unless some are named."""
        rows = self._db.execute(
            "SELECT id, folder, record FROM row_tables WHERE ? OR NOT removed ORDER BY id",
            (removed_too,),
        )
        stored = [
            StoredTable(
                self._folder / folder,
                self._here(TableRecord.model_validate_json(record)),
                self._ontologies.renaming("row_tables", number),
            )
            for number, folder, record in rows
        ]
        return [table for table in stored if not kinds or table.record.kind in kinds]

    def _here(self, record: TableRecord) -> TableRecord:
        """The record, with the paths that moved along with the project in their new places."""
        if record.home == as_text(self._root):
            return record
        options, origin = dict(record.options), record.origin
        if "images" in options:
            options["images"] = self.moved(options["images"], record.home)
        if origin:
            sheet = f" [{options['sheet']}]" if "sheet" in options else ""
            origin = self.moved(origin.removesuffix(sheet), record.home) + sheet
        return record.model_copy(update={"origin": origin, "options": options})

    def moved(self, text: str, home: str | None) -> str:
        """Where a file is that was at this path while the project was at `home`."""
        path = as_path(text)
        if home and path.is_relative_to(as_path(home)):
            return as_text(self._root / path.relative_to(as_path(home)))
        if path.exists():
            return text
        # Format 6 did not record the home, which is then one of the folders that have gone.
        for old in [as_path(home)] if home else [p for p in path.parents if not p.exists()][::-1]:
            with suppress(ValueError):  # On another drive, it has no relative path.
                beside = Path(os.path.normpath(self._root / os.path.relpath(path, old)))
                if beside.exists():
                    return as_text(beside)
        return text

    def get(self, name: str) -> StoredTable:
        """The table of this name."""
        by_name = {table.record.name: table for table in self.all()}
        check_choice("table", name, by_name)
        return by_name[name]

    def new_folder(self) -> Path:
        """Make a folder for a table, a student or a state. `gc` clears it until registered."""
        return new_folder(self._folder)

    def add_student(self, folder: Path) -> None:
        """Register the student that was saved in this folder."""
        with self._db:
            self._db.execute("INSERT INTO row_students (folder) VALUES (?)", (folder.name,))

    def latest_student(self) -> Path | None:
        """The folder of the newest student, if there is one."""
        row = self._db.execute("SELECT folder FROM row_students ORDER BY id DESC").fetchone()
        return self._folder / row[0] if row else None

    def student_names(self) -> Renaming:
        """The map from the newest student's class names to the present ones."""
        (number,) = self._db.execute("SELECT max(id) FROM row_students").fetchone()
        return self._ontologies.renaming("row_students", number)

    def add_export(self, digest: str) -> None:
        """Record the digest of an exported file, so that it is recognised if it is added."""
        with self._db:
            self._db.execute("INSERT OR IGNORE INTO row_exports VALUES (?)", (digest,))

    def is_export(self, digest: str) -> bool:
        """Whether this project exported a file with this digest."""
        query = "SELECT 1 FROM row_exports WHERE digest = ?"
        return self._db.execute(query, (digest,)).fetchone() is not None

    def remove_unregistered(self) -> int:
        """Delete what killed commands left behind. The caller holds the project's lock."""
        query = """SELECT folder FROM row_tables UNION SELECT folder FROM row_students
            UNION SELECT folder FROM row_states"""
        known = {name for (name,) in self._db.execute(query)}
        return remove_others(self._folder, known)
