"""Lay the segmenter's stored masks on the boxes that they were made for."""

from dataclasses import replace

import polars as pl

from labelwright.core.batch import Batch
from labelwright.core.boxes import CORNERS
from labelwright.core.geometry import CLEARED, MASK_BY, MASK_BY_MACHINE
from labelwright.detection.labels.track_sets import is_run


def with_machine_masks(layer: Batch, stored: pl.DataFrame) -> Batch:
    """The layer with the `stored` MACHINE_MASKS on its boxes. Only a run's own masks give way."""
    if stored.is_empty() or layer.boxes.is_empty():
        return layer
    images = layer.items.to_frame("item").with_columns(image=pl.int_range(pl.len(), dtype=pl.Int32))
    keys = ["image", *CORNERS]
    made = stored.join(images, "item").select(*keys, made="mask")
    boxes = layer.boxes.join(made, keys, "left", maintain_order="left")
    is_open = ~pl.col("ignore") & ~CLEARED & (pl.col("mask").is_null() | is_run(layer))
    found = boxes.select(pl.when(is_open).then("made")).to_series()
    return replace(layer, boxes=taking(layer.boxes, found))


def taking(boxes: pl.DataFrame, made: pl.Series) -> pl.DataFrame:
    """The boxes with each mask that is not null in `made`, marked as the machine's."""
    mark = pl.when(made.is_not_null()).then(pl.lit(MASK_BY_MACHINE)).otherwise(MASK_BY)
    return boxes.with_columns(mark.alias(MASK_BY), mask=pl.coalesce(made, "mask"))
