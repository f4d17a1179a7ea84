"""The project's items, the files that hold them, and the folders that are watched for more."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

import polars as pl

from labelwright.core.files import as_path
from labelwright.core.items import Item
from labelwright.core.storage import Stamp
from labelwright.store.identities import Identities
from labelwright.store.places import Places

NAMED = "0" * 12
"""Starts the id of an item that is known by a label file's name for it, not by its bytes."""
GONE, NOT_SAMPLED = 1, 2
"""Why a file is `missing`: the second is a frame that a lower sampling rate passes over."""
_PAGE = 2048
# An item goes by the name and path of its first file that is still there.
_ITEMS = """
    SELECT items.id, coalesce(files.name, items.name), files.path, width, height, group_name,
        content
    FROM items LEFT JOIN files ON files.rowid = (
        SELECT min(rowid) FROM files WHERE item = items.id AND NOT missing
    )
"""
_PUT = """
    INSERT INTO items VALUES {} ON CONFLICT DO UPDATE SET
        width = coalesce(width, excluded.width),
        height = coalesce(height, excluded.height),
        group_name = coalesce(excluded.group_name, group_name)
"""
ITEM_TABLE = pl.Schema(
    {
        "item": pl.String(),
        "name": pl.String(),
        "path": pl.String(),
        "width": pl.Int32(),
        "height": pl.Int32(),
        "group": pl.String(),
        "content": pl.String(),
    }
)


@dataclass(frozen=True, slots=True)
class KnownFile:
    """A file as it was last seen, and the item that it holds."""

    path: Path
    item: str
    name: str
    size: int
    modified_ns: int
    missing: bool = False
    content: str | None = None
    """The id of its bytes, where that is not its item's."""


@dataclass(frozen=True, slots=True)
class Watch:
    """A folder, file or URL that was added, and how it is read."""

    path: Path
    group_by: str | None
    fps: float | None
    sequence: bool


