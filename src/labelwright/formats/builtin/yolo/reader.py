"""Read YOLO label files: boxes, predictions, poses, polygons and oriented boxes."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import polars as pl

from labelwright.core import keypoints
from labelwright.core.boxes import CORNERS
from labelwright.core.errors import LabelwrightError
from labelwright.formats.builtin.yolo import config as yolo_config
from labelwright.formats.builtin.yolo import lines as yolo_lines
from labelwright.formats.builtin.yolo.config import ClassList, Config
from labelwright.formats.builtin.yolo.lines import COUNT, VALUES, Layout
from labelwright.formats.common.per_image import label_files
from labelwright.formats.intake import Intake
from labelwright.formats.intake.finder import beside_labels
from labelwright.formats.parsing import NUMBER, read_text
from labelwright.formats.survey import Survey

_FRACTION = r"(?:-?[01]?\.\d+|[01]|\d\.?\d*[eE]-\d+)"
# A keypoint's visibility may be 2, and a track's id any whole number.
_MORE = rf"(?:[ \t]+(?:{_FRACTION}|\d+(?:\.0*)?)(?!\S))*+"
_LINE = rf"(?m)\A(?s:.{{0,200}}?)^[ \t]*\d+(?:\.0*)?(?:[ \t]+{_FRACTION}){{4}}{_MORE}[ \t\r]*$"
_CHUNK = 20_000
_TASKS = {"yolo-seg": "segment", "yolo-obb": "obb", "yolo-pose": "pose"}


def recognise(survey: Survey) -> list[Path]:
    """A data.yaml, or else some YOLO label files."""
    if survey.in_folder("labelTxt", ".txt"):
        return []
    configs = yolo_config.config_files(survey)
    # Beside a class list, even files that are all empty or all faulty are labels.
    in_labels = [
        file
        for file in survey.sample(".txt", rf"\A\s*(?:\Z|\d+(?:[ \t]+{NUMBER}){{4}}\s)")
        if "labels" in file.parts[len(survey.root.parts) - 1 :]
        or (file.parent / "classes.txt").exists()
    ]
    return configs or survey.sample(".txt", _LINE) or in_labels


def read(intake: Intake) -> None:
    """Read each label file with its nearest class list. An image without one is unlabelled."""
    survey = intake.survey
    is_config = survey.path.suffix.lower() in (".yaml", ".yml", ".data", ".names")
    config = yolo_config.load(intake)
    files = Survey(survey.root).files(".txt") if is_config else survey.files(".txt")
    if is_config or config.source in {file.name for file in yolo_config.config_files(survey)}:
        for folder in config.image_folders:
            labels = beside_labels(folder, "images", "labels")
            if not folder.is_relative_to(survey.root) and labels.is_dir():
                intake.finder.look_in(folder)
                files += Survey(labels).files(".txt")
        intake.include_unlabelled(config.image_folders)
    else:
        intake.include_unlabelled()
    files = [file for file in dict.fromkeys(files) if file not in intake.split_lists]
    files = label_files(intake, files, rf"\A\s*{NUMBER}[\s,]")
    by_list: dict[ClassList, list[Path]] = defaultdict(list)
    lists = yolo_config.class_lists(intake, config, dict.fromkeys(file.parent for file in files))
    for file in files:
        by_list[lists[file.parent]].append(file)
    layout, used = None, set[int]()
    for classes, own in by_list.items():
        intake.declare(classes.names.values())
        for start in range(0, len(own), _CHUNK):
            lines = _lines(intake, config, own[start : start + _CHUNK])
            if yolo_lines.has_score_first(lines):
                lines = yolo_lines.with_score_last(lines)
                intake.count("Lines read as `class score x y width height`", lines.height)
            layout = layout or _layout(intake, config, lines)
            lines = _sound_lines(intake, classes, yolo_lines.parts(lines, layout or Layout()))
            _add_boxes(intake, _with_keypoints(intake, config, lines, layout), layout)
            used.update(lines["number"].unique())
    if not any(classes.names for classes in by_list):
        intake.declare(map(str, sorted(used)))
        intake.notes.append(
            f"{survey.path} has no class list, so classes are named by their numbers. "
            "Add a classes.txt, or name them with --covers."
        )


def _lines(intake: Intake, config: Config, files: list[Path]) -> pl.DataFrame:
    """Add an image for each file, and return the lines that hold anything."""
    images, texts = [], []
    for file in files:
        split = config.split_of(file) or intake.split_of(file)
        image = intake.picture(file.stem, file, split=split, fractions=True)
        with intake.reading(file, image=image):
            texts.append(read_text(file))
            images.append(image)
    return (
        pl.DataFrame({"image": images, "text": texts}, {"image": pl.Int32, "text": pl.String})
        .with_columns(pl.col("text").str.split("\n"))
        .with_columns(line=pl.int_ranges(1, pl.col("text").list.len() + 1))
        .explode("text", "line")
        .with_columns(pl.col("text").str.replace(r"#.*", "").str.strip_chars())
        .filter(pl.col("text") != "")
        .with_columns(
            values=pl.col("text").str.extract_all(r"\S+").cast(pl.List(pl.Float64), strict=False),
            where=pl.format("line {}", "line"),
        )
    )


def _layout(intake: Intake, config: Config, lines: pl.DataFrame) -> Layout | None:
    # Ultralytics needs `kpt_shape` in the data.yaml of a pose dataset.
    task = _TASKS.get(intake.format, config.task)
    expected = task in ("segment", "obb") or (bool(config.names) and task != "pose")
    try:
        layout = yolo_lines.layout_of(lines, config.keypoint_values, polygons_expected=expected)
    except yolo_lines.PoseOrPolygon as error:
        file = intake.entries[lines.filter(COUNT > 6)["image"][0]].file
        raise LabelwrightError(f"{file}: {error}") from error
    if layout and config.keypoint_values:
        return replace(layout, values_each=config.values_each)
    if layout and layout.polygons and task != "segment":
        oriented = task == "obb" or yolo_lines.are_oriented(yolo_lines.parts(lines, layout))
        if oriented and task != "obb":
            intake.notes.append(
                "Lines of four corners are read as oriented boxes. If they are masks, add "
                "--format yolo-seg."
            )
        return replace(layout, oriented=oriented)
    return layout


def _sound_lines(intake: Intake, classes: ClassList, lines: pl.DataFrame) -> pl.DataFrame:
    names, first = classes.names, VALUES.list.first()
    number = pl.when((first >= 0) & (first % 1 == 0)).then(first.cast(pl.Int64, strict=False))
    name = number.cast(pl.String)
    if names:
        name = number.replace_strict(names, default=None, return_dtype=pl.String)
    lines = lines.with_columns(name.alias("class"), number=number)
    sound = pl.col("shaped") & pl.col("class").is_not_null()
    for row in lines.filter(~sound).iter_rows(named=True):
        message = f"expected `class x y width height`, found {row['text'][:60]!r}. Correct it."
        if row["shaped"] and names:
            message = (
                f"class {row['text'].split()[0]} is not in {classes.source}, which lists "
                f"{min(names)} to {max(names)}. Add it there, or correct the line."
            )
        file = intake.entries[row["image"]].file
        intake.fault(file, row["where"], message, row["image"], row["class"])
    return lines.filter(sound)


def _with_keypoints(
    intake: Intake, config: Config, lines: pl.DataFrame, layout: Layout | None
) -> pl.DataFrame:
    if not (layout and layout.keypoint_values):
        return lines.with_columns(keypoints=pl.lit(None, pl.String))
    each, texts = layout.values_each, []
    for values, is_pose in lines["values", "has_keypoints"].iter_rows():
        texts.append(keypoints.from_flat(values[5:], each) if is_pose else None)
    lines = lines.with_columns(keypoints=pl.Series(texts, dtype=pl.String))
    for number, name in lines.drop_nulls("keypoints")["number", "class"].unique().iter_rows():
        intake.describe(name, config.details(number, name, layout.keypoint_values // each))
    return lines


def _add_boxes(intake: Intake, lines: pl.DataFrame, layout: Layout | None) -> None:
    x, y, width, height = (VALUES.list.get(index) for index in range(1, 5))
    boxes = lines.with_columns(
        x1=x - width / 2,
        y1=y - height / 2,
        x2=x + width / 2,
        y2=y + height / 2,
        mask=pl.lit(None, pl.String),
        obb=pl.lit(None, pl.List(pl.Float64)),
        overhangs=False,
    )
    intake.count(
        "Boxes read without the whole number that ends their line, such as a track id",
        int(lines["has_id"].sum()),
    )
    if lines["is_polygon"].any():
        boxes = _with_polygons(boxes, bool(layout and layout.oriented))
    columns = (
        "image",
        "class",
        *CORNERS,
        "score",
        "mask",
        "obb",
        "keypoints",
        "overhangs",
        "where",
    )
    intake.box_columns(boxes.select(columns).to_dict())


def _with_polygons(boxes: pl.DataFrame, oriented: bool) -> pl.DataFrame:
    points, has_four = VALUES.list.slice(1), pl.col("is_polygon") & (COUNT == 9)
    xs, ys = points.list.gather_every(2), points.list.gather_every(2, offset=1)
    columns = {
        "x1": xs.list.min(),
        "y1": ys.list.min(),
        "x2": xs.list.max(),
        "y2": ys.list.max(),
        "mask": pl.when(~(has_four & oriented)).then(
            "[[" + points.cast(pl.List(pl.String)).list.join(",") + "]]"
        ),
        "obb": pl.when(has_four & oriented).then(points),
    }
    return boxes.with_columns(
        *(
            pl.when("is_polygon").then(new).otherwise(key).alias(key)
            for key, new in columns.items()
        ),
        # A turned box's corner may stick out, but values in pixels are still a fault.
        overhangs=has_four & (points.list.max() < 1.5) & (points.list.min() > -0.5),
    )
