"""The review page for rows of a table."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl

from labelwright.annotations.consensus import by_item, consensus, each_reviewer, of_row_classes
from labelwright.classification.access import row_fields, row_image, row_pool, row_votes
from labelwright.classification.contents import row_id
from labelwright.classification.human_labels import copies_of, with_people
from labelwright.classification.presence import in_words, is_multi_label
from labelwright.core.errors import LabelwrightError
from labelwright.review.dealing import Dealer, Dealing
from labelwright.review.evidence import row_evidence
from labelwright.review.items import Evidence, GridItem, RowItem, Subject
from labelwright.review.messages import Reply, Ticket, View
from labelwright.review.pixels import NotServed
from labelwright.review.row_grids import LEAST_TO_CHECK_WITH, RowGrids, suits_a_grid
from labelwright.sources.rows.protocol import TELLTALE_COLUMNS
from labelwright.store.answers import NO_QUEUE, Answer, Opinion
from labelwright.store.workspace import Workspace

HONEYPOT_SHARE = 0.08
# A page of a grid takes about as long as this many single rows.
_ROWS_A_GRID = 4
_NONE_OF_THESE = "none of these"
_SUBJECT_CHARACTERS = 600


class RowDealer(Dealer):
    """The dealer of rows, which suggests the latest run's guesses."""

    def __init__(self, workspace: Workspace) -> None:
        self._names = workspace.ontology().names
        self._guesses = row_pool(workspace).drop_nulls("label").sort("item")
        self._is_multi = is_multi_label(workspace)
        self._grids: RowGrids | None = None

    @staticmethod
    def views(workspace: Workspace, blind: bool) -> tuple[list[View], View]:
        """Rows one at a time, and grids where they suit. Queued rows come before the grids."""
        if blind or not suits_a_grid(workspace):
            return ["rows"], "rows"
        return ["grid", "rows"], "rows" if workspace.queues.waiting(most=1) else "grid"

    @staticmethod
    def image_file(workspace: Workspace, item: str) -> Path:
        """The file that the row's image column names."""
        if (path := row_image(workspace, item)) and path.is_file():
            return path
        raise NotServed("This row has no image, or its file has gone.")

    def dispute(self, dealing: Dealing, ticket: Ticket, answers: Sequence[Answer]) -> RowItem:
        """The row, with the label that each reviewer gave to it or to a copy."""
        votes = [
            (reviewer, label)
            for on_copy in by_item(answers).values()
            for reviewer, own in each_reviewer(on_copy).items()
            for label in (
                in_words(own.row_classes) if self._is_multi else [own.label or _NONE_OF_THESE]
            )
        ]
        agreed = consensus([one for one in answers if one.item == ticket.item]).opinion
        return _item(
            dealing, ticket, votes=votes, **_given(agreed if self._is_multi else Opinion())
        )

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
            known = self.known(dealing, ticket) if ticket.kind == "correction" else Opinion()
            return _item(dealing, ticket, **_given(known))
        row, task = (
            self._suggesting(dealing, ticket, {}),
            dealing.workspace.queues.waiting_on(ticket.item),
        )
        doubts = [(one["why"], one["class"]) for one in json.loads((task and task.focus) or "[]")]
        given = _given(self.known(dealing, ticket))
        return row.model_copy(update={"votes": [*row.votes, *doubts], **given})

    def known(self, dealing: Dealing, ticket: Ticket) -> Opinion:
        """The label of the reviewers' answers. A correction also shows a table's, or a copy's."""
        if ticket.kind != "correction" or ticket.queue != NO_QUEUE:
            return dealing.answered(ticket)
        row = _people(dealing, ticket.item).row(0, named=True)
        if self._is_multi:
            said = {name: row[f"human_{name}"] for name in self._names}
            return of_row_classes({name: has for name, has in said.items() if has is not None})
        return Opinion(label=row["human"], absent=tuple(self._names) * row["none"])

    def imported_gold(self, dealing: Dealing, item: str) -> RowItem | None:
        """The row alone. As in `explain`, a table's gold label is not shown."""
        if not _people(dealing, item)["gold"].item():
            return None
        return _item(dealing, dealing.ticket("correction", NO_QUEUE, item))

    def evidence(self, workspace: Workspace, item: str) -> Evidence:
        """Each source's vote on the row, and what they came to."""
        return row_evidence(workspace, item)

    def opinion(self, dealing: Dealing, reply: Reply) -> Opinion:
        """The label or the classes that were chosen. It counts as verified if one was suggested."""
        ontology, verified = dealing.workspace.ontology(), int(reply.ticket.name is not None)
        if not (reply.absent or (self._is_multi and reply.present)):
            return Opinion(label=ontology.get(reply.label or "").name, verified=verified)
        if not self._is_multi and (reply.present or reply.label):
            raise LabelwrightError("A row of this project has one class. Reload the page.")
        present, absent = (
            tuple(ontology.get(name).name for name in names)
            for names in (reply.present, reply.absent)
        )
        return Opinion(present=present, absent=absent, verified=verified)

    def caught(self, dealing: Dealing, ticket: Ticket, opinion: Opinion) -> bool:
        """Whether another label was chosen than the wrong one that was suggested."""
        return not opinion.row_classes.get(ticket.name or "")

    def objection(self, dealing: Dealing, ticket: Ticket, opinion: Opinion) -> Opinion | None:
        """A label that is neither the planted one nor the one that people gave."""
        truth = _people(dealing, ticket.item)["human"].item()
        if self._is_multi or opinion.label in (ticket.name, truth):
            return None
        return Opinion(label=opinion.label, absent=opinion.absent)

    def progress(self, dealing: Dealing, view: View) -> tuple[int, int, bool] | None:
        """How many of the machine's guesses have been checked, in the view of grids."""
        return (*self._grids_of(dealing).progress(dealing), False) if view == "grid" else None

    def _grids_of(self, dealing: Dealing) -> RowGrids:
        if dealing.blind:
            raise LabelwrightError("Grids show the machine's guesses, which --blind hides.")
        self._grids = self._grids or RowGrids(dealing.workspace)
        return self._grids

    def next_item(self, dealing: Dealing, view: View) -> RowItem | GridItem | None:
        """The next grid, or the next queued row; or now and then a honeypot."""
        if view == "grid":
            return self._grids_of(dealing).next(dealing, HONEYPOT_SHARE * _ROWS_A_GRID)
        taken = dealing.take_task()
        while taken and self.standing_for(dealing, taken[0].item) != taken[0].item:
            taken = dealing.take_task()
        if taken is None:
            return None
        task, _ = taken
        ticket = dealing.ticket("item", task.queue, task.item)
        is_due = dealing.lease.chance.random() < HONEYPOT_SHARE and not self._is_multi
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
        if rows.height < LEAST_TO_CHECK_WITH or len(self._names) < 2:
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
            known = (name for name in self._names if by_name[name] is not None)
            shares = [(name, round(by_name[swapped.get(name, name)], 3)) for name in known]
            ticket = ticket.model_copy(update={"name": swapped.get(row["label"], row["label"])})
        votes = [
            (vote["source"], swapped.get(label, label))
            for vote in row_votes(dealing.workspace, ticket.item)
            for label in vote.get("labels", [vote["label"]])
            if label is not None
        ]
        return _item(dealing, ticket, bool(swapped), probabilities=shares, votes=votes)


