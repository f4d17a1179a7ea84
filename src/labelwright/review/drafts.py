"""Keep reviewers' unfinished work, and deal it to them again."""

from pydantic import ValidationError

from labelwright.review.dealing import Dealing
from labelwright.review.items import CropsItem, Dealt, Draft, GridItem, ReviewItem
from labelwright.review.leases import held_as
from labelwright.review.messages import Submission, Ticket, View
from labelwright.store.drafts import Drafts
from labelwright.store.workspace import Workspace


def keep_draft(workspace: Workspace, draft: Draft) -> None:
    """Store a draft with its item as it was shown, or discard it if it is empty."""
    drafts = Drafts(workspace.connection, draft.reviewer)
    if draft.draft is None:
        drafts.discard(draft.item.key)
    else:
        drafts.put(draft.item.key, draft.view, draft.model_dump_json(include={"item", "draft"}))


def finish_draft(workspace: Workspace, submission: Submission) -> None:
    """Discard the draft of an item that was answered. That of a skipped one waits for later."""
    drafts = Drafts(workspace.connection, submission.reviewer)
    if submission.key and (body := drafts.get(submission.key)):
        if submission.replies[0].skip:
            drafts.put(submission.key, "later", body)
        else:
            drafts.discard(submission.key)


def drafted(dealing: Dealing, view: View) -> list[Dealt]:
    """The reviewer's drafts in a view that may still be shown, the last edited first."""
    keys = Drafts(dealing.workspace.connection, dealing.lease.reviewer).keys_in(view)
    return [dealt for key in keys if (dealt := _stored(dealing, key))]


def next_draft(dealing: Dealing, view: View) -> Dealt | None:
    """A draft that this lease has not been dealt, and that no other page of theirs has open."""
    for dealt in drafted(dealing, view):
        if dealing.leases.is_free(dealing.lease, (dealing.lease.reviewer, dealt.item.key), 1):
            return dealt
    return None


def with_draft(dealing: Dealing, item: ReviewItem) -> Dealt:
    """The item as it stands or, if the reviewer has a draft of it, as it was when they began."""
    dealt = _stored(dealing, item.key)
    # A honeypot has the key of the real item, and its draft belongs to neither in its place.
    shown = (*tickets_of(item), *(tickets_of(dealt.item) if dealt else ()))
    return dealt if dealt and not any(map(dealing.seals.is_honeypot, shown)) else Dealt(item=item)


def hold(dealing: Dealing, item: ReviewItem) -> None:
    """Keep an item's questions and its draft from other pages."""
    dealing.lease.hold((dealing.lease.reviewer, item.key))
    for ticket in tickets_of(item):
        dealing.lease.hold(held_as(ticket))


def tickets_of(item: ReviewItem) -> list[Ticket]:
    """The questions of a review item."""
    if isinstance(item, GridItem):
        return [tile.ticket for tile in item.tiles]
    return item.crops if isinstance(item, CropsItem) else [item.ticket]


def _stored(dealing: Dealing, key: str) -> Dealt | None:
    body = Drafts(dealing.workspace.connection, dealing.lease.reviewer).get(key)
    try:
        dealt = Dealt.model_validate_json(body) if body else None
    except ValidationError:  # Another version of Labelwright wrote it.
        return None
    if dealt is None or dealt.item.blind:
        return dealt
    audits = (dealing.workspace.queues.audit_of(ticket.item) for ticket in tickets_of(dealt.item))
    return None if dealing.blind or any(audits) else dealt
