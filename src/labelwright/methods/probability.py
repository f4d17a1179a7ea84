"""Between probabilities and log-odds. SciPy has both, but importing it would slow every rerun."""

import numpy as np

from labelwright.core.arrays import Floats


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
