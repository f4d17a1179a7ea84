"""Read MOTChallenge sequences: true tracks, detections, or a tracker's results."""

import math
import re
from collections.abc import Mapping, Sequence
from configparser import ConfigParser, Error
from pathlib import Path

import numpy as np
import polars as pl

from labelwright.core.arrays import Ints
from labelwright.core.errors import LabelwrightError, listed
from labelwright.formats.builtin.mot import files, lines
from labelwright.formats.common.tracks import examined_frames
from labelwright.formats.intake import Intake
from labelwright.formats.parsing import BadInput, number, read_text, whole_number
from labelwright.formats.survey import glimpse

ONLY_CLASS = "pedestrian"
"""Of a file with no class list."""
UNLABELLED = "unlabelledFrames"
"""A key of seqinfo.ini, such as `2-4,7`: without it, a frame with no line is an empty one."""

_MOST_FRAMES = 20_000_000


def read(intake: Intake) -> None:
    """Read one file of each sequence, with its `seqinfo.ini` and class list."""
    sequences, tables = files.sequences(intake), {}
    for file in sequences:
        with intake.reading(file):
            rows = lines.parse(file).with_columns(category=lines.class_number())
            tables[file] = rows.with_columns(scored=_is_scored(rows, file, intake.detections))
    unlisted, silent = _unlisted_classes(intake, list(tables.values())), []
    for file, rows in tables.items():
        before = len(intake.entries)
        with intake.reading(file):
            _read_sequence(intake, file, sequences[file], rows, unlisted)
            silent += [file] * (len(intake.entries) == before and rows.is_empty())
    if silent:
        message = (
            f"{listed(silent, 4)}: the file is empty, so its frames are unknown. To say that the "
            "clip has no objects, give it a seqinfo.ini with a seqLength."
        )
        if len(silent) == len(sequences):
            raise LabelwrightError(message)
        intake.notes.append(message)


def _is_scored(rows: pl.DataFrame, file: Path, by_machine: bool) -> bool:
    """In the truth the seventh value is a flag, and anywhere else a score."""
    kind, is_flag = files.kind_of(file), rows["confidence"].is_in([-1.0, 0.0, 1.0]).all()
    if kind == "gt":
        return by_machine and not is_flag
    # MOT20's detections score 0 or 1.
    return kind == "det" or not is_flag or (by_machine and (rows["id"] == -1).all())


def _unlisted_classes(intake: Intake, tables: Sequence[pl.DataFrame]) -> dict[int, str]:
    """What class numbers stand for with no class list; any other marks a distractor."""
    given = intake.given_classes
    numbers = sorted({n for rows in tables for n in rows["category"].drop_nulls().unique()}) or [1]
    # MOT's other classes, such as riders and reflections, only excuse a pedestrian detection.
    as_mot = numbers[0] == 1 and len(given) < 2 and not any(t["scored"].any() for t in tables)
    if len(numbers) > 1 and not as_mot:
        return {number: f"class_{number}" for number in numbers}
    return {numbers[0]: given[0] if len(given) == 1 else ONLY_CLASS}


