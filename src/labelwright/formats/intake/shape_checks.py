"""Check masks and the other shapes. A flawed one is named, and its box and the rest are kept."""

import json
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

import msgspec
import numpy as np
import polars as pl

from labelwright.core import geometry, masks
from labelwright.core.arrays import Bools, Floats
from labelwright.core.attributes import Value
from labelwright.core.boxes import corners
from labelwright.formats.polygons import crossing

CROSSING = "the polygon crosses itself. It is kept as drawn, so check it."
DEGENERATE = (
    "a polygon encloses nothing, as it lacks three corners that are numbers and not in line. "
    "It is left out; redraw it."
)
ASTRAY = (
    "the polygon lies outside its box. It is left out; give both in the same units, or redraw it."
)
BROKEN_RUNS = "the mask's run lengths are damaged. It is left out; export it again."
BROKEN_KEYPOINTS = "the keypoints are not an x, a y and a visibility each. They are left out."
BROKEN_CORNERS = "the oriented box is not four corners. Only its upright box is kept."
_BROKEN_ATTRIBUTES = "the attributes are not names with plain values. They are left out."
_MASKS_AT_ONCE = 5000

Report = Callable[[int, str], None]
"""Takes the row of a box, and what is wrong with it."""


class _Runs(msgspec.Struct):
    size: tuple[int, int]
    counts: str | list[int]


_POLYGONS, _RUNS = msgspec.json.Decoder(list[list[float]]), msgspec.json.Decoder(_Runs)
_TEXTS: dict[str, tuple[msgspec.json.Decoder[Any], str]] = {
    "keypoints": (msgspec.json.Decoder(dict[str, tuple[float, float, int]]), BROKEN_KEYPOINTS),
    "attributes": (msgspec.json.Decoder(dict[str, Value]), _BROKEN_ATTRIBUTES),
}


def wrong_size(size: str, across: int, down: int) -> str:
    """The message for a mask that is not `across` by `down` pixels, as it has to be."""
    return (
        f"the mask is {size} where {across} x {down} is needed. "
        "It is left out; use the image that it was drawn on."
    )


def with_sound_shapes(boxes: pl.DataFrame, sizes: pl.DataFrame, report: Report) -> pl.DataFrame:
    """The boxes without the shapes that can't be used. `sizes` has each one's width and height."""
    for column in geometry.filled(boxes, ("mask", "obb", *_TEXTS)):
        if column == "obb":
            obb = pl.col("obb")
            is_sound = (obb.list.len() == 8) & (
                obb.list.eval(pl.element().is_finite()).list.sum() == 8
            )
            for row in boxes.select(~is_sound).to_series().arg_true():
                report(row, BROKEN_CORNERS)
            boxes = boxes.with_columns(pl.when(is_sound).then(obb))
            continue
        given = sizes.with_columns(boxes[column]).with_row_index().drop_nulls(column).iter_rows()
        is_mask = column == "mask"
        found = _flawed_masks(given, corners(boxes)) if is_mask else _flawed_texts(column, given)
        if flawed := sorted(found, key=lambda flaw: flaw[0]):
            for row, message, _ in flawed:
                report(row, message)
            rests = {row: rest for row, _, rest in flawed}
            mended = (
                boxes[column]
                .clone()
                .scatter(list(rests), pl.Series(list(rests.values()), dtype=pl.String))
            )
            boxes = boxes.with_columns(mended)
    return boxes


_Given = tuple[int, int | None, int | None, str]
"""A row, its image's width and height, and its value."""
_Flaw = tuple[int, str, str | None]
"""A row, what is wrong with it, and what remains of its value."""


def _flawed_texts(column: str, given: Iterator[_Given]) -> Iterator[_Flaw]:
    decoder, message = _TEXTS[column]
    for row, _, _, text in given:
        try:
            decoder.decode(text)
        except msgspec.DecodeError:
            yield row, message, None


def _flawed_masks(given: Iterator[_Given], boxes: Floats) -> Iterator[_Flaw]:
    while batch := list(islice(given, _MASKS_AT_ONCE)):
        polygons = {}
        for row, width, height, text in batch:
            if not text.startswith("["):
                if message := wrong_runs(text, width, height):
                    yield row, message, None
                continue
            try:
                polygons[row] = _POLYGONS.decode(text) or [[]]
            except msgspec.DecodeError:
                yield row, DEGENERATE, None
        yield from _flawed_polygons(polygons, boxes)


def wrong_runs(text: str, width: int | None, height: int | None) -> str | None:
    """What is wrong with a run-length mask on an image of this size, if anything."""
    try:
        runs = _RUNS.decode(text)
        given = runs.counts
        counts = masks.counts_of(given) if isinstance(given, str) else np.array(given, np.int64)
    except (msgspec.DecodeError, ValueError, OverflowError):
        return BROKEN_RUNS
    down, across = runs.size
    if width and height and (across, down) != (width, height):
        return wrong_size(f"{across} x {down}", width, height)
    if not (masks.is_possible(across, down) and masks.fill(counts, across * down)):
        return BROKEN_RUNS
    return None if counts[1::2].any() else "the mask is empty. It is left out; redraw it."


def _flawed_polygons(polygons: dict[int, list[list[float]]], boxes: Floats) -> Iterator[_Flaw]:
    rings = [ring for own in polygons.values() for ring in own]
    rows = np.repeat(np.fromiter(polygons, int), list(map(len, polygons.values())))
    lengths = np.fromiter(map(len, rings), int)
    is_sound, is_crossing = (lengths >= 6) & (lengths % 2 == 0), np.zeros(len(rings), bool)
    is_astray = np.zeros(len(rings), bool)
    if len(whole := np.flatnonzero(is_sound)):
        judged = _judged([rings[at] for at in whole], boxes[rows[whole]])
        is_sound[whole], is_crossing[whole], is_astray[whole] = judged
    for row in np.unique(rows[~is_sound | is_crossing | is_astray]).tolist():
        own = range(*np.searchsorted(rows, [row, row + 1]))
        kept = [rings[at] for at in own if is_sound[at]]
        if kept and is_astray[own].sum() == len(kept):
            yield row, ASTRAY, None
            continue
        rest = json.dumps(kept) if kept else None
        if len(kept) < len(own):
            yield row, DEGENERATE, rest
        if is_crossing[own].any():
            yield row, CROSSING, rest


def _judged(rings: Sequence[list[float]], boxes: Floats) -> tuple[Bools, Bools, Bools]:
    """Which polygons enclose something, and which of those cross themselves or miss their box."""
    sizes = np.fromiter(map(len, rings), int) // 2
    points = np.fromiter(chain.from_iterable(rings), float).reshape(-1, 2).clip(-1e9, 1e9)
    firsts = np.cumsum(sizes) - sizes
    x, y = (points - np.repeat(points[firsts], sizes, axis=0)).T
    # Unsigned, since the two loops of a figure of eight would cancel.
    areas = np.add.reduceat(np.abs(x * np.roll(y, -1) - y * np.roll(x, -1)), firsts)
    encloses = areas > 1e-9 * np.maximum.reduceat(x * x + y * y, firsts)
    low, high = np.minimum.reduceat(points, firsts), np.maximum.reduceat(points, firsts)
    misses = ((high < boxes[:, :2]) | (low > boxes[:, 2:])).any(axis=1)
    return encloses, encloses & crossing(points, sizes), encloses & misses
