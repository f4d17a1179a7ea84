"""Runs, each a folder of Parquet tables and a manifest.

A run is written as a draft, flushed and renamed, and only then registered.
"""

import json
import secrets
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from labelwright.core.errors import LabelwrightError, listed
from labelwright.core.files import replacing
from labelwright.core.manifest import Manifest
from labelwright.store.folders import remove_others
from labelwright.store.ontologies import Ontologies
from labelwright.store.runs.drafts import Draft
from labelwright.store.runs.tables import ADDED, Run, Table

__all__ = ["ADDED", "Draft", "Purpose", "Run", "Runs", "Table"]

Purpose = Literal["label", "fill", "score"]
_DRAFT = ".draft-"
_RUNS_TO_SHARE_WITH = 3


class Runs:
    """The project's sealed runs."""

    def __init__(
        self, connection: sqlite3.Connection, folder: Path, ontologies: Ontologies
    ) -> None:
        self._db = connection
        self._ontologies = ontologies
        self._folder = folder

    @contextmanager
    def draft(self) -> Iterator[Draft]:
        """A block in which to write a run. The draft is deleted unless it was sealed."""
        folder = self._folder / f"{_DRAFT}{secrets.token_hex(4)}"
        folder.mkdir(parents=True)
        try:
            recent = (*self.all()[-_RUNS_TO_SHARE_WITH:], *self.all("label")[-1:])
            yield Draft(folder, recent)
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def seal(self, draft: Draft, purpose: Purpose, manifest: Manifest) -> Run:
        """Turn a draft into the next run, which never changes again."""
        (run_id,) = self._db.execute("SELECT coalesce(max(id), 0) + 1 FROM runs").fetchone()
        record = {**manifest, "run": run_id, "purpose": purpose, **draft.flush()}
        with replacing(draft.folder / "manifest.json") as path:
            path.write_text(json.dumps(record, indent=1, ensure_ascii=False), "utf-8")
        folder = draft.folder.rename(
            self._folder / f"{run_id:04d}-{draft.folder.name.removeprefix(_DRAFT)}"
        )
        with self._db:
            self._db.execute("INSERT INTO runs VALUES (?, ?, ?)", (run_id, purpose, folder.name))
        return Run(run_id, folder)

    def all(self, purpose: Purpose | None = None) -> list[Run]:
        """The runs, oldest first, of every purpose unless one is named."""
        rows = self._db.execute(
            "SELECT id, folder FROM runs WHERE purpose = coalesce(?, purpose) ORDER BY id",
            (purpose,),
        )
        return [
            Run(run_id, self._folder / name, self._ontologies.renaming("runs", run_id))
            for run_id, name in rows
        ]

    def latest(self) -> Run | None:
        """The last run of `label`."""
        return next(reversed(self.all("label")), None)

    def get(self, run_id: int | None) -> Run:
        """The run with this id, or the latest if it is None."""
        runs = {run.id: run for run in self.all()}
        run = self.latest() if run_id is None else runs.get(run_id)
        if run:
            return run
        if run_id is None:
            raise LabelwrightError("Nothing is labelled yet. Run `labelwright label` first.")
        raise LabelwrightError(f"There is no run {run_id}. The runs are: {listed(runs) or 'none'}.")

    def remove_unsealed(self) -> int:
        """Delete what killed commands left behind. The caller holds the project's lock."""
        return remove_others(self._folder, {run.folder.name for run in self.all()})
