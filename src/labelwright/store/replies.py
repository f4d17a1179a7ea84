"""Language models' replies and what they cost. They were paid for, so `gc` never trims them."""

import sqlite3
from dataclasses import dataclass


@dataclass(frozen=True)
class Spending:
    """A number of requests to a language model, and their cost."""

    requests: int = 0
    cost: float = 0

    def __add__(self, other: "Spending") -> "Spending":
        return Spending(self.requests + other.requests, self.cost + other.cost)


class Replies:
    """The stored replies of language models, and what each source has spent."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._db = connection

    def get(self, question: str) -> str | None:
        """The stored reply to a question, if there is one."""
        query = "SELECT reply FROM replies WHERE question = ?"
        row = self._db.execute(query, (question,)).fetchone()
        return row[0] if row else None

    def put(self, source: str, replies: dict[str, str], spent: Spending) -> None:
        """Store replies by question, and add what they and any failures cost."""
        with self._db:
            self._db.executemany("INSERT OR IGNORE INTO replies VALUES (?, ?)", replies.items())
            self._db.execute(
                """INSERT INTO spending VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET
                requests = requests + excluded.requests, cost = cost + excluded.cost""",
                (source, spent.requests, spent.cost),
            )

    def move(self, keys: dict[str, str]) -> None:
        """File stored replies anew: `keys` gives each one's former key by its new one."""
        with self._db:
            query = "UPDATE OR IGNORE replies SET question = ? WHERE question = ?"
            self._db.executemany(query, keys.items())

    def spending(self) -> dict[str, Spending]:
        """What each source has spent, over all runs."""
        rows = self._db.execute("SELECT source, requests, cost FROM spending ORDER BY source")
        return {source: Spending(requests, cost) for source, requests, cost in rows}
