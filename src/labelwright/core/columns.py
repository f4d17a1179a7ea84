"""Work on tables of millions of boxes without copying them.

Polars holds a constant column as one value, through filters, sorts and gathers, but a column read
from a file takes its full width even when it is all null: 16 bytes a row for text.
"""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from labelwright.core import geometry
from labelwright.core.arrays import Bools, Ints

_IMAGES_AT_ONCE = 10_000
_ROWS_A_HASH = 100_000
_OFTEN_EMPTY = ("score", "state", *geometry.names())


def collected(boxes: pl.LazyFrame) -> pl.DataFrame:
    """Read a table of boxes, with each optional column that holds nothing as a constant."""
    schema = boxes.collect_schema()
    empty = set(_OFTEN_EMPTY).difference(geometry.filled(boxes, _OFTEN_EMPTY))
    found = boxes.drop(empty, strict=False).collect(engine="streaming")
    return completed(found, schema, {})


def completed(table: pl.DataFrame, schema: pl.Schema, defaults: Mapping[str, Any]) -> pl.DataFrame:
    """The table with exactly the columns of `schema`. A missing one is its default, or null."""
    return table.with_columns(
        (
            pl.col(name).cast(dtype)
            if name in table
            else pl.lit(defaults.get(name), dtype).alias(name)
        )
        for name, dtype in schema.items()
    ).select(schema.names())


def only(table: pl.DataFrame, rows: pl.Expr | Bools) -> pl.DataFrame:
    """The table's chosen rows, with no copy where every row stays or none does."""
    stays = table.with_columns(_=rows)["_"] if isinstance(rows, pl.Expr) else pl.Series(rows)
    if (count := stays.sum()) == table.height:
        return table
    return table.filter(stays) if count else table.clear()


def renaming(column: str, names: Mapping[str, str]) -> pl.Expr:
    """An expression that renames a column's values, with no copy where no name changes."""
    changed = {old: new for old, new in names.items() if old != new}
    return pl.col(column).replace(changed) if changed else pl.col(column)


def by_image(boxes: pl.DataFrame) -> pl.DataFrame:
    """The boxes in order of `image`, and otherwise in the order that they had."""
    if boxes["image"].is_sorted():
        return boxes
    return gathered(boxes, np.argsort(boxes["image"].to_numpy(), kind="stable"))


def gathered(table: pl.DataFrame, rows: Ints) -> pl.DataFrame:
    """The table's rows, taken a column at a time to spare Polars a copy of the whole."""
    indices = pl.Series(rows, dtype=pl.UInt32)
    return pl.concat([table.select(name)[indices] for name in table.columns], how="horizontal")


def starts_of(boxes: pl.DataFrame, images: int) -> Ints:
    """Where each image's boxes begin, and the last's end, in order. -> (images + 1,)."""
    counts = np.bincount(boxes["image"].to_numpy(), minlength=images)
    return np.concatenate([[0], np.cumsum(counts)])


def in_runs(boxes: pl.DataFrame, images: int) -> Iterator[tuple[range, pl.DataFrame]]:
    """Consecutive ranges of images, each with its boxes, which must be in order of image."""
    starts = starts_of(boxes, images)
    for first in range(0, images, _IMAGES_AT_ONCE):
        rows = range(first, min(first + _IMAGES_AT_ONCE, images))
        yield rows, boxes[int(starts[rows.start]) : int(starts[rows.stop])]


def lists_of(flags: Bools, values: Sequence[str] | Sequence[int], dtype: pl.DataType) -> pl.Series:
    """For each row, the values that it flags. (N, K), K values -> N lists."""
    rows, columns = np.nonzero(flags)
    flagged = pl.DataFrame({"row": rows, "value": pl.Series(values, dtype=dtype).gather(columns)})
    lists = flagged.set_sorted("row").group_by("row", maintain_order=True).agg("value")["value"]
    has_any = flags.any(axis=1)
    empty = pl.Series([[]], dtype=pl.List(dtype))
    return pl.concat([empty, lists]).gather(np.cumsum(has_any) * has_any)


def digest_of(*tables: pl.DataFrame) -> str:
    """A hash of the values alone, whichever way Polars happens to hold them."""
    digest = hashlib.sha256()
    for table in tables:
        for part in table.iter_slices(_ROWS_A_HASH):
            for name in part.columns:
                for piece in _as_bytes(part[name]):
                    digest.update(piece)
    return digest.hexdigest()


def _as_bytes(column: pl.Series) -> Iterator[bytes]:
    yield np.packbits(column.is_null().to_numpy()).tobytes()
    if not len(values := column.drop_nulls()):
        return
    if values.dtype == pl.List:
        yield from _as_bytes(lengths := values.list.len())
        yield from _as_bytes(values.filter(lengths > 0).explode())
    elif values.dtype == pl.String:
        yield from _as_bytes(values.str.len_bytes())
        yield values.str.join().item().encode()
    else:
        yield values.to_numpy().tobytes()
