"""LabelMe JSON, one file an image, as the `labelme` program saves it."""

import base64
import io
import json
import re
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from PIL import Image

from labelwright.core import keypoints, masks
from labelwright.core.arrays import Bools
from labelwright.core.attributes import decode
from labelwright.core.geometry import MASK_BY, MASK_BY_MACHINE
from labelwright.formats import polygons
from labelwright.formats.common import attributes
from labelwright.formats.common.objects import Shape, add_objects, mask_corners
from labelwright.formats.common.per_image import label_files, named_image
from labelwright.formats.export import Export, Row, split_folder
from labelwright.formats.intake import Intake
from labelwright.formats.intake.shape_checks import wrong_size
from labelwright.formats.naming import IGNORE
from labelwright.formats.parsing import BadInput, number, read_json
from labelwright.formats.registry import Format

_START = r'(?s)\A\s*\{(?=.*"(?:shapes|shape_type)"\s*:)(?=.*"image(?:Path|Height|Data)"\s*:)'
# How far each side of an object's box lies from its mask's, where they differ.
_MARGINS = "box_margins"
_HIDDEN = "hidden"
# Keys of a shape that are read, or that repeat what its points say.
_KNOWN = (
    *("label", "points", "shape_type", "group_id", "mask", "direction"),
    *("line_color", "fill_color", "locked", _MARGINS, MASK_BY),
)

Record = dict[str, Any]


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


def _read_shapes(intake: Intake, file: Path, image: int, records: list[Record]) -> None:
    shapes = []
    for index, record in enumerate(records):
        where, name = f"shapes[{index}]", record.get("label")
        with intake.reading(file, where, image, name):
            if not isinstance(record["label"], str):
                raise BadInput(f"expected a class name, found {name!r}. Name the class.")
            group = record.get("group_id")
            shape = Shape(record["label"], where, group=None if group is None else str(group))
            kind = (record.get("shape_type") or "polygon").strip().lower()
            if _outline(intake, image, record, kind, shape):
                shape.columns |= {} if shape.points else _columns(record)
                x1, y1, x2, y2 = map(number, record.get(_MARGINS) or (0, 0, 0, 0))
                shape.margins = x1, y1, x2, y2
                shapes.append(shape)
            else:
                intake.boxless(image, name, kind)
    add_objects(intake, image, shapes)


def _columns(record: Record) -> dict[str, Any]:
    """AnyLabeling gives a model's shape a `score`. LabelMe puts it in the description, as JSON."""
    fields = dict(record)
    if re.fullmatch(r'\{"score": [\d.e-]+, "text": ".*"\}', str(record.get("description"))):
        fields["score"] = json.loads(fields.pop("description"))["score"]
    own = {**(fields.pop("flags", None) or {}), **(fields.pop("attributes", None) or {})}
    columns = attributes.both(
        attributes.from_attributes(own, typed=True),
        attributes.from_fields(fields, _KNOWN, typed=True),
    )
    return columns | {MASK_BY: MASK_BY_MACHINE if record.get(MASK_BY) else None}


def _outline(intake: Intake, image: int, record: Record, kind: str, shape: Shape) -> bool:
    """Give the shape its corners, mask or point. False for a kind that has no extent."""
    ring, entry = polygons.ring_of(record["points"]), intake.entries[image]
    if kind == "circle":
        (x, y), (rim_x, rim_y) = ring
        radius = abs(complex(rim_x - x, rim_y - y))
        ring = polygons.ellipse(x, y, radius, radius)
    shape.corners = polygons.enclosing(ring)
    if kind in ("polygon", "circle"):
        shape.columns = {"mask": polygons.as_mask([ring]), "overhangs": kind == "circle"}
    elif kind in ("rotation", "oriented_rectangle"):
        shape.columns = intake.oriented(ring)
    elif kind == "mask" and entry.width and entry.height:
        # Its two points are the first pixel and the last.
        left, top, right, bottom = map(round, shape.corners)
        shape.corners, shape.columns = (left, top, right + 1, bottom + 1), {"mask": None}
        try:
            patch = _patch(record.get("mask"), right + 1 - left, bottom + 1 - top)
            shape.columns["mask"] = masks.encode(patch, left, top, entry.width, entry.height)
        except BadInput as error:
            intake.flaw(image, shape.where, str(error))
    elif kind == "point":
        is_hidden = (record.get("flags") or {}).get(_HIDDEN)
        shown = keypoints.HIDDEN if is_hidden else keypoints.VISIBLE
        shape.points, shape.lone = {shape.name.strip(): (*ring[0], shown)}, kind
    else:
        return kind == "rectangle"
    return True


