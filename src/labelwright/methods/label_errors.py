"""Confident learning (Northcutt, Jiang and Chuang, 2021): which given labels are probably wrong.

The probabilities must be out of fold. A model that trained on an item repeats its label.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from labelwright.core.arrays import Bools, Floats, Ints
from labelwright.methods.class_arrays import (
    NO_LABEL,
    checked_labels,
    checked_probabilities,
    normalised,
)

# A class whose items all have the same probability must still reach its own mean.
_SLACK = 1e-6


@dataclass(frozen=True)
class LabelErrors:
    """Which labels are probably wrong, how likely each is to be, and what is suggested."""

    flagged: Bools
    """(N,) the likeliest errors, as many as there are estimated to be."""
    score: Floats
    """(N,) from 0, the model is sure of the label, to 1, sure of another. 0 without a label."""
    suggested: Ints
    """(N,) the likeliest class other than the given one. -1 without a label."""

    def ranking(self) -> Ints:
        """The flagged items, likeliest error first."""
        flagged = np.flatnonzero(self.flagged)
        return flagged[np.argsort(-self.score[flagged], kind="stable")]


def find_label_errors(labels: ArrayLike, probabilities: ArrayLike) -> LabelErrors:
    """Find the wrong ones among (N,) `labels`, by (N, K) out-of-fold `probabilities`.

    An item with no label has -1.
    """
    beliefs = checked_probabilities(probabilities)
    given = checked_labels(labels, *beliefs.shape)
    joint = _confident_joint(given, beliefs)
    n_wrong = np.bincount(given[given >= 0], minlength=len(joint)) @ (1 - _shares(joint).diagonal())
    rows = np.arange(len(given))
    own = beliefs[rows, given]
    beliefs[rows, given] = -1
    rival = beliefs.argmax(axis=1)
    score = np.where(given >= 0, (1 + beliefs[rows, rival] - own) / 2, 0)
    # A label that the model itself prefers is never flagged, whatever the estimate.
    doubted = np.flatnonzero(score > 0.5)
    worst_first = doubted[np.argsort(-score[doubted], kind="stable")]
    flagged = np.zeros(len(given), bool)
    flagged[worst_first[: round(float(n_wrong))]] = True
    return LabelErrors(flagged, score, np.where(given >= 0, rival, NO_LABEL))


def transition_matrix(labels: ArrayLike, probabilities: ArrayLike) -> Floats:
    """(K, K): the estimated P(given label = column | true class = row).

    A class with no confident item is taken to be labelled without error.
    """
    beliefs = checked_probabilities(probabilities)
    return _shares(_confident_joint(checked_labels(labels, *beliefs.shape), beliefs).T)


def _shares(counts: Ints) -> Floats:
    """Each row of (K, K) counts as shares. An empty row is put on the diagonal."""
    return normalised(counts + np.diag(1.0 * (counts.sum(axis=1) == 0)))


def _confident_joint(given: Ints, beliefs: Floats) -> Ints:
    """(given label, true class) counts of the items whose class the model is confident of.

    An item counts towards the likeliest class for which it is at least as probable as the
    average item with that label. So a class that the model is shy of is not robbed.
    """
    n_classes = beliefs.shape[1]
    rows = np.arange(len(given))
    labelled = given >= 0
    sizes = np.bincount(given[labelled], minlength=n_classes)
    own = np.bincount(given[labelled], beliefs[rows, given][labelled], n_classes)
    thresholds = np.where(sizes > 0, own / sizes.clip(1) - _SLACK, np.inf)
    confident = beliefs * (beliefs >= thresholds)
    truth = confident.argmax(axis=1)
    counted = labelled & (confident[rows, truth] > 0)
    pairs = given[counted].astype(np.int64) * n_classes + truth[counted]
    return np.bincount(pairs, minlength=n_classes**2).reshape(n_classes, n_classes)
