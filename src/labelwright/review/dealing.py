"""Dealing review items to one reviewer: what the server asks of each label kind."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from labelwright.annotations.consensus import consensus, counted
from labelwright.core.errors import LabelwrightError
from labelwright.review.items import Evidence, ReviewItem, Subject
from labelwright.review.leases import Lease, Leases
from labelwright.review.messages import Preview, Reply, Ticket, View
from labelwright.review.stretch import Stretch
from labelwright.review.tickets import Seals
from labelwright.store.answers import NO_QUEUE, PAGE, Answer, Kind, Opinion
from labelwright.store.queues import Task
from labelwright.store.workspace import Workspace


@dataclass(frozen=True)
class Dealing:
    """The open project and one reviewer's lease, for the length of one request."""

    workspace: Workspace
    seals: Seals
    leases: Leases
    lease: Lease
    blind: bool
    version: int
    """How far the log of answers had got before any label was read."""
    run: int | None
    dataset: int
    """The id of the newest dataset, or 0."""

    def hides_machine(self, queue: int) -> bool:
        """Whether a queue's items are shown with no suggestions."""
        return self.blind or self.workspace.queues.is_gold(queue)

    def ticket(self, kind: str, queue: int, item: str, **more: object) -> Ticket:
        """The unsigned name of a question about an item as it stands."""
        named = {"kind": kind, "queue": queue, "item": item}
        shown = {"version": self.version, "run": self.run, "dataset": self.dataset}
        return Ticket.model_validate(named | shown | more)

    def ticket_for(self, item: str) -> Ticket:
        """The question that an item is when it is opened by its id.

        That is its task, if one waits; a ruling, if it is disputed; and else a correction.
        """
        if audit := self.workspace.queues.audit_of(item):
            return self.ticket("item", audit, item)
        if task := self.workspace.queues.waiting_on(item):
            return self.ticket("item", task.queue, item)
        answers = counted(self.workspace.answers.standing(item=item))
        queue = max((answer.queue for answer in answers), default=NO_QUEUE)
        if consensus(answers).in_dispute:
            return self.ticket("ruling", queue, item)
        return self.ticket("correction", queue if answers and answers[0].gold else NO_QUEUE, item)

    def is_independent(self, ticket: Ticket) -> bool:
        """Whether a question is put to several people, who must not see each other's answers."""
        is_asked = ticket.kind in ("item", "box")
        return is_asked and self.workspace.queues.is_independent(ticket.queue)

    def may_see(self, ticket: Ticket, answer: Answer) -> bool:
        """Whether an earlier answer on its item may be shown with a question."""
        if self.workspace.queues.is_gold(ticket.queue) and not answer.gold:
            return False
        is_peers = answer.queue == ticket.queue and answer.reviewer != self.lease.reviewer
        return not (is_peers and self.is_independent(ticket))

    def answers(self, ticket: Ticket) -> list[Answer]:
        """The answers that may be shown with a question."""
        answers = self.workspace.answers.standing(item=ticket.item)
        return [one for one in answers if self.may_see(ticket, one)]

    def answered(self, ticket: Ticket) -> Opinion:
        """Their consensus."""
        return consensus(self.answers(ticket)).opinion

    def draft_key(self, type: str, ticket: Ticket) -> str:
        """The key of an item's draft. What was drafted with suggestions is never offered blind."""
        blindly = f"blind {ticket.queue}:" if self.hides_machine(ticket.queue) else ""
        return f"{blindly}{type}:{ticket.item}"

    def tasks(self) -> Iterator[list[Task]]:
        """The reviewer's tasks, a few at a time. A frame near one of their blind ones must wait."""
        queues, near = self.workspace.queues, set[str]()
        if queues.has_blind_task(self.lease.reviewer):
            near = queues.hidden_items()
        for tasks in self.lease.tasks(self.workspace):
            if shown := [task for task in tasks if task.gold or task.item not in near]:
                yield shown

    def take_task(self) -> tuple[Task, list[Task]] | None:
        """The reviewer's next whole item, and the tasks that follow it."""
        for tasks in self.tasks():
            for position, task in enumerate(tasks):
                key = ("item", task.queue, task.item)
                if self.leases.is_free(self.lease, key, task.wanted):
                    self.lease.hold(key)
                    self.lease.after = task.id
                    return task, tasks[position:]
        return None

    def give_back(self, task: Task) -> None:
        """Release a task, so that it is the reviewer's next again."""
        key = ("item", task.queue, task.item)
        self.lease.dealt.discard(key)
        del self.lease.held[key]
        self.lease.after = task.id - 1


