"""Match the name that a label file gives to one of the project's images."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import combinations
from pathlib import Path

import polars as pl

from labelwright.core.files import as_text
from labelwright.core.parts import name_of, split
from labelwright.formats.naming import before_upload, stem_and_suffix
from labelwright.store.items import Items

Named = tuple[str, int | None, int | None]
"""An image as a label file gives it: name, width and height."""


class NameIndex:
    """An index of the project's images by name.

    A match must be the only one, agree in size, and not disagree in any folder's name.
    """

    def __init__(self, items: Items, *, waiting: bool = False) -> None:
        """`waiting` looks among the items that only a label file has named, not the images."""
        self._items = items
        self._by_stem: dict[str, list[tuple[list[str], list[str], str]]] = defaultdict(list)
        if waiting:
            entries = [(one.name, one.name, one.id) for one in items.without_files(sized=True)]
        else:
            files = (file for file in items.files() if not file.missing)
            entries = [(_as_image(file.path), file.name, file.item) for file in files]
            # It may also name a document, and mean its first page.
            entries += items.first_pages()
        for path, name, item in entries:
            parts = _parts(path)
            self._by_stem[_stem(parts)].append((parts, _parts(name), item))

    def find_each(self, named: Sequence[Named]) -> list[str | None]:
        """The item for each name, or None.

        Where `train/1.jpg` and `val/1.jpg` both fit an image, its own folder must decide.
        """
        if not self._by_stem:
            return [None] * len(named)
        found = [self.find(*entry) for entry in named]
        originals, taken = before_upload((one[0] for one in named), self._by_stem), set(found)
        for row, (name, width, height) in enumerate(named):
            if not found[row] and name in originals:
                item = self.find(originals[name], width, height)
                found[row] = None if item in taken else item
        claims: dict[str, list[int]] = defaultdict(list)
        for row, item in enumerate(found):
            if item:
                claims[item].append(row)
        for item, rows in claims.items():
            names = [named[row][0] for row in rows]
            if not all(_could_be_one(*pair) for pair in combinations(names, 2)):
                for row, name in zip(rows, names, strict=True):
                    if not lies_at(self._items, item, name):
                        found[row] = None
        return found

    def find(self, name: str, width: int | None, height: int | None) -> str | None:
        """The one item that has this name and size, if there is exactly one."""
        wanted = _parts(name)
        nearby = self._by_stem.get(_stem(wanted), [])
        whole_name = (item for path, _, item in nearby if _ends_with(path, wanted))
        # The label file may give more of the path than the folder that was added holds.
        last_part = (item for _, below, item in nearby if _ends_with(wanted, below))
        # YOLO and KITTI name an image without its suffix.
        stem_alone = (
            item for path, _, item in nearby if _ends_with([*path[:-1], _stem(path)], wanted)
        )
        for candidates in (whole_name, last_part, stem_alone):
            if matches := self._of_size(candidates, width, height):
                return matches.pop() if len(matches) == 1 else None
        return None

    def _of_size(self, items: Iterable[str], width: int | None, height: int | None) -> set[str]:
        found = map(self._items.get, set(items))
        return {
            item.id
            for item in found
            if item.width and (width is None or (item.width, item.height) == (width, height))
        }


def find_items(items: Items, named: Sequence[Named]) -> list[str | None]:
    """The item for each name: an image, or for a name with no size, another file's entry."""
    found = NameIndex(items).find_each(named) if named else []
    if rows := [row for row, entry in enumerate(named) if not found[row] and entry[1] is None]:
        sized = NameIndex(items, waiting=True).find_each([named[row] for row in rows])
        for row, item in zip(rows, sized, strict=True):
            found[row] = item
    return found


def lies_at(items: Items, item: str, name: str) -> bool:
    """Whether a file of this item has that name, with every folder that the name gives."""
    return any(_could_be_one(name, _as_image(path)) for path in items.paths_of(item))


def namesakes(items: pl.DataFrame, others: pl.DataFrame) -> pl.Series:
    """Which of `items` may be one of `others`, where an image is lacking to compare them by.

    Both are tables of the project's items.
    """
    if not (others.height and (items["path"].has_nulls() or others["path"].has_nulls())):
        return pl.repeat(False, items.height, eager=True)
    columns = ("name", "path", "width", "height")
    by_stem = defaultdict(list)
    for other in others.select(columns).iter_rows():
        by_stem[_bare(other[0])[-1]].append(other)
    found = [
        any(
            not (path and its_path)
            and (size == its_size or None in (*size, *its_size))
            and _could_be_one(name, its_name)
            for its_name, its_path, *its_size in by_stem.get(_bare(name)[-1], ())
        )
        for name, path, *size in items.select(columns).iter_rows()
    ]
    return pl.Series(found, dtype=pl.Boolean)


def _as_image(path: Path) -> str:
    """A label file knows a frame or page by the name that an export gave it."""
    file, number = split(path)
    text = as_text(file.as_posix())
    if number is None:
        return text
    return name_of(text, number)


def _could_be_one(name: str, other: str) -> bool:
    shorter, longer = sorted((_bare(name), _bare(other)), key=len)
    return _ends_with(longer, shorter)


def _bare(name: str) -> list[str]:
    """Without an image's suffix, which some label files leave out."""
    *folders, base = _parts(name)
    return [*folders, stem_and_suffix(base)[0]]


def _parts(name: str) -> list[str]:
    return [part for part in name.casefold().split("/") if part not in ("", ".")] or [""]


def _stem(parts: list[str]) -> str:
    return stem_and_suffix(parts[-1])[0]


def _ends_with(parts: list[str], ending: list[str]) -> bool:
    return parts[-len(ending) :] == ending
