"""What a project's tables come to: one frame of rows, and people's labels on them."""

import numpy as np
import polars as pl

from labelwright.core.arrays import Ints
from labelwright.core.files import as_path, as_text
from labelwright.core.ontology import name_key
from labelwright.core.progress import Progress
from labelwright.sources.rows.protocol import GROUP, IMAGE, PICTURE
from labelwright.store.row_tables import RowTables
from labelwright.store.runs import Run
from labelwright.store.workspace import Workspace
from labelwright.workflows.adding.registering import register


def tables(workspace: Workspace) -> RowTables:
    return RowTables(workspace.connection, workspace.data, workspace.ontologies)


def is_table_project(workspace: Workspace) -> bool:
    return bool(workspace.file.settings.sources or tables(workspace).all(removed_too=True))


def all_rows(workspace: Workspace, only: str | None = None) -> pl.DataFrame:
    """`id` and the fields of every row, or of one. Tables that share an id add to its row.

    A column that any table has held labels in is left out, wherever it came from.
    """
    store = tables(workspace)
    hidden = {name_key(c) for t in store.all(removed_too=True) for c in t.record.label_columns}
    spellings: dict[str, str] = {}
    parts = []
    for table in store.all():
        rows = table.scan("rows")
        shown = [c for c in rows.collect_schema() if name_key(c) not in hidden - {"id"}]
        rows = rows.select(shown).rename({c: spellings.setdefault(name_key(c), c) for c in shown})
        parts.append((rows if only is None else rows.filter(id=only)).collect())
    # Rows keep the order of the tables that describe them, not of the votes that mention them.
    parts.sort(key=lambda part: part.width == 1)
    merged = pl.concat([pl.DataFrame(schema={"id": pl.String}), *parts], how="diagonal_relaxed")
    if len(parts) > 1:
        merged = merged.group_by("id", maintain_order=True).agg(pl.all().last(ignore_nulls=True))
    if IMAGE in merged:
        paths = [path and as_text(workspace.root / as_path(path)) for path in merged[IMAGE]]
        merged = merged.with_columns(pl.Series(IMAGE, paths, pl.String))
    return merged


def stale_votes_notes(workspace: Workspace, run: Run) -> list[str]:
    voters = {table.record.digest for table in tables(workspace).all("votes", "machine")}
    if voters - set(run.manifest["tables"].values()):
        return [f"Votes were added after run {run.id}. Run `labelwright label` to count them."]
    return []


def units(rows: pl.DataFrame) -> Ints:
    """(N,) a number that the rows of one group share, and that any other row has to itself."""
    own = np.arange(rows.height)
    if GROUP not in rows:
        return own
    ranks = rows[GROUP].rank("dense").fill_null(0).cast(pl.Int64).to_numpy()
    return np.where(ranks > 0, -ranks, own)


def with_picture_ids(workspace: Workspace, rows: pl.DataFrame, progress: Progress) -> pl.DataFrame:
    """Add what identifies each picture's bytes, so that an edited picture is a changed row."""
    if IMAGE not in rows:
        return rows
    ids = []
    with workspace.transaction():
        for done, text in enumerate(rows[IMAGE], 1):
            path = as_path(text or "")
            known = workspace.items.file(path)
            ids.append(text and register(workspace, path, as_text(path.name), known)[0])
            progress("Reading files", done, rows.height)
    return rows.with_columns(pl.Series(PICTURE, ids, pl.String))
