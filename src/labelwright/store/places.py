"""How the database spells paths, and follows them when the project or its images move."""

import os
import sqlite3
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from labelwright.core import parts
from labelwright.core.files import as_path, as_text, is_url

_PATH_COLUMNS = (
    *(("files", "path"), ("files", "container"), ("containers", "path")),
    *(("folders", "path"), ("sequences", "source"), ("replaced", "path")),
)


class Places:
    """A converter between paths and their spelling in the database.

    Paths inside the project are stored relative to it, so that the two can move together.
    """

    def __init__(self, connection: sqlite3.Connection, root: Path) -> None:
        self._db, self._root = connection, root
        self._inside = as_text(root).rstrip(os.sep) + os.sep

    def stored(self, path: Path | str) -> str:
        """A path as the database spells it."""
        text = as_text(path)
        if text + os.sep == self._inside:
            return "."
        inside = text.startswith(self._inside)
        return text[len(self._inside) :].replace(os.sep, "/") if inside else text

    def text(self, stored: str) -> str:
        """A stored path as absolute text."""
        if os.path.isabs(stored) or is_url(stored):  # noqa: PTH117 (a Path a row is slow)
            return stored
        return as_text(self._root) if stored == "." else self._inside + stored.replace("/", os.sep)

    def path(self, stored: str) -> Path:
        """A stored path as an absolute `Path`."""
        return as_path(self.text(stored))

    def rewrite(self, moved: Callable[[str], str]) -> None:
        """Change every stored path by `moved`, which takes and returns absolute text."""
        self._db.create_function(
            "moved", 1, lambda stored: stored and self.stored(moved(self.text(stored)))
        )
        for table, column in _PATH_COLUMNS:
            self._db.execute(
                f"UPDATE OR REPLACE {table} SET {column} = moved({column}) "
                f"WHERE {column} != moved({column})"
            )

    def follow_project(self) -> None:
        """After the project has moved, find the images outside it that moved along."""
        here = as_text(self._root)
        (before,) = self._db.execute("SELECT max(path) FROM home").fetchone()
        if before == here:
            return

        @lru_cache(maxsize=1024)
        def exists(file: Path) -> bool:
            return os.path.lexists(file)

        def moved(text: str) -> str:
            if is_url(text) or exists(parts.split(as_path(text))[0]):
                return text
            with suppress(ValueError):  # On another drive, it has no relative path.
                beside = os.path.normpath(self._root / os.path.relpath(text, before))
                file = parts.split(as_path(beside))[0]
                # A file that was deleted or renamed goes along with its folder.
                if exists(file) or (exists(file.parent) and not exists(as_path(text).parent)):
                    return as_text(beside)
            return text

        # A project on a read-only disk can still be read.
        with suppress(sqlite3.OperationalError), self._db:
            if before is not None:
                self.rewrite(moved)
            self._db.execute("DELETE FROM home")
            self._db.execute("INSERT INTO home VALUES (?)", (here,))
