"""A source's outputs for many rows, as one cache entry keyed by what each row holds."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from labelwright.core.arrays import Ints
from labelwright.core.items import fingerprint
from labelwright.store.cache import ArrayCache

_ENTRY = "rows"
_SECONDS_BETWEEN_SAVES = 30


class RowCache:
    """One source's cached outputs for the rows of a table.

    `values` has an entry for each row: what was stored, or what the caller has `put`.
    """

    def __init__(
        self,
        cache: ArrayCache,
        source: str,
        rows: pl.DataFrame,
        columns: Sequence[str],
        blank: NDArray[Any],
    ) -> None:
        self._cache = cache
        # Polars' hashes are quick, and may differ between its versions.
        self._source = fingerprint(source, list(columns), pl.__version__)
        self._keys = rows.select(columns).hash_rows().to_numpy()
        self._stored = cache.get(self._source, _ENTRY) or {"keys": self._keys[:0]}
        self._new = np.zeros(rows.height, bool)
        self._saved_at = time.monotonic()
        self.values = np.repeat(blank[None], rows.height, axis=0)
        self.known = np.zeros(rows.height, bool)
        if len(keys := self._stored["keys"]):
            places = np.searchsorted(keys, self._keys).clip(max=len(keys) - 1)
            self.known = keys[places] == self._keys
            self.values[self.known] = self._stored["values"][places[self.known]]

    def missing(self, at_once: int, by: Ints | None = None) -> Iterator[Ints]:
        """The rows with nothing stored, in batches, in the order of (N,) `by`."""
        rows = np.flatnonzero(~self.known)
        if by is not None:
            rows = rows[np.argsort(by[rows], kind="stable")]
        return (rows[start : start + at_once] for start in range(0, len(rows), at_once))

    def put(self, rows: Ints, values: NDArray[Any]) -> None:
        """Set the outputs of these rows. They are saved now and then."""
        self.values[rows], self._new[rows] = values, True
        if time.monotonic() - self._saved_at > _SECONDS_BETWEEN_SAVES:
            self._save()

    @contextmanager
    def saving(self) -> Iterator[None]:
        """A block at whose end the new outputs are saved, even if the job is stopped."""
        try:
            yield
        finally:
            if self._new.any():
                self._save()

    def _save(self) -> None:
        old_values = self._stored.get("values", self.values[:0])
        values = np.concatenate([old_values, self.values[self._new]])
        keys = np.concatenate([self._stored["keys"], self._keys[self._new]])
        keys, firsts = np.unique(keys, return_index=True)
        self._cache.put(self._source, _ENTRY, {"keys": keys, "values": values[firsts]})
        self._saved_at = time.monotonic()
