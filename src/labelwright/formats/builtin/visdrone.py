"""VisDrone detection labels: `left,top,width,height,score,category,truncation,occlusion`."""

import math
import re
from collections.abc import Sequence
from pathlib import Path

from labelwright.formats.common import attributes
from labelwright.formats.common.per_image import each_line
from labelwright.formats.export import Export, split_folder, whole_pixels
from labelwright.formats.intake import Intake
from labelwright.formats.parsing import CELL, NEXT_CELL, BadInput, cells_of, number, whole_number
from labelwright.formats.registry import Format
from labelwright.formats.survey import Survey

_CLASSES = (
    *("pedestrian", "people", "bicycle", "car", "van", "truck", "tricycle", "awning-tricycle"),
    *("bus", "motor", "others"),
)
_START = (
    rf"\A[\s,;]*{CELL}(?:{NEXT_CELL}){{5}}(?:[,;\t] *\"?-?\d(?:\.0+)?\"?){{2}}[,;\t ]*(?:\n|\Z)"
)
_SEQUENCE = re.compile(r"(\d{7})_\d{5}_[a-z]_\d{7}")


def _categories(classes: Sequence[str]) -> dict[int, str]:
    """VisDrone's own numbers for its own classes; any others are numbered from 1."""
    order = _CLASSES if set(classes) <= set(_CLASSES) else classes
    return {order.index(name) + 1: name for name in classes}


def recognise(survey: Survey) -> list[Path]:
    """Some VisDrone label files, found by their lines or by the layout of an export."""
    found = survey.sample(".txt", _START)
    return found or (survey.in_folder("annotations", ".txt") if _lists_classes(survey) else [])


def _lists_classes(survey: Survey) -> bool:
    """An export with no objects has only its layout to show for it."""
    return (survey.root / "classes.txt").is_file() and not survey.sample(".txt", r"\d +\S+ +\d")


def read(intake: Intake) -> None:
    """Read the text file of each image. Category 0 and score 0 mark ignore regions."""
    categories = _categories(intake.class_list() or _CLASSES)
    intake.declare(categories.values(), categories)
    for image, file, where, line in each_line(intake, _START):
        if not (fields := cells_of(line)):
            continue
        with intake.reading(file, where, image):
            if len(fields) != 8:
                raise BadInput(f"expected 8 values, found {len(fields)}. Correct the line.")
            left, top, width, height, score = map(number, fields[:5])
            category = whole_number(fields[5])
            if category and category not in categories:
                raise BadInput(f"category {category} is not 0 to {max(categories)}. Correct it.")
            corners = (left, top, left + width, top + height)
            # In ground truth the score is a flag: 0 means that the box is not evaluated.
            more = {"ignore": not (score and category), "score": None if score in (0, 1) else score}
            more |= attributes.from_fields(dict(zip(attributes.LEVELS, fields[6:], strict=True)))
            intake.box(image, categories.get(category), corners, where, **more)
    for entry in intake.entries:
        if sequence := _SEQUENCE.fullmatch(entry.name):
            entry.group = sequence[1]


def write(export: Export) -> None:
    """Write `annotations/` and `images/` for each split, and `classes.txt`."""
    export.copy_pictures(split_folder("images"))
    export.write_lines("classes.txt", export.classes)
    numbers = {name: category for category, name in _categories(export.classes).items()}
    folders = export.column(split_folder("annotations"))
    for folder, (image, boxes) in zip(folders, export.each_picture(), strict=True):
        lines = []
        for box in boxes:
            x1, y1, x2, y2 = whole_pixels(box["corners"])
            counted, category = int(not box["ignore"]), numbers.get(box["class"], 0)
            levels = ",".join(str(math.ceil(one)) for one in attributes.levels(box["attributes"]))
            lines.append(f"{x1},{y1},{x2 - x1},{y2 - y1},{counted},{category},{levels}")
        export.write_lines(f"{folder}/{image['stem']}.txt", lines)


VISDRONE = Format(
    recognise=recognise,
    read=read,
    write=write,
    keeps_ignore=True,
    keeps_attributes=attributes.LEVELS,
)
