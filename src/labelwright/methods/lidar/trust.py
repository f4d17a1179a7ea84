"""Learn what a detector's scores are worth from its drives themselves, with no human labels.

A good detection lies midway between its track's detections on the frames before and after. How
often that holds rises with the score much as precision does, whatever the scores' scale.
"""

from typing import NamedTuple

import numpy as np

from labelwright.core.arrays import Floats, Ints
from labelwright.methods.lidar.geometry import HEADING, paired_iou3d, wrapped

DETECTIONS_A_BIN = 20
_LEAST_BEST = 0.3
"""A class whose best detections are less steady than this has no good ones to measure others by."""
_FURTHEST_NEIGHBOUR = 2
# As the weakest fifth's IoU goes from the first to the second share of the best fifth's, trust
# gains up to `_CUT_ALLOWANCE`.
_CLEAN_BETWEEN, _CUT_ALLOWANCE = (0.88, 0.95), 0.2


class Experience(NamedTuple):
    """How steady each of some detections proved; NaN where that could not be told. (N,) each."""

    classes: Ints
    scores: Floats
    steady: Floats


def steadiness(tracks: Ints, looks: Ints, boxes: Floats) -> Floats:
    """Each detection's IoU with the box between its two neighbours; 0 where it lacks one.

    `looks` numbers the examined frames without gaps.
    """
    order = np.lexsort((looks, tracks))
    before, own, after = order[:-2], order[1:-1], order[2:]
    back, ahead = looks[own] - looks[before], looks[after] - looks[own]
    flanked = (tracks[before] == tracks[after]) & (np.maximum(back, ahead) <= _FURTHEST_NEIGHBOUR)
    change = boxes[after[flanked]] - boxes[before[flanked]]
    change[:, HEADING] = wrapped(change[:, HEADING], np.pi)
    between = boxes[before[flanked]] + change * (back[flanked] / (back + ahead)[flanked])[:, None]
    steady = np.zeros(len(tracks))
    steady[own[flanked]] = paired_iou3d(between, boxes[own[flanked]])
    return steady


def trust_by_score(asked: Floats, scores: Floats, steady: Floats) -> Floats | None:
    """The usual steadiness at each score `asked`, as a share of that at the highest of `scores`.

    None where `steady` is known for too few.
    """
    from scipy.optimize import isotonic_regression

    told = np.flatnonzero(~np.isnan(steady))
    if len(told) < DETECTIONS_A_BIN:
        return None
    ordered = np.sort(scores[told])
    # By rank, so that any rising function of the scores gives the same; equal scores share a bin.
    ranks = np.searchsorted(ordered, scores)
    bins = ranks[told] * (len(told) // DETECTIONS_A_BIN) // len(told)
    bins = np.unique(bins, return_inverse=True)[1]
    counts = np.bincount(bins)
    curve = isotonic_regression(np.bincount(bins, steady[told]) / counts, weights=counts).x
    usual = np.interp(
        np.searchsorted(ordered, asked), np.bincount(bins, ranks[told]) / counts, curve
    )
    allowance = _CUT_ALLOWANCE * _cleanness(scores[told], steady[told])
    return np.minimum(usual / max(curve[-1], _LEAST_BEST) + allowance, 1)


def _cleanness(scores: Floats, steady: Floats) -> float:
    """1 where a threshold has already taken out the clutter, and 0 where it has not.

    It took the weaker detections' neighbours too, so they seem unsteady. But those that still have
    both lie between them as exactly as the best do, which clutter does not.
    """
    weak, strong = np.quantile(scores, [0.2, 0.8])
    ends = [steady[(steady > 0) & end] for end in (scores <= weak, scores >= strong)]
    if not all(map(len, ends)):
        return 0.0
    return float(np.interp(ends[0].mean() / ends[1].mean(), _CLEAN_BETWEEN, (0, 1)))
