"""The review page for rows of a table."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl

from labelwright.annotations.consensus import by_item, each_reviewer
from labelwright.classification.access import row_fields, row_image, row_pool, row_votes
from labelwright.classification.contents import row_id
from labelwright.classification.human_labels import copies_of, with_people
from labelwright.core.errors import LabelwrightError
from labelwright.review.dealing import Dealer, Dealing
from labelwright.review.evidence import row_evidence
from labelwright.review.items import Evidence, RowItem, Subject
from labelwright.review.messages import Reply, Ticket, View
from labelwright.review.pixels import NotServed
from labelwright.sources.rows.protocol import GROUP
from labelwright.store.answers import NO_QUEUE, Answer, Opinion
from labelwright.store.workspace import Workspace

HONEYPOT_SHARE = 0.08
# With fewer labelled rows than this, a reviewer would recognise the honeypots.
_LEAST_TO_CHECK_WITH = 20
_SUBJECT_CHARACTERS = 600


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

    def dispute(self, dealing: Dealing, ticket: Ticket, answers: Sequence[Answer]) -> RowItem:
        """The row, with the label that each reviewer gave to it or to a copy."""
        votes = [
            (reviewer, own.label)
            for on_copy in by_item(answers).values()
            for reviewer, own in each_reviewer(on_copy).items()
        ]
        return _item(dealing, ticket, votes=votes)

    def subject(self, dealing: Dealing, ticket: Ticket) -> Subject:
        """The row's id, and the start of its fields."""
        try:
            row = _item(dealing, ticket)
        except LabelwrightError as error:
            raise NotServed("This row has changed, or is not in the project.") from error
        text = " · ".join(value[:_SUBJECT_CHARACTERS] for _, value in row.fields)
        return Subject(item=ticket.item, title=row.title, text=text[:_SUBJECT_CHARACTERS])

    def standing_for(self, dealing: Dealing, item: str) -> str:
        """The row, unless a row with the same content waits for a blind audit."""
        hidden = dealing.workspace.queues.hidden_items()
        if not hidden or item in hidden:
            return item
        return min(copies_of(dealing.workspace, item) & hidden, default=item)

    def item(self, dealing: Dealing, ticket: Ticket) -> RowItem:
        """The row with people's label and, unless it is blind, the machine's suggestion."""
        if dealing.hides_machine(ticket.queue):
            label = self.known(dealing, ticket).label if ticket.kind == "correction" else None
            return _item(dealing, ticket, label=label)
        row, task = (
            self._suggesting(dealing, ticket, {}),
            dealing.workspace.queues.waiting_on(ticket.item),
        )
        doubts = [(one["why"], one["class"]) for one in json.loads((task and task.focus) or "[]")]
        label = self.known(dealing, ticket).label
        return row.model_copy(update={"votes": [*row.votes, *doubts], "label": label})

    def known(self, dealing: Dealing, ticket: Ticket) -> Opinion:
        """The label of the reviewers' answers. A correction also shows a table's, or a copy's."""
        if ticket.kind != "correction" or ticket.queue != NO_QUEUE:
            return dealing.answered(ticket)
        return Opinion(label=_people(dealing, ticket.item)["human"].item())

    def imported_gold(self, dealing: Dealing, item: str) -> RowItem | None:
        """The row alone. As in `explain`, a table's gold label is not shown."""
        if not _people(dealing, item)["gold"].item():
            return None
        return _item(dealing, dealing.ticket("correction", NO_QUEUE, item))

    def evidence(self, workspace: Workspace, item: str) -> Evidence:
        """Each source's vote on the row, and what they came to."""
        return row_evidence(workspace, item)

    def opinion(self, dealing: Dealing, reply: Reply) -> Opinion:
        """The label that was chosen. It counts as verified if one was suggested."""
        label = dealing.workspace.ontology().get(reply.label or "").name
        return Opinion(label=label, verified=reply.ticket.name is not None)

    def caught(self, dealing: Dealing, ticket: Ticket, opinion: Opinion) -> bool:
        """Whether another label was chosen than the wrong one that was suggested."""
        return opinion.label != ticket.name

    def objection(self, dealing: Dealing, ticket: Ticket, opinion: Opinion) -> Opinion | None:
        """A label that is neither the planted one nor the one that people gave."""
        truth = _people(dealing, ticket.item)["human"].item()
        return None if opinion.label in (ticket.name, truth) else Opinion(label=opinion.label)

    def next_item(self, dealing: Dealing, view: View) -> RowItem | None:
        """The next queued row, or now and then a honeypot."""
        taken = dealing.take_task()
        while taken and self.standing_for(dealing, taken[0].item) != taken[0].item:
            taken = dealing.take_task()
        if taken is None:
            return None
        task, _ = taken
        ticket = dealing.ticket("item", task.queue, task.item)
        is_due = dealing.lease.chance.random() < HONEYPOT_SHARE
        if (
            is_due
            and not dealing.hides_machine(task.queue)
            and (row := self._honeypot(dealing, ticket))
        ):
            dealing.give_back(task)
            return row
        return self.item(dealing, ticket)

    def _honeypot(self, dealing: Dealing, ticket: Ticket) -> RowItem | None:
        """A row that someone else has labelled, shown with a wrong class as the suggestion."""
        checked, chance = dealing.leases.checked[dealing.lease.reviewer], dealing.lease.chance
        people = with_people(dealing.workspace, self._guesses.select(id="item"))["human"]
        rows = self._guesses.with_columns(truth=people).drop_nulls("truth")
        own = dealing.workspace.answers.reviewed_by(dealing.lease.reviewer)
        queued = (task.item for task in dealing.workspace.queues.waiting())
        rows = rows.filter(~pl.col("item").is_in([*checked, *own, *queued]))
        if rows.height < _LEAST_TO_CHECK_WITH or len(self._names) < 2:
            return None
        item, guess, truth = rows["item", "label", "truth"].row(chance.randrange(rows.height))
        checked.add(item)
        wrong = guess if guess != truth else chance.choice([n for n in self._names if n != truth])
        moved = ticket.model_copy(update={"item": item})
        return self._suggesting(dealing, moved, {guess: wrong, wrong: guess})

    def _suggesting(self, dealing: Dealing, ticket: Ticket, swapped: dict[str, str]) -> RowItem:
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
        return _item(dealing, ticket, bool(swapped), probabilities=shares, votes=votes)


def _people(dealing: Dealing, item: str) -> pl.DataFrame:
    return with_people(dealing.workspace, pl.DataFrame({"id": [item]}))


def _item(dealing: Dealing, ticket: Ticket, honeypot: bool = False, **shown: Any) -> RowItem:
    workspace, blind = dealing.workspace, dealing.hides_machine(ticket.queue)
    fields, has_image = row_fields(workspace, ticket.item), row_image(workspace, ticket.item)
    # An id is often a path, and an image's group its folder, which may be named after its class.
    if blind and has_image:
        fields.pop(GROUP, None)
    name = dealing.seals.sign(ticket.item)[:6] if blind else row_id(workspace, ticket.item)
    return RowItem(
        key=dealing.draft_key("row", ticket),
        ticket=dealing.seals.sealed(ticket, honeypot=honeypot),
        title=f"Row {name}",
        fields=list(fields.items()),
        has_image=has_image is not None,
        blind=blind,
        classes=workspace.ontology().names,
        **shown,
    )
