"""Score boxes against true ones, by COCO's rules for matching and for average precision."""

from typing import Literal

import numpy as np

from labelwright.core.arrays import Bools, Floats, Ints
from labelwright.core.boxes import inside, iou, paired_inside
from labelwright.methods.lidar.geometry import iou3d
from labelwright.methods.overlaps import close_pairs, highest_by

Matching = Literal["iou", "containment", "iou3d"]
RIGHT, WRONG, IGNORED = 1, 0, -1
COCO_OVERLAPS = np.linspace(0.5, 0.95, 10)
_IN_DONT_CARE = 0.5
# A turn costs about as much as planning the turns of this many pairs.
_PAIRS_A_TURN = 50


def match(
    boxes: Floats, truth: Floats, ignored: Floats, overlaps: Floats, matching: Matching = "iou"
) -> Ints:
    """RIGHT, WRONG or IGNORED for one class on one image. -> (boxes, overlaps).

    `boxes` come best first, and each true box is claimed once. A box that claims none and lies in
    an `ignored` region counts neither way. Containment is the smaller box's share in the other.
    For `iou3d`, each row is an `xyxy` and then a 3D box, which a region may lack (NaN).
    """
    outcome = np.full((len(boxes), len(overlaps)), WRONG, np.int8)
    if len(ignored):
        outcome[_excuse(boxes, ignored, matching).max(axis=1)[:, None] >= overlaps] = IGNORED
    if not len(truth):
        return outcome
    closeness = fit = (
        iou3d(boxes[:, 4:], truth[:, 4:]) if matching == "iou3d" else iou(boxes, truth)
    )
    if matching == "containment":
        fit = np.maximum(inside(boxes, truth), inside(truth, boxes).T)
    free = np.ones((len(overlaps), len(truth)), bool)
    for row in np.flatnonzero(fit.max(axis=1) >= overlaps.min()):
        possible = free & (fit[row] >= overlaps[:, None])
        levels = np.flatnonzero(possible.any(axis=1))
        free[levels, np.where(possible, closeness[row], -1).argmax(axis=1)[levels]] = False
        outcome[row, levels] = RIGHT
    return outcome


def match_images(
    boxes: Floats,
    picture: Ints,
    truth: Floats,
    true_image: Ints,
    ignored: Bools,
    overlaps: Floats,
    matching: Matching = "iou",
) -> Ints:
    """`match` on many images, whose numbers are in order. `ignored` marks `truth`'s regions."""
    outcome = np.full((len(boxes), len(overlaps)), WRONG, np.int8)
    if matching == "iou3d":
        for image in np.intersect1d(picture, true_image):
            mine, theirs = (
                slice(*np.searchsorted(own, [image, image + 1])) for own in (picture, true_image)
            )
            objects, regions = truth[theirs][~ignored[theirs]], truth[theirs][ignored[theirs]]
            outcome[mine] = match(boxes[mine], objects, regions, overlaps, matching)
        return outcome
    if ignored.any():
        regions = truth[ignored]
        box, region, _ = close_pairs(boxes, regions, 0, (picture, true_image[ignored]))
        excuse = highest_by(box, paired_inside(boxes[box], regions[region]), len(boxes))
        outcome[excuse[:, None] >= overlaps] = IGNORED
    objects, least = truth[~ignored], overlaps.min() if matching == "iou" else 0
    pairs = close_pairs(boxes, objects, least, (picture, true_image[~ignored]))
    order = np.lexsort((-pairs.iou, pairs.first))
    box, true, fit = pairs.first[order], pairs.second[order], pairs.iou[order]
    if matching == "containment":
        fit = np.maximum(
            paired_inside(boxes[box], objects[true]), paired_inside(objects[true], boxes[box])
        )
    outcome[_claim(box, true, fit, picture, overlaps)] = RIGHT
    return outcome


def _claim(box: Ints, true: Ints, fit: Floats, image: Ints, overlaps: Floats) -> Bools:
    """Which boxes claim a true one at each overlap. Pairs come in the order of their claims."""
    claims = np.zeros((len(image), len(overlaps)), bool)
    taken = np.zeros((true.max(initial=0) + 1, len(overlaps)), bool)
    turn = _turns(box, true, image)
    for pairs in np.split(np.argsort(turn), np.cumsum(np.bincount(turn))[:-1]):
        mine, theirs = box[pairs], true[pairs]
        takes = (fit[pairs, None] >= overlaps) & ~claims[mine] & ~taken[theirs]
        claims[mine] |= takes
        taken[theirs] |= takes
    return claims


def _turns(box: Ints, true: Ints, image: Ints) -> Ints:
    """A turn for each pair, after those of the earlier pairs that share one of its boxes."""
    turns = np.arange(len(box)) - np.searchsorted(image[box], image[box])
    if turns.max(initial=0) * _PAIRS_A_TURN <= len(box):
        return turns
    # On a crowded image, most pairs have nothing to do with each other and can share a turn.
    next_of_box, next_of_true = [0] * len(image), [0] * (int(true.max()) + 1)
    for pair, (mine, theirs) in enumerate(zip(box.tolist(), true.tolist(), strict=True)):
        turns[pair] = turn = max(next_of_box[mine], next_of_true[theirs])
        next_of_box[mine] = next_of_true[theirs] = turn + 1
    return turns


def _excuse(boxes: Floats, ignored: Floats, matching: Matching) -> Floats:
    """Up to which overlap each region excuses each box. In 3D, by KITTI's rules."""
    if matching != "iou3d":
        return inside(boxes, ignored)
    in_region = inside(boxes[:, :4], ignored[:, :4]) > _IN_DONT_CARE
    return np.where(np.isnan(ignored[:, 4]), in_region, iou3d(boxes[:, 4:], ignored[:, 4:]))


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
    _, precision, recall = precision_recall(scores, outcome, objects)
    return float(precision_at(np.linspace(0, 1, 101), precision, recall).mean())


def f1(precision: Floats, recall: Floats) -> Floats:
    return 2 * precision * recall / np.maximum(precision + recall, 1e-12)


def best_threshold(scores: Floats, outcome: Ints, objects: int) -> float | None:
    """The threshold with the highest F1, or None where no box is right."""
    thresholds, precision, recall = precision_recall(scores, outcome, objects)
    if not recall.any():
        return None
    best = int(np.argmax(f1(precision, recall)))
    return float(thresholds[best : best + 2].mean())
