"""Tables with one box a row: TensorFlow's, VoTT's, makesense's, RetinaNet's and their like."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from urllib.parse import unquote

from labelwright.core.errors import listed
from labelwright.formats.builtin.open_images import BOX_HEADER
from labelwright.formats.common import attributes
from labelwright.formats.common.csv_tables import header, sample_tables, table_files
from labelwright.formats.intake import Intake
from labelwright.formats.naming import split_in
from labelwright.formats.parsing import (
    CELL,
    NUMBER,
    BadInput,
    number,
    read_lines,
    read_rows,
)
from labelwright.formats.registry import Format
from labelwright.formats.survey import Survey, glimpse

Row = dict[str, str]

# Column names are patterns, in which a space stands for an optional separator.
_IMAGE = "file name|image|(?:image|img|file) (?:name|path|file|id|file name)|img|file|path"
_CLASSES = ("(?:class|label|category) name", "class", "label", "category", "tag", "name")
_CLASS_IDS = "(?:class|label|category) id|cls"
_BOX = "(?:b?box )?"
_CENTRE = "(?:c|center|centre)"
_SIZE = (f"{_BOX}(?:w|width)", f"{_BOX}(?:h|height)")
# The first layout whose columns are all there is read.
_LAYOUTS = (
    ("corners", tuple(f"{_BOX}(?:{a} {b}|{b} {a})" for b in ("min", "max") for a in "xy")),
    ("corners", tuple(f"{_BOX}{a} {b}" for b in "12" for a in "xy")),
    ("corners", tuple(f"{_BOX}{a} {b}" for b in "01" for a in "xy")),
    ("corners", tuple(_BOX + name for name in ("left", "top", "right", "bottom"))),
    ("corners", tuple(f"{a} {b}" for b in ("tl", "br") for a in "xy")),
    ("centre", (*(f"{_BOX}(?:{a} {_CENTRE}|{_CENTRE} {a})" for a in "xy"), *_SIZE)),
    ("size", ("b?box x", "b?box y", "b?box (?:w|width)", "b?box (?:h|height)")),
    ("size", (f"{_BOX}(?:left|x min)", f"{_BOX}(?:top|y min)", *_SIZE)),
    ("unclear", ("x", "y", *_SIZE)),
    ("unclear", ("b?box(?:es)?|bounding box",)),
    ("point", ("point x", "point y")),
)
_MAKESENSE_COLUMNS = (
    *("label_name", "bbox_x", "bbox_y", "bbox_width", "bbox_height"),
    *("image_name", "image_width", "image_height"),
)
_MAKESENSE_POINT_COLUMNS = ("label_name", "point_x", "point_y", *_MAKESENSE_COLUMNS[5:])
_RETINANET_COLUMNS = ("path", "x1", "y1", "x2", "y2", "class")
# What R, pandas and databases write in the row of an image with no objects.
_BLANK = ("", "na", "n/a", "nan", "null", "none")
_MARKS = ",;\t|"


def _spelled(name: str) -> str:
    return name.replace(" ", "[ _.-]?")


def _has_column(name: str) -> str:
    return rf'(?=(?:.*[{_MARKS}])?[ "#]*(?:{_spelled(name)})[ "]*(?:[{_MARKS}]|$))'


_HEADER = (
    r"(?im)\A(?:.*\n){0,5}?"
    + _has_column(_IMAGE)
    + "(?:{})".format("|".join("".join(map(_has_column, names)) for _, names in _LAYOUTS))
    + "(.*)"
)
_WHOLE_FLOAT = re.compile(r"^(\d+)\.0$")
_FILE = r'"?[^\n]{1,400}\.(?i:jpe?g|png|bmp|tiff?|webp|gif|jfif|heic|avif)"?'
_NEXT = rf"(?:[,;\t] *{CELL})"
_START, _END = r"\A(?:sep=.\n)?\s*", r"[,;\t ]*$"
# makesense had no header at first, and quotes nothing, so a comma may be part of a name.
_MAKESENSE_ROW = rf"[^\n]{{0,200}}?(?:{_NEXT}{{2}}){{1,2}}[,;\t] *{_FILE}{_NEXT}{{2}}{_END}"
_RETINANET_ROW = rf"{_FILE}(?:{_NEXT}{{4}}[,;\t][^\n,;\t]+|[,;\t]{{5}}){_END}"
_ANY = rf"{_HEADER}|{_START}(?:{_MAKESENSE_ROW}|{_RETINANET_ROW})"
_TENSORFLOW = header(("filename", "class", "xmin", "ymin", "xmax", "ymax"))
VOTT_HEADER = (
    r'(?im)^"?image"?'
    + "".join(rf'[{_MARKS}] *"?{name}"?' for name in ("xmin", "ymin", "xmax", "ymax", "label"))
    + rf"[{_MARKS} ]*$"
)
_MAKESENSE = (
    header(("label_name", "image_name", "(?:bbox|point)_x")) + rf"|{_START}{_MAKESENSE_ROW}"
)


@dataclass(frozen=True)
class _Columns:
    """Which of a table's columns hold what."""

    image: str
    name: str | None
    layout: str
    box: list[str]
    size: list[str]
    split: str
    frame: str
    angle: str
    """Each of these three is empty where the table has no such column."""


