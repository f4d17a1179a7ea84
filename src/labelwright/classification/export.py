"""`export` for rows: a table of ids, labels, states and probabilities, or a trainer's folder."""

import os
from dataclasses import asdict, dataclass, field, replace
from importlib.metadata import version
from pathlib import Path

import polars as pl

from labelwright.classification.contents import (
    all_rows,
    own_splits,
    row_state,
    tables,
    with_ids,
    with_image_ids,
)
from labelwright.classification.copies import row_copies
from labelwright.classification.folder_formats import (
    FOLDER_FORMATS,
    FOLDERS,
    FolderExport,
    write_class_folders,
    write_huggingface,
)
from labelwright.classification.human_labels import disputed_copies_notes
from labelwright.classification.keys import with_images
from labelwright.classification.labels import (
    CurrentLabels,
    class_labels,
    merged_classes,
    probability_columns,
    state_counts,
)
from labelwright.classification.presence import classes_in, listing, verdicts
from labelwright.classification.set_aside import set_aside
from labelwright.classification.training_rows import BEST_GUESS, MASK, TrainingRows, training_rows
from labelwright.core.dataset import SPLITS, RowDataset
from labelwright.core.display import Displayable
from labelwright.core.errors import LabelwrightError, check_choice, listed
from labelwright.core.files import as_path, as_text, on_disk
from labelwright.core.items import content_id
from labelwright.core.ontology import class_names
from labelwright.core.progress import Progress
from labelwright.core.requests import DatasetRequest, ExportRequest, Names
from labelwright.formats.tables.writing import FORMATS, write_table
from labelwright.methods.leaks import draw_splits, joined_groups, leak_notes
from labelwright.methods.splitting import Splitting
from labelwright.sources.rows.protocol import GROUP, IMAGE, IMAGE_ID, find_columns
from labelwright.store.export_folder import check_destination, replacing_folder, write_manifest
from labelwright.store.workspace import Workspace

_DECIMALS = 6
# A file of such a name would not hold what the name promises.
_NOT_WRITTEN = ("xlsx", "xlsm", "xls", "ods", "gz", "zst", "zstd", "zip", "bz2", "xz")


@dataclass(frozen=True)
class TrainingTable:
    """The table that an export writes, and what there is to say of it."""

    table: pl.DataFrame
    fields: pl.DataFrame
    """The same rows' own columns."""
    classes: list[str]
    run: int | None
    gold: int
    states: dict[str, int]
    set_aside: list[str]
    notes: list[str]


@dataclass(frozen=True)
class RowsExported(Displayable):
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
    splits: dict[str, int] = field(default_factory=dict)


def export_rows(workspace: Workspace, options: ExportRequest, progress: Progress) -> RowsExported:
    """Write the rows' labels to a file, to `labels.csv` or the like in a folder, or as a folder.

    A destination that is named after a folder format is written in that format.
    """
    out = options.out
    if (format := (options.format or out.name).lower()) in FOLDER_FORMATS:
        return _export_folder(workspace, options, format, progress)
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
    check_choice("format for rows", format, (*FORMATS, *FOLDER_FORMATS))
    _check_destination(workspace, on_disk(out, "an export"), options.overwrite)
    made = training_table(workspace, options, progress, out.resolve().parent)
    out.parent.mkdir(parents=True, exist_ok=True)
    write_table(made.table, out, format)
    tables(workspace).add_export(content_id(out))
    counts = made.table.height, made.gold, made.states
    return RowsExported(
        as_text(out.resolve()),
        format,
        made.run,
        *counts,
        made.set_aside,
        made.notes,
        _sizes(made.table),
    )


