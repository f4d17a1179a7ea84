"""Two Parquet tables, `images.parquet` and `boxes.parquet`, that hold all of a dataset."""

import json
from pathlib import Path

import polars as pl
from polars.exceptions import PanicException, PolarsError

from labelwright.core import geometry
from labelwright.core.dataset import BOXES, IMAGES
from labelwright.core.errors import one_line
from labelwright.core.ontology import ClassDetails
from labelwright.core.tables import conformed
from labelwright.formats.export import Export
from labelwright.formats.intake import Intake
from labelwright.formats.naming import split_in
from labelwright.formats.parsing import BadInput, within_limits
from labelwright.formats.registry import Format
from labelwright.formats.survey import Survey
from labelwright.formats.tables.sizes import check_parquet

_IMAGES, _BOXES = "images.parquet", "boxes.parquet"
_CLASSES_KEY = "labelwright.classes"


def recognise(survey: Survey) -> list[Path]:
    """Each `images.parquet` that has a `boxes.parquet` beside it."""
    folders = {file.parent for file in survey.files(".parquet") if file.name in (_IMAGES, _BOXES)}
    pairs = ((folder / _IMAGES, folder / _BOXES) for folder in sorted(folders))
    return [images for images, boxes in pairs if images.is_file() and boxes.is_file()]


def read(intake: Intake) -> None:
    """Read each pair of tables at the intake's path."""
    for file in recognise(intake.survey):
        with intake.reading(file):
            try:
                _read_tables(intake, file)
            except (PolarsError, PanicException) as error:
                message = f"it or {_BOXES} is not as exported ({one_line(error)}). Export again."
                raise BadInput(message) from error


def _read_tables(intake: Intake, file: Path) -> None:
    with within_limits():
        for table in (file, file.with_name(_BOXES)):
            check_parquet(table)
    boxes = pl.read_parquet(file.with_name(_BOXES), glob=False)
    images = pl.read_parquet(file, glob=False)
    # Most tools drop a file's metadata when they rewrite it.
    stated = json.loads(pl.read_parquet_metadata(file).get(_CLASSES_KEY, "{}"))
    classes = stated.get("names") or intake.given_classes
    classes = classes or sorted(boxes["class"].drop_nulls().unique())
    intake.declare(classes, stated.get("ids"))
    for name, declared in stated.get("details", {}).items():
        intake.describe(name, ClassDetails.model_validate(declared))
    numbers = {}
    for index, row in enumerate(images.iter_rows(named=True)):
        numbers[row["image"]] = image = intake.picture(
            row["name"],
            file,
            f"row {index}",
            split=split_in(row["split"] or ""),
            group=row["group"],
            source_path=row["source_path"],
            fractions=row["normalised"],
            examined=set(classes).difference(row["unknown"]),
            partial=row["partial"],
        )
        intake.state_size(image, row["width"], row["height"])
    boxes = conformed(boxes, BOXES).select(
        pl.col("image").replace_strict(numbers, default=None, return_dtype=pl.Int32),
        *BOXES.names()[1:],
        where=pl.format(f"row {{}} of {_BOXES}", pl.int_range(pl.len())),
    )
    for where in boxes.filter(pl.col("image").is_null())["where"]:
        intake.fault(file, where, f"its `image` is not in {_IMAGES}. Add it there.", None)
    intake.box_columns(boxes.drop_nulls("image").to_dict())


def write(export: Export) -> None:
    """Write both tables and `images/`. The classes go in the metadata of `images.parquet`."""
    export.copy_pictures(pl.lit("images"))
    images = export.images.with_columns(name="file") if export.with_images else export.images
    images = images.select(pl.int_range(pl.len(), dtype=pl.Int32).alias("image"), *IMAGES.names())
    details = {name: own for name in export.classes if (own := export.details(name).model_dump())}
    classes = json.dumps({"names": export.classes, "ids": export.class_ids, "details": details})
    images.drop("path").write_parquet(export.out / _IMAGES, metadata={_CLASSES_KEY: classes})
    export.boxes.write_parquet(export.out / _BOXES)


PARQUET = Format(
    recognise=recognise,
    read=read,
    write=write,
    keeps_unknown=True,
    keeps_ignore=True,
    keeps_weights=True,
    keeps_masks=True,
    keeps_details=True,
    keeps_columns=tuple(geometry.names()),
    units="either",
)
