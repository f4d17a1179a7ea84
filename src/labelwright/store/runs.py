"""Runs: Parquet tables and a manifest, written, flushed, renamed and only then registered."""

import json
import secrets
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import polars as pl

from labelwright.core.errors import LabelwrightError, listed
from labelwright.core.evidence import ANSWERED, CLAIMS, LOOKS, Evidence, SourceInfo
from labelwright.core.files import flush_to_disk, replacing
from labelwright.core.items import content_id
from labelwright.core.labels import LABELS
from labelwright.core.ontology import ObjectClass, Ontology
from labelwright.core.tables import Frame, conformed

Table = Literal["looks", "claims", "labels"]
Purpose = Literal["label", "fill", "score"]
_SCHEMAS = {"looks": LOOKS, "claims": CLAIMS, "labels": LABELS}
ADDED = "dataset "
"""Starts the name of a source that is a dataset of detections, standing in for the detector."""
_DRAFT = ".draft-"


class _Tables:
    """Each table is cut into numbered parts; parts of one number hold the same items."""

    folder: Path

    def scan(self, table: Table) -> pl.LazyFrame:
        parts = self._parts(table)
        if not parts:
            return _SCHEMAS[table].to_frame(eager=False)
        return self._whole(table, pl.scan_parquet(parts, glob=False))

    def parts(self, table: Table) -> Iterator[pl.DataFrame]:
        return (self._whole(table, pl.read_parquet(p, glob=False)) for p in self._parts(table))

    def evidence(self) -> Iterator[Evidence]:
        return map(Evidence, self.parts("looks"), self.parts("claims"))

    def answered(self) -> pl.Series:
        """The items that the detector examined."""
        is_detector = (pl.col("source") == "detector") | pl.col("source").str.starts_with(ADDED)
        looks = self.scan("looks").filter(is_detector, status=ANSWERED)
        return looks.select("item").unique(maintain_order=True).collect()["item"]

    def _whole(self, table: Table, frame: Frame) -> Frame:
        return frame

    def _parts(self, table: Table) -> list[Path]:
        return sorted(self.folder.glob(f"{table}-*.parquet"))


@dataclass(frozen=True)
class Run(_Tables):
    id: int
    folder: Path

    @cached_property
    def manifest(self) -> dict[str, Any]:
        return dict(json.loads((self.folder / "manifest.json").read_bytes()))

    def _whole(self, table: Table, frame: Frame) -> Frame:
        """A run is never rewritten, so one sealed by an earlier version may lack columns."""
        of_boxes = "item" in frame.collect_schema()  # A run over rows has tables of its own.
        return conformed(frame, _SCHEMAS[table]) if of_boxes else frame

    @property
    def sources(self) -> list[SourceInfo]:
        return [SourceInfo(**source) for source in self.manifest["sources"]]

    @property
    def ontology(self) -> Ontology:
        record = self.manifest["ontology"]
        return Ontology([ObjectClass(**entry) for entry in record["classes"]], record["version"])


class Draft(_Tables):
    """A run being written. Nothing reads it until it is sealed."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._written = dict.fromkeys(_SCHEMAS, 0)

    def append(self, table: Table, part: pl.DataFrame | Path) -> Path:
        """`part` is the rows, or a Parquet file of them."""
        self._written[table] += 1
        return self.rewrite(table, self._written[table] - 1, part)

    def rewrite(self, table: Table, number: int, part: pl.DataFrame | Path) -> Path:
        file = self.folder / f"{table}-{number:06d}.parquet"
        with replacing(file, durable=False) as path:
            if isinstance(part, Path):
                shutil.copyfile(part, path)
            else:
                part.write_parquet(path)
        return file


class Runs:
    def __init__(self, connection: sqlite3.Connection, folder: Path) -> None:
        self._db = connection
        self._folder = folder

    @contextmanager
    def draft(self) -> Iterator[Draft]:
        folder = self._folder / f"{_DRAFT}{secrets.token_hex(4)}"
        folder.mkdir(parents=True)
        try:
            yield Draft(folder)
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def seal(self, draft: Draft, purpose: Purpose, manifest: dict[str, Any]) -> Run:
        (run_id,) = self._db.execute("SELECT coalesce(max(id), 0) + 1 FROM runs").fetchone()
        for part in draft.folder.iterdir():
            flush_to_disk(part)
        hashes = {part.name: content_id(part) for part in sorted(draft.folder.iterdir())}
        record = {"run": run_id, "purpose": purpose, **manifest, "sha256_prefixes": hashes}
        with replacing(draft.folder / "manifest.json") as path:
            path.write_text(json.dumps(record, indent=1, ensure_ascii=False), "utf-8")
        folder = draft.folder.rename(
            self._folder / f"{run_id:04d}-{draft.folder.name.removeprefix(_DRAFT)}"
        )
        with self._db:
            self._db.execute("INSERT INTO runs VALUES (?, ?, ?)", (run_id, purpose, folder.name))
        return Run(run_id, folder)

    def all(self, purpose: Purpose | None = None) -> list[Run]:
        rows = self._db.execute(
            "SELECT id, folder FROM runs WHERE purpose = coalesce(?, purpose) ORDER BY id",
            (purpose,),
        )
        return [Run(run_id, self._folder / name) for run_id, name in rows]

    def latest(self) -> Run | None:
        """The last run of `label`."""
        return next(reversed(self.all("label")), None)

    def get(self, run_id: int | None) -> Run:
        """That run, or the latest."""
        runs = {run.id: run for run in self.all()}
        run = self.latest() if run_id is None else runs.get(run_id)
        if run:
            return run
        if run_id is None:
            raise LabelwrightError("Nothing is labelled yet. Run `labelwright label` first.")
        raise LabelwrightError(f"There is no run {run_id}. The runs are: {listed(runs) or 'none'}.")

    def remove_unsealed(self) -> int:
        """Delete what killed commands left behind. The caller holds the project's lock."""
        sealed = {run.folder for run in self.all()}
        leftovers = [path for path in self._folder.glob("*") if path not in sealed]
        for path in leftovers:
            shutil.rmtree(path, ignore_errors=True)
        return len(leftovers)
