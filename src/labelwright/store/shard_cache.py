"""The shards that earlier jobs finished, which a killed or repeated job takes as they are.

They are part of the cache, but some 30 times smaller than the model outputs behind them, so they
still fit after those have been trimmed.
"""

import os
import secrets
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from labelwright.core.files import replacing
from labelwright.core.items import content_id
from labelwright.store.cache import FINISHED, ArrayCache
from labelwright.store.runs import Table

TABLES: tuple[Table, ...] = ("looks", "claims", "labels")
# Each answer that trains the probe makes a new job of the next `label`.
_JOBS_KEPT = 4


@dataclass(frozen=True)
class FinishedShard:
    """The files of one finished shard, by table."""

    files: Mapping[Table, Path]
    """`labels` holds candidates, which no threshold has touched."""

    def digest(self, table: Table) -> str:
        """The `content_id` of a table's file."""
        return self.files[table].name.split(".")[2]

    def read(self, table: Table) -> pl.DataFrame:
        """One of its tables."""
        return pl.read_parquet(self.files[table], glob=False)

    def items(self) -> pl.Series:
        """The items that it covers, in order."""
        looks = pl.read_parquet(self.files["looks"], columns=["item"], glob=False)
        return looks["item"].unique(maintain_order=True)


class FinishedShards:
    """The finished shards of one job.

    `job` is a fingerprint of all that the tables depend on, besides the images.
    """

    def __init__(self, cache: ArrayCache, job: str) -> None:
        self._folder = cache.folder / FINISHED / job

    def all(self) -> Iterator[FinishedShard]:
        """Each shard that is whole. A file is named after its hash, so damage is noticed."""
        shards: dict[str, dict[str, Path]] = {}
        for file in sorted(self._folder.glob("[!.]*.*.*.parquet")):
            name, table, digest, _ = file.name.split(".")
            if content_id(file) == digest:
                shards.setdefault(name, {})[table] = file
                os.utime(file)
        for files in shards.values():
            if files.keys() >= set(TABLES):
                yield FinishedShard({table: files[table] for table in TABLES})

    def add(self, files: Mapping[Table, Path]) -> None:
        """Keep a copy of a shard's files."""
        name = secrets.token_hex(6)
        for table, file in files.items():
            target = self._folder / f"{name}.{table}.{content_id(file)}.parquet"
            with replacing(target, durable=False) as draft:
                shutil.copyfile(file, draft)

    def forget_old_jobs(self) -> None:
        """Delete the shards of all but the few most recent jobs."""
        others = [folder for folder in self._folder.parent.glob("*") if folder != self._folder]
        others.sort(key=lambda folder: -folder.stat().st_mtime_ns)
        for folder in others[_JOBS_KEPT - 1 :]:
            shutil.rmtree(folder, ignore_errors=True)
