"""Routes that check a dataset's health, show what was found, and say what a fix acts on."""

from functools import partial
from pathlib import Path
from typing import Annotated

import polars as pl
from fastapi import APIRouter, Query
from pydantic import BaseModel

from labelwright.annotations.answers import gold_items
from labelwright.browse.listings import box_id
from labelwright.core.boxes import CORNERS
from labelwright.core.errors import LabelwrightError, check_choice
from labelwright.core.progress import Progress
from labelwright.review.context import Context
from labelwright.review.jobs import Job, JobStatus
from labelwright.store.findings import FINDINGS, Findings
from labelwright.store.workspace import Workspace, open_workspace
from labelwright.verbs.check import GROUPED, Health, check, groups_of, last_check
from labelwright.verbs.kinds import kind_of

router = APIRouter(prefix="/api")
_MOST_OF_A_GROUP = 60


class LastCheck(BaseModel):
    """The figures of the last check, if there was one."""

    health: Health | None
    stale: bool
    """Whether the project has changed since."""


class Flagged(BaseModel):
    """An item, or a box on it, that a check found."""

    item: str
    path: str
    split: str | None
    name: str | None
    box: list[float] | None
    width: int | None
    height: int | None
    detail: str | None


class FlaggedGroup(BaseModel):
    """Some copies of one thing, the best first; or one other finding."""

    number: int
    size: int
    members: list[Flagged]


class FindingsPage(BaseModel):
    """One page of the findings of one kind."""

    total: int
    groups: list[FlaggedGroup]


class FixTarget(BaseModel):
    """An item for a bulk action, with the ids of its boxes if the action is on those."""

    item: str
    boxes: list[str]


@router.get("/health")
def health(context: Context) -> LastCheck:
    """What the last check counted."""
    with context.opened() as workspace:
        figures, stale = last_check(workspace) or (None, True)
    return LastCheck.model_validate({"health": figures, "stale": stale})


@router.post("/health/check")
def start_check(context: Context) -> JobStatus:
    """Check the project in a job, unless one is at it."""
    if (job := context.jobs.latest("check")) and not job.has_ended:
        return job
    return context.jobs.submit(Job("check", "Checking the dataset", partial(_check, context.root)))


@router.get("/health/findings")
def findings(
    context: Context,
    finding: str,
    offset: Annotated[int, Query(ge=0)] = 0,
    limit: Annotated[int, Query(ge=1, le=100)] = 24,
) -> FindingsPage:
    """The findings of one kind, less those that have been mended by an exclusion or a move."""
    with context.opened() as workspace:
        flagged = _standing(workspace, finding)
    numbers = flagged["group"].unique(maintain_order=True)
    shown = flagged.filter(pl.col("group").is_in(numbers.slice(offset, limit).implode()))
    box = pl.when(pl.col("x1").is_not_null()).then(pl.concat_list(CORNERS))
    shown = shown.with_columns(box=box, name="class")
    groups = [
        FlaggedGroup(
            number=own["group"][0],
            size=own.height,
            members=[Flagged(**row) for row in own.head(_MOST_OF_A_GROUP).to_dicts()],
        )
        for own in shown.partition_by("group", maintain_order=True)
    ]
    return FindingsPage(total=len(numbers), groups=groups)


@router.get("/health/targets")
def targets(
    context: Context,
    finding: str,
    checked: str,
    group: int | None = None,
    keep: str | None = None,
    spare_one: bool = False,
) -> list[FixTarget]:
    """What a fix acts on, in one `group` or all, as the check made at `checked` found them.

    With `spare_one`, each group's best copy or the one to `keep` is spared, and so is gold.
    """
    with context.opened() as workspace:
        figures, stale = last_check(workspace) or ({}, True)
        # Removing a repeat that has gone would remove the box that was kept.
        if figures.get("checked") != checked or (stale and finding == "repeated_box"):
            raise LabelwrightError("The dataset has changed since this check. Check it again.")
        flagged = _standing(workspace, finding)
        sealed = [*gold_items(workspace), *workspace.queues.hidden_items()]
    if group is not None:
        flagged = flagged.filter(group=group)
    if spare_one:
        is_kept = pl.col("item") == (pl.lit(keep) if keep else pl.first("item").over("group"))
        flagged = flagged.filter(
            is_kept.any().over("group"), ~is_kept, ~pl.col("item").is_in(sealed)
        )
    boxes: dict[str, list[str]] = {item: [] for item in flagged["item"]}
    if finding == "repeated_box":
        for item, name, *corners in flagged.select("item", "class", *CORNERS).rows():
            boxes[item].append(box_id(item, corners, name))
    return [FixTarget(item=item, boxes=own) for item, own in boxes.items()]


def _standing(workspace: Workspace, finding: str) -> pl.DataFrame:
    """The findings of a kind, each with a `group`. Nothing is said of a blind item's labels."""
    check_choice("finding", finding, FINDINGS)
    flagged = Findings(workspace).flagged().filter(finding=finding)
    is_blind = pl.col("item").is_in(list(workspace.queues.hidden_items()))
    included = ~pl.col("item").is_in(workspace.actions.excluded().implode())
    if finding not in GROUPED:
        numbered = flagged.with_columns(group=pl.int_range(pl.len()))
        return numbered.filter(included, ~is_blind)
    chosen = workspace.actions.splits().select("item", chosen="split")
    flagged = flagged.filter(included).join(chosen, "item", "left", maintain_order="left")
    flagged = flagged.with_columns(
        pl.when(~is_blind).then("class"), split=pl.coalesce("chosen", "split")
    )
    return groups_of(finding, flagged)


def _check(root: Path, progress: Progress) -> None:
    with open_workspace(root, "read") as workspace:
        # Opening the page starts this, and the app learns in the background by itself.
        check(kind_of(workspace, progress), learn=False)
