"""Drafts: reviewers' unfinished work. It is kept for them alone, and is never a label."""

import sqlite3

from labelwright.store.reviewers import register, stored_name


class Drafts:
    """One reviewer's drafts, each under the key of its review item."""

    def __init__(self, connection: sqlite3.Connection, reviewer: str) -> None:
        self._db, self._reviewer = connection, stored_name(connection, reviewer)

    def put(self, key: str, view: str, body: str) -> None:
        """Keep a draft, in place of any with this key. `view` is where it is offered again."""
        with self._db:
            self._reviewer = register(self._db, self._reviewer)
            self._db.execute(
                "INSERT OR REPLACE INTO drafts VALUES (?, ?, ?, ?)",
                (self._reviewer, key, view, body),
            )

    def discard(self, key: str) -> None:
        """Forget a draft, if there is one."""
        with self._db:
            query = "DELETE FROM drafts WHERE reviewer = ? AND key = ?"
            self._db.execute(query, (self._reviewer, key))

    def get(self, key: str) -> str | None:
        """The body of the draft with this key."""
        query = "SELECT body FROM drafts WHERE reviewer = ? AND key = ?"
        row = self._db.execute(query, (self._reviewer, key)).fetchone()
        return str(row[0]) if row else None

    def keys_in(self, view: str) -> list[str]:
        """The keys of a view's drafts, the last edited first."""
        query = "SELECT key FROM drafts WHERE reviewer = ? AND view = ? ORDER BY rowid DESC"
        return [key for (key,) in self._db.execute(query, (self._reviewer, view))]
