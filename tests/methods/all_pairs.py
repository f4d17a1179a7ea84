"""Matching by the full table of overlaps: slow, plain, and what the fast code must equal."""

import numpy as np

from labelwright.core.boxes import inside, iou
from labelwright.methods.lidar.geometry import paired_iou3d
from labelwright.methods.scoring import IGNORED, RIGHT, WRONG


def iou3d(first, second):
    """Of every pair. (N, 7), (M, 7) -> (N, M)."""
    pairs = np.repeat(first, len(second), axis=0), np.tile(second, (len(first), 1))
    return paired_iou3d(*pairs).reshape(len(first), len(second))


def match(boxes, truth, ignored, overlaps, matching="iou"):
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


def _excuse(boxes, ignored, matching):
    """Up to which overlap each region excuses each box. In 3D, by KITTI's rules."""
    if matching != "iou3d":
        return inside(boxes, ignored)
    in_region = inside(boxes[:, :4], ignored[:, :4]) > 0.5
    return np.where(np.isnan(ignored[:, 4]), in_region, iou3d(boxes[:, 4:], ignored[:, 4:]))
