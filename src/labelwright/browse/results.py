"""One query, run on one version of the index: what it selects, and in which order."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from labelwright.browse.fields import Field, Fields
from labelwright.browse.filters import Filters, Truth
from labelwright.browse.language import NONE, FilterError, Word, conditions, parse, spelled
from labelwright.browse.listings import Items, Listing
from labelwright.browse.messages import Query, View
from labelwright.core.arrays import Bools, Floats, Ints
from labelwright.core.errors import LabelwrightError

_LAST = np.iinfo(np.uint32).max
_MOST_SORT_KEYS = 4


class Results:
    """A query's entries and boxes. `scores` are a search's, with NaN where it found nothing."""

    def __init__(
        self, view: View, listing: Listing, query: Query, scores: Floats | None = None
    ) -> None:
        self.view, self.listing, self.query, self.scores = view, listing, query, scores
        self.visible, self.fields = listing.visible, Fields(listing.visible, view)
        self._filters = Filters(self.visible, self.fields)
        where = parse(query.where)
        self._where = self._filters.truth(where, per_box=listing.of_boxes)
        clauses = _clauses(query)
        written = [f"({query.where})"] * bool(query.where.strip()) + list(clauses.values())
        self.expression = " and ".join(written) if clauses else query.where.strip()
        named = {one.field.text.lower() for one in conditions(where)}
        if query.ids is None and "excluded" not in named:
            clauses.setdefault("excluded", "not excluded")
        self._clauses = {name: self._clause(clause) for name, clause in clauses.items()}

    @cached_property
    def filtered(self) -> Bools:
        """The entries that the query selects, whatever its search finds."""
        return self._selection[0]

    @cached_property
    def entries(self) -> Bools:
        """The entries that the query selects."""
        return self._searched(self.filtered)

    @cached_property
    def boxes(self) -> Bools:
        """Their boxes for which its conditions hold."""
        return self.listing.held(self._selection[1], self.entries)

    def apart_from(self, name: str) -> tuple[Bools, Bools]:
        """`entries` and `boxes`, were it not for one field's facet or range."""
        if not self.narrows(name):
            return self.entries, self.boxes
        entries, boxes = self._selected({k: v for k, v in self._clauses.items() if k != name})
        entries = self._searched(entries)
        return entries, self.listing.held(boxes, entries)

    def narrows(self, name: str) -> bool:
        """Whether one field's facet or range leaves anything out."""
        clause = self._clauses.get(name)
        return bool(clause and (clause.boxes is not None or not clause.items.all()))

    @cached_property
    def order(self) -> Ints:
        """The selected entries, first to last."""
        sort, numbers = self.query.sort.strip(), self.listing.in_order(self.entries)
        if sort or (self.scores is None and self.query.ids is None):
            for field, descending in reversed(self._sort_keys(sort or "-doubt")):
                numbers = _sorted(numbers, self._keys(field, descending, numbers))
            return numbers
        if self.scores is not None:
            return _sorted(numbers, _as_keys(pl.Series(self.scores[numbers]), descending=True))
        return _sorted(numbers, self._places[numbers])

    @cached_property
    def _selection(self) -> tuple[Bools, Bools]:
        return self._selected(self._clauses)

    @cached_property
    def _places(self) -> NDArray[np.uint32]:
        """Each entry's first place in the query's `ids`, as itself or by its item."""
        ids, listing = self.query.ids or [], self.listing

        def places(numbers: Ints, count: int) -> NDArray[np.uint32]:
            found = np.full(count + 1, _LAST, np.uint32)
            np.minimum.at(found, numbers, np.arange(len(ids), dtype=np.uint32))
            return found[:-1]

        own = places(listing.numbers(ids), len(listing.item))
        by_item = places(Items(self.visible).numbers(ids), self.visible.items.height)
        return np.minimum(own, listing.of_items(by_item))

    def _clause(self, clause: str) -> Truth:
        try:
            return self._filters.truth(parse(clause), per_box=self.listing.of_boxes)
        except FilterError as error:  # Its place is in no text that the user wrote.
            raise LabelwrightError(error.problem.message) from None

    def _selected(self, clauses: Mapping[str, Truth]) -> tuple[Bools, Bools]:
        truth, listing = self._filters.joined([self._where, *clauses.values()]), self.listing
        boxes = self._filters.on_boxes(truth)
        entries = listing.holding(boxes) if listing.of_boxes else self._filters.on_items(truth)
        entries = entries & listing.exists
        return entries if self.query.ids is None else entries & (self._places < _LAST), boxes

    def _searched(self, entries: Bools) -> Bools:
        return entries if self.scores is None else entries & ~np.isnan(self.scores)

    def _sort_keys(self, sort: str) -> list[tuple[Field, bool]]:
        keys, spellings = [], self.fields.all()
        parts = [sort] if sort.removeprefix("-") in spellings else sort.split(",")
        if len(parts) > _MOST_SORT_KEYS:
            raise LabelwrightError(f"Sort by at most {_MOST_SORT_KEYS} fields.")
        for part in map(str.strip, parts):
            name = part.removeprefix("-").strip()
            try:
                field = spellings.get(name) or self.fields.get(Word(name, quoted=False))
            except FilterError as error:
                raise LabelwrightError(f"Cannot sort. {error}") from None
            keys.append((field, part.startswith("-")))
        return keys

    def _keys(self, field: Field, descending: bool, numbers: Ints) -> NDArray[np.uint32]:
        """An image or a track goes by the first of its matching boxes."""
        keys = _as_keys(self.fields.column(field), descending)
        if not field.of_boxes:
            return keys[self.listing.item[numbers]]
        if self.view == "crops":
            return keys[numbers]
        least, rows = np.full(len(self.entries), _LAST, np.uint32), np.flatnonzero(self.boxes)
        np.minimum.at(least, self.listing.owners(rows), keys[rows])
        return least[numbers]


