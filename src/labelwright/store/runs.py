"""Runs: Parquet tables and a manifest, written, flushed, renamed and only then registered."""

import json
import os
import secrets
import shutil
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import polars as pl

from labelwright.core.errors import LabelwrightError, listed
from labelwright.core.evidence import ANSWERED, CLAIMS, LOOKS, Evidence, SourceInfo
from labelwright.core.files import flush_to_disk, replacing
from labelwright.core.items import content_id, fingerprint
from labelwright.core.labels import LABELS
from labelwright.core.ontology import ObjectClass, Ontology
from labelwright.core.tables import Frame, conformed

Table = Literal["looks", "claims", "labels"]
Purpose = Literal["label", "fill", "score"]
_SCHEMAS = {"looks": LOOKS, "claims": CLAIMS, "labels": LABELS}
ADDED = "dataset "
"""Starts the name of a source that is a dataset of detections, standing in for the detector."""
_DRAFT = ".draft-"
_RUNS_TO_SHARE_WITH = 3


class _Tables:
    """Each table is cut into numbered parts. An item's labels are all in one."""

    folder: Path

    def scan(self, table: Table) -> pl.LazyFrame:
        parts = self._parts(table)
        if not parts:
            return _SCHEMAS[table].to_frame(eager=False)
        return self._whole(table, pl.scan_parquet(parts, glob=False))

    def parts(self, table: Table, columns: Sequence[str] = ("*",)) -> Iterator[pl.DataFrame]:
        for part in self._parts(table):
            yield self._whole(table, pl.scan_parquet(part, glob=False)).select(columns).collect()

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
    """A run being written. Nothing reads it until it is sealed.

    Where a recent run has a part already, the two share one file, as neither ever changes it.
    """

    def __init__(self, folder: Path, recent: Sequence[Run] = ()) -> None:
        self.folder = folder
        self._written = dict.fromkeys(_SCHEMAS, 0)
        self._digests: dict[Path, str] = {}
        self._shared: set[Path] = set()
        self._derived: dict[str, str] = {}
        self._sealed: dict[str, Path] = {}
        self._derived_before: dict[str, str] = {}
        for run in recent:
            with suppress(OSError, ValueError, KeyError):
                files = run.manifest["sha256_prefixes"]
                self._sealed |= {digest: run.folder / name for name, digest in files.items()}
                self._derived_before |= run.manifest.get("derived", {})

    def append(self, table: Table, part: pl.DataFrame) -> Path:
        return self.rewrite(table, self._next(table), part)

    def append_file(self, table: Table, part: Path, digest: str) -> None:
        """`digest` is the `content_id` of this Parquet file."""
        file = self._file(table, self._next(table))
        if not self._share(file, digest):
            with replacing(file, durable=False) as path:
                shutil.copyfile(part, path)
            self._digests[file] = digest

    def rewrite(self, table: Table, number: int, part: pl.DataFrame) -> Path:
        file = self._file(table, number)
        with replacing(file, durable=False) as path:
            part.write_parquet(path, compression_level=1)
        self._digests.pop(file, None)
        self._shared.discard(file)
        return file

    def derive(
        self, table: Table, how: object, change: Callable[[pl.DataFrame], pl.DataFrame]
    ) -> None:
        """Put each part through `change`. `how` is all else that its result depends on, as JSON."""
        for number, file in enumerate(self._parts(table)):
            key = fingerprint(self._digest(file), how)
            if not self._share(file, self._derived_before.get(key, "")):
                self.rewrite(table, number, change(pl.read_parquet(file, glob=False)))
            self._derived[key] = self._digest(file)

    def repeat(self, run: Run) -> bool:
        """Fill an empty draft with a recent run's tables. It stays empty if one is damaged."""
        files = run.manifest["sha256_prefixes"].items()
        if all(self._share(self.folder / name, digest) for name, digest in files):
            return True
        while self._shared:
            self._shared.pop().unlink()
        return False

    def flush(self) -> dict[str, dict[str, str]]:
        """Put the files on disk, and give the manifest's record of them."""
        files = sorted(self.folder.iterdir())
        for file in files:
            if file not in self._shared:
                flush_to_disk(file)
        hashes = {file.name: self._digest(file) for file in files}
        return {"sha256_prefixes": hashes, "derived": self._derived}

    def _share(self, file: Path, digest: str) -> bool:
        sealed = self._sealed.get(digest)
        if not (sealed and sealed.is_file() and content_id(sealed) == digest):
            return False
        with replacing(file, durable=False) as path:
            try:
                os.link(sealed, path)
            except OSError:  # Some file systems have no links.
                shutil.copyfile(sealed, path)
                flush_to_disk(path)
        self._digests[file] = digest
        self._shared.add(file)
        return True

    def _digest(self, file: Path) -> str:
        if file not in self._digests:
            self._digests[file] = content_id(file)
        return self._digests[file]

    def _next(self, table: Table) -> int:
        self._written[table] += 1
        return self._written[table] - 1

    def _file(self, table: Table, number: int) -> Path:
        return self.folder / f"{table}-{number:06d}.parquet"


class Runs:
    def __init__(self, connection: sqlite3.Connection, folder: Path) -> None:
        self._db = connection
        self._folder = folder

    @contextmanager
    def draft(self) -> Iterator[Draft]:
        folder = self._folder / f"{_DRAFT}{secrets.token_hex(4)}"
        folder.mkdir(parents=True)
        try:
            recent = (*self.all()[-_RUNS_TO_SHARE_WITH:], *self.all("label")[-1:])
            yield Draft(folder, recent)
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def seal(self, draft: Draft, purpose: Purpose, manifest: dict[str, Any]) -> Run:
        (run_id,) = self._db.execute("SELECT coalesce(max(id), 0) + 1 FROM runs").fetchone()
        record = {"run": run_id, "purpose": purpose, **manifest, **draft.flush()}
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
