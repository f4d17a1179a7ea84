"""Scores for images, from their boxes. A box's probabilities end with one for background."""

import numpy as np

from labelwright.core.arrays import Floats, Ints
from labelwright.methods.merging import SAME_OBJECT_IOU
from labelwright.methods.overlaps import close_pairs
from labelwright.methods.selection.uncertainty import entropy

# Mixed into every distribution, since a detector does not report its faintest scores.
_SMOOTHING = 0.02
# In boxes, with a drawn one as 5: opening an image and looking for what the model missed.
_COST_OF_LOOKING, _COST_OF_DRAWING = 5, 5
_BOXES_TAKEN_AS_KNOWN = 5
_BLIND_SPOTS = 0.1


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


def gain_per_cost(
    chances: Floats, classes: Ints, images: Ints, n_images: int, labelled: Ints
) -> Floats:
    """The gain from checking each image, over the effort. (B,) three times -> (N,).

    A class gains with the logarithm of its boxes, of which people have `labelled` (K,), so a
    doubtful box of a rare class outweighs a crowd of a common one. A doubtful box also costs more,
    as it may have to be drawn. An image with no box keeps a small share of the mean gain.
    """
    doubt = 4 * chances * (1 - chances)
    pairs, pair = np.unique(images.astype(np.int64) * len(labelled) + classes, return_inverse=True)
    news = np.bincount(pair, doubt + _BLIND_SPOTS * chances)
    gains = np.log1p(news / (labelled[pairs % len(labelled)] + _BOXES_TAKEN_AS_KNOWN))
    gain = np.bincount(pairs // len(labelled), gains, n_images)
    effort = np.bincount(images, chances + (_COST_OF_DRAWING - 1) * doubt / 4, n_images)
    floor = _BLIND_SPOTS * (gain.sum() / max(n_images, 1) or 1)
    return (gain + floor) / (_COST_OF_LOOKING + effort)
