"""A model's score on some labelled items, in a form that lets two models be compared.

Groups of items are dealt into folds, and each fold is left out in turn (a grouped jackknife).
Two models on the same items share the folds, so the noise that they share cancels.
"""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from labelwright.core.arrays import Bools, Floats, Ints
from labelwright.core.batch import FULL, Batch
from labelwright.methods import scoring
from labelwright.methods.comparison import compare, narrowed
from labelwright.methods.intervals import proportion, unit_sums
from labelwright.methods.splitting import folds_in_order
from labelwright.store.loops import Score

_FOLDS, _FEWEST_FOLDS = 10, 4


@dataclass(frozen=True)
class Metrics:
    score: Score
    left_out: Floats
    """The score without each fold. (folds,)."""

    def gain_over(self, other: "Metrics") -> tuple[float, float]:
        """The difference, and its standard error. Both must be on the same items."""
        return self.score.value - other.score.value, _error(self.left_out - other.left_out)


def accuracy(right: Bools, units: Ints) -> Metrics | None:
    """Both are (rows,)."""
    if not len(right):
        return None
    counts = np.stack([right, np.ones(len(right))], axis=1)
    share = proportion(right, units)
    folds = unit_sums(counts, folds_in_order(units, _FOLDS))
    hits, totals = (folds.sum(axis=0) - folds).T
    score = Score(value=share.estimate or 0, low=share.low, high=share.high, items=len(right))
    return Metrics(score, hits / totals.clip(1))


def ap50(found: Batch | None, truth: Batch, units: Callable[[Batch], Ints]) -> Metrics | None:
    """The mean over the classes that have an object. `units` numbers a batch's groups."""
    from scipy.special import stdtrit

    truth = narrowed(truth, truth.items.filter((truth.coverage == FULL).any(axis=1)))
    if found is None or truth.items.is_empty():
        return None
    fold = folds_in_order(units(truth), _FOLDS)
    parts = [
        compare(found, narrowed(truth, truth.items.filter(fold == n))) for n in np.unique(fold)
    ]

    def without(skipped: int | None) -> float | None:
        by_class = []
        for name in truth.classes:
            own = [p.by_class.get(name) for n, p in enumerate(parts) if n != skipped]
            judged = [one for one in own if one]
            if objects := sum(one.objects for one in judged):
                scores = np.concatenate([one.scores for one in judged])
                outcome = np.concatenate([one.outcome[:, 0] for one in judged])
                by_class.append(scoring.average_precision(scores, outcome, objects))
        return fmean(by_class) if by_class else None

    if (value := without(None)) is None:
        return None
    left_out = np.array([value if v is None else v for v in map(without, range(len(parts)))])
    low = high = None
    if 0 < (error := _error(left_out)) < np.inf:
        reach = float(stdtrit(len(parts) - 1, 0.975)) * error
        low, high = round(max(value - reach, 0), 4), round(min(value + reach, 1), 4)
    items = sum(len(part.items) for part in parts)
    return Metrics(Score(value=round(value, 4), low=low, high=high, items=items), left_out)


def _error(left_out: Floats) -> float:
    if len(left_out) < _FEWEST_FOLDS:
        return np.inf
    return float(left_out.std() * np.sqrt(len(left_out) - 1))
