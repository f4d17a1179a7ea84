"""Rows of cells as people save them, from a delimited file or a sheet, with the header found."""

import csv
import gzip
import zipfile
import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import polars as pl

from labelwright.core.batching import batched
from labelwright.core.errors import LabelwrightError, listed, one_line
from labelwright.core.ontology import name_key
from labelwright.core.text_limits import FREE_EXPANSION, MAX_LINE, PastLimit, check_expansion
from labelwright.formats.encoding import text_encoding, wrong_encoding
from labelwright.formats.parsing import misplaced_quote
from labelwright.formats.tables.sizes import check_workbook

LINE = "\0line"
"""The column that tells where each row was in its file."""
_SAMPLE_ROWS = 50
_ROWS_AT_ONCE = 50_000
_LONGEST_CELL = 2**31 - 1
_OFTEN_UNFILLED = ["Approve", "Reject"]
"""Mechanical Turk ends its header with these, and gives its rows no cells for them."""

Numbered = tuple[int, list[str]]


def text_lines(path: Path) -> Iterator[str]:
    """The lines of a text file, which may be gzipped, within the limits on size."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        file: TextIO
        with opener(path, "rt", encoding=text_encoding(), newline="") as file:
            packed, read = path.stat().st_size, 0
            for number, line in enumerate(iter(lambda: file.readline(MAX_LINE), ""), 1):
                if "\0" in line:
                    raise LabelwrightError(
                        f"{path}, line {number}: has a NUL character. Delete it. If the file is "
                        "UTF-16 and not UTF-8, add it with --encoding utf-16-le."
                    )
                if (read := read + len(line)) > FREE_EXPANSION:
                    check_expansion(packed, read)
                    if len(line) == MAX_LINE:
                        raise PastLimit(f"has a line past the limit of {MAX_LINE // 10**6} MB.")
                yield line
    except UnicodeError as error:
        raise LabelwrightError(f"{path} is {wrong_encoding()}") from error
    except (OSError, EOFError, zlib.error) as error:
        raise LabelwrightError(f"Cannot read {path}: {one_line(error)}.") from error


def read_delimited(
    path: Path, expected: Collection[str], notes: list[str]
) -> tuple[pl.DataFrame, str]:
    """The cells as text, and the delimiter. `expected` holds the keys of likely column names."""
    csv.field_size_limit(_LONGEST_CELL)
    lines = text_lines(path)
    start = list(islice(lines, 4 * _SAMPLE_ROWS))
    delimiter = max(",;\t|", key=lambda mark: _fit(start, mark, expected))
    reader = csv.reader(
        chain(start, lines), delimiter=delimiter, skipinitialspace=True, strict=True
    )

    def numbered() -> Iterator[Numbered]:
        line = 1
        try:
            for cells in reader:
                yield line, cells
                line = reader.line_num + 1
        except csv.Error as error:
            raise LabelwrightError(f"{path}, line {line}: {misplaced_quote(error)}") from error

    return _below_header(path, numbered(), expected, notes), delimiter


def read_sheet(
    path: Path, sheet: str | None, expected: Collection[str], notes: list[str]
) -> pl.DataFrame:
    """The named sheet, or the only visible one that holds a table."""
    import fastexcel

    try:
        check_workbook(path)
        book = fastexcel.read_excel(path)
        if sheet is not None and sheet not in book.sheet_names:
            raise LabelwrightError(
                f"{path} has no sheet {sheet!r}. Choose from: {listed(book.sheet_names)}."
            )
        loaded = [
            book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
            for name in ([sheet] if sheet else book.sheet_names)
        ]
        grids = {one.name: one.to_polars() for one in loaded if sheet or one.visible == "visible"}
    except (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error) as error:
        raise LabelwrightError(
            f"Cannot read {path} ({one_line(error)}). Save it again, without a password."
        ) from error

    def rows(name: str) -> Iterator[Numbered]:
        return enumerate(map(list, grids[name].fill_null("").iter_rows()), 1)

    filled = [name for name, grid in grids.items() if grid.height]
    likely = [
        name
        for name in filled
        if any(_names_any(cells, expected) for _, cells in islice(rows(name), _SAMPLE_ROWS))
    ] or filled
    if len(likely) > 1:
        raise LabelwrightError(f"{path} has several sheets: {listed(likely)}. Choose with --sheet.")
    if unread := [one.name for one in loaded if one.height and one.name not in likely]:
        notes.append(f"Sheets that were not read: {listed(unread)}. Choose one with --sheet.")
    return _below_header(path, rows(likely[0]) if likely else iter(()), expected, notes)


def _filled(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _names_any(cells: Sequence[str], expected: Collection[str]) -> bool:
    return any(name_key(cell) in expected for cell in cells)


def _header_index(rows: Sequence[Sequence[str]], expected: Collection[str]) -> int:
    """A title fills few cells. A row with an expected name wins, unless it looks like data."""
    sizes = [_filled(cells) for cells in rows]
    widest = max(sizes)
    wide = next(at for at, size in enumerate(sizes) if 2 * size > widest)
    below = rows[wide + 1 :]
    if wide and len(rows[0]) == 1 and 2 * sum(len(cells) > 1 for cells in below) <= len(below):
        return 0  # One column of text, in which a few lines hold the delimiter.
    named = next((at for at, cells in enumerate(rows) if _names_any(cells, expected)), wide)
    return named if named < wide or sizes[named] > sizes[wide] or widest == 1 else wide


def _fit(lines: list[str], delimiter: str, expected: Collection[str]) -> tuple[bool, bool, float]:
    rows = [cells for cells in csv.reader(lines, delimiter=delimiter) if _filled(cells)]
    if not rows:
        return False, False, 0
    rows = rows[_header_index(rows, expected) :]
    even = sum(len(cells) == len(rows[0]) for cells in rows) / len(rows)
    return _names_any(rows[0], expected), len(rows[0]) > 1, even


def _below_header(
    path: Path, rows: Iterable[Numbered], expected: Collection[str], notes: list[str]
) -> pl.DataFrame:
    remaining = (row for row in rows if "".join(row[1]).strip())
    sample = list(islice(remaining, _SAMPLE_ROWS))
    if not sample:
        raise LabelwrightError(f"{path} is empty. Give a header, then one row an item.")
    at = _header_index([cells for _, cells in sample], expected)
    header = sample[at][1]
    names = unique_names(str(path), header)
    width = len(names)
    while not header[width - 1].strip():
        width -= 1
    if names[width - len(_OFTEN_UNFILLED) : width] == _OFTEN_UNFILLED:
        width -= len(_OFTEN_UNFILLED)
    if at:
        notes.append(f"Lines above the header on line {sample[at][0]}, left out: {at}.")
    repeats = 0
    schema = dict.fromkeys(names, pl.String)
    parts = [pl.DataFrame(schema={**schema, LINE: pl.Int64})]
    for batch in batched(chain(sample[at + 1 :], remaining), _ROWS_AT_ONCE):
        repeats += sum(cells == header for _, cells in batch)  # As where files were joined.
        batch = [row for row in batch if row[1] != header]
        for line, cells in batch:
            if len(cells) != len(names):
                if len(cells) < width or _filled(cells[len(names) :]):
                    raise LabelwrightError(
                        f"{path}, line {line}: {len(cells)} cell(s) under a header of {width}, "
                        f"starting {cells[0][:30]!r}. Give each row a cell a column, with quotes "
                        "around text that holds the separator."
                    )
                cells[:] = (cells + [""] * len(names))[: len(names)]
        part = pl.DataFrame([cells for _, cells in batch], schema, orient="row")
        parts.append(part.with_columns(pl.Series(LINE, [line for line, _ in batch], pl.Int64)))
    if repeats:
        notes.append(f"Lines that repeat the header, left out: {repeats:,}.")
    return pl.concat(parts)


def unique_names(origin: str, header: Sequence[str]) -> list[str]:
    """Trimmed column names. A blank one is named by its place."""
    names = [cell.strip() or f"unnamed {at}" for at, cell in enumerate(header, 1)]
    seen: set[str] = set()
    for name in names:
        if name_key(name) in seen:
            raise LabelwrightError(f"{origin} has two columns named {name!r}. Rename one.")
        seen.add(name_key(name))
    return names
