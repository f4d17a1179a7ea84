"""The consensus of several answers on one item. A disagreement stays open until a ruling."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from labelwright.core.arrays import Bools, Floats
from labelwright.core.attributes import differ
from labelwright.methods.matching import greedy_partners
from labelwright.methods.merging import SAME_OBJECT_IOU
from labelwright.methods.naming import SAME_BOX_IOU
from labelwright.methods.overlaps import NO_PAIRS, Pairs, close_pairs
from labelwright.methods.overlay import REJECTED_IOU
from labelwright.store.answers import Answer, Mark, Opinion

# Corners are rounded on their way through the app.
_UNMOVED_IOU = 0.995


@dataclass(frozen=True)
class Consensus:
    """What the answers on one item agree on, and the boxes that they dispute."""

    opinion: Opinion
    """What nobody contradicts."""
    disputed: tuple[Mark, ...] = ()
    in_dispute: bool = False
    contested: frozenset[str] = frozenset()
    """The classes that some say a row has, and others that it lacks."""


def by_item(answers: Iterable[Answer]) -> dict[str, list[Answer]]:
    """The answers grouped by item, in their order."""
    grouped = defaultdict(list)
    for answer in answers:
        grouped[answer.item].append(answer)
    return dict(grouped)


def consensus(answers: Sequence[Answer]) -> Consensus:
    """The consensus of one item's answers, oldest first.

    A later queue corrects an earlier one, and a correction all that came before it.
    """
    agreed, since = Consensus(Opinion()), list[Answer]()
    peers: dict[tuple[int, str], Answer] = {}
    for answer in counted(answers):
        if answer.kind != "correction":
            since.append(answer)
            continue
        agreed = _corrected(_by_queue(agreed, _with_peers(since, peers, agreed)), answer.opinion)
        peers |= {(one.queue, one.reviewer): one for one in since if one.kind == "item"}
        since = []
    return _by_queue(agreed, _with_peers(since, peers, agreed))


def counted(answers: Sequence[Answer]) -> Sequence[Answer]:
    """Those of one item's answers that count. Once it is gold, that is the blind ones alone."""
    return [answer for answer in answers if answer.gold] or answers


def _with_peers(
    answers: list[Answer], peers: dict[tuple[int, str], Answer], corrected: Consensus
) -> list[Answer]:
    """A second opinion that follows a correction is compared with the first as it was corrected."""
    queues = {answer.queue for answer in answers if answer.kind == "item"}
    firsts = (one for one in peers.values() if one.queue in queues)
    return [*(replace(one, opinion=corrected.opinion) for one in firsts), *answers]


def _corrected(earlier: Consensus, correction: Opinion) -> Consensus:
    """A correction also ends the disputes that it speaks of."""
    if correction.afresh:
        return Consensus(correction)
    disputed = [mark for mark in earlier.disputed if mark.name not in correction.complete]
    left = _without(disputed, correction.boxes + correction.rejected, SAME_OBJECT_IOU)
    judged = correction.row_classes
    contested = frozenset() if correction.label else earlier.contested - set(judged)
    is_open = earlier.in_dispute and not judged
    if earlier.disputed or earlier.contested:
        is_open = bool(left or contested)
    return Consensus(amended(earlier.opinion, correction), left, is_open, contested)


def _by_queue(agreed: Consensus, answers: Sequence[Answer]) -> Consensus:
    for queue in sorted({answer.queue for answer in answers}):
        own = [answer for answer in answers if answer.queue == queue]
        rulings = [answer.opinion for answer in own if answer.kind == "ruling"]
        latest = _reconcile(rulings[-1:] or list(each_reviewer(own).values()))
        earlier = agreed.opinion
        if latest.in_dispute:
            open_classes = {mark.name for mark in latest.disputed}
            earlier = Opinion(
                boxes=_without(earlier.boxes, latest.disputed, SAME_OBJECT_IOU),
                rejected=earlier.rejected,
                complete=tuple(name for name in earlier.complete if name not in open_classes),
                present=tuple(name for name in earlier.present if name not in latest.contested),
                absent=tuple(name for name in earlier.absent if name not in latest.contested),
            )
        agreed = replace(latest, opinion=amended(earlier, latest.opinion))
    return agreed


