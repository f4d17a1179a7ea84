"""A table of what is already known of each document, such as its date or its total."""

from collections import defaultdict
from pathlib import Path, PurePosixPath

from labelwright.core.errors import LabelwrightError, listed
from labelwright.core.items import Item
from labelwright.formats.tables.reading import read_table

_USUAL_KEYS = ("file", "filename", "file name", "path", "image", "document", "scan", "name", "id")


class KnownValues:
    """A row names a page's file or its document, with or without the folder and the suffix."""

    def __init__(self, path: Path, key: str | None, column: str | None, label: str) -> None:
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
        self._values: dict[str, list[str]] = defaultdict(list)
        self._by_ending: dict[str, set[str]] = defaultdict(set)
        for name, value in zip(table.text(key), table.text(column), strict=True):
            if name and value:
                endings = _endings(name)
                self._values[endings[0]].append(value)
                for ending in endings:
                    self._by_ending[ending].add(endings[0])

    def of(self, item: Item) -> list[str]:
        """Empty where no row, or more than one file's rows, could be about the item."""
        file = item.path.as_posix().partition("#page=")[0] if item.path else ""
        names = [*_endings(item.name)[:1], *_endings(file), *_endings(item.group or "")]
        for name in names:
            if name in self._values:
                return self._values[name]
        # The table may give folders above the one that was added.
        rows = self._by_ending.get(_endings(item.name)[0], set())
        return self._values[next(iter(rows))] if len(rows) == 1 else []


def _endings(name: str) -> list[str]:
    """`a/B.pdf` -> `a/b`, `b`."""
    path = PurePosixPath(name.replace("\\", "/").casefold())
    if not path.name:
        return []
    is_suffix = path.suffix[1:].isalpha() and len(path.suffix) <= 5
    parts = (*path.parts[:-1], path.stem if is_suffix else path.name)
    return ["/".join(parts[start:]) for start in range(len(parts))]
