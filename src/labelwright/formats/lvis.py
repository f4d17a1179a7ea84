"""LVIS's lists of the classes that are absent or partial on an image, for COCO and TFRecord."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from labelwright.core.arrays import Bools
from labelwright.core.columns import by_image, in_runs, lists_of
from labelwright.core.labels import REJECTED


def boxed_classes(
    boxes: pl.DataFrame, image_count: int, classes: Sequence[str]
) -> Iterator[list[str]]:
    """The classes that have a box on each image. `boxes` are in the order of their images."""
    for rows, own in in_runs(boxes, image_count):
        yield from lists_of(_boxed(own, rows, classes), classes, pl.String()).to_list()


def class_lists(
    images: pl.DataFrame, boxes: pl.DataFrame, rows: range, ids: dict[str, int]
) -> pl.DataFrame:
    """LVIS's lists for these `rows` of `images`, given their boxes and each class's id."""
    classes, numbers = list(ids), list(ids.values())
    listed = images.slice(rows.start, len(rows)).with_row_index("image", rows.start)
    unknown, partial = (
        _marked(listed.select("image", column).explode(column), column, rows, classes)
        for column in ("unknown", "partial")
    )
    present = _boxed(boxes, rows, classes)
    flags = {
        "neg_category_ids": ~(present | unknown | partial),
        # A box alone would claim that its class was examined in full.
        "not_exhaustive_category_ids": (present & unknown) | partial,
    }
    return pl.DataFrame({key: lists_of(on, numbers, pl.Int64()) for key, on in flags.items()})


def for_each_class(boxes: pl.DataFrame, classes: Sequence[str]) -> pl.DataFrame:
    """The boxes, with a region that holds for every class repeated for each of them."""
    every = pl.col("class").is_null()
    boxes = boxes.with_columns(all_classes=every)
    if not boxes["all_classes"].any():
        return boxes
    names = pl.DataFrame({"class": classes}, {"class": pl.String})
    repeated = boxes.filter(every).drop("class").join(names, how="cross").select(boxes.columns)
    return by_image(pl.concat([boxes.filter(~every), repeated]))


def _boxed(boxes: pl.DataFrame, rows: range, classes: Sequence[str]) -> Bools:
    """A rejected box is no sign that its class is there."""
    real = boxes.select("image", "class", "state").filter(pl.col("state").ne_missing(REJECTED))
    return _marked(real, "class", rows, classes)


def _marked(marks: pl.DataFrame, column: str, rows: range, classes: Sequence[str]) -> Bools:
    """Which classes `column` names for each `image`. -> (rows, classes)."""
    number = pl.col(column).cast(pl.Enum(classes), strict=False).to_physical()
    marks = marks.select("image", number).drop_nulls()
    flags = np.zeros((len(rows), len(classes)), bool)
    flags[marks["image"].to_numpy() - rows.start, marks[column].to_numpy()] = True
    return flags
