"""The project's tables merged into one frame of rows, each under a lasting key."""

from typing import Literal
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl

from labelwright.classification import history, keys
from labelwright.core.arrays import Ints
from labelwright.core.files import as_path, as_text
from labelwright.core.ontology import name_key
from labelwright.core.progress import Progress
from labelwright.formats.naming import split_in
from labelwright.ingest.identity import Recogniser, identify_stored_items
from labelwright.sources.rows.protocol import GROUP, IMAGE, IMAGE_ID, TEXT
from labelwright.store.row_states import RowState
from labelwright.store.row_tables import Part, RowTables, StoredTable
from labelwright.store.runs import Run
from labelwright.store.workspace import Workspace

IMAGE_IDS = "image_ids"
"""The name under which a snapshot keeps what identified each row's image."""
_IMAGES_CHECKED: WeakKeyDictionary[Workspace, int] = WeakKeyDictionary()
"""The state whose image files a command has compared with the disk, which once is enough."""


def tables(workspace: Workspace) -> RowTables:
    """The project's store of tables."""
    return RowTables(workspace.connection, workspace.data, workspace.ontologies)


def hidden_columns(store: RowTables) -> set[str]:
    """The keys of the columns that any table has held labels in, which nobody is shown."""
    return {name_key(c) for t in store.all(removed_too=True) for c in t.record.label_columns}


def row_state(workspace: Workspace, *, check_images: bool = True) -> RowState:
    """The rows' keys, brought up to date with the tables and with the image files on disk."""
    store = tables(workspace)
    live, saved = store.all(), store.states.latest()
    if saved is None and not store.all(removed_too=True):
        return RowState()
    if saved and workspace.frozen:
        return saved
    state = saved
    if state and check_images and _IMAGES_CHECKED.get(workspace) != state.number:
        state = keys.with_images(state, workspace.root, image_names(live))
    if state is None or state is not saved or state.tables != tuple(one.key for one in live):
        with workspace.transaction():
            # The page and `status` hold no lock, so another command may have got here first.
            if not workspace.connection.in_transaction:
                workspace.connection.execute("BEGIN IMMEDIATE")
            live, hidden, latest = store.all(), hidden_columns(store), store.states.latest()
            state = (state if latest == saved else latest) or history.replayed(
                workspace, store, hidden
            )
            state = keys.with_images(state, workspace.root, image_names(live))
            parts = keys.shown_parts(live, hidden, state)
            state = keys.followed(state, live, keys.content(state, parts))
            store.states.add(state, store.new_folder())
    if check_images:
        _IMAGES_CHECKED[workspace] = state.number
    return state


def image_names(stored: list[StoredTable]) -> pl.Series:
    """The image files that these tables name, as they are stored."""
    scans = (table.scan("rows") for table in stored)
    named = [
        scan.select(IMAGE).collect()[IMAGE] for scan in scans if IMAGE in scan.collect_schema()
    ]
    return pl.concat([pl.Series(IMAGE, [], pl.String), *named])


def has_images_or_text(workspace: Workspace) -> bool:
    """Whether any table has a column that a zero-shot model reads by default."""
    return bool({IMAGE, TEXT} & _columns(workspace))


def row_noun(workspace: Workspace) -> Literal["image", "row"]:
    """What a user calls one of the rows: an image, if it is one and has no text."""
    return "image" if {IMAGE, TEXT} & _columns(workspace) == {IMAGE} else "row"


def _columns(workspace: Workspace) -> set[str]:
    return {name for one in tables(workspace).all() for name in one.scan("rows").collect_schema()}


def all_rows(workspace: Workspace, only: str | None = None) -> pl.DataFrame:
    """Every row, or the one with this key: `id`, which holds the key, and the fields.

    Tables that share an id add to its row. A column that any table has held labels in is left
    out, wherever it came from. Whatever is shown to the user goes through `with_ids`.
    """
    store, state = tables(workspace), row_state(workspace, check_images=only is None)
    wanted = only and state.ids_of(pl.Series([only]))[0]
    rows = keys.merged(keys.shown_parts(store.all(), hidden_columns(store), state, wanted))
    rows = rows.with_columns(state.keys_of(rows["id"]))
    if only is not None:
        rows = rows.filter(id=only)
    if IMAGE in rows:
        if only and keys.with_images(state, workspace.root, rows[IMAGE]) is not state:
            return all_rows(workspace).filter(id=only)
        paths = [path and as_text(workspace.root / as_path(path)) for path in rows[IMAGE]]
        rows = rows.with_columns(pl.Series(IMAGE, paths, pl.String))
    return rows


