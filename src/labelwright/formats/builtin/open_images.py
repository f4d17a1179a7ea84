"""Open Images: tables of boxes, masks and whole-image labels, and a table of class names."""

import csv
from collections import Counter, defaultdict
from pathlib import Path

from labelwright.formats.common import attributes, mask_files
from labelwright.formats.common.csv_tables import header, rows_by_image
from labelwright.formats.intake import PASSED_OVER, Intake
from labelwright.formats.parsing import is_set, number, read_lines, read_rows
from labelwright.formats.registry import Format
from labelwright.formats.survey import Survey

_BOX_COLUMNS = ("ImageID", "LabelName", "XMin", "YMin", "XMax", "YMax")
_OPTIONAL_COLUMNS = ("IsGroupOf", "Confidence", "Source")
_MASK_COLUMNS = ("ImageID", "LabelName", "MaskPath")
BOX_HEADER = header(_BOX_COLUMNS)
_MASK_HEADER = header(_MASK_COLUMNS)
_EITHER = ("ImageID", "LabelName", "(?:XMin|MaskPath)")
_OWN_IDS = ("/m/", "/g/")


def recognise(survey: Survey) -> list[Path]:
    """Some tables of boxes, or of masks where there are no boxes."""
    return survey.sample(".csv", BOX_HEADER) or survey.sample(".csv", _MASK_HEADER)


def read(intake: Intake) -> None:
    """Read the boxes, and what the tables beside them add."""
    files = intake.label_files(".csv", header(_EITHER))
    mask_tables = [file for file in files if "segmentation" in file.name]
    names, images = _class_names(intake, files), dict[str, int]()
    verified: dict[int, set[str]] = defaultdict(set)
    for file in (file for file in files if file not in mask_tables):
        with intake.reading(file):
            rows = rows_by_image(intake, file, _BOX_COLUMNS, _OPTIONAL_COLUMNS, fractions=True)
            for image, where, row in rows:
                label = row.get("LabelName", "")
                name, images[row["ImageID"]] = names.get(label, label), image
                with intake.reading(file, where, image, name):
                    _read_box(intake, image, name, row, where)
                if label.startswith(_OWN_IDS):
                    verified[image].add(name)
    for file in mask_tables:
        with intake.reading(file):
            _read_masks(intake, file, names, images)
    boxed = {name for classes in verified.values() for name in classes}
    for file in _beside(intake, files, "*human-imagelabels*.csv"):
        with intake.reading(file):
            for _, row in read_rows(file, ("ImageID", "LabelName", "Confidence")):
                name, found = names.get(row["LabelName"], row["LabelName"]), row["ImageID"]
                if not number(row["Confidence"]) and name in boxed and found in images:
                    verified[images[found]].add(name)
                else:
                    intake.count("Whole-image labels, left out")
    lists = _beside(intake, files, "*-images-with-rotation.csv") if intake.survey.is_folder else []
    for file in lists:
        with intake.reading(file):
            _add_unlabelled(intake, file, images)
    side_tables = intake.opened.intersection(intake.survey.files(".csv")).difference(files)
    intake.findings.counts -= Counter({PASSED_OVER: len(side_tables)})
    # Other tools export every box this way, but Open Images itself boxed only verified classes.
    for image, classes in verified.items():
        intake.entries[image].examined = classes
    intake.count("Open Images images, on which a class with no box is unknown", len(verified))
    if unnamed := sum(name.startswith(_OWN_IDS) for name in boxed):
        intake.notes.append(
            f"Classes that keep their id, as no class-descriptions file names them: {unnamed}."
        )


def _beside(intake: Intake, files: list[Path], pattern: str) -> list[Path]:
    """Files beside the tables or above them, or in FiftyOne's sibling folder `metadata`."""
    folders = [intake.survey.root]
    for folder in dict.fromkeys(file.parent for file in files):
        folders += [folder, folder.parent / "metadata", folder.parent]
    return [file for folder in dict.fromkeys(folders) for file in sorted(folder.glob(pattern))]


def _class_names(intake: Intake, files: list[Path]) -> dict[str, str]:
    names: dict[str, str] = {}
    for pattern in ("*class-descriptions*.csv", "classes.csv"):
        for file in _beside(intake, files, pattern):
            with intake.reading(file):
                for _, line in read_lines(file):
                    mark = next((mark for mark in line if mark in ",;\t"), ",")
                    label, *name = next(csv.reader([line], delimiter=mark))
                    if label.startswith(_OWN_IDS) and any(name):
                        names.setdefault(label, mark.join(filter(None, name)).strip())
    return names


def _add_unlabelled(intake: Intake, file: Path, images: dict[str, int]) -> None:
    """The listed images that are at hand and have no box. Open Images lists millions of others."""
    for where, row in read_rows(file, ("ImageID",)):
        if row["ImageID"] not in images and intake.finder.has_stem(row["ImageID"]):
            split = intake.split_of(file, named=True)
            images[row["ImageID"]] = intake.picture(
                row["ImageID"], file, where, split=split, examined=()
            )
            intake.count("Listed images with no box, which are unlabelled")


def _read_box(intake: Intake, image: int, name: str, row: dict[str, str], where: str) -> None:
    clicks = [column for column in row if column.startswith("XClick")]
    more = attributes.from_fields(row, (*_BOX_COLUMNS, "IsGroupOf", "Source", *clicks))
    # A person's box has a confidence of 1.
    if more.get("score") == 1 and "Confidence" in row:
        del more["score"]
    corners = [row[column] for column in _BOX_COLUMNS[2:]]
    intake.box(image, name, corners, where, ignore=is_set(row.get("IsGroupOf")), **more)


def _read_masks(intake: Intake, file: Path, names: dict[str, str], images: dict[str, int]) -> None:
    """A mask with no box is an object of its own. CVAT writes turned boxes and polygons so."""
    folder = file.parent.parent / "masks" / file.name.partition("-annotations")[0]
    for where, row in read_rows(file, _MASK_COLUMNS):
        if row.get("BoxXMin"):
            intake.count("Boxes read without their mask")
            continue
        if (stem := row["ImageID"]) not in images:
            split = intake.split_of(file, named=True)
            images[stem] = intake.picture(stem, file, where, split=split, fractions=True)
        name, mask = names.get(row["LabelName"], row["LabelName"]), Path(row["MaskPath"]).name
        with intake.reading(file, where, images[stem], name):
            mask_files.add_object(intake, images[stem], name, folder / mask, where)


OPEN_IMAGES = Format(recognise=recognise, read=read)
