"""Conflicts: answers that would overturn what somebody did after their item was dealt.

Such an answer is stored as `held`, and counts for nothing until its reviewer has seen both sides.
Only the log of answers is compared, so a new run never makes a conflict.
"""

from dataclasses import replace
from itertools import compress

from labelwright.annotations.consensus import amended, overlapping, overturns, unchanged
from labelwright.core.errors import LabelwrightError
from labelwright.review.dealing import Dealer, Dealing
from labelwright.review.history import Stale, changes_after, differences, labels_of
from labelwright.review.items import Conflict
from labelwright.review.messages import Resolution, Ticket
from labelwright.store.answers import NO_QUEUE, OPINIONS, Answer, Held, Mark, Opinion
from labelwright.store.moments import as_of, now


def applied_or_held(dealer: Dealer, dealing: Dealing, ticket: Ticket, answer: Answer) -> Answer:
    """The answer as it is to be stored: as it was given, or held if it is in conflict."""
    store = dealing.workspace.answers
    if answer.kind not in OPINIONS or not _can_count(dealing, ticket):
        return answer
    is_frame = bool(dealing.workspace.sequences.of_item(ticket.item))
    if ticket.item not in store.changed_since(ticket.version) and not (
        is_frame and store.changed_since(ticket.version, ["track"])
    ):
        return answer
    seen, present = (
        _known_at(dealer, dealing, ticket, ticket.version),
        dealer.known(dealing, ticket),
    )
    return answer.held_at(ticket.version) if overturns(answer.opinion, seen, present) else answer


def conflict(dealer: Dealer, dealing: Dealing, answer: Answer) -> Conflict:
    """Both sides of a held answer's conflict."""
    held, ticket = _question(dealing, answer)
    theirs = dealer.known(dealing, ticket)
    news = _news(dealer, dealing, ticket, held)
    mine = amended(theirs, _overruling(answer.opinion, news))
    return Conflict(
        id=answer.id,
        subject=dealer.subject(dealing, ticket),
        version=dealing.version,
        mine=labels_of(mine),
        theirs=labels_of(theirs),
        differences=differences(theirs, mine),
        changes=changes_after(dealing, ticket, held.version),
        can_merge=bool(answer.opinion.complete and _passed_over(answer.opinion, news)),
    )


def resolving(dealer: Dealer, dealing: Dealing, asked: Resolution) -> Answer:
    """The answer that ends a conflict as its reviewer chose."""
    store = dealing.workspace.answers
    answer = next((one for one in store.held(asked.reviewer) if one.id == asked.conflict), None)
    if answer is None:
        raise Stale("That conflict has already been settled.")
    ends = {"held": None, "resolves": answer.id}
    if asked.keep == "theirs":
        return replace(answer, kind="dismissed", seconds=None, opinion=Opinion(resolves=answer.id))
    if answer.item in store.changed_since(asked.version):
        raise Stale("This item has changed again. Look at both sides once more.")
    held, ticket = _question(dealing, answer)
    news = _news(dealer, dealing, ticket, held)
    opinion = _overruling(answer.opinion, news)
    if asked.keep == "both":
        opinion = opinion.model_copy(update={"boxes": opinion.boxes + _passed_over(opinion, news)})
    answer = replace(answer, opinion=opinion.model_copy(update=ends))
    if held.kind == "ruling" or dealing.is_independent(ticket):
        return replace(answer, kind=held.kind)
    # It is given with the other answer in view, so it corrects that one and doesn't dispute it.
    return replace(
        answer, kind="correction", queue=NO_QUEUE if held.kind == "box" else answer.queue
    )


def _can_count(dealing: Dealing, ticket: Ticket) -> bool:
    """An answer with suggestions in view counts for nothing on an item that has become gold."""
    answers = dealing.workspace.answers.standing(item=ticket.item)
    return dealing.workspace.queues.is_gold(ticket.queue) or not any(a.gold for a in answers)


def _question(dealing: Dealing, answer: Answer) -> tuple[Held, Ticket]:
    if (held := answer.opinion.held) is None:
        raise LabelwrightError("That answer is in no conflict. Reload the page.")
    return held, dealing.ticket(held.kind, answer.queue, answer.item)


def _known_at(dealer: Dealer, dealing: Dealing, ticket: Ticket, version: int) -> Opinion:
    with as_of(dealing.workspace, replace(now(dealing.workspace), answer=version)) as earlier:
        return dealer.known(replace(dealing, workspace=earlier), ticket)


def _news(dealer: Dealer, dealing: Dealing, ticket: Ticket, held: Held) -> list[Mark]:
    """The boxes that people have given the item since the held answer's reviewer saw it."""
    seen = _known_at(dealer, dealing, ticket, held.version).boxes
    present = dealer.known(dealing, ticket).boxes
    return [*compress(present, ~unchanged(present, seen))]


def _overruling(opinion: Opinion, news: list[Mark]) -> Opinion:
    """The opinion, rejecting too the other side's boxes of the objects that it has boxed."""
    rivals = compress(news, overlapping(news, opinion.boxes) & ~unchanged(news, opinion.boxes))
    rejected = (*opinion.rejected, *(mark.without_shape() for mark in rivals))
    return opinion.model_copy(update={"rejected": rejected})


def _passed_over(opinion: Opinion, news: list[Mark]) -> tuple[Mark, ...]:
    """The other side's boxes of the objects that an opinion says nothing about."""
    return tuple(compress(news, ~overlapping(news, opinion.boxes + opinion.rejected)))
