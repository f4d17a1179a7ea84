"""Geometry: the one registry of the optional columns that travel with a box.

The schemas of datasets, claims and labels, a person's marks and the formats all derive from
`COLUMNS`. To add one, append an entry. Tables that were stored without the column read as null.
"""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import polars as pl
from polars.datatypes import DataTypeClass

from labelwright.core import keypoints, masks, oriented
from labelwright.core.arrays import Ints

MASK_BY = "mask_by"
"""The column that says who made a mask, with one of the next two. Null: whoever made the box."""
MASK_BY_MACHINE, MASK_BY_BOX = "machine", "box"
"""A segmenter made it; or it is only the box's rectangle, written where a format needs a mask."""
CLEARED = pl.col(MASK_BY).eq_missing(MASK_BY_BOX)
"""Whether a person took a current label's mask off. No segmenter gives it another."""


@dataclass(frozen=True)
class BoxColumn:
    """One optional column of a box, with the rules by which it travels."""

    name: str
    dtype: pl.DataType
    claimed: bool = True
    """Whether a source may claim it, as a step or an imported file does."""
    of_track: bool = False
    """Whether the tracker sets it and a track's answer stores it. Any other column belongs to one
    detection: it passes through tracking unchanged, and a person's mark stores it."""
    scale: Callable[[Any, float, float], Any] | None = None
    """A value after its image is stretched by these factors in x and y; None if it is unchanged."""
    on_edit: Literal["follow", "keep", "ask"] = "keep"
    """Its fate when a person moves or resizes the box. With `follow`, it is part of the object's
    shape, and goes with the box. With `ask`, the reply gives the value."""
    move: Callable[[Any, Sequence[float], Sequence[float]], Any] | None = None
    """A value after its box goes from one `xyxy` to another; None if it is unchanged."""
    left_out: str | None = None
    """What an export's note says when the format can't hold it; None for no note."""


def scaled_mask(mask: str, across: float, down: float) -> str:
    """A mask's polygons after their image is stretched by these factors."""
    if not mask.startswith("["):  # Run lengths are never in fractions.
        return mask
    rings = (np.reshape(ring, (-1, 2)) * (across, down) for ring in json.loads(mask))
    return json.dumps([ring.round(6).ravel().tolist() for ring in rings])


def _scaled_corners(obb: Sequence[float], across: float, down: float) -> list[float]:
    return [value * factor for value, factor in zip(obb, (across, down) * 4, strict=True)]


# Names and order are stored data: append new entries, and change none.
COLUMNS: tuple[BoxColumn, ...] = (
    # The JSON text of a COCO segmentation (see `masks`).
    BoxColumn(
        "mask",
        pl.String(),
        scale=scaled_mask,
        on_edit="follow",
        move=masks.moved,
        left_out="Masks written as their box alone",
    ),
    BoxColumn("text", pl.String(), on_edit="ask", left_out="Texts left out"),
    # Names one object within a sequence.
    BoxColumn("track", pl.Int32(), of_track=True),
    # Height, width, length, x, y, z and rotation about y, in KITTI's camera frame.
    BoxColumn("box3d", pl.List(pl.Float32()), of_track=True),
    # False where only other frames support the box; null on a box that no tracker made.
    BoxColumn("observed", pl.Boolean(), claimed=False, of_track=True),
    # The four corners of an oriented box, as x and y in turn (see `oriented`).
    BoxColumn(
        "obb",
        pl.List(pl.Float32()),
        scale=_scaled_corners,
        on_edit="follow",
        move=oriented.moved,
        left_out="Oriented boxes written as the upright box around them",
    ),
    # JSON text (see `keypoints`).
    BoxColumn(
        "keypoints",
        pl.String(),
        scale=keypoints.scaled,
        on_edit="follow",
        move=keypoints.moved,
        left_out="Objects whose keypoints were left out",
    ),
    # JSON text (see `attributes`).
    BoxColumn("attributes", pl.String(), left_out="Objects whose attributes were left out"),
    BoxColumn(MASK_BY, pl.String(), on_edit="follow"),
)
DESCRIBING = ("mask", "obb", "keypoints", "attributes")
"""The columns that one label of an object can take from another, where it lacks them."""
# Stored digests cover this many columns even where they are empty.
_ALWAYS_DIGESTED = 5


