"""A box named only `vehicle` may be a car, so it is no background for `car`."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import polars as pl

from labelwright.core.batch import UNKNOWN, Batch, positions
from labelwright.core.ontology import Ontology
from labelwright.detection.labels.batches import Translate


def with_parent_regions(
    read: Callable[[Sequence[str], Translate], Batch],
    covers: Sequence[str],
    ontology: Ontology,
    classes: Sequence[str],
    translate: Translate,
) -> Batch:
    """Read a dataset, with each box of a parent as an ignore region of the classes below it."""
    batch = read(classes, translate)
    wanted = set(classes)
    below = {
        own: names
        for own in covers
        if not translate(own)
        and (names := [c.name for c in ontology.targets_under(own) if c.name in wanted])
    }
    if not below:
        return batch
    parents = read(list(below), lambda own: [own] if own in below else [])
    boxes = parents.boxes.filter(pl.col("keep"), pl.col("class").is_not_null())
    rows = positions(parents.items, batch.items)[boxes["image"].to_numpy()]
    regions = boxes.with_columns(
        pl.col("class").replace_strict(below, return_dtype=pl.List(pl.String)),
        image=pl.Series(rows, dtype=pl.Int32),
        ignore=True,
    ).explode("class")
    # Where the dataset says nothing of a class, whoever fills that gap may find the object.
    examined = batch.coverage[regions["image"].to_numpy(), batch.columns_of(regions)] > UNKNOWN
    if not examined.any():
        return batch
    note = f"Ignore regions where {batch.name} names only a parent class: {examined.sum()}."
    boxes = pl.concat([batch.boxes, regions.filter(examined)])
    return replace(batch, boxes=boxes, notes=[*batch.notes, note])
