"""The lines of a MOTChallenge file as a table. An hour of detections is millions of them."""

import re
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from labelwright.formats.parsing import BadInput, cells_of, number, read_text

COLUMNS = ("frame", "id", "left", "top", "width", "height", "confidence", "class", "visibility")
_FEWEST, _MOST = 6, 10
_CHARACTERS_AT_ONCE = 4_000_000
_NUMBERS = pl.List(pl.Float64)
# It starts with a number, or has several in a row.
_DATA_LINE = re.compile(r'^(?:[ \t,;"]*[-+]?\d|.*?(?:[,;\t] *"?-?[\d.]+"?){4})', re.MULTILINE)
_MOST_TITLE_LINES = 5


def parse(file: Path) -> pl.DataFrame:
    """A file's non-blank lines as a table: `line`, `count`, COLUMNS and any `fault`."""
    return pl.concat(map(_parsed, _lines(read_text(file))))


def class_number() -> pl.Expr:
    """Each line's class number, or null. A line of ten values usually has none."""
    number, count = pl.col("class"), pl.col("count")
    has_place = count.is_in([8, 9]) | ((count == 10) & (pl.col("visibility") == -1))
    is_whole = (number == number.floor()) & number.is_between(0, 2**31)
    return pl.when(has_place & is_whole).then(number.cast(pl.Int64, strict=False))


def _lines(text: str) -> Iterator[pl.DataFrame]:
    """Some at a time, from the first that holds data: a title or header may be above."""
    first = _DATA_LINE.search(text, 0, _CHARACTERS_AT_ONCE)
    start = first.start() if first else 0
    if (line := text.count("\n", 0, start) + 1) > _MOST_TITLE_LINES:
        start, line = 0, 1
    while start <= len(text):
        end = text.find("\n", start + _CHARACTERS_AT_ONCE)
        lines = text[start : end if end >= 0 else None].split("\n")
        yield pl.DataFrame({"text": lines}).with_row_index("line", line)
        start, line = end + 1 if end >= 0 else len(text) + 1, line + len(lines)


def _parsed(lines: pl.DataFrame) -> pl.DataFrame:
    text, values = pl.col("text"), pl.col("values")
    lines = lines.with_columns(text.str.strip_chars().str.strip_chars_end(" \t,;"))
    commas = pl.when(text.str.contains(",")).then(text.str.replace_all(", ", ",", literal=True))
    cells = commas.otherwise(text.str.replace_all(r"[ \t;]+", ",")).str.split(",")
    lines = lines.filter(text != "").with_columns(values=cells.cast(_NUMBERS, strict=False))
    is_plain = values.list.eval(pl.element().is_finite().fill_null(False)).list.all()
    plain, others = lines.filter(is_plain), lines.filter(~is_plain)
    slowly = pl.DataFrame(
        list(map(_as_typed, others["text"])), {"values": _NUMBERS, "fault": pl.String}, orient="row"
    )
    lines = pl.concat([plain.drop("text"), others.select("line").hstack(slowly)], how="diagonal")
    count = values.list.len()
    lines = lines.sort("line").with_columns(
        values.list.get(at, null_on_oob=True).alias(name) for at, name in enumerate(COLUMNS)
    )

    def unfit(name: str, lowest: int) -> pl.Expr:
        value = pl.col(name)
        fits = (value == value.floor()) & value.is_between(lowest, 2**31 - 2)
        message = f"expected a whole number from {lowest} as the {name}, found {{}}. Correct it."
        return pl.when(~fits).then(pl.format(message, value))

    wrong_count = pl.format(f"expected {_FEWEST} to {_MOST} values, found {{}}. Correct it.", count)
    fault = pl.coalesce(
        "fault",
        pl.when(~count.is_between(_FEWEST, _MOST)).then(wrong_count),
        unfit("frame", 0),
        unfit("id", -1),
    )
    return lines.select("line", *COLUMNS, count=count, fault=fault)


def _as_typed(line: str) -> tuple[list[float], str | None]:
    """A line with quotes or decimal commas; or the numbers before its fault."""
    values: list[float] = []
    try:
        values.extend(map(number, cells_of(line.strip())))
    except BadInput as error:
        return values, str(error)
    return values, None
