"""A model's score on some labelled items, in a form that lets two models be compared.

Groups of items are dealt into folds, and each fold is left out in turn (a grouped jackknife).
Two models on the same items share the folds, so the noise that they share cancels.
"""

from dataclasses import dataclass

import numpy as np

from labelwright.core.arrays import Floats
from labelwright.store.loops import Score

FOLDS, _FEWEST_FOLDS = 10, 4


@dataclass(frozen=True)
class Metrics:
    """A model's score, with the jackknife values that let it be compared with another's."""

    score: Score
    left_out: Floats
    """The score without each fold. (folds,)."""

    def gain_over(self, other: "Metrics") -> tuple[float, float]:
        """The difference, and its standard error. Both must be on the same items."""
        return self.score.value - other.score.value, standard_error(self.left_out - other.left_out)


def standard_error(left_out: Floats) -> float:
    """The jackknife's standard error, or infinity with too few folds to tell."""
    if len(left_out) < _FEWEST_FOLDS:
        return np.inf
    return float(left_out.std() * np.sqrt(len(left_out) - 1))
