"""Deal cards to reviewers, and record their answers."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from labelwright.active.picking.pick import PickOptions
from labelwright.annotations.classes import review_classes
from labelwright.annotations.recording import record
from labelwright.classification.access import is_table_project
from labelwright.classification.contents import row_state
from labelwright.core.errors import LabelwrightError
from labelwright.core.files import as_text
from labelwright.detection.review.proposals import Proposals
from labelwright.detection.tracks.clip_tracks import ClipCache, tracked_sequences
from labelwright.detection.tracks.edits import takes_tracks
from labelwright.review.crop_items import next_grid
from labelwright.review.dealing import Dealing, ReviewItem
from labelwright.review.image_items import image_dispute, next_image
from labelwright.review.leases import Leases
from labelwright.review.messages import Next, Preview, Submission, Ticket, Undo
from labelwright.review.replies import answers_in, held_as
from labelwright.review.row_items import Rows, row_dispute
from labelwright.review.tickets import Seals
from labelwright.review.track_items import (
    next_open_tracks,
    next_queued_tracks,
    stretch,
    tracked_clip,
)
from labelwright.store.workspace import Workspace, open_workspace
from labelwright.verbs.kinds import kind_of


class ReviewService:
    """It never takes the project's lock, and holds no answer that is not in the database."""

    def __init__(self, root: Path, *, blind: bool = False) -> None:
        self._root, self._blind = root, blind
        self._lock, self._leases = threading.Lock(), Leases()
        # An answer on tracks is made from those before it, so they are stored one at a time.
        self._recording = threading.Lock()
        with self.opened() as workspace:
            self._seals = Seals(workspace.data / "review.key")
            self._has_rows = is_table_project(workspace)
            self._read(workspace)

    def opened(self) -> AbstractContextManager[Workspace]:
        """Each request has a connection of its own, so a write that waits holds up no read."""
        return open_workspace(self._root, "read")

    def describe(self) -> dict[str, Any]:
        views = ["pictures"] if self._blind else ["pictures", "grid"]
        with self.opened() as workspace:
            tracked = [] if self._blind else tracked_sequences(workspace.runs.latest())
            first = _first_view(workspace, tracked)
        views = ["rows"] if self._has_rows else [*(["tracks", "clips"] if tracked else []), *views]
        return {
            "id": self._seals.sign("project"),
            "name": as_text(self._root.name),
            "views": [*views, "disputes"],
            "first": "rows" if self._has_rows else first,
            "budget": PickOptions.budget,
        }

    def progress(self) -> dict[str, int]:
        with self.opened() as workspace:
            done, total = workspace.queues.progress()
            return {"done": done, "total": total, "disputes": len(kind_of(workspace).disputes())}

    def next_card(self, wish: Next) -> ReviewItem | None:
        with (
            self.opened() as workspace,
            self._dealing(workspace, wish.reviewer, wish.fresh) as deal,
        ):
            if wish.view == "disputes":
                return self._next_dispute(deal)
            if self._rows:
                return self._rows.next_row(deal)
            if wish.view in ("tracks", "clips") and not self._blind:
                return next_queued_tracks(deal) if wish.view == "tracks" else next_open_tracks(deal)
            return next_grid(deal) if wish.view == "grid" else next_image(deal)

    def preview(self, wish: Preview) -> dict[str, Any]:
        self._seals.is_honeypot(wish.ticket)  # It refuses a ticket that was never dealt.
        if self._blind:
            raise LabelwrightError("Tracks are the machine's suggestions, which --blind hides.")
        with self.opened() as workspace:
            return stretch(workspace, self._clip_cache, wish.ticket, wish.edits, wish.place)

    def record(self, submission: Submission) -> None:
        with self._recording, self.opened() as workspace:
            if workspace.answers.has(submission.request):
                return
            with self._dealing(workspace, submission.reviewer) as dealing:
                answers = answers_in(dealing, submission)
            record(workspace, submission.request, answers)
        with self._lock:
            for reply in submission.replies:
                dealing.lease.held.pop(held_as(reply.ticket), None)

    def undo(self, wish: Undo) -> None:
        with self.opened() as workspace:
            workspace.answers.undo(wish.request, wish.reviewer, wish.undoes)

    def pick_more(self) -> int:
        with self.opened() as workspace:
            return len(kind_of(workspace).pick(PickOptions()).items)

    @contextmanager
    def _dealing(
        self, workspace: Workspace, reviewer: str, fresh: bool = False
    ) -> Iterator[Dealing]:
        with self._lock:
            # A relabel or a new class shows on the next card, with no restart.
            if _state_of(workspace) != self._read_at:
                self._read(workspace)
            lease = self._leases.of(reviewer, fresh=fresh)
            yield Dealing(
                *(workspace, self._proposals, self._seals, self._leases, lease),
                *(self._blind, self._has_rows, self._clip_cache),
            )

    def _read(self, workspace: Workspace) -> None:
        state = _state_of(workspace)
        self._proposals = Proposals(workspace, review_classes(workspace))
        self._rows = Rows(workspace) if self._has_rows else None
        self._clip_cache = ClipCache()
        self._read_at = state

    def _next_dispute(self, dealing: Dealing) -> ReviewItem | None:
        kind = kind_of(dealing.workspace)
        for item in kind.disputes():
            answers = kind.answers_on(item)
            ticket = Ticket(kind="ruling", queue=max(a.queue for a in answers), item=item)
            if self._leases.is_free(dealing.lease, held_as(ticket), 1):
                dealing.lease.hold(held_as(ticket))
                show = row_dispute if self._has_rows else image_dispute
                return show(dealing, self._seals.sealed(ticket), answers)
        return None


def _first_view(workspace: Workspace, tracked: list[str]) -> str:
    """An audit comes before tracks, which show the machine's boxes on the frames beside it."""
    if not tracked:
        return "pictures"
    tasks = workspace.queues.waiting()
    if not tasks:
        return "clips"
    if any(task.gold for task in tasks):
        return "pictures"
    return (
        "tracks"
        if takes_tracks(tasks[0]) and tracked_clip(workspace, tasks[0], tracked)
        else "pictures"
    )


def _state_of(workspace: Workspace) -> object:
    datasets = [stored.id for stored in workspace.datasets.all()]
    rows = row_state(workspace, check_images=False).number
    return workspace.runs.latest(), datasets, rows, workspace.file.settings
