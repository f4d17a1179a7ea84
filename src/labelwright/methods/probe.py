"""A linear probe on a detector's box embeddings, pulled towards the text prompt.

It learns a correction to the prompt's log-odds under a Gaussian prior. So with no answers it is
the prompt, and with few it stays close. Classes share no weight: what is background for one
class says nothing of another.
"""

from dataclasses import dataclass

import numpy as np

from labelwright.core.arrays import Bools, Floats
from labelwright.methods.probability import sigmoid
from labelwright.methods.probe_rows import Rows

VERSION = 3
"""Fitted probes are cached. Raise this with any change to their rows or their fit."""
# Below this strength a prompt's score is noise. Starting from here, a class that the prompt misses
# is within reach; and it is under the floor for claims, so nothing appears until it is learned.
_FAINTEST = -4.0
# Roughly, the log-odds that a box is an object, from its strength. Fitting on this scale and
# dividing back leaves scores on the detector's own, where the box features expect them.
_SLOPE, _AT_PIVOT = 2.15, -2.15
# Where a class is boxed only in part, the other boxes hold the probe to the prompt with this
# weight. Without that, confirmations alone would raise every score.
_HOLD = 0.5
# The prior's spread on a class's bias. That on the other weights is in the features' scale.
_BIAS_SPREAD = 0.5
_ITERATIONS = 40
# An image or two teach mostly their own quirks, so each leaves this share of the remaining doubt.
# A prompt that gives under this strength to most of its objects has nothing to lose.
_DOUBT, _SEEN = 0.75, -3.0
# A box as like the examples as they are like each other gets this strength.
_EXAMPLE_STRENGTH = 0.2
# With one example, another object of its class is taken to be this like it.
_USUAL_LIKENESS = 0.6
# Directions in which all boxes vary by more than this many times the mean are damped.
_WHITENING = 10.0


@dataclass(frozen=True)
class Probe:
    weights: Floats
    """The last row is the bias. (D + 1, K)."""
    prompted: Bools
    """False for a class whose examples stand in for its name. (K,)."""

    def strengths(self, features: Floats, prompts: Floats) -> Floats:
        """Log-odds above the detector's pivot. (N, D), (N, K) -> (N, K)."""
        start = np.where(self.prompted, np.maximum(prompts, _FAINTEST), np.float32(_FAINTEST))
        return start + features @ self.weights[:-1] + self.weights[-1]


def fit_probe(
    rows: Rows, prompted: Bools, by_example: Bools, complete: Floats, pictures: int
) -> Probe:
    """`complete` counts each class's fully labelled `pictures`. The three arrays are (K,).

    A class `by_example` starts from its examples' likeness, which needs no negative.
    """
    from scipy.optimize import minimize

    weights = np.zeros((rows.features.shape[1] + 1, len(prompted)), np.float32)
    if not len(rows.features):
        return Probe(weights, prompted)
    centre = rows.stands_for @ rows.features / rows.stands_for.sum()
    centred = rows.features - centre
    if by_example.any():
        queries = _example_queries(centred, rows.stands_for, rows.targets[:, by_example] == 1)
        weights[:, by_example] = np.vstack([queries, -centre @ queries])

    start = _SLOPE * Probe(weights, prompted).strengths(rows.features, rows.strengths) + _AT_PIVOT
    unsaid = np.isnan(rows.targets)
    targets = np.where(unsaid, sigmoid(start), rows.targets)
    hold = np.where(unsaid, _HOLD / (1 + complete), 1)
    counts = (rows.weights * rows.stands_for[:, None] * hold).astype(np.float32)

    def loss(flat: Floats) -> tuple[float, Floats]:
        change = flat.reshape(weights.shape).astype(np.float32)
        odds = start + centred @ change[:-1] + _BIAS_SPREAD * change[-1]
        each = np.maximum(odds, 0) + np.log1p(np.exp(-np.abs(odds))) - targets * odds
        slopes = counts * (sigmoid(odds) - targets)
        gradient = np.vstack([(slopes.T @ centred).T, _BIAS_SPREAD * slopes.sum(axis=0)]).ravel()
        return float((counts * each).sum(dtype=float) + flat @ flat / 2), gradient + flat

    options = {"maxiter": _ITERATIONS, "ftol": 1e-5}
    fitted = minimize(loss, np.zeros(weights.size), jac=True, method="L-BFGS-B", options=options)
    change = fitted.x.reshape(weights.shape) / _SLOPE
    found = ((rows.targets == 1) & (rows.strengths > _SEEN)).sum(axis=0)
    is_blind = ~prompted | (2 * found < (rows.targets == 1).sum(axis=0))
    change *= np.where(is_blind, 1, 1 - _DOUBT**pictures)
    change[-1] = _BIAS_SPREAD * change[-1] - centre @ change[:-1]
    return Probe(weights + change.astype(np.float32), prompted)


def _example_queries(centred: Floats, stands_for: Floats, is_example: Bools) -> Floats:
    """For each class, the direction from the average box to its examples. -> (D, K)."""
    spread = (centred.T * stands_for) @ centred
    damping = np.eye(len(spread)) + spread / max(_WHITENING * spread.diagonal().mean(), 1e-9)
    queries = np.zeros((len(spread), is_example.shape[1]))
    for column in np.flatnonzero(is_example.any(axis=0)):
        examples = centred[is_example[:, column]]
        damped, count = np.linalg.solve(damping, examples.T), len(examples)
        own = np.einsum("nd,dn->", examples, damped)
        mutual = examples.sum(axis=0) @ damped.sum(axis=1) - own
        likeness = (max(mutual, 0) + 2 * _USUAL_LIKENESS * own / count) / (count * (count - 1) + 2)
        queries[:, column] = damped.mean(axis=1) / max(likeness, 1e-9)
    return queries * (_EXAMPLE_STRENGTH - _FAINTEST)
