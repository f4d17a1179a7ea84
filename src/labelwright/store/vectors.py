"""Embeddings for search, in a file that only grows. They stay on disk, at one byte a number."""

import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from filelock import FileLock
from numpy.typing import NDArray

from labelwright.core.arrays import Floats, Ints
from labelwright.core.batch import positions

Keys = NDArray[np.uint64]
# Small enough for a block to stay in the processor's cache as floats.
_RECORDS_AT_ONCE = 512


class Vectors:
    """One model's unit vectors, each under a key. A killed writer loses only its last batch."""

    def __init__(self, file: Path, width: int) -> None:
        self._file = file
        self._record = np.dtype([("key", "<u8"), ("scale", "<f4"), ("steps", "i1", (width,))])
        self._keys: Keys = np.zeros(0, np.uint64)
        self._reading = threading.Lock()

    def __len__(self) -> int:
        try:
            return self._file.stat().st_size // self._record.itemsize
        except FileNotFoundError:
            return 0

    def places(self, keys: Keys) -> Ints:
        """Where each key's vector is, or -1."""
        with self._reading:
            known = self._keys if len(self._keys) <= len(self) else self._keys[:0]
            added = (block["key"].copy() for block in self._blocks(len(known)))
            stored = self._keys = np.concatenate([known, *added])
        # Two commands may have embedded the same image.
        firsts = pl.Series(stored).arg_unique().to_numpy()
        return np.append(firsts, -1)[positions(pl.Series(keys), pl.Series(stored[firsts]))]

    def append(self, keys: Keys, vectors: Floats) -> None:
        """Store (N, D) vectors."""
        records = np.zeros(len(keys), self._record)
        records["key"], records["scale"] = keys, np.abs(vectors).max(axis=1) / 127
        records["steps"] = np.rint(vectors / records["scale"][:, None].clip(1e-12))
        self._file.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self._file.with_suffix(".lock")), self._file.open("ab") as file:
            file.truncate(len(self) * self._record.itemsize)  # A killed writer's half record.
            file.write(records.tobytes())

    def at(self, place: int) -> Floats:
        """One vector."""
        record = next(self._blocks(place))[0]
        return np.asarray(record["steps"] * record["scale"], np.float32)

    def similarities(self, vector: Floats) -> Floats:
        """The cosine of a unit vector with each stored one."""
        found = (
            (block["steps"].astype(np.float32) @ vector) * block["scale"]
            for block in self._blocks(0)
        )
        return np.concatenate([np.zeros(0, np.float32), *found])

    def _blocks(self, first: int) -> Iterator[NDArray[Any]]:
        if first >= (count := len(self)):
            return
        size = self._record.itemsize
        with self._file.open("rb") as file:
            file.seek(first * size)
            for start in range(first, count, _RECORDS_AT_ONCE):
                wanted = min(_RECORDS_AT_ONCE, count - start)
                yield np.frombuffer(file.read(wanted * size), self._record)
