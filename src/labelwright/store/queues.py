"""Items that were queued for people, each with how it was picked and with what probability."""

import sqlite3
from dataclasses import astuple, dataclass

import polars as pl

from labelwright.store.actions import is_excluded
from labelwright.store.identities import REPLACED
from labelwright.store.reviewers import stored_name

PICKS = pl.Schema(
    {
        "item": pl.String(),
        # The part of its strategy that chose it, such as `doubt` or `random`.
        "how": pl.String(),
        # Its chance of being picked by that part, among the items that could have been.
        "probability": pl.Float64(),
        # JSON: the boxes that it was queued for, if any.
        "focus": pl.String(),
    }
)
_QUEUED = pl.Schema(
    {
        **PICKS,
        **dict.fromkeys(("queue", "overlap", "pool", "run"), pl.Int64()),
        "strategy": pl.String(),
        **dict.fromkeys(("gold", "withdrawn"), pl.Boolean()),
    }
)
# A frame this close to a blind one would give its labels away.
NEAR_SECONDS = 1.0
# For a clip whose rate is not known.
_USUAL_FPS = 30
_OWN = "FROM standing WHERE standing.item = picks.item AND standing.queue = picks.queue"
_IS_NEW_TO = f"""NOT EXISTS (SELECT 1 {_OWN} AND reviewer = ?
    AND kind IN ('item', 'skip', 'correction'))"""
# A pick whose item has changed, or is excluded, waits until the item comes back.
_OPEN = f"NOT withdrawn AND item NOT IN ({REPLACED}) AND NOT {is_excluded('picks.item')}"
# Only an answer on the whole item or on its tracks finishes a task; a ruling, for everyone.
_WANTED = f"""(
    SELECT iif(count(iif(kind = 'ruling', 1, NULL)), 0, overlap - count(DISTINCT reviewer))
    {_OWN} AND kind IN ('item', 'ruling', 'track', 'correction')
)"""
_TASKS = f"""
    SELECT picks.id, queue, item, gold, focus, overlap, {_WANTED} AS wanted
    FROM picks JOIN queues ON queues.id = queue WHERE {_OPEN}
"""


@dataclass(frozen=True)
class Queue:
    """The settings of one batch of items that were picked for review."""

    strategy: str
    gold: bool
    """Its items are shown blind, and their answers are gold."""
    overlap: int
    seed: int
    pool: int
    """How many items it was picked from."""
    run: int | None


@dataclass(frozen=True, slots=True)
class Task:
    """One item of one queue."""

    id: int
    queue: int
    item: str
    gold: bool
    focus: str | None
    overlap: int
    wanted: int
    """How many more reviewers it needs."""


