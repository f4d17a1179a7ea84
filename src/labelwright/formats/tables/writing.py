"""Write a table, with no cell that a spreadsheet would run as a formula."""

from pathlib import Path

import polars as pl

from labelwright.core.files import replacing
from labelwright.formats.parsing import NUMBER
from labelwright.formats.tables.reading import as_text_column

FORMATS = ("csv", "tsv", "jsonl", "parquet")
# Text that already starts with apostrophes gets one more, so that the guard can be undone.
_FORMULA = r"'*\s*[=+\-@\u{ff1d}\u{ff0b}\u{ff0d}\u{ff20}]"


def write_table(table: pl.DataFrame, path: Path, format: str) -> None:
    """Write a table in one of FORMATS. In CSV and TSV, a formula gets an apostrophe first."""
    with replacing(path) as draft:
        if format == "parquet":
            table.write_parquet(draft)
        elif format == "jsonl":
            table.write_ndjson(draft)
        else:
            safe = pl.DataFrame([c if c.dtype.is_numeric() else _guarded(c) for c in table])
            safe.columns = _guarded(pl.Series(table.columns)).to_list()
            safe.write_csv(draft, separator="\t" if format == "tsv" else ",")


def unguarded(column: pl.Series) -> pl.Series:
    """A column without the apostrophes that `write_table` put before formulas."""
    return column.str.replace(rf"^'({_FORMULA})", "${1}")


def _guarded(column: pl.Series) -> pl.Series:
    text = as_text_column(column)
    risky = text.str.contains(f"^{_FORMULA}") & ~text.str.contains(f"^{NUMBER}$")
    return ("'" + text).zip_with(risky.fill_null(False), text).alias(column.name)
