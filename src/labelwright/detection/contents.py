"""The boxes' dataset as a snapshot keeps it, and as `diff` compares it."""

import polars as pl

from labelwright.annotations.answers import gold_items
from labelwright.core.batch import Batch
from labelwright.core.geometry import MASK_BY, MASK_BY_MACHINE
from labelwright.core.items import fingerprint
from labelwright.core.progress import Progress
from labelwright.core.tables import conformed
from labelwright.detection.export.splits import with_splits
from labelwright.detection.export.training_set import compile_set, exported_boxes
from labelwright.detection.labels.current import CurrentLabels
from labelwright.detection.labels.gold_copies import COPIES_OF_GOLD, copies_of_gold
from labelwright.detection.labels.selection import Selection, trainable
from labelwright.ingest import scanning
from labelwright.ingest.near_duplicates import NEAR_DUPLICATES, near_duplicates
from labelwright.methods.splitting import Splitting
from labelwright.store.snapshots import DATASET, HELD_ITEMS, HELD_LABELS, REVIEWER, RUN, Contents
from labelwright.store.workspace import Workspace


def contents(workspace: Workspace, progress: Progress) -> Contents:
    """The images, and the boxes and splits that a default export would give them."""
    scanning.refresh_unless_busy(workspace, progress)
    labels = CurrentLabels(workspace)
    selection = None if labels.is_empty else trainable(labels, progress)
    everything, gold = labels.item_table, gold_items(workspace)
    exported, boxes = HELD_ITEMS.to_frame(), HELD_LABELS.to_frame()
    if selection and selection.items.height:
        exported, boxes = _exported(workspace, selection, progress)
    apart = pl.concat([gold, workspace.actions.excluded(), exported["item"]])
    unlabelled = everything.drop_nulls("path").filter(~pl.col("item").is_in(apart.implode()))
    copies = copies_of_gold(workspace, everything, workspace.items.table(gold), progress)
    return Contents(
        pl.concat([exported, conformed(unlabelled, HELD_ITEMS)]),
        boxes,
        selection.classes if selection else workspace.ontology().names,
        {
            COPIES_OF_GOLD: everything.filter(copies).select("item"),
            NEAR_DUPLICATES: near_duplicates(workspace, everything.clear(), progress),
        },
    )


def _exported(
    workspace: Workspace, selection: Selection, progress: Progress
) -> tuple[pl.DataFrame, pl.DataFrame]:
    compiled = compile_set(workspace, selection, "partial", "best-guess", progress)
    if compiled.items.is_empty():
        return HELD_ITEMS.to_frame(), HELD_LABELS.to_frame()
    compiled = with_splits(workspace, compiled, Splitting(), progress, explain=False)
    makers = pl.DataFrame(map(_maker, selection.batches), ["by_kind", "by"], orient="row")
    sources = [
        batch.examined.to_frame("item").join(makers[number], how="cross")
        for number, batch in enumerate(selection.batches)
    ]
    foremost = pl.concat(sources).filter(pl.col("by_kind") != REVIEWER).unique("item", keep="first")
    gaps = pl.concat_list("unknown", "partial")
    images = compiled.dataset.images.with_columns(
        item=compiled.items,
        path=pl.coalesce("path", "name"),
        covered=pl.lit(list(compiled.dataset.classes)).list.set_difference(gaps),
    )
    boxes = exported_boxes(selection)[0]
    boxes = boxes.with_columns(
        mask=_fingerprints(boxes["mask"].to_frame()),
        details=_fingerprints(boxes["obb", "keypoints", "attributes", "text"]),
        segmented=pl.col(MASK_BY).eq_missing(MASK_BY_MACHINE),
    )
    return (
        conformed(images.join(foremost, "item", "left", maintain_order="left"), HELD_ITEMS),
        conformed(boxes.hstack(makers[boxes["batch"]]), HELD_LABELS),
    )


def _fingerprints(table: pl.DataFrame) -> pl.Series:
    """One for each row that has a value, and "" for the others."""
    rows = table.select(pl.any_horizontal(pl.all().is_not_null())).to_series().arg_true()
    found = pl.Series([fingerprint(*row) for row in table[rows].iter_rows()], dtype=pl.String)
    return pl.repeat("", table.height, dtype=pl.String, eager=True).scatter(rows, found)


def _maker(batch: Batch) -> tuple[str, str]:
    """Whose layer it is. An item's own answers tell which of several reviewers it was."""
    if "dataset" in batch.lineage:
        return DATASET, batch.lineage["dataset"]
    if "run" in batch.lineage:
        return RUN, str(batch.lineage["run"])
    return REVIEWER, ", ".join(batch.lineage.get("reviewers", [batch.name]))
