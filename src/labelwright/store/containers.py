"""Videos and documents: files that hold many images. Each frame or page is a row of `files`."""

import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from labelwright.core import parts
from labelwright.core.storage import Stamp
from labelwright.store.identities import Identities
from labelwright.store.items import GONE, NOT_SAMPLED
from labelwright.store.places import Places


@dataclass(frozen=True, slots=True)
class Container:
    """A video or a document, as it was when last read."""

    path: str
    name: str
    stamp: Stamp
    fps: float | None
    """The rate that it was sampled at."""
    pictures: int
    note: str | None = None
    """What the user should know of it, such as where it is cut off."""


class Containers:
    """The project's videos and documents."""

    def __init__(self, connection: sqlite3.Connection, places: Places) -> None:
        self._db, self._places = connection, places

    def all(self) -> dict[str, Container]:
        """Every container, by its absolute path."""
        found = map(self._container, self._db.execute("SELECT * FROM containers"))
        return {container.path: container for container in found}

    def get(self, path: str) -> Container | None:
        """The container at this path, if there is one."""
        query = "SELECT * FROM containers WHERE path = ?"
        row = self._db.execute(query, (self._places.stored(path),)).fetchone()
        return self._container(row) if row else None

    def put(self, container: Container, items: Iterable[tuple[int, str, str]]) -> None:
        """Record a container and its frames or pages, in place of those that it had.

        Each of `items` is a frame's or page's number, its item and its own content id.
        """
        path, name, stamp = self._places.stored(container.path), container.name, container.stamp
        self.mark_replaced(container.path, stamp)
        self._db.execute(
            f"""UPDATE files SET missing = iif((size, modified_ns) = (?, ?), {NOT_SAMPLED}, {GONE})
            WHERE container = ?""",
            (*stamp, path),
        )
        self._db.execute("DELETE FROM files WHERE path = ?", (path,))
        self._db.executemany(
            "INSERT OR REPLACE INTO files VALUES (?1, ?2, ?3, ?4, ?5, 0, ?6, ?7, nullif(?8, ?2))",
            (
                (parts.address(path, at), item, parts.name_of(name, at), *stamp, path, at, own)
                for at, item, own in items
            ),
        )
        self._db.execute(
            """DELETE FROM replaced
            WHERE item IN (SELECT item FROM files WHERE container = ? AND NOT missing)""",
            (path,),
        )
        self._db.execute(
            "INSERT OR REPLACE INTO containers VALUES (?, ?, ?, ?, ?, ?, ?)",
            (path, name, *stamp, container.fps, container.pictures, container.note),
        )

    def mark_replaced(self, path: str, stamp: Stamp) -> None:
        """Mark what the file held under another stamp as replaced, until it is found again."""
        stored, changed = self._places.stored(path), "(size, modified_ns) != (?2, ?3)"
        condition = f"(container = ?1 OR path = ?1) AND {changed} AND missing != {NOT_SAMPLED}"
        Identities(self._db, self._places).mark_replaced(condition, stored, *stamp)

    def regroup(self, path: str, group: str) -> None:
        """Put all of a container's frames or pages in one group."""
        self._db.execute(
            """UPDATE items SET group_name = ?
            WHERE id IN (SELECT item FROM files WHERE container = ?)""",
            (group, self._places.stored(path)),
        )

    def mark_gone(self, path: str) -> None:
        """Record that a container's file is gone. Its frames and their labels stay on record."""
        stored = self._places.stored(path)
        self._db.execute(
            f"UPDATE files SET missing = {GONE} WHERE container = ? AND NOT missing", (stored,)
        )
        self._db.execute(
            "UPDATE containers SET size = -1, modified_ns = -1, pictures = 0 WHERE path = ?",
            (stored,),
        )

    def _container(self, row: Any) -> Container:
        path, name, size, modified, fps, images, note = row
        return Container(self._places.text(path), name, (size, modified), fps, images, note)
