"""Bring what classes declare and what their objects have into line: attributes and keypoints."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import polars as pl

from labelwright.core import attributes, geometry, keypoints
from labelwright.core.attributes import Attribute, Value
from labelwright.core.ontology import ClassDetails

Details = Mapping[str, ClassDetails]
"""By class."""
NO_DETAILS = ClassDetails()


def merged(pairs: Iterable[tuple[str, ClassDetails]]) -> dict[str, ClassDetails]:
    """The details by class, joined where a class comes more than once, without empty ones."""
    found: dict[str, ClassDetails] = {}
    for name, own in pairs:
        if own.attributes or own.keypoints:
            found[name] = found.get(name, NO_DETAILS).with_details(own)
    return found


def conformed(boxes: pl.DataFrame, details: Details) -> pl.DataFrame:
    """The boxes with unnamed keypoints named, and values of the kinds that their class declares."""
    for column, conform in (("keypoints", _named), ("attributes", typed)):
        if not (details and geometry.filled(boxes, [column])):
            continue
        given = boxes.select("class", column).drop_nulls().unique()
        new = [conform(text, details.get(name, NO_DETAILS)) for name, text in given.iter_rows()]
        given = given.with_columns(new=pl.Series(new, dtype=pl.String))
        found = boxes.select("class", column).join(
            given, ["class", column], "left", maintain_order="left"
        )
        boxes = boxes.with_columns(found["new"].fill_null(found[column]).alias(column))
    return boxes


def typed(text: str, details: ClassDetails) -> str | None:
    """An object's attributes, each of the kind that is declared for it where it can be."""
    values = attributes.decode(text)
    for one in details.attributes:
        if one.name in values and (value := one.typed(values[one.name])) is not None:
            values[one.name] = value
    return attributes.encode(values)


def covering(boxes: pl.DataFrame, details: Details) -> dict[str, ClassDetails]:
    """The details, with every attribute, value and keypoint of the boxes added to its class."""
    values: dict[str, dict[str, list[Value]]] = defaultdict(lambda: defaultdict(list))
    points: dict[str, dict[str, object]] = defaultdict(dict)
    for column in geometry.filled(boxes, ("attributes", "keypoints")):
        given = boxes.select("class", column).drop_nulls().unique(maintain_order=True)
        for name, text in given.iter_rows():
            if column == "keypoints":
                points[name] |= keypoints.decode(text, details.get(name, NO_DETAILS).keypoints)
            else:
                for key, value in attributes.decode(text).items():
                    values[name][key].append(value)
    found = dict(details)
    for name in {**values, **points}:
        declared = details.get(name, NO_DETAILS)
        names = declared.keypoints or _with_gaps_filled(tuple(points[name]))
        more = ClassDetails(attributes=_undeclared(values[name], declared))
        found[name] = declared.with_details(more).model_copy(
            update={"keypoints": tuple(dict.fromkeys((*names, *points[name])))}
        )
    return found


def _named(text: str, details: ClassDetails) -> str | None:
    return keypoints.encode(keypoints.decode(text, details.keypoints))


def _with_gaps_filled(names: tuple[str, ...]) -> tuple[str, ...]:
    """Unnamed keypoints go by position, so one that no object has still takes its place."""
    if all(name.isdecimal() and len(name) < 4 for name in names):
        return keypoints.unnamed(max(map(int, names), default=0))
    return names


def _undeclared(values: Mapping[str, list[Value]], details: ClassDetails) -> tuple[Attribute, ...]:
    """Attributes for the values that the declared ones don't allow."""
    declared, found = {one.name: one for one in details.attributes}, []
    for name, given in values.items():
        if known := declared.get(name):
            given = [value for value in given if known.typed(value) is None]
            given = list(map(attributes.as_text, given)) if known.choices else given
        if given:
            found.append(Attribute.from_values(name, given))
    return tuple(found)
