"""Added datasets as layers of the current labels."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from labelwright.core.arrays import any_along
from labelwright.core.batch import BY_MACHINE, FULL, UNKNOWN, Batch, positions
from labelwright.core.columns import only
from labelwright.core.ontology import Ontology
from labelwright.detection.labels.batches import (
    Translate,
    disagreement_note,
    merged_classes,
    stored_batch,
)
from labelwright.detection.labels.thresholding import Thresholding
from labelwright.formats.naming import stems_and_suffixes
from labelwright.methods.copies import Pooled, pool
from labelwright.store.datasets import StoredDataset
from labelwright.store.workspace import Workspace


def dataset_layers(
    workspace: Workspace,
    stored: Sequence[StoredDataset],
    classes: Sequence[str],
    translate: Translate,
    among: pl.Series | None = None,
    thresholding: Thresholding | None = None,
) -> list[Batch]:
    """A batch for each dataset, in the same order; with `among`, of those items alone."""
    ontology, layers = workspace.ontology(), []
    for entry in stored:
        read = partial(stored_batch, workspace, entry, among=among)
        decided = partial(thresholding.read, entry, among) if thresholding else read
        covers = entry.record.covers
        layers.append(with_parent_regions(decided, covers, ontology, classes, translate))
    return with_copies_pooled(workspace, stored, layers)


def without_superseded(batch: Batch, newer: Sequence[Batch]) -> Batch:
    """A machine's dataset, less the images and classes that `newer` ones examined in full.

    Its hand-drawn boxes stay.
    """
    is_open = np.ones(batch.coverage.shape, bool)
    for other in newer:
        rows = positions(other.items, batch.items)
        is_open[rows[rows >= 0]] &= other.coverage[rows >= 0] != FULL
    image, column = batch.boxes["image"].to_numpy(), batch.columns_of(batch.boxes)
    stays = np.where(column < 0, any_along(is_open, 1)[image], is_open[image, column])
    stays |= batch.boxes.select(~BY_MACHINE & ~pl.col("ignore")).to_series().to_numpy()
    coverage = np.where(is_open, batch.coverage, np.int8(UNKNOWN))
    return replace(batch, coverage=coverage, boxes=only(batch.boxes, stays))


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