def with_ids(workspace: Workspace, rows: pl.DataFrame) -> pl.DataFrame:
    """The rows with the ids that their tables give them now, in place of their keys."""
    return rows.with_columns(row_state(workspace, check_images=False).ids_of(rows["id"]))


def row_id(workspace: Workspace, key: str) -> str:
    """The present id of the row with this key."""
    return str(with_ids(workspace, pl.DataFrame({"id": [key]})).item())


def row_key(workspace: Workspace, id: str) -> str | None:
    """The key of the row that has this id now, if any has."""
    present = row_state(workspace).scan("known").filter("here", id=id)
    return next(iter(present.select("key").collect()["key"]), None)


def keyed(workspace: Workspace, table: StoredTable, part: Part) -> pl.DataFrame:
    """A part of a table, whose `id` holds the keys of the rows that it was given for."""
    held = table.scan(part).collect()
    if part == "labels" and workspace.file.settings.multi_label:
        held = held if "present" in held else held.with_columns(present=True)
    elif part == "labels" and "present" in held:
        # The project has become single-label, in which a row with several classes has no label.
        held = held.filter("present").drop("present").unique(["id", "source"], keep="none")
    return held.with_columns(row_state(workspace, check_images=False).bound(table.key, held["id"]))


def run_labels(workspace: Workspace, run: Run, *columns: str) -> pl.DataFrame:
    """A run's labels, or these of their columns, whose `id` holds each row's key."""
    labels = run.scan("labels").select(("id", *columns) if columns else pl.all()).collect()
    return labels.with_columns(
        row_state(workspace, check_images=False).in_run(run.id, labels["id"])
    )


def run_keys(workspace: Workspace, run: Run) -> pl.Series:
    """The key of each of a run's rows, in the order by which its votes name them."""
    return run_labels(workspace, run, "taught")["id"]


def stale_votes_notes(workspace: Workspace, run: Run) -> list[str]:
    """A note, if votes were added after this run."""
    voters = {table.record.digest for table in tables(workspace).all("votes", "machine")}
    if voters - set(run.row_manifest["tables"].values()):
        return [f"Votes were added after run {run.id}. Run `labelwright label` to count them."]
    return []


def units(rows: pl.DataFrame) -> Ints:
    """Each row's unit of sampling: a number that only the rows of its group share. -> (N,)."""
    own = np.arange(rows.height)
    if GROUP not in rows:
        return own
    ranks = rows[GROUP].rank("dense").fill_null(0).cast(pl.Int64).to_numpy()
    return np.where(ranks > 0, -ranks, own)


def own_splits(rows: pl.DataFrame) -> pl.Series:
    """The splits in a table's own `split` column, or nulls if it has none."""
    for column in (one for one in rows if one.name.casefold() == "split"):
        if column.dtype == pl.String:
            names = {text: split_in(text) for text in column.drop_nulls().unique()}
            return column.replace_strict(names, default=None, return_dtype=pl.String)
    return pl.repeat(None, rows.height, dtype=pl.String, eager=True)


def with_image_ids(workspace: Workspace, rows: pl.DataFrame, progress: Progress) -> pl.DataFrame:
    """Add what identifies each image, so that an edited image is a changed row."""
    if IMAGE not in rows:
        return rows
    if workspace.frozen:
        return rows.join(workspace.frozen.table(IMAGE_IDS), "id", "left", maintain_order="left")
    identify_stored_items(workspace)
    ids, recogniser = [], Recogniser(workspace)
    with workspace.transaction():
        for done, text in enumerate(rows[IMAGE], 1):
            path = as_path(text or "")
            ids.append(text and recogniser.register(path, as_text(path.name))[0])
            progress("Reading files", done, rows.height)
    return rows.with_columns(pl.Series(IMAGE_ID, ids, pl.String))
