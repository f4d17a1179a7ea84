"""`add` for a table: rows to classify, labels on them, or votes."""

import hashlib
import io
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from labelwright.classification import keys
from labelwright.classification.contents import (
    all_rows,
    hidden_columns,
    row_state,
    tables,
    with_ids,
)
from labelwright.classification.human_labels import disputed_copies_notes
from labelwright.classification.layout import Layout, TableOptions, lay_out
from labelwright.classification.listed_labels import judged_classes, unknown_classes_notes
from labelwright.classification.presence import is_multi_label
from labelwright.classification.remembered_options import as_last_time, read_as_usual, remembered
from labelwright.classification.set_aside import set_aside
from labelwright.classification.spellings import adopt, known_keys, spell
from labelwright.core.class_names import named
from labelwright.core.display import Displayable
from labelwright.core.errors import LabelwrightError, check_choice, listed
from labelwright.core.files import as_path, as_text, is_url
from labelwright.core.ontology import class_names, name_key
from labelwright.core.progress import Progress, silent
from labelwright.core.storage import admitted
from labelwright.formats.tables.reading import Table, as_text_column
from labelwright.formats.tables.writing import unguarded
from labelwright.ingest import scanning
from labelwright.sources.rows.protocol import IMAGE
from labelwright.store.row_states import RowState
from labelwright.store.row_tables import Part, StoredTable, TableRecord
from labelwright.store.workspace import Workspace

KINDS = ("human", "machine", "gold", "votes", "rows")
_FOLDER = "folder"


@dataclass(frozen=True)
class TableAdded(Displayable):
    """What `add` stored of a table."""

    kind: str
    name: str
    rows: int
    new_rows: int
    labels: int
    """Labels, or votes."""
    sources: int
    columns: list[str]
    classes: list[str]
    set_aside: list[str]
    """The last ids of the rows that people labelled, and that have since changed or gone."""
    notes: list[str]


