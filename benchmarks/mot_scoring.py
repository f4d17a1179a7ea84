"""Box F1 of MOT files, with none of the product's own code."""

from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment


def read_boxes(file: Path, *, truth: bool = False) -> np.ndarray:
    """Rows of frame, id, x1, y1, x2, y2, score. A true box that is flagged 0 doesn't count."""
    rows = np.loadtxt(file, delimiter=",", ndmin=2)[:, :7]
    rows[:, 4:6] += rows[:, 2:4]
    return rows[rows[:, 6] > 0] if truth else rows


def iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    a, b = first[:, None, 2:6], second[None, :, 2:6]
    shared = (np.minimum(a, b)[..., 2:] - np.maximum(a, b)[..., :2]).clip(0).prod(axis=-1)
    areas = [(boxes[..., 2:] - boxes[..., :2]).prod(axis=-1) for boxes in (a, b)]
    return shared / (areas[0] + areas[1] - shared)


def f1(found: np.ndarray, truth: np.ndarray) -> float:
    """At IoU 0.5, with the most matches that each frame allows."""
    right = 0
    for frame in np.unique(truth[:, 0]):
        matches = iou(found[found[:, 0] == frame], truth[truth[:, 0] == frame]) >= 0.5
        right += int(matches[linear_sum_assignment(matches, maximize=True)].sum())
    return 2 * right / (len(found) + len(truth))


def best_threshold_f1(detections: np.ndarray, truth: np.ndarray) -> float:
    """The threshold is chosen on the truth itself, which flatters it."""
    levels = np.quantile(detections[:, 6], np.arange(0, 0.6, 0.01))
    return max(f1(detections[detections[:, 6] >= level], truth) for level in levels)
