"""`export` for rows: one file of ids, labels, states and probabilities."""

import os
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from labelwright.classification.contents import (
    all_rows,
    row_state,
    tables,
    with_ids,
    with_image_ids,
)
from labelwright.classification.copies import row_copies
from labelwright.classification.human_labels import disputed_copies_notes
from labelwright.classification.keys import with_images
from labelwright.classification.labels import (
    CurrentLabels,
    merged_classes,
    probability_columns,
    state_counts,
)
from labelwright.classification.set_aside import set_aside
from labelwright.classification.training_rows import BEST_GUESS, TrainingRows, training_rows
from labelwright.core.errors import LabelwrightError, check_choice, listed
from labelwright.core.files import as_path, as_text, on_disk
from labelwright.core.items import content_id
from labelwright.core.ontology import class_names
from labelwright.core.progress import Progress
from labelwright.core.requests import DatasetRequest, ExportRequest
from labelwright.formats.tables.writing import FORMATS, write_table
from labelwright.methods.leaks import draw_splits, joined_groups, leak_notes
from labelwright.methods.splitting import Splitting
from labelwright.sources.rows.protocol import GROUP, IMAGE, IMAGE_ID, find_columns
from labelwright.store.workspace import Workspace

_DECIMALS = 6
# A file of such a name would not hold what the name promises.
_NOT_WRITTEN = ("xlsx", "xlsm", "xls", "ods", "gz", "zst", "zstd", "zip", "bz2", "xz")


@dataclass(frozen=True)
class TrainingTable:
    """The table that an export writes, and what there is to say of it."""

    table: pl.DataFrame
    run: int | None
    gold: int
    states: dict[str, int]
    set_aside: list[str]
    notes: list[str]


@dataclass(frozen=True)
class RowsExported:
    """What `export` wrote for a project of rows."""

    path: str
    format: str
    run: int | None
    rows: int
    gold: int
    """Rows that were left out as gold."""
    states: dict[str, int]
    set_aside: list[str]
    """The last ids of the rows that people labelled, and that have since changed or gone."""
    notes: list[str]


def export_rows(workspace: Workspace, options: ExportRequest, progress: Progress) -> RowsExported:
    """Write the rows' labels to a file, or to `labels.csv` or the like in a folder."""
    out = options.out
    if options.into_folder or out.is_dir():
        if out.is_file():
            raise LabelwrightError(f"{out} is a file, not a folder. Choose another name.")
        out /= f"labels.{(options.format or 'csv').lower()}"
    suffix = out.suffix.lower().lstrip(".")
    if suffix in _NOT_WRITTEN:
        raise LabelwrightError(
            f"{out}: rows are not exported as .{suffix}. End the name in one of: {listed(FORMATS)}."
        )
    format = (options.format or (suffix if suffix in FORMATS else "csv")).lower()
    check_choice("format for rows", format, FORMATS)
    _check_destination(workspace, on_disk(out, "an export"), options.overwrite)
    made = training_table(workspace, options, progress, out.resolve().parent)
    out.parent.mkdir(parents=True, exist_ok=True)
    write_table(made.table, out, format)
    tables(workspace).add_export(content_id(out))
    counts = made.table.height, made.gold, made.states
    return RowsExported(
        as_text(out.resolve()), format, made.run, *counts, made.set_aside, made.notes
    )