def read(intake: Intake, pattern: str = _ANY) -> None:
    """Read the tables of boxes that show `pattern`."""
    intake.declare(intake.class_list() or intake.given_classes)
    intake.include_unlabelled()
    for file in table_files(intake, pattern):
        with intake.reading(file):
            _read_table(intake, file)


def _read_table(intake: Intake, file: Path) -> None:
    images: dict[str, int] = {}
    frames: dict[str, str] = {}
    split, columns = intake.split_of(file, named=True), None
    for where, row in _rows(file):
        columns = columns or _columns(row, len(intake.given_classes) == 1)
        row.pop("", None)
        name = row.get(columns.name, "") if columns.name else intake.given_classes[0]
        name = _WHOLE_FLOAT.sub(r"\1", name)
        stated, frame = row.get(columns.image, ""), row.get(columns.frame, "")
        if frames.setdefault(stated, frame) != frame:
            raise BadInput(
                f"gives several frames of {stated}, whose boxes would land on one image. Name "
                "each frame's own image, or convert the table to the mot format.",
                where,
            )
        if own_split := split_in(row.get(columns.split, "")):
            del row[columns.split]
        if stated not in images:
            with intake.reading(file, where):
                # VoTT writes names as they are in a URL.
                plain = unquote(stated) if "%" in stated else None
                images[stated] = intake.picture(
                    stated, file, where, split=own_split or split, other_name=plain
                )
        if stated in images:
            with intake.reading(file, where, images[stated], name):
                _read_row(intake, images[stated], name, row, columns, where)


def _rows(file: Path) -> Iterator[tuple[str, Row]]:
    start = glimpse(file)
    is_makesense = start.startswith(",".join(_MAKESENSE_COLUMNS) + "\n") and '"' not in start
    if not is_makesense and (found := re.search(_HEADER, start)):
        names = next(csv.reader([found[1]], delimiter=max(_MARKS, key=found[1].count)))
        names = [name.strip() for name in names if name.strip()]
        yield from read_rows(file, [max(names, key=len), *names])
        return
    lines = [(where, line) for where, line in read_lines(file) if not line.startswith("sep=")]
    if is_makesense:
        lines = [(where, line) for where, line in lines if line != lines[0][1]]
    is_retinanet = bool(lines and re.match(_RETINANET_ROW, lines[0][1]))
    if lines and not (is_makesense or is_retinanet or re.match(_MAKESENSE_ROW, lines[0][1])):
        raise BadInput(
            "has no header that names an image and a box. Name the columns filename, class, "
            "xmin, ymin, xmax and ymax.",
            lines[0][0],
        )
    for where, line in lines:
        mark = max(_MARKS, key=line.count)
        if any(cells := next(csv.reader([line], delimiter=mark))):
            columns, cells = (_RETINANET_COLUMNS, cells) if is_retinanet else _rejoined(cells, mark)
            yield where, dict(zip(columns, map(str.strip, cells), strict=False))


def _rejoined(cells: list[str], mark: str) -> tuple[tuple[str, ...], list[str]]:
    """A makesense row's columns and cells, with names that held a separator made whole."""
    while not cells[-1].strip() and any(cell.strip() for cell in cells):
        cells = cells[:-1]
    is_number = [bool(re.fullmatch(NUMBER, cell.strip())) for cell in cells]
    if len(cells) == len(_MAKESENSE_POINT_COLUMNS) and not is_number[3]:
        return _MAKESENSE_POINT_COLUMNS, cells
    at = next((at for at in range(1, len(cells) - 6) if all(is_number[at : at + 4])), 1)
    joined = [mark.join(cells[:at]), *cells[at : at + 4], mark.join(cells[at + 4 : -2])]
    return _MAKESENSE_COLUMNS, [*joined, *cells[-2:]]


