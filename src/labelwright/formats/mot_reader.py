"""Read MOTChallenge sequences: true tracks, detections, or a tracker's results."""

import math
from collections.abc import Mapping
from configparser import ConfigParser, Error
from pathlib import Path

import numpy as np
import polars as pl

from labelwright.core.arrays import Ints
from labelwright.core.errors import listed
from labelwright.formats import mot_lines
from labelwright.formats.drives.lines import examined_frames
from labelwright.formats.intake import Intake
from labelwright.formats.parsing import CELL, NEXT_CELL, BadInput, number, read_text, whole_number
from labelwright.formats.survey import Survey

ONLY_CLASS = "pedestrian"
"""Of a file with no class list."""
UNLABELLED = "unlabelledFrames"
"""A key of seqinfo.ini, such as `2-4,7`: without it, a frame with no line is an empty one."""

_TITLE = r"(?:[\s,;]*[^\d\s,;][^\n]*\n){0,3}[\s,;]*"
_START = rf"\A{_TITLE}{CELL}(?:{NEXT_CELL}| +{CELL}){{5,9}}[,;\t ]*(?:\n|\Z)"
_TEN_VALUES = rf"\A\d+, ?-?\d+(?:{NEXT_CELL}){{8}}\s*(?:\n|\Z)"
_AT_MOST_TEN = r"\A[^,\n]*(?:,[^,\n]*){0,9}(?:\n|\Z)"
_FOLDERS = ("gt", "det")
_MOST_FRAMES = 20_000_000


def recognise(survey: Survey) -> list[Path]:
    results = [] if survey.is_folder else survey.sample(".txt", _TEN_VALUES)
    found = survey.sample(".txt", _START)
    found = [file for file in found if _kind(file) or file.parent.name == "gt" or file in results]
    # By its place alone, so that an empty file is read and a broken first line is named.
    short = survey.sample(".txt", _AT_MOST_TEN)
    return found or [f for f in short if f.parent.name in _FOLDERS and f.stem == f.parent.name]


def read(intake: Intake) -> None:
    for file in _files(intake):
        with intake.reading(file):
            _read_sequence(intake, file)


def _kind(file: Path) -> str | None:
    if file.name == "gt.txt":
        return "gt"
    is_named = file.stem == "det" or file.stem.startswith(("det_", "det-"))
    return "det" if is_named or file.parent.name == "det" else None


def _home(file: Path) -> Path:
    """The sequence's folder; for results, which are named after their sequence, as if it were."""
    if file.parent.name in _FOLDERS:
        return file.parent.parent
    return file.parent if _kind(file) or (file.parent / "seqinfo.ini").is_file() else file


def _files(intake: Intake) -> list[Path]:
    """One file a sequence: its detections if those were asked for, else its truth."""
    survey = intake.survey
    if not survey.is_folder:
        return [survey.path]
    homes: dict[Path, list[Path]] = {}
    for file in filter(_kind, survey.files(".txt")):
        homes.setdefault(_home(file), []).append(file)
    wanted = "det" if intake.detections else "gt"
    if not any(_kind(file) == wanted for files in homes.values() for file in files):
        wanted = "gt" if intake.detections else "det"
    chosen, others = [], []
    for files in homes.values():
        own = sorted((f for f in files if _kind(f) == wanted), key=lambda f: f.name != "det.txt")
        chosen += own[:1]
        others += [file.relative_to(survey.root) for file in (own[1:] if own else files)]
    if others:
        intake.notes.append(f"Not read; add them by their own path: {listed(others, 4)}.")
    return chosen or survey.matching(".txt", _START)


