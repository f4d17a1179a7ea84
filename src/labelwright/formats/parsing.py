"""Turn files into text, JSON, XML and rows, with errors that name the line."""

import codecs
import csv
import io
import json
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError, TreeBuilder

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser

from labelwright.core.errors import LabelwrightError, listed
from labelwright.core.text_limits import TOO_DEEP, PastLimit, check_depth, check_size
from labelwright.formats.encoding import decoding, is_utf8, text_encoding, wrong_encoding

NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
CELL = rf'"?{NUMBER}"?'
NEXT_CELL = rf"(?:, *{CELL}|[;\t] *{CELL}(?:,\d+)?)"
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2},\d{3}")
_HALF_A_CHARACTER = re.compile(r"(?<!\\)\\u[dD][89abAB][0-9a-fA-F]{2}(?!\\u[dD][c-fC-F])")
_TOTALS = ("total", "totals", "sum", "grand total")
_LINE = "{labelwright}line"
_DECLARED = re.compile(rb"""<\?xml[^>]*\sencoding\s*=\s*["']([\w.-]+)""")


class BadInput(LabelwrightError):
    """A fault in a label file. Whoever catches it adds the file's name."""

    def __init__(self, message: str, where: str = "") -> None:
        super().__init__(message)
        self.where = where

    def in_file(self, file: Path) -> str:
        """The message, after the file's name and the place in it."""
        return f"{file}, {self.where}: {self}" if self.where else f"{file}: {self}"


@contextmanager
def within_limits() -> Iterator[None]:
    """A block in which input that is too large or too deep raises `BadInput`."""
    try:
        yield
    except PastLimit as error:
        raise BadInput(str(error)) from error
    except RecursionError as error:
        raise BadInput(TOO_DEEP) from error


@within_limits()
def read_text(file: Path) -> str:
    """A label file's text, in the chosen encoding and without a byte-order mark."""
    check_size(file.stat().st_size, "label file")
    try:
        return file.read_text(encoding=text_encoding()).removeprefix("\ufeff")
    except UnicodeError as error:
        raise undecodable(error) from error


def undecodable(error: UnicodeError, first_line: int = 1) -> BadInput:
    """The fault for bytes that are not in the chosen encoding, and that begin on `first_line`."""
    if isinstance(error, UnicodeDecodeError):
        first_line += error.object.count(b"\n", 0, error.start)
    return BadInput(wrong_encoding(), f"line {first_line}")


def read_lines(file: Path) -> list[tuple[str, str]]:
    """Each line that is not blank, as its place (`line 3`) and its trimmed text."""
    lines = enumerate(read_text(file).split("\n"), 1)
    return [(f"line {index}", line.strip()) for index, line in lines if line.strip()]


def with_whole_characters(json_text: str) -> str:
    """JSON text with each lone surrogate escape replaced, as UTF-8 cannot hold one.

    Text that was cut in the middle of an emoji ends in such an escape.
    """
    return _HALF_A_CHARACTER.sub(r"\\ufffd", json_text)


@within_limits()
def read_json(file: Path) -> Any:
    """The value in a JSON file."""
    try:
        return json.loads(with_whole_characters(read_text(file)))
    except json.JSONDecodeError as error:
        raise not_json(error.msg, error.lineno, error.colno) from error


def not_json(cause: str, line: int, column: int) -> BadInput:
    """The fault for invalid JSON at a line and column."""
    return BadInput(f"not valid JSON ({cause}, column {column}). Correct it.", f"line {line}")


@within_limits()
def read_xml(file: Path) -> Element:
    """An XML file's root element, without namespaces. `line_of` gives an element's line."""
    check_size(file.stat().st_size, "label file")

    def element(tag: Any, attributes: dict[str, str]) -> Element:
        line = str(parser.parser.CurrentLineNumber)
        return Element(tag.rpartition("}")[2], {**attributes, _LINE: line})

    parser = DefusedXMLParser(target=TreeBuilder(element_factory=element))
    try:
        parser.feed(_xml_text(file))
        root = parser.close()
    except ParseError as error:
        message = f"not valid XML ({str(error).partition(':')[0]}). Correct it."
        raise BadInput(message, f"line {error.position[0]}") from error
    except DefusedXmlException as error:
        raise BadInput("declares XML entities, which are unsafe. Remove its DOCTYPE.") from error
    level, depth = [root], 1
    while level := [child for parent in level for child in parent]:
        check_depth(depth := depth + 1)
    return root


