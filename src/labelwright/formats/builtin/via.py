"""The VGG Image Annotator (VIA). It has no classes, only attributes that its user sets up."""

import csv
import json
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from labelwright.core.errors import LabelwrightError, listed
from labelwright.formats import polygons
from labelwright.formats.common import attributes
from labelwright.formats.intake import Intake
from labelwright.formats.parsing import BadInput, is_set, number, read_json, read_lines, read_rows
from labelwright.formats.registry import Format
from labelwright.formats.survey import Survey, glimpse

_JSON = (
    r'(?s)\A\s*[\[{](?:(?=.*"(?:shape_attributes|_via_img_metadata)"\s*:)'
    r'|(?=.*"file_attributes"\s*:)(?=.*"regions"\s*:)|(?=.*"vid_list"\s*:)(?=.*"fid_list"\s*:))'
)

_CSV = r"(?i)\bregion_shape_attributes\b|# CSV_HEADER = metadata_id"

_CLASS_ATTRIBUTES = (
    *("class", "classes", "classname", "label", "labels", "labelname", "category"),
    *("type", "object", "objects", "objecttype", "objectname", "name", "names"),
)

# The default of the `name` attribute in VIA's own sample project.
_BLANK = ("", "not_defined")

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
    """One shape, with the keys of VIA 2's `shape_attributes`, and its attributes."""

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


def _load(intake: Intake, file: Path, project: ViaProject) -> None:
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
                stated = {key: _named(value, names.get(key, {})) for key, value in values}
                place = f"{where}.regions[{index}]"
                image.regions.append(Region(place, region["shape_attributes"], stated))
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
            image.attributes = _json_cell(row.get("file_attributes"))
            if shape := _json_cell(row["region_shape_attributes"]):
                stated = _json_cell(row["region_attributes"])
                image.regions.append(Region(where, shape, dict(stated)))
            image.is_damaged = was_damaged
    project.images += images.values()


def _json_cell(cell: str | None) -> Any:
    try:
        return json.loads(cell or "{}")
    except json.JSONDecodeError as error:
        raise BadInput(f"expected JSON in a cell, found {cell!r:.60}. Export it again.") from error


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
    stated = {}
    for id, value in values.items():
        attribute = attributes.get(id, {"aname": id})
        if attribute.get("type") == _VERSION_3_CHECKBOX:
            value = dict.fromkeys(filter(None, value.split(",")), True)
        stated[attribute["aname"]] = _named(value, attribute.get("options") or {})
    if not xy:
        image.attributes |= stated
        return
    kind, keys = _VERSION_3_SHAPES.get(xy[0], (f"shape {xy[0]}", ()))
    points = list(map(number, xy[1:]))
    shape = {"name": kind, "all_points_x": points[::2], "all_points_y": points[1::2]}
    image.regions.append(Region(where, shape | dict(zip(keys, points, strict=False)), stated))


def recognise(survey: Survey) -> list[Path]:
    """Some of VIA's exports or saved projects."""
    return survey.sample(".json", _JSON) or survey.sample(".csv", _CSV)


def read(intake: Intake) -> None:
    """Read the JSON files, or else the CSV files."""
    project = ViaProject()
    is_csv = intake.survey.sample(".csv", _CSV) and not intake.survey.sample(".json", _JSON)
    for file in intake.label_files(*((".csv", _CSV) if is_csv else (".json", _JSON))):
        with intake.reading(file):
            _load(intake, file, project)
    images = _without_repeats(intake, project.images)
    regions = [region for image in images for region in image.regions]
    used = _values(regions)
    keys = _class_attributes(intake, regions, used)
    if keys and len(used) > len(keys):
        intake.notes.append(f"Classes were read from the VIA attribute {listed(keys)}.")
    # An attribute that is only ever switched on is itself the class.
    flags = {key for key in keys if all(map(is_set, used[key])) and len(keys) > 1}
    classes = [
        name
        for key in keys
        for name in ([key] if key in flags else [*project.options.get(key, ()), *sorted(used[key])])
        if name not in _BLANK
    ]
    only = intake.given_classes if not keys and len(intake.given_classes) == 1 else []
    intake.declare(classes or only)
    intake.include_unlabelled()
    for one in images:
        with intake.reading(one.file, one.where):
            image = _add_image(intake, one)
            for region in one.regions:
                stated = [
                    (key, name) for key in keys for name in _texts(region.attributes.get(key))
                ]
                names = [key if key in flags else name for key, name in stated] or only
                more = attributes.from_attributes(region.attributes, keys)
                for name in names or [""]:
                    with intake.reading(one.file, region.where, image, name):
                        _read_shape(intake, image, name, region, more)


