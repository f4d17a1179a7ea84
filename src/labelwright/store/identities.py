"""The ids by which an item is recognised once its file's bytes have changed."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from labelwright.core.batching import batched
from labelwright.core.storage import Stamp
from labelwright.store.places import Places

Size = tuple[int | None, int | None]
_ITEMS_A_QUERY = 5000
_LABELLED = """(
    EXISTS (SELECT 1 FROM standing WHERE standing.item = {0} AND kind NOT IN ('skip', 'check'))
    OR EXISTS (SELECT 1 FROM members JOIN datasets ON datasets.id = dataset
        WHERE members.item = {0} AND NOT removed)
)"""
REPLACED = """SELECT item FROM replaced
    WHERE NOT EXISTS (SELECT 1 FROM files WHERE files.item = replaced.item AND NOT missing)"""
"""Selects the items whose file shows something else, and which no other file holds."""


@dataclass(frozen=True, slots=True)
class Unidentified:
    """A file of an item that lacks one of its ids."""

    item: str
    path: Path
    content: str
    """The id that the file's bytes must still have."""
    size: tuple[int, int]
    lacks_encoding: bool
    lacks_pixels: bool
    has_human_labels: bool
    """It is in a dataset that people labelled."""


class Identities:
    """Each item's aliases and pixel id, and the record of the items that were replaced."""

    def __init__(self, connection: sqlite3.Connection, places: Places) -> None:
        self._db, self._places = connection, places

    def saving(self) -> AbstractContextManager[object]:
        """A transaction, unless the caller is in one."""
        return nullcontext() if self._db.in_transaction else self._db

    def mark_replaced(self, condition: str, *values: object) -> None:
        """Record that the files which meet an SQL condition are about to show something else."""
        query = f"""INSERT OR REPLACE INTO replaced
            SELECT item, name, path, (SELECT coalesce(max(id), 0) FROM answers)
            FROM files WHERE {condition}"""
        self._db.execute(query, values)

    def put_alias(self, alias: str, item: str) -> None:
        """Record another id for an item, or for a whole video whose frames' ids derive from it."""
        self._db.execute("INSERT OR IGNORE INTO aliases VALUES (?, ?)", (alias, item))

    def put(self, file: Unidentified, pixels: str | None) -> None:
        """Record that the file was read, with its pixel id if it was decoded."""
        self._db.execute("DELETE FROM unidentified WHERE item = ?", (file.item,))
        if pixels:
            query = "INSERT OR IGNORE INTO pixels VALUES (?, ?, ?, ?)"
            self._db.execute(query, (file.item, pixels, *file.size))

    def known_as(self, content: str, encoding: str | None = None) -> list[str]:
        """The items that have either id; first the one whose own id is `content`."""
        query = """SELECT id FROM items WHERE id = :content
            UNION ALL SELECT item FROM aliases WHERE id IN (:content, :encoding)"""
        rows = self._db.execute(query, {"content": content, "encoding": encoding})
        return [item for (item,) in rows]

    def with_pixels(self, pixels: str) -> list[str]:
        """The items that have this pixel id."""
        rows = self._db.execute("SELECT item FROM pixels WHERE id = ?", (pixels,))
        return [item for (item,) in rows]

    def has_pixels(self, item: str, size: Size) -> bool:
        """Whether the item has a pixel id, and that size."""
        query = "SELECT 1 FROM pixels WHERE item = ? AND width = ? AND height = ?"
        return self._db.execute(query, (item, *size)).fetchone() is not None

    def decoded(self, size: Size) -> dict[str, list[tuple[str, Stamp]]]:
        """The items of this size that have a pixel id, each with its files as last seen."""
        rows = self._db.execute(
            """SELECT pixels.item, coalesce(container, path), size, modified_ns FROM pixels
            LEFT JOIN files ON files.item = pixels.item AND NOT missing
            WHERE width = ? AND height = ?""",
            size,
        )
        files: dict[str, list[tuple[str, Stamp]]] = {}
        for item, path, *stamp in rows:
            own = files.setdefault(item, [])
            own += [(self._places.text(path), (stamp[0], stamp[1]))] if path else []
        return files

    def is_worked_on(self, item: str) -> bool:
        """Whether it is labelled, in a dataset or queued."""
        queued = "EXISTS (SELECT 1 FROM picks WHERE item = :item)"
        query = f"SELECT {_LABELLED.format(':item')} OR {queued}"
        return bool(self._db.execute(query, {"item": item}).fetchone()[0])

    def lacking(self, items: Sequence[str]) -> Iterator[Unidentified]:
        """A file for each of these items that has one, and lacks an id."""
        for some in batched(items, _ITEMS_A_QUERY):
            rows = self._db.execute(
                """SELECT items.id, files.path, coalesce(content, items.id), width, height,
                    items.id IN (SELECT item FROM unidentified) AS lacks_encoding,
                    items.id NOT IN (SELECT item FROM pixels) AS lacks_pixels,
                    EXISTS (SELECT 1 FROM members JOIN datasets ON datasets.id = dataset
                        WHERE members.item = items.id AND NOT removed
                        AND json_extract(record, '$.kind') != 'machine')
                FROM json_each(?) JOIN items ON items.id = value JOIN files ON files.rowid = (
                    SELECT min(rowid) FROM files WHERE item = items.id AND NOT missing
                ) WHERE width NOT NULL AND (lacks_encoding OR lacks_pixels)
                ORDER BY container, part, key""",
                (json.dumps(some),),
            ).fetchall()
            for item, path, content, width, height, *flags in rows:
                yield Unidentified(item, self._places.path(path), content, (width, height), *flags)

    def unidentified(self, size: Size) -> list[str]:
        """The items of this size that were stored with no id but their bytes'."""
        query = "SELECT item FROM unidentified WHERE width = ? AND height = ?"
        return [item for (item,) in self._db.execute(query, size)]

    def is_unidentified(self, item: str) -> bool:
        """Whether it was stored with no id but its bytes'."""
        query = "SELECT 1 FROM unidentified WHERE item = ?"
        return self._db.execute(query, (item,)).fetchone() is not None

    def urgent(self) -> tuple[list[str], list[str]]:
        """The unidentified items that are answered; and those that are queued or in a dataset."""
        rows = self._db.execute("SELECT item, urgent FROM unidentified WHERE urgent > 0").fetchall()
        return [item for item, n in rows if n == 2], [item for item, n in rows if n == 1]

    def replaced(self) -> list[str]:
        """The items whose file shows something else, and which no other file holds."""
        return [item for (item,) in self._db.execute(REPLACED)]

    def set_aside(self) -> list[str]:
        """The names of the replaced items with labels, until the new image is answered in full."""
        rows = self._db.execute(
            f"""SELECT name FROM replaced AS old
            WHERE item IN ({REPLACED}) AND {_LABELLED.format("old.item")} AND NOT EXISTS (
                SELECT 1 FROM files JOIN standing USING (item)
                WHERE path = old.path AND kind = 'item' AND standing.id > last_answer
            )"""
        )
        return [name for (name,) in rows]

    def files_of_people(self) -> Iterator[tuple[str, str, Stamp, str]]:
        """The item, path, stamp and name of each file that has an answer or people's labels."""
        rows = self._db.execute(
            """SELECT item, path, size, modified_ns, name FROM files WHERE NOT missing AND item IN (
                SELECT item FROM standing WHERE kind NOT IN ('skip', 'check')
                UNION SELECT item FROM datasets JOIN members ON datasets.id = dataset
                WHERE NOT removed AND json_extract(record, '$.kind') != 'machine'
            )"""
        )
        for item, path, size, modified, name in rows.fetchall():
            yield item, self._places.text(path), (size, modified), name
