"""Routes that list, take and compare snapshots."""

import io
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
import polars as pl
from fastapi import APIRouter, Query
from pydantic import BaseModel, TypeAdapter

from labelwright.core.boxes import CORNERS
from labelwright.core.items import fingerprint
from labelwright.core.progress import Progress
from labelwright.review.context import Context
from labelwright.review.jobs import Job, JobStatus
from labelwright.store.code_stamp import code_stamp
from labelwright.store.moments import Moment, now, state_of
from labelwright.store.snapshots import NOW, Snapshots
from labelwright.store.workspace import Workspace, open_workspace
from labelwright.verbs.diff import CHANGES, ChangedItem, Differences, compare
from labelwright.verbs.snapshots import SnapshotList, is_now, list_snapshots, take_snapshot

router = APIRouter(prefix="/api")
_COMPARISONS, _TABLES = "comparisons", ("items", "before", "after")


class NewSnapshot(BaseModel):
    """The name for a snapshot."""

    name: str


class Versions(BaseModel):
    """The two snapshots to compare. Either may be `now`."""

    before: str
    after: str = NOW


class VersionLabel(BaseModel):
    """A label as one version has it, and what became of it."""

    name: str
    box: list[float]
    change: str


class ItemChange(BaseModel):
    """A changed item with its labels in both versions."""

    changes: ChangedItem
    width: int | None
    height: int | None
    text: str | None
    before: list[VersionLabel]
    after: list[VersionLabel]


class ComparisonPage(BaseModel):
    """A comparison's counts, and one page of its items."""

    key: str
    """It changes whenever the comparison has to be made again."""
    differences: Differences | None = None
    """None until a job has made the comparison."""
    total: int = 0
    items: list[ItemChange] = []


@router.get("/snapshots")
def snapshots(context: Context) -> SnapshotList:
    """The project's snapshots."""
    with context.opened() as workspace:
        return list_snapshots(workspace)


@router.post("/snapshots")
def start_snapshot(new: NewSnapshot, context: Context) -> JobStatus:
    """Take a snapshot in a job. A name that it cannot have is refused at once."""
    with context.opened() as workspace:
        name = Snapshots(workspace).check_name(new.name)
    work = partial(_take, context.root, name)
    return context.jobs.submit(Job("snapshot", "Taking a snapshot", work))


@router.post("/snapshots/compare")
def start_comparison(versions: Versions, context: Context) -> JobStatus:
    """Compare two versions in a job, in place of any comparison that is under way."""
    if earlier := context.jobs.latest("compare"):
        context.jobs.cancel(earlier.id)
    work = partial(_compare, context.root, versions.before, versions.after)
    return context.jobs.submit(Job("compare", "Comparing snapshots", work))


@router.get("/snapshots/comparison")
def comparison(
    context: Context,
    before: str,
    after: str = NOW,
    change: str | None = None,
    name: str | None = None,
    offset: Annotated[int, Query(ge=0)] = 0,
    limit: Annotated[int, Query(ge=1, le=100)] = 12,
) -> ComparisonPage:
    """A comparison, with the items that have this kind of `change` in the class of this `name`."""
    with context.opened() as workspace:
        key = _key(workspace, before, after)
        if not (stored := workspace.cache.get(_COMPARISONS, key)):
            return ComparisonPage(key=key)
    items, *sides = (pl.read_parquet(stored[table].tobytes()) for table in _TABLES)
    if change or name:
        wanted = pl.col("change").is_in([change] if change else CHANGES)
        labels = pl.concat(sides).filter(wanted & (pl.col("class") == name if name else True))
        items = items.filter(pl.col("item").is_in(labels["item"].implode()))
    shown = items.slice(offset, limit)
    old, new = (side.filter(pl.col("item").is_in(shown["item"].implode())) for side in sides)
    return ComparisonPage(
        key=key,
        differences=TypeAdapter(Differences).validate_json(stored["differences"].tobytes()),
        total=items.height,
        items=[
            ItemChange.model_validate(
                {**row, "changes": row, "before": _labels(old, row), "after": _labels(new, row)}
            )
            for row in shown.to_dicts()
        ],
    )


def _labels(labels: pl.DataFrame, row: dict[str, object]) -> list[dict[str, object]]:
    own = labels.filter(pl.col("item") == row["item"])
    return own.select("change", name="class", box=pl.concat_list(CORNERS)).to_dicts()


def _key(workspace: Workspace, before: str, after: str, begun: Moment | None = None) -> str:
    """With the blind items, so that no comparison from before an audit is shown during it."""
    store = Snapshots(workspace)
    versions = [
        state_of(workspace, begun) if is_now(name) else store.get(name).created
        for name in (before, after)
    ]
    return fingerprint(versions, sorted(workspace.queues.hidden_items()), code_stamp())


def _take(root: Path, name: str, progress: Progress) -> str:
    with open_workspace(root, "read") as workspace:
        return take_snapshot(workspace, name, progress).name


def _compare(root: Path, before: str, after: str, progress: Progress) -> None:
    with open_workspace(root, "read") as workspace:
        begun, blind = now(workspace), workspace.queues.hidden_items()
        found = compare(workspace, before, after, progress)
        parts = {"differences": TypeAdapter(Differences).dump_json(found.differences)}
        for table in _TABLES:
            getattr(found, table).write_parquet(buffer := io.BytesIO())
            parts[table] = buffer.getvalue()
        arrays = {name: np.frombuffer(content, np.uint8) for name, content in parts.items()}
        if workspace.queues.hidden_items() == blind:
            workspace.cache.put(_COMPARISONS, _key(workspace, before, after, begun), arrays)
