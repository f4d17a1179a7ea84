"""The fields and attributes beside a shape. Scores and crowds are read, and the rest counted."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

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
    intake: Intake, fields: Mapping[str, Any], used: Collection[str] = ()
) -> dict[str, Any]:
    """The `score` and `ignore` of a shape, from the fields that a program wrote beside it."""
    columns, others = box_columns(fields, used, by_user=False)
    count_left_out(intake, others)
    return columns


def from_attributes(
    intake: Intake, attributes: Mapping[str, Any], used: Collection[str] = ()
) -> dict[str, Any]:
    """The `score` and `ignore` of a shape, from attributes that a tool's user set up."""
    columns, others = box_columns(attributes, used, by_user=True)
    count_left_out(intake, others)
    return columns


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
        else:
            others[name] = value
    return columns, others


def add_rectangle(
    intake: Intake,
    image: int,
    name: str,
    corners: tuple[float, float, float, float],
    where: str,
    attributes: Mapping[str, Any],
    **more: Any,
) -> None:
    """Add a box with its attributes. CVAT writes a turned box upright, with a `rotation`."""
    more |= from_attributes(intake, attributes, ("rotation",))
    if degrees := number(attributes.get("rotation") or 0) % 360:
        intake.turned(image, name, polygons.turned_box(corners, degrees), where, **more)
    else:
        intake.box(image, name, corners, where, **more)