def _xml_text(file: Path) -> str:
    """XML states its own encoding, which holds unless the user names another."""
    with file.open("rb") as stream:
        start = stream.read(200)
    declared = _DECLARED.match(start)
    stated = declared[1].decode() if declared else None
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        stated = "utf-16"
    try:
        with decoding(stated if is_utf8() else None):
            return read_text(file)
    except BadInput:
        raise
    except LabelwrightError as error:
        raise BadInput(f"declares the unknown encoding {stated!r}. Correct it.") from error


def line_of(element: Element) -> str:
    """The place (`line 3`) where an element from `read_xml` began."""
    return f"line {element.get(_LINE)}"


def text_in(element: Element, path: str) -> str:
    """The trimmed text of the child at `path`; empty if there is none."""
    return (element.findtext(path) or "").strip()


def read_rows(
    file: Path, required: Sequence[str], optional: Sequence[str] = ()
) -> Iterator[tuple[str, dict[str, str]]]:
    """Each row of a CSV file, as its place and its cells by column.

    The `required` and `optional` columns match in any letter case.
    """
    csv.field_size_limit(2**31 - 1)  # One cell may hold all of an image's polygons.
    text = read_text(file)
    spelling = {name.lower(): name for name in (*required, *optional)}
    lines = enumerate(text.split("\n"))
    start, title = next(
        ((at, line) for at, line in lines if required[0].lower() in line.lower()), (0, "")
    )
    header: list[str] = []
    for where, cells in _cells(text, start, max(",;\t|", key=title.count)):
        if not header:
            first, header = cells, [spelling.get(cell.lower(), cell) for cell in cells]
            if missing := [name for name in required if name not in header]:
                raise BadInput(f"has no column {listed(missing)}. Add it.", where)
        elif any(cells[len(header) :]):
            raise BadInput(
                f"has {len(cells)} values under a header of {len(header)}, so reading stopped "
                "here. Put quotes around each value that holds the separator.",
                where,
            )
        elif _is_totals_row(cells):
            raise BadInput("this row is a total, and not an image's labels. Delete it.", where)
        elif cells != first:  # Joined files repeat their header.
            yield where, dict(zip(header, cells, strict=False))


def is_total(cell: str) -> bool:
    """Whether a cell is the title that a spreadsheet gives its row of totals."""
    return cell.lower().rstrip(":") in _TOTALS


def _is_totals_row(cells: Sequence[str]) -> bool:
    """A title, sums, and an empty cell where a column holds text."""
    title, *sums = filter(None, cells)
    return is_total(title) and "" in cells and all(re.fullmatch(r"[-+\d.,eE ]+", s) for s in sums)


def _cells(text: str, start: int, delimiter: str) -> Iterator[tuple[str, list[str]]]:
    """The place and trimmed cells of each row that is not blank, after the first `start` lines."""
    lines = islice(io.StringIO(text), start, None)
    rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    where = f"line {start + 1}"
    try:
        for row in rows:
            if any(cells := [cell.strip() for cell in row]):
                yield where, cells
            where = f"line {start + rows.line_num + 1}"
    except csv.Error as error:
        raise BadInput(misplaced_quote(error), where) from error


def misplaced_quote(error: csv.Error) -> str:
    """The message for a row that `csv` cannot split, to follow its file and line."""
    return (
        f"a quotation mark is misplaced or never closed ({error}). "
        'Put the cell in quotes, and write each " inside it as "".'
    )


def cells_of(line: str) -> list[str]:
    """The values on a line that holds only numbers, as any spreadsheet separates them."""
    separator = next((mark for mark in ";\t" if mark in line), ",")
    line = line.rstrip(separator + " ")
    return [cell.strip(' "') for cell in line.split(separator)] if line else []


def number(value: Any) -> float:
    """A value as a finite number. A comma in it is a decimal mark, as some locales write."""
    if isinstance(value, str) and "," in value and _THOUSANDS.fullmatch(value):
        raise BadInput(f"{value!r} may be thousands or a decimal. Write it without the comma.")
    try:
        result = float(value.replace(",", ".") if isinstance(value, str) else value)
    except (TypeError, ValueError, OverflowError):
        result = math.nan
    if not math.isfinite(result):
        raise BadInput(f"expected a number, found {value!r}. Correct it.")
    return result


def whole_number(value: Any) -> int:
    """A value as an integer. `3.0` is one, and `3.5` is a fault."""
    if type(value) is int:
        return value
    result = number(value)
    if not result.is_integer():
        raise BadInput(f"expected a whole number, found {value!r}. Correct it.")
    return int(result)


def is_set(flag: Any) -> bool:
    """Whether a flag is on, be it a number, a boolean or the text of either."""
    return bool(flag) and str(flag).strip().lower() in ("1", "1.0", "true", "yes")
