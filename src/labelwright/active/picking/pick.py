"""`pick`: queue items for people."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from labelwright.active.picking.plan import Plan
from labelwright.active.picking.pool import PickOptions, Pool
from labelwright.annotations.answers import gold_items
from labelwright.annotations.classes import review_classes
from labelwright.classification.access import is_table_project, row_pool
from labelwright.core.batch import FULL, positions
from labelwright.core.errors import LabelwrightError
from labelwright.core.progress import Progress
from labelwright.detection.labels.batches import translator
from labelwright.detection.labels.truth import people_batches
from labelwright.ingest.identity import DECODING_BUDGET, remember_pixels
from labelwright.methods.comparison import merge_truth
from labelwright.store import census
from labelwright.store.items import NAMED
from labelwright.store.queues import Queue
from labelwright.store.workspace import Workspace

__all__ = ["PickOptions", "PickResult", "pick", "review_classes"]


@dataclass(frozen=True)
class PickResult:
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


def pick(workspace: Workspace, options: PickOptions, progress: Progress) -> PickResult:
    plan = Plan.of(workspace, options)
    pool = _pool(workspace, plan, options, progress)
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
        notes.append(
            f"Only {picks.height} of the {options.budget} asked for could be picked: the rest are "
            f"{'not in doubt' if plan.second_look else rest}, queued or gold."
        )
    ids = picks.join(free, on="item", maintain_order="left")["id"].to_list()
    return PickResult(
        *(number, plan.name, plan.gold, options.overlap, free.height, ids),
        *(picks["how"].to_list(), picks["probability"].to_list(), notes),
    )


def _pool(workspace: Workspace, plan: Plan, options: PickOptions, progress: Progress) -> Pool:
    notes: list[str] = []
    usable, has_pixels = _candidates(workspace, notes)
    tasks = [] if options.replace else workspace.queues.waiting()
    usable = usable.filter(~pl.col("gold"))
    usable = usable.filter(~pl.col("item").is_in([task.item for task in tasks if task.gold]))
    taken = pl.col("item").is_in([task.item for task in tasks])
    if plan.second_look:
        own = set(workspace.queues.table().filter(strategy=plan.name)["queue"])
        taken |= pl.col("item").is_in(
            [answer.item for answer in workspace.answers.standing() if answer.queue in own]
        )
    else:
        taken |= pl.col("human") | pl.col("item").is_in(_answered(workspace, usable).implode())
    has_rows = is_table_project(workspace)
    classes = workspace.ontology().names if has_rows else review_classes(workspace)
    free, seen = usable.filter(~taken).sort("item"), usable.filter(taken)["item"]
    queued = workspace.queues.table()["item"].unique(maintain_order=True)
    seen = seen.gather(np.argsort(positions(seen, queued), kind="stable"))
    return Pool(workspace, free, seen, classes, options, progress, notes, has_pixels)


def _answered(workspace: Workspace, candidates: pl.DataFrame) -> pl.Series:
    """The items that have an answer, but for rows whose answer has lost its class."""
    items = workspace.answers.items()
    if "class_removed" not in candidates:
        return items
    return items.filter(~items.is_in(candidates.filter("class_removed")["item"].implode()))


def _candidates(workspace: Workspace, notes: list[str]) -> tuple[pl.DataFrame, bool]:
    """Columns: item, id, group, gold, and human (whether people have labelled it in full).

    Images that were never found stand only where no other does, which the flag tells.
    """
    if is_table_project(workspace):
        return row_pool(workspace).select(
            "item", "id", "group", "gold", "human", "class_removed"
        ), True
    sized = workspace.items.table().drop_nulls("width")
    images = sized.drop_nulls("path")
    has_pixels, never_found = images.height > 0, pl.col("item").str.starts_with(NAMED)
    if not has_pixels:
        images = sized.filter(never_found, _in_a_dataset(workspace))
        notes.append(
            "No image was found, so the page cannot show these. Add their folder, or label "
            "them elsewhere and give the file to `labelwright review --answers`."
        )
    elif lacking := sized.select(never_found.sum()).item():
        notes.append(f"Images that were never found, and are not picked from: {lacking:,}.")
    if not images.height and workspace.datasets.all():
        raise LabelwrightError(
            "The project's labels have no images, and state no size, so nobody could check "
            "them. Add the images or the video with `labelwright add`."
        )
    if not images.height:
        raise LabelwrightError("There is nothing to pick from. Add images or a table first.")
    classes = review_classes(workspace)
    translate = translator(workspace.ontology(), classes)
    truth = merge_truth(people_batches(workspace, "human", classes, translate), classes)
    in_full = truth.items.filter((truth.coverage == FULL).all(axis=1))
    table = images.select(
        *("item", "group"),
        id=pl.coalesce("path", "name"),
        gold=pl.col("item").is_in(gold_items(workspace).implode()),
        human=pl.col("item").is_in(in_full.implode()),
    )
    return table, has_pixels


def _in_a_dataset(workspace: Workspace) -> pl.Expr:
    """A dataset that is removed leaves its items behind."""
    if not census.any_dataset_removed(workspace.connection):
        return pl.lit(True)
    members = map(workspace.datasets.members, workspace.datasets.all())
    return pl.col("item").is_in(pl.concat([pl.Series("item", [], pl.String), *members]).implode())
