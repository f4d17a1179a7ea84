"""One shape of a CVAT file, on an image or in a track."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from labelwright.core import keypoints, masks
from labelwright.core.details import NO_DETAILS
from labelwright.core.labels import ACCEPTED
from labelwright.formats import polygons
from labelwright.formats.builtin.cvat.labels import CROWD, UNOBSERVED
from labelwright.formats.common import attributes
from labelwright.formats.common.objects import Shape
from labelwright.formats.intake import Intake
from labelwright.formats.intake.shape_checks import BROKEN_RUNS
from labelwright.formats.parsing import is_set, line_of, number

CORNER_NAMES = ("xtl", "ytl", "xbr", "ybr")
WINDOW_NAMES = ("left", "top", "width", "height")
# The `source` of a model's shape. CVAT makes it `semi-auto` once a person edits the shape.
AUTO = "auto"
_BY_PERSON = ("manual", "semi-auto", "consensus")


def read_shape(
    intake: Intake,
    file: Path,
    image: int,
    element: Element,
    classes: Mapping[str, str],
    track: Element | None = None,
) -> Shape | None:
    """An element as a shape; None if it is none, or is at fault. `classes` is by label."""
    given = element.attrib if track is None else track.attrib | element.attrib
    where, label = line_of(element), given.get("label", "")
    name = classes.get(label, label)
    with intake.reading(file, where, image, name):
        shape = Shape(name, where, group=given.get("group_id", "").lstrip("0") or None)
        if not _outline(intake, image, element, shape):
            intake.boxless(image, name, element.tag)
        elif name:
            shape.columns |= _details(intake, element, name, given.get("source"))
            return shape
        elif shape.corners:
            intake.unnamed(image, shape.corners, where)
    return None


def _outline(intake: Intake, image: int, element: Element, shape: Shape) -> bool:
    """Give the shape its corners, mask or points. False for a kind that has no extent."""

    def numbers(*keys: str) -> list[float]:
        return [number(element.attrib[key]) for key in keys]

    degrees, entry = number(element.get("rotation", 0)) % 360, intake.entries[image]
    if element.tag == "box":
        shape.corners = numbers(*CORNER_NAMES)
        if degrees:
            ring = polygons.turned_box(shape.corners, degrees)
            shape.corners, shape.columns = polygons.enclosing(ring), intake.oriented(ring)
    elif element.tag in ("polygon", "ellipse"):
        if element.tag == "polygon":
            ring = _points(element)
        else:
            x, y, across, down = numbers("cx", "cy", "rx", "ry")
            ring = polygons.rotated(polygons.ellipse(x, y, across, down), degrees, x, y)
        shape.corners = polygons.enclosing(ring)
        shape.columns = {"mask": polygons.as_mask([ring]), "overhangs": element.tag == "ellipse"}
    elif element.tag == "mask" and entry.width and entry.height:
        left, top, width, height = window = list(map(int, numbers(*WINDOW_NAMES)))
        shape.corners, shape.columns = (left, top, left + width, top + height), {"mask": None}
        try:
            runs = np.array(element.attrib["rle"].split(","), np.int64)
            shape.columns["mask"] = masks.from_row_runs(runs, window, entry.width, entry.height)
        except (KeyError, ValueError, OverflowError):
            intake.flaw(image, shape.where, BROKEN_RUNS)
    elif element.tag == "skeleton":
        joints = (one for one in element.findall("points") if not is_set(one.get("outside")))
        shape.points = {one.attrib["label"].strip(): _keypoint(one) for one in joints}
    else:
        return False
    return True


def _points(element: Element) -> polygons.Ring:
    return polygons.ring_of(xy.split(",") for xy in element.attrib["points"].split(";"))


def _keypoint(joint: Element) -> keypoints.Point:
    x, y = _points(joint)[0]
    return x, y, keypoints.HIDDEN if is_set(joint.get("occluded")) else keypoints.VISIBLE


def _details(intake: Intake, shape: Element, name: str, source: str | None) -> dict[str, Any]:
    """The columns that a shape's source and attributes give."""
    values = {one.get("name", ""): (one.text or "").strip() for one in shape.findall("attribute")}
    if CROWD in values:
        intake.crowd_classes.add(name)
    unseen = is_set(values.pop(UNOBSERVED, None))
    if not unseen and is_set(shape.get("occluded")):
        values["occluded"] = values.get("occluded", "true").replace("false", "true")
    columns = attributes.from_attributes(values)
    # The label's declaration says what kind each of its attributes is.
    for one in intake.details.get(name, NO_DETAILS).attributes:
        if one.name in columns["attributes"]:
            columns["attributes"][one.name] = values[one.name]
    if source in _BY_PERSON:
        # A person's shape keeps the label's default score, or that of the model which it corrects.
        columns.pop("score", None)
    intake.count("Boxes that a model predicted and nobody changed", source == AUTO)
    state = ACCEPTED if source == AUTO and columns.get("score") in (None, 1) else None
    return {**columns, "observed": False if unseen else None, "state": state}
