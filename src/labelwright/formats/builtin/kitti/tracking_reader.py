"""Read `label_02` files, and the detection files of AB3DMOT and PointRCNN."""

from collections import defaultdict
from pathlib import Path

import numpy as np
import polars as pl

from labelwright.core.boxes import CORNERS
from labelwright.core.errors import LabelwrightError, listed
from labelwright.formats.builtin.kitti.lines import (
    DETECTIONS,
    LABELS,
    SOLID,
    UNOBSERVED,
    parse,
    word,
)
from labelwright.formats.builtin.kitti.sensors import Sensors, folder_beside
from labelwright.formats.common.tracks import examined_frames
from labelwright.formats.intake import Intake
from labelwright.formats.naming import CLASS_LISTS, marks_ignore
from labelwright.formats.survey import Survey

RATE = 10.0
_TYPES = ("Pedestrian", "Car", "Cyclist")


def recognise(survey: Survey) -> list[Path]:
    """Some drives' label files or detection files."""
    return (
        survey.sample(".txt", LABELS)
        or survey.sample(".txt", DETECTIONS)
        or survey.in_folder("label_02", ".txt")
    )


def read(intake: Intake) -> None:
    """Read each drive as a sequence. Its classes may be spread over several files."""
    survey = intake.survey
    if not intake.finder.told and (frames := folder_beside(survey.root, "image_02")).is_dir():
        intake.finder.places = [frames]
    listed_classes = intake.class_list()
    tables = {}
    for file in _files(intake):
        with intake.reading(file):
            tables[file] = _named(
                parse(file), listed_classes or intake.given_classes, listed_classes
            )
    covered = _covered(tables, listed_classes)
    intake.declare(listed_classes or sorted(set().union(*covered.values())))
    drives = defaultdict(list)
    for file in tables:
        drives[file.stem].append(file)
    for drive, files in drives.items():
        _refuse_rivals(files, covered)
        examined = set().union(*(covered[file] for file in files))
        _read_drive(intake, drive, {file: tables[file] for file in files}, examined)


def _files(intake: Intake) -> list[Path]:
    """A folder with both kinds stands for its labels, unless detections were asked for."""
    survey = intake.survey
    if not survey.is_folder:
        return [survey.path]
    in_label_02 = survey.in_folder("label_02", ".txt")
    kinds = [in_label_02 + survey.matching(".txt", LABELS), survey.matching(".txt", DETECTIONS)]
    found = [{file.parent for file in files} for files in kinds if files]
    if not found:
        return [file for file in survey.files(".txt") if file.stem.isdecimal()]
    chosen = found.pop(-1 if intake.detections else 0)
    if found and (others := sorted(found[0] - chosen)):
        intake.notes.append(
            f"These folders were not read: {listed(others, 4)}. Add each by its own path."
        )
    # A drive's file is one however empty or broken it is, so long as it lies among the others.
    sound = {file for files in kinds for file in files}
    stems = {file.stem for file in sound}
    return [
        file
        for file in survey.files(".txt")
        if file.name not in CLASS_LISTS
        and (file.parent in chosen or (file.parent.name in _TYPES and file.stat().st_size == 0))
        and (file.stem in stems or file.stem.isdecimal())
    ]


def _named(rows: pl.DataFrame, spellings: list[str], numbered: list[str]) -> pl.DataFrame:
    """Add each row's `class`. Detection files number their classes from 1."""
    kind = pl.col("type")
    if rows["track"].is_not_null().any():
        return rows.with_columns(kind.replace({word(n): n for n in spellings}).alias("class"))
    names = dict(enumerate(numbered or _TYPES, 1))
    name = kind.cast(pl.Float64, strict=False).replace_strict(
        {float(code): name for code, name in names.items()}, default=None, return_dtype=pl.String
    )
    choices = listed(f"{code} ({name})" for code, name in names.items())
    unknown = pl.format(
        "the type {} is not one of {}, and no classes.txt names it", kind, pl.lit(choices)
    )
    fault = pl.coalesce("fault", pl.when(name.is_null()).then(unknown))
    return rows.with_columns(name.alias("class"), fault=fault)


def _covered(tables: dict[Path, pl.DataFrame], declared: list[str]) -> dict[Path, set[str]]:
    """A file was searched for every class that its folder has, as in `Car/0001.txt`."""
    folders: dict[Path, set[str]] = defaultdict(set)
    for file, rows in tables.items():
        names = rows.filter(pl.col("fault").is_null())["class"].unique()
        folders[file.parent].update(name for name in names if not marks_ignore(name))
        folders[file.parent].update({file.parent.name} & set(declared or _TYPES))
    if declared and len({file.stem for file in tables}) == len(tables):
        by_class = {folder for folder in folders if folder.name in declared}
        return {f: folders[f.parent] if f.parent in by_class else set(declared) for f in tables}
    return {file: folders[file.parent] for file in tables}


def _refuse_rivals(files: list[Path], covered: dict[Path, set[str]]) -> None:
    for at, file in enumerate(files):
        if rival := next((other for other in files[:at] if covered[other] & covered[file]), None):
            raise LabelwrightError(
                f"{rival} and {file} label the same classes on a drive of the same name. "
                "Add one folder at a time."
            )


def _read_drive(
    intake: Intake, drive: str, tables: dict[Path, pl.DataFrame], examined: set[str]
) -> None:
    sound = pl.col("fault").is_null()
    rows = pl.concat(table.filter(sound) for table in tables.values())
    frames, first = examined_frames(rows["frame"].to_numpy().astype(np.int64)), len(intake.entries)
    file = next(iter(tables))
    for frame in frames.tolist():
        name = f"{drive}/{frame:06d}"
        intake.picture(
            name,
            file,
            sequence=drive,
            frame=frame,
            group=drive,
            split=intake.split_of(file),
            examined=examined,
        )
    intake.rates[drive] = RATE
    intake.count("Files with no box, whose frames are unknown", not rows.height)
    for source, table in tables.items():
        # A line whose frame can't be read most likely belongs with the line above it.
        faults = table.with_columns(pl.col("frame").forward_fill().backward_fill()).filter(~sound)
        faults = faults["line", "frame", "class", "fault"]
        for line, frame, name, fault in faults.iter_rows():
            at = np.flatnonzero(frames == frame)
            image = first + int(at[0]) if len(at) else None
            intake.fault(source, f"line {line}", f"{fault}. Correct it.", image, name)

    solid = pl.min_horizontal("h", "w", "l") > 0
    tracked = pl.col("track") >= 0
    boxes = rows.select(
        "class",
        *CORNERS,
        pl.when(tracked).then("track").cast(pl.Int32),
        score=pl.when(~pl.col("class").str.to_lowercase().eq("dontcare")).then("score"),
        box3d=pl.when(solid).then(pl.concat_list(SOLID)),
        # People use this level of occlusion for "can't tell", so it is read only from machines.
        observed=pl.when(tracked & pl.col("score").is_not_null() & (pl.col("score") != 1)).then(
            pl.col("occluded") != UNOBSERVED
        ),
        where=pl.format("line {}", "line"),
        overhangs=True,
    )
    images = first + np.searchsorted(frames, rows["frame"].to_numpy())
    intake.box_columns({**boxes.to_dict(), "image": images})
    calib = Sensors.of(intake.survey.path, drive, {}).calib
    if rows.select((solid & pl.col("score").is_not_null()).any()).item() and not calib.is_file():
        intake.notes.append(f"{calib} is missing, so `label` will need --calib for {drive}.")
