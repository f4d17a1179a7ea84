"""Queries over all of a project's items that make no Python object for each."""

import json
import sqlite3
import zlib

import polars as pl

_FILES_AT_ONCE = 50_000


def images(connection: sqlite3.Connection) -> pl.Series:
    """The item of each file that is still there. An image repeats for each copy of it."""
    return _ids(connection, "SELECT group_concat(item) FROM files NOT INDEXED WHERE NOT missing")


def gone(connection: sqlite3.Connection, why: int) -> pl.Series:
    """The item of each file that is missing for this reason: GONE or NOT_SAMPLED."""
    return _ids(connection, f"SELECT group_concat(item) FROM files WHERE missing = {why:d}")


def sizeless(connection: sqlite3.Connection) -> pl.Series:
    """The items whose size is unknown."""
    return _ids(connection, "SELECT group_concat(id) FROM items WHERE width IS NULL")


def stamp(connection: sqlite3.Connection) -> list[int]:
    """Numbers that change when a file or a frame is added, goes or comes back."""
    query = """SELECT (SELECT max(rowid) FROM files), (SELECT count(*) FROM frames),
        count(*), total(rowid) FROM files WHERE missing"""
    return list(connection.execute(query).fetchone())


def checksum(connection: sqlite3.Connection) -> list[int]:
    """Numbers that also change when a file moves, or comes to hold another image."""
    # A page at a time, so that no read lock is held for long.
    query = """SELECT CAST(group_concat(path || item || name || missing) AS BLOB) FROM files
        WHERE rowid BETWEEN ? AND ?"""
    numbers, total = stamp(connection), 0
    for first in range(0, (numbers[0] or 0) + 1, _FILES_AT_ONCE):
        (text,) = connection.execute(query, (first, first + _FILES_AT_ONCE - 1)).fetchone()
        total = zlib.crc32(text or b"", total)
    return [*numbers, total]


def queues_stamp(connection: sqlite3.Connection) -> list[int]:
    """Numbers that change when items are queued, or a queue is withdrawn."""
    query = "SELECT count(*), total(withdrawn), (SELECT count(*) FROM picks) FROM queues"
    return list(connection.execute(query).fetchone())


def reviewers(connection: sqlite3.Connection, among: pl.Series | None) -> pl.DataFrame:
    """Each `item`, of all or of these, with each `reviewer` whose answer on it stands."""
    query = "SELECT DISTINCT item, reviewer FROM standing WHERE kind NOT IN ('skip', 'check')"
    ids = () if among is None else (json.dumps(among.to_list()),)
    query += " AND item IN (SELECT value FROM json_each(?))" if ids else ""
    rows = connection.execute(query, ids).fetchall()
    return pl.DataFrame(rows, dict.fromkeys(("item", "reviewer"), pl.String), orient="row")


def rematched(connection: sqlite3.Connection, dataset: int) -> int:
    """How many of a dataset's entries have gone to another item, as their images were found."""
    query = "SELECT rematched FROM datasets WHERE id = ?"
    return int(connection.execute(query, (dataset,)).fetchone()[0])


def any_dataset_removed(connection: sqlite3.Connection) -> bool:
    """Whether a dataset was ever removed or replaced."""
    return connection.execute("SELECT 1 FROM datasets WHERE removed").fetchone() is not None


def run_before_track_ids(connection: sqlite3.Connection) -> int | None:
    """The last run of `label` before the project began to store tracks' ids, if it had one."""
    run: int | None = connection.execute("SELECT run FROM run_before_track_ids").fetchone()[0]
    return run


def _ids(connection: sqlite3.Connection, query: str) -> pl.Series:
    """One string is ten times as quick to fetch as a row each. Ids hold no comma."""
    joined = pl.Series("item", connection.execute(query).fetchone(), pl.String)
    return joined.str.split(",").explode().drop_nulls()
