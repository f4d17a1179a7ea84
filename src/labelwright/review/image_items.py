"""Review items that are a whole image: to label, to correct, or to rule on."""

import json
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import polars as pl

from labelwright.annotations.consensus import (
    amended,
    close_marks,
    consensus,
    counted,
    each_reviewer,
    matched,
)
from labelwright.browse.extras import extras_of
from labelwright.core import attributes
from labelwright.detection.labels.batches import translator
from labelwright.detection.labels.dataset_layers import dataset_layers
from labelwright.detection.labels.opinions import batch_opinions
from labelwright.detection.review.proposals import Candidate, rounded
from labelwright.methods.comparison import merge_truth
from labelwright.methods.merging import SAME_OBJECT_IOU
from labelwright.review.box_dealing import BoxDealing
from labelwright.review.honeypots import disguised, labelled_images, wrong_box
from labelwright.review.items import ImageItem, ItemBox, Subject
from labelwright.review.messages import Ticket
from labelwright.review.pixels import NotServed, is_missing
from labelwright.store.answers import NO_QUEUE, Answer, Mark, Opinion
from labelwright.store.queues import Task

# Lower than in the grid, since a whole image takes so much longer than a crop.
HONEYPOT_SHARE = 0.05

_FAINTEST_FIELD = 0.25


def next_image(dealing: BoxDealing) -> ImageItem | None:
    """The reviewer's next queued image, or now and then a honeypot."""
    taken = dealing.take_task()
    if taken is None:
        return None
    task, coming = taken
    if not dealing.hides_machine(task.queue):
        if dealing.lease.chance.random() < HONEYPOT_SHARE and (dealt := _honeypot(dealing, task)):
            dealing.give_back(task)
            return dealt
        if not dealing.proposals.has(task.item):
            dealing.proposals.load([later.item for later in coming])
    return image_item(dealing, dealing.ticket("item", task.queue, task.item))


def image_item(dealing: BoxDealing, ticket: Ticket) -> ImageItem:
    """An image with people's boxes and, unless it is blind, the suggestions that they left open."""
    if dealing.hides_machine(ticket.queue):
        if ticket.kind == "item":
            answers = dealing.workspace.answers.standing(item=ticket.item)
            own = each_reviewer(answer for answer in answers if answer.queue == ticket.queue)
            known = dealing.proposals.in_current_names(own.get(dealing.lease.reviewer, Opinion()))
        else:
            known = dealing.known(ticket)
        return _item(dealing, ticket, [*map(by_person, known.boxes)], known.complete)
    known = dealing.known(ticket)
    boxes = [*map(by_person, dealing.proposals.with_machine_masks(ticket.item, known.boxes))]
    boxes += map(_by_machine, dealing.proposals.open_candidates(ticket.item, known))
    task = dealing.workspace.queues.waiting_on(ticket.item)
    for suspect in json.loads((task and task.focus) or "[]"):
        mark = Mark(name=suspect["class"], box=suspect["box"])
        _raise_suspicion(boxes, known, mark, suspect["why"], suspect.get("origin", "suspect"))
    return _item(dealing, ticket, boxes, known.complete)


def gold_image(dealing: BoxDealing, item: str) -> ImageItem | None:
    """An image with the boxes that gold datasets give it, if any has it."""
    workspace, classes = dealing.workspace, dealing.proposals.classes
    gold = [one for one, _ in workspace.datasets.holding(item) if one.record.kind == "gold"]
    if not gold:
        return None
    asked = classes, translator(workspace.ontology(), classes), pl.Series("item", [item])
    truth = merge_truth(dataset_layers(workspace, gold, *asked), classes)
    known = batch_opinions(truth).get(item, Opinion())
    ticket = dealing.ticket("correction", NO_QUEUE, item)
    return _item(dealing, ticket, [*map(by_person, known.boxes)], known.complete)


def image_subject(dealing: BoxDealing, ticket: Ticket) -> Subject:
    """An image's name and size. A blind one has its id for a name, which can't give its class."""
    if not dealing.workspace.items.has(ticket.item):
        raise NotServed("This image is not in the project.")
    item = dealing.workspace.items.get(ticket.item)
    is_blind = dealing.hides_machine(ticket.queue)
    title = f"Image {dealing.seals.sign(item.id)[:6]}" if is_blind else item.name
    return Subject(item=item.id, title=title, width=item.width, height=item.height)


def by_person(mark: Mark) -> ItemBox:
    """A box that people have given."""
    shown = mark.model_dump(include={"name", "box", "ignore", "text"})
    return ItemBox(**shown, **dict(extras_of(mark.columns())), verdict=True)


