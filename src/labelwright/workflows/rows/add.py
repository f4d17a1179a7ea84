"""`add` for a table: rows to classify, labels on them, or votes."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from labelwright import formats
from labelwright.core.errors import LabelwrightError, check_choice, listed
from labelwright.core.files import as_path, as_text, is_url
from labelwright.core.ontology import name_key
from labelwright.formats.tables.reading import Table, as_text_column, is_table
from labelwright.sources.rows.protocol import IMAGE
from labelwright.store.row_tables import StoredTable, TableRecord
from labelwright.store.workspace import Workspace
from labelwright.workflows.adding import scanning
from labelwright.workflows.rows.contents import all_rows, is_table_project, tables
from labelwright.workflows.rows.habits import as_last_time, read_as_usual, remembered
from labelwright.workflows.rows.layout import Layout, TableOptions, lay_out
from labelwright.workflows.rows.spellings import known_keys
from labelwright.workflows.rows.table_parts import digest_of, parts_of

KINDS = ("human", "machine", "gold", "votes", "rows")
TABLE_FORMATS = ("table", "csv", "tsv", "jsonl", "xlsx")


@dataclass(frozen=True)
class TableAdded:
    kind: str
    name: str
    rows: int
    new_rows: int
    labels: int
    """Labels, or votes."""
    sources: int
    columns: list[str]
    classes: list[str]
    notes: list[str]


def holds_rows(
    workspace: Workspace, source: Any, options: TableOptions, format: str | None
) -> bool:
    """Whether this is to be added as rows, and not as pictures or labelled boxes."""
    if not isinstance(source, Path):
        return True
    if format is not None:
        return is_table_project(workspace) or format.lower() in TABLE_FORMATS
    if options.kind in ("votes", "rows") or options.named_columns or is_table_project(workspace):
        return True
    return is_table(source) and not formats.detect(source)


def add_table(workspace: Workspace, source: Any, options: TableOptions) -> TableAdded:
    if options.kind:
        check_choice("value for --as", options.kind, KINDS)
    if not tables(workspace).all(removed_too=True) and (
        workspace.items.watched() or workspace.datasets.all()
    ):
        raise LabelwrightError(
            f"The project in {workspace.root} labels boxes, and this is a table of rows. "
            "Give it a project of its own with --project."
        )
    if isinstance(source, Path) and is_url(source):
        raise LabelwrightError("Rows are read from disk, not from a URL. Download them first.")
    path = source.resolve() if isinstance(source, Path) else None
    origin = as_text(path) + (f" [{options.sheet}]" if options.sheet else "") if path else None
    store = tables(workspace)
    options = as_last_time(store.all(), origin, options)
    if path and path.is_dir():
        table = _picture_table(path)
    else:
        table, options = read_as_usual(store.all(), source, options)
    layout = lay_out(table, options, known_keys(workspace, options.mapping))
    if IMAGE in layout.rows:
        folder = options.images or (path and (path if path.is_dir() else path.parent)) or Path()
        _locate_pictures(workspace, table, layout, folder.resolve())
    parts, adopted = parts_of(workspace, table, layout, options)

    digest = digest_of(parts)
    earlier = _earlier(store.all(), origin, digest, layout, options)
    name = options.name or (earlier.record.name if earlier else _free_name(store.all(), path))
    others = [stored for stored in store.all() if stored != earlier]
    _check_gold_does_not_vote(table, origin, layout, others)
    if not options.replace:
        _check_same_rows(table, parts["rows"], others)
    record = TableRecord(
        name=name,
        kind=layout.kind,
        origin=origin,
        modified_ns=path.stat().st_mtime_ns if path else None,
        digest=digest,
        rows=parts["rows"].height,
        labels=parts["labels"].height,
        label_columns=tuple(layout.label_columns),
        sources=(name,) if layout.kind == "machine" else tuple(layout.sources),
        lists_every_look=not layout.long,
        adopted=tuple(adopted),
        made_up_ids=layout.made_up_ids,
        options=remembered(options),
    )
    before = all_rows(workspace)
    unchanged = earlier and earlier.record == record.model_copy(
        update={"adopted": earlier.record.adopted}
    )
    with workspace.transaction():
        if not unchanged:
            store.add(record, parts)
        workspace.file.save()
    workspace.save_settings()
    new = parts["rows"].join(before.select("id"), on="id", how="anti")
    if new.height and new.width == 1 and before.width > 1:
        layout.notes.append(
            f"{new.height:,} of its ids, such as {new['id'][0]!r}, are in no other table, so "
            "nothing describes their rows yet."
        )
    if earlier:
        same = (earlier.record.digest, earlier.record.kind) == (digest, record.kind)
        layout.notes.append(f"{name} {'is unchanged' if same else 'replaces its earlier version'}.")
    return TableAdded(
        kind=record.kind,
        name=name,
        rows=record.rows,
        new_rows=new.height,
        labels=record.labels,
        sources=len(record.sources),
        columns=parts["rows"].columns,
        classes=workspace.ontology().names,
        notes=layout.notes,
    )


def _picture_table(folder: Path) -> Table:
    """A row a picture. Its `folder` can serve as its label or its group."""
    scanning.require_pictures(folder, None)
    paths = [path.relative_to(folder) for path in scanning.picture_files(folder)]
    cells = {
        IMAGE: [as_text(path.as_posix()) for path in paths],
        "folder": [as_text(path.parent.name) or None for path in paths],
    }
    frame = pl.DataFrame(cells, dict.fromkeys(cells, pl.String))
    return Table(str(folder), frame, frame[IMAGE], "picture")


def _locate_pictures(workspace: Workspace, table: Table, layout: Layout, folder: Path) -> None:
    names = layout.rows[IMAGE]
    paths = [folder / as_path(name.replace("\\", "/")) if name else None for name in names]
    missing = [row for row, path in enumerate(paths) if path and not path.is_file()]
    if missing and len(missing) == names.count():
        raise LabelwrightError(
            f"{table.place(missing[0])}: there is no picture {paths[missing[0]]}, nor any of the "
            "others. Give their folder with --images."
        )
    if missing:
        layout.notes.append(f"Pictures not found: {listed(names.gather(missing), 5)}.")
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


def _check_same_rows(table: Table, rows: pl.DataFrame, others: list[StoredTable]) -> None:
    """Two files that both count from 0 would otherwise put one's labels on the other's rows."""
    ours = {name_key(column): column for column in rows.columns}
    for other in others:
        scan = other.scan("rows")
        shared = [c for c in scan.collect_schema() if name_key(c) in ours and c != "id"]
        for column in shared:
            theirs = scan.select("id", column).collect()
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
