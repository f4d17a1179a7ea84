"""Review items that are a whole image: to label, or to rule on."""

import json
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

from labelwright.annotations.consensus import (
    amended,
    close_marks,
    consensus,
    each_reviewer,
    matched,
)
from labelwright.detection.review.proposals import Candidate
from labelwright.methods.merging import SAME_OBJECT_IOU
from labelwright.review.box_dealing import BoxDealing
from labelwright.review.dealing import ReviewItem
from labelwright.review.honeypots import labelled_images, wrong_box
from labelwright.review.messages import Ticket
from labelwright.store.answers import Answer, Mark, Opinion
from labelwright.store.queues import Task

# Lower than in the grid, since a whole image takes so much longer than a crop.
HONEYPOT_SHARE = 0.05

_FAINTEST_FIELD = 0.25


def next_image(dealing: BoxDealing) -> ReviewItem | None:
    """The reviewer's next queued image, or now and then a honeypot."""
    taken = dealing.take_task()
    if taken is None:
        return None
    task, coming = taken
    ticket = dealing.seals.sealed(Ticket(kind="item", queue=task.queue, item=task.item))
    if dealing.hides_machine(task):
        return _item(dealing, ticket, [], blind=True)
    if dealing.lease.chance.random() < HONEYPOT_SHARE and (dealt := _honeypot(dealing, task)):
        dealing.give_back(task)
        return dealt
    if not dealing.proposals.has(task.item):
        dealing.proposals.load([later.item for later in coming])
    known = dealing.known(task)
    boxes = [_by_person(mark, verdict=True) for mark in known.boxes]
    boxes += map(_by_machine, dealing.proposals.open_candidates(task.item, known))
    for suspect in json.loads(task.focus or "[]"):
        _raise_suspicion(
            boxes, known, Mark(name=suspect["class"], box=suspect["box"]), suspect["why"]
        )
    return _item(dealing, ticket, boxes)


def image_dispute(dealing: BoxDealing, ticket: Ticket, answers: Sequence[Answer]) -> ReviewItem:
    """An image for a ruling, with each reviewer's stance on each disputed box."""
    proposals, merged = dealing.proposals, consensus(answers)
    agreed = proposals.in_current_names(merged.opinion)
    if not dealing.workspace.queues.is_gold(ticket.queue):
        agreed = amended(proposals.labelled(ticket.item), agreed)
    opinions = each_reviewer(answer for answer in answers if answer.queue == ticket.queue)
    opinions = {reviewer: proposals.in_current_names(own) for reviewer, own in opinions.items()}
    boxes = [_by_person(mark, verdict=True) for mark in agreed.boxes]
    for mark in proposals.in_current_names(Opinion(boxes=merged.disputed)).boxes:
        reasons = [f"{reviewer}: {_stance(own, mark)}" for reviewer, own in opinions.items()]
        boxes.append(_by_person(mark, verdict=None) | {"state": "disputed", "reasons": reasons})
    return _item(dealing, ticket, boxes)


def _stance(opinion: Opinion, mark: Mark) -> str:
    same = list(compress(opinion.boxes, matched(opinion.boxes, [mark], SAME_OBJECT_IOU)))
    if not same:
        return "does not have it"
    return f"reads it as {same[0].text}" if same[0].text else "has this box"


def _honeypot(dealing: BoxDealing, task: Task) -> ReviewItem | None:
    """An image that someone else has labelled, with one wrong box among the machine's."""
    checked, chance = dealing.leases.checked[dealing.lease.reviewer], dealing.lease.chance
    for item, truth in labelled_images(dealing, unseen=True):
        candidates = dealing.proposals.candidates(item)
        kept = [
            candidate for candidate in candidates if candidate.keep and not candidate.alternatives
        ]
        wrong = wrong_box(dealing, item, truth, chance.choice(dealing.proposals.classes))
        if kept and wrong and item not in checked:
            checked.add(item)
            model = chance.choice(kept)
            score = round(model.score * chance.uniform(0.9, 1), 3)
            planted = replace(
                model, mark=wrong.model_copy(update={"text": model.mark.text}), score=score
            )
            shown = sorted([*candidates, planted], key=lambda candidate: -candidate.score)
            ticket = Ticket(kind="item", queue=task.queue, item=item)
            sealed = dealing.seals.sealed(ticket, honeypot=True)
            return _item(dealing, sealed, [*map(_by_machine, shown)])
    return None


def _raise_suspicion(boxes: list[ReviewItem], known: Opinion, suspect: Mark, why: str) -> None:
    """Reopen the person's box that is in doubt, or add the one that they may have missed."""
    doubt = {"verdict": None, "state": "suspect", "reasons": [why]}
    close = close_marks([suspect], known.boxes, SAME_OBJECT_IOU)
    if close.iou.size:
        boxes[close.second[close.iou.argmax()]] |= doubt
    else:
        boxes.append(_by_person(suspect, verdict=None) | doubt)


def _item(
    dealing: BoxDealing, ticket: Ticket, boxes: list[ReviewItem], *, blind: bool = False
) -> ReviewItem:
    item = dealing.workspace.items.get(ticket.item)
    return {
        "type": "picture",
        "ticket": ticket,
        "title": item.name,
        "width": item.width,
        "height": item.height,
        "blind": blind,
        "classes": dealing.proposals.classes,
        "boxes": boxes,
        "has_text": dealing.proposals.has_text or any(box["text"] for box in boxes),
        "hinted": [] if blind else dealing.proposals.hinted(item.id),
    }


def _by_person(mark: Mark, verdict: bool | None) -> ReviewItem:
    return {
        **mark.model_dump(include={"name", "box", "ignore", "text"}),
        "verdict": verdict,
        "state": "labelled earlier",
        "reasons": [],
        "alternatives": [],
    }


def _by_machine(candidate: Candidate) -> ReviewItem:
    # A page is often queued for just these, and its rules give few of them.
    is_doubted_field = candidate.mark.text and candidate.score >= _FAINTEST_FIELD
    return _by_person(candidate.mark, verdict=None) | {
        "score": candidate.score,
        "state": f"{candidate.state} by the model",
        "faint": not (candidate.keep or is_doubted_field),
        "reasons": candidate.reasons,
        "alternatives": candidate.alternatives,
    }