def training_table(
    workspace: Workspace, options: DatasetRequest, progress: Progress, folder: Path | None = None
) -> TrainingTable:
    """The rows that may be trained on, with their labels. Images' paths start from any `folder`."""
    store, splitting = tables(workspace), Splitting(options.val, options.test, options.seed)
    has_machines = workspace.file.settings.sources or store.all("votes", "machine")
    run = (
        workspace.runs.get(options.run) if has_machines or options.run else workspace.runs.latest()
    )
    fields, notes = with_image_ids(workspace, all_rows(workspace), progress), list[str]()
    current = CurrentLabels(workspace, run, fields)
    labels, names = merged_classes(current.table, current.classes, options.mapping)
    rows = training_rows(fields, labels, notes, options.only, options.unresolved or BEST_GUESS)
    aside = set_aside(workspace)
    if not rows.labels["label"].count():
        raise LabelwrightError(
            f"There is no label to export; {labels['gold'].sum():,} of the {labels.height:,} rows "
            "are gold, which is never exported. Run `labelwright label` on rows that are not."
            + "".join(f" {note}" for note in (*notes, *current.notes, *aside.notes))
        )
    if late := rows.labels.filter(reason="not_in_run").height if run else 0:
        notes.append(f"Rows added or changed since the run, which no source has seen: {late:,}.")
    notes += current.notes + _changed_images_notes(workspace, fields)

    shares = (pl.col(column).round(_DECIMALS) for column in probability_columns(names))
    table = with_ids(workspace, rows.labels).select("id", "label", "state", *shares)
    moved = workspace.actions.splits().rename({"item": "id"})
    chosen = rows.labels.select("id").join(moved, "id", "left", maintain_order="left")["split"]
    if splitting != Splitting() or chosen.count():
        table = table.with_columns(
            split=_splits(workspace, rows, splitting, chosen, notes, progress)
        )
    # Made-up ids tell the user nothing, so the rows themselves go with them.
    asked = options.columns or ("all" if any(t.record.made_up_ids for t in store.all()) else None)
    if asked:
        own = [column for column in fields.columns if column != IMAGE_ID]
        wanted = own if asked == "all" else find_columns(class_names(asked), own, "--columns")
        shown = rows.fields
        if folder and IMAGE in wanted:
            shown = shown.with_columns(_relative(shown[IMAGE], folder, workspace.root))
        table = table.hstack(
            [shown[c].alias(f"{c} column" if c in table else c) for c in wanted if c != "id"]
        )
    return TrainingTable(
        table=table,
        run=run.id if run else None,
        gold=int(labels["gold"].sum()),
        states=state_counts(rows.labels),
        set_aside=aside.names,
        notes=[*notes, *aside.notes, *disputed_copies_notes(workspace)],
    )


def _splits(
    workspace: Workspace,
    rows: TrainingRows,
    splitting: Splitting,
    chosen: pl.Series,
    notes: list[str],
    progress: Progress,
) -> pl.Series:
    """Each row's `chosen` split, or a drawn one.

    A group stays whole, and so do the copies of a text or an image.
    """
    copies, keys = row_copies(workspace, rows.fields, progress), rows.fields["id"]
    groups = rows.fields.select(pl.coalesce(f"^{GROUP}$", "id")).to_series()
    joined = joined_groups(groups, copies, pl.int_range(len(keys), eager=True))
    classes = rows.labels.select(pl.col("label").alias("class")).with_row_index("row")
    splits = draw_splits(groups, joined, classes, splitting, chosen.clear(len(chosen)), chosen)
    notes += leak_notes(row_state(workspace).ids_of(keys), copies, splits)
    for name in (name for name, share in splitting.shares.items() if share and name not in splits):
        notes.append(f"There is no {name} split, as the rows are of too few groups to spare one.")
    return splits


def _relative(images: pl.Series, folder: Path, project: Path) -> pl.Series:
    """The images' paths from the export's folder, or else from the folder that they all share."""
    parents = {as_path(name).parent for name in images.drop_nulls()}
    start = folder
    inside = project if folder.is_relative_to(project) else folder
    if not all(parent.is_relative_to(inside) for parent in parents):
        start = Path(os.path.commonpath(parents))
    paths = (name and Path(os.path.relpath(as_path(name), start)).as_posix() for name in images)
    return pl.Series(images.name, [path and as_text(path) for path in paths], pl.String)


def _check_destination(workspace: Workspace, out: Path, overwrite: bool) -> None:
    """Only an export that nobody has edited is replaced without being told."""
    store = tables(workspace)
    added = {table.record.origin for table in store.all()}
    if out.is_relative_to(workspace.data) or out == workspace.file.path or as_text(out) in added:
        raise LabelwrightError(f"{out} is one of the project's own files. Choose another name.")
    if not out.exists():
        return
    if not out.is_file():
        raise LabelwrightError(f"{out} is not a file. Give a file's name, such as labels.csv.")
    if out.stat().st_size and not overwrite and not store.is_export(content_id(out)):
        raise LabelwrightError(
            f"{out} exists, and is not an unchanged export. Choose another name or --overwrite."
        )


def _changed_images_notes(workspace: Workspace, rows: pl.DataFrame) -> list[str]:
    """A note that names the images of a snapshot's rows which have changed or gone since."""
    if not workspace.frozen or IMAGE not in rows:
        return []
    then = row_state(workspace)
    held = then.read("images")
    present = with_images(then, workspace.root, held["image"]).read("images")
    lost = held.drop_nulls("pixels").join(present, ["image", "pixels"], "anti")["image"]
    if lost.is_empty():
        return []
    return [
        f"Images that have changed or gone since snapshot {workspace.frozen.name!r}: "
        f"{listed(lost, 5)}. Their labels are for the originals, so put those back."
    ]