class Queues:
    """The project's review queues."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._db = connection

    def add(self, queue: Queue, picks: pl.DataFrame, *, replace: bool = False) -> int:
        """Store a queue, and return its number.

        `picks` are PICKS, in the order to show them. `replace` withdraws earlier queues.
        """
        with self._db:
            if replace:
                self._db.execute("UPDATE queues SET withdrawn = 1")
            (number,) = self._db.execute(
                """INSERT INTO queues (strategy, gold, overlap, seed, pool, run)
                VALUES (?, ?, ?, ?, ?, ?) RETURNING id""",
                astuple(queue),
            ).fetchone()
            self._db.executemany(
                "INSERT INTO picks (queue, item, how, probability, focus) VALUES (?, ?, ?, ?, ?)",
                ((number, *row) for row in picks.select(PICKS.names()).iter_rows()),
            )
        return int(number)

    def count(self) -> int:
        """How many queues there have been, withdrawn ones included."""
        return int(self._db.execute("SELECT count(*) FROM queues").fetchone()[0])

    def table(self, item: str | None = None) -> pl.DataFrame:
        """Every pick, or those of one item, oldest first, with its queue's settings."""
        rows = self._db.execute(
            f"""SELECT {", ".join(_QUEUED)} FROM picks JOIN queues ON queues.id = queue
            {"WHERE item = ?" if item else ""} ORDER BY picks.id""",
            (item,) if item else (),
        ).fetchall()
        return pl.DataFrame(rows, _QUEUED, orient="row", strict=False)

    def waiting(self, reviewer: str | None = None, after: int = 0, most: int = -1) -> list[Task]:
        """The tasks that need another answer. Given a reviewer, only those that they may answer."""
        return self._waiting(
            f"picks.id > ? AND {_IS_NEW_TO} ORDER BY picks.id LIMIT ?",
            (after, reviewer and stored_name(self._db, reviewer), most),
        )

    def waiting_on(self, item: str) -> Task | None:
        """The task of an item that needs another answer, if it has one. An audit's comes first."""
        return next(iter(self._waiting("item = ? ORDER BY gold DESC, picks.id", (item,))), None)

    def skipped(self, reviewer: str) -> list[Task]:
        """The tasks that a reviewer skipped, and that still need an answer from them."""
        return self._waiting(
            f"""(item, queue) IN (SELECT item, queue FROM standing
                WHERE reviewer = ?1 AND kind = 'skip')
            AND NOT EXISTS (SELECT 1 {_OWN} AND reviewer = ?1 AND kind IN ('item', 'correction'))
            ORDER BY picks.id""",
            (stored_name(self._db, reviewer),),
        )

    def blind_items(self) -> set[str]:
        """The items that wait for a blind audit."""
        return {task.item for task in self._waiting("gold", ())}

    def has_blind_task(self, reviewer: str) -> bool:
        """Whether an audit waits for an answer that this reviewer may give."""
        values = (stored_name(self._db, reviewer),)
        return bool(self._waiting(f"gold AND {_IS_NEW_TO} LIMIT 1", values))

    def audit_of(self, item: str) -> int | None:
        """The queue of the audit that an item waits for, or would if it were not excluded."""
        row = self._db.execute(
            f"""SELECT queue FROM picks JOIN queues ON queues.id = queue
            WHERE item = ? AND gold AND NOT withdrawn AND {_WANTED} > 0 ORDER BY picks.id""",
            (item,),
        ).fetchone()
        return int(row[0]) if row else None

    def hidden_items(self) -> set[str]:
        """The items whose labels are not shown: they wait for an audit, or would if included.

        The frames near such a frame are hidden too.
        """
        rows = self._db.execute(
            f"""WITH blind AS (SELECT item FROM picks JOIN queues ON queues.id = queue
                WHERE gold AND NOT withdrawn AND {_WANTED} > 0),
            spans AS (SELECT sequence, frame, max(round(coalesce(fps, ?) * ?), 1) AS reach
                FROM blind JOIN frames USING (item) JOIN sequences ON sequences.id = sequence)
            SELECT item FROM blind UNION SELECT item FROM spans JOIN frames USING (sequence)
            WHERE frames.frame BETWEEN spans.frame - reach AND spans.frame + reach""",
            (_USUAL_FPS, NEAR_SECONDS),
        )
        return {item for (item,) in rows}

    def progress(self) -> tuple[int, int]:
        """The answers that the open queues have, and how many they need in all."""
        (needed,) = self._db.execute(
            f"SELECT total(overlap) FROM picks JOIN queues ON queues.id = queue WHERE {_OPEN}"
        ).fetchone()
        (given,) = self._db.execute(
            f"""SELECT total(overlap - max(wanted, 0))
            FROM ({_TASKS} AND item IN (SELECT item FROM answers))"""
        ).fetchone()
        return int(given), int(needed)

    def is_gold(self, queue: int) -> bool:
        """Whether a queue's answers are gold."""
        query = "SELECT 1 FROM queues WHERE id = ? AND gold"
        return self._db.execute(query, (queue,)).fetchone() is not None

    def is_independent(self, queue: int) -> bool:
        """Whether several people answer each of a queue's items, unseen by one another."""
        query = "SELECT 1 FROM queues WHERE id = ? AND overlap > 1"
        return self._db.execute(query, (queue,)).fetchone() is not None

    def _waiting(self, where: str, values: tuple[object, ...]) -> list[Task]:
        rows = self._db.execute(f"{_TASKS} AND wanted > 0 AND {where}", values)
        return [Task(n, queue, item, bool(gold), *rest) for n, queue, item, gold, *rest in rows]
