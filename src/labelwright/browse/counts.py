"""A query's facets and histograms."""

from collections import Counter
from functools import cache
from typing import Literal

import numpy as np
import polars as pl

from labelwright.browse.fields import Field
from labelwright.browse.messages import Facet, Facets, FacetValue, Histogram
from labelwright.browse.results import Results
from labelwright.browse.tables import SEPARATOR, choices_of, codes_of
from labelwright.core.arrays import Floats, Ints

_HISTOGRAMS = ("confidence", "doubt", "size", "boxes", "megapixels")
_BINS, _MOST_VALUES, _MOST_OWN_COLUMNS = 20, 2000, 12
_MOST_FLAGS = 10**8
_SIZE_EDGES = np.array([0, *(2 ** np.arange(2, 11.5, 0.5)).round()])


def facets_of(results: Results) -> Facets:
    """The counts of each choice and flag that the project uses, and of the main numbers."""
    fields = results.fields.all()
    own = [name for name, field in fields.items() if field.is_own and field.type != "text"]
    counted = {n: f for n, f in fields.items() if not f.is_own or n in own[:_MOST_OWN_COLUMNS]}
    if not results.visible.record.of_rows:
        del counted["mask"]  # `mask_by` has the same counts.
        if "angle" not in results.visible.boxes:
            del counted["oriented"]

    @cache
    def selected(name: str | None) -> tuple[Ints, Ints, Ints]:
        """The entries' items, and the matching boxes with the entry of each."""
        entries, boxes = results.apart_from(name or "")
        rows = np.flatnonzero(boxes)
        items = results.listing.item[entries].astype(np.intp, copy=False)
        return items, rows, results.listing.owners(rows).astype(np.intp, copy=False)

    facets, histograms = [], []
    for name, field in counted.items():
        if field.type in ("choice", "flag"):
            found = selected(name if results.narrows(name) else None)
            if values := _values(results, field, *found):
                facets.append(Facet(field=name, values=values))
        elif field.type == "number" and (field.is_own or name in _HISTOGRAMS):
            items, rows, _ = selected(name if results.narrows(name) else None)
            if histogram := _histogram(results, name, field, rows if field.of_boxes else items):
                histograms.append(histogram)
    return Facets(facets=facets, histograms=histograms)


def groups_of(results: Results, order: Ints) -> list[FacetValue]:
    """The runs of one class in an order of crops, if that is what it is sorted by first."""
    first = results.query.sort.partition(",")[0].strip().removeprefix("-")
    if results.view != "crops" or first.lower() != "class" or not len(order):
        return []
    runs = results.visible.boxes["class"].gather(order).rle().struct.unnest()
    return [FacetValue(value=name, count=n, boxes=n) for n, name in runs["len", "value"].rows()]


def _values(
    results: Results, field: Field, items: Ints, rows: Ints, owners: Ints
) -> list[FacetValue]:
    column = results.fields.column(field)
    if field.type == "flag":
        choices, codes = ["false", "true"], column.cast(pl.UInt8).fill_null(2).to_numpy()
    elif choices := choices_of(column):
        codes = codes_of(column)
    else:
        return []
    width = len(choices) + 1
    own = codes[rows if field.of_boxes else items]
    boxes = np.bincount(own, minlength=width)
    counts: Ints = boxes
    if field.of_boxes and results.view != "crops":
        counts = _distinct(own, owners, width, len(results.entries))
    entries, of_boxes = Counter[str | None](), Counter[str | None]()
    for code in np.flatnonzero(counts).tolist():
        for value in choices[code].split(SEPARATOR) if code < len(choices) else [None]:
            entries[value] += int(counts[code])
            of_boxes[value] += int(boxes[code])
    if field.name == "class" and not field.is_own:
        entries.update(dict.fromkeys(results.visible.record.classes, 0))
    return [
        FacetValue(value=value, count=count, boxes=of_boxes[value] if field.of_boxes else None)
        for value, count in entries.most_common(_MOST_VALUES)
    ]


def _distinct(codes: Ints, owners: Ints, width: int, entries: int) -> Ints:
    """For each code, how many entries have a box with it."""
    pairs = codes.astype(np.intp) * entries + owners
    if width * entries > _MOST_FLAGS:
        return np.bincount(pl.Series(pairs).unique().to_numpy() // entries, minlength=width)
    seen = np.zeros((width, entries), bool)
    seen.ravel()[pairs] = True
    return np.array([np.count_nonzero(row) for row in seen])


def _histogram(results: Results, name: str, field: Field, rows: Ints) -> Histogram | None:
    column = results.fields.column(field)
    if column.null_count() == len(column) or (edges := _edges(field, column)) is None:
        return None
    values = (column if column.dtype.is_float() else column.cast(pl.Float64)).to_numpy()[rows]
    # A sort puts missing values last, and is quicker than a search for each value's bin.
    values.sort()
    ends = np.searchsorted(values, np.array([*edges[1:-1], np.nan], values.dtype))
    counts = np.diff(ends, prepend=0).tolist()
    unit: Literal["boxes", "items"] = "boxes" if field.of_boxes else "items"
    return Histogram(field=name, edges=edges.round(6).tolist(), counts=counts, unit=unit)


def _edges(field: Field, column: pl.Series) -> Floats | None:
    if not field.is_own and field.name in ("confidence", "doubt"):
        return np.linspace(0, 1, _BINS + 1)
    if not field.is_own and field.name == "size":
        return np.append(_SIZE_EDGES, 2**16)
    finite = column.filter(column.is_finite()).cast(pl.Float64).to_numpy()
    if not len(finite) or (low := finite.min()) == (high := finite.max()):
        return None
    if not column.dtype.is_integer():
        return np.linspace(low, high, _BINS + 1)
    step = np.ceil((high - low + 1) / _BINS)
    return low + step * np.arange(np.ceil((high - low + 1) / step) + 1)
