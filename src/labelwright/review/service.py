"""Deal review items to reviewers, open any item, and record the answers."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from labelwright.active.picking.pick import PickOptions
from labelwright.annotations.consensus import counted
from labelwright.annotations.recording import record
from labelwright.classification.contents import row_state
from labelwright.core.errors import LabelwrightError
from labelwright.core.requests import BOXES, TABLES
from labelwright.review import conflicts, drafts, history
from labelwright.review.box_dealer import BoxDealer
from labelwright.review.dealing import Dealer, Dealing
from labelwright.review.items import (
    Conflict,
    Dealt,
    Draft,
    Evidence,
    History,
    ImageItem,
    Opened,
    QueueProgress,
    QueueViews,
    Receipt,
    ReviewItem,
)
from labelwright.review.leases import Lease, Leases, held_as
from labelwright.review.messages import Next, Preview, Resolution, Restore, Submission, Ticket, Undo
from labelwright.review.pixels import NotServed
from labelwright.review.row_dealer import RowDealer
from labelwright.review.stretch import Stretch
from labelwright.review.tickets import Seals
from labelwright.store.answers import NO_QUEUE, Answer
from labelwright.store.reviewers import stored_name
from labelwright.store.workspace import Workspace, open_workspace
from labelwright.verbs.kinds import kind_of

_DEALERS: dict[str, type[Dealer]] = {BOXES: BoxDealer, TABLES: RowDealer}
_NEAR_BLIND = (
    "A frame close to this one waits for a blind audit. Its labels are hidden until that is done."
)
_IMPORTED_GOLD = (
    "A gold dataset labels this item. To change it, correct that file and add it again."
)


class ReviewService:
    """What the review routes call: it deals review items, and records the answers.

    It never takes the project's lock, and holds no answer that is not in the database.
    """

    def __init__(self, root: Path, *, blind: bool = False) -> None:
        self._root, self._blind = root, blind
        self._lock, self._leases = threading.Lock(), Leases()
        self._dealer: tuple[object, Dealer] | None = None
        self.recording = threading.Lock()
        """Held from checking an answer against the log until it is in the log."""
        with self.opened() as workspace:
            self._seals = Seals(workspace.data / "review.key")

    def opened(self) -> AbstractContextManager[Workspace]:
        """The project, on a connection of its own, so that a waiting write holds up no read."""
        return open_workspace(self._root, "read")

    def overview(self) -> QueueViews:
        """The views to offer, and the one to start in."""
        with self.opened() as workspace:
            views, first = _dealer_type(workspace).views(workspace, self._blind)
        return QueueViews(
            views=[*views, "disputes", "later"], first=first, budget=PickOptions.budget
        )

    def progress(self, asked: Next) -> QueueProgress:
        """How far a view has got. Asking also shows that the lease's page is still open."""
        with self._dealing(asked.reviewer, asked.lease) as (dealer, dealing):
            workspace, is_estimate = dealing.workspace, False
            disputes, later = len(kind_of(workspace).disputes()), _later_keys(dealing)
            given, needed = workspace.queues.progress()
            if asked.view == "disputes":
                done = workspace.answers.count("ruling")
                total = done + disputes
            elif asked.view == "later":
                dealing.lease.counted |= later
                done, total = len(dealing.lease.counted - later), len(dealing.lease.counted)
            else:
                own = dealer.progress(dealing, asked.view)
                done, total, is_estimate = own or (given, needed, False)
        return QueueProgress(
            done=done,
            total=total,
            is_estimate=is_estimate,
            waiting=needed - given,
            disputes=disputes,
            later=len(later),
        )

    def next_item(self, asked: Next) -> Dealt | None:
        """A reviewer's next item in a view, their drafts first. None if there is nothing left."""
        with self._dealing(asked.reviewer, asked.lease) as (dealer, dealing):
            dealing.lease.prefers = asked.name
            if (dealt := drafts.next_draft(dealing, asked.view)) is None:
                if asked.view == "disputes":
                    item = _next_dispute(dealer, dealing)
                elif asked.view == "later":
                    item = _next_put_off(dealer, dealing)
                else:
                    item = dealer.next_item(dealing, asked.view)
                dealt = drafts.with_draft(dealing, item) if item else None
            if dealt:
                drafts.hold(dealing, dealt.item)
            return dealt

    def release(self, lease: str) -> None:
        """Free the items that a page was dealt."""
        with self._lock:
            self._leases.release(lease)

    def open(self, item: str, reviewer: str, tracks: bool, track: int | None) -> Opened:
        """Any image, page, frame or row; or, with `tracks`, the tracks through a frame."""
        with self._dealing(reviewer) as (dealer, dealing):
            ticket = dealing.ticket_for(dealer.standing_for(dealing, item))
            dealer.subject(dealing, ticket)  # It refuses an id that the project doesn't have.
            is_blind = dealing.hides_machine(ticket.queue)
            has_tracks = not is_blind and dealer.has_tracks(dealing, item)
            gold = None if ticket.queue != NO_QUEUE else dealer.imported_gold(dealing, item)
            if tracks and has_tracks:
                gold, shown = None, dealer.tracks(dealing, item, track)
            else:
                shown = gold or _item(dealer, dealing, ticket)
            dealt, locked = drafts.with_draft(dealing, shown), _IMPORTED_GOLD if gold else None
            if isinstance(shown, ImageItem) and _is_near_blind(dealing, ticket):
                dealt, locked = Dealt(item=shown.model_copy(update={"boxes": []})), _NEAR_BLIND
            return Opened(
                item=dealt.item,
                draft=dealt.draft,
                excluded=item in dealing.workspace.actions.excluded(),
                has_tracks=has_tracks,
                locked=locked,
            )

    def evidence(self, item: str) -> Evidence:
        """What `explain` says of an item, unless that would spoil a blind answer."""
        with self._dealing("") as (dealer, dealing):
            ticket = dealing.ticket_for(dealer.standing_for(dealing, item))
            dealer.subject(dealing, ticket)
            withheld = _why_withheld(dealing, ticket)
        if withheld:
            return Evidence(withheld=withheld)
        with self.opened() as workspace:
            return dealer.evidence(workspace, item)

    def history(self, item: str, reviewer: str) -> History:
        """What people have done to an item."""
        with self._dealing(reviewer) as (dealer, dealing):
            item = dealer.standing_for(dealing, item)
            told = history.history(dealing, item)
            if _is_near_blind(dealing, dealing.ticket_for(item)):
                return History(version=told.version, changes=[], hidden=len(told.changes))
            return told

    def conflicts(self, reviewer: str) -> list[Conflict]:
        """The reviewer's answers that wait in a conflict, on the items that are still here."""
        with self.opened() as workspace:
            if not (held := workspace.answers.held(reviewer)):
                return []
        found = []
        with self._dealing(reviewer) as (dealer, dealing):
            for answer in held:
                with suppress(NotServed):
                    found.append(conflicts.conflict(dealer, dealing, answer))
        return found

    def image_file(self, item: str) -> Path:
        """The image that is shown for an item."""
        with self.opened() as workspace:
            return _dealer_type(workspace).image_file(workspace, item)

    def preview(self, asked: Preview) -> Stretch:
        """A stretch of a clip, with its tracks as the page's edits would leave them."""
        self._seals.is_honeypot(asked.ticket)  # It refuses a ticket that was never dealt.
        if self._blind:
            raise LabelwrightError("Tracks are the machine's suggestions, which --blind hides.")
        with self.opened() as workspace:
            with self._lock:
                dealer = self._dealer_for(workspace)
            return dealer.preview(workspace, asked)

    def record(self, submission: Submission) -> Receipt:
        """Store a submission's answers, holding those that are in conflict."""
        seconds = submission.seconds / len(submission.replies)

        def answers(dealer: Dealer, dealing: Dealing) -> list[Answer]:
            return [
                conflicts.applied_or_held(dealer, dealing, reply.ticket, answer)
                for reply in submission.replies
                for answer in dealer.answers(dealing, reply, seconds)
            ]

        self._store(submission.request, submission.reviewer, answers)
        with self.opened() as workspace:
            drafts.finish_draft(workspace, submission)
            held = len(workspace.answers.held(submission.reviewer))
        with self._lock:
            for reply in submission.replies:
                self._leases.answered(submission.reviewer, reply.ticket)
        return Receipt(conflicts=held)

    def restore(self, asked: Restore) -> None:
        """Give an item the labels that an earlier answer left it with."""
        self._store(asked.request, asked.reviewer, lambda _, own: [history.restoring(own, asked)])

    def resolve(self, asked: Resolution) -> None:
        """End a conflict."""
        self._store(
            asked.request,
            asked.reviewer,
            lambda dealer, own: [conflicts.resolving(dealer, own, asked)],
        )

    def undo(self, asked: Undo) -> None:
        """Take back one of the reviewer's submissions, with whatever ended its conflicts."""
        with self.recording, self.opened() as workspace:
            for request in workspace.answers.resolutions(asked.undoes):
                workspace.answers.undo(f"{asked.request}/{request}", asked.reviewer, request)
            workspace.answers.undo(asked.request, asked.reviewer, asked.undoes)

    def keep_draft(self, draft: Draft) -> None:
        """Store a reviewer's unfinished work on an item."""
        with self.opened() as workspace:
            drafts.keep_draft(workspace, draft)

    def _store(
        self, request: str, reviewer: str, make: Callable[[Dealer, Dealing], Sequence[Answer]]
    ) -> None:
        """Record the answers that `make` gives. A request that is sent again counts once."""
        with self.recording, self.opened() as workspace:
            if workspace.answers.has(request):
                return
            with self._dealing(reviewer) as (dealer, dealing):
                answers = make(dealer, dealing)
            record(workspace, request, answers)

    @contextmanager
    def _dealing(self, reviewer: str, lease: str | None = None) -> Iterator[tuple[Dealer, Dealing]]:
        with self.opened() as workspace, self._lock:
            version, run = workspace.answers.version(), workspace.runs.latest()
            reviewer = stored_name(workspace.connection, reviewer)
            own = self._leases.of(lease, reviewer) if lease else Lease(reviewer)
            dataset = max((stored.id for stored in workspace.datasets.all()), default=0)
            shown = version, run.id if run else None, dataset
            dealing = Dealing(workspace, self._seals, self._leases, own, self._blind, *shown)
            yield self._dealer_for(workspace), dealing

    def _dealer_for(self, workspace: Workspace) -> Dealer:
        """A new run, dataset or class shows on the next item, with no restart."""
        datasets = [stored.id for stored in workspace.datasets.all()]
        rows = row_state(workspace, check_images=False).number
        state = workspace.runs.latest(), datasets, rows, workspace.file.settings
        if self._dealer is None or self._dealer[0] != state:
            self._dealer = state, _dealer_type(workspace)(workspace)
        return self._dealer[1]