def _without_repeats(intake: Intake, images: list[ViaImage]) -> list[ViaImage]:
    """A saved project and its export often lie side by side."""
    kept: dict[tuple[Path, str | None, str], ViaImage] = {}
    for image in images:
        key = image.file.parent, intake.split_of(image.file, named=True), str(image.name)
        first = kept.setdefault(key, image)
        if not first.regions:
            kept[key] = image
        elif image.regions and _shapes(image) != _shapes(first):
            raise LabelwrightError(
                f"{first.file} and {image.file} give {image.name} different regions. "
                "Add the one that is up to date by its own path."
            )
    return list(kept.values())


def _shapes(image: ViaImage) -> list[Any]:
    return [(region.shape, region.attributes.keys()) for region in image.regions]


def _texts(value: Any) -> list[str]:
    """An attribute's text, or the options that are ticked."""
    values = [key for key in value if value[key]] if isinstance(value, dict) else [value]
    texts = (str(one).strip() for one in values if one is not None and one is not False)
    return [text for text in texts if text not in _BLANK]


def _values(regions: Sequence[Region]) -> dict[str, set[str]]:
    used = defaultdict(set)
    for region in regions:
        for key, value in region.attributes.items():
            if texts := _texts(value):
                used[key].update(texts)
    return dict(used)


def _class_attributes(
    intake: Intake, regions: Sequence[Region], used: dict[str, set[str]]
) -> list[str]:
    """The attributes that hold the class."""
    if asked := [key for key in used if used[key].intersection(intake.given_classes)]:
        return asked[:1] if _share_a_region(regions, asked) else asked
    if not _share_a_region(regions, list(used)):
        return list(used)
    plain = {"".join(filter(str.isalpha, key.lower())): key for key in used}
    if known := [plain[name] for name in _CLASS_ATTRIBUTES if name in plain]:
        return known[:1]
    choices = (f"{key} ({listed(sorted(names), 3)})" for key, names in used.items())
    raise LabelwrightError(
        f"{intake.survey.path}: any of these VIA attributes may be the class: {listed(choices)}. "
        "Name the classes with --covers, or rename the attribute to `class` in VIA."
    )


def _share_a_region(regions: Sequence[Region], keys: Sequence[str]) -> bool:
    wanted = set(keys)
    return any(
        sum(key in wanted and bool(_texts(value)) for key, value in region.attributes.items()) > 1
        for region in regions
    )


def _add_image(intake: Intake, one: ViaImage) -> int:
    # VIA lists every image that was loaded, whether or not anyone looked at it.
    intake.count("Images with no region in VIA, which are unlabelled", not one.regions)
    attributes.count_left_out(intake, one.attributes)
    return intake.picture(
        one.name,
        one.file,
        one.where,
        split=intake.split_of(one.file, named=True),
        examined=None if one.regions else (),
        partial={None} if one.is_damaged else (),
    )


def _read_shape(
    intake: Intake, image: int, name: str, region: Region, more: dict[str, Any]
) -> None:
    shape, kind = region.shape, region.shape["name"].strip().lower()

    def numbers(*keys: str) -> list[float]:
        return [number(shape[key]) for key in keys]

    ring: polygons.Ring
    if kind == "rect":
        x, y, width, height = numbers("x", "y", "width", "height")
        ring = polygons.rectangle(x, y, x + width, y + height)
    elif kind == "circle":
        ring = polygons.ellipse(*numbers("cx", "cy", "r", "r"))
    elif kind == "ellipse":
        x, y, across, down = numbers("cx", "cy", "rx", "ry")
        degrees = math.degrees(number(shape.get("theta") or 0))
        ring = polygons.rotated(polygons.ellipse(x, y, across, down), degrees, x, y)
    elif kind in ("polygon", "extreme rectangle", "extreme circle"):
        ring = polygons.ring_of(zip(shape["all_points_x"], shape["all_points_y"], strict=True))
        ring = _circle_through(ring) if kind == "extreme circle" else ring
    else:
        intake.boxless(image, name, kind)
        return
    corners, is_round = polygons.enclosing(ring), kind.endswith(("circle", "ellipse"))
    if not name:
        intake.unnamed(image, corners, region.where)
    elif "rect" in kind:
        intake.box(image, name, corners, region.where, **more)
    else:
        intake.segment(image, name, [ring], region.where, overhangs=is_round, **more)


def _circle_through(points: polygons.Ring) -> polygons.Ring:
    first, second, third = (complex(*point) for point in points)
    a, b = second - first, third - first
    if not (area := (a.conjugate() * b).imag):
        raise BadInput("the circle's three points lie on a line. Correct it.")
    offset = (abs(a) ** 2 * b - abs(b) ** 2 * a) / (2j * area)
    return polygons.ellipse((first + offset).real, (first + offset).imag, abs(offset), abs(offset))


VIA = Format(recognise=recognise, read=read)
