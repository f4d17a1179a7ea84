"""The rows' dataset as a snapshot keeps it, and as `diff` compares it."""

import polars as pl

from labelwright.classification.check import excerpts
from labelwright.classification.contents import IMAGE_IDS, all_rows, with_ids, with_image_ids
from labelwright.classification.human_labels import REVIEW
from labelwright.classification.labels import HUMAN, CurrentLabels
from labelwright.classification.presence import classes_in, listing, signed_labels, verdicts
from labelwright.classification.training_rows import training_rows
from labelwright.core.progress import Progress
from labelwright.core.tables import conformed
from labelwright.ingest.near_duplicates import NEAR_DUPLICATES, near_duplicates
from labelwright.sources.rows.protocol import IMAGE, IMAGE_ID
from labelwright.store.snapshots import DATASET, HELD_ITEMS, HELD_LABELS, REVIEWER, RUN, Contents
from labelwright.store.workspace import Workspace


def contents(workspace: Workspace, progress: Progress) -> Contents:
    """The rows and labels of a default export, with the splits that people chose."""
    fields = with_image_ids(workspace, all_rows(workspace), progress)
    view = CurrentLabels(workspace, rows=fields)
    rows = training_rows(fields, view.table, [])
    by_people = pl.col("origin").eq_missing(HUMAN) | pl.col("human").is_not_null()
    run = view.run and str(view.run.id)
    maker = pl.when(pl.col("by") == REVIEW).then(pl.lit(REVIEWER)).otherwise(pl.lit(DATASET))
    names = classes_in(rows.labels)
    known = {name: has.is_not_null() for name, has in verdicts(names).items()}
    held = rows.labels.select(
        pl.col("label").alias("class"),
        item="id",
        path=with_ids(workspace, rows.labels.select("id"))["id"],
        text=excerpts(rows.fields),
        covered=listing(known) if names else pl.lit(None, HELD_ITEMS["covered"]),
        by_kind=pl.when(by_people).then(maker).otherwise(pl.lit(run and RUN, pl.String)),
        by=pl.when(by_people).then("by").otherwise(pl.lit(run, pl.String)),
    ).join(workspace.actions.splits(), "item", "left", maintain_order="left")
    labels = held.drop_nulls("class").with_columns(x1=0, y1=0, x2=1, y2=1)
    if names:
        each = signed_labels(rows.labels, names, "is").filter("present").rename({"id": "item"})
        labels = labels.drop("class").join(each.rename({"label": "class"}), "item")
    settled = {}
    if IMAGE_ID in fields:
        images = fields.select(item=IMAGE_ID, path=IMAGE)
        settled[IMAGE_IDS] = fields.select("id", IMAGE_ID)
        settled[NEAR_DUPLICATES] = near_duplicates(workspace, images, progress)
    labels = conformed(labels, HELD_LABELS).cast(HELD_LABELS)
    return Contents(conformed(held, HELD_ITEMS), labels, view.classes, settled)
