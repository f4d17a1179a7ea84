"""The project's SQLite file: opened, and brought up to date by ordered migrations."""

import sqlite3
from pathlib import Path

from labelwright.core.errors import LabelwrightError, one_line
from labelwright.store.reviewers import reviewer_key

# Append only: a project at version N has had the first N applied.
MIGRATIONS = sorted(Path(__file__).with_name("migrations").glob("*.sql"))


def connect(path: Path) -> sqlite3.Connection:
    """Open the database and bring it up to date. It keeps SQLite's rollback journal, not WAL."""
    try:
        connection = sqlite3.connect(path, timeout=60)
        connection.execute("PRAGMA foreign_keys = ON")
        # Up to 256 MB, as it is needed: ids are hashes, so a large change visits pages at random.
        connection.execute("PRAGMA cache_size = -262144")
        if _version(connection) < len(MIGRATIONS):
            _migrate(connection)
        version = _version(connection)
    except sqlite3.DatabaseError as error:
        raise LabelwrightError(
            f"Cannot open {path} ({one_line(error)}). Check its permissions, or restore it."
        ) from error
    if version > len(MIGRATIONS):
        connection.close()
        raise LabelwrightError(
            f"{path} has format {version}, and this Labelwright reads up to {len(MIGRATIONS)}. "
            "Upgrade Labelwright."
        )
    return connection


def _version(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def _migrate(connection: sqlite3.Connection) -> None:
    connection.create_function("reviewer_key", 1, reviewer_key)
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        for script in MIGRATIONS[_version(connection) :]:
            # One statement at a time, since `executescript` would end the transaction.
            statement = ""
            for line in script.read_text("utf-8").splitlines(keepends=True):
                statement += line
                if sqlite3.complete_statement(statement):
                    connection.execute(statement)
                    statement = ""
        connection.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
