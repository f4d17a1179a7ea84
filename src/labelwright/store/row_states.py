"""Which key each row has.

Answers, picks, runs and students name a row by its key. A key is the id that the row had when it
was first seen, and stays with its content whatever becomes of that id.
"""

import json
import sqlite3
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import polars as pl

from labelwright.store.folders import write_tables


def _texts(*names: str) -> dict[str, Any]:
    return dict.fromkeys(names, pl.String)


PARTS = {
    # Every row ever seen, with its last id and content. `twin` is the first present row with the
    # same content. `born` and `left` number the states in which it came and went.
    "known": _texts("key", "id", "twin") | {"here": pl.Boolean, "born": pl.Int32, "left": pl.Int32},
    # The present rows whose id is not their key.
    "renamed": _texts("id", "key"),
    # A table's `own` ids that stand for another id, or for none, since the rows were renumbered.
    "placed": _texts("table", "own", "id"),
    # The key that a table's labels are on, where it is not their `own` id.
    "bound": _texts("table", "own", "key"),
    # The same for the runs of format 6, which name rows by id.
    "runs": _texts("run", "own", "key"),
    "images": _texts("image", "stamp", "pixels"),
}
_PICK = "queue, item, how, probability, focus"


@dataclass(frozen=True)
class RowState:
    """The rows' keys at one time. Each of `PARTS` is a file, or a frame that is not yet saved."""

    number: int = 0
    tables: tuple[str, ...] = ()
    """The folders of the tables that it was made from."""
    parts: Mapping[str, Path | pl.DataFrame] = field(default_factory=dict)

    def scan(self, part: str) -> pl.LazyFrame:
        """One of `PARTS`, lazily."""
        held = self.parts.get(part)
        if isinstance(held, Path):
            return pl.scan_parquet(held, glob=False)
        return pl.LazyFrame(schema=PARTS[part]) if held is None else held.lazy()

    def read(self, part: str) -> pl.DataFrame:
        """One of `PARTS`."""
        return self.scan(part).collect()

    def changed(self, **parts: pl.DataFrame) -> "RowState":
        """A copy with these parts. One that is as it was keeps its file."""
        new = {name: part for name, part in parts.items() if not part.equals(self.read(name))}
        return replace(self, parts={**self.parts, **new})

    def keys_of(self, ids: pl.Series) -> pl.Series:
        """The key of each present id."""
        return _replaced(ids, self.scan("renamed").select("id", "key"))

    def ids_of(self, keys: pl.Series) -> pl.Series:
        """The present id of each key."""
        return _replaced(keys, self.scan("renamed").select("key", "id"))

    def placed(self, table: str, own: pl.Series) -> pl.Series:
        """The present id of each of a table's ids; null where another row has taken it."""
        return _replaced(own, self.scan("placed").filter(table=table).drop("table"))

    def bound(self, table: str, own: pl.Series) -> pl.Series:
        """The key that each of a table's ids stood for when the table was added."""
        return _replaced(own, self.scan("bound").filter(table=table).drop("table"))

    def in_run(self, run: int, own: pl.Series) -> pl.Series:
        """The key of each of a run's rows."""
        return _replaced(own, self.scan("runs").filter(run=str(run)).drop("run"))


def _replaced(values: pl.Series, pairs: pl.LazyFrame) -> pl.Series:
    old, new = pairs.collect()
    return values.replace(old, new) if len(old) else values


class RowStates:
    """The stored states. Each change is made in the caller's transaction."""

    def __init__(self, connection: sqlite3.Connection, folder: Path) -> None:
        self._db, self._folder = connection, folder

    def latest(self) -> RowState | None:
        """The newest state, if there is one."""
        row = self._db.execute("SELECT record FROM row_states ORDER BY id DESC").fetchone()
        if row is None:
            return None
        record = json.loads(row[0])
        parts = {name: self._folder / path for name, path in record["parts"].items()}
        return RowState(record["number"], tuple(record["tables"]), parts)

    def add(self, state: RowState, folder: Path) -> None:
        """Save a state in an empty folder, and take the rows that it lacks out of the queues."""
        paths = {}
        for name, part in state.parts.items():
            path = part if isinstance(part, Path) else folder / f"{name}.parquet"
            if isinstance(part, pl.DataFrame):
                write_tables(folder, [(name, part)])
            paths[name] = path.relative_to(self._folder).as_posix()
        record = {"number": state.number, "tables": state.tables, "parts": paths}
        self._db.execute(
            "INSERT INTO row_states (folder, record) VALUES (?, ?)",
            (folder.name, json.dumps(record)),
        )
        gone = state.scan("known").filter(~pl.col("here")).select("key").collect()["key"]
        self._set_picks_aside(gone.to_list())

    def _set_picks_aside(self, gone: Collection[str]) -> None:
        keys = (json.dumps(gone),)
        for source, target, test in (
            ("row_picks_aside", "picks", "NOT IN"),
            ("picks", "row_picks_aside", "IN"),
        ):
            rows = f"FROM {source} WHERE item {test} (SELECT value FROM json_each(?))"
            self._db.execute(
                f"INSERT INTO {target} ({_PICK}) SELECT {_PICK} {rows} ORDER BY rowid", keys
            )
            self._db.execute(f"DELETE {rows}", keys)

    def dated_mentions(self) -> pl.DataFrame:
        """Every answer and pick: its `table`, `number`, `item` and the `second` it was made in."""
        rows = self._db.execute(
            """SELECT 'answers', id, item, strftime('%s', created) + 0 FROM answers
            WHERE item NOT NULL UNION ALL
            SELECT 'picks', picks.id, item, strftime('%s', created) + 0
            FROM picks JOIN queues ON queues.id = queue"""
        ).fetchall()
        schema = {"table": pl.String, "number": pl.Int64, "item": pl.String, "second": pl.Int64}
        return pl.DataFrame(rows, schema, orient="row")

    def give_keys(self, mentions: Sequence[tuple[str, int, str]]) -> None:
        """Upgrade answers and picks of format 6: each is a `table`, a `number` and its key."""
        query = "SELECT sql FROM sqlite_master WHERE name = 'answers_keep_their_picture'"
        (guard,) = self._db.execute(query).fetchone()
        self._db.execute("DROP TRIGGER answers_keep_their_picture")
        # A queue holds an item once, so picks that swap places are first moved out of the way.
        self._db.executemany(
            "UPDATE picks SET item = char(0) || id WHERE id = ?",
            ((number,) for table, number, _ in mentions if table == "picks"),
        )
        for table, number, key in mentions:
            self._db.execute(f"UPDATE {table} SET item = ? WHERE id = ?", (key, number))
        self._db.execute(guard)
