"""One shape of a CVAT file, on a picture or in a track."""

from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from labelwright.core import masks
from labelwright.formats import outlines
from labelwright.formats.intake import Intake
from labelwright.formats.parsing import is_set, line_of, number, text_in, whole_number

CORNER_NAMES = ("xtl", "ytl", "xbr", "ybr")
# The attribute that CVAT's own COCO export turns into `iscrowd`.
CROWD = "is_crowd"
# CVAT's `occluded` also marks an object that is in part in view.
UNOBSERVED = "unobserved"


def read_shape(
    intake: Intake,
    file: Path,
    image: int,
    shape: Element,
    name: str | None,
    track: int | None = None,
) -> None:
    where, entry = line_of(shape), intake.entries[image]

    def numbers(*keys: str) -> list[float]:
        return [number(shape.attrib[key]) for key in keys]

    with intake.reading(file, where, image, name):
        degrees, mask = number(shape.get("rotation", 0)) % 360, None
        if shape.tag == "box":
            x1, y1, x2, y2 = corners = numbers(*CORNER_NAMES)
            if degrees:
                intake.count(outlines.ORIENTED)
                ring = outlines.rectangle(*corners)
                ring = outlines.rotated(ring, degrees, (x1 + x2) / 2, (y1 + y2) / 2)
                corners = list(outlines.enclosing(ring))
        elif shape.tag in ("polygon", "ellipse"):
            if shape.tag == "polygon":
                ring = outlines.ring_of(xy.split(",") for xy in shape.attrib["points"].split(";"))
            else:
                x, y, across, down = numbers("cx", "cy", "rx", "ry")
                ring = outlines.rotated(outlines.ellipse(x, y, across, down), degrees, x, y)
            corners, mask = list(outlines.enclosing(ring)), outlines.as_mask([ring])
        elif shape.tag == "mask" and entry.width and entry.height:
            left, top, width, height = map(int, numbers("left", "top", "width", "height"))
            corners = [left, top, left + width, top + height]
            runs = [whole_number(run) for run in shape.attrib["rle"].split(",")]
            patch = np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(height, width)
            mask = masks.encode(patch, left, top, entry.width, entry.height)
        else:
            intake.boxless(image, name, shape.tag)
            return
        if not name:
            intake.unnamed(image, corners, where)
            return
        crowd = is_set(text_in(shape, f"attribute[@name='{CROWD}']"))
        overhangs = bool(degrees) or shape.tag == "ellipse"
        unseen = is_set(text_in(shape, f"attribute[@name='{UNOBSERVED}']"))
        in_track = {"track": track, "observed": False if unseen else None}
        intake.box(
            image, name, corners, where, mask=mask, ignore=crowd, overhangs=overhangs, **in_track
        )