class Dealer(ABC):
    """One label kind's side of the review page: it deals review items, and reads the replies.

    It may hold what it has read of the project, and is made again when the project changes.
    """

    @abstractmethod
    def __init__(self, workspace: Workspace) -> None: ...

    @staticmethod
    @abstractmethod
    def views(workspace: Workspace, blind: bool) -> tuple[list[View], View]:
        """The views that the page offers beside the common ones, and the one that it opens on."""

    @staticmethod
    @abstractmethod
    def image_file(workspace: Workspace, item: str) -> Path:
        """The image that is shown for an item. The page names items, and never paths."""

    @abstractmethod
    def next_item(self, dealing: Dealing, view: View) -> ReviewItem | None:
        """The reviewer's next item in a view, or None if there is nothing left."""

    @abstractmethod
    def subject(self, dealing: Dealing, ticket: Ticket) -> Subject:
        """What a question's item is known by. It raises `NotServed` if there is no such item."""

    @abstractmethod
    def item(self, dealing: Dealing, ticket: Ticket) -> ReviewItem:
        """The whole image or row that a ticket names, with its labels as they stand."""

    @abstractmethod
    def known(self, dealing: Dealing, ticket: Ticket) -> Opinion:
        """People's labels on a question's item, as far as its reviewer may see them."""

    @abstractmethod
    def imported_gold(self, dealing: Dealing, item: str) -> ReviewItem | None:
        """The item without suggestions, if a gold dataset labels it and no audit does."""

    @abstractmethod
    def evidence(self, workspace: Workspace, item: str) -> Evidence:
        """What `explain` says of an item."""

    @abstractmethod
    def dispute(self, dealing: Dealing, ticket: Ticket, answers: Sequence[Answer]) -> ReviewItem:
        """The item that asks for a ruling between these answers."""

    @abstractmethod
    def opinion(self, dealing: Dealing, reply: Reply) -> Opinion:
        """What a reply says of its item."""

    @abstractmethod
    def caught(self, dealing: Dealing, ticket: Ticket, opinion: Opinion) -> bool:
        """Whether the reviewer turned down the wrong label that a honeypot showed."""

    @abstractmethod
    def objection(self, dealing: Dealing, ticket: Ticket, opinion: Opinion) -> Opinion | None:
        """What a reply to a honeypot says against the item's real labels, if anything."""

    def progress(self, dealing: Dealing, view: View) -> tuple[int, int, bool] | None:
        """How much of a view is done, of how much, and whether that is an estimate.

        None for a view that counts the queue's answers.
        """
        return None

    def standing_for(self, dealing: Dealing, item: str) -> str:
        """The item to show for this one: itself, or a copy of it that waits for a blind audit."""
        return item

    def has_tracks(self, dealing: Dealing, item: str) -> bool:
        """Whether an item is a frame of a clip whose tracks may be shown."""
        return False

    def tracks(self, dealing: Dealing, item: str, track: int | None) -> ReviewItem:
        """The tracks of a frame's clip, in a kind that has tracks."""
        raise LabelwrightError("This project has no tracks. Reload the page.")

    def preview(self, workspace: Workspace, asked: Preview) -> Stretch:
        """A stretch of a clip with the page's edits, in a kind that has tracks."""
        raise LabelwrightError("This project has no tracks. Reload the page.")

    def answers(self, dealing: Dealing, reply: Reply, seconds: float) -> list[Answer]:
        """The answers that store a reply. Of a honeypot, that is whether it was caught.

        An objection to a honeypot's real labels is held as a conflict, for the reviewer to settle.
        """
        ticket, reviewer = reply.ticket, dealing.lease.reviewer
        is_honeypot = dealing.seals.is_honeypot(ticket)
        opinion = Opinion() if reply.skip else self.opinion(dealing, reply)
        kind: Kind = "skip" if reply.skip else ticket.kind
        answer = Answer(reviewer, PAGE, kind, ticket.queue, ticket.item, seconds, opinion)
        if not is_honeypot:
            return [answer]
        caught = None if reply.skip else self.caught(dealing, ticket, opinion)
        answers = [replace(answer, kind="check", opinion=Opinion(caught=caught))]
        if not reply.skip and (said := self.objection(dealing, ticket, opinion)):
            correction = Answer(reviewer, PAGE, "correction", NO_QUEUE, ticket.item, None, said)
            answers.append(correction.held_at(ticket.version))
        return answers
