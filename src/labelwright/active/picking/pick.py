"""`pick`: queue items for people."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from labelwright.active.picking.plan import PickPlan
from labelwright.active.picking.pool import PickOptions, Pool
from labelwright.annotations.classes import review_classes
from labelwright.core.batch import positions
from labelwright.core.display import Displayable
from labelwright.core.progress import Progress
from labelwright.ingest.identity import DECODING_BUDGET, remember_pixels
from labelwright.store.queues import Queue
from labelwright.store.workspace import Workspace

__all__ = ["PickOptions", "PickResult", "pick", "review_classes"]


@dataclass(frozen=True)
class PickResult(Displayable):
    """The result of `pick`: the queue that it made, and how each item was chosen."""

    queue: int | None
    """None when there was nothing left to pick."""
    strategy: str
    gold: bool
    overlap: int
    pool: int
    items: list[str]
    """Table ids or source paths, in the order that they will be shown."""
    how: list[str]
    probabilities: list[float]
    notes: list[str]


def pick(
    workspace: Workspace, pool_type: type[Pool], options: PickOptions, progress: Progress
) -> PickResult:
    """Choose items from a kind's pool, and queue them for review."""
    plan = PickPlan.of(workspace, pool_type, options)
    pool = _pool(workspace, pool_type, plan, options, progress)
    # The count of queues is in the seed, so that one seed gives each round a fresh draw.
    picks = plan.choose(pool, np.random.default_rng([options.seed, workspace.queues.count()]))

    number, free, notes = None, pool.items, list(dict.fromkeys(pool.notes))
    if picks.height:
        run = workspace.runs.latest()
        queue = Queue(
            plan.name,
            plan.gold,
            options.overlap,
            options.seed,
            free.height,
            run.id if run else None,
        )
        number = workspace.queues.add(queue, picks, replace=options.replace)
        remember_pixels(workspace, picks["item"].to_list(), 4 * DECODING_BUDGET)
    if picks.height < options.budget:
        rest = "answered" if picks.height == free.height else "not of this kind"
        why = f"{'not in doubt' if plan.rechecks else rest}, queued or gold"
        notes.append(
            f"Only {picks.height} of the {options.budget} asked for could be picked: the rest are "
            f"{why}."
            if picks.height
            else f"Nothing could be picked: every item is {why}."
        )
    if plan.gold and 2 * picks.height > free.height:
        notes.append(
            f"That leaves {free.height - picks.height:,} of these {free.height:,} to export. For a "
            "smaller sample, pick again with --replace and a lower --budget."
        )
    ids = picks.join(free, on="item", maintain_order="left")["id"].to_list()
    return PickResult(
        *(number, plan.name, plan.gold, options.overlap, free.height, ids),
        *(picks["how"].to_list(), picks["probability"].to_list(), notes),
    )


def _pool(
    workspace: Workspace,
    pool_type: type[Pool],
    plan: PickPlan,
    options: PickOptions,
    progress: Progress,
) -> Pool:
    notes: list[str] = []
    candidates = pool_type.candidates(workspace, notes)
    tasks = [] if options.replace else workspace.queues.waiting()
    awaits_gold = pl.col("item").is_in([task.item for task in tasks if task.gold])
    excluded = pl.col("item").is_in(workspace.actions.excluded().implode())
    usable = candidates.items.filter(~pl.col("gold"), ~awaits_gold, ~excluded)
    taken = pl.col("item").is_in([task.item for task in tasks])
    if plan.rechecks:
        own = set(workspace.queues.table().filter(strategy=plan.name)["queue"])
        taken |= pl.col("item").is_in(
            [answer.item for answer in workspace.answers.standing() if answer.queue in own]
        )
    else:
        taken |= pl.col("human") | pl.col("answered")
    free, seen = usable.filter(~taken).sort("item"), usable.filter(taken)["item"]
    queued = workspace.queues.table()["item"].unique(maintain_order=True)
    seen = seen.gather(np.argsort(positions(seen, queued), kind="stable"))
    classes, has_pixels = candidates.classes, candidates.has_pixels
    return pool_type(workspace, free, seen, classes, options, progress, notes, has_pixels)
