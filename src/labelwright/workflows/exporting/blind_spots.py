"""A model that has never found a class which people often box can't vouch for its absence."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from labelwright.core.batch import FULL, UNKNOWN, Batch
from labelwright.core.errors import listed

# One or two missed objects are usual for a rare class, and prove nothing.
_FEWEST_PICTURES = 5


def with_blind_spots(by_run: Batch, others: Sequence[Batch]) -> tuple[Batch, list[str]]:
    """The run's batch with such classes unknown, and their names."""
    people = [batch for batch in others if batch.kind == "human"]
    if not people:
        return by_run, []
    found = set(by_run.boxes.select("class", "keep").filter("keep")["class"].unique())
    coverage, blind = by_run.coverage.copy(), []
    for column, name in enumerate(by_run.classes):
        if name not in found:
            shown = pl.concat([_showing(batch, name) for batch in people]).implode()
            missed = by_run.items.filter(coverage[:, column] == FULL).is_in(shown).sum()
            if missed >= _FEWEST_PICTURES:
                coverage[:, column] = UNKNOWN
                blind.append(name)
    if not blind:
        return by_run, []
    note = f"{blindness(blind)}, so its silence does not count as absence."
    return replace(by_run, coverage=coverage, notes=[*by_run.notes, note]), blind


def blindness(classes: Sequence[str]) -> str:
    return f"The run found no {listed(classes)} at all, even where people boxed them"


def _showing(batch: Batch, name: str) -> pl.Series:
    objects = batch.boxes.lazy().filter(pl.col("class") == name, "keep", ~pl.col("ignore"))
    return batch.items.gather(objects.select("image").unique().collect()["image"])