def add_table(
    workspace: Workspace, source: Any, options: TableOptions, progress: Progress = silent
) -> TableAdded:
    """Store a table, and keep every answer and label with the content that it was given for."""
    if options.kind:
        check_choice("value for --as", options.kind, KINDS)
    if not tables(workspace).all(removed_too=True) and (
        workspace.items.watched() or workspace.datasets.all()
    ):
        what = (
            "to be classified"
            if isinstance(source, Path) and source.is_dir()
            else "a table of rows"
        )
        raise LabelwrightError(
            f"The project in {workspace.root} labels boxes, and this is {what}. "
            "Give it a project of its own with --project."
        )
    if isinstance(source, Path) and is_url(source):
        raise LabelwrightError(
            f"Rows are read from disk, not from a URL. Download {as_text(source)} first."
        )
    path = source.resolve() if isinstance(source, Path) else None
    origin = as_text(path) + (f" [{options.sheet}]" if options.sheet else "") if path else None
    store = tables(workspace)
    options = as_last_time(store.all(), origin, options)
    if path and path.is_dir():
        table = _image_table(path)
        if options.kind in ("human", "machine", "gold") and not options.label_column:
            options = replace(options, label_column=_FOLDER)
    else:
        table, options = read_as_usual(store.all(), source, options)
    known = known_keys(workspace, options.mapping)
    layout = lay_out(table, options, known, multi_label=is_multi_label(workspace))
    if path and path.is_dir() and not options.replace and _ids_are_taken(store.all(), path, layout):
        layout.rows = layout.rows.with_columns(id=f"{as_text(path.name)}/" + pl.col("id"))
    before, state = all_rows(workspace), row_state(workspace)
    layout.rows = _as_held(layout.rows, before)
    if IMAGE in layout.rows:
        folder = options.images or (path and (path if path.is_dir() else path.parent)) or Path()
        _locate_images(workspace, table, layout, folder.resolve(), with_ids(workspace, before))
    parts, adopted = _parts_of(workspace, table, layout, options)

    digest = _digest_of(parts)
    earlier = _earlier(store.all(), origin, digest, layout, options)
    name = options.name or (earlier.record.name if earlier else _free_name(store.all(), path))
    others = [stored for stored in store.all() if stored != earlier]
    _check_gold_does_not_vote(table, origin, layout, others)
    if IMAGE in layout.rows:
        state = keys.with_images(state, workspace.root, layout.rows[IMAGE], progress)
    repeated = earlier if earlier and earlier.record.digest == digest else None
    # A folder's labels are where its files lie now, even if the names are as they were.
    afresh = options.replace or bool(path and path.is_dir())
    if not options.replace:
        _check_same_rows(table, parts["rows"], state, earlier, others, bool(repeated))
    record = TableRecord(
        name=name,
        kind=layout.kind,
        origin=origin,
        modified_ns=path.stat().st_mtime_ns if path else None,
        digest=digest,
        rows=parts["rows"].height,
        labels=_count(parts["labels"]),
        label_columns=tuple(layout.label_columns),
        sources=(name,) if layout.kind == "machine" else tuple(layout.sources),
        lists_every_look=not layout.long,
        adopted=tuple(adopted),
        made_up_ids=layout.made_up_ids,
        options=remembered(options),
        home=as_text(workspace.root),
        changed_files=repeated.record.changed_files if repeated else changed_files(others),
    )
    unchanged = earlier and earlier.record == record.model_copy(
        update={"adopted": earlier.record.adopted, "home": earlier.record.home}
    )
    if earlier and unchanged and afresh:
        own = earlier.ids()
        unchanged = state.bound(earlier.key, own).equals(state.keys_of(own))
    with workspace.transaction():
        if not unchanged:
            added, hidden = store.add(record, parts), hidden_columns(store)
            state = keys.with_table(state, added, earlier, others, hidden, afresh=afresh)
            store.states.add(state, store.new_folder())
        workspace.file.save()
    workspace.save_settings()
    ids = state.placed(store.get(name).key, parts["rows"]["id"])
    new = parts["rows"].filter(~state.keys_of(ids).is_in(before["id"].implode()))
    if new.height and new.width == 1 and before.width > 1:
        layout.notes.append(
            f"The ids of {name} that are in no other table: {new.height:,}, such as "
            f"{new['id'][0]!r}. Nothing describes their rows yet."
        )
    if earlier:
        same = (earlier.record.digest, earlier.record.kind) == (digest, record.kind)
        layout.notes.append(f"{name} {'is unchanged' if same else 'replaces its earlier version'}.")
    if repeated and not afresh and not parts["rows"]["id"].equals(ids):
        layout.notes.append(
            f"{name} stays with the rows that it was first added for, whose ids have changed "
            "since. If it has their new ids, add it again with --replace."
        )
    aside = set_aside(workspace)
    return TableAdded(
        kind=record.kind,
        name=name,
        rows=record.rows,
        new_rows=new.height,
        labels=record.labels,
        sources=len(record.sources),
        columns=parts["rows"].columns,
        classes=workspace.ontology().names,
        set_aside=aside.names,
        notes=[*layout.notes, *aside.notes, *disputed_copies_notes(workspace)],
    )


def _count(labels: pl.DataFrame) -> int:
    """All that one source says of a multi-label row counts as one label."""
    return labels.n_unique(["id", "source"]) if "present" in labels else labels.height


def follow_folders(workspace: Workspace, progress: Progress) -> None:
    """Read each added folder of images again, so that the rows are its present files."""
    for record in (table.record for table in tables(workspace).all()):
        folder = as_path(record.origin or "")
        if record.origin and folder.is_dir() and next(iter(scanning.image_files(folder)), None):
            add_table(workspace, folder, TableOptions(), progress)


def changed_files(stored: list[StoredTable]) -> tuple[tuple[str, int], ...]:
    """The name and modification time of each table whose file has changed since it was added."""
    changed = []
    for record in (table.record for table in stored):
        if record.origin:
            file = record.origin.removesuffix(f" [{record.options.get('sheet')}]")
            with suppress(OSError):
                if (modified := as_path(file).stat().st_mtime_ns) != record.modified_ns:
                    changed.append((record.name, modified))
    return tuple(changed)


