"""One shape of a CVAT file, on an image or in a track."""

from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from labelwright.core import masks
from labelwright.core.labels import ACCEPTED
from labelwright.formats import polygons
from labelwright.formats.common import attributes
from labelwright.formats.intake import Intake
from labelwright.formats.parsing import is_set, line_of, number, whole_number

CORNER_NAMES = ("xtl", "ytl", "xbr", "ybr")
# The attribute that CVAT's own COCO export turns into `iscrowd`.
CROWD = "is_crowd"
# CVAT's `occluded` also marks an object that is in part in view.
UNOBSERVED = "unobserved"
# The `source` of a model's shape. CVAT makes it `semi-auto` once a person edits the shape.
AUTO = "auto"
_BY_PERSON = ("manual", "semi-auto", "consensus")


def read_shape(
    intake: Intake,
    file: Path,
    image: int,
    shape: Element,
    name: str | None,
    track: int | None = None,
    source: str | None = None,
) -> None:
    """Add a shape to the intake. `source` is its track's, where it has none of its own."""
    where, entry = line_of(shape), intake.entries[image]

    def numbers(*keys: str) -> list[float]:
        return [number(shape.attrib[key]) for key in keys]

    with intake.reading(file, where, image, name):
        degrees, mask = number(shape.get("rotation", 0)) % 360, None
        if shape.tag == "box":
            x1, y1, x2, y2 = corners = numbers(*CORNER_NAMES)
            if degrees:
                intake.count(polygons.ORIENTED)
                ring = polygons.turned_box((x1, y1, x2, y2), degrees)
                corners = list(polygons.enclosing(ring))
        elif shape.tag in ("polygon", "ellipse"):
            if shape.tag == "polygon":
                ring = polygons.ring_of(xy.split(",") for xy in shape.attrib["points"].split(";"))
            else:
                x, y, across, down = numbers("cx", "cy", "rx", "ry")
                ring = polygons.rotated(polygons.ellipse(x, y, across, down), degrees, x, y)
            corners, mask = list(polygons.enclosing(ring)), polygons.as_mask([ring])
        elif shape.tag == "mask" and entry.width and entry.height:
            left, top, width, height = map(int, numbers("left", "top", "width", "height"))
            corners = [left, top, left + width, top + height]
            runs = [whole_number(run) for run in shape.attrib["rle"].split(",")]
            patch = np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(height, width)
            mask = masks.encode(patch, left, top, entry.width, entry.height)
        else:
            intake.boxless(image, name, shape.tag)
            intake.count("Keypoints of skeletons, left out", len(shape.findall("points")))
            return
        if not name:
            intake.unnamed(image, corners, where)
            return
        overhangs = bool(degrees) or shape.tag == "ellipse"
        details = _details(intake, shape, name, shape.get("source", source))
        intake.box(
            image, name, corners, where, mask=mask, overhangs=overhangs, track=track, **details
        )


def _details(intake: Intake, shape: Element, name: str, source: str | None) -> dict[str, Any]:
    """The columns that a shape's source and attributes give. Other attributes are counted."""
    values = {one.get("name", ""): (one.text or "").strip() for one in shape.findall("attribute")}
    if CROWD in values:
        intake.crowd_classes.add(name)
    unseen = is_set(values.pop(UNOBSERVED, None))
    if not unseen:
        values["occluded"] = shape.get("occluded", "")
    if source in _BY_PERSON:
        # A person's shape keeps the label's default score, or that of the model which it corrects.
        attributes.count_left_out(intake, values, [CROWD])
        columns = {"ignore": is_set(values.get(CROWD))}
    else:
        columns = attributes.from_attributes(intake, values)
    intake.count("Boxes that a model predicted and nobody changed", source == AUTO)
    state = ACCEPTED if source == AUTO and columns.get("score") in (None, 1) else None
    return {**columns, "observed": False if unseen else None, "state": state}
