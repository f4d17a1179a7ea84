"""KITTI object labels: one text file an image, with a 2D and a 3D box on each line."""

import re
from itertools import islice
from pathlib import Path

import polars as pl

from labelwright.formats.builtin.kitti import tracking_reader
from labelwright.formats.builtin.kitti.lines import word
from labelwright.formats.builtin.kitti.tracking_writer import drive_stems, values
from labelwright.formats.common import attributes, mask_files
from labelwright.formats.common.per_image import each_line
from labelwright.formats.export import Export, split_folder
from labelwright.formats.intake import Intake
from labelwright.formats.naming import safe_stems
from labelwright.formats.parsing import NUMBER, BadInput, number, read_lines
from labelwright.formats.survey import Survey

_START = rf"\A\s*\S+(?: [^\W\d]\S*)*(?:[ \t]+{NUMBER}){{14,15}}[ \t\r]*(?:\n|\Z)"
_NAMED = r"(?!\s*[\d.]+\s)"  # A YOLO polygon of seven points is as long.


def recognise(survey: Survey) -> list[Path]:
    """Some KITTI object label files, found by their lines or by the folder `label_2`."""
    return survey.sample(".txt", _NAMED + _START) or survey.in_folder("label_2", ".txt")


def read(intake: Intake) -> None:
    """Read KITTI object labels, or the tracking labels of a folder that has only those."""
    if not recognise(intake.survey) and tracking_reader.recognise(intake.survey):
        tracking_reader.read(intake)
        return
    classes = intake.class_list() or intake.given_classes
    intake.declare(classes)
    names = {word(name): name for name in classes}
    for image, file, where, line in each_line(intake, _START):
        # CVAT leaves the spaces in a class name.
        first, *fields = re.split(rf"\s+(?={NUMBER}(?:\s|$))", line, maxsplit=1)
        fields = fields[0].split() if fields else []
        if " " not in first or len(fields) < 14:
            first, *fields = line.split()
        name = names.get(first, first)
        with intake.reading(file, where, image, name):
            if len(fields) not in (14, 15):
                raise BadInput(f"expected 15 or 16 values, found {len(fields) + 1}. Correct it.")
            row = [number(field) for field in fields]
            solid = row[7:14] if min(row[7:10]) > 0 else None
            more = attributes.from_fields({"truncated": row[0], "occluded": round(row[1])})
            score = next(iter(row[14:]), None)
            intake.box(image, name, row[3:7], where, score=score, box3d=solid, **more)
    _read_class_masks(intake)


def _read_class_masks(intake: Intake) -> None:
    """CVAT leaves turned boxes and polygons out of the label files, and paints them instead."""
    file = intake.survey.root / "label_colors.txt"
    if not file.is_file():
        return
    colours = {}
    with intake.reading(file):
        for _, line in read_lines(file):
            *colour, name = line.split(maxsplit=3)
            colours[tuple(map(int, colour))] = name
    for image, entry in enumerate(intake.entries):
        home = next((up for up in entry.file.parents if up.name == "label_2"), entry.file.parent)
        painted = home.with_name("semantic_rgb") / entry.file.relative_to(home).with_suffix(".png")
        mask_files.mark_painted_classes(intake, image, painted, colours)
    # The painted images are not photos that await labels.
    intake.include_unlabelled(sorted(intake.survey.root.glob("*/image_2")))


def frame_stems(images: pl.DataFrame) -> pl.Series:
    """A file stem for each image.

    Every drive has a frame 000000, so a frame's stem includes its drive: `0001_000000`.
    """
    drive = pl.col("sequence").replace(drive_stems(images["sequence"]))
    name = pl.coalesce(drive + "_" + pl.col("frame").cast(pl.String).str.zfill(6), "name")
    return pl.Series(safe_stems(images.select(name).to_series()), dtype=pl.String)


def write(export: Export) -> None:
    """Write `label_2/` and `image_2/` for each split, and `classes.txt`."""
    if export.boxes["track"].is_not_null().any():
        export.notes.append("kitti has a file a frame and no tracks; kitti-tracking keeps them.")
    stems, suffix = frame_stems(export.images), pl.col("file").str.strip_prefix(pl.col("stem"))
    export.images = export.images.with_columns(stem=stems, file=pl.lit(stems) + suffix)
    rows = values(export).iter_rows()
    export.copy_pictures(split_folder("image_2"))
    export.write_lines("classes.txt", export.classes)
    folders = export.column(split_folder("label_2"))
    for folder, (image, boxes) in zip(folders, export.each_picture(), strict=True):
        lines = []
        for box, (kind, *numbers) in zip(boxes, islice(rows, len(boxes)), strict=True):
            truncated, occluded = attributes.levels(box["attributes"])
            rest = " ".join(f"{value:.2f}" for value in numbers)
            lines.append(f"{kind} {truncated:.2f} {round(occluded)} {rest}")
        export.write_lines(f"{folder}/{image['stem']}.txt", lines)