def _dealer_type(workspace: Workspace) -> type[Dealer]:
    return _DEALERS[kind_of(workspace).name]


def _item(dealer: Dealer, dealing: Dealing, ticket: Ticket) -> ReviewItem:
    if ticket.kind == "ruling":
        return dealer.dispute(dealing, ticket, kind_of(dealing.workspace).answers_on(ticket.item))
    return dealer.item(dealing, ticket)


def _next_dispute(dealer: Dealer, dealing: Dealing) -> ReviewItem | None:
    kind = kind_of(dealing.workspace)
    for item in kind.disputes():
        queue = max(answer.queue for answer in counted(kind.answers_on(item)))
        ticket = dealing.ticket("ruling", queue, item)
        if dealing.leases.is_free(dealing.lease, held_as(ticket), 1):
            return _item(dealer, dealing, ticket)
    return None


def _put_off(dealing: Dealing) -> list[str]:
    """The items that the reviewer skipped, and the images that they saved as partial."""
    workspace, reviewer = dealing.workspace, dealing.lease.reviewer
    skipped = [task.item for task in workspace.queues.skipped(reviewer)]
    partial = workspace.answers.partial(reviewer)
    excluded = set(workspace.actions.excluded()) if partial else set()
    return [item for item in dict.fromkeys(skipped + partial) if item not in excluded]


