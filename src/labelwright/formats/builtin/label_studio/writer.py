"""Write Label Studio tasks, and the labelling config that shows them."""

import json
from collections.abc import Sequence
from functools import reduce
from typing import Any
from urllib.parse import quote
from xml.etree.ElementTree import Element, SubElement

import numpy as np
import polars as pl

from labelwright.core import attributes, keypoints, oriented
from labelwright.core.attributes import Attribute
from labelwright.core.details import NO_DETAILS
from labelwright.core.geometry import MASK_BY
from labelwright.core.ontology import ClassDetails
from labelwright.formats import polygons
from labelwright.formats.builtin.label_studio import brush
from labelwright.formats.builtin.label_studio.regions import ATTRIBUTE, HIDDEN
from labelwright.formats.common.objects import by_machine, needs_box
from labelwright.formats.export import Export, Row
from labelwright.formats.naming import IGNORE

_CONTROLS = {"boolean": "Choices", "choice": "Choices", "number": "Number", "text": "TextArea"}


def write(export: Export) -> None:
    """Write `tasks.json`, `label_config.xml` and `images/`."""
    export.copy_pictures(pl.lit("images"))
    export.write_xml("label_config.xml", _config(export))
    export.merge_regions(IGNORE)
    controls = _attributes(export)
    tasks = [
        {
            "id": index + 1,
            "data": {
                "image": f"/data/local-files/?d=images/{quote(image['file'])}",
                **{key: image[key] for key in ("split", "group") if image[key]},
            },
            "annotations": [
                {
                    "result": [
                        one
                        for at, box in enumerate(boxes)
                        for one in _results(export, controls, f"box{at}", image, box)
                    ]
                }
            ],
        }
        for index, (image, boxes) in enumerate(export.each_picture())
    ]
    # Indented, a brush mask would take a line for each of its bytes.
    export.write_text("tasks.json", "[\n" + ",\n".join(map(json.dumps, tasks)) + "\n]\n")


def _attributes(export: Export) -> dict[str, Attribute]:
    """One control serves every class that has an attribute of its name."""
    every = reduce(ClassDetails.with_details, map(export.details, export.classes), NO_DETAILS)
    return {one.name: one for one in every.attributes}


def _config(export: Export) -> Element:
    view = Element("View")
    SubElement(view, "Image", name="image", value="$image")

    def control(tag: str, name: str, child: str, values: Sequence[str], **more: str) -> None:
        element = SubElement(view, tag, more, name=name, toName="image")
        for value in values:
            SubElement(element, child, value=value)

    names = (*export.classes, *([IGNORE] if export.boxes["ignore"].any() else []))
    control("RectangleLabels", "label", "Label", names)
    for tool in ("Polygon", "Brush") if export.boxes["mask"].count() else ():
        SubElement(view, "Header", value=tool)
        control(f"{tool}Labels", tool.lower(), "Label", names)
    for name in export.classes:
        if points := export.details(name).keypoints:
            control("KeyPointLabels", _keypoint_control(export, name), "Label", points)
    for one in _attributes(export).values():
        owners = [
            n
            for n in export.classes
            if any(a.name == one.name for a in export.details(n).attributes)
        ]
        shown = {"perRegion": "true", "visibleWhen": "region-selected"}
        if not any("," in name for name in owners):
            shown["whenLabelValue"] = ",".join(owners)
        choices = ("true", "false") if one.kind == "boolean" else one.choices
        SubElement(view, "Header", value=one.name)
        control(_CONTROLS[one.kind], ATTRIBUTE + one.name, "Choice", choices, **shown)
    return view


def _keypoint_control(export: Export, name: str) -> str:
    return f"keypoints{export.classes.index(name) + 1}"


def _results(
    export: Export, controls: dict[str, Attribute], id: str, image: Row, box: Row
) -> list[Row]:
    """One object. Its first region is the parent of its other shapes and its keypoints."""
    size = image["width"] or 1, image["height"] or 1

    def result(id: str, control: str, kind: str, value: Row, **more: Any) -> Row:
        sizes = {"original_width": image["width"], "original_height": image["height"]}
        names = {"id": id, "type": kind, "from_name": control, "to_name": "image"}
        return {**names, **sizes, "value": value, **more}

    shapes = [("rectangle", _rectangle(box, *size))] if needs_box(box, size) else []
    shapes += _outlines(box["mask"]) if box["mask"] else []
    results = []
    for at, (tool, value) in enumerate(shapes):
        more = {"parentID": id} if at else {}
        if box["score"] is not None:
            more["score"] = round(box["score"], 6)
        if by_machine(box) or (tool != "rectangle" and box[MASK_BY]):
            more["origin"] = "prediction"
        control, kind = "label" if tool == "rectangle" else tool, f"{tool}labels"
        own = f"{id}-{at}" if at else id
        results.append(result(own, control, kind, {**value, kind: [box["class"]]}, **more))
    for name, given in attributes.decode(box["attributes"]).items():
        if name in controls:
            tag = _CONTROLS[controls[name].kind].lower()
            answer = (
                given + 0
                if tag == "number" and not isinstance(given, str)
                else [attributes.as_text(given)]
            )
            value = {**shapes[0][1], tag.removesuffix("area"): answer}
            results.append(result(id, ATTRIBUTE + name, tag, value))
    points = keypoints.decode(box["keypoints"]) if box["class"] in export.classes else {}
    for at, (name, (x, y, shown)) in enumerate(points.items()):
        value = {"x": 100 * x, "y": 100 * y, "width": 0.5, "keypointlabels": [name]}
        note = {"meta": {"text": [HIDDEN]}} if shown == keypoints.HIDDEN else {}
        control = _keypoint_control(export, box["class"])
        results.append(result(f"{id}-k{at}", control, "keypointlabels", value, parentID=id, **note))
    return results


def _rectangle(box: Row, width: int, height: int) -> Row:
    """Label Studio turns a box clockwise about its first corner."""
    x1, y1, x2, y2 = (100 * value for value in box["corners"])
    if not box["obb"]:
        return {"x": x1, "y": y1, "width": x2 - x1, "height": y2 - y1, "rotation": 0}
    quad = np.reshape(box["obb"], (1, 4, 2)) * (width, height)
    across, down, angle = oriented.xywha(quad)[0, 2:].tolist()
    corner = {"x": 100 * box["obb"][0], "y": 100 * box["obb"][1]}
    sides = {"width": 100 * across / width, "height": 100 * down / height}
    return {**corner, **sides, "rotation": round(angle, 3) % 360}


def _outlines(mask: str) -> list[tuple[str, Row]]:
    if mask.startswith("{"):
        return [("brush", {"format": "rle", "rle": brush.encode(mask)})]
    rings = ((100 * np.array(ring)).round(4).tolist() for ring in polygons.rings_of(mask))
    return [("polygon", {"points": points, "closed": True}) for points in rings]
