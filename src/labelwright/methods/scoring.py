"""Score boxes against true ones, by COCO's rules for matching and for average precision."""

from typing import Literal

import numpy as np

from labelwright.core.arrays import Bools, Floats, Ints
from labelwright.core.boxes import inside, iou, paired_iou
from labelwright.methods.lidar.geometry import iou3d

Matching = Literal["iou", "containment", "iou3d"]
RIGHT, WRONG, IGNORED = 1, 0, -1
COCO_OVERLAPS = np.linspace(0.5, 0.95, 10)
_IN_DONT_CARE = 0.5
_PAIRS_AT_ONCE = 500_000


def match(
    boxes: Floats, truth: Floats, ignored: Floats, overlaps: Floats, matching: Matching = "iou"
) -> Ints:
    """RIGHT, WRONG or IGNORED for one class on one picture. -> (boxes, overlaps).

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


def match_pictures(
    boxes: Floats,
    picture: Ints,
    truth: Floats,
    true_picture: Ints,
    ignored: Bools,
    overlaps: Floats,
    matching: Matching = "iou",
) -> Ints:
    """`match` on many pictures, whose numbers are in order. `ignored` marks `truth`'s regions."""
    outcome = np.full((len(boxes), len(overlaps)), WRONG, np.int8)
    singly = np.intersect1d(picture, true_picture[ignored | (matching != "iou")])
    for image in singly:
        mine, theirs = (
            slice(*np.searchsorted(own, [image, image + 1])) for own in (picture, true_picture)
        )
        objects, regions = truth[theirs][~ignored[theirs]], truth[theirs][ignored[theirs]]
        outcome[mine] = match(boxes[mine], objects, regions, overlaps, matching)
    rest = np.flatnonzero(~np.isin(picture, singly))
    if matching == "iou" and len(rest):
        pairs = _close_pairs(boxes[rest], picture[rest], truth, true_picture, overlaps.min())
        outcome[rest] = np.where(_claim(*pairs, picture[rest], overlaps), RIGHT, WRONG)
    return outcome


def _close_pairs(
    boxes: Floats, picture: Ints, truth: Floats, true_picture: Ints, least: float
) -> tuple[Ints, Ints, Floats]:
    """Box, true box and IoU: by box, and for each the closest first."""
    first = np.searchsorted(true_picture, picture)
    counts = np.searchsorted(true_picture, picture, "right") - first
    found = []
    for rows in np.array_split(np.arange(len(boxes)), 1 + int(counts.sum()) // _PAIRS_AT_ONCE):
        own = counts[rows]
        box = np.repeat(rows, own)
        true = np.arange(len(box)) + np.repeat(first[rows] - (np.cumsum(own) - own), own)
        fit = paired_iou(boxes[box], truth[true])
        found.append([column[fit >= least] for column in (box, true, fit)])
    box, true, fit = (np.concatenate(column) for column in zip(*found, strict=True))
    order = np.lexsort((-fit, box))
    return box[order], true[order], fit[order]


def _claim(box: Ints, true: Ints, fit: Floats, picture: Ints, overlaps: Floats) -> Bools:
    """Which boxes claim a true one at each overlap. A turn takes the next pair of every picture."""
    claims = np.zeros((len(picture), len(overlaps)), bool)
    taken = np.zeros((true.max(initial=0) + 1, len(overlaps)), bool)
    turn = np.arange(len(box)) - np.searchsorted(picture[box], picture[box])
    for pairs in np.split(np.argsort(turn), np.cumsum(np.bincount(turn))[:-1]):
        mine, theirs = box[pairs], true[pairs]
        takes = (fit[pairs, None] >= overlaps) & ~claims[mine] & ~taken[theirs]
        claims[mine] |= takes
        taken[theirs] |= takes
    return claims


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
