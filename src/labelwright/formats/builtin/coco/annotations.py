"""COCO annotations, turned into columns a block at a time, so that no object a box is kept.

They may come before the images and categories that they refer to.
"""

import json
import marshal
import struct
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from itertools import starmap
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
import polars as pl

from labelwright.core import keypoints, masks
from labelwright.core.arrays import Floats, Ints
from labelwright.core.attributes import encode
from labelwright.core.boxes import CORNERS
from labelwright.core.geometry import MASK_BY, MASK_BY_BOX, MASK_BY_MACHINE
from labelwright.core.labels import STATES
from labelwright.formats import polygons
from labelwright.formats.common import attributes
from labelwright.formats.common.objects import FROM_KEYPOINTS
from labelwright.formats.intake.shape_checks import BROKEN_RUNS, wrong_runs
from labelwright.formats.parsing import BadInput, is_set, number, whole_number

_ALWAYS = {"image": np.int32, "class": np.int32, **dict.fromkeys(CORNERS, np.float64)}
_pack_four = struct.Struct("4d").pack
# Detectron2's `BoxMode.XYXY_ABS`.
_BY_CORNERS = (0, "XYXY_ABS", "BoxMode.XYXY_ABS")
_NO_BOX = [np.nan] * 4
_NO_MASK: tuple[object, ...] = (None, [], [[]], {}, "", 0)
_UNREADABLE = object()
# Not what the column holds, so that the check of shapes names the annotation.
_BROKEN = "[[]]"
_FROM_MASK = "Shapes with no bbox, given the box around their segmentation"
_PANOPTIC = "Panoptic segments read as boxes, without their masks"
CAPTIONS = "Captions left out"

Key = int | str
Record = dict[str, Any]


class Annotation(msgspec.Struct, gc=False, forbid_unknown_fields=True):
    """One record of a COCO file's `annotations`.

    Any value is accepted, so that a wrong one is a fault of that box and not of the whole file.
    """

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
    mask_by: Any = None
    obb: Any = None
    keypoints: Any = None
    attributes: Any = None
    caption: Any = None
    segments_info: Any = None
    bbox_mode: Any = None
    # These follow from the shape.
    area: Any = None
    num_keypoints: Any = None
    # These are only counted, even where they are 0 or false.
    track: Any = None
    track_id: Any = None
    observed: Any = None


def key_of(id: Any) -> Key:
    """An id in one spelling, since tools write the same id as 7, 7.0 or "7"."""
    if type(id) is int:
        return id
    if isinstance(id, float) and id.is_integer():
        return int(id)
    text = str(id)
    digits = text.removesuffix(".0")
    is_whole = digits.removeprefix("-").isdecimal() and str(int(digits)) == digits
    return int(digits) if is_whole else text


class Ids(dict[Any, int]):
    """A number for each id that annotations refer to, given in the order that they are met."""

    def __init__(self) -> None:
        self.given: list[Any] = []

    def __missing__(self, id: Any) -> int:
        self[id] = len(self.given)
        self.given.append(id)
        return self[id]

    def numbered(self, ids: list[Any]) -> Ints:
        """The number of each id. An id that is new gets the next number."""
        try:
            return np.fromiter(map(self.__getitem__, ids), np.int32, len(ids))
        except TypeError:
            return self.numbered([repr(id) if isinstance(id, list | dict) else id for id in ids])

    def meanings(self, known: Mapping[Key, Any], dtype: type[pl.DataType]) -> pl.Series:
        """What each number stands for; null where its id is not `known`."""
        return pl.Series([known.get(key_of(id)) for id in self.given], dtype=dtype)