def _given(known: Opinion) -> dict[str, Any]:
    """People's labels, as the fields of a `RowItem`."""
    present = [name for name, has in known.row_classes.items() if has]
    return {"label": known.label, "present": present, "absent": list(known.absent)}


def _people(dealing: Dealing, item: str) -> pl.DataFrame:
    return with_people(dealing.workspace, pl.DataFrame({"id": [item]}))


def _item(dealing: Dealing, ticket: Ticket, honeypot: bool = False, **shown: Any) -> RowItem:
    workspace, blind = dealing.workspace, dealing.hides_machine(ticket.queue)
    fields, has_image = row_fields(workspace, ticket.item), row_image(workspace, ticket.item)
    if blind and has_image:
        fields = {name: value for name, value in fields.items() if name not in TELLTALE_COLUMNS}
    # An id is often a path.
    name = dealing.seals.sign(ticket.item)[:6] if blind else row_id(workspace, ticket.item)
    return RowItem(
        key=dealing.draft_key("row", ticket),
        ticket=dealing.seals.sealed(ticket, honeypot=honeypot),
        title=name if has_image and "." in name else f"Row {name}",
        fields=list(fields.items()),
        has_image=has_image is not None,
        blind=blind,
        classes=workspace.ontology().names,
        multi_label=is_multi_label(workspace),
        **shown,
    )
