"""Turn what the page sends into answers."""

from collections.abc import Hashable

import numpy as np

from labelwright.annotations.consensus import close_marks
from labelwright.core.errors import LabelwrightError
from labelwright.methods.matching import greedy_partners
from labelwright.methods.merging import SAME_OBJECT_IOU
from labelwright.review.dealing import Dealing
from labelwright.review.honeypots import kept_planted_box, truth_of
from labelwright.review.messages import DrawnBox, Reply, Submission, Ticket
from labelwright.review.track_items import track_reply
from labelwright.store.answers import PAGE, Answer, Kind, Mark, Opinion


def answers_in(dealing: Dealing, submission: Submission) -> list[Answer]:
    seconds, answers = submission.seconds / len(submission.replies), []
    for reply in submission.replies:
        ticket = reply.ticket
        known_wrong = dealing.seals.is_honeypot(ticket)
        if ticket.kind == "track" and not reply.skip:
            answers += track_reply(dealing, reply, submission.reviewer, seconds)
            continue
        opinion = Opinion() if reply.skip else _opinion(dealing, reply)
        kind: Kind = "skip" if reply.skip else ticket.kind
        if known_wrong:
            caught = None if reply.skip else _caught(dealing, ticket, opinion)
            kind, opinion = "check", Opinion(caught=caught)
        answers.append(
            Answer(submission.reviewer, PAGE, kind, ticket.queue, ticket.item, seconds, opinion)
        )
    return answers


def held_as(ticket: Ticket) -> Hashable:
    """What a seat holds while the question is open."""
    key = (ticket.kind, ticket.queue, ticket.item)
    return (*key, ticket.name, ticket.box) if ticket.box else key


def _opinion(dealing: Dealing, reply: Reply) -> Opinion:
    ticket = reply.ticket
    if ticket.box:
        if reply.right is None:
            raise LabelwrightError("A crop's reply must say whether it is right.")
        marks = _marks(dealing, ticket, (DrawnBox(name=ticket.name, box=ticket.box),))
        if reply.right:
            return Opinion(boxes=marks, verified=1)
        return Opinion(rejected=_without_shapes(marks), verified=1)
    if dealing.has_rows:
        label = dealing.workspace.ontology().get(reply.label or "").name
        return Opinion(label=label, verified=ticket.name is not None)
    return Opinion(
        boxes=_marks(dealing, ticket, reply.boxes),
        rejected=_without_shapes(_marks(dealing, ticket, reply.rejected)),
        complete=tuple(reply.complete),
        verified=reply.verified,
    )


def _marks(dealing: Dealing, ticket: Ticket, boxes: tuple[DrawnBox, ...]) -> tuple[Mark, ...]:
    """A box that was confirmed as it stood keeps its columns; an edited one follows `on_edit`."""
    shown = [candidate.mark for candidate in dealing.proposals.candidates(ticket.item)]
    earlier = {mark.box: mark for mark in (*shown, *truth_of(dealing, ticket.item).boxes)}
    marks = [Mark(name=b.name, box=b.box, ignore=b.ignore, drawn=b.drawn) for b in boxes]
    unchanged = {mark.box for mark in marks} & earlier.keys()
    moved = [m for m in earlier.values() if m.box not in unchanged and m.columns(on_edit="keep")]
    pairs = close_marks(marks, moved, SAME_OBJECT_IOU)
    is_edited = np.array([mark.box not in unchanged for mark in marks], bool)
    origins = greedy_partners(pairs.where(is_edited[pairs.first]), len(marks))
    for row, (given, origin) in enumerate(zip(boxes, origins, strict=True)):
        columns = earlier[given.box].columns() if given.box in unchanged else {}
        if origin >= 0:
            columns = moved[origin].columns(on_edit="keep")
        if given.text is not None:
            columns["text"] = given.text or None
        marks[row] = marks[row].model_copy(update=columns)
    return tuple(marks)


def _without_shapes(marks: tuple[Mark, ...]) -> tuple[Mark, ...]:
    return tuple(mark.without_shape() for mark in marks)


def _caught(dealing: Dealing, ticket: Ticket, opinion: Opinion) -> bool:
    if ticket.box:
        return not opinion.boxes
    if dealing.has_rows:
        return opinion.label != ticket.name
    return not kept_planted_box(dealing, ticket.item, opinion)
