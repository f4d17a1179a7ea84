"""People's stored answers, by item: their consensus, their disputes and how they were picked.

Replies to honeypots are never read here, so they reach no export and no learner.
"""

from typing import Any

import polars as pl

from labelwright.annotations.consensus import (
    Consensus,
    by_item,
    consensus,
    each_reviewer,
)
from labelwright.store.answers import Opinion
from labelwright.store.workspace import Workspace


def gold_items(workspace: Workspace) -> pl.Series:
    """The items that are gold: in a gold dataset, or answered in a blind sample."""
    members = map(workspace.datasets.members, workspace.datasets.all("gold"))
    return pl.concat([workspace.answers.items(only_gold=True), *members])


def consensus_by_item(workspace: Workspace) -> dict[str, Consensus]:
    """The consensus of the standing answers on each answered item."""
    return {item: consensus(own) for item, own in by_item(workspace.answers.standing()).items()}


def disputed_items(workspace: Workspace) -> list[str]:
    """The items on which reviewers disagree, and which have no ruling yet."""
    shared = by_item(workspace.answers.on_shared_items())
    return [item for item, answers in shared.items() if consensus(answers).in_dispute]


def answered_picks(workspace: Workspace) -> pl.DataFrame:
    """A table of how each answered item was first picked.

    Columns: item, queue, strategy, how, probability, pool, overlap, run and gold.
    """
    answered = pl.DataFrame(
        [(answer.item, answer.queue) for answer in workspace.answers.standing()],
        {"item": pl.String, "queue": pl.Int64},
        orient="row",
    )
    picks = workspace.queues.table().join(answered, on=["item", "queue"], how="semi")
    return (
        picks.sort("queue", maintain_order=True)
        .unique("item", keep="first", maintain_order=True)
        .drop("focus", "withdrawn")
    )


def answer_records(workspace: Workspace, item: str) -> list[dict[str, Any]]:
    """Every standing answer on one item, with how the item was picked."""
    picks = workspace.queues.table(item)
    columns = ("queue", "strategy", "how", "probability", "gold")
    by_queue = {row["queue"]: row for row in picks.select(columns).to_dicts()}
    unasked = dict.fromkeys(columns) | {"gold": False}
    no_masks = {"__all__": {"mask"}}
    shown = {"boxes", "rejected", "complete", "label", "verified"}
    return [
        {"reviewer": answer.reviewer, "origin": answer.origin, "kind": answer.kind}
        | by_queue.get(answer.queue, unasked)
        | answer.opinion.model_dump(
            include=shown, exclude={"boxes": no_masks, "rejected": no_masks}
        )
        for answer in workspace.answers.standing(item=item)
    ]


def shared_opinions(workspace: Workspace) -> dict[str, dict[str, Opinion]]:
    """Each reviewer's own opinions on the items that several answered, by reviewer and item."""
    shared: dict[str, dict[str, Opinion]] = {}
    for item, answers in by_item(workspace.answers.on_shared_items()).items():
        if len(opinions := each_reviewer(answers)) > 1:
            for reviewer, opinion in opinions.items():
                shared.setdefault(reviewer, {})[item] = opinion
    return shared


def reviewer_labels(workspace: Workspace) -> pl.DataFrame:
    """A table of each reviewer's label on the shared rows. Columns: item, label, reviewer.

    "None of these" is an empty label.
    """
    rows = [
        (item, opinion.label or "", reviewer)
        for reviewer, opinions in shared_opinions(workspace).items()
        for item, opinion in opinions.items()
        if opinion.row_classes
    ]
    return pl.DataFrame(rows, dict.fromkeys(("item", "label", "reviewer"), pl.String), orient="row")
