"""The VGG Image Annotator (VIA). It has no classes, only attributes that its user sets up."""

import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from labelwright.core.errors import LabelwrightError, listed
from labelwright.formats import attributes, outlines, via_files
from labelwright.formats.intake import Intake
from labelwright.formats.parsing import BadInput, is_set, number
from labelwright.formats.registry import Format
from labelwright.formats.survey import Survey
from labelwright.formats.via_files import Region, ViaImage, ViaProject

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


def recognise(survey: Survey) -> list[Path]:
    """Some of VIA's exports or saved projects."""
    return survey.sample(".json", _JSON) or survey.sample(".csv", _CSV)


def read(intake: Intake) -> None:
    """Read the JSON files, or else the CSV files."""
    project = ViaProject()
    is_csv = intake.survey.sample(".csv", _CSV) and not intake.survey.sample(".json", _JSON)
    for file in intake.label_files(*((".csv", _CSV) if is_csv else (".json", _JSON))):
        with intake.reading(file):
            via_files.load(intake, file, project)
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
                said = [(key, name) for key in keys for name in _texts(region.attributes.get(key))]
                names = [key if key in flags else name for key, name in said] or only
                more = attributes.from_attributes(intake, region.attributes, keys)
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

    ring: outlines.Ring
    if kind == "rect":
        x, y, width, height = numbers("x", "y", "width", "height")
        ring = outlines.rectangle(x, y, x + width, y + height)
    elif kind == "circle":
        ring = outlines.ellipse(*numbers("cx", "cy", "r", "r"))
    elif kind == "ellipse":
        x, y, across, down = numbers("cx", "cy", "rx", "ry")
        degrees = math.degrees(number(shape.get("theta") or 0))
        ring = outlines.rotated(outlines.ellipse(x, y, across, down), degrees, x, y)
    elif kind in ("polygon", "extreme rectangle", "extreme circle"):
        ring = outlines.ring_of(zip(shape["all_points_x"], shape["all_points_y"], strict=True))
        ring = _circle_through(ring) if kind == "extreme circle" else ring
    else:
        intake.boxless(image, name, kind)
        return
    corners, is_round = outlines.enclosing(ring), kind.endswith(("circle", "ellipse"))
    if not name:
        intake.unnamed(image, corners, region.where)
    elif "rect" in kind:
        intake.box(image, name, corners, region.where, **more)
    else:
        intake.outlined(image, name, [ring], region.where, overhangs=is_round, **more)


def _circle_through(points: outlines.Ring) -> outlines.Ring:
    first, second, third = (complex(*point) for point in points)
    a, b = second - first, third - first
    if not (area := (a.conjugate() * b).imag):
        raise BadInput("the circle's three points lie on a line. Correct it.")
    offset = (abs(a) ** 2 * b - abs(b) ** 2 * a) / (2j * area)
    return outlines.ellipse((first + offset).real, (first + offset).imag, abs(offset), abs(offset))


VIA = Format(recognise=recognise, read=read)
