"""A table's ids: always text, and made from the content where it has none."""

import hashlib

import polars as pl

from labelwright.core.errors import LabelwrightError
from labelwright.formats.parsing import is_total
from labelwright.formats.tables.reading import Table
from labelwright.formats.tables.writing import unguarded

_MADE_UP_ID_LENGTH = 16


def required(table: Table, column: str, what: str) -> pl.Series:
    """A column's text. An empty cell is an error, which calls the value `what`."""
    values = table.text(column)
    if values.has_nulls():
        raise LabelwrightError(
            f"{table.place(values.is_null().arg_true()[0])}: {column!r} is empty. "
            f"Give the row its {what}, or delete it."
        )
    return unguarded(values)


def read_ids(table: Table, column: str) -> pl.Series:
    """A table's ids as text. Ids that a spreadsheet rounded, and a row of totals, are refused."""
    ids = required(table, column, "id").alias("id")
    if (rounded := ids.str.contains(r"^\d([.,]\d+)?E\+\d+$")).any():
        row = rounded.arg_true()[0]
        raise LabelwrightError(
            f"{table.place(row)}: the id {ids[row]} was rounded by a spreadsheet. "
            "Export the table again, with that column formatted as text."
        )
    if is_total(ids[-1]) and ids.cast(pl.Float64, strict=False).count():
        raise LabelwrightError(f"{table.place(len(ids) - 1)}: {ids[-1]!r} is a total. Delete it.")
    # Whole numbers that passed through a column of floats must still meet their rows.
    if ids.str.contains(r"^\d+\.0$").all():
        return ids.str.strip_suffix(".0")
    return ids


def made_up_ids(table: Table, content: pl.DataFrame) -> pl.Series:
    """Ids made from each row's content, so that sorting the file never moves a label."""
    if not content.width:
        raise LabelwrightError(f"{table.origin} has only labels. Add a column `id` or `text`.")
    digests = [hashlib.sha256(repr(row).encode()).hexdigest() for row in content.iter_rows()]
    ids = pl.DataFrame({"id": digests}).select("r" + pl.col("id").str.head(_MADE_UP_ID_LENGTH))
    copy = pl.int_range(pl.len()).over(pl.first())
    suffix = pl.when(copy > 0).then(pl.format("-{}", copy + 1)).otherwise(pl.lit(""))
    return ids.select(id=pl.first() + suffix).to_series()
