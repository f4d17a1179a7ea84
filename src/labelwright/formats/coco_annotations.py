"""COCO annotations, turned into columns a block at a time, so that no object a box is kept.

They may come before the pictures and categories that they refer to.
"""

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import chain
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
import polars as pl

from labelwright.core.arrays import Floats
from labelwright.core.labels import STATES
from labelwright.formats.parsing import BadInput, is_set, number

_NO_BOX = [np.nan] * 4
_NO_MASK = "Boxes read without their segmentation, which is not a polygon or run lengths"
_NUMBERS = ("score", "weight")

Key = int | str


class Annotation(msgspec.Struct, gc=False):
    """Any value is taken, so that a wrong one is that box's fault and not the whole file's."""

    image_id: Any = msgspec.UNSET
    category_id: Any = msgspec.UNSET
    bbox: Any = msgspec.UNSET
    id: Any = None
    iscrowd: Any = None
    ignore: Any = None
    all_classes: Any = None
    score: Any = None
    weight: Any = None
    state: Any = None
    text: Any = None
    segmentation: Any = None
    keypoints: Any = None


def key_of(id: Any) -> Key:
    """Tools write one id as 7, 7.0 or "7"."""
    if type(id) is int:
        return id
    if isinstance(id, float) and id.is_integer():
        return int(id)
    text = str(id)
    digits = text.removesuffix(".0")
    is_whole = digits.removeprefix("-").isdecimal() and str(int(digits)) == digits
    return int(digits) if is_whole else text


class Ids(dict[Any, int]):
    """Numbers the ids that annotations refer to, as they are met."""

    def __init__(self) -> None:
        self.given: list[Any] = []

    def __missing__(self, id: Any) -> int:
        self[id] = len(self.given)
        self.given.append(id)
        return self[id]

    def numbered(self, ids: list[Any]) -> pl.Series:
        try:
            return pl.Series(np.fromiter(map(self.__getitem__, ids), np.int32, len(ids)))
        except TypeError:
            return self.numbered([repr(id) if isinstance(id, list | dict) else id for id in ids])

    def meanings(self, known: Mapping[Key, Any], dtype: type[pl.DataType]) -> pl.Series:
        """What each number stands for; null where its id is not `known`."""
        return pl.Series([known.get(key_of(id)) for id in self.given], dtype=dtype)


class Annotations:
    def __init__(self, blocks: Iterable[list[Any]]) -> None:
        self.images, self.categories = Ids(), Ids()
        self.counts: Counter[str] = Counter()
        self.wrong_values: dict[int, str] = {}
        """By position in the list."""
        self.places = Places()
        self._count = 0
        tables = [self._table(block) for block in chain([[]], blocks)]
        self.table = pl.concat(tables, how="diagonal")
        """Columns of RAW_BOXES, with `image` and `class` as the numbers of their ids."""

    def _table(self, block: list[Any]) -> pl.DataFrame:
        if not {Annotation}.issuperset(map(type, block)):
            raise not_a_list()

        def values(key: str) -> list[Any]:
            return list(map(attrgetter(key), block))

        left, top, width, height = _four_numbers(values("bbox")).T
        columns: dict[str, Any] = {
            "image": self.images.numbered(values("image_id")),
            "class": self.categories.numbered(values("category_id")),
            "x1": left,
            "y1": top,
            "x2": left + width,
            "y2": top + height,
        }
        for at in np.flatnonzero(np.isnan(columns["x2"])).tolist():
            bbox = block[at].bbox
            self.wrong_values[self._count + at] = (
                missing("bbox")
                if bbox is msgspec.UNSET
                else f"bbox is {bbox!r:.60}. Give [x, y, width, height]."
            )
        # Only the columns that the file uses are built.
        for key in ("iscrowd", "ignore", "all_classes"):
            if any(flags := values(key)):
                columns[key] = pl.Series([bool(flag) and is_set(flag) for flag in flags])
        for key in (*_NUMBERS, "state", "text"):
            if (given := values(key)).count(None) < len(block):
                dtype = pl.Float32 if key in _NUMBERS else pl.String
                columns[key] = pl.Series(given, dtype=dtype, strict=False)
        for key in (key for key in reversed(_NUMBERS) if key in columns):
            for at in columns[key].fill_nan(None).is_null().arg_true():
                if (value := getattr(block[at], key)) is not None:
                    self.wrong_values[self._count + at] = f"{key} is {value!r:.60}. Give a number."
        if "state" in columns:
            columns["state"] = columns["state"].set(~columns["state"].is_in(STATES), None)
        if any(shapes := values("segmentation")):
            masks = [_mask(shape) if shape else None for shape in shapes]
            self.counts[_NO_MASK] += sum(map(bool, shapes)) - sum(map(bool, masks))
            columns["mask"] = pl.Series(masks, dtype=pl.String)
        if any(points := values("keypoints")):
            self.counts["Boxes read without their keypoints"] += sum(map(bool, points))
        self.places.extend(values("id"))
        self._count += len(block)
        return pl.DataFrame(columns)


class Places:
    """Says where an annotation is, which is spelled out only for those at fault."""

    def __init__(self) -> None:
        self._blocks: list[pl.Series] = []

    def extend(self, ids: list[Any]) -> None:
        try:
            self._blocks.append(pl.Series(ids, dtype=pl.Int64))
        except (TypeError, OverflowError):
            texts = [None if id is None else str(key_of(id)) for id in ids]
            self._blocks.append(pl.Series(texts, dtype=pl.String))

    @cached_property
    def _ids(self) -> pl.Series:
        return pl.concat([block.cast(pl.String) for block in self._blocks], rechunk=True)

    def __call__(self, position: int) -> str:
        id, place = self._ids[position], f"annotations[{position}]"
        return place if id is None else f"annotation id {id} ({place})"


def missing(key: str) -> str:
    return f"{key!r} is missing. Add it."


def not_a_list() -> BadInput:
    return BadInput("`annotations` must be a list of objects. Correct it.")


def _four_numbers(boxes: list[Any]) -> Floats:
    """-> (N, 4), with NaN for each box that is anything else."""
    if {list}.issuperset(map(type, boxes)) and {4}.issuperset(map(len, boxes)):
        try:
            numbers = np.fromiter(chain.from_iterable(boxes), np.float64, 4 * len(boxes))
            return numbers.reshape(-1, 4)
        except (TypeError, ValueError, OverflowError):
            pass
    return np.array([_one_box(box) for box in boxes], np.float64)


def _one_box(box: Any) -> list[float]:
    try:
        return list(map(number, box)) if isinstance(box, list) and len(box) == 4 else _NO_BOX
    except BadInput:
        return _NO_BOX


def _mask(segmentation: Any) -> str | None:
    match segmentation:
        case {"size": [int(), int()], "counts": str() | list()}:
            return json.dumps(segmentation)
    if isinstance(segmentation, list):
        rings = segmentation if isinstance(segmentation[0], list) else [segmentation]
        if sound := [ring for ring in rings if _is_polygon(ring)]:
            return json.dumps(sound)
    return None


def _is_polygon(ring: Any) -> bool:
    return (
        isinstance(ring, list)
        and len(ring) >= 6
        and len(ring) % 2 == 0
        and {int, float}.issuperset(map(type, ring))
    )
