"""Build a table of a fixed schema from the columns at hand."""

from collections.abc import Mapping
from typing import Any, TypeVar

import polars as pl

Frame = TypeVar("Frame", pl.DataFrame, pl.LazyFrame)


def table(
    schema: pl.Schema, columns: Mapping[str, Any], defaults: Mapping[str, Any] | None = None
) -> pl.DataFrame:
    """A table of this schema from lists, arrays or series. Other columns are default or null."""
    frame = pl.DataFrame(dict(columns), schema={name: schema[name] for name in columns})
    fill = defaults or {}
    return frame.with_columns(
        pl.lit(fill.get(name), dtype).alias(name)
        for name, dtype in schema.items()
        if name not in columns
    ).select(schema.names())


def conformed(frame: Frame, schema: pl.Schema) -> Frame:
    """The table with exactly the columns of `schema`; those that it lacks are null."""
    has = frame.collect_schema()
    return frame.select(
        name if name in has else pl.repeat(None, pl.len(), dtype=dtype).alias(name)
        for name, dtype in schema.items()
    )
