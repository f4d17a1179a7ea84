"""A run being written: its tables, and the candidates that are not yet decided."""

import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import polars as pl

from labelwright.core.evidence import Evidence
from labelwright.core.files import flush_to_disk, replacing
from labelwright.core.items import content_id
from labelwright.store.runs.tables import ANY_ID, SCHEMAS, Run, Table, Tables


class Draft(Tables):
    """A run being written. Nothing reads it until it is sealed.

    Where a recent run has a shard already, the two share one file, as neither ever changes it.
    """

    def __init__(self, folder: Path, recent: Sequence[Run] = ()) -> None:
        self.folder = folder
        self._written = dict.fromkeys(SCHEMAS, 0)
        self._digests: dict[Path, str] = {}
        self._shared: set[Path] = set()
        self._derived: dict[str, str] = {}
        self._sealed: dict[str, Path] = {}
        self._derived_before: dict[str, str] = {}
        self._ranges: dict[str, Sequence[str]] = {}
        for run in recent:
            with suppress(OSError, ValueError, KeyError):
                files = run.manifest["sha256_prefixes"]
                self._sealed |= {digest: run.folder / name for name, digest in files.items()}
                self._derived_before |= run.manifest["derived"]
                self._ranges |= {files[n]: ids for n, ids in run.manifest["item_ranges"].items()}

    def append(self, table: Table, shard: pl.DataFrame) -> Path:
        """Write a table's next shard."""
        return _write(self._file(table, self._next(table)), shard)

    def append_evidence(self, evidence: Evidence) -> None:
        """Write the next shard of looks, and that of claims."""
        self.append("looks", evidence.looks)
        self.append("claims", evidence.claims)

    def append_file(self, table: Table, shard: Path, digest: str) -> None:
        """Add a Parquet file as a table's next shard. `digest` is its `content_id`."""
        file = self._file(table, self._next(table))
        if not self._share(file, digest):
            with replacing(file, durable=False) as path:
                shutil.copyfile(shard, path)
            self._digests[file] = digest

    def append_derived(
        self, table: Table, key: str | None, make: Callable[[], pl.DataFrame]
    ) -> None:
        """Write the shard that `make` gives, unless a recent run has one under the same `key`."""
        file = self._file(table, self._next(table))
        if not self._share(file, self._derived_before.get(key or "", "")):
            _write(file, make())
        if key:
            self._derived[key] = self._digest(file)

    def repeat(self, run: Run) -> bool:
        """Fill an empty draft with a recent run's tables. It stays empty if one is damaged."""
        files = run.manifest["sha256_prefixes"].items()
        if all(self._share(self.folder / name, digest) for name, digest in files):
            return True
        while self._shared:
            self._shared.pop().unlink()
        return False

    def flush(self) -> dict[str, dict[str, Any]]:
        """Put the files on disk, and give the manifest's record of them."""
        files = sorted(self.folder.iterdir())
        for file in files:
            if file not in self._shared:
                flush_to_disk(file)
        hashes = {file.name: self._digest(file) for file in files}
        ranges = {
            name: self._ranges.get(digest) or _item_range(self.folder / name)
            for name, digest in hashes.items()
        }
        return {"sha256_prefixes": hashes, "item_ranges": ranges, "derived": self._derived}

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


class Shards:
    """A table too large for memory, as numbered files. An item's rows are all in one shard."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._files: list[Path] = []
        self.digests: list[str | None] = []
        """The hash of each shard that a later run may have too."""

    def __iter__(self) -> Iterator[pl.DataFrame]:
        return map(self.read, range(len(self._files)))

    def read(self, number: int) -> pl.DataFrame:
        """One shard."""
        return self._scan(self._files[number]).collect()

    def scans(self) -> Iterator[pl.LazyFrame]:
        """Each shard, lazily. Their columns may differ."""
        return map(self._scan, self._files)

    def append(self, shard: pl.DataFrame) -> None:
        """Add a shard."""
        self.replace(self._new(".arrow", None), shard)

    def append_parquet(self, shard: pl.DataFrame) -> Path:
        """Add a shard as a compact file, which the caller may copy to keep."""
        number = self._new(".parquet", None)
        self.digests[number] = content_id(_write(self._files[number], shard))
        return self._files[number]

    def append_file(self, file: Path, digest: str) -> None:
        """Add a shard that `append_parquet` once gave."""
        shutil.copyfile(file, self._files[self._new(".parquet", digest)])

    def replace(self, number: int, shard: pl.DataFrame) -> None:
        """Put other rows in a shard's place."""
        self._files[number], self.digests[number] = self._files[number].with_suffix(".arrow"), None
        # Arrow is read and written several times faster than Parquet.
        with replacing(self._files[number], durable=False) as path:
            shard.write_ipc(path, compression="lz4")

    def _new(self, suffix: str, digest: str | None) -> int:
        self._files.append(self._folder / f"{len(self._files)}{suffix}")
        self.digests.append(digest)
        return len(self._files) - 1

    @staticmethod
    def _scan(file: Path) -> pl.LazyFrame:
        return (pl.scan_ipc if file.suffix == ".arrow" else pl.scan_parquet)(file, glob=False)


def _write(file: Path, shard: pl.DataFrame) -> Path:
    with replacing(file, durable=False) as path:
        shard.write_parquet(path, compression_level=1)
    return file


def _item_range(shard: Path) -> Sequence[str]:
    rows = pl.scan_parquet(shard, glob=False)
    if "item" not in rows.collect_schema():
        return ANY_ID
    ends = rows.select(low=pl.min("item"), high=pl.max("item")).cast(pl.String).fill_null("")
    return ends.collect().row(0)
