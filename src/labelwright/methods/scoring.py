"""Precision, recall and average precision. Boxes are matched with true ones by COCO's rules."""

from dataclasses import dataclass

import numpy as np

from labelwright.core.arrays import Bools, Floats, Ints
from labelwright.methods.intervals import Estimate, ratio, unit_sums
from labelwright.methods.matching import IOU, Overlap, greedy_levels
from labelwright.methods.overlaps import highest_by

RIGHT, WRONG, IGNORED = 1, 0, -1
COCO_OVERLAPS = np.linspace(0.5, 0.95, 10)


@dataclass(frozen=True)
class PrecisionRecall:
    """Precision, recall and F1, each with its interval. Every record of scores extends it."""

    precision: Estimate
    """The share of the labels that are right."""
    recall: Estimate
    """The share of the true objects or rows that have the right label."""
    f1: Estimate


def estimates(counts: Ints | int, groups: Ints) -> PrecisionRecall:
    """The scores for each item's counts of right, wrong and true labels. (items, 3), (items,)."""
    right, wrong, objects = unit_sums(counts, groups).T
    return PrecisionRecall(
        ratio(right, right + wrong),
        ratio(right, objects),
        ratio(2 * right, right + wrong + objects),
    )


def match(
    boxes: Floats, objects: Floats, regions: Floats, levels: Floats, overlap: Overlap = IOU
) -> Ints:
    """The outcome of each box on a single image, as `match_images` gives it."""
    truth = np.concatenate([objects, regions])
    ignored = np.arange(len(truth)) >= len(objects)
    image, true_image = np.zeros(len(boxes), int), np.zeros(len(truth), int)
    return match_images(boxes, image, truth, true_image, ignored, levels, overlap)


def match_images(
    boxes: Floats,
    image: Ints,
    truth: Floats,
    true_image: Ints,
    ignored: Bools,
    levels: Floats,
    overlap: Overlap = IOU,
) -> Ints:
    """The outcome of each box of one class: RIGHT, WRONG or IGNORED. -> (boxes, levels).

    Boxes come in order of `image`, best first, and each true box is claimed once. `ignored` marks
    the regions among `truth`. A box that claims nothing and lies in one counts neither way.
    """
    outcome = np.full((len(boxes), len(levels)), WRONG, np.int8)
    if ignored.any():
        box, _, excuse = overlap.in_regions(boxes, truth[ignored], (image, true_image[ignored]))
        outcome[highest_by(box, excuse, len(boxes))[:, None] >= levels] = IGNORED
    groups = image, true_image[~ignored]
    box, true, fit = overlap.pairs(boxes, truth[~ignored], levels.min(), groups)
    pair, level = np.nonzero(greedy_levels(box, true, fit[:, None] >= levels, image[box]))
    outcome[box[pair], level] = RIGHT
    return outcome


def precision_recall(scores: Floats, outcome: Ints, objects: int) -> tuple[Floats, Floats, Floats]:
    """The curve as the threshold falls: thresholds, precision and recall. (N,) -> 3 x (M,)."""
    counted = np.flatnonzero(outcome != IGNORED)
    order = counted[np.argsort(-scores[counted], kind="stable")]
    right = np.cumsum(outcome[order] == RIGHT)
    return scores[order], right / np.arange(1, len(order) + 1), right / max(objects, 1)


def precision_at(recalls: Floats, precision: Floats, recall: Floats) -> Floats:
    """The best precision at each of `recalls` or above, and 0 where it is never reached."""
    envelope = np.maximum.accumulate(precision[::-1])[::-1]
    return np.append(envelope, 0)[np.searchsorted(recall, recalls)]


def average_precision(scores: Floats, outcome: Ints, objects: int) -> float:
    """COCO's average precision: the mean of the best precision at 101 levels of recall."""
    _, precision, recall = precision_recall(scores, outcome, objects)
    return float(precision_at(np.linspace(0, 1, 101), precision, recall).mean())


def f1(precision: Floats, recall: Floats) -> Floats:
    """The harmonic mean of precision and recall; 0 where both are 0."""
    return 2 * precision * recall / np.maximum(precision + recall, 1e-12)


def best_threshold(scores: Floats, outcome: Ints, objects: int) -> float | None:
    """The threshold with the highest F1, or None where no box is right."""
    thresholds, precision, recall = precision_recall(scores, outcome, objects)
    if not recall.any():
        return None
    best = int(np.argmax(f1(precision, recall)))
    return float(thresholds[best : best + 2].mean())