def _as_held(rows: pl.DataFrame, held: pl.DataFrame) -> pl.DataFrame:
    """The rows, without the apostrophe that an export put before text that the project holds."""
    for column in rows.drop("id").select(pl.selectors.string()):
        if held.schema.get(column.name) == pl.String and column.str.starts_with("'").any():
            bare, known = unguarded(column), held[column.name].implode()
            guarded = bare.is_in(known) & ~column.is_in(known)
            rows = rows.with_columns(bare.zip_with(guarded.fill_null(False), column))
    return rows


def _image_table(folder: Path) -> Table:
    """A table with one row for each image. Its `folder` column can be a label or a group."""
    scanning.require_images(folder, None)
    paths = [path.relative_to(folder) for path in scanning.image_files(folder)]
    cells = {
        IMAGE: [as_text(path.as_posix()) for path in paths],
        _FOLDER: [as_text(path.parent.name) or None for path in paths],
    }
    frame = pl.DataFrame(cells, dict.fromkeys(cells, pl.String))
    return Table(str(folder), frame, frame[IMAGE], "image")


def _ids_are_taken(stored: list[StoredTable], folder: Path, layout: Layout) -> bool:
    """Whether another added folder has files of the same names, as cameras give them."""
    others = (one for one in stored if one.record.origin not in (None, as_text(folder)))
    return any(
        as_path(str(one.record.origin)).is_dir()
        and layout.rows["id"].is_in(one.ids().implode()).any()
        for one in others
    )


def _locate_images(
    workspace: Workspace, table: Table, layout: Layout, folder: Path, held: pl.DataFrame
) -> None:
    names = layout.rows[IMAGE]
    paths = [
        admitted(folder / as_path(name.replace("\\", "/"))) if name else None for name in names
    ]
    missing = [row for row, path in enumerate(paths) if path and not path.is_file()]
    if missing and IMAGE in held:
        # An export names a row's image without saying which folder it is in.
        files = dict(held.select("id", IMAGE).drop_nulls().rows())
        for row in missing:
            file = as_path(files.get(layout.rows["id"][row], ""))
            if file.as_posix().endswith(f"/{names[row]}"):
                paths[row] = file
        missing = [row for row in missing if not Path(paths[row] or "").is_file()]
    if missing and len(missing) == names.count():
        raise LabelwrightError(
            f"{table.place(missing[0])}: there is no image {paths[missing[0]]}, nor any of the "
            "others. Give their folder with --images."
        )
    if missing:
        layout.notes.append(f"Images not found: {listed(names.gather(missing), 5)}.")
    # Paths inside the project are kept relative to it, so that the two can move together.
    stored = [
        path and as_text(path).removeprefix(as_text(workspace.root / "_")[:-1]) for path in paths
    ]
    layout.rows = layout.rows.with_columns(pl.Series(IMAGE, stored, pl.String))


def _earlier(
    stored: list[StoredTable], origin: str | None, digest: str, layout: Layout, asked: TableOptions
) -> StoredTable | None:
    """The table that this is a new version of. One file may give votes and labels side by side."""
    for table in stored:
        record = table.record
        same_part = (record.kind == "votes") == (layout.kind == "votes") and (
            record.kind in ("rows", "votes") or list(record.label_columns) == layout.label_columns
        )
        same = same_part and (record.origin == origin if origin else record.digest == digest)
        if asked.name == record.name and not (same or asked.replace):
            raise LabelwrightError(
                f"The project has a different table named {record.name!r}. "
                "Add --replace to use this one in its place, or choose another --name."
            )
        if asked.name == record.name or (same and not asked.name):
            return table
    return None


def _free_name(stored: list[StoredTable], path: Path | None) -> str:
    base = as_text(Path(path.name.removesuffix(".gz")).stem) if path else "frame"
    taken = {table.record.name for table in stored}
    names = (base if number == 1 else f"{base}-{number}" for number in range(1, len(taken) + 2))
    return next(name for name in names if name not in taken)