def _later_keys(dealing: Dealing) -> set[str]:
    """The items that wait in the view of what was left for later."""
    parked = (drafts.tickets_of(dealt.item)[0].item for dealt in drafts.drafted(dealing, "later"))
    return {*parked, *_put_off(dealing)}


def _next_put_off(dealer: Dealer, dealing: Dealing) -> ReviewItem | None:
    for item in _put_off(dealing):
        ticket = dealing.ticket_for(item)
        task = dealing.workspace.queues.waiting_on(item)
        if dealing.leases.is_free(dealing.lease, held_as(ticket), task.wanted if task else 1):
            with suppress(NotServed):
                dealer.subject(dealing, ticket)
                dealing.lease.hold(held_as(ticket))
                shown = _item(dealer, dealing, ticket)
                if (dealing.lease.reviewer, shown.key) not in dealing.lease.dealt:
                    return shown
    return None


def _is_near_blind(dealing: Dealing, ticket: Ticket) -> bool:
    """Whether it is a frame whose labels would give away those of a frame in an audit."""
    workspace = dealing.workspace
    if workspace.queues.is_gold(ticket.queue) or not workspace.sequences.of_item(ticket.item):
        return False
    return ticket.item in workspace.queues.hidden_items()


def _why_withheld(dealing: Dealing, ticket: Ticket) -> str | None:
    if dealing.blind:
        return "The app was started with --blind, which hides what the machine says."
    if dealing.hides_machine(ticket.queue):
        return "This item is in a blind audit, so what the machine says of it is hidden."
    if _is_near_blind(dealing, ticket):
        return _NEAR_BLIND
    if dealing.is_independent(ticket) and dealing.workspace.answers.standing(item=ticket.item):
        return "This item waits for a second opinion, and its evidence would give away the first."
    return None