def _export_folder(
    workspace: Workspace, options: ExportRequest, format: str, progress: Progress
) -> RowsExported:
    out = on_disk(options.out, "an export")
    origins = (table.record.origin for table in tables(workspace).all())
    if any(origin and as_path(origin).is_relative_to(out) for origin in origins):
        raise LabelwrightError(f"{out} holds this project's own data. Choose another folder.")
    check_destination(workspace, out, options.overwrite)
    # A folder can't say that a class is in doubt.
    unresolved = options.unresolved or (BEST_GUESS if format == FOLDERS else None)
    asked = replace(options, unresolved=unresolved)
    made = training_table(workspace, asked, progress, labels_only=True)
    with replacing_folder(out) as draft:
        given = made.table, made.fields, made.classes, draft, options.pictures, made.notes
        export, manifest = FolderExport(*given, progress), dict[str, object]()
        if len(changed := _changed_images(workspace, made.fields)):
            paths = [as_text(workspace.root / as_path(name)) for name in changed]
            export.leave_out(made.fields[IMAGE].is_in(paths), "their image is not the snapshot's.")
        if format == FOLDERS:
            manifest["mapping"] = write_class_folders(export)
        else:
            own = _columns(options.columns, made.fields) if options.columns else None
            write_huggingface(export, own)
        counts = export.labels.height, made.gold, state_counts(export.labels)
        result = RowsExported(
            as_text(out),
            format,
            made.run,
            *counts,
            made.set_aside,
            made.notes,
            _sizes(export.labels),
        )
        # Notes may quote rows that are not in the export.
        told = {k: v for k, v in asdict(result).items() if k not in ("path", "notes", "set_aside")}
        manifest |= {"snapshot": workspace.frozen.name} if workspace.frozen else {}
        about = {"labelwright": version("labelwright"), "classes": made.classes}
        write_manifest(draft, about | told | manifest)
    return result


def _sizes(table: pl.DataFrame) -> dict[str, int]:
    if "split" not in table or not table["split"].is_in(SPLITS).all():
        return {}
    return {name: count for name in SPLITS if (count := int((table["split"] == name).sum()))}


def training_table(
    workspace: Workspace,
    options: DatasetRequest,
    progress: Progress,
    folder: Path | None = None,
    *,
    labels_only: bool = False,
) -> TrainingTable:
    """The rows that may be trained on, with their labels. Images' paths start from any `folder`.

    With `labels_only` it has none of the rows' own columns, and always a split.
    """
    store, splitting = tables(workspace), Splitting(options.val, options.test, options.seed)
    has_machines = workspace.file.settings.sources or store.all("votes", "machine")
    run = (
        workspace.runs.get(options.run) if has_machines or options.run else workspace.runs.latest()
    )
    fields, notes = with_image_ids(workspace, all_rows(workspace), progress), list[str]()
    current = CurrentLabels(workspace, run, fields)
    labels, names = merged_classes(current.table, current.classes, options.mapping)
    unresolved, is_multi = options.unresolved or BEST_GUESS, bool(classes_in(labels))
    # A class in doubt keeps its probability, and `_multi_label_columns` masks the verdict.
    unresolved = BEST_GUESS if is_multi and unresolved == MASK else unresolved
    rows = training_rows(fields, labels, notes, options.only, unresolved)
    aside = set_aside(workspace)
    if not rows.labels["label"].count():
        raise LabelwrightError(
            f"There is no label to export; {labels['gold'].sum():,} of the {labels.height:,} rows "
            "are gold, which is never exported. Run `labelwright label` on rows that are not."
            + "".join(f" {note}" for note in (*notes, *current.notes, *aside.notes))
        )
    if late := rows.labels.filter(reason="not_in_run").height if run else 0:
        notes.append(f"Rows added or changed since the run, which no source has seen: {late:,}.")
    notes += current.notes
    if len(lost := _changed_images(workspace, fields)) and workspace.frozen:
        notes.append(
            f"Images that have changed or gone since snapshot {workspace.frozen.name!r}: "
            f"{listed(lost, 5)}. Their labels are for the originals, so put those back."
        )

    shares = (pl.col(column).round(_DECIMALS) for column in probability_columns(names))
    verdict = [pl.col("label"), pl.col("state")]
    if is_multi:
        verdict = _multi_label_columns(names, guessing=options.unresolved == BEST_GUESS)
    table = with_ids(workspace, rows.labels).select("id", *verdict, *shares)
    if is_multi and (open_rows := (table["unknown"].list.len() > 0).sum()) and not labels_only:
        notes.append(
            f"Rows with a class that is unknown or in doubt: {open_rows:,}. `unknown` lists those "
            "classes, and their `is_` cells are empty. Don't train on them as absent."
        )
    moved = workspace.actions.splits().rename({"item": "id"})
    chosen = rows.labels.select("id").join(moved, "id", "left", maintain_order="left")["split"]
    if splitting != Splitting() or chosen.count() or labels_only:
        keeps_own = labels_only and splitting == Splitting()
        declared = own_splits(rows.fields) if keeps_own else chosen.clear(len(chosen))
        splits = _splits(workspace, rows, splitting, (declared, chosen), notes, progress)
        table = table.with_columns(split=splits)
    # Made-up ids tell the user nothing, so the rows themselves go with them.
    asked = options.columns or ("all" if any(t.record.made_up_ids for t in store.all()) else None)
    if asked and not labels_only:
        wanted, shown = _columns(asked, fields), rows.fields
        if folder and IMAGE in wanted:
            shown = shown.with_columns(_relative(shown[IMAGE], folder, workspace.root))
        table = table.hstack(
            [shown[c].alias(f"{c} column" if c in table else c) for c in wanted if c != "id"]
        )
    return TrainingTable(
        table=RowDataset.of(table, rows.fields.get_column(IMAGE, default=None)),
        fields=rows.fields,
        classes=names,
        run=run.id if run else None,
        gold=int(labels["gold"].sum()),
        states=state_counts(rows.labels),
        set_aside=aside.names,
        notes=[*notes, *aside.notes, *disputed_copies_notes(workspace)],
    )