def _read_sequence(intake: Intake, file: Path) -> None:
    home = _home(file)
    sequence, stated = file.stem if home == file else home.name, _stated(home / "seqinfo.ini")
    class_list = intake.class_list(file.parent)
    given = intake.given_classes if len(intake.given_classes) == 1 else [ONLY_CLASS]
    classes = class_list or given
    intake.declare(classes)
    if 0 < (rate := number(stated.get("frameRate") or 0)) < math.inf:
        intake.rates[sequence] = rate

    rows = _with_classes(mot_lines.parse(file), classes, bool(class_list))
    has_frame = pl.col("frame").is_between(0, 2**31 - 2)
    frames = _frames(rows.filter(has_frame)["frame"].cast(pl.Int64).to_numpy(), stated)
    first, split = len(intake.entries), intake.split_of(file)
    for frame in frames.tolist():
        known = {"sequence": sequence, "frame": frame, "group": sequence, "split": split}
        image = intake.picture(f"{sequence}/{frame:06d}", file, examined=classes, **known)
        intake.state_size(image, stated.get("imWidth"), stated.get("imHeight"))
    places = np.searchsorted(frames, rows["frame"].fill_null(0).to_numpy())
    rows = rows.with_columns(image=pl.when(has_frame).then(pl.Series(first + places)))
    for line, fault, image in rows.drop_nulls("fault")["line", "fault", "image"].iter_rows():
        intake.fault(file, f"line {line}", fault, image)
    boxes = _boxes(rows.filter(pl.col("fault").is_null()), _kind(file), bool(class_list))
    intake.box_columns(boxes.to_dict())


def _stated(ini: Path) -> Mapping[str, str]:
    info = ConfigParser(interpolation=None)
    try:
        info.read_string(read_text(ini) if ini.is_file() else "")
    except Error as error:
        raise BadInput(f"{ini} is not a valid INI file. Correct it.") from error
    return info["Sequence"] if info.has_section("Sequence") else info.defaults()


def _frames(boxed: Ints, stated: Mapping[str, str]) -> Ints:
    """The frames that were examined. Lines at a steady stride mean that the rest were not."""
    frames, length = examined_frames(boxed), whole_number(stated.get("seqLength") or 0)
    if length > _MOST_FRAMES:
        raise BadInput(f"seqinfo.ini gives {length} frames, which is impossible. Correct it.")
    is_strided = len(frames) > 10 and np.gcd.reduce(np.diff(frames)) > 1
    if not length or (is_strided and UNLABELLED not in stated):
        return frames
    examined = np.arange(length + 1) > 0
    for span in filter(None, stated.get(UNLABELLED, "").split(",")):
        low, _, high = span.partition("-")
        examined[whole_number(low) : whole_number(high or low) + 1] = False
    return np.union1d(np.flatnonzero(examined), boxed)


def _with_classes(rows: pl.DataFrame, classes: list[str], is_listed: bool) -> pl.DataFrame:
    # Only the nine-column form has a class; the ten-column form has a 3D position there.
    has_class = pl.col("count").is_in([8, 9]) & (pl.col("class") != -1)
    category = pl.when(has_class).then("class").otherwise(1.0)
    numbered = {float(number): name for number, name in enumerate(classes, 1)}
    name = category.replace_strict(numbered, default=None if is_listed else classes[0])
    message = f"class {{}} is not 1 to {len(classes)}. Add it to labels.txt."
    unknown = pl.when(name.is_null()).then(
        pl.format(message, category.cast(pl.Int64, strict=False))
    )
    return rows.with_columns(category=category, name=name, fault=pl.coalesce("fault", unknown))


def _boxes(rows: pl.DataFrame, kind: str | None, is_listed: bool) -> pl.DataFrame:
    confidence, track = pl.col("confidence"), pl.col("id").cast(pl.Int32)
    # In the truth the seventh value is a flag, and anywhere else a score.
    is_scored = kind == "det" or (
        kind is None and not rows["confidence"].is_in([-1.0, 0.0, 1.0]).all()
    )
    # MOT's other classes, such as riders and reflections, only excuse a pedestrian detection.
    ignore = confidence.eq_missing(0) | ((pl.col("category") != 1) & (not is_listed))
    hidden = (pl.col("count") == 9) & (pl.col("visibility") == 0) & (not is_scored)
    return rows.select(
        "image",
        pl.col("name").alias("class"),
        x1="left",
        y1="top",
        x2=pl.col("left") + pl.col("width"),
        y2=pl.col("top") + pl.col("height"),
        ignore=ignore & (not is_scored),
        score=pl.when(is_scored).then(confidence),
        track=pl.when(track >= 0).then(track),
        observed=pl.when(hidden).then(False),
        where=pl.format("line {}", "line"),
        overhangs=pl.repeat(True, pl.len()),
    )