def each_reviewer(answers: Iterable[Answer]) -> dict[str, Opinion]:
    """Each reviewer's own opinion on one item, without those given with the others' in view."""
    opinions: dict[str, Opinion] = {}
    for answer in answers:
        if answer.kind not in ("ruling", "correction"):
            earlier = opinions.get(answer.reviewer, Opinion())
            opinions[answer.reviewer] = amended(earlier, answer.opinion)
    return opinions


def amended(earlier: Opinion, later: Opinion) -> Opinion:
    """An earlier opinion with a later one laid over it. Where they differ, the later one wins."""
    if not (earlier.boxes or earlier.rejected or earlier.complete or earlier.row_classes):
        return later
    if later.present or later.absent:
        return of_row_classes(earlier.row_classes | later.row_classes)
    complete = set(later.complete)
    boxes = [mark for mark in earlier.boxes if mark.name not in complete]
    return Opinion(
        boxes=_without(boxes, later.boxes + later.rejected, REJECTED_IOU) + later.boxes,
        rejected=_without(earlier.rejected, later.boxes + later.rejected, REJECTED_IOU)
        + later.rejected,
        complete=tuple(dict.fromkeys(earlier.complete + later.complete)),
        label=later.label or earlier.label,
        present=() if later.label else earlier.present,
        absent=() if later.label else earlier.absent,
    )


def of_row_classes(judged: Mapping[str, bool]) -> Opinion:
    """The opinion that a row has, or lacks, each of these classes."""
    return Opinion(
        present=tuple(name for name, has in judged.items() if has),
        absent=tuple(name for name, has in judged.items() if not has),
    )


def overturns(opinion: Opinion, seen: Opinion, present: Opinion) -> bool:
    """Whether an opinion, made when the labels were `seen`, goes against what changed since."""
    if present.label != seen.label and present.label not in (None, opinion.label):
        return True
    news = present.row_classes.items() - seen.row_classes.items()
    if any((name, not has) in news for name, has in opinion.row_classes.items()):
        return True
    added = _chosen(present.boxes, ~unchanged(present.boxes, seen.boxes))
    removed = _chosen(seen.boxes, ~unchanged(seen.boxes, present.boxes))
    removed += _chosen(present.rejected, ~unchanged(present.rejected, seen.rejected))
    own = _chosen(opinion.boxes, ~unchanged(opinion.boxes, present.boxes))
    closed = set(present.complete) - set(seen.complete)
    return bool(
        not unchanged(added, amended(present, opinion).boxes).all()
        or overlapping(own, _chosen(added, ~unchanged(added, opinion.boxes))).any()
        or matched(own, removed, SAME_OBJECT_IOU).any()
        or any(mark.name in closed for mark in own)
    )


def unchanged(marks: Sequence[Mark], others: Sequence[Mark]) -> Bools:
    """Which of `marks` are among `others`, with the same class, corners and all else."""
    found = np.zeros(len(marks), bool)
    for ours, theirs, _ in zip(*close_marks(marks, others, _UNMOVED_IOU), strict=True):
        mark, other = marks[ours], others[theirs]
        found[ours] |= _content(mark) == _content(other)
    return found


def _content(mark: Mark) -> tuple[object, ...]:
    """What a person can change besides the box. A machine's mask may come and go by itself."""
    obb = mark.obb and tuple(round(value, 1) for value in mark.obb)
    mask = mark.mask if mark.has_own_mask else None
    return mark.ignore, mark.text, mask, obb, mark.keypoints, mark.attributes


def overlapping(marks: Sequence[Mark], others: Sequence[Mark]) -> Bools:
    """Which of `marks` are on the same object as one of `others`, whatever their classes."""
    renamed = matched(marks, others, SAME_BOX_IOU, same_class=False)
    return renamed | matched(marks, others, SAME_OBJECT_IOU)


def mark_boxes(marks: Sequence[Mark]) -> Floats:
    """The marks' boxes as an array. -> (N, 4)."""
    return np.array([mark.box for mark in marks], np.float32).reshape(-1, 4)


def close_marks(
    first: Sequence[Mark], second: Sequence[Mark], least: float, *, same_class: bool = True
) -> Pairs:
    """The pairs that reach an IoU of `least`, and whose classes are as asked."""
    if not (first and second):
        return NO_PAIRS
    pairs = close_pairs(mark_boxes(first), mark_boxes(second), least)
    names = [np.array([mark.name for mark in own], object) for own in (first, second)]
    return pairs.where((names[0][pairs.first] == names[1][pairs.second]) == same_class)