def _multi_label_columns(names: list[str], *, guessing: bool) -> list[pl.Expr]:
    """`labels`, `unknown`, `state`, and for each class 1 if present, 0 if absent, and else null."""
    has = verdicts(names)
    if guessing:
        for name, guess in verdicts(names, "p").items():
            has[name] = pl.coalesce(has[name], pl.when(pl.col(f"p_{name}") != 0.5).then(guess))
    is_known = pl.any_horizontal(flag.is_not_null() for flag in has.values())
    return [
        pl.when(is_known).then(listing(has)).alias("labels"),
        listing({name: flag.is_null() for name, flag in has.items()}).alias("unknown"),
        pl.col("state"),
        *(flag.cast(pl.Int8).alias(f"is_{name}") for name, flag in has.items()),
    ]


def _columns(asked: Names, fields: pl.DataFrame) -> list[str]:
    own = [column for column in fields.columns if column != IMAGE_ID]
    return own if asked == "all" else list(find_columns(class_names(asked), own, "--columns"))


def _splits(
    workspace: Workspace,
    rows: TrainingRows,
    splitting: Splitting,
    given: tuple[pl.Series, pl.Series],
    notes: list[str],
    progress: Progress,
) -> pl.Series:
    """Each row's split: one that was `given`, by its table or by a person, or a drawn one.

    A group stays whole, and so do the copies of a text or an image.
    """
    copies, keys = row_copies(workspace, rows.fields, progress), rows.fields["id"]
    groups = rows.fields.select(pl.coalesce(f"^{GROUP}$", "id")).to_series()
    joined = joined_groups(groups, copies, pl.int_range(len(keys), eager=True))
    classes = rows.labels.with_columns(id=pl.int_range(pl.len(), dtype=pl.UInt32))
    classes = class_labels(classes) if classes_in(classes) else classes
    classes = classes.select(pl.col("id").alias("row"), pl.col("label").alias("class"))
    earlier = workspace.drawn_splits.of(splitting.key, keys)
    splits, drawn, moves = draw_splits(groups, joined, classes, splitting, *given, earlier)
    workspace.drawn_splits.add(splitting.key, keys, drawn)
    notes += moves + leak_notes(row_state(workspace).ids_of(keys), copies, splits)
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


def _changed_images(workspace: Workspace, rows: pl.DataFrame) -> pl.Series:
    """The images of a snapshot's rows that have changed or gone since."""
    if not workspace.frozen or IMAGE not in rows:
        return pl.Series(dtype=pl.String)
    then = row_state(workspace)
    held = then.read("images")
    present = with_images(then, workspace.root, held["image"]).read("images")
    return held.drop_nulls("pixels").join(present, ["image", "pixels"], "anti")["image"]