class Annotations:
    """A COCO file's annotations as one table, with what is wrong with them or was left out."""

    def __init__(self, blocks: Iterable[list[Any]]) -> None:
        self.images, self.categories = Ids(), Ids()
        self.counts: Counter[str] = Counter()
        self.wrong_values: dict[int, str] = {}
        """By position in the list."""
        self.places = Places()
        self.turned = False
        """Whether a box had CVAT's `rotation`."""
        self.most_keypoints: Counter[Key] = Counter()
        """The length of the longest list of keypoints, by category id."""
        self._count = self._listed = 0
        self._always = {key: bytearray() for key in _ALWAYS}
        self._optional: dict[str, pl.Series] = {}
        for block in blocks:
            self._add(block)
        always = {key: np.frombuffer(self._always[key], kind) for key, kind in _ALWAYS.items()}
        optional = {key: self._so_far(column).rechunk() for key, column in self._optional.items()}
        self.table = pl.DataFrame(always | optional)
        """Columns of RAW_BOXES, with `image` and `class` as the numbers of their ids."""
        self._optional.clear()

    def _add(self, block: list[Any]) -> None:
        if not all(issubclass(kind, Annotation) for kind in set(map(type, block))):
            raise not_a_list()
        self._apply_other_keys(block)
        positions, listed = None, len(block)
        # Most blocks use none of these keys, and one pass over a block then shows it.
        has_rare_keys = bool(_with_rare_keys(block))
        if has_rare_keys and [one for one in block if one.caption or one.segments_info is not None]:
            positions, block = self._objects(block)
        numbers = _four_numbers([one.bbox for one in block])
        if lacks_boxes := not (numbers[:, 2] > 0).all():
            self._box_shapes(block)
        described = self._apply_attributes(block) if has_rare_keys else {}
        if lacks_boxes or has_rare_keys:
            numbers = _four_numbers([one.bbox for one in block])
        left, top, width, height = numbers.T
        if has_rare_keys:
            by_corners = np.array([one.bbox_mode in _BY_CORNERS for one in block])
            width = width - np.where(by_corners, left, 0)
            height = height - np.where(by_corners, top, 0)
        images = self.images.numbered([one.image_id for one in block])
        classes = self.categories.numbered([one.category_id for one in block])
        right, bottom = left + width, top + height
        for key, column in zip(_ALWAYS, (images, classes, left, top, right, bottom), strict=True):
            self._always[key] += column.tobytes()
        for at in np.flatnonzero(np.isnan(right)).tolist():
            bbox = block[at].bbox
            self.wrong_values[self._count + at] = (
                missing("bbox")
                if bbox is msgspec.UNSET
                else "its segmentation's run lengths are damaged, and it has no bbox. Correct it."
                if bbox is _UNREADABLE
                else f"bbox is {bbox!r:.60}. Give [x, y, width, height]."
            )
        for key, values in (self._used_columns(block, has_rare_keys) | described).items():
            self._optional[key] = self._so_far(self._optional.get(key, values[:0])).append(values)
        self.places.add(self._count, [one.id for one in block], positions or self._listed)
        self._count += len(block)
        self._listed += listed

    def _apply_other_keys(self, block: list[Annotation]) -> None:
        """Read a score or a crowd under another name, and count the keys that COCO lacks."""
        kind, own = type(block[0]), len(Annotation.__struct_fields__)
        for field, key in zip(
            kind.__struct_fields__[own:], kind.__struct_encode_fields__[own:], strict=True
        ):
            values = list(map(attrgetter(field), block))
            if attributes.column_for(key):
                pairs = zip(block, values, strict=True)
                values = [_take(one, {key: value}, by_user=False).get(key) for one, value in pairs]
            left_out = sum(map(attributes.has_value, filter(None, values)))
            self.counts[f"Attributes left out ({key})"] += left_out

    def _objects(self, block: list[Annotation]) -> tuple[list[int], list[Annotation]]:
        """Without captions, and with a panoptic record's segments. Also where each is listed."""
        positions, objects = [], []
        for position, one in enumerate(block, self._listed):
            own = [one]
            if isinstance(one.segments_info, list):
                own = [_segment(one, segment) for segment in one.segments_info]
                self.counts[_PANOPTIC] += len(own)
            elif one.caption:
                self.counts[CAPTIONS] += 1
                own *= bool(one.bbox or one.segmentation or one.keypoints)
            objects += own
            positions += [position] * len(own)
        return positions, objects

    def _box_shapes(self, block: list[Annotation]) -> None:
        """Give a box to each shape that has none. Tools write none, null, [] or four zeros."""
        for one in block:
            if one.bbox and one.bbox != [0, 0, 0, 0]:
                continue
            with suppress(TypeError, ValueError, OverflowError):  # It is then a fault, by its box.
                if one.segmentation not in _NO_MASK:
                    mask = _mask(one.segmentation)
                    if mask.startswith("{") and wrong_runs(mask, None, None) == BROKEN_RUNS:
                        one.bbox = _UNREADABLE
                        continue
                    one.bbox, one.bbox_mode = masks.bounds(mask), None
                    self.counts[_FROM_MASK] += 1
                elif one.keypoints:
                    points = np.array(one.keypoints, np.float64).reshape(-1, 3)
                    seen = points[points[:, 2] > 0, :2]
                    one.bbox = [*seen.min(0).tolist(), *np.ptp(seen, axis=0).tolist()]
                    one.bbox_mode = None
                    self.counts[FROM_KEYPOINTS] += 1

    def _apply_attributes(self, block: list[Annotation]) -> dict[str, pl.Series]:
        """The columns of attributes and oriented boxes. CVAT turns a box by an attribute."""
        texts = []
        for at, one in enumerate(block):
            given = one.attributes or {}
            if not isinstance(given, dict):  # Some datasets list the names that hold.
                given = dict.fromkeys(map(str, given if isinstance(given, list) else [given]), True)
            others = _take(one, given, by_user=True) if given else {}
            # The box of a polygon or a mask is already the one around it.
            if (degrees := others.pop("rotation", None)) and not one.segmentation:
                try:
                    self.turned |= _turn(one, number(degrees))
                except BadInput:
                    message = f"rotation is {degrees!r:.60}. Give a number of degrees."
                    self.wrong_values[self._count + at] = message
            texts.append(encode(attributes.plain(others, typed=True)) if others else None)
            if one.track is not None or one.track_id is not None:
                self.counts["Attributes left out (track id)"] += 1
                self.counts["Attributes left out (observed)"] += one.observed is False
        columns = {"attributes": pl.Series(texts, dtype=pl.String)}
        if any(one.obb for one in block):
            corners = [_eight_numbers(one.obb) if one.obb else None for one in block]
            columns["obb"] = pl.Series(corners, dtype=pl.List(pl.Float32))
            columns["overhangs"] = columns["obb"].is_not_null()
        return {key: column for key, column in columns.items() if column.count()}

    def _so_far(self, column: pl.Series) -> pl.Series:
        """With nulls for the blocks since its last use."""
        gap = self._count - len(column)
        return column.append(column.clear(gap)) if gap else column

    def _used_columns(self, block: list[Annotation], has_rare_keys: bool) -> dict[str, pl.Series]:
        columns: dict[str, pl.Series] = {}
        if [one for one in block if one.iscrowd or one.ignore or one.all_classes]:
            columns |= _flags(block)
        if [one for one in block if one.segmentation or one.keypoints]:
            columns |= self._shapes(block)
        if has_rare_keys:
            columns |= _texts(block) | self._numbers("weight", [one.weight for one in block])
        return columns | self._numbers("score", [one.score for one in block])

    def _numbers(self, key: str, given: list[Any]) -> dict[str, pl.Series]:
        if given.count(None) == len(given):
            return {}
        numbers = pl.Series(given, dtype=pl.Float32, strict=False)
        for at in np.flatnonzero(np.isnan(numbers.to_numpy())).tolist():
            if given[at] is not None:
                self.wrong_values[self._count + at] = f"{key} is {given[at]!r:.60}. Give a number."
        return {key: numbers}

    def _shapes(self, block: list[Annotation]) -> dict[str, pl.Series]:
        # A rectangle that stood in for a mask is none.
        found = [
            _mask(one.segmentation)
            if one.segmentation not in _NO_MASK and not _is_stand_in(one)
            else None
            for one in block
        ]
        makers = [MASK_BY_MACHINE if one.mask_by == MASK_BY_MACHINE else None for one in block]
        points = [self._keypoints(one) if one.keypoints else None for one in block]
        given = {"mask": found, MASK_BY: makers, "keypoints": points}
        return {key: pl.Series(own, dtype=pl.String) for key, own in given.items() if any(own)}

    def _keypoints(self, one: Annotation) -> str | None:
        try:
            text = keypoints.from_flat(np.array(one.keypoints, np.float64).ravel().tolist())
        except (TypeError, ValueError, OverflowError):
            return _BROKEN
        id = key_of(one.category_id)
        self.most_keypoints[id] = max(self.most_keypoints[id], np.size(one.keypoints) // 3)
        return text


class Places:
    """The annotations' places in their file, put into words only for those with a fault."""

    def __init__(self) -> None:
        self._starts: list[int] = []
        self._blocks: list[bytes] = []
        self._ids = lru_cache(1)(marshal.loads)

    def add(self, start: int, ids: list[Any], listed: list[int] | int) -> None:
        """Record the ids of a block of annotations, the first of which is at position `start`.

        `listed` is each one's index in the file's list, or just the first index if they are
        consecutive.
        """
        self._starts.append(start)
        # An id may be any JSON value, and `marshal` is the quickest way to pack those.
        self._blocks.append(marshal.dumps((ids, listed)))

    def __call__(self, position: int) -> str:
        """The id and the index of the annotation at this position, for a message."""
        block = bisect_right(self._starts, position) - 1
        (ids, listed), at = self._ids(self._blocks[block]), position - self._starts[block]
        id, place = ids[at], f"annotations[{listed + at if type(listed) is int else listed[at]}]"
        return place if id is None else f"annotation id {key_of(id)} ({place})"


def missing(key: str) -> str:
    """The message for an annotation that lacks `key`."""
    return f"{key!r} is missing. Add it."


def not_a_list() -> BadInput:
    """The fault for a file whose `annotations` is not a list of objects."""
    return BadInput("`annotations` must be a list of objects. Correct it.")


def _with_rare_keys(block: list[Annotation]) -> list[Annotation]:
    return [
        one
        for one in block
        if one.attributes
        or one.obb
        or one.caption
        or one.state
        or not (one.segments_info is one.bbox_mode is one.track is one.track_id is None)
        or not (one.text is one.weight is None)
    ]


def _take(one: Annotation, values: Record, *, by_user: bool) -> Record:
    """Set the annotation's score and crowd flag from `values`. Returns the other values."""
    columns, others = attributes.box_columns(values, by_user=by_user)
    if one.score is None:
        one.score = columns.get("score")
    one.iscrowd = columns.get("ignore", one.iscrowd)
    return others


def _segment(record: Annotation, segment: Any) -> Annotation:
    known = segment if isinstance(segment, dict) else {}
    fields = {key: known[key] for key in Annotation.__struct_fields__ if key in known}
    return Annotation(**fields | {"image_id": record.image_id})


def _turn(one: Annotation, degrees: float) -> bool:
    """Make the box an oriented one, with the box around it. False where that changes nothing."""
    left, top, width, height = _one_box(one.bbox)
    if not (degrees % 360 and width >= 0 and height >= 0):
        return False
    turned = polygons.turned_box((left, top, left + width, top + height), degrees)
    x1, y1, x2, y2 = polygons.enclosing(turned)
    one.bbox, one.obb = [x1, y1, x2 - x1, y2 - y1], polygons.flat(turned)
    return True


def _flags(block: list[Annotation]) -> dict[str, pl.Series]:
    return {
        key: pl.Series([is_set(flag) if flag else False for flag in map(attrgetter(key), block)])
        for key in ("iscrowd", "ignore", "all_classes")
    }


def _texts(block: list[Annotation]) -> dict[str, pl.Series]:
    states = [one.state if one.state in STATES else None for one in block]
    columns = {
        "state": pl.Series(states, dtype=pl.String),
        "text": pl.Series([one.text for one in block], dtype=pl.String, strict=False),
    }
    return {key: column for key, column in columns.items() if column.count()}


def _four_numbers(boxes: list[Any]) -> Floats:
    """-> (N, 4), with NaN for each box that is anything else."""
    try:
        return np.frombuffer(b"".join(starmap(_pack_four, boxes))).reshape(-1, 4)
    except (TypeError, OverflowError, struct.error):
        return np.array([_one_box(box) for box in boxes], np.float64)


def _one_box(box: Any) -> list[float]:
    try:
        return list(map(number, box)) if isinstance(box, list) and len(box) == 4 else _NO_BOX
    except BadInput:
        return _NO_BOX


def _eight_numbers(corners: Any) -> list[float]:
    """Empty if they are anything else, which the check of shapes then names."""
    try:
        return np.array(corners, np.float64).reshape(8).tolist()
    except (TypeError, ValueError, OverflowError):
        return []


def _mask(segmentation: Any) -> str:
    """A polygon that is no list of numbers is left empty, which the check of shapes then names."""
    if isinstance(segmentation, dict):
        with suppress(KeyError, TypeError, BadInput):  # That check names these too.
            size, counts = list(map(whole_number, segmentation["size"])), segmentation["counts"]
            counts = counts if isinstance(counts, str) else list(map(whole_number, counts))
            segmentation = segmentation | {"size": size, "counts": counts}
        return json.dumps(segmentation)
    if not isinstance(segmentation, list):
        return _BROKEN
    rings = segmentation if isinstance(segmentation[0], list) else [segmentation]
    return json.dumps(list(map(_polygon, rings)))


def _is_stand_in(one: Annotation) -> bool:
    match one.mask_by == MASK_BY_BOX and one.segmentation:
        case [[x1, y1, x2, _, _, y2, _, _] as ring]:
            return ring in ([x1, y1, x2, y1, x2, y2, x1, y2], one.obb)
    return False


def _polygon(ring: Any) -> list[float]:
    if not isinstance(ring, list):
        return []
    try:
        return ring if {int, float}.issuperset(map(type, ring)) else list(map(number, ring))
    except BadInput:
        return []
