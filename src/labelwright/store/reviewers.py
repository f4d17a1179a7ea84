"""Reviewers' names. Spellings that differ only in case, spacing or Unicode form are one person."""

import sqlite3
import unicodedata


def reviewer_key(name: str) -> str:
    """What all spellings of a name have in common. It is stored data."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def stored_name(connection: sqlite3.Connection, name: str) -> str:
    """The spelling that a reviewer's answers are kept under, which is the first that they used."""
    query = "SELECT name FROM reviewers WHERE key = ?"
    row = connection.execute(query, (reviewer_key(name),)).fetchone()
    return str(row[0]) if row else name


def register(connection: sqlite3.Connection, name: str) -> str:
    """The `stored_name`, which is this spelling from now on if the reviewer is new."""
    connection.execute("INSERT OR IGNORE INTO reviewers VALUES (?, ?)", (reviewer_key(name), name))
    return stored_name(connection, name)
