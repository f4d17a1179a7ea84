"""Give keys to the rows of a project of format 6, by replaying the versions of its tables.

Such a project names a row by the id that it had at the time, so each answer, pick and run is
given the key that its id then stood for.
"""

from collections.abc import Collection, Sequence
from datetime import datetime

import polars as pl

from labelwright.classification import keys
from labelwright.core.files import as_path
from labelwright.core.items import content_id
from labelwright.sources.rows.protocol import IMAGE
from labelwright.store.row_states import RowState
from labelwright.store.row_tables import RowTables, StoredTable
from labelwright.store.runs import Run
from labelwright.store.workspace import Workspace


def replayed(workspace: Workspace, store: RowTables, hidden: Collection[str]) -> RowState:
    """The state after the last table was added. Answers and picks are given their keys."""
    versions, runs = store.all(removed_too=True), workspace.runs.all()
    mentions = store.states.dated_mentions().with_columns(key="item")
    state = _with_last_seen_images(workspace, keys.shown_parts(versions, hidden, RowState()))
    live: list[StoredTable] = []
    kept, last_names = store.all(), {table.record.name: table for table in versions}
    for table, added in zip(versions, _seconds_added(versions, runs, mentions), strict=True):
        # When a table was removed is not recorded. One that gave this one's ids had made way.
        earlier = next((one for one in live if one.record.name == table.record.name), None)
        removed = [one for one in live if one not in kept and last_names[one.record.name] == one]
        removed = [one for one in removed if one.describes and table.describes]
        earlier = earlier or next((one for one in removed if _share_ids(one, table)), None)
        others = [one for one in live if one != earlier]
        state = keys.with_table(state, table, earlier, others, hidden)
        live = [*others, table]
        later = pl.when(pl.col("second") >= added).then(state.keys_of(mentions["item"]))
        mentions = mentions.with_columns(key=later.otherwise("key"))
        for run in runs:
            if (
                table.record.digest in run.row_manifest["tables"].values()
                and _sealed(run) + 1 > added
            ):
                own = run.scan("labels").select("id").collect()["id"]
                state = keys.linked(state, "runs", str(run.id), own, state.keys_of(own))
    moved = mentions.filter(pl.col("key") != pl.col("item"))
    store.states.give_keys(moved.select("table", "number", "key").rows())
    return state


def _share_ids(one: StoredTable, other: StoredTable) -> bool:
    return bool(one.ids().is_in(other.ids().implode()).any())


def _sealed(run: Run) -> float:
    return datetime.fromisoformat(run.row_manifest["sealed"]).timestamp()


def _seconds_added(
    versions: Sequence[StoredTable], runs: Sequence[Run], mentions: pl.DataFrame
) -> list[float]:
    """When each was stored. Answers are dated to the second; a tie goes to the earlier table."""
    stored = [(table.folder / "rows.parquet").stat().st_mtime for table in versions]
    first_use = min([*map(_sealed, runs), *mentions["second"].sort().head(1)], default=stored[0])
    if stored[0] > first_use + 1:
        # A copy of the project has lost those times. A table came after its file was last saved.
        stored = [(table.record.modified_ns or 0) / 1e9 for table in versions]
    times = [0.0]
    for table, time in zip(versions[1:], stored[1:], strict=True):
        users = (run for run in runs if table.record.digest in run.row_manifest["tables"].values())
        used = next((_sealed(run) for run in users if _sealed(run) > time - 1), None)
        times.append(max(times[-1], min(time, used or time) if time else used or times[-1]))
    return times


def _with_last_seen_images(workspace: Workspace, parts: Sequence[pl.DataFrame]) -> RowState:
    """A file that has changed since a command last read it stands for what it held then."""
    names = [part[IMAGE] for part in parts if IMAGE in part]
    if not names:
        return RowState()
    state = keys.with_images(RowState(), workspace.root, pl.concat(names))
    images = []
    for name, stamp, pixels in state.read("images").rows():
        path = workspace.root / as_path(name)
        seen = workspace.items.file(path)
        if seen and not (pixels and content_id(path) == seen.item):
            stamp, pixels = "changed", keys.BY_BYTES + seen.item
        images.append((name, stamp, pixels))
    return state.changed(images=pl.DataFrame(images, state.read("images").schema, orient="row"))
