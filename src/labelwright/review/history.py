"""An item's history: who changed what and when, and the answer that restores an earlier state."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from itertools import compress

from labelwright.annotations.consensus import amended, consensus, matched, unchanged
from labelwright.classification.presence import in_words
from labelwright.core.errors import LabelwrightError, listed
from labelwright.methods.merging import SAME_OBJECT_IOU
from labelwright.review.dealing import Dealing
from labelwright.review.image_items import by_person
from labelwright.review.items import Change, History, Labels
from labelwright.review.messages import Restore, Ticket
from labelwright.store.actions import LoggedAction
from labelwright.store.answers import NO_QUEUE, OPINIONS, PAGE, Answer, Mark, Opinion

_IN_WORDS = {"skip": "Skipped it", "dismissed": "Kept the other answer in a conflict"}
_LABELS = ("boxes", "rejected", "complete", "label", "present", "absent")
_MOST_CLASSES = 12


class Stale(LabelwrightError):
    """The error for a choice that was made on labels which have changed since."""

    http_status = 409


def history(dealing: Dealing, item: str) -> History:
    """Everything that people did to an item, as far as this reviewer may see it."""
    entries, hidden = _entries(dealing, dealing.ticket_for(item))
    changes = [change for change, _, _ in entries]
    changes += map(_action, dealing.workspace.actions.on(item)[::-1])
    changes.sort(key=lambda change: change.when)
    return History(version=dealing.version, changes=changes[::-1], hidden=hidden)


def changes_after(dealing: Dealing, ticket: Ticket, version: int) -> list[Change]:
    """The standing changes that an item has had since a version, oldest first."""
    entries, _ = _entries(dealing, ticket)
    return [one for one, _, _ in entries if one.id > version and one.state == "standing"]


def restoring(dealing: Dealing, asked: Restore) -> Answer:
    """The answer that gives an item the labels that an entry of its history left it with."""
    if asked.item in dealing.workspace.answers.changed_since(asked.version):
        raise Stale("This item has changed meanwhile. Look at its history again.")
    ticket = dealing.ticket_for(asked.item)
    for change, answer, state in _entries(dealing, ticket)[0]:
        if change.id == asked.change and change.labels:
            own = Answer(
                dealing.lease.reviewer, PAGE, "item", ticket.queue, asked.item, None, state
            )
            if dealing.is_independent(ticket):
                return own
            # Verdicts on single boxes leave the image's task waiting.
            queue = NO_QUEUE if answer.kind == "box" else ticket.queue
            afresh = state.model_copy(update={"afresh": True})
            return replace(own, kind="correction", queue=queue, opinion=afresh)
    raise LabelwrightError("That answer can't be restored. Reload the page.")


def labels_of(opinion: Opinion) -> Labels:
    """An opinion, as the app shows it."""
    boxes = [*map(by_person, opinion.boxes)]
    label = listed(in_words(opinion.row_classes), _MOST_CLASSES) or None
    return Labels(boxes=boxes, complete=list(opinion.complete), label=label)


def differences(before: Opinion, after: Opinion) -> list[str]:
    """What changes from one state of an item's labels to another, in words."""
    if after.present or after.absent:
        news = [
            pair for pair in after.row_classes.items() if pair not in before.row_classes.items()
        ]
        said = {
            "Labelled it": [n for n, has in news if has],
            "Ruled out": [n for n, has in news if not has],
        }
        return [f"{verb} {listed(names, _MOST_CLASSES)}" for verb, names in said.items() if names]
    if after.label or before.label:
        was = f" (was {before.label})" if before.label not in (None, after.label) else ""
        return [f"Labelled it {after.label}{was}"]
    new = [*compress(after.boxes, ~unchanged(after.boxes, before.boxes))]
    gone = [*compress(before.boxes, ~unchanged(before.boxes, after.boxes))]
    refused = [*compress(after.rejected, ~unchanged(after.rejected, before.rejected))]
    refused = [*gone, *compress(refused, ~unchanged(refused, gone))]
    is_edit = matched(new, refused, SAME_OBJECT_IOU)
    is_renamed = matched(new, refused, SAME_OBJECT_IOU, same_class=False) & ~is_edit
    added = [*compress(new, ~is_edit & ~is_renamed)]
    is_replaced = matched(refused, new, SAME_OBJECT_IOU)
    is_replaced |= matched(refused, [*compress(new, is_renamed)], SAME_OBJECT_IOU, same_class=False)
    groups = {
        "Confirmed": [mark for mark in added if not mark.drawn],
        "Drew": [mark for mark in added if mark.drawn],
        "Adjusted": [*compress(new, is_edit)],
        "Renamed to": [*compress(new, is_renamed)],
        "Rejected": [*compress(refused, ~is_replaced)],
    }
    words = [f"{verb} {_by_class(marks)}" for verb, marks in groups.items() if marks]
    return words + ["Said that there is nothing else"] * bool(
        {*after.complete} - {*before.complete}
    )


