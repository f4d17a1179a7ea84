"""Queue a round's batch: its random share, then the differences of shadow mode, then the picks."""

from collections.abc import Callable
from typing import Any

import polars as pl

from labelwright.active.loop.trainer import Trainer
from labelwright.active.picking.pick import PickOptions, pick
from labelwright.active.picking.pool import Pool
from labelwright.core.progress import Progress
from labelwright.core.tables import table
from labelwright.store.loops import Plan, Round
from labelwright.store.queues import PICKS, Queue, Task
from labelwright.store.workspace import Workspace

VALIDATION, SHADOW, PICKED = "validation", "shadow", "picked"


def queue_batch(
    pool_type: type[Pool],
    trainer: Trainer,
    plan: Plan,
    current: Round,
    challenger: Any,
    save: Callable[[], None],
    progress: Progress,
) -> None:
    """Queue a round's batch, and note its queues in `current`.

    The parts that were queued before a kill are not queued again.
    """
    workspace = trainer.workspace

    def picked(count: int, strategy: str | None) -> int | None:
        options = PickOptions(budget=count, strategy=strategy, seed=plan.seed, random_share=0)
        return pick(workspace, pool_type, options, progress).queue

    share = max(round(current.size * plan.random_share), 1) if plan.random_share else 0
    parts: dict[str, Callable[[int], int | None]] = {
        VALIDATION: lambda _: picked(share, "random") if 0 < share < current.size else None,
        SHADOW: lambda left: (
            challenger and _queue_differences(trainer, challenger, left, plan.seed)
        ),
        PICKED: lambda left: picked(left, plan.strategy),
    }
    for part, queue in parts.items():
        if part in current.queues:
            continue
        queued = workspace.queues.table()
        left = current.size - queued.filter(pl.col("queue").is_in(own_queues(current))).height
        unclaimed = queued.filter(
            pl.col("queue") > max([current.queues_before, *own_queues(current)]), ~pl.col("gold")
        )
        number = unclaimed["queue"][0] if unclaimed.height else queue(left) if left > 0 else None
        current.queues[part] = number or 0
        save()


def own_queues(current: Round) -> list[int]:
    """The numbers of the queues that a round made."""
    return [number for number in current.queues.values() if number]


def waiting(workspace: Workspace, current: Round, reviewer: str | None = None) -> list[Task]:
    """The round's open tasks, interleaved so that any first few hold a share of each part."""
    tasks, placed = workspace.queues.waiting(reviewer), []
    for queue in own_queues(current):
        own = [task for task in tasks if task.queue == queue]
        placed += [((place + 0.5) / len(own), task) for place, task in enumerate(own)]
    return [task for _, task in sorted(placed, key=lambda pair: pair[0])]


def _queue_differences(trainer: Trainer, challenger: Any, count: int, seed: int) -> int | None:
    workspace, run = trainer.workspace, trainer.workspace.runs.latest()
    if run is None:
        return None
    taken = [*workspace.answers.items(), *(task.item for task in workspace.queues.waiting())]
    differing = trainer.differences(challenger, run)
    differing = differing.filter(pl.col("difference") > 0, ~pl.col("item").is_in(taken))
    if differing.is_empty():
        return None
    greatest = differing.sort("difference", "item", descending=True).head(count)
    picks = table(PICKS, {"item": greatest["item"]}, {"how": SHADOW, "probability": 1.0})
    return workspace.queues.add(Queue(SHADOW, False, 1, seed, differing.height, run.id), picks)