def _check_gold_does_not_vote(
    table: Table, origin: str | None, layout: Layout, others: list[StoredTable]
) -> None:
    """One column as both would put the gold in the label model, and score it against itself."""
    for record in (other.record for other in others if origin and other.record.origin == origin):
        if {record.kind, layout.kind} == {"gold", "votes"}:
            wide = layout.sources if layout.kind == "votes" else record.sources
            gold = record.label_columns if layout.kind == "votes" else layout.label_columns
            if both := [column for column in gold if column in wide]:
                raise LabelwrightError(
                    f"{table.origin}: the column {both[0]!r} cannot both vote and be gold. Add "
                    f"the votes with --as votes --label-column {both[0]}, which leaves it out."
                )


def _check_same_rows(
    table: Table,
    rows: pl.DataFrame,
    state: RowState,
    earlier: StoredTable | None,
    others: list[StoredTable],
    repeated: bool,
) -> None:
    """Two files that both count from 0 would otherwise put one's labels on the other's rows."""
    ours = {name_key(column): column for column in rows.columns if column != "id"}
    rivals = [
        one for one in others if ours.keys() & map(name_key, one.scan("rows").collect_schema())
    ]
    if earlier and rivals and repeated:
        rows = rows.with_columns(state.placed(earlier.key, rows["id"]))
    elif earlier and rivals:
        # A new version may renumber its own rows, as the other tables follow them.
        before = keys.present_ids(state, earlier)
        moves = keys.recognised(state, rows, before, others).filter(
            (pl.col("was") != pl.col("id")) | ~pl.col("here")
        )
        moved = pl.col("id").is_in(pl.concat([moves["id"], moves.filter("here")["was"]]).implode())
        if before.equals(earlier.ids()):  # Else it may still have the ids that the rows have left.
            rows = rows.filter(~(moved & pl.col("id").is_in(before.implode())))
    for other in rivals:
        (theirs,) = keys.shown_parts([other], (), state)
        for column in (c for c in theirs.columns if name_key(c) in ours):
            new = pl.DataFrame(
                {"id": rows["id"], "new": as_text_column(rows[ours[name_key(column)]])}
            )
            old = pl.DataFrame({"id": theirs["id"], "old": as_text_column(theirs[column])})
            differing = new.join(old, on="id").filter(pl.col("new") != pl.col("old"))
            if differing.height:
                raise LabelwrightError(
                    f"{table.origin}: the id {differing['id'][0]!r} has another {column!r} in "
                    f"{other.record.name}. Give different rows different ids, or add --replace if "
                    "this is a newer version of the row."
                )


def _parts_of(
    workspace: Workspace, table: Table, layout: Layout, options: TableOptions
) -> tuple[dict[Part, pl.DataFrame], list[str]]:
    """The parts of a table to store, and the classes that are new to the project."""
    labels, shares, ids = layout.labels, layout.probabilities, layout.rows["id"]
    if "present" in labels:
        return _multi_label_parts(workspace, table, layout, options)
    if options.covers is not None:
        raise LabelwrightError("--covers is for boxes and multi-label rows. Add --multi-label.")
    if shares is not None and labels.is_empty():
        best = named(shares.to_numpy().argmax(axis=1), shares.columns)
        labels = pl.DataFrame({"source": "", "label": best}).with_row_index("row")
        labels = labels.filter(shares.to_series().is_not_null())
    mentioned = labels.select("row", "label")
    if shares is not None:
        heads = pl.DataFrame({"row": 0, "label": shares.columns}, mentioned.schema)
        mentioned = pl.concat([mentioned, heads])
    full_grid = not layout.long and 0 < len(layout.sources) * len(ids) == labels.height
    spelled = spell(
        workspace, table, mentioned, options.mapping, options.abstain, full_grid=full_grid
    )
    adopt(workspace, spelled.new)
    layout.notes += spelled.notes
    labels = labels.with_columns(
        id=ids.gather(labels["row"]),
        label=pl.col("label").replace_strict(spelled.classes, default=None, return_dtype=pl.String),
    ).drop_nulls("label")
    if labels.is_empty() and layout.kind != "rows":
        raise LabelwrightError(f"{table.origin} has only blanks and abstentions. Add its labels.")
    once, first = ids.is_first_distinct(), labels
    if not once.all():
        first = labels.unique(["id", "source"], keep="first", maintain_order=True)
        if not layout.long:
            _check_repeats(table, layout, labels)
        elif repeats := labels.height - first.height:
            layout.notes.append(f"Repeated votes of a source on a row, left out: {repeats:,}.")
    parts: dict[Part, pl.DataFrame] = {
        "rows": layout.rows.filter(once),
        "labels": first.select("id", "source", "label"),
    }
    if shares is not None:
        merged: dict[str, list[str]] = {}
        for column in shares.columns:
            merged.setdefault(spelled.classes.get(column, column), []).append(column)
        sums = shares.select(
            pl.sum_horizontal(columns, ignore_nulls=False).alias(f"p_{name}")
            for name, columns in merged.items()
        )
        parts["probabilities"] = sums.with_columns(ids).filter(once).drop_nulls()
    return parts, spelled.new


