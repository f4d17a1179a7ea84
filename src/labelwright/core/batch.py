"""A batch: one source's labels over some items, with exactly what it covered."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from labelwright.core.arrays import Ints
from labelwright.core.dataset import BOXES
from labelwright.core.labels import UNRESOLVED

UNKNOWN, PARTIAL, FULL = 0, 1, 2
DISPUTED = pl.col("score").is_null() & pl.col("state").eq_missing(UNRESOLVED)
"""A person's box that another copy of its image lacks."""
BY_MACHINE = pl.col("score").is_not_null() | (pl.col("state") != UNRESOLVED).fill_null(False)
# `keep` is the best guess at whether a box is an object; `contested`, that its class is unsure.
BATCH_BOXES = pl.Schema({**BOXES, "keep": pl.Boolean(), "contested": pl.Boolean()})


@dataclass(frozen=True)
class Batch:
    """One source's boxes on some items, and how fully it examined each class on each item."""

    name: str
    kind: str
    classes: Sequence[str]
    items: pl.Series
    """Each at most once. `boxes["image"]` and the rows of `coverage` follow this order."""
    coverage: Ints
    """UNKNOWN, PARTIAL or FULL. (items, classes)."""
    boxes: pl.DataFrame
    untouched: pl.Series | None = None
    """The items that it lists but labelled for nothing at all, as when a label file is missing."""
    fractional: pl.Series | None = None
    """The items whose label file gave boxes as fractions of a size that it didn't know."""
    unlocated: pl.Series | None = None
    """The pages that may have a field which nobody could place."""
    splits: pl.Series | None = None
    lineage: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    not_understood: Sequence[str] = ()
    """The classes that it left unknown, because its models show no sign of knowing them."""

    @property
    def examined(self) -> pl.Series:
        """The items that it labelled for some class, whether or not that is among `classes`."""
        if self.untouched is None:
            return self.items
        return self.items.filter(~self.items.is_in(self.untouched.implode()))

    def columns_of(self, boxes: pl.DataFrame) -> Ints:
        """Each box's position in `classes`; -1 for a region that holds for every class."""
        return class_columns(boxes, self.classes)


def class_columns(boxes: pl.DataFrame, classes: Sequence[str]) -> Ints:
    """Each box's position in `classes`; -1 for a region that holds for every class."""
    positions = boxes["class"].cast(pl.Enum(classes)).to_physical()
    return positions.cast(pl.Int32).fill_null(-1).to_numpy()


def positions(wanted: pl.Series, among: pl.Series) -> Ints:
    """Where each of `wanted` stands in `among`, which has no repeats, or -1."""
    index = pl.DataFrame({"key": among, "at": np.arange(len(among))})
    found = wanted.to_frame("key").join(index, on="key", how="left", maintain_order="left")
    return found["at"].fill_null(-1).to_numpy()