def _columns(row: Row, has_one_class: bool) -> _Columns:
    def find(*names: str) -> list[str]:
        spelled = (re.compile(f"[# ]*(?:{_spelled(name)})", re.IGNORECASE) for name in names)
        return [column for name in spelled for column in list(filter(name.fullmatch, row))[:1]]

    found = ((layout, find(*names), len(names)) for layout, names in _LAYOUTS)
    layout, box = next(((kind, box) for kind, box, count in found if len(box) == count), ("", []))
    if not layout:
        raise BadInput("its first row has fewer values than its header. Correct it.")
    if layout == "unclear":
        raise BadInput(
            f"{listed(box)} may give a box by its corner or by its centre. Use the columns "
            "left, top, width, height; or x_center, y_center, width, height; or xmin, ymin, "
            "xmax, ymax."
        )
    names = find(*_CLASSES, _CLASS_IDS)
    if not (names or has_one_class):
        raise BadInput("has no column class. Add it, or name the one class with --covers.")
    # A detector's table often has both a class's number and its name.
    name = min(names, key=lambda column: bool(re.fullmatch(NUMBER, row[column])), default=None)
    size = find("(?:image|img) (?:w|width)", "(?:image|img) (?:h|height)")
    size = size or find("width", "height")
    image = find("file name", "image", "(?:image|img|file) (?:name|path)", _IMAGE)[0]
    split, frame, angle = (
        next(iter(find(usual)), "")
        for usual in ("split|set|subset", "frame(?: (?:id|number|index))?", "angle|theta|rotation")
    )
    size = [column for column in size if column not in box]
    return _Columns(image, name, layout, box, size, split, frame, angle)


def _read_row(
    intake: Intake, image: int, name: str, row: Row, columns: _Columns, where: str
) -> None:
    cells, size = [row[column] for column in columns.box], [row.get(c) for c in columns.size]
    is_empty = all(cell.lower() in _BLANK for cell in (*cells, row.get(columns.name or "", "")))
    corners = [] if is_empty or columns.layout == "point" else _corners(cells, columns.layout)
    if len(size) == 2 and not _is_size_of(corners, size):
        intake.state_size(image, *size)
    if is_empty:
        return
    if attributes.has_value(angle := row.get(columns.angle)) and number(angle) % 360:
        raise BadInput(
            f"{columns.angle} is {angle}, which may be degrees or radians. Give turned boxes in "
            "the dota format, or remove the column if these are the upright boxes around them."
        )
    used = (columns.image, columns.name or "", *columns.box, *columns.size)
    more = attributes.from_fields(row, used)
    if not corners:
        intake.boxless(image, name, "point")
    elif name or columns.name != "label_name":  # makesense exports boxes with no class too.
        intake.box(image, name, corners, where, **more)
    else:
        intake.unnamed(image, corners, where)


def _corners(cells: list[str], layout: str) -> list[float]:
    x, y, third, fourth = values = list(map(number, cells))
    if layout == "centre":
        x, y = x - third / 2, y - fourth / 2
    return values if layout == "corners" else [x, y, x + third, y + fourth]


def _is_size_of(corners: list[float], size: list[str | None]) -> bool:
    """Whether the columns `width` and `height` hold the box's size, and not the image's."""
    if not (corners and all(size) and any(corners[:2])):
        return False
    x1, y1, x2, y2 = corners
    # A box that nearly fills its image is not mistaken: its far corner is within that size.
    width, height = map(number, size)
    fits = abs(width - (x2 - x1)) <= 1 and abs(height - (y2 - y1)) <= 1
    return fits and (x2 > width or y2 > height)


def _recognise_others(survey: Survey) -> list[Path]:
    if any(survey.sample(".csv", own) for own in (BOX_HEADER, VOTT_HEADER)):
        return []
    is_named = sample_tables(survey, _TENSORFLOW) or sample_tables(survey, _MAKESENSE)
    return [] if is_named else sample_tables(survey, _ANY)


def _format(pattern: str) -> Format:
    return Format(
        recognise=partial(sample_tables, pattern=pattern),
        read=partial(read, pattern=pattern),
        secondary=True,
    )


TENSORFLOW = _format(_TENSORFLOW)
MAKESENSE = _format(_MAKESENSE)
BOX_CSV = Format(recognise=_recognise_others, read=read, secondary=True)
