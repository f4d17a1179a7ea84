"""Scores for images, from their boxes. A box's probabilities end with one for background."""

import numpy as np

from labelwright.core.arrays import Floats, Ints
from labelwright.methods.merging import SAME_OBJECT_IOU
from labelwright.methods.overlaps import close_pairs
from labelwright.methods.selection.uncertainty import entropy

# Mixed into every distribution, since a detector does not report its faintest scores.
_SMOOTHING = 0.02


def with_background(classes: Ints, scores: Floats, n_classes: int) -> Floats:
    """Each box's score for its class, and the rest for background. (B,), (B,) -> (B, K + 1)."""
    probabilities = np.zeros((len(scores), n_classes + 1))
    probabilities[np.arange(len(scores)), classes], probabilities[:, -1] = scores, 1 - scores
    return probabilities


def by_image(scores: Floats, images: Ints, n_images: int) -> Floats:
    """Each image's highest box score. (B,), (B,) -> (N,).

    An image with no box gets the median, since the model may have missed everything in it.
    """
    best = np.full(n_images, np.nan)
    np.fmax.at(best, images, scores)
    empty = np.isnan(best)
    return np.where(empty, 0 if empty.all() else np.median(best[~empty]), best)


def inconsistency(boxes: Floats, beliefs: Floats, others: Floats, other_beliefs: Floats) -> Floats:
    """The symmetric KL divergence of each box from its closest match among `others`.

    (B, 4), (B, K + 1), (C, 4), (C, K + 1) -> (B,). With no match, it is from background.
    """
    width = beliefs.shape[1]
    own, theirs = (
        (1 - _SMOOTHING) * each + _SMOOTHING / width
        for each in (beliefs, np.vstack([other_beliefs, np.eye(width)[-1]]))
    )
    first, second, _ = close_pairs(boxes, others, SAME_OBJECT_IOU)
    alone = np.setdiff1d(np.arange(len(boxes)), first)
    first, second = np.append(first, alone), np.append(second, np.full(len(alone), len(others)))
    ours, theirs = own[first], theirs[second]
    closest = np.full(len(boxes), np.inf)
    np.minimum.at(closest, first, np.vecdot(ours - theirs, np.log(ours / theirs)))
    return closest / 2


def mirror_score(
    boxes: Floats, beliefs: Floats, mirrored: Floats, mirrored_beliefs: Floats, width: float
) -> float:
    """An image's highest box entropy times its highest inconsistency with its mirror image.

    `mirrored` are in the mirror's own pixels. NaN where neither has a box, for `by_image`.
    """
    if not len(boxes) + len(mirrored):
        return float("nan")
    back = mirrored[:, [2, 1, 0, 3]] * [-1, 1, -1, 1] + [width, 0, width, 0]
    worst = max(
        inconsistency(boxes, beliefs, back, mirrored_beliefs).max(initial=0),
        inconsistency(back, mirrored_beliefs, boxes, beliefs).max(initial=0),
    )
    return float(entropy(np.vstack([beliefs, mirrored_beliefs])).max() * worst)


def box_disagreement(
    boxes: Floats, beliefs: Floats, others: Floats, other_beliefs: Floats
) -> float:
    """The share of two detectors' scores on one image that the other does not match, 0 to 1."""
    own, theirs = beliefs[:, :-1], other_beliefs[:, :-1]
    first, second, _ = close_pairs(boxes, others, SAME_OBJECT_IOU)
    backed, backing = np.zeros(own.shape), np.zeros(theirs.shape)
    np.maximum.at(backed, first, theirs[second])
    np.maximum.at(backing, second, own[first])
    unmatched = (own - backed).clip(0).sum() + (theirs - backing).clip(0).sum()
    # The 1 keeps a lone faint box from counting as complete disagreement.
    return float(unmatched / (1 + own.sum() + theirs.sum()))
