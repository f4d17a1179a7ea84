"""What a label file says of a shape besides its class and points. What is not read is counted."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from labelwright.formats import polygons
from labelwright.formats.intake import Intake
from labelwright.formats.parsing import BadInput, is_set, number

_SCORES = ("score", "confidence", "conf", "probability", "prob", "confidence_score")
# What tools write where nobody set a value.
_UNSET = ("", "0", "0.0", "-1", "-1.0", "false", "no", "none", "unspecified")


def has_value(value: Any) -> bool:
    """Whether this is more than a tool's placeholder."""
    if isinstance(value, Mapping):
        return any(map(has_value, value.values()))
    return bool(value) and str(value).strip().lower() not in _UNSET


def count_left_out(intake: Intake, values: Mapping[str, Any], used: Collection[str] = ()) -> None:
    """Count each value that says something, apart from those whose names are in `used`."""
    for name, value in values.items():
        if name not in used and has_value(value):
            intake.count(f"Attributes left out ({name})")


def from_fields(
    intake: Intake, fields: Mapping[str, Any], used: Collection[str] = ()
) -> dict[str, Any]:
    """The box columns in the fields that a program wrote beside a shape: a detector's score."""
    name = next((name for name in fields if name.lower() in _SCORES), "")
    score = None
    with suppress(BadInput):
        score = number(fields.get(name))
    count_left_out(intake, fields, used if score is None else (*used, name))
    # -1 stands for "no score".
    return {} if score in (None, -1) else {"score": score}


def from_attributes(
    intake: Intake, attributes: Mapping[str, Any], used: Collection[str] = ()
) -> dict[str, Any]:
    """The box columns in attributes that an annotation tool's user set up: a score, a crowd.

    A drawn box has each attribute's default, usually 0, and people give grades such as 1 to 5.
    So only a value above 0 and up to 1 is a detector's score.
    """
    columns: dict[str, Any] = {"ignore": True} if is_set(attributes.get("is_crowd")) else {}
    read = [*used, "is_crowd"]
    for name in (name for name in attributes if name.lower() in _SCORES):
        with suppress(BadInput):
            if 0 < (score := number(attributes[name])) <= 1:
                columns["score"] = score
                read.append(name)
    count_left_out(intake, attributes, read)
    return columns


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