def _read_sequence(
    intake: Intake, file: Path, names: Sequence[str], rows: pl.DataFrame, unlisted: dict[int, str]
) -> None:
    sequence, stated = "-".join(names), _stated(files.home_of(file) / "seqinfo.ini")
    class_list = intake.class_list(file.parent)
    numbered = dict(enumerate(class_list, 1)) or unlisted
    classes = list(numbered.values())
    intake.declare(classes)
    if 0 < (rate := number(stated.get("frameRate") or 0)) < math.inf:
        intake.rates[sequence] = rate

    rows = _with_classes(rows, numbered, bool(class_list))
    rows = _with_visibility(intake, file, rows, bool(class_list and not stated))
    has_image = intake.finder.has_stem
    if rows["frame"].min() == 0 and has_image("000001") and not has_image("000000"):
        intake.notes.append(f"{file} counts frames from 0 and its images from 1, so 1 is added.")
        rows = rows.with_columns(pl.col("frame") + 1)
    has_frame = pl.col("frame").is_between(0, 2**31 - 2)
    frames = _frames(rows.filter(has_frame)["frame"].cast(pl.Int64).to_numpy(), stated)
    first, split, folder = len(intake.entries), intake.split_of(file), "/".join(names)
    for frame in frames.tolist():
        known = {"sequence": sequence, "frame": frame, "group": sequence, "split": split}
        image = intake.picture(f"{folder}/{frame:06d}", file, examined=classes, **known)
        intake.state_size(image, stated.get("imWidth"), stated.get("imHeight"))
    places = np.searchsorted(frames, rows["frame"].fill_null(0).to_numpy())
    rows = rows.with_columns(image=pl.when(has_frame).then(pl.Series(first + places)))
    for line, fault, image in rows.drop_nulls("fault")["line", "fault", "image"].iter_rows():
        intake.fault(file, f"line {line}", fault, image)
    intake.box_columns(_boxes(rows.filter(pl.col("fault").is_null())).to_dict())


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
    examined = np.ones(length, bool) if 0 in frames[:1] else np.arange(length + 1) > 0
    for span in filter(None, stated.get(UNLABELLED, "").split(",")):
        low, _, high = span.partition("-")
        examined[whole_number(low) : whole_number(high or low) + 1] = False
    return np.union1d(np.flatnonzero(examined), boxed)


def _with_classes(rows: pl.DataFrame, numbered: dict[int, str], is_listed: bool) -> pl.DataFrame:
    """Add each row's `name`, and whether it is a `distractor`."""
    first, first_name = next(iter(numbered.items()))
    category = pl.col("category").fill_null(first)
    name = category.replace_strict(numbered, default=None, return_dtype=pl.String)
    if not is_listed:
        return rows.with_columns(name=name.fill_null(pl.lit(first_name)), distractor=name.is_null())
    message = f"class {{}} is not 1 to {len(numbered)}. Add it to labels.txt."
    unknown = pl.when(name.is_null()).then(pl.format(message, category))
    return rows.with_columns(name=name, distractor=False, fault=pl.coalesce("fault", unknown))


def _with_visibility(
    intake: Intake, file: Path, rows: pl.DataFrame, has_cvat_layout: bool
) -> pl.DataFrame:
    """Add whether each box is `hidden`: MOT's visibility is the share of the object in view.

    CVAT writes 0.0 there for any box marked occluded and 1.0 for the rest, and no seqinfo.ini.
    """
    shown = pl.when((pl.col("count") == 9) & ~pl.col("scored")).then("visibility")
    values = rows.select(shown).to_series().drop_nulls()
    is_flag = values.is_in([0.0, 1.0]).all() and (
        has_cvat_layout or bool(re.search(r"(?m),[01]\.0$", glimpse(file)))
    )
    occluded = (values == 0) if is_flag else values.is_between(0, 1, closed="none")
    intake.count("Boxes marked occluded, kept as ordinary objects", int(occluded.sum()))
    return rows.with_columns(hidden=shown.eq_missing(0) & (not is_flag))


def _boxes(rows: pl.DataFrame) -> pl.DataFrame:
    confidence, track, scored = pl.col("confidence"), pl.col("id").cast(pl.Int32), pl.col("scored")
    return rows.select(
        "image",
        pl.col("name").alias("class"),
        x1="left",
        y1="top",
        x2=pl.col("left") + pl.col("width"),
        y2=pl.col("top") + pl.col("height"),
        ignore=(confidence.eq_missing(0) | pl.col("distractor")) & ~scored,
        score=pl.when(scored).then(confidence),
        track=pl.when(track >= 0).then(track),
        observed=pl.when("hidden").then(False),
        where=pl.format("line {}", "line"),
        overhangs=pl.repeat(True, pl.len()),
    )