def _by_class(marks: Sequence[Mark]) -> str:
    counts = Counter(mark.name or "ignored region" for mark in marks)
    return listed((f"{name} ({count})" for name, count in counts.most_common()), 5)


def _entries(dealing: Dealing, ticket: Ticket) -> tuple[list[tuple[Change, Answer, Opinion]], int]:
    """Each entry with its answer and the labels that it left, and how many are hidden."""
    store, reviewer = dealing.workspace.answers, dealing.lease.reviewer
    log = [(one, stands) for one, stands in store.history(ticket.item) if one.kind != "check"]
    shown = log
    if ticket.kind == "item":
        is_blind = dealing.hides_machine(ticket.queue)
        shown = [
            (one, stands)
            for one, stands in log
            if dealing.may_see(ticket, one) and not (is_blind and one.reviewer != reviewer)
        ]
    is_gold = dealing.workspace.queues.is_gold(ticket.queue)
    resolved = {one.opinion.resolves for one, stands in log if stands}
    entries, standing = [], list[Answer]()
    for answer, stands in shown:
        given, counts = answer.opinion, answer.gold or not is_gold
        before = consensus(standing).opinion
        said = Opinion(**{part: getattr(given, part) for part in _LABELS})
        after = said if given.afresh else amended(before, said)
        has_labels = answer.kind in (*OPINIONS, "held")
        if answer.kind == "track":
            summary = [
                f"Edited tracks ({len(given.tracks)})" if given.tracks else "Judged its tracks"
            ]
        elif has_labels:
            summary = ["Restored an earlier answer"] * given.afresh + differences(before, after)
        else:
            summary = [_IN_WORDS[answer.kind]]
        is_open = answer.kind == "held" and answer.id not in resolved
        is_used = counts and answer.kind != "held"
        change = Change(
            id=answer.id,
            request=answer.request,
            reviewer=answer.reviewer,
            when=_utc(answer.created),
            origin=answer.origin,
            state=("in conflict" if is_open else "standing" if is_used else "not used")
            if stands
            else "withdrawn",
            gold=answer.gold,
            summary=summary or ["Changed nothing"],
            labels=labels_of(after) if has_labels and counts else None,
            can_undo=stands
            and answer.reviewer == reviewer
            and store.is_on_one_item(answer.request),
        )
        entries.append((change, answer, after))
        if stands and counts and answer.kind in OPINIONS:
            standing.append(answer)
    return entries, len(log) - len(shown)


def _action(logged: LoggedAction) -> Change:
    action = logged.action
    moved = f"Moved it to {action.value}" if action.value else "Took it out of its chosen split"
    return Change(
        id=0,
        request=action.request,
        reviewer=action.reviewer,
        when=_utc(logged.created),
        origin=PAGE,
        state="withdrawn" if logged.undone else "standing",
        summary=[{"exclude": "Excluded it", "include": "Included it"}.get(action.kind, moved)],
    )


def _utc(created: str) -> datetime:
    return datetime.fromisoformat(f"{created}Z")
