"""Between probabilities and log-odds. SciPy has both, but importing it would slow every rerun."""

import numpy as np

from labelwright.core.arrays import Floats, Ints

# A prior stands until about this many outcomes say otherwise.
_PULL_TO_THE_PRIOR, _STEPS = 2.0, 40


def sigmoid(log_odds: Floats) -> Floats:
    """The probabilities for these log-odds."""
    return 1 / (1 + np.exp(-np.clip(log_odds, -60, 60)))


def logit(probabilities: Floats | float) -> Floats:
    """The log-odds of these probabilities, kept finite."""
    bounded = np.clip(probabilities, 1e-6, 1 - 1e-6)
    return np.log(bounded / (1 - bounded))


def softmax(scores: Floats) -> Floats:
    """(N, K) scores to probabilities. Classes go first inside, as short rows reduce slowly."""
    by_class = np.array(scores.T, order="C")
    by_class -= by_class.max(axis=0)
    np.exp(by_class, out=by_class)
    by_class /= by_class.sum(axis=0)
    return np.ascontiguousarray(by_class.T)


def corrected_odds(
    prior: Floats, features: Floats, classes: Ints, outcomes: Floats, n_classes: int
) -> Floats:
    """Ridge logistic weights that correct the `prior` log-odds towards the 0 or 1 `outcomes`.

    (B,), (B, F), (B,), (B,) -> (F + K,): a weight for each feature, then an offset for each class.
    """
    present, column = np.unique(classes, return_inverse=True)
    design = np.hstack([features, np.eye(len(present))[column]])
    # This bound on the curvature gives steps that cannot overshoot.
    step = np.linalg.inv(design.T @ design / 4 + _PULL_TO_THE_PRIOR * np.eye(design.shape[1]))
    weights = np.zeros(design.shape[1])
    for _ in range(_STEPS):
        slope = design.T @ (outcomes - sigmoid(prior + design @ weights))
        weights += step @ (slope - _PULL_TO_THE_PRIOR * weights)
    offsets = np.zeros(n_classes)
    offsets[present] = weights[features.shape[1] :]
    return np.concatenate([weights[: features.shape[1]], offsets])