def _multi_label_parts(
    workspace: Workspace, table: Table, layout: Layout, options: TableOptions
) -> tuple[dict[Part, pl.DataFrame], list[str]]:
    verdicts, ids = layout.labels, layout.rows["id"]
    covers = None if options.covers is None else class_names(options.covers)
    mentioned = verdicts.select("row", "label").drop_nulls()
    heads = pl.DataFrame({"row": [0] * len(covers or ()), "label": covers or []}, mentioned.schema)
    spelled = spell(
        workspace, table, pl.concat([mentioned, heads]), options.mapping, options.abstain
    )
    adopt(workspace, spelled.new)
    labels = judged_classes(
        table,
        verdicts.with_columns(id=ids.gather(verdicts["row"])),
        spelled.classes,
        covers and list(dict.fromkeys(spelled.classes.get(name, name) for name in covers)),
        by_source=layout.kind == "votes" and not layout.long,
    )
    if labels.is_empty() and layout.kind != "rows":
        raise LabelwrightError(
            f"{table.origin} has only blanks, abstentions and empty lists. Add its labels, or "
            "name the classes that its rows lack with --covers."
        )
    layout.notes += spelled.notes
    if layout.kind in ("human", "gold", "machine"):
        layout.notes += unknown_classes_notes(labels, workspace.ontology().names)
    once = ids.is_first_distinct()
    if not layout.long and (clash := ~once & layout.rows.to_struct().is_first_distinct()).any():
        row = clash.arg_true()[0]
        raise LabelwrightError(
            f"{table.place(row)}: the id {ids[row]!r} is also on a different row. Give each row "
            "its own id."
        )
    return {"rows": layout.rows.filter(once), "labels": labels}, spelled.new


def _check_repeats(table: Table, layout: Layout, labels: pl.DataFrame) -> None:
    """A row may be there twice. Two different rows may not share an id."""
    ids = layout.rows["id"]
    other_fields = ~ids.is_first_distinct() & layout.rows.to_struct().is_first_distinct()
    other_label = labels.filter(pl.col("label") != pl.col("label").first().over("id", "source"))
    if clashes := [*other_fields.arg_true()[:1], *other_label["row"][:1]]:
        raise LabelwrightError(
            f"{table.place(clashes[0])}: the id {ids[clashes[0]]!r} is also on a different row. "
            "Give each row its own id, or add several opinions on a row with --as votes."
        )
    layout.notes.append(f"Rows that repeat another, left out: {len(ids) - ids.n_unique():,}.")


def _digest_of(parts: Mapping[Part, pl.DataFrame]) -> str:
    """A hash of a table's stored parts, which is the same for the same content."""
    digest = hashlib.sha256()
    for piece in (piece for part in parts.values() for piece in part.iter_slices(100_000)):
        text = io.BytesIO()
        pl.DataFrame(map(as_text_column, piece)).write_csv(text)
        digest.update(text.getbuffer())
    return digest.hexdigest()[:32]
