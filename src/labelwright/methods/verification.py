"""What a second detector says of the first one's boxes. It can add to a score, never take away."""

from dataclasses import dataclass, replace

import numpy as np

from labelwright.core.arrays import Bools, Floats, Ints
from labelwright.core.detections import Detections
from labelwright.methods.merging import SAME_OBJECT_IOU
from labelwright.methods.overlaps import find_overlaps
from labelwright.methods.probability import logit

# A verifier confirms down to this many log-odds below its own operating point. A strict verifier
# gives cleaner labels and a worse student.
_LENIENCE = 1.0
_MOST_SUPPORT = 2.5


@dataclass(frozen=True)
class SecondOpinion:
    """A verifier's detections on one image, and how to weigh them."""

    found: Detections
    classes: list[str]
    """What it looked for. Of other classes it says nothing."""
    pivot: float
    independent: bool
    """False for a model of the detector's own family, whose agreement counts half."""
    confirms_from: float | None = None
    """The score fitted for a target sensitivity, in place of the usual lenience."""


@dataclass(frozen=True)
class Verdict:
    """What the verifier says of each of the detector's boxes."""

    claim: Ints
    """The verifier's claim on the same object, or -1."""
    support: Floats
    """Log-odds to add."""
    disagrees: Bools
    other_class: Bools


def verify(
    boxes: Floats, guessed: Ints, classes: list[str], second: SecondOpinion | None
) -> Verdict:
    """Match the detector's boxes with the verifier's, and weigh its support for each."""
    count = len(boxes)
    if second is None:
        return Verdict(np.full(count, -1), np.zeros(count), *np.zeros((2, count), bool))
    if second.confirms_from is None:
        margin = logit(second.found.scores) - logit(second.pivot) + _LENIENCE
        claims = np.flatnonzero(margin > 0)
    else:
        margin = logit(second.found.scores) - logit(second.confirms_from)
        claims = np.flatnonzero(second.found.scores >= second.confirms_from)
    claimed = np.array([classes.index(name) for name in second.classes])[second.found.classes]
    pairs = find_overlaps(np.vstack([boxes, second.found.boxes[claims]]), SAME_OBJECT_IOU)
    pairs = pairs.where(
        (pairs.box < count) & (pairs.other >= count) & (pairs.iou >= SAME_OBJECT_IOU)
    )
    theirs = claims[pairs.other - count]
    same_class = claimed[theirs] == guessed[pairs.box]
    # Agreement comes first, then strength.
    best = pairs.best_other(same_class + second.found.scores[theirs] / 2, count)
    matched = best >= 0
    claim, support = np.full(count, -1), np.zeros(count)
    claim[matched] = claims[best[matched] - count]
    confirmed = matched.copy()
    confirmed[matched] = claimed[claim[matched]] == guessed[matched]
    support[confirmed] = np.minimum(margin[claim[confirmed]], _MOST_SUPPORT)
    examined = np.array([name in second.classes for name in classes])[guessed]
    return Verdict(
        claim,
        support if second.independent else support / 2,
        disagrees=examined & ~matched,
        other_class=matched & ~confirmed,
    )


def agreeing_scores(
    boxes: Floats, guessed: Ints, classes: list[str], second: SecondOpinion
) -> Floats:
    """The verifier's score for each box of a class that it looks for; 0 where it has none."""
    verdict = verify(boxes, guessed, classes, replace(second, confirms_from=0.0))
    scores = np.where(verdict.other_class, 0, np.append(second.found.scores, 0)[verdict.claim])
    return scores[np.isin(classes, second.classes)[guessed]]


def sensitive_threshold(scores: Floats, target: float) -> float | None:
    """The highest score that a new true box reaches with probability `target`, from true boxes'.

    This is the conformal quantile. None with too few boxes. Where the verifier misses too many
    altogether, it is the lowest score that it gave.
    """
    rank = int((len(scores) + 1) * (1 - target) + 1e-9)
    if not rank or not scores.any():
        return None
    return float(max(np.sort(scores)[min(rank, len(scores)) - 1], scores[scores > 0].min()))