def _clauses(query: Query) -> dict[str, str]:
    """The query's facets and ranges in the filter language, by field."""

    def field(name: str) -> str:
        return name if name.startswith('"') and name.endswith('"') else spelled(name)

    clauses = {}
    for name, values in query.facets.items():
        if texts := [NONE if value is None else spelled(value) for value in values]:
            test = f"= {texts[0]}" if len(texts) == 1 else f"in ({', '.join(texts)})"
            clauses[name] = f"{field(name)} {test}"
    for name, ends in query.ranges.items():
        bounds = zip((">=", "<="), ends, strict=True)
        if tests := [f"{field(name)} {sign} {end}" for sign, end in bounds if end is not None]:
            clauses[name] = " and ".join([*filter(None, [clauses.get(name)]), *tests])
    return clauses


def _as_keys(column: pl.Series, descending: bool) -> NDArray[np.uint32]:
    """Whole numbers that sort as the values do, with missing ones last either way."""
    if column.dtype == pl.Float32:
        bits = column.to_numpy().view(np.uint32)
        keys = bits ^ ((bits >> 31) * np.uint32(0x7FFFFFFF) | np.uint32(0x80000000))
    else:
        ranks = column.to_physical() if isinstance(column.dtype, pl.Enum) else column.rank("dense")
        keys = ranks.cast(pl.UInt32).fill_null(0).to_numpy() + np.uint32(1)
    keys = ~keys if descending else keys
    if column.has_nulls():
        keys[column.is_null().to_numpy()] = _LAST
    return keys


def _sorted(numbers: Ints, keys: NDArray[np.uint32]) -> Ints:
    """A stable sort. NumPy sorts plain integers several times faster than it ranks them."""
    packed = keys.astype(np.uint64) << np.uint64(32)
    packed |= np.arange(len(keys), dtype=np.uint32)
    packed.sort()
    return numbers.astype(np.int32, copy=False)[packed.astype(np.uint32)]