def matched(
    marks: Sequence[Mark], others: Sequence[Mark], least: float, *, same_class: bool = True
) -> Bools:
    """Which of `marks` reach an IoU of `least` with one of `others`."""
    found = np.zeros(len(marks), bool)
    found[close_marks(marks, others, least, same_class=same_class).first] = True
    return found


def _without(marks: Sequence[Mark], others: Sequence[Mark], least: float) -> tuple[Mark, ...]:
    return _chosen(marks, ~matched(marks, others, least))


def _chosen(marks: Sequence[Mark], flags: Bools) -> tuple[Mark, ...]:
    return tuple(mark for mark, flag in zip(marks, flags, strict=True) if flag)


def _paired(first: Sequence[Mark], second: Sequence[Mark]) -> Bools:
    """Which of `first` have a partner of their own in `second`."""
    return greedy_partners(close_marks(first, second, SAME_OBJECT_IOU), len(first)) >= 0


def partners(marks: Sequence[Mark], others: Sequence[Mark]) -> list[Mark | None]:
    """For each of `marks`, the one of `others` that is of its class and on its object."""
    found = greedy_partners(close_marks(marks, others, SAME_OBJECT_IOU), len(marks))
    return [others[at] if at >= 0 else None for at in found.tolist()]


def _fuller(mark: Mark, other: Mark | None) -> Mark:
    """Two people's marks on one object, as one. A mask that one of them drew keeps its box."""
    if other is None:
        return mark
    if other.has_own_mask and not mark.has_own_mask:
        mark, other = other, mark
    return mark.filled_from(other)


def _contradicted(own: Opinion, other: Opinion) -> Bools:
    """Silence contradicts a box only from someone who said that there is nothing else."""
    complete = set(other.complete)
    denied = np.array([m.name in complete and not m.ignore for m in own.boxes], bool)
    denied |= matched(own.boxes, other.rejected, REJECTED_IOU)
    denied |= matched(own.boxes, other.boxes, SAME_BOX_IOU, same_class=False)
    misread = np.zeros(len(own.boxes), bool)
    if any(mark.text for mark in own.boxes):
        for ours, theirs, _ in zip(
            *close_marks(own.boxes, other.boxes, SAME_OBJECT_IOU), strict=True
        ):
            texts = own.boxes[ours].text, other.boxes[theirs].text
            misread[ours] |= all(texts) and texts[0] != texts[1]
    if any(mark.attributes for mark in own.boxes):
        for ours, theirs in enumerate(partners(own.boxes, other.boxes)):
            misread[ours] |= bool(theirs and differ(own.boxes[ours].attributes, theirs.attributes))
    return (denied & ~_paired(own.boxes, other.boxes)) | misread


def _reconcile(opinions: Sequence[Opinion]) -> Consensus:
    if len(opinions) == 1:
        return Consensus(opinions[0])
    agreed: tuple[Mark, ...] = ()
    disputed: tuple[Mark, ...] = ()
    rejected: tuple[Mark, ...] = ()
    for own in opinions:
        others = (other for other in opinions if other is not own)
        denied = np.logical_or.reduce([_contradicted(own, other) for other in others])
        safe, doubtful = _chosen(own.boxes, ~denied), _chosen(own.boxes, denied)
        agreed = tuple(map(_fuller, agreed, partners(agreed, safe))) + _chosen(
            safe, ~_paired(safe, agreed)
        )
        disputed += _chosen(doubtful, ~_paired(doubtful, disputed))
        rejected += _without(own.rejected, rejected, REJECTED_IOU)
    open_classes = {mark.name for mark in disputed}
    complete = dict.fromkeys(name for own in opinions for name in own.complete)
    labels = {own.label for own in opinions}
    said = dict.fromkeys(verdict for own in opinions for verdict in own.row_classes.items())
    contested = frozenset(name for name, has in said if (name, not has) in said)
    if not any(labels) and said:
        agreed_classes = {name: has for name, has in said if name not in contested}
        return Consensus(of_row_classes(agreed_classes), (), bool(contested), contested)
    opinion = Opinion(
        boxes=agreed,
        rejected=_without(rejected, agreed + disputed, REJECTED_IOU),
        complete=tuple(name for name in complete if name not in open_classes),
        label=opinions[0].label if len(labels) == 1 else None,
    )
    return Consensus(opinion, disputed, bool(disputed) or len(labels) > 1)
