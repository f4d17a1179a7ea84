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
