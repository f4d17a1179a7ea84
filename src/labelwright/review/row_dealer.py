"""The review page for rows of a table."""

import json
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from labelwright.annotations.consensus import by_item, each_reviewer
from labelwright.classification.access import row_fields, row_image, row_pool, row_votes
from labelwright.classification.contents import row_id
from labelwright.classification.human_labels import with_people
from labelwright.review.dealing import Dealer, Dealing, ReviewItem
from labelwright.review.messages import Reply, Ticket, View
from labelwright.review.pixels import NotServed
from labelwright.store.answers import Answer, Opinion
from labelwright.store.workspace import Workspace

HONEYPOT_SHARE = 0.08
# With fewer labelled rows than this, a reviewer would recognise the honeypots.
_LEAST_TO_CHECK_WITH = 20


class RowDealer(Dealer):
    """The dealer of rows, which suggests the latest run's guesses."""

    def __init__(self, workspace: Workspace) -> None:
        self._names = workspace.ontology().names
        self._guesses = row_pool(workspace).drop_nulls("label").sort("item")

    @staticmethod
    def views(workspace: Workspace, blind: bool) -> tuple[list[View], View]:
        """The one view of rows."""
        return ["rows"], "rows"

    @staticmethod
    def image_file(workspace: Workspace, item: str) -> Path:
        """The file that the row's image column names."""
        if (path := row_image(workspace, item)) and path.is_file():
            return path
        raise NotServed("This row has no image, or its file has gone.")

    def dispute(self, dealing: Dealing, ticket: Ticket, answers: Sequence[Answer]) -> ReviewItem:
        """The row, with the label that each reviewer gave to it or to a copy."""
        votes = [
            (reviewer, own.label)
            for on_copy in by_item(answers).values()
            for reviewer, own in each_reviewer(on_copy).items()
        ]
        return _item(dealing, ticket) | {"votes": votes}

    def opinion(self, dealing: Dealing, reply: Reply) -> Opinion:
        """The label that was chosen. It counts as verified if one was suggested."""
        label = dealing.workspace.ontology().get(reply.label or "").name
        return Opinion(label=label, verified=reply.ticket.name is not None)

    def caught(self, dealing: Dealing, ticket: Ticket, opinion: Opinion) -> bool:
        """Whether another label was chosen than the wrong one that was suggested."""
        return opinion.label != ticket.name

    def next_item(self, dealing: Dealing, view: View) -> ReviewItem | None:
        """The next queued row, or now and then a honeypot."""
        taken = dealing.take_task()
        if taken is None:
            return None
        task, _ = taken
        ticket = Ticket(kind="item", queue=task.queue, item=task.item)
        if dealing.hides_machine(task):
            return _item(dealing, dealing.seals.sealed(ticket)) | {"blind": True}
        is_due = dealing.lease.chance.random() < HONEYPOT_SHARE
        if is_due and (dealt := self._honeypot(dealing, ticket)):
            dealing.give_back(task)
            return dealt
        dealt = self._suggesting(dealing, ticket, {})
        dealt["votes"] += [(one["why"], one["class"]) for one in json.loads(task.focus or "[]")]
        return dealt

    def _honeypot(self, dealing: Dealing, ticket: Ticket) -> ReviewItem | None:
        """A row that a person has labelled, shown with a wrong class as the suggestion."""
        checked, chance = dealing.leases.checked[dealing.lease.reviewer], dealing.lease.chance
        people = with_people(dealing.workspace, self._guesses.select(id="item"))["human"]
        rows = self._guesses.with_columns(truth=people).drop_nulls("truth")
        rows = rows.filter(~pl.col("item").is_in(list(checked)))
        if rows.height < _LEAST_TO_CHECK_WITH or len(self._names) < 2:
            return None
        item, guess, truth = rows["item", "label", "truth"].row(chance.randrange(rows.height))
        checked.add(item)
        wrong = guess if guess != truth else chance.choice([n for n in self._names if n != truth])
        moved = ticket.model_copy(update={"item": item})
        return self._suggesting(dealing, moved, {guess: wrong, wrong: guess})

    def _suggesting(self, dealing: Dealing, ticket: Ticket, swapped: dict[str, str]) -> ReviewItem:
        """The row with its suggestion. In a honeypot, classes are `swapped` throughout."""
        shares: list[tuple[str, float]] = []
        at = self._guesses["item"].search_sorted(ticket.item)
        if at < self._guesses.height and self._guesses["item"][at] == ticket.item:
            row = self._guesses.row(at, named=True)
            by_name = dict(zip(self._names, row["probabilities"], strict=True))
            shares = [(name, round(by_name[swapped.get(name, name)], 3)) for name in self._names]
            ticket = ticket.model_copy(update={"name": swapped.get(row["label"], row["label"])})
        votes = [
            (vote["source"], swapped.get(vote["label"], vote["label"]))
            for vote in row_votes(dealing.workspace, ticket.item)
            if vote["label"] is not None
        ]
        sealed = dealing.seals.sealed(ticket, honeypot=bool(swapped))
        return _item(dealing, sealed) | {"probabilities": shares, "votes": votes}


def _item(dealing: Dealing, ticket: Ticket) -> ReviewItem:
    return {
        "type": "row",
        "ticket": ticket,
        "title": f"Row {row_id(dealing.workspace, ticket.item)}",
        "fields": list(row_fields(dealing.workspace, ticket.item).items()),
        "has_picture": row_image(dealing.workspace, ticket.item) is not None,
        "blind": False,
        "classes": dealing.workspace.ontology().names,
        "probabilities": [],
        "votes": [],
    }
