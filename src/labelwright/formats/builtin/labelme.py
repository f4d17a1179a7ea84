"""LabelMe JSON, one file an image, as the `labelme` program saves it."""

import base64
import io
import json
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from labelwright.core import masks
from labelwright.formats import polygons
from labelwright.formats.common import attributes
from labelwright.formats.common.per_image import label_files, named_image
from labelwright.formats.export import Export, split_folder
from labelwright.formats.intake import Intake
from labelwright.formats.naming import IGNORE
from labelwright.formats.parsing import read_json
from labelwright.formats.registry import Format

_START = r'(?s)\A\s*\{(?=.*"(?:shapes|shape_type)"\s*:)(?=.*"image(?:Path|Height|Data)"\s*:)'
# Keys of a shape that are read, or that repeat what its points say.
_KNOWN = (
    *("label", "points", "shape_type", "group_id", "mask", "direction"),
    *("line_color", "fill_color"),
)

Shape = dict[str, Any]


def read(intake: Intake) -> None:
    """Read the JSON file of each image. An image without one is unlabelled."""
    classes = intake.class_list() or intake.given_classes
    intake.declare(name for name in classes if name != "_background_")
    intake.include_unlabelled()
    for file in label_files(intake, intake.survey.files(".json"), _START):
        with intake.reading(file):
            content = read_json(file)
            shapes, stated = content["shapes"], content.get("imagePath") or ""
            image = named_image(intake, file, stated, split=intake.split_of(file))
            intake.state_size(image, content.get("imageWidth"), content.get("imageHeight"))
            if content.get("imageData") and not intake.finder.has_stem(file.stem):
                intake.embed(image, base64.b64decode(content["imageData"]))
            _read_shapes(intake, file, image, shapes)
            flags = content.get("flags") or {}
            intake.count("Whole-image flags, left out", sum(map(bool, flags.values())))


def _read_shapes(intake: Intake, file: Path, image: int, shapes: list[Shape]) -> None:
    # Polygons with one label and group id are the parts of one object.
    objects: dict[tuple[str, object], list[polygons.Ring]] = defaultdict(list)
    firsts: dict[tuple[str, object], tuple[str, dict[str, Any]]] = {}
    for index, shape in enumerate(shapes):
        where, name = f"shapes[{index}]", shape.get("label")
        with intake.reading(file, where, image, name):
            ring = polygons.ring_of(shape["points"])
            kind = (shape.get("shape_type") or "polygon").strip().lower()
            more, group = _columns(intake, shape), shape.get("group_id")
            if kind == "polygon":
                key = shape["label"], where if group is None else group
                objects[key].append(ring)
                firsts.setdefault(key, (where, more))
            else:
                intake.count("Attributes left out (group_id)", group is not None)
                _read_shape(intake, image, shape, kind, ring, where, **more)
    for key, (where, more) in firsts.items():
        with intake.reading(file, where, image, key[0]):
            intake.segment(image, key[0], objects[key], where, **more)


def _columns(intake: Intake, shape: Shape) -> dict[str, Any]:
    """AnyLabeling gives a model's shape a `score`. LabelMe puts it in the description, as JSON."""
    fields = dict(shape)
    if re.fullmatch(r'\{"score": [\d.e-]+, "text": ".*"\}', str(shape.get("description"))):
        fields["score"] = json.loads(fields.pop("description"))["score"]
    own = {**(fields.pop("flags", None) or {}), **(fields.pop("attributes", None) or {})}
    return attributes.from_attributes(intake, own) | attributes.from_fields(intake, fields, _KNOWN)


def _read_shape(
    intake: Intake,
    image: int,
    shape: Shape,
    kind: str,
    ring: polygons.Ring,
    where: str,
    **more: Any,
) -> None:
    name, entry = shape["label"], intake.entries[image]
    if kind == "rectangle":
        intake.box(image, name, polygons.enclosing(ring), where, **more)
    elif kind in ("rotation", "oriented_rectangle"):
        intake.turned(image, name, ring, where, **more)
    elif kind == "circle":
        (x, y), (rim_x, rim_y) = ring
        radius = abs(complex(rim_x - x, rim_y - y))
        intake.segment(
            image, name, [polygons.ellipse(x, y, radius, radius)], where, overhangs=True, **more
        )
    elif kind == "mask" and entry.width and entry.height:
        with Image.open(io.BytesIO(base64.b64decode(shape["mask"])), formats=["PNG"]) as png:
            patch = np.asarray(png.convert("L")) > 0
        left, top = (max(0, int(value)) for value in polygons.enclosing(ring)[:2])
        patch = patch[: entry.height - top, : entry.width - left]
        mask = masks.encode(patch, left, top, entry.width, entry.height)
        intake.box(image, name, polygons.enclosing(ring), where, mask=mask, **more)
    else:
        intake.boxless(image, name, kind)


def write(export: Export) -> None:
    """Write a JSON file beside each image, and `labels.txt`."""
    export.copy_pictures(split_folder("images"))
    export.write_lines("labels.txt", [IGNORE, *export.classes])
    export.merge_regions(IGNORE)
    folders = export.column(split_folder("images"))
    for folder, (image, boxes) in zip(folders, export.each_picture(), strict=True):
        shapes: list[Shape] = [
            {
                "label": box["class"],
                "points": [box["corners"][:2], box["corners"][2:]],
                "group_id": None,
                "shape_type": "rectangle",
                "flags": {},
            }
            for box in boxes
        ]
        content = {
            "version": "5.0.0",
            "flags": {},
            "shapes": shapes,
            "imagePath": image["file"],
            "imageData": None,
            "imageHeight": image["height"],
            "imageWidth": image["width"],
        }
        export.write_json(f"{folder}/{image['stem']}.json", content)


LABELME = Format(
    recognise=lambda survey: survey.sample(".json", _START),
    read=read,
    write=write,
    keeps_ignore=True,
)
