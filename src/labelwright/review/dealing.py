"""Dealing review items to one reviewer: what the server asks of each label kind."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from labelwright.core.errors import LabelwrightError
from labelwright.review.leases import Lease, Leases
from labelwright.review.messages import Preview, Reply, Ticket, View
from labelwright.review.tickets import Seals
from labelwright.store.answers import PAGE, Answer, Kind, Opinion
from labelwright.store.queues import Task
from labelwright.store.workspace import Workspace

ReviewItem = dict[str, Any]
"""One question for a reviewer, as the page receives it."""


@dataclass(frozen=True)
class Dealing:
    """The open project and one reviewer's lease, for the length of one request."""

    workspace: Workspace
    seals: Seals
    leases: Leases
    lease: Lease
    blind: bool

    def hides_machine(self, task: Task) -> bool:
        """Whether the task is answered with no suggestions shown."""
        return self.blind or task.gold

    def take_task(self) -> tuple[Task, list[Task]] | None:
        """The reviewer's next whole item, and the tasks that follow it."""
        for tasks in self.lease.tasks(self.workspace):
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
        """The views that the page offers beside disputes, and the one that it opens on."""

    @staticmethod
    @abstractmethod
    def image_file(workspace: Workspace, item: str) -> Path:
        """The image that is shown for an item. The page names items, and never paths."""

    @abstractmethod
    def next_item(self, dealing: Dealing, view: View) -> ReviewItem | None:
        """The reviewer's next item in a view, or None if there is nothing left."""

    @abstractmethod
    def dispute(self, dealing: Dealing, ticket: Ticket, answers: Sequence[Answer]) -> ReviewItem:
        """The item that asks for a ruling between these answers."""

    @abstractmethod
    def opinion(self, dealing: Dealing, reply: Reply) -> Opinion:
        """What a reply says of its item."""

    @abstractmethod
    def caught(self, dealing: Dealing, ticket: Ticket, opinion: Opinion) -> bool:
        """Whether the reviewer turned down the wrong label that a honeypot showed."""

    def preview(self, workspace: Workspace, asked: Preview) -> dict[str, Any]:
        """A stretch of a clip with the page's edits, in a kind that has tracks."""
        raise LabelwrightError("This project has no tracks. Reload the page.")

    def answers(self, dealing: Dealing, reply: Reply, seconds: float) -> list[Answer]:
        """The answers that store a reply. Of a honeypot, only whether it was caught is stored."""
        ticket, reviewer = reply.ticket, dealing.lease.reviewer
        is_honeypot = dealing.seals.is_honeypot(ticket)
        opinion = Opinion() if reply.skip else self.opinion(dealing, reply)
        kind: Kind = "skip" if reply.skip else ticket.kind
        if is_honeypot:
            caught = None if reply.skip else self.caught(dealing, ticket, opinion)
            kind, opinion = "check", Opinion(caught=caught)
        return [Answer(reviewer, PAGE, kind, ticket.queue, ticket.item, seconds, opinion)]
