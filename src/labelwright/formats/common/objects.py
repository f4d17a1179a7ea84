"""Annotation tools draw an object's box, mask and keypoints as separate shapes, in one group."""

import json
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from labelwright.core import geometry, keypoints, masks
from labelwright.core.details import NO_DETAILS
from labelwright.formats import polygons
from labelwright.formats.intake import Intake
from labelwright.formats.parsing import BadInput

FROM_KEYPOINTS = "Shapes with no bbox, given the box around their keypoints"
# In pixels. COCO rounds a box and its polygon separately.
_SLACK = 0.02


@dataclass(eq=False)
class Shape:
    """One shape as it was drawn: a box, a part of a mask, or some keypoints."""

    name: str
    where: str
    corners: Sequence[float] = ()
    columns: dict[str, Any] = field(default_factory=dict)
    """Those of `Intake.box`, with `attributes` as a mapping."""
    group: Hashable = None
    points: dict[str, keypoints.Point] | None = None
    margins: Sequence[float] = ()
    """What to add to the corners of an object's whole mask, to get its box."""
    lone: str | None = None
    """What to call a keypoint that proves to belong to no object, and so has no box."""


def needs_box(box: Mapping[str, Any], scale: Sequence[float] = (1, 1)) -> bool:
    """Whether a row's box is written beside its mask. `scale` takes its units to pixels.

    It is left out only where a person's mask gives it. People who work with boxes can then always
    correct a machine's box as a box.
    """
    if not box["mask"] or box["obb"] or box[geometry.MASK_BY] or by_machine(box):
        return True
    around = mask_corners(geometry.scaled_mask(box["mask"], *scale))
    return bool(np.abs(np.multiply(box["corners"], (*scale, *scale)) - around).max() > _SLACK)


def by_machine(columns: Mapping[str, Any]) -> bool:
    """Whether these are the columns of a machine's box."""
    return columns.get("score") is not None or columns.get("state") is not None


def mask_corners(mask: str) -> tuple[float, float, float, float]:
    """The `xyxy` box around a mask."""
    x, y, width, height = masks.bounds(mask)
    return x, y, x + width, y + height


def add_objects(intake: Intake, image: int, shapes: Sequence[Shape]) -> None:
    """Add an image's shapes. Those of one group and class are one object, if it has one box."""
    groups: dict[Hashable, list[Shape]] = defaultdict(list)
    for place, shape in enumerate(shapes):
        groups[(place,) if shape.group is None else (None, shape.group)].append(shape)
    for group in groups.values():
        objects = _objects([shape for shape in group if shape.points is None])
        intake.count("Groups of several objects, read without the grouping", len(objects) > 1)
        for shape in (shape for shape in group if shape.points is not None):
            if len(objects) == 1 and _can_take(objects[0], shape):
                objects[0].append(shape)
                if shape.name != objects[0][0].name and not shape.lone:
                    skeleton = intake.details.get(shape.name, NO_DETAILS)
                    intake.describe(
                        objects[0][0].name, skeleton.model_copy(update={"attributes": ()})
                    )
            elif shape.lone or not shape.points:
                intake.boxless(image, shape.name, shape.lone or "skeleton")
            else:
                intake.count(FROM_KEYPOINTS)
                shape.corners = polygons.enclosing([point[:2] for point in shape.points.values()])
                objects.append([shape])
        for parts in objects:
            is_apart = intake.masks_apart and not _is_mask(parts[0])
            rest = [part for part in parts if not (is_apart and _is_mask(part))]
            for own in filter(None, (rest, [part for part in parts if part not in rest])):
                with intake.reading(intake.entries[image].file, own[0].where, image, own[0].name):
                    _add(intake, image, own)


def _is_mask(shape: Shape) -> bool:
    return "mask" in shape.columns


def _can_take(parts: list[Shape], shape: Shape) -> bool:
    return not any(name in (part.points or ()) for part in parts for name in shape.points or ())


def _objects(shapes: list[Shape]) -> list[list[Shape]]:
    """The shapes of each object of one group, its box first."""
    by_class: dict[str, list[Shape]] = defaultdict(list)
    for shape in shapes:
        by_class[shape.name].append(shape)
    objects: list[list[Shape]] = []
    for own in by_class.values():
        if sum(not _is_mask(shape) for shape in own) > 1:
            objects += [[shape] for shape in own]
        else:
            objects.append(sorted(own, key=_is_mask))
    return objects


def _add(intake: Intake, image: int, parts: list[Shape]) -> None:
    first, drawn = parts[0], [part for part in parts if _is_mask(part)]
    columns, corners = dict(first.columns), first.corners
    if len(parts) > 1:
        # Tools give every shape each attribute's default, so only a value that is set can add.
        added = (one for part in parts[1:] for one in part.columns.get("attributes", {}).items())
        own = first.columns.get("attributes", {})
        columns["attributes"] = {k: v for k, v in added if v and not own.get(k)}
        columns["attributes"] = own | columns["attributes"]
        columns["ignore"] = any(part.columns.get("ignore") for part in parts)
    if drawn:
        found = [part.columns["mask"] for part in drawn if part.columns["mask"]]
        columns["mask"] = _united(intake, image, found) if found else None
        if _is_mask(first):
            corners = polygons.enclosing([own for p in drawn for own in _ends(p.corners)])
            corners = np.add(corners, first.margins).tolist() if any(first.margins) else corners
            columns["overhangs"] = any(part.columns.get("overhangs") for part in drawn)
            columns["overhangs"] |= any(first.margins)
        elif all(by_machine(part.columns) for part in drawn) and not by_machine(columns):
            columns[geometry.MASK_BY] = geometry.MASK_BY_MACHINE
    if points := {name: point for part in parts for name, point in (part.points or {}).items()}:
        columns["keypoints"] = keypoints.encode(points)
    intake.box(image, first.name, corners, first.where, **columns)


def _ends(corners: Sequence[float]) -> polygons.Ring:
    return [(corners[0], corners[1]), (corners[2], corners[3])]


def _united(intake: Intake, image: int, parts: list[str]) -> str:
    if len(parts) == 1:
        return parts[0]
    if all(part.startswith("[") for part in parts):
        return json.dumps([ring for part in parts for ring in json.loads(part)])
    entry = intake.entries[image]
    if not (entry.width and entry.height):
        raise BadInput("a mask needs the size of its image. Add it.")
    if entry.fractions:
        parts = [geometry.scaled_mask(part, entry.width, entry.height) for part in parts]
    return masks.union(parts, entry.width, entry.height)
