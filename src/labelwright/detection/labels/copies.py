"""Copies of one image in several datasets, and the notes that name the copies which disagree."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from labelwright.core.batch import Batch, positions
from labelwright.core.columns import only
from labelwright.detection.labels.batches import disagreement_note, merged_classes, stored_batch
from labelwright.formats.naming import stems_and_suffixes
from labelwright.methods.copies import Pooled, pool
from labelwright.store.datasets import StoredDataset
from labelwright.store.workspace import Workspace


def with_copies_pooled(
    workspace: Workspace, stored: Sequence[StoredDataset], batches: Sequence[Batch]
) -> list[Batch]:
    """People's datasets, with the labels pooled where they have one image under different names.

    There is a batch for each dataset. Under one name, the dataset added last corrects the others.
    """
    batches = list(batches)
    people = [n for n, one in enumerate(stored) if one.record.kind != "machine"]
    people.sort(key=lambda number: -stored[number].id)
    entries = _copies(workspace, [(number, stored[number], batches[number]) for number in people])
    if entries.is_empty():
        return batches
    pooled = _pooled(entries, batches)
    for (number,), own in entries.with_row_index("entry").group_by("batch"):
        batch, rows = batches[number], own["row"].to_numpy()
        coverage = batch.coverage.copy()
        coverage[rows] = pooled.coverage[own["entry"].to_numpy()]
        others = only(batch.boxes, ~pl.col("image").is_in(rows.tolist()))
        boxes = _renumbered(pooled.boxes, own["entry"], own["row"])
        batches[number] = replace(batch, coverage=coverage, boxes=pl.concat([others, boxes]))
    if groups := [entries["name"].gather(group).to_list() for group in pooled.disagreements]:
        last = batches[people[0]]
        batches[people[0]] = replace(last, notes=[*last.notes, disagreement_note(groups)])
    return batches


def disagreements(workspace: Workspace, stored: Sequence[StoredDataset]) -> list[str]:
    """Notes that name the copies which disagree in the first dataset, or among all of them."""
    covers = [own for one in stored for own in one.record.covers]
    classes, translate = merged_classes(workspace.ontology(), covers, {})
    batches = [stored_batch(workspace, one, classes, translate) for one in stored]
    return with_copies_pooled(workspace, stored, batches)[0].notes


def _copies(
    workspace: Workspace, datasets: Sequence[tuple[int, StoredDataset, Batch]]
) -> pl.DataFrame:
    """The entries to pool, most trusted first. Columns: item, name, batch and row."""
    if len(datasets) < 2:
        return pl.DataFrame()
    listed = pl.concat([batch.items.alias("item") for _, _, batch in datasets])
    if (shared := listed.filter(listed.is_duplicated())).is_empty():
        return pl.DataFrame()
    tables = []
    for number, stored, batch in datasets:
        names = workspace.datasets.scan(stored, "images").select("name").collect()
        own = names.with_columns(item=workspace.datasets.members(stored))
        own = own.filter(pl.col("item").is_in(shared.implode()))
        tables.append(
            own.with_columns(
                name=pl.col("name") + f" in {stored.record.name}",
                stem=stems_and_suffixes(own["name"])[0],
                batch=pl.lit(number),
                row=positions(own["item"], batch.items),
            )
        )
    entries = pl.concat(tables).filter(pl.col("row") >= 0)
    entries = entries.filter(pl.col("batch") == pl.col("batch").first().over("item", "stem"))
    entries = entries.unique(["item", "batch"], keep="first", maintain_order=True)
    return entries.filter(pl.col("item").is_duplicated())


def _pooled(entries: pl.DataFrame, batches: Sequence[Batch]) -> Pooled:
    entries = entries.with_row_index("entry")
    parts = entries.partition_by("batch", maintain_order=True)
    chosen = [(batches[own["batch"][0]], own) for own in parts]
    coverage = np.concatenate([batch.coverage[own["row"].to_numpy()] for batch, own in chosen])
    boxes = pl.concat(_renumbered(batch.boxes, own["row"], own["entry"]) for batch, own in chosen)
    firsts = entries.select(pl.col("entry").first().over("item")).to_series().to_numpy()
    return pool(firsts, coverage, boxes, chosen[0][0].classes)


def _renumbered(boxes: pl.DataFrame, old: pl.Series, new: pl.Series) -> pl.DataFrame:
    """The boxes of the images numbered `old`, under their `new` numbers."""
    image = pl.col("image").replace_strict(old.cast(pl.Int32), new.cast(pl.Int32), default=None)
    return boxes.with_columns(image).drop_nulls("image")
