"""The folders in which runs, datasets and tables keep their Parquet files."""

import secrets
import shutil
from collections.abc import Container, Iterable
from pathlib import Path

import polars as pl

from labelwright.core.files import flush_to_disk


def new_folder(parent: Path) -> Path:
    """Make a folder with a random name. It is a leftover until the database lists it."""
    folder = parent / secrets.token_hex(6)
    folder.mkdir(parents=True)
    return folder


def write_tables(folder: Path, tables: Iterable[tuple[str, pl.DataFrame]]) -> None:
    """Write each table as `<name>.parquet`, and wait until it is on disk."""
    for name, table in tables:
        # A slice at a time, since writing gives constant columns their full width.
        table.lazy().sink_parquet(folder / f"{name}.parquet")
        flush_to_disk(folder / f"{name}.parquet")


def remove_others(parent: Path, kept: Container[str]) -> int:
    """Delete the folders in `parent` whose names are not `kept`. Returns how many."""
    leftovers = [path for path in parent.glob("*") if path.name not in kept]
    for path in leftovers:
        shutil.rmtree(path, ignore_errors=True)
    return len(leftovers)
