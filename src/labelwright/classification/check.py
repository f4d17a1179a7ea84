"""`check` for rows: copies, rows without a label, and suspect labels."""

import polars as pl

from labelwright.classification.audit import audit_rows
from labelwright.classification.contents import (
    all_rows,
    own_splits,
    row_state,
    with_ids,
    with_image_ids,
)
from labelwright.classification.copies import row_copies
from labelwright.classification.labels import HUMAN, CurrentLabels, class_labels
from labelwright.core.progress import Progress
from labelwright.core.tables import conformed
from labelwright.sources.rows.protocol import IMAGE, TEXT
from labelwright.store.findings import FLAGGED, Inspection
from labelwright.store.workspace import Workspace

_LETTERS_SHOWN = 200


def excerpts(rows: pl.DataFrame) -> pl.Series:
    """The start of each row's text, or else its image's file, or else its first few fields."""
    own = [name for name in (TEXT, IMAGE) if name in rows]
    others = (name for name, kind in rows.schema.items() if name != "id" and not kind.is_nested())
    shown = [pl.col(name).cast(pl.String) for name in own[:1] or list(others)[:6]]
    text = pl.concat_str(shown or pl.lit(""), separator=", ", ignore_nulls=True)
    return rows.with_columns(text=text.str.head(_LETTERS_SHOWN))["text"]


def inspect(workspace: Workspace, progress: Progress) -> Inspection:
    """What there is to find in the rows that are not excluded, and in their current labels.

    The labels of gold, and of rows that wait for a blind audit, are not looked at.
    """
    fields = with_image_ids(workspace, all_rows(workspace), progress)
    view = CurrentLabels(workspace, rows=fields)
    chosen = workspace.actions.splits().select("item", chosen="split")
    rows = (
        view.table.select("excluded", "gold", "origin", pl.col("label").alias("class"), item="id")
        .with_columns(
            path=with_ids(workspace, fields.select("id"))["id"],
            group=row_copies(workspace, fields, progress),
            detail=excerpts(fields),
            split=own_splits(fields),
            sealed=pl.col("gold") | pl.col("item").is_in(list(workspace.queues.hidden_items())),
        )
        .join(chosen, "item", "left", maintain_order="left")
        .with_columns(split=pl.coalesce("chosen", "split"))
        .filter(~pl.col("excluded"))
    )
    merits = "sealed", pl.col("origin").eq_missing(HUMAN)
    copies = rows.drop_nulls("group").sort(*merits, descending=True, maintain_order=True)
    copies = copies.with_columns(pl.when(~pl.col("sealed")).then("class"))
    shown, notes = rows.filter(~pl.col("sealed")).drop("group"), list[str]()
    if sealed := rows.height - shown.height:
        notes.append(f"Gold and blind audit rows, whose labels are not checked: {sealed:,}.")
    is_gap = pl.col("class").is_null() & pl.col("origin").ne_missing(HUMAN)
    labelled, found = shown.filter(~is_gap), [FLAGGED.to_frame()]
    each = class_labels(view.table).select(pl.col("label").alias("class"), item="id")
    each = labelled.drop("class").join(each, "item", maintain_order="left")
    if labelled.height:
        found.append(shown.filter(is_gap).with_columns(finding=pl.lit("gap")))
    if labelled.height and len(view.classes) > 1:
        found.append(_suspects(workspace, shown, notes, progress))
    return Inspection(
        *(rows.height, shown.height - labelled.height, dict.fromkeys(view.classes, 0)),
        labels=each.select("item", "class", "split", size=pl.lit(None, pl.Float32)),
        copies=conformed(copies, FLAGGED),
        flagged=pl.concat(conformed(one, FLAGGED) for one in found),
        notes=notes,
    )


def _suspects(
    workspace: Workspace, rows: pl.DataFrame, notes: list[str], progress: Progress
) -> pl.DataFrame:
    audit = audit_rows(workspace, progress)
    if not audit.checked:
        notes += [note for note in audit.notes if "suspect" in note]
    suspects = pl.DataFrame(audit.suspects, {"id": pl.String, "suggested": pl.String})
    keys = row_state(workspace, check_images=False).keys_of(suspects["id"])
    detail = pl.format("Looks like {}: {}", "suggested", "detail")
    found = suspects.select("suggested", item=keys).join(rows, "item", maintain_order="left")
    return found.with_columns(finding=pl.lit("suspect"), detail=detail)
