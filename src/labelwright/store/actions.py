"""The log of bulk actions, which also says which items are excluded and which split they are in.

Rows are only ever appended: an undo is one more row.
"""

import sqlite3
from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass
from typing import Literal

import polars as pl

from labelwright.store.reviewers import reviewer_key

ActionKind = Literal["confirm", "reject", "rename", "exclude", "include", "split", "queue"]

_UNDONE = "EXISTS (SELECT 1 FROM actions AS later WHERE later.undoes = actions.request)"
_STANDING = f"action_items JOIN actions ON actions.id = action WHERE NOT {_UNDONE}"
_IN_OR_OUT = "kind IN ('exclude', 'include')"
_COLUMNS = "request, reviewer, kind, value, items, boxes, tracks, queue"


def is_excluded(column: str) -> str:
    """An SQL condition: whether the item in this column is excluded."""
    return f"""((SELECT kind FROM {_STANDING} AND action_items.item = {column} AND {_IN_OR_OUT}
        ORDER BY action DESC LIMIT 1) IS 'exclude')"""


@dataclass(frozen=True)
class Action:
    """One thing that a person did to any number of items, which is undone as a whole."""

    request: str
    """Its own id, and that of the answers that it gave."""
    reviewer: str
    kind: ActionKind
    value: str | None = None
    """The class of `rename`, or the split of `split`, where None takes an earlier choice away."""
    items: int = 0
    boxes: int = 0
    tracks: int = 0
    queue: int | None = None
    """The queue that `queue` made."""

    def is_by(self, reviewer: str) -> bool:
        """Whether this reviewer did it, however their name is spelled."""
        return reviewer_key(reviewer) == reviewer_key(self.reviewer)


@dataclass(frozen=True)
class LoggedAction:
    """An action as the log holds it."""

    action: Action
    created: str
    """In UTC, as `2026-01-31 09:00:00`."""
    undone: bool


class Actions:
    """The project's log of bulk actions."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._db = connection

    def append(self, action: Action, items: Iterable[str] = ()) -> None:
        """Store an action, with the `items` of an exclude, include or split.

        A request that is repeated counts once.
        """
        with self._db:
            added = self._db.execute(
                f"INSERT OR IGNORE INTO actions ({_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                astuple(action),
            )
            if added.rowcount:
                rows = ((item, added.lastrowid) for item in sorted(set(items)))
                self._db.executemany("INSERT INTO action_items VALUES (?, ?)", rows)

    def undo(self, request: str, reviewer: str, undone: Action) -> None:
        """Take an action back, and withdraw its queue. Undoing it again changes nothing."""
        with self._db:
            self._db.execute(
                """INSERT OR IGNORE INTO actions (request, reviewer, kind, undoes)
                VALUES (?, ?, 'undo', ?)""",
                (request, reviewer, undone.request),
            )
            self._db.execute("UPDATE queues SET withdrawn = 1 WHERE id = ?", (undone.queue,))

    def get(self, request: str) -> LoggedAction | None:
        """The action with this id, if there is one."""
        return next(iter(self._read("request = ?", [request])), None)

    def latest(self, most: int = -1) -> list[LoggedAction]:
        """The newest actions, newest first."""
        return self._read("1", [], most)

    def on(self, item: str) -> list[LoggedAction]:
        """The actions that excluded, included or moved one item, newest first."""
        return self._read("id IN (SELECT action FROM action_items WHERE item = ?)", [item])

    def excluded(self) -> pl.Series:
        """The items that are excluded."""
        return self.exclusions()["item"]

    def exclusions(self) -> pl.DataFrame:
        """Each excluded `item`, and the `reviewer` who excluded it."""
        return self._in_force("kind", _IN_OR_OUT).filter(value="exclude").drop("value")

    def splits(self) -> pl.DataFrame:
        """Each `item` that a person moved to a split, with its `split` and that `reviewer`."""
        return self._in_force("value", "kind = 'split'").drop_nulls().rename({"value": "split"})

    def version(self) -> int:
        """A number that grows with every action and every undo."""
        return int(self._db.execute("SELECT coalesce(max(id), 0) FROM actions").fetchone()[0])

    def _in_force(self, column: str, kinds: str) -> pl.DataFrame:
        # SQLite takes the other columns from the row that has the maximum.
        rows = self._db.execute(
            f"""SELECT item, value, reviewer FROM (
                SELECT item, {column} AS value, reviewer, max(action)
                FROM {_STANDING} AND {kinds} GROUP BY item
            )"""
        ).fetchall()
        schema = dict.fromkeys(("item", "value", "reviewer"), pl.String)
        return pl.DataFrame(rows, schema, orient="row")

    def _read(self, where: str, values: Sequence[str], most: int = -1) -> list[LoggedAction]:
        rows = self._db.execute(
            f"""SELECT {_COLUMNS}, created, {_UNDONE} FROM actions
            WHERE undoes IS NULL AND {where} ORDER BY id DESC LIMIT ?""",
            (*values, most),
        )
        return [LoggedAction(Action(*own), created, bool(undone)) for *own, created, undone in rows]
