"""The browsing index on disk, and a quick test of whether the project has changed."""

import json
import secrets
import sqlite3
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import polars as pl

from labelwright.core.files import replacing
from labelwright.store.code_stamp import code_stamp
from labelwright.store.masks import MachineMasks
from labelwright.store.workspace import DATA_FOLDER, SETTINGS_NAME

_RECORD = "index.json"


def index_folder(root: Path) -> Path:
    """The folder of all that browsing stores. Any of it can be made again."""
    return root / DATA_FOLDER / "index"


class IndexFiles:
    """The stored index: some tables, and a record that names their files."""

    def __init__(self, root: Path) -> None:
        self._folder = index_folder(root) / "labels"

    def read(self) -> tuple[dict[str, Any], dict[str, pl.DataFrame]] | None:
        """The record and the tables. None if they are missing, damaged or another version's."""
        with suppress(OSError, ValueError, KeyError, pl.exceptions.PolarsError):
            stored = json.loads((self._folder / _RECORD).read_bytes())
            if stored["code"] == code_stamp():
                return stored["record"], {
                    name: pl.read_ipc((self._folder / file).read_bytes()).rechunk()
                    for name, file in stored["files"].items()
                }
        return None

    def write(self, record: Mapping[str, Any], tables: Mapping[str, pl.DataFrame]) -> None:
        """Store an index in place of the last. On a full or read-only disk, nothing is stored."""
        files = {name: f"{name}-{secrets.token_hex(4)}.arrow" for name in tables}
        with suppress(OSError, pl.exceptions.PolarsError):
            for name, table in tables.items():
                with replacing(self._folder / files[name]) as draft:
                    table.write_ipc(draft, compression="lz4")
            with replacing(self._folder / _RECORD) as draft:
                stored = {"code": code_stamp(), "record": record, "files": files}
                draft.write_text(json.dumps(stored), "utf-8")
            for file in self._folder.iterdir():
                if file.name not in (_RECORD, *files.values()):
                    file.unlink()


class Changes:
    """A watch on a project's database, settings and findings. One thread may use it at a time."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._db: sqlite3.Connection | None = None

    def mark(self) -> object:
        """A value that differs after any change, by this process or another."""
        data = self._root / DATA_FOLDER
        try:
            settings = (self._root / SETTINGS_NAME).read_bytes()
            if self._db is None:
                address = f"{(data / 'project.db').as_uri()}?mode=rw"
                self._db = sqlite3.connect(address, 60, check_same_thread=False, uri=True)
            checked: list[object] = [file.stat().st_mtime_ns for file in data.glob("check.*")]
            checked.append(MachineMasks(data).stamp())
            return settings, checked, self._db.execute("PRAGMA data_version").fetchone()
        except (OSError, sqlite3.Error):
            return object()  # Opening the project will say what is wrong.

    def close(self) -> None:
        """Let go of the database."""
        if self._db:
            self._db.close()
        self._db = None
