"""The classes that a run never finds though people box them, so that its silence means nothing."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from labelwright.core.batch import FULL, UNKNOWN, Batch, positions
from labelwright.core.errors import listed
from labelwright.detection.labels.batches import Translate, run_batch
from labelwright.store.current_run import CurrentRun

# One or two missed objects are usual for a rare class, and prove nothing.
_FEWEST_IMAGES = 5


def blind_classes(
    run: CurrentRun, people: Sequence[Batch], missed: Sequence[str], translate: Translate
) -> list[str]:
    """The `missed` classes that people boxed on images where the run found none of them."""
    if not people or (shown := pl.concat(_showing(one, missed) for one in people)).is_empty():
        return []
    shown, classes = shown.unique(), people[0].classes
    by_run = run_batch(run.among(shown["item"].unique()), classes, translate)
    rows, columns = positions(shown["item"], by_run.items), by_run.columns_of(shown)
    rows, columns = rows[rows >= 0], columns[rows >= 0]
    counts = np.bincount(columns[by_run.coverage[rows, columns] == FULL])
    return [classes[column] for column in np.flatnonzero(counts >= _FEWEST_IMAGES).tolist()]


def with_blind_spots(by_run: Batch, blind: Sequence[str]) -> Batch:
    """The run's batch with the `blind` classes unknown."""
    if not blind:
        return by_run
    coverage = np.where(np.isin(by_run.classes, blind), np.int8(UNKNOWN), by_run.coverage)
    note = f"{blindness(blind)}, so its silence does not count as absence."
    return replace(by_run, coverage=coverage, notes=[*by_run.notes, note])


def blindness(classes: Sequence[str]) -> str:
    """The start of a message about the classes that a run is blind to."""
    return f"The run found no {listed(classes)} at all, even where people boxed them"


def _showing(batch: Batch, classes: Sequence[str]) -> pl.DataFrame:
    """Each `item` with each of these classes that it shows, as `class`."""
    objects = batch.boxes.lazy().filter(pl.col("class").is_in(classes), "keep", ~pl.col("ignore"))
    pairs = objects.select("image", "class").unique().collect()
    return pairs.select("class", item=batch.items.gather(pairs["image"]))