def schema(**rules: object) -> dict[str, pl.DataType]:
    """The type of each column; with `rules`, such as `claimed=True`, only of those that match."""
    return {
        column.name: column.dtype
        for column in COLUMNS
        if all(getattr(column, rule) == value for rule, value in rules.items())
    }


def names(**rules: object) -> list[str]:
    """The column names of `schema`."""
    return list(schema(**rules))


def filled(boxes: pl.DataFrame | pl.LazyFrame, among: Iterable[str]) -> list[str]:
    """The columns of `among` that the table has, with at least one value."""
    if isinstance(boxes, pl.DataFrame):
        return [name for name in among if name in boxes and boxes[name].count()]
    has = boxes.collect_schema()
    counts = boxes.select(pl.col(name).count() for name in among if name in has)
    return [count.name for count in counts.collect(engine="streaming") if count.item()]


def digested(boxes: pl.DataFrame) -> pl.DataFrame:
    """The columns that a dataset's digest covers. Registering a column changes no digest."""
    return boxes.drop(unused(boxes), strict=False)


def unused(boxes: pl.DataFrame) -> set[str]:
    """The columns that format 6 lacked, and that this table has no value in."""
    later = names()[_ALWAYS_DIGESTED:]
    return set(later).difference(filled(boxes, later))


def scaled(
    boxes: pl.DataFrame,
    chosen: pl.Expr,
    across: pl.Expr,
    down: pl.Expr,
    among: Iterable[str] | None = None,
) -> list[pl.Series]:
    """The optional columns that change when the chosen rows are stretched by these factors."""
    scales = {column.name: column.scale for column in COLUMNS if column.scale}
    columns = []
    for name in scales.keys() & (boxes.columns if among is None else among):
        if boxes[name].null_count() == boxes.height:
            continue
        rows = boxes.with_row_index().filter(chosen & pl.col(name).is_not_null())
        rows = rows.select("index", name, across=across, down=down)
        values = [scales[name](*row) for row in rows.drop("index").iter_rows()]
        new = pl.Series(values, dtype=boxes[name].dtype)
        columns.append(replaced(boxes[name], rows["index"].to_numpy(), new))
    return columns


def replaced(column: pl.Series, rows: Ints, values: pl.Series) -> pl.Series:
    """A copy of the column with these values in these rows."""
    # Polars scatters no lists, so the new values are appended and gathered into place.
    places = np.arange(len(column))
    places[rows] = len(column) + np.arange(len(rows))
    return pl.concat([column, values]).gather(places)


def moved(values: Mapping[str, Any], old: Sequence[float], new: Sequence[float]) -> dict[str, Any]:
    """One box's optional columns after it is moved or resized from `old` to `new`."""
    moves = {column.name: column.move for column in COLUMNS if column.move}
    if tuple(old) == tuple(new):
        return dict(values)
    return {
        name: moves[name](value, old, new) if name in moves and value is not None else value
        for name, value in values.items()
    }


def placed(name: str, value: Any, view: Sequence[int], size: tuple[int, int]) -> Any:
    """A column's value in the pixels of an image of this size, from those of a tile of it."""
    left, top, right, bottom = view
    if value is None or (right - left, bottom - top) == size:
        return value
    if name == "mask":
        x, tops, bottoms = masks.spans(value, right - left, bottom - top)
        return masks.from_spans(x + left, tops + top, bottoms + top, *size)
    if name == "keypoints":
        points = keypoints.decode(value).items()
        return keypoints.encode({n: (x + left, y + top, shown) for n, (x, y, shown) in points})
    return np.add(value, (left, top) * 4).tolist() if name == "obb" else value


def value_type(dtype: pl.DataType | DataTypeClass) -> Any:
    """The Python type of one value. Lists become tuples, so that a mark stays hashable."""
    if isinstance(dtype, pl.List | pl.Array):
        return tuple.__class_getitem__((value_type(dtype.inner), ...))
    return dtype.to_python()
