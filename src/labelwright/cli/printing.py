"""Lines and tables for a terminal. Users' text is never read as markup or control codes."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from rich import box
from rich import table as rich_table
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from labelwright.core.errors import counted as counted

_MOST_LINES = 10
# Rich takes half a millisecond a row, so a longer table is padded as plain lines.
_MOST_RICH_ROWS = 200


class Line(NamedTuple):
    """One line of a summary, with its style in Rich's words."""

    text: str
    style: str = ""


class Table(NamedTuple):
    """A summary's table. The first `text_columns` are aligned left, and the others right."""

    heads: list[str]
    rows: list[list[str]]
    text_columns: int

    def padded(self) -> str:
        """The table as plain lines."""
        rows = [self.heads, *self.rows]
        widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

        def pad(column: int, cell: str) -> str:
            gap = " " * (widths[column] - cell_len(cell))
            return cell + gap if column < self.text_columns else gap + cell

        lines = ("   ".join(pad(*cell) for cell in enumerate(row)) for row in rows)
        return "\n".join(["", *lines, ""])


_RECORDED: ContextVar[list[Line | Table] | None] = ContextVar("recorded", default=None)


@contextmanager
def recording() -> Iterator[list[Line | Table]]:
    """A block in which lines and tables are added to a list, and not printed."""
    blocks: list[Line | Table] = []
    before = _RECORDED.set(blocks)
    try:
        yield blocks
    finally:
        _RECORDED.reset(before)


def printable(text: object) -> str:
    """The text with control codes, and what the terminal cannot encode, written as escapes."""
    shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))
    encoding = sys.stdout.encoding or "utf-8"
    return shown.encode(encoding, "backslashreplace").decode(encoding)


def say(text: str, style: str = "") -> None:
    """Print one line."""
    if (recorded := _RECORDED.get()) is not None:
        recorded.append(Line(printable(text), style))
    else:
        Console().print(Text(printable(text), style), soft_wrap=True)


def say_some(lines: Sequence[str], style: str = "") -> None:
    """Print the first few lines, indented, and count the rest."""
    for line in lines[:_MOST_LINES]:
        say(f"  {line}", style)
    if len(lines) > _MOST_LINES:
        say(f"  and {len(lines) - _MOST_LINES} more, which --json lists", style)


def table(heads: Sequence[str], rows: Iterable[Sequence[object]], text_columns: int = 1) -> None:
    """Print a table. The first `text_columns` are aligned left, and the others right."""
    cells = [[printable(_cell(value)) for value in row] for row in rows]
    plain = Table(list(map(printable, heads)), cells, text_columns)
    if (recorded := _RECORDED.get()) is not None:
        recorded.append(plain)
        return
    if len(cells) > _MOST_RICH_ROWS:
        print(plain.padded())
        return
    grid = rich_table.Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, head in enumerate(heads):
        grid.add_column(
            Text(printable(head)),
            justify="left" if index < text_columns else "right",
            overflow="fold",
        )
    for row in cells:
        grid.add_row(*map(Text, row))
    console = Console() if sys.stdout.isatty() else Console(width=200)
    console.print("", grid, "", sep="\n")


def _cell(value: object) -> object:
    if value is None:
        return "n/a"
    if isinstance(value, float):
        return f"{value:.3f}"
    return f"{value:,}" if isinstance(value, int) else value
