"""CVAT's labels, with their attributes and skeletons: as its files list them, and to paste in."""

import math
import re
from collections.abc import Sequence
from html import escape, unescape
from typing import Any
from xml.etree.ElementTree import Element, SubElement

from labelwright.core.attributes import Attribute, Kind
from labelwright.core.ontology import ClassDetails
from labelwright.formats.common.attributes import UNDEFINED, column_for
from labelwright.formats.export import Export, add_children
from labelwright.formats.intake import Intake
from labelwright.formats.naming import IGNORE
from labelwright.formats.parsing import text_in

# The attribute that CVAT's own COCO export turns into `iscrowd`.
CROWD = "is_crowd"
# CVAT's `occluded` also marks an object that is in part in view.
UNOBSERVED = "unobserved"
SKELETON = " keypoints"
"""Ends the label of a class's skeleton. A skeleton's label can't be given to a box."""
_INPUTS: dict[Kind, str] = {
    "boolean": "checkbox",
    "number": "number",
    "text": "text",
    "choice": "select",
}
_KINDS = {input: kind for kind, input in _INPUTS.items()} | {"radio": "choice"}


def read_labels(intake: Intake, root: Element) -> dict[str, str]:
    """Tell the intake what each label declares. Returns the class that each label stands for."""
    joints: dict[str, list[str]] = {}
    labels = []
    for label in root.findall("meta//label"):
        if parent := text_in(label, "parent"):
            joints.setdefault(parent, []).append(text_in(label, "name"))
        else:
            labels.append(label)
    classes = {name: name for name in (text_in(label, "name") for label in labels)}
    for label in labels:
        name = text_in(label, "name")
        if name in joints and name.removesuffix(SKELETON) in classes:
            classes[name] = name.removesuffix(SKELETON)
        points = tuple(dict.fromkeys(joints.get(name, ())))
        found = map(_attribute, label.findall("attributes/attribute"))
        edges = _edges(text_in(label, "svg"), points)
        declared = ClassDetails(
            attributes=tuple(filter(None, found)), keypoints=points, skeleton=edges
        )
        intake.describe(classes[name], declared)
    return classes


def _attribute(spec: Element) -> Attribute | None:
    name, kind = text_in(spec, "name"), _KINDS.get(text_in(spec, "input_type"))
    if not (name and kind) or column_for(name) or name == UNOBSERVED:
        return None
    values = [line.strip() for line in text_in(spec, "values").split("\n")]
    choices = [value for value in values if value not in ("", UNDEFINED)]
    return Attribute.from_setting(name, choices or "text" if kind == "choice" else kind)


def _edges(svg: str, points: Sequence[str]) -> tuple[tuple[str, str], ...]:
    """The pairs of joints that the lines of a skeleton's drawing join."""
    tags = [dict(re.findall(r'data-([\w-]+)="([^"]*)"', tag)) for tag in svg.split("<")]
    nodes = {
        tag["node-id"]: name
        for tag in tags
        if "node-id" in tag and (name := unescape(tag.get("label-name", ""))) in points
    }
    ends = ((tag.get("node-from", ""), tag.get("node-to", "")) for tag in tags)
    return tuple((nodes[a], nodes[b]) for a, b in ends if a in nodes and b in nodes)


def declare_labels(task: Element, export: Export, folder: str, *, video: bool = False) -> None:
    """List the labels in `task`, and in a `labels.json` to paste into CVAT's raw label editor.

    An upload reads no labels from its file. It fails on a label that the task lacks, and drops
    an attribute that the label lacks.
    """
    names = (*export.classes, *([IGNORE] if export.boxes["class"].has_nulls() else []))
    flags = [Attribute(name=name, kind="boolean") for name in (CROWD, UNOBSERVED)[: 1 + video]]
    listed, raw = SubElement(task, "labels"), list[dict[str, Any]]()
    for name in names:
        details, label = export.details(name), SubElement(listed, "label")
        specs = [_spec(one) for one in (*flags, *details.attributes)]
        add_children(label, name=name)
        attributes = SubElement(label, "attributes")
        for spec in specs:
            add_children(
                SubElement(attributes, "attribute"), **spec | {"values": "\n".join(spec["values"])}
            )
        # CVAT's number field can't be empty, so it would give a number to every object.
        specs = [s | {"input_type": "text"} if s["input_type"] == "number" else s for s in specs]
        raw.append({"name": name, "type": "any", "attributes": specs})
        if details.keypoints and not video:
            skeleton = {"name": name + SKELETON, "type": "skeleton", "svg": _drawing(details)}
            joints = [{"name": joint, "type": "points"} for joint in details.keypoints]
            add_children(SubElement(listed, "label"), **skeleton)
            for joint in joints:
                add_children(SubElement(listed, "label"), **joint, parent=skeleton["name"])
            sublabels = [{**joint, "attributes": []} for joint in joints]
            raw.append({**skeleton, "attributes": [], "sublabels": sublabels})
    export.write_json(f"{folder}/labels.json", raw)


def _spec(one: Attribute) -> dict[str, Any]:
    values = {"boolean": ["false"], "choice": [UNDEFINED, *one.choices]}.get(one.kind, [""])
    return {
        "name": one.name,
        "mutable": one.name != CROWD,
        "input_type": _INPUTS[one.kind],
        "default_value": values[0],
        "values": values,
    }


def _drawing(details: ClassDetails) -> str:
    """The SVG from which CVAT starts a new skeleton: the joints on a circle, and their lines."""
    step = math.tau / len(details.keypoints)
    places = {
        name: (
            at + 1,
            f"{50 + 40 * math.sin(at * step):.1f}",
            f"{50 - 40 * math.cos(at * step):.1f}",
        )
        for at, name in enumerate(details.keypoints)
    }
    lines = [
        f'<line x1="{x1}" y1="{y1}" x2="{x2}" y2="{y2}" stroke="black" stroke-width="0.5" '
        f'data-type="edge" data-node-from="{first}" data-node-to="{second}"></line>'
        for (first, x1, y1), (second, x2, y2) in (
            map(places.__getitem__, e) for e in details.skeleton
        )
    ]
    circles = [
        f'<circle r="1.5" cx="{x}" cy="{y}" data-type="element node" data-element-id="{node}" '
        f'data-node-id="{node}" data-label-name="{escape(name)}"></circle>'
        for name, (node, x, y) in places.items()
    ]
    return "".join(lines + circles)
