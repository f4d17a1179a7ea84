"""Read any table into one frame, whose text is trimmed and whose blanks are null."""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from labelwright.core.batching import batched
from labelwright.core.errors import LabelwrightError, listed, one_line
from labelwright.core.ontology import name_key
from labelwright.core.text_limits import PastLimit, check_size
from labelwright.formats.parsing import with_whole_characters
from labelwright.formats.tables.grid import (
    LINE,
    read_delimited,
    read_sheet,
    text_lines,
    unique_names,
)
from labelwright.formats.tables.sizes import check_parquet

FRAME = "the data frame"
_DELIMITED, _JSON_LINES = (".csv", ".tsv", ".tab"), (".jsonl", ".ndjson")
_SHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_USUAL_NAMES = ("id", "item", "text", "label", "source", "image")
_ROWS_AT_ONCE = 50_000
# What pandas and R write for their row numbers.
_INDEX_NAME = re.compile(r"(?i)unnamed:? \d+|__index_level_\d+__")


@dataclass(frozen=True)
class Table:
    """A table that was read: its cells, and where each row was in its file."""

    origin: str
    cells: pl.DataFrame
    lines: pl.Series
    """Where each row was, counted from 1."""
    unit: str = "line"
    decimal_comma: bool = False
    """Semicolons separate its cells, so `1,234` is a little over one."""
    notes: tuple[str, ...] = ()
    """What was left out of it."""

    def place(self, row: int) -> str:
        """A row's file and line, for a message."""
        return f"{self.origin}, {self.unit} {self.lines[row]}"

    def find(self, *names: str) -> str | None:
        """The first of these columns that it has, in any letter case."""
        by_key = {name_key(column): column for column in self.cells.columns}
        return next(filter(None, (by_key.get(name_key(name)) for name in names)), None)

    def column(self, asked: str | None, *usual: str) -> str | None:
        """The column that the user named, which must be there, or else a usual one."""
        found = self.find(*usual) if asked is None else self.find(asked)
        if asked is not None and found is None:
            raise LabelwrightError(
                f"{self.origin} has no column {asked!r}. Choose from: {listed(self.cells.columns)}."
            )
        return found

    def text(self, column: str) -> pl.Series:
        """A column as text."""
        return as_text_column(self.cells[column])


def suffix_of(path: Path) -> str:
    """A file's suffix in lower case, before any `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def is_table(path: Path) -> bool:
    """Whether this is a file with a table's suffix."""
    return path.is_file() and suffix_of(path) in (*_DELIMITED, *_JSON_LINES, *_SHEETS, ".parquet")


def read_table(source: Any, named: Iterable[str | None] = (), sheet: str | None = None) -> Table:
    """Read a file, or a pandas or Polars frame. The `named` columns help to find the header."""
    if not isinstance(source, Path):
        return _tidied(FRAME, _from_frame(source), "row")
    if not source.is_file():
        raise LabelwrightError(f"{source} is not a file. Check the path.")
    expected = {name_key(name) for name in (*_USUAL_NAMES, *named) if name}
    try:
        check_size(source.stat().st_size, "table")
        notes: list[str] = []
        table = _read_file(source, expected, sheet, notes)
        return replace(table, notes=(*notes, *table.notes))
    except PastLimit as error:
        raise LabelwrightError(f"{source}: {error}") from error


def _read_file(
    source: Path, expected: Collection[str], sheet: str | None, notes: list[str]
) -> Table:
    suffix = suffix_of(source)
    if suffix in _SHEETS:
        return _tidied(str(source), read_sheet(source, sheet, expected, notes), "row")
    if suffix in _JSON_LINES:
        parts = map(_from_records, batched(_records(source), _ROWS_AT_ONCE))
        return _tidied(str(source), pl.concat([pl.DataFrame(), *parts], how="diagonal"), "line")
    if suffix == ".parquet":
        check_parquet(source)
        try:
            return _tidied(str(source), pl.read_parquet(source, glob=False), "row")
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            raise LabelwrightError(
                f"{source} is not Parquet ({one_line(error)}). Write it again."
            ) from error
    if suffix not in (*_DELIMITED, ".txt", ".data", ""):
        raise LabelwrightError(
            f"{source} is not a table. Give CSV, TSV, JSON Lines (.jsonl), Parquet or Excel."
        )
    cells, delimiter = read_delimited(source, expected, notes)
    return _tidied(str(source), cells, "line", decimal_comma=delimiter == ";")


