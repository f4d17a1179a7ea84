"""The JSON and CSV files of the VGG Image Annotator, versions 1 to 3, in one form."""

import csv
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from labelwright.formats.intake import Intake
from labelwright.formats.parsing import BadInput, number, read_json, read_lines, read_rows
from labelwright.formats.survey import glimpse

Record = dict[str, Any]

_CSV_COLUMNS = ("region_shape_attributes", "region_attributes")
_VERSION_3_HEADER = "CSV_HEADER"
_VERSION_3_CHECKBOX, _VERSION_3_IMAGE = 2, 2
_VERSION_3_SHAPES = {
    1: ("point", ()),
    2: ("rect", ("x", "y", "width", "height")),
    3: ("circle", ("cx", "cy", "r")),
    4: ("ellipse", ("cx", "cy", "rx", "ry")),
    5: ("line", ()),
    6: ("polyline", ()),
    7: ("polygon", ()),
    8: ("extreme rectangle", ()),
    9: ("extreme circle", ()),
}


@dataclass
class Region:
    """One shape, with the keys of VIA 2's `shape_attributes`, and what the user said of it."""

    where: str
    shape: Record
    attributes: Record


@dataclass
class ViaImage:
    """One image of a VIA file."""

    name: str
    file: Path
    where: str
    attributes: Record = field(default_factory=dict)
    regions: list[Region] = field(default_factory=list)
    is_damaged: bool = False
    """One of its regions could not be read."""


@dataclass
class ViaProject:
    """The images of one or more VIA files, and the choices that each attribute offered."""

    images: list[ViaImage] = field(default_factory=list)
    options: dict[str, list[str]] = field(default_factory=dict)


def load(intake: Intake, file: Path, project: ViaProject) -> None:
    """Add the file's images to `project`."""
    start = glimpse(file)
    if not start.lstrip().startswith(("{", "[")):
        (_load_csv_3 if _VERSION_3_HEADER in start else _load_csv)(intake, file, project)
    elif isinstance(content := read_json(file), dict) and {"view", "metadata"} <= content.keys():
        _load_json_3(intake, file, content, project)
    else:
        _load_json(intake, file, content, project)


def _load_json(intake: Intake, file: Path, content: Any, project: ViaProject) -> None:
    names: dict[str, dict[str, str]] = {}
    if "_via_img_metadata" in content:
        for key, attribute in content.get("_via_attributes", {}).get("region", {}).items():
            options = attribute.get("options") or {}
            # An option has an id, which regions hold, and a description.
            names[key] = {id: text if id.isdigit() and text else id for id, text in options.items()}
            project.options[key] = list(names[key].values())
        content = content["_via_img_metadata"]
    for key, record in _items(content):
        with intake.reading(file, where := f"[{key!r}]"):
            image = ViaImage(record["filename"], file, where, record.get("file_attributes") or {})
            for index, region in _items(record["regions"]):
                values = (region.get("region_attributes") or {}).items()
                said = {key: _named(value, names.get(key, {})) for key, value in values}
                place = f"{where}.regions[{index}]"
                image.regions.append(Region(place, region["shape_attributes"], said))
            project.images.append(image)


def _items(values: Any) -> list[tuple[Any, Any]]:
    """VIA 1 has objects where VIA 2 has lists."""
    return list(values.items() if isinstance(values, dict) else enumerate(values))


def _named(value: Any, names: dict[str, str]) -> Any:
    if isinstance(value, dict):
        return {names.get(id, id): is_ticked for id, is_ticked in value.items()}
    return names.get(str(value), value)


def _load_csv(intake: Intake, file: Path, project: ViaProject) -> None:
    images: dict[str, ViaImage] = {}
    for where, row in read_rows(file, _CSV_COLUMNS, ("filename", "#filename", "file_attributes")):
        name = row.get("filename", row.get("#filename", ""))
        image = images.setdefault(name, ViaImage(name, file, where))
        was_damaged, image.is_damaged = image.is_damaged, True
        with intake.reading(file, where):
            image.attributes = json.loads(row.get("file_attributes") or "{}")
            if shape := json.loads(row["region_shape_attributes"] or "{}"):
                said = json.loads(row["region_attributes"] or "{}")
                image.regions.append(Region(where, shape, dict(said)))
            image.is_damaged = was_damaged
    project.images += images.values()


def _load_json_3(intake: Intake, file: Path, content: Record, project: ViaProject) -> None:
    images = {
        id: ViaImage(record["fname"], file, f"file[{id!r}]")
        for id, record in content["file"].items()
        if record.get("type", _VERSION_3_IMAGE) == _VERSION_3_IMAGE
    }
    _add_options_3(content["attribute"], project)
    for id, record in content["metadata"].items():
        with intake.reading(file, where := f"metadata[{id!r}]"):
            shown = content["view"][str(record["vid"])]["fid_list"]
            _check_is_still(record["z"], shown)
            image = images[str(shown[0])]
            _add_region_3(image, where, record["xy"], record["av"], content["attribute"])
    project.images += images.values()


def _load_csv_3(intake: Intake, file: Path, project: ViaProject) -> None:
    images: dict[str, ViaImage] = {}
    attributes: Record = {}
    for where, line in read_lines(file):
        with intake.reading(file, where):
            if line.startswith("# ATTRIBUTE = "):
                attributes = json.loads(line.partition("=")[2].rstrip(","))
                _add_options_3(attributes, project)
            elif not line.lstrip('"').startswith("#"):
                shown, _, times, xy, values = map(json.loads, next(csv.reader([line]))[1:6])
                _check_is_still(times, shown)
                image = images.setdefault(shown[0], ViaImage(shown[0], file, where))
                _add_region_3(image, where, xy, values, attributes)
    project.images += images.values()


def _check_is_still(times: list[Any], shown: list[Any]) -> None:
    if times or len(shown) != 1:
        raise BadInput("labels a video, a sound or a pair of images, which is not read. Remove it.")


def _add_options_3(attributes: Record, project: ViaProject) -> None:
    for attribute in attributes.values():
        project.options[attribute["aname"]] = list((attribute.get("options") or {}).values())


def _add_region_3(
    image: ViaImage, where: str, xy: list[Any], values: Record, attributes: Record
) -> None:
    said = {}
    for id, value in values.items():
        attribute = attributes.get(id, {"aname": id})
        if attribute.get("type") == _VERSION_3_CHECKBOX:
            value = dict.fromkeys(filter(None, value.split(",")), True)
        said[attribute["aname"]] = _named(value, attribute.get("options") or {})
    if not xy:
        image.attributes |= said
        return
    kind, keys = _VERSION_3_SHAPES.get(xy[0], (f"shape {xy[0]}", ()))
    points = list(map(number, xy[1:]))
    shape = {"name": kind, "all_points_x": points[::2], "all_points_y": points[1::2]}
    image.regions.append(Region(where, shape | dict(zip(keys, points, strict=False)), said))
