"""Model outputs: disposable, size-bounded, and keyed by item content and source fingerprint."""

import json
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar, cast

import numpy as np

from labelwright.core.arrays import Arrays
from labelwright.core.files import replacing

Value = TypeVar("Value")
# What a cut-off or garbled archive can raise.
_DAMAGE = (OSError, ValueError, EOFError, KeyError, RuntimeError, zipfile.BadZipFile, zlib.error)
_ENOUGH_TO_ESTIMATE = 5_000
FINISHED = "finished"
"""The folder of `store.shard_cache`, whose files are the last to be trimmed."""


@dataclass(frozen=True)
class Trimmed:
    """What trimming the cache removed, and what it kept."""

    removed_entries: int
    freed_bytes: int
    kept_bytes: int


class ArrayCache:
    """A cache of arrays, by source and item.

    Each entry is one file, so a killed job loses at most the entry that it was writing.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def get(self, source: str, item: str) -> Arrays | None:
        """An entry's arrays, or None if it is missing or damaged."""
        path = self._path(source, item)
        try:
            with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
                arrays = {name: archive[name] for name in archive.files}
        except _DAMAGE:
            return None
        with suppress(OSError):
            os.utime(path)  # Marks it as recently used.
        return arrays

    def has(self, source: str, item: str) -> bool:
        """Whether there is an entry, which may yet be damaged."""
        return self._path(source, item).is_file()

    def keys(self, source: str) -> list[str]:
        """The keys of a source's entries."""
        return sorted(path.stem for path in (self.folder / source).glob("*/[!.]*.npz"))

    def put(self, source: str, item: str, arrays: Arrays) -> None:
        """Store an entry, in place of any earlier one."""
        # Not flushed to disk: after a power cut the checksum fails and the entry is a miss.
        with replacing(self._path(source, item), durable=False) as draft:
            np.savez(draft, allow_pickle=False, **arrays)

    def remembered(
        self, source: str, key: str, work_out: Callable[[], Value], *, afresh: bool = False
    ) -> Value:
        """A value that JSON can spell: the one stored under this key, or else worked out now."""
        if not afresh and (stored := self.get(source, key)):
            return cast(Value, json.loads(stored["json"].tobytes()))
        value = work_out()
        with suppress(OSError):  # A project that is only read may be on a read-only disk.
            self.put(source, key, {"json": np.frombuffer(json.dumps(value).encode(), np.uint8)})
        return value

    def size(self) -> int:
        """The bytes that all entries take."""
        return sum(status.st_size for _, status in self._entries())

    def rough_size(self) -> int:
        """An estimate of `size`, which samples any source with many thousands of entries."""
        total = 0.0
        for source in self.folder.glob("*"):
            shards, read = list(source.glob("*")), 0
            sizes: list[int] = []
            for shard in shards:
                read += 1
                sizes += [status.st_size for _, status in _files(shard)]
                # Entries go to shards by a hash, so any shard is a fair sample.
                if len(sizes) >= _ENOUGH_TO_ESTIMATE and len(shard.name) == 2:
                    break
            total += sum(sizes) * len(shards) / max(read, 1)
        return round(total)

    def trim(self, limit_bytes: int) -> Trimmed:
        """Remove the least recently used entries until the rest fit."""
        kept = self.size()
        removed = freed = 0
        if kept > limit_bytes:
            last = str(self.folder / FINISHED)
            by_age = sorted(
                (path.startswith(last), s.st_mtime_ns, s.st_size, path)
                for path, s in self._entries()
            )
            for _, _, size, path in by_age:
                if kept - freed <= limit_bytes:
                    break
                Path(path).unlink(missing_ok=True)
                removed, freed = removed + 1, freed + size
        return Trimmed(removed, freed, kept - freed)

    def remove_drafts(self) -> int:
        """Delete the entries that killed commands were writing."""
        drafts = list(self.folder.glob("*/*/.*"))
        for path in drafts:
            path.unlink(missing_ok=True)
        return len(drafts)

    def _path(self, source: str, item: str) -> Path:
        return self.folder / source / item[:2] / f"{item}.npz"

    def _entries(self) -> Iterator[tuple[str, os.stat_result]]:
        return (entry for shard in self.folder.glob("*/*") for entry in _files(shard))


def _files(folder: Path) -> Iterator[tuple[str, os.stat_result]]:
    with suppress(FileNotFoundError, NotADirectoryError), os.scandir(folder) as entries:
        for entry in entries:
            with suppress(FileNotFoundError):
                yield entry.path, entry.stat()


class CacheWriter:
    """A writer of one run's model outputs, which keeps the cache within its limit."""

    def __init__(self, cache: ArrayCache, limit: int) -> None:
        self.cache, self._limit, self._bytes_since_trim = cache, limit, 0
        self.computed: set[str] = set()
        """The items on which a model ran."""

    def commit(self, item: str, fresh: dict[str, Arrays]) -> None:
        """Move an item's entries out of `fresh`, where they are by cache key, into the cache."""
        if fresh and self._bytes_since_trim > self._limit / 10:
            self.trim()
        while fresh:
            key, arrays = fresh.popitem()
            self.cache.put(key, item, arrays)
            self.computed.add(item)
            self._bytes_since_trim += sum(array.nbytes for array in arrays.values())

    def trim(self) -> None:
        """Bring the cache within its limit, if anything was written."""
        if self._bytes_since_trim:
            self.cache.trim(self._limit)
            self._bytes_since_trim = 0