def as_text_column(column: pl.Series) -> pl.Series:
    """A column as text. Whole numbers lose the `.0` that a column with gaps gives them."""
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object, pl.Duration):
        return pl.Series(column.name, map(_cell_text, column.to_list()), pl.String)
    text = column.cast(pl.String)
    return text.str.strip_suffix(".0") if column.dtype.is_float() else text


def _tidied(origin: str, cells: pl.DataFrame, unit: str, decimal_comma: bool = False) -> Table:
    lines = cells[LINE] if LINE in cells else pl.int_range(1, cells.height + 1, eager=True)
    cells = cells.drop(LINE, strict=False)
    cells.columns = unique_names(origin, cells.columns)
    cells = cells.with_columns(pl.selectors.by_dtype(pl.Categorical, pl.Enum).cast(pl.String))
    cells = cells.with_columns(
        pl.selectors.string().str.normalize("NFC").str.strip_chars().replace("", None),
        pl.selectors.float().fill_nan(None),
    )
    fillers = [name for name in cells.columns if _is_filler(cells[name])]
    counters = sum(cells[name].count() > 0 for name in fillers)
    notes = (f"Nameless columns that only number the rows, left out: {counters}.",) * bool(counters)
    cells = cells.drop(fillers)
    held = cells.select(pl.any_horizontal(False, pl.all().is_not_null())).to_series()
    if not held.any():
        raise LabelwrightError(f"{origin} has no rows. Give a header, then one row an item.")
    return Table(origin, cells.filter(held), lines.filter(held), unit, decimal_comma, notes)


def _is_filler(column: pl.Series) -> bool:
    """A nameless column that is empty, or only counts the rows."""
    if not _INDEX_NAME.fullmatch(column.name):
        return False
    numbers = as_text_column(column).drop_nulls().cast(pl.Int64, strict=False)
    return not numbers.has_nulls() and bool((numbers.diff().drop_nulls() == 1).all())


def _from_frame(frame: Any) -> pl.DataFrame:
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return frame.lazy().collect()
    if not hasattr(frame, "reset_index") or not hasattr(frame, "columns"):
        raise LabelwrightError(
            f"Cannot add a {type(frame).__name__}. Give a path, or a pandas or Polars data frame."
        )
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    names = unique_names(FRAME, [str(name) for name in frame.columns])
    return pl.DataFrame(
        [_from_pandas(frame.iloc[:, at]).alias(name) for at, name in enumerate(names)]
    )


def _from_pandas(column: Any) -> pl.Series:
    if column.dtype != object:
        return pl.Series(pl.from_pandas(column))
    # Such a column may mix numbers and text, which Arrow refuses.
    values = zip(column, column.isna(), strict=True)
    return pl.Series([None if missing else _cell_text(v) for v, missing in values], dtype=pl.String)


def _records(path: Path) -> Iterator[dict[str, Any]]:
    for number, line in enumerate(text_lines(path), 1):
        if not line.strip():
            continue
        try:
            record = json.loads(with_whole_characters(line))
        except (ValueError, RecursionError) as error:
            raise LabelwrightError(
                f"{path}, line {number}: not valid JSON ({getattr(error, 'msg', 'too deep')}). "
                "Write one object a line."
            ) from error
        if not isinstance(record, dict):
            raise LabelwrightError(f"{path}, line {number}: not an object. Write one a line.")
        yield {key: _cell_text(value) for key, value in record.items()} | {LINE: number}


def _from_records(records: list[dict[str, Any]]) -> pl.DataFrame:
    names = dict.fromkeys(key for record in records for key in record)
    return pl.DataFrame(records, {name: pl.Int64 if name == LINE else pl.String for name in names})


def _cell_text(value: object) -> str | None:
    if isinstance(value, float):
        return None if value != value else str(value).removesuffix(".0")
    if isinstance(value, list | dict | bool):
        return json.dumps(value, ensure_ascii=False, default=str)
    return None if value is None else str(value)
