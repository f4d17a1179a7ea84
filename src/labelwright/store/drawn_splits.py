"""The splits that exports have drawn, so that a later export draws the same ones.

Otherwise a model that was trained on one export could be validated on its own training images.
"""

import shutil
from contextlib import suppress
from pathlib import Path

import polars as pl

from labelwright.core.files import replacing

_FOLDER = "splits"
_SCHEMA = pl.Schema({"item": pl.String(), "split": pl.String()})


class DrawnSplits:
    """The first split that each item was drawn into, for each `key` of shares and seed.

    They are read from `source`, which may be a snapshot's folder, and added to in `home`.
    A damaged file counts as empty.
    """

    def __init__(self, home: Path, source: Path) -> None:
        self._home, self._source = home / _FOLDER, source / _FOLDER

    def of(self, key: str, items: pl.Series) -> pl.Series:
        """Each item's split, or null if none was drawn."""
        known = _read(self._source / f"{key}.parquet")
        return items.to_frame("item").join(known, "item", "left", maintain_order="left")["split"]

    def add(self, key: str, items: pl.Series, splits: pl.Series) -> None:
        """Keep the splits that are not null, of the items that have none yet."""
        known = _read(path := self._home / f"{key}.parquet")
        drawn = pl.DataFrame({"item": items, "split": splits}, _SCHEMA).drop_nulls()
        if (new := drawn.join(known, "item", "anti").unique("item")).height:
            # A project on a read-only disk can still be read as a dataset.
            with suppress(OSError), replacing(path) as draft:
                pl.concat([known, new]).write_parquet(draft)

    def copy_to(self, folder: Path) -> None:
        """Keep them as they are now in another folder."""
        if self._source.is_dir():
            shutil.copytree(self._source, folder / _FOLDER, ignore=shutil.ignore_patterns(".*"))


def _read(path: Path) -> pl.DataFrame:
    with suppress(OSError, pl.exceptions.PolarsError):
        return pl.read_parquet(path, glob=False)
    return _SCHEMA.to_frame()
