"""A model that has never found a class which people often box can't vouch for its absence."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from labelwright.core.batch import FULL, UNKNOWN, Batch, positions
from labelwright.core.errors import listed

# One or two missed objects are usual for a rare class, and prove nothing.
_FEWEST_IMAGES = 5


def with_blind_spots(by_run: Batch, others: Sequence[Batch]) -> tuple[Batch, list[str]]:
    """The run's batch with such classes unknown, and their names."""
    people = [batch for batch in others if batch.kind == "human"]
    if not people:
        return by_run, []
    found = set(by_run.boxes.select("class", "keep").filter("keep")["class"].unique())
    shown = pl.concat([_showing(batch, found) for batch in people]).unique()
    rows, columns = positions(shown["item"], by_run.items), by_run.columns_of(shown)
    rows, columns = rows[rows >= 0], columns[rows >= 0]
    missed = np.bincount(columns[by_run.coverage[rows, columns] == FULL])
    if not len(columns := np.flatnonzero(missed >= _FEWEST_IMAGES)):
        return by_run, []
    coverage, blind = (
        by_run.coverage.copy(),
        [by_run.classes[column] for column in columns.tolist()],
    )
    coverage[:, columns] = UNKNOWN
    note = f"{blindness(blind)}, so its silence does not count as absence."
    return replace(by_run, coverage=coverage, notes=[*by_run.notes, note]), blind


def blindness(classes: Sequence[str]) -> str:
    return f"The run found no {listed(classes)} at all, even where people boxed them"


def _showing(batch: Batch, found: set[str]) -> pl.DataFrame:
    """Each `item` with each `class` that it shows, other than those in `found`."""
    is_missed = ~pl.col("class").is_in(list(found))
    objects = batch.boxes.lazy().filter(is_missed, "keep", ~pl.col("ignore"))
    pairs = objects.select("image", "class").unique().collect()
    return pairs.select("class", item=batch.items.gather(pairs["image"]))
