"""Hugging Face's image folder: each split's images, beside a table of their `objects`."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import polars as pl
from polars.exceptions import PanicException, PolarsError

from labelwright.core.boxes import CORNERS
from labelwright.core.errors import one_line
from labelwright.formats import huggingface as hub
from labelwright.formats.export import Export
from labelwright.formats.intake import Intake
from labelwright.formats.parsing import BadInput, number
from labelwright.formats.registry import Format
from labelwright.formats.survey import Survey
from labelwright.formats.tables.sizes import check_parquet


def recognise(survey: Survey) -> list[Path]:
    """Each `metadata.parquet` that has a column of objects."""
    found = []
    for file in (file for file in survey.files(".parquet") if file.name == hub.METADATA):
        with suppress(PolarsError, PanicException, OSError):
            if {hub.FILE_NAME, "objects"} <= set(
                pl.scan_parquet(file, glob=False).collect_schema()
            ):
                found.append(file)
    return sorted(found)


def read(intake: Intake) -> None:
    """Read each split's table. A box is x, y, width and height, in pixels."""
    for file in recognise(intake.survey):
        with intake.reading(file):
            try:
                check_parquet(file)
                records, features = pl.read_parquet(file, glob=False), hub.stored_features(file)
            except (PolarsError, PanicException) as error:
                raise BadInput(f"it is damaged ({one_line(error)}). Export again.") from error
            names = _class_names(features.get("objects")) or intake.given_classes
            intake.declare(names)
            for row, record in enumerate(records.iter_rows(named=True), 1):
                with intake.reading(file, f"row {row}"):
                    _read_image(intake, file, record, f"row {row}", list(names))


def _class_names(feature: hub.Feature) -> list[str]:
    """The names in the one class label of a feature, however that is nested."""
    if isinstance(feature, dict) and feature.get("_type") == "ClassLabel":
        return list(feature["names"])
    inner = feature.values() if isinstance(feature, dict) else feature
    found = map(_class_names, inner) if isinstance(feature, dict | list) else ()
    return next(filter(None, found), [])


def _read_image(
    intake: Intake, file: Path, record: dict[str, Any], where: str, names: list[str]
) -> None:
    name, objects = record[hub.FILE_NAME] or record.get("name", ""), record["objects"]
    examined = None if objects else ()
    image = intake.picture(name, file, where, split=intake.split_of(file), examined=examined)
    intake.state_size(image, record.get("width"), record.get("height"))
    boxes = zip(objects["category"], objects["bbox"], strict=True) if objects else ()
    for category, box in boxes:
        with intake.reading(file, where, image):
            if not (isinstance(category, str) or 0 <= category < len(names)):
                raise BadInput(f"the category {category} has no name. Give the classes' names.")
            x, y, width, height = map(number, box)
            label = category if isinstance(category, str) else names[category]
            intake.box(image, label, (x, y, x + width, y + height), where)


def write(export: Export) -> None:
    """Write the images and a table for each split, with the columns that DETR's recipes read."""
    folder = pl.col("split").fill_null("train").replace(hub.SPLIT_FOLDERS)
    export.copy_pictures(folder)
    x1, y1, x2, y2 = (pl.col(corner).cast(pl.Float64) for corner in CORNERS)
    numbers = {name: place for place, name in enumerate(export.classes)}
    boxes = export.boxes.select(
        image_id=pl.col("image").cast(pl.Int64),
        id=pl.int_range(pl.len()),
        area=(x2 - x1) * (y2 - y1),
        bbox=pl.concat_list(x1, y1, x2 - x1, y2 - y1),
        category=pl.col("class").replace_strict(numbers, return_dtype=pl.Int64),
    )
    parts = pl.col("id", "area", "bbox", "category")
    # A file that is named and not there would fail the whole split.
    is_there = pl.col("path").is_not_null() | (not export.with_images)
    images = (
        export.images.select(
            pl.when(is_there).then("file").alias(hub.FILE_NAME),
            image_id=pl.int_range(pl.len()),
            name="file",
            width="width",
            height="height",
            folder=folder,
        )
        .join(boxes.group_by("image_id").agg(parts), "image_id", "left", maintain_order="left")
        .with_columns(objects=pl.struct(parts.fill_null([])))
        .drop("id", "area", "bbox", "category")
    )
    objects = {
        "id": [hub.value("int64")],
        "area": [hub.value("float64")],
        "bbox": [[hub.value("float64")]],
        "category": [hub.class_label(export.classes)],
    }
    for (name,), own in images.partition_by("folder", as_dict=True, include_key=False).items():
        hub.write_split(own, export.out / str(name) / hub.METADATA, {"objects": objects})


HUGGINGFACE = Format(recognise=recognise, read=read, write=write)
