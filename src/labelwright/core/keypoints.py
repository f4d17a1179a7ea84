"""An object's keypoints are held as JSON text: `{"nose": [x, y, visibility]}`.

They go by name, so they stay right when classes or datasets that order them differently are merged.
A point that nobody labelled has no entry. Points that a file leaves unnamed are called `1`, `2` and
so on, and stand for the class's first and second keypoints once it declares names.
"""

import json
from collections.abc import Mapping, Sequence

import numpy as np

from labelwright.core.masks import mapped

HIDDEN, VISIBLE = 1, 2
"""COCO's visibilities of a labelled point."""

Point = tuple[float, float, int]


def encode(points: Mapping[str, Sequence[float]]) -> str | None:
    """The column's text for these points, each x, y and visibility. None if none is labelled."""
    labelled = {
        name: [round(float(x), 6), round(float(y), 6), int(visibility)]
        for name, (x, y, visibility) in points.items()
        if visibility
    }
    return json.dumps(labelled, separators=(",", ":"), ensure_ascii=False) if labelled else None


def decode(text: str | None, declared: Sequence[str] = ()) -> dict[str, Point]:
    """The points by name. Unnamed ones take the names that their class has `declared`."""
    points = {name: (x, y, shown) for name, (x, y, shown) in json.loads(text or "{}").items()}
    if not declared or not any(map(str.isdecimal, points)):
        return points
    names = dict(zip(unnamed(len(declared)), declared, strict=True))
    return {name if name in declared else names.get(name, name): p for name, p in points.items()}


def from_flat(values: Sequence[float], each: int = 3) -> str | None:
    """The column's text for a file's unnamed points: x, y and, if `each` is 3, a visibility.

    A model's confidence may stand in for the visibility. Without either, a point at the origin or
    left of or above the image is not labelled.
    """
    points = {}
    rows = zip(*(values[start::each] for start in range(each)), strict=True)
    for place, (x, y, *third) in enumerate(rows, 1):
        given = third[0] if third else VISIBLE * (min(x, y) >= 0 and max(x, y) > 0)
        points[str(place)] = x, y, HIDDEN if given == HIDDEN else VISIBLE * (given >= 0.5)
    return encode(points)


def in_order(text: str | None, names: Sequence[str]) -> list[Point]:
    """A point for each of a class's keypoints, all zeros where it is not labelled."""
    points = decode(text, names)
    return [points.get(name, (0, 0, 0)) for name in names]


def unnamed(count: int) -> tuple[str, ...]:
    """The names of this many keypoints that a file gives by position alone."""
    return tuple(str(place) for place in range(1, count + 1))


def scaled(text: str, across: float, down: float) -> str | None:
    """The points after their image is stretched by these factors."""
    return encode({name: (x * across, y * down, v) for name, (x, y, v) in decode(text).items()})


def moved(text: str, old: Sequence[float], new: Sequence[float]) -> str | None:
    """The points after their box goes from `old` to `new`.

    They mark places on the object, so they stay where they are while the box is only corrected.
    They follow a box that is taken somewhere else altogether.
    """
    if (np.minimum(old[2:], new[2:]) > np.maximum(old[:2], new[:2])).all():
        return text
    points = decode(text).items()
    return encode({name: (*mapped(np.array([x, y]), old, new), v) for name, (x, y, v) in points})