def _patch(text: Any, width: int, height: int) -> Bools:
    """A mask's pixels. Once it has been dragged, its rounded points may be a pixel off."""
    try:
        with Image.open(io.BytesIO(base64.b64decode(text)), formats=["PNG"]) as png:
            if max(abs(png.width - width), abs(png.height - height)) > 1:
                raise BadInput(wrong_size(f"{png.width} x {png.height}", width, height))
            return np.asarray(png.convert("L")) > 0
    except (OSError, TypeError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise BadInput("the mask is not a whole PNG image. It is left out; redraw it.") from error


def write(export: Export) -> None:
    """Write a JSON file beside each image, and `labels.txt`."""
    export.copy_pictures(split_folder("images"))
    export.write_lines("labels.txt", [IGNORE, *export.classes])
    export.merge_regions(IGNORE)
    export.note(
        "Oriented boxes left out, as their object is written as its mask",
        pl.col("obb").is_not_null() & pl.col("mask").is_not_null(),
    )
    folders = export.column(split_folder("images"))
    for folder, (image, boxes) in zip(folders, export.each_picture(), strict=True):
        shapes = [one for group, box in enumerate(boxes, 1) for one in _records(box, group)]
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


def _records(box: Row, group: int) -> list[Record]:
    """An object's shapes. LabelMe's converters would paint a rectangle over a mask beside it."""
    if box["mask"]:
        shapes = _outlines(box["mask"])
        margins = np.subtract(box["corners"], mask_corners(box["mask"])).round(3)
        more = {_MARGINS: margins.tolist()} if margins.any() else {}
        more |= {MASK_BY: MASK_BY_MACHINE} if box[MASK_BY] else {}
        shapes = [shape | more for shape in shapes]
    else:
        kind = "oriented_rectangle" if box["obb"] else "rectangle"
        points = np.reshape(box["obb"] or box["corners"], (-1, 2)).round(6).tolist()
        shapes = [{"points": points, "shape_type": kind}]
    values = decode(box["attributes"])
    # A flag must be true or false. LabelMe keeps the keys that it doesn't know.
    flags = {name: value for name, value in values.items() if isinstance(value, bool)}
    others = {name: value for name, value in values.items() if name not in flags}
    shapes = [{"label": box["class"], **shape, "flags": flags} for shape in shapes]
    shapes[0] |= {"attributes": others} if others else {}
    for name, (x, y, shown) in keypoints.decode(box["keypoints"]).items():
        flags = {_HIDDEN: shown == keypoints.HIDDEN}
        shapes.append({"label": name, "points": [[x, y]], "shape_type": "point", "flags": flags})
    return [{**shape, "group_id": group if len(shapes) > 1 else None} for shape in shapes]


def _outlines(mask: str) -> list[Record]:
    if mask.startswith("["):
        return [{"points": ring, "shape_type": "polygon"} for ring in polygons.rings_of(mask)]
    patch, left, top = masks.patch_of(mask, *json.loads(mask)["size"][::-1])
    png = io.BytesIO()
    Image.fromarray(patch.astype(np.uint8)).save(png, "PNG")
    points = [[left, top], [left + patch.shape[1] - 1, top + patch.shape[0] - 1]]
    text = base64.b64encode(png.getvalue()).decode()
    return [{"points": points, "shape_type": "mask", "mask": text}]


LABELME = Format(
    recognise=lambda survey: survey.sample(".json", _START),
    read=read,
    write=write,
    keeps_ignore=True,
    keeps_masks=True,
    keeps_columns=("obb", "keypoints", "attributes"),
    only_rectangles=True,
)
