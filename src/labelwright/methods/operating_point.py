"""Set each class's threshold from the scores alone, with no human labels.

With true probabilities, F1 peaks at a threshold of half its own value, so a hard domain or class
needs a lower one. The level of the scores, their mean weighted by themselves, stands in for that
value: it doesn't depend on how many images there are, and faint noise barely moves it.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl

from labelwright.core.policy import Policy
from labelwright.methods.calibration import Calibration

LOWEST_THRESHOLD = 0.08
"""No automatic threshold goes lower, or a class that is not there would be invented."""
# On the fitting images F1 is flat from 0.35 to 0.6. The low end leans to recall.
_SHARE_OF_LEVEL = 0.4
# However easy the domain, a student does better with a box that has one chance in three.
_HIGHEST = 1 / 3
_NOISE = 0.003
# A few boxes say little, so a level starts as if from two objects at the wider level.
_USUAL_LEVEL, _PRIOR_OBJECTS = 0.45, 2.0


class ScoreLevels:
    """Running sums of each class's scores, from which its threshold is set."""

    def __init__(self, classes: Sequence[str]) -> None:
        self._sums = {name: np.zeros(2) for name in classes}

    def add(self, candidates: pl.DataFrame) -> None:
        """Count one shard of candidates."""
        # A verifier's support is left out: it would raise the threshold over unconfirmed boxes.
        score = pl.col("unverified_score").cast(pl.Float64)
        totals = candidates.filter(score > _NOISE).group_by("class")
        for name, *sums in totals.agg(squares=(score**2).sum(), mass=score.sum()).rows():
            self._sums[name] += sums

    def thresholds(
        self, policy: Policy, calibration: Calibration | None = None
    ) -> dict[str, float]:
        """The user's threshold for a class where there is one, else the automatic one."""
        given = policy.threshold
        if isinstance(given, float):
            return dict.fromkeys(self._sums, given)
        overall = _level(np.sum(list(self._sums.values()), axis=0), _USUAL_LEVEL)
        automatic = {
            name: _SHARE_OF_LEVEL * (overall * _level(sums, overall)) ** 0.5
            for name, sums in self._sums.items()
        }
        if calibration and calibration.best_f1 is not None:
            # People's labels have measured what the level only stands in for.
            for name in calibration.classes:
                automatic[name] += calibration.trust * (calibration.best_f1 / 2 - automatic[name])
        return {
            name: (given or {}).get(name, round(min(max(value, LOWEST_THRESHOLD), _HIGHEST), 3))
            for name, value in automatic.items()
        }


def _level(sums: Sequence[float] | np.ndarray, wider_level: float) -> float:
    squares, mass = sums
    return float((squares + _PRIOR_OBJECTS * wider_level) / (mass + _PRIOR_OBJECTS))