def image_dispute(dealing: BoxDealing, ticket: Ticket, answers: Sequence[Answer]) -> ImageItem:
    """An image for a ruling, with each reviewer's stance on each disputed box."""
    proposals, merged = dealing.proposals, consensus(answers)
    agreed = proposals.in_current_names(merged.opinion)
    if not dealing.workspace.queues.is_gold(ticket.queue):
        agreed = amended(proposals.labelled(ticket.item), agreed)
    opinions = each_reviewer(one for one in counted(answers) if one.queue == ticket.queue)
    opinions = {reviewer: proposals.in_current_names(own) for reviewer, own in opinions.items()}
    marks = [*agreed.boxes, *proposals.in_current_names(Opinion(boxes=merged.disputed)).boxes]
    if not dealing.hides_machine(ticket.queue):
        marks = proposals.with_machine_masks(ticket.item, marks)
    boxes = [*map(by_person, marks[: len(agreed.boxes)])]
    for mark in marks[len(agreed.boxes) :]:
        reasons = [f"{reviewer}: {_stance(own, mark)}" for reviewer, own in opinions.items()]
        boxes.append(_reopened(by_person(mark), "disputed", reasons))
    return _item(dealing, ticket, boxes)


def _stance(opinion: Opinion, mark: Mark) -> str:
    same = list(compress(opinion.boxes, matched(opinion.boxes, [mark], SAME_OBJECT_IOU)))
    if not same:
        return "does not have it"
    values = attributes.decode(same[0].attributes).items()
    said = [f"reads it as {same[0].text}"] if same[0].text else []
    said += (f"{name} is {attributes.as_text(value)}" for name, value in values)
    return ", ".join(said) or "has this box"


def _honeypot(dealing: BoxDealing, task: Task) -> ImageItem | None:
    """An image that someone else has labelled, with one wrong box among the machine's."""
    checked, chance = dealing.leases.checked[dealing.lease.reviewer], dealing.lease.chance
    for item, truth in labelled_images(dealing):
        candidates = dealing.proposals.candidates(item)
        kept = [
            candidate for candidate in candidates if candidate.keep and not candidate.alternatives
        ]
        wrong = wrong_box(dealing, item, truth, chance.choice(dealing.proposals.classes))
        if kept and wrong and item not in checked:
            checked.add(item)
            model = chance.choice(kept)
            score = round(model.score * chance.uniform(0.9, 1), 3)
            planted = replace(model, mark=disguised(wrong, model.mark), score=score)
            shown = sorted([*candidates, planted], key=lambda candidate: -candidate.score)
            ticket = dealing.ticket("item", task.queue, item)
            return _item(dealing, ticket, [*map(_by_machine, shown)], honeypot=True)
    return None


def _raise_suspicion(
    boxes: list[ItemBox], known: Opinion, suspect: Mark, why: str, origin: str
) -> None:
    """Reopen the person's box that is in doubt, or add the one that they may have missed.

    A suggestion whose mask is in doubt is open already, and only gains the reason.
    """
    close = close_marks([suspect], known.boxes, SAME_OBJECT_IOU)
    same = [at for at, box in enumerate(boxes) if rounded(box.box) == rounded(suspect.box)]
    if same and boxes[at := same[0]].origin == "model":
        boxes[at] = boxes[at].model_copy(update={"reasons": [*boxes[at].reasons, why]})
    elif close.iou.size:
        at = close.second[close.iou.argmax()]
        boxes[at] = _reopened(boxes[at], origin, [why])
    elif origin == "suspect":
        boxes.append(_reopened(by_person(suspect), "suspect", [why]))


def _reopened(box: ItemBox, state: str, reasons: list[str]) -> ItemBox:
    return box.model_copy(
        update={"verdict": None, "origin": state, "state": state, "reasons": reasons}
    )


def _item(
    dealing: BoxDealing,
    ticket: Ticket,
    boxes: list[ItemBox],
    complete: Sequence[str] = (),
    *,
    honeypot: bool = False,
) -> ImageItem:
    subject, blind = image_subject(dealing, ticket), dealing.hides_machine(ticket.queue)
    ticket = ticket.model_copy(update={"was_missing": is_missing(dealing.workspace, ticket.item)})
    return ImageItem(
        key=dealing.draft_key("image", ticket),
        ticket=dealing.seals.sealed(ticket, honeypot=honeypot),
        title=subject.title,
        width=subject.width,
        height=subject.height,
        blind=blind,
        classes=dealing.proposals.classes,
        boxes=boxes,
        complete=list(complete),
        has_text=dealing.proposals.has_text or any(box.text for box in boxes),
        hinted=[] if blind else dealing.proposals.hinted(ticket.item),
    )


def _by_machine(candidate: Candidate) -> ItemBox:
    # A page is often queued for just these, and its rules give few of them.
    is_doubted_field = candidate.mark.text and candidate.score >= _FAINTEST_FIELD
    suggestion = {
        "verdict": None,
        "origin": "model",
        "score": candidate.score,
        "state": f"{candidate.state} by the model",
        "faint": not (candidate.keep or is_doubted_field),
        "reasons": candidate.reasons,
        "alternatives": candidate.alternatives,
    }
    return by_person(candidate.mark).model_copy(update=suggestion)