class Items:
    """The project's items, their files and the watched folders."""

    def __init__(self, connection: sqlite3.Connection, places: Places) -> None:
        self._db, self._places = connection, places
        self.identities = Identities(connection, places)

    def put(self, items: Iterable[Item]) -> None:
        """Add items, or fill in what was not known of them. A new group replaces the old."""
        self._put((item.id, item.name, item.width, item.height, item.group) for item in items)

    def put_table(self, items: pl.DataFrame) -> None:
        """Store a table of items, in the order of their ids so that each page is visited once."""
        rows = items["item", "name", "width", "height", "group"].sort("item", maintain_order=True)
        self._put(rows.iter_rows(buffer_size=8 * _PAGE))

    def _put(self, rows: Iterator[tuple[Any, ...]]) -> None:
        """Many rows a statement, since starting one costs more than a row does."""
        while some := list(islice(rows, 150)):
            values = ", ".join(["(?, ?, ?, ?, ?)"] * len(some))
            self._db.execute(_PUT.format(values), list(chain.from_iterable(some)))

    def put_file(self, file: KnownFile) -> None:
        """Record what a file holds. Another item that it held is marked as replaced."""
        path = self._places.stored(file.path)
        self.identities.mark_replaced("path = ? AND item != ?", path, file.item)
        self._db.execute("DELETE FROM replaced WHERE item = ?", (file.item,))
        self._db.execute(
            """
            INSERT INTO files VALUES (?, ?, ?, ?, ?, ?, NULL, NULL, ?) ON CONFLICT DO UPDATE SET
                item = excluded.item, size = excluded.size, modified_ns = excluded.modified_ns,
                missing = excluded.missing, content = excluded.content
            """,
            (path, file.item, file.name, file.size, file.modified_ns, file.missing, file.content),
        )

    def file(self, path: Path) -> KnownFile | None:
        """The record of the file at this path, if there is one."""
        query = "SELECT * FROM files WHERE path = ?"
        row = self._db.execute(query, (self._places.stored(path),)).fetchone()
        return self._file(row) if row else None

    def files(self) -> Iterator[KnownFile]:
        """Every known file, missing ones included, in order of path."""
        for row in self._pages("SELECT * FROM files WHERE path > ? ORDER BY path"):
            yield self._file(row)

    def stamps(self) -> dict[str, Stamp | None]:
        """The size and date of each single-image file, by absolute path. None if it is gone."""
        query = "SELECT path, size, modified_ns, missing FROM files WHERE container IS NULL"
        return {
            self._places.text(path): None if missing else (size, modified)
            for path, size, modified, missing in self._db.execute(query)
        }

    def mark_gone(self, path: str) -> None:
        """Record that the file at this path is gone."""
        query = f"UPDATE files SET missing = {GONE} WHERE path = ? AND NOT missing"
        self._db.execute(query, (self._places.stored(path),))

    def gone(self) -> list[str]:
        """The items that had a file which is no longer there, or no longer sampled."""
        return [item for (item,) in self._db.execute("SELECT item FROM files WHERE missing")]

    def group_of(self, item: str) -> str | None:
        """An item's group, if it has one."""
        query = "SELECT max(group_name) FROM items WHERE id = ?"
        return self._db.execute(query, (item,)).fetchone()[0]

    def first_pages(self) -> list[tuple[str, str, str]]:
        """Each document's path and name, and the item of its first page."""
        query = """SELECT container, containers.name, item FROM containers
            JOIN files ON container = containers.path AND part = 1
            WHERE NOT missing AND files.path GLOB '*#page=1'"""
        return [(self._places.text(row[0]), row[1], row[2]) for row in self._db.execute(query)]

    def paths_of(self, item: str) -> list[Path]:
        """The files that hold an item, in the order found."""
        query = "SELECT path FROM files WHERE item = ? AND NOT missing ORDER BY rowid"
        return [self._places.path(path) for (path,) in self._db.execute(query, (item,))]

    def has(self, item: str) -> bool:
        """Whether an item has this id."""
        return self._db.execute("SELECT 1 FROM items WHERE id = ?", (item,)).fetchone() is not None

    def files_of_copies(self, items: pl.Series) -> pl.DataFrame:
        """The `item`, `path` and `bytes` of the files of these items, and of identical files."""
        query = """SELECT item, path, size FROM files WHERE NOT missing AND item IN (
            SELECT value FROM json_each(?)
            UNION SELECT item FROM files WHERE NOT missing GROUP BY item HAVING count(*) > 1
        ) ORDER BY rowid"""
        schema = {"item": pl.String(), "path": pl.String(), "bytes": pl.Int64()}
        files = self._frame(query, (json.dumps(items.to_list()),), schema)
        paths = pl.Series(map(self._places.text, files["path"]), dtype=pl.String)
        return files.with_columns(path=paths)

    def get(self, item: str) -> Item:
        """The item with this id, which must exist."""
        return self._item(self._db.execute(f"{_ITEMS} WHERE items.id = ?", (item,)).fetchone())

    def with_id_prefix(self, prefix: str) -> list[Item]:
        """Up to 20 items whose id starts this way."""
        query = f"{_ITEMS} WHERE items.id >= ? AND items.id < ? LIMIT 20"
        return [self._item(row) for row in self._db.execute(query, (prefix, f"{prefix}~"))]

    def with_path_ending(self, ending: str) -> list[Item]:
        """Up to 20 items that have this name, or a path that ends with it."""
        query = f"""{_ITEMS} WHERE items.name = :name OR items.id IN (
            SELECT item FROM files WHERE NOT missing
            AND substr('/' || replace(path, '\\', '/'), -length(:name) - 1) = '/' || :name
        ) LIMIT 20"""
        return [self._item(row) for row in self._db.execute(query, {"name": ending})]

    def images(self) -> Iterator[Item]:
        """The items that have a file: by id, then each video's or document's in its own order."""
        whole = "files.path IS NOT NULL AND container IS NULL"
        query = f"{_ITEMS} WHERE {whole} AND items.id > ? ORDER BY items.id"
        yield from map(self._item, self._pages(query))
        query = f"""SELECT id, files.name, path, width, height, group_name, content,
            container, part
            FROM files JOIN items ON id = item
            WHERE container IS NOT NULL AND (container, part) > (?, ?) AND files.rowid = (
                SELECT min(rowid) FROM files WHERE item = id AND NOT missing
            ) ORDER BY container, part LIMIT {_PAGE}"""
        last = ("", 0)
        while rows := self._db.execute(query, last).fetchall():
            yield from (self._item(row[:7]) for row in rows)
            last = rows[-1][7:]

    def without_files(self, *, sized: bool | None = None) -> list[Item]:
        """The items that a label file named and whose image was never found.

        `sized` keeps only those whose size is known, or only those whose size is not.
        """
        query = f"""{_ITEMS} WHERE items.id GLOB '{NAMED}*'
            AND (:sized IS NULL OR (width NOT NULL) = :sized)"""
        return [self._item(row) for row in self._db.execute(query, {"sized": sized})]

    def has_files(self) -> bool:
        """Whether any item has a file."""
        return bool(self._db.execute("SELECT 1 FROM files WHERE NOT missing LIMIT 1").fetchone())

    def count_without_files(self) -> int:
        """How many items a label file named whose image was never found."""
        query = f"SELECT count(*) FROM items WHERE id GLOB '{NAMED}*'"
        return self._db.execute(query).fetchone()[0]

    def share_a_dataset(self, item: str, other: str) -> bool:
        """Whether some dataset has both items."""
        query = """SELECT dataset FROM members WHERE item = ?
            INTERSECT SELECT dataset FROM members WHERE item = ?"""
        return self._db.execute(query, (item, other)).fetchone() is not None

    def merge(self, named: Item, image: str) -> None:
        """Move the labels of an item that had no file to the item `image`."""
        for table in ("members", "frames"):
            self._db.execute(f"UPDATE {table} SET item = ? WHERE item = ?", (image, named.id))
        self._db.execute("DELETE FROM items WHERE id = ?", (named.id,))
        self._db.execute(
            "UPDATE items SET group_name = coalesce(group_name, ?) WHERE id = ?",
            (named.group, image),
        )

    def table(self, among: pl.Series | None = None) -> pl.DataFrame:
        """Every item, or these, as ITEM_TABLE in the order of their ids."""
        ids = () if among is None else (json.dumps(among.to_list()),)
        wanted = "IN (SELECT value FROM json_each(?))" if ids else "NOT NULL"
        # Polars joins the files sooner than SQLite looks each up.
        query = f"SELECT id, name, width, height, group_name FROM items WHERE id {wanted}"
        schema = {k: v for k, v in ITEM_TABLE.items() if k not in ("path", "content")}
        items = self._frame(f"{query} ORDER BY id", ids, schema)
        query = f"SELECT item, name, path, content FROM files WHERE NOT missing AND item {wanted}"
        schema = dict.fromkeys(("item", "file", "path", "content"), pl.String())
        files = self._frame(f"{query} ORDER BY rowid", ids, schema)
        files = files.filter(pl.col("item").is_first_distinct())
        files = files.with_columns(
            path=pl.Series(map(self._places.text, files["path"]), dtype=pl.String)
        )
        found = items.join(files, on="item", how="left", maintain_order="left")
        return found.with_columns(name=pl.coalesce("file", "name")).select(ITEM_TABLE.names())

    def _frame(self, query: str, values: tuple[str, ...], schema: dict[str, Any]) -> pl.DataFrame:
        cursor, frames = self._db.execute(query, values), [pl.DataFrame(schema=schema)]
        while rows := cursor.fetchmany(_PAGE):
            frames.append(
                pl.DataFrame(dict(zip(schema, zip(*rows, strict=True), strict=True)), schema)
            )
        return pl.concat(frames, rechunk=True)

    def counts(self) -> dict[str, int]:
        """How many distinct images, duplicate files and missing images the project has."""
        images, files = self._db.execute(
            "SELECT count(DISTINCT item), count(*) FROM files WHERE NOT missing"
        ).fetchone()
        (missing,) = self._db.execute(
            f"""SELECT count(DISTINCT item) FROM files
            WHERE missing = {GONE} AND item NOT IN (SELECT item FROM files WHERE NOT missing)"""
        ).fetchone()
        return {"pictures": images, "duplicates": files - images, "missing": missing}

    def watch(
        self, folder: Path, group_by: str | None, fps: float | None = None, sequence: bool = False
    ) -> None:
        """Record a folder to scan for images. Options that are not given stay as they were.

        A rate replaces any that was given for a path inside the folder.
        """
        if fps is not None:
            inside = [path for path in self.watched() if path.is_relative_to(folder)]
            query = "UPDATE folders SET fps = NULL WHERE path = ?"
            self._db.executemany(query, [(self._places.stored(path),) for path in inside])
        self._db.execute(
            """INSERT INTO folders VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET
            group_by = coalesce(excluded.group_by, group_by), fps = coalesce(excluded.fps, fps),
            sequence = sequence OR excluded.sequence""",
            (self._places.stored(folder), group_by, fps, sequence),
        )

    def watched(self) -> dict[Path, Watch]:
        """The watched folders, files and URLs, in the order added."""
        rows = self._db.execute("SELECT * FROM folders ORDER BY rowid")
        watches = (Watch(self._places.path(row[0]), row[1], row[2], bool(row[3])) for row in rows)
        return {watch.path: watch for watch in watches}

    def _pages(self, query: str) -> Iterator[Any]:
        """A page at a time, keyed by the first column, so that no read lock is held for long."""
        last = ""
        while rows := self._db.execute(f"{query} LIMIT {_PAGE}", (last,)).fetchall():
            yield from rows
            last = rows[-1][0]

    def _item(self, row: Any) -> Item:
        return Item(row[0], row[1], self._places.path(row[2]) if row[2] else None, *row[3:])

    def _file(self, row: Any) -> KnownFile:
        path, item, name, size, modified_ns, missing = row[:6]
        stamp = size, modified_ns
        return KnownFile(self._places.path(path), item, name, *stamp, bool(missing), row[8])


def as_items(table: pl.DataFrame) -> list[Item]:
    """The items in some rows of `Items.table()`."""
    rows = table["item", "name", "path", "width", "height", "group", "content"].iter_rows()
    return [Item(item, name, path and as_path(path), *rest) for item, name, path, *rest in rows]
