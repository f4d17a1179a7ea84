"""The fields and attributes beside a shape. Scores and crowds become columns of their own."""

import math
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from labelwright.core.attributes import Value, as_text, decode, from_text
from labelwright.formats import polygons
from labelwright.formats.intake import Intake
from labelwright.formats.parsing import BadInput, is_set, number

_SCORE = re.compile(
    r"(?:det|detection|pred|predicted|prediction|b?box|obj|class|cls|model)?"
    r"(?:score|confidence|conf|probability|prob|confidencescore)s?"
)
_CROWD = re.compile(r"iscrowd|isgroupof|ignored?")
# What tools write where nobody set a value.
_UNSET = ("", "0", "0.0", "-1", "-1.0", "false", "no", "none", "unspecified")
# CVAT's word for a choice that nobody made.
UNDEFINED = "__undefined__"
LEVELS = ("truncated", "occluded")
"""The attributes that KITTI and VisDrone have a number for."""
_FLAGS = ("truncated", "occluded", "difficult")


def has_value(value: Any) -> bool:
    """Whether this is more than a tool's placeholder."""
    if isinstance(value, Mapping):
        return any(map(has_value, value.values()))
    return bool(value) and str(value).strip().lower() not in _UNSET


def count_left_out(intake: Intake, values: Mapping[str, Any], used: Collection[str] = ()) -> None:
    """Count each value that is set, apart from those whose names are in `used`."""
    for name, value in values.items():
        if name not in used and has_value(value):
            intake.count(f"Attributes left out ({name})")


@lru_cache(maxsize=1024)
def column_for(name: str) -> str | None:
    """The box column that a field of this name gives, `score` or `ignore`, in any spelling."""
    letters = re.sub(r"[\W_]", "", name.lower())
    return "score" if _SCORE.fullmatch(letters) else "ignore" if _CROWD.fullmatch(letters) else None


def as_score(value: Any) -> float | None:
    """The score that a field holds, as a number or as `87%`. Tools write -1 for none."""
    with suppress(BadInput):
        if isinstance(value, str) and value.endswith("%"):
            return number(value[:-1].strip()) / 100
        if (score := number(value)) != -1:
            return score
    return None


def from_fields(
    fields: Mapping[str, Any], used: Collection[str] = (), *, typed: bool = False
) -> dict[str, Any]:
    """A shape's `score`, `ignore` and `attributes`, from the fields that a program wrote.

    A program writes every field, so placeholders are passed over.
    """
    columns, others = box_columns(fields, used, by_user=False)
    values = plain(others, typed=typed).items()
    return columns | {"attributes": {name: value for name, value in values if has_value(value)}}


def from_attributes(
    attributes: Mapping[str, Any], used: Collection[str] = (), *, typed: bool = False
) -> dict[str, Any]:
    """A shape's `score`, `ignore` and `attributes`, from those that a tool's user set up."""
    columns, others = box_columns(attributes, used, by_user=True)
    return columns | {"attributes": plain(others, typed=typed)}


def both(first: Mapping[str, Any], second: Mapping[str, Any]) -> dict[str, Any]:
    """A shape's columns from two places. Where both give a value, the second's stands."""
    values = {**first.get("attributes", {}), **second.get("attributes", {})}
    return {**first, **second, "attributes": values}


def flags(values: Mapping[str, Any]) -> dict[str, Any]:
    """The values with `truncated`, `occluded` and `difficult` as flags, and only where set."""
    return {
        name: is_set(value) or value if name in _FLAGS else value
        for name, value in values.items()
        if name not in _FLAGS or has_value(value)
    }


def levels(text: str | None) -> list[float]:
    """The LEVELS among an object's attributes. A flag that is set is 1."""
    values = map(decode(text).get, LEVELS)
    return [float(one if isinstance(one, int | float) else has_value(one)) for one in values]


def plain(values: Mapping[str, Any], *, typed: bool) -> dict[str, Value]:
    """Attributes with plain values: a group's members get dotted names, and a list is one text.

    Unless the format is `typed`, a text such as `true` or `3` is taken for what it spells.
    """

    def members(name: str, value: Any) -> Iterator[tuple[str, Value]]:
        if isinstance(value, Mapping):
            for key, inner in value.items():
                yield from members(f"{name}.{key}", inner)
        elif isinstance(value, list | tuple):
            yield name, ", ".join(map(as_text, value))
        elif isinstance(value, str):
            yield name, value if typed else from_text(value.strip())
        elif isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
            yield name, value

    pairs = (pair for name, value in values.items() for pair in members(str(name), value))
    return {name: value for name, value in pairs if value not in ("", UNDEFINED)}


def box_columns(
    values: Mapping[str, Any], used: Collection[str] = (), *, by_user: bool
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The box columns that `values` give, and the values that are neither those nor `used`.

    A drawn box has each attribute's default, usually 0, and people give grades such as 1 to 5.
    So in attributes that were set up `by_user`, only a value above 0 and up to 1 is a score.
    """
    columns: dict[str, Any] = {}
    others = {}
    for name, value in values.items():
        if name in used:
            continue
        column = column_for(name)
        score = as_score(value) if column == "score" and column not in columns else None
        if score is not None and (not by_user or 0 < score <= 1):
            columns["score"] = score
        elif column == "ignore" and is_set(value):
            columns["ignore"] = True
        elif not column or has_value(value):
            others[name] = value
    return columns, others


def add_rectangle(
    intake: Intake,
    image: int,
    name: str,
    corners: tuple[float, float, float, float],
    where: str,
    attributes: Mapping[str, Any],
    /,
    **more: Any,
) -> None:
    """Add a box with its attributes. CVAT writes a turned box upright, with a `rotation`."""
    more = both(more, from_attributes(attributes, ("rotation",)))
    if degrees := number(attributes.get("rotation") or 0) % 360:
        intake.turned(image, name, polygons.turned_box(corners, degrees), where, **more)
    else:
        intake.box(image, name, corners, where, **more)
