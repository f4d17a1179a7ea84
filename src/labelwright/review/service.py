"""Deal review items to reviewers, and record their answers."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from labelwright.active.picking.pick import PickOptions
from labelwright.annotations.recording import record
from labelwright.classification.contents import row_state
from labelwright.core.errors import LabelwrightError
from labelwright.core.files import as_text
from labelwright.core.requests import BOXES, TABLES
from labelwright.review.box_dealer import BoxDealer
from labelwright.review.dealing import Dealer, Dealing, ReviewItem
from labelwright.review.leases import Leases, held_as
from labelwright.review.messages import Next, Preview, Submission, Ticket, Undo
from labelwright.review.row_dealer import RowDealer
from labelwright.review.tickets import Seals
from labelwright.store.workspace import Workspace, open_workspace
from labelwright.verbs.kinds import kind_of

_DEALERS: dict[str, type[Dealer]] = {BOXES: BoxDealer, TABLES: RowDealer}


class ReviewService:
    """What the review page's routes call: it deals review items, and records the answers.

    It never takes the project's lock, and holds no answer that is not in the database.
    """

    def __init__(self, root: Path, *, blind: bool = False) -> None:
        self._root, self._blind = root, blind
        self._lock, self._leases = threading.Lock(), Leases()
        # An answer on tracks is made from those before it, so they are stored one at a time.
        self._recording = threading.Lock()
        with self.opened() as workspace:
            self._seals = Seals(workspace.data / "review.key")
            self._read_at = _state_of(workspace)
            self._dealer = _DEALERS[kind_of(workspace).name](workspace)

    def opened(self) -> AbstractContextManager[Workspace]:
        """The project, on a connection of its own, so that a waiting write holds up no read."""
        return open_workspace(self._root, "read")

    def describe(self) -> dict[str, Any]:
        """What the page needs at its start: the project's name, and the views to offer."""
        with self.opened() as workspace:
            views, first = self._dealer.views(workspace, self._blind)
        return {
            "id": self._seals.sign("project"),
            "name": as_text(self._root.name),
            "views": [*views, "disputes"],
            "first": first,
            "budget": PickOptions.budget,
        }

    def progress(self) -> dict[str, int]:
        """How many queued items are done, of how many, and how many are in dispute."""
        with self.opened() as workspace:
            done, total = workspace.queues.progress()
            return {"done": done, "total": total, "disputes": len(kind_of(workspace).disputes())}

    def next_item(self, asked: Next) -> ReviewItem | None:
        """A reviewer's next item in a view, or None if there is nothing left."""
        with (
            self.opened() as workspace,
            self._dealing(workspace, asked.reviewer, asked.fresh) as dealing,
        ):
            if asked.view == "disputes":
                return self._next_dispute(dealing)
            return self._dealer.next_item(dealing, asked.view)

    def image_file(self, item: str) -> Path:
        """The image that is shown for an item."""
        with self.opened() as workspace:
            return self._dealer.image_file(workspace, item)

    def preview(self, asked: Preview) -> dict[str, Any]:
        """A stretch of a clip, with its tracks as the page's edits would leave them."""
        self._seals.is_honeypot(asked.ticket)  # It refuses a ticket that was never dealt.
        if self._blind:
            raise LabelwrightError("Tracks are the machine's suggestions, which --blind hides.")
        with self.opened() as workspace:
            return self._dealer.preview(workspace, asked)

    def record(self, submission: Submission) -> None:
        """Store a submission's answers. One that is sent again counts once."""
        seconds = submission.seconds / len(submission.replies)
        with self._recording, self.opened() as workspace:
            if workspace.answers.has(submission.request):
                return
            with self._dealing(workspace, submission.reviewer) as dealing:
                answers = [
                    answer
                    for reply in submission.replies
                    for answer in self._dealer.answers(dealing, reply, seconds)
                ]
            record(workspace, submission.request, answers)
        with self._lock:
            for reply in submission.replies:
                dealing.lease.held.pop(held_as(reply.ticket), None)

    def undo(self, asked: Undo) -> None:
        """Take back an earlier submission."""
        with self.opened() as workspace:
            workspace.answers.undo(asked.request, asked.reviewer, asked.undoes)

    def pick_more(self) -> int:
        """Queue more items with the default strategy, and return how many."""
        with self.opened() as workspace:
            return len(kind_of(workspace).pick(PickOptions()).items)

    @contextmanager
    def _dealing(
        self, workspace: Workspace, reviewer: str, fresh: bool = False
    ) -> Iterator[Dealing]:
        with self._lock:
            # A new run or class shows on the next item, with no restart.
            if (state := _state_of(workspace)) != self._read_at:
                self._dealer, self._read_at = type(self._dealer)(workspace), state
            lease = self._leases.of(reviewer, fresh=fresh)
            yield Dealing(workspace, self._seals, self._leases, lease, self._blind)

    def _next_dispute(self, dealing: Dealing) -> ReviewItem | None:
        kind = kind_of(dealing.workspace)
        for item in kind.disputes():
            answers = kind.answers_on(item)
            ticket = Ticket(kind="ruling", queue=max(a.queue for a in answers), item=item)
            if self._leases.is_free(dealing.lease, held_as(ticket), 1):
                dealing.lease.hold(held_as(ticket))
                return self._dealer.dispute(dealing, self._seals.sealed(ticket), answers)
        return None


def _state_of(workspace: Workspace) -> object:
    datasets = [stored.id for stored in workspace.datasets.all()]
    rows = row_state(workspace, check_images=False).number
    return workspace.runs.latest(), datasets, rows, workspace.file.settings
