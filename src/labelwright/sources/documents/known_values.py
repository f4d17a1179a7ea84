"""A table of what is already known of each document, such as its date or its total."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from labelwright.core import parts, pictures
from labelwright.core.errors import LabelwrightError, listed
from labelwright.core.items import Item
from labelwright.formats.tables.reading import read_table

_USUAL_KEYS = ("file", "filename", "file name", "path", "image", "document", "scan", "name", "id")
_SUFFIXES = pictures.SUFFIXES | {parts.PDF_SUFFIX}
_BLANK = {"n/a", "#n/a", "na", "nan", "null", "?"}


class KnownValues:
    """A table of the values that each document is known to hold.

    A row names a page, its file or its document, with or without the folder and the suffix.
    """

    def __init__(
        self, path: Path, key: str | None, column: str | None, label: str, items: Iterable[Item]
    ) -> None:
        """`items` are the project's pages, at least one of which the table must name."""
        table = read_table(path, named=(key, column or label, *_USUAL_KEYS))
        columns = table.cells.columns
        key = table.column(key, *_USUAL_KEYS)
        column = table.column(column, label, "value")
        if key is None or column is None:
            setting, holds = (
                ("key", "names the files") if key is None else ("column", "holds the values")
            )
            raise LabelwrightError(
                f"{path}: say with `{setting}` which column {holds}. It has: {listed(columns)}."
            )
        self._values: dict[str, list[str]] = {}
        self._by_ending: dict[str, set[str]] = defaultdict(set)
        for name, value in zip(table.text(key), table.text(column), strict=True):
            if endings := _endings(name or ""):
                own = self._values.setdefault(endings[0], [])
                own += [value] if value and value.lower() not in _BLANK else []
                for ending in endings:
                    self._by_ending[ending].add(endings[0])
        self._long: set[Path] = set()
        is_named, example = False, None
        for item in items:
            is_named, example = is_named or bool(self._row(item)), example or item.name
            file, number = parts.split(item.path or Path())
            if (number or 1) > 1:
                self._long.add(file)
        if example and not is_named:
            raise LabelwrightError(
                f"{path}: column {key!r} names none of the project's files. It has "
                f"{listed(table.text(key).drop_nulls().head(3))}, and they are like {example}. "
                "Say with `key` which column names them."
            )

    def of(self, item: Item) -> list[str]:
        """The page's values. There are none if no row, or several files' rows, could be its own."""
        return self._values.get(self._row(item), [])

    def is_about_page(self, item: Item) -> bool:
        """Whether the row is this page's, and not that of a longer document that it is in."""
        is_part = parts.split(item.path or Path())[0] in self._long
        return not is_part or self._row(item) in _page_names(item)

    def _row(self, item: Item) -> str:
        file = parts.split(item.path or Path())[0].as_posix()
        group = _endings(item.group or "")
        for name in (*_page_names(item), *_endings(file), *group):
            if name in self._values:
                return name
        # The table may give other folders above the one that was added.
        for name in (*_endings(item.name)[:1], *group[:1]):
            if len(rows := self._by_ending.get(name, set())) == 1:
                return next(iter(rows))
        return ""


def _page_names(item: Item) -> list[str]:
    address = item.path.as_posix() if item.path and parts.split(item.path)[1] else ""
    return _endings(item.name)[:1] + _endings(address)


def _endings(name: str) -> list[str]:
    """`a/B.pdf` -> `a/b`, `b`. A number loses its leading zeros, as in a spreadsheet."""
    plain = unicodedata.normalize("NFC", name).replace("\\", "/").casefold()
    steps = [step for step in plain.split("/") if step not in ("", ".")]
    if not steps:
        return []
    if (suffix := parts.suffix_of(steps[-1])) in _SUFFIXES:
        steps[-1] = steps[-1].removesuffix(suffix)
    if steps[-1].isdecimal():
        steps[-1] = str(int(steps[-1]))
    return ["/".join(steps[start:]) for start in range(len(steps))]
