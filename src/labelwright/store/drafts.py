"""Write a run's tables."""

import os
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import polars as pl

from labelwright.core.files import flush_to_disk, replacing
from labelwright.core.items import content_id, fingerprint
from labelwright.store.run_tables import ANY_ID, SCHEMAS, Run, Table, Tables


class Draft(Tables):
    """A run being written. Nothing reads it until it is sealed.

    Where a recent run has a part already, the two share one file, as neither ever changes it.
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


def _item_range(part: Path) -> Sequence[str]:
    rows = pl.scan_parquet(part, glob=False)
    if "item" not in rows.collect_schema():
        return ANY_ID
    ends = rows.select(low=pl.min("item"), high=pl.max("item")).cast(pl.String).fill_null("")
    return ends.collect().row(0)
