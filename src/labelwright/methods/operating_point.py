"""Set each class's threshold from the scores alone, and tell which classes no source understands.

With true probabilities, F1 peaks at a threshold of half its own value, so a hard domain or class
needs a lower one. The level of the scores, their mean weighted by themselves, stands in for that
value: it doesn't depend on how many images there are, and faint noise barely moves it.
"""

from collections.abc import Sequence
from itertools import compress

import numpy as np
import polars as pl

from labelwright.core.arrays import Floats
from labelwright.core.policy import Policy
from labelwright.methods.fusion import Fusion

LOWEST_THRESHOLD = 0.08
"""No automatic threshold goes lower, or a class that is not there would be invented."""
USUAL_LEVEL = 0.55
"""The level of a zero-shot detector's scores on everyday photos."""
# On the fitting images F1 is flat from 0.35 to 0.6. The low end leans to recall.
_SHARE_OF_LEVEL = 0.4
# However easy the domain, a student does better with a box that has one chance in three.
_HIGHEST = 1 / 3
_NOISE = 0.003
# Where a class has more sure objects an image than this, a faint box is more often one that is
# partly hidden. A zero-shot threshold then falls by this power of the crowding, to this share.
_CROWDED, _CROWDING_POWER, _LEAST_SHARE = 5, 0.4, 0.5
# A few boxes say little, so a level starts as if from two objects at the wider level.
_START_LEVEL, _PRIOR_OBJECTS = 0.45, 2.0
# A name shows a sign of being understood with one box that is sure, or with one that is likely
# among scores of some level.
_SURE, _LIKELY, _SOME_LEVEL = 0.7, 0.4, 0.25
# Where some name fails and all scores are under this level, the images are foreign to the models.
# A few good boxes are then flukes, and a name needs this many sure objects an image.
_FOREIGN_LEVEL, _STEADY = 0.35, 0.4


def level(scores: Floats) -> float:
    """The mean of the scores, weighted by themselves."""
    scores = scores[scores > _NOISE]
    return float(scores @ scores / max(scores.sum(), 1e-9))


class ScoreLevels:
    """Running sums of each class's scores, from which its threshold is set."""

    def __init__(self, classes: Sequence[str]) -> None:
        self._sums = {name: np.zeros(2) for name in classes}
        self._highest = dict.fromkeys(classes, 0.0)
        self._images = dict.fromkeys(classes, 0)

    def add(self, candidates: pl.DataFrame) -> None:
        """Count one shard of candidates."""
        # A verifier's support is left out: it would raise the threshold over unconfirmed boxes.
        score = pl.col("unverified_score").cast(pl.Float64)
        totals = candidates.filter(score > _NOISE).group_by("class")
        items = pl.col("item") if "item" in candidates else pl.int_range(pl.len())
        images = items.filter(score >= LOWEST_THRESHOLD).n_unique().alias("images")
        by_class = totals.agg(images, top=score.max(), squares=(score**2).sum(), mass=score.sum())
        for name, count, highest, *sums in by_class.rows():
            self._images[name] += count
            self._sums[name] += sums
            self._highest[name] = max(self._highest[name], highest)

    def thresholds(self, policy: Policy, fusion: Fusion | None = None) -> dict[str, float]:
        """The user's threshold for a class where there is one, else the automatic one."""
        given = policy.threshold
        if isinstance(given, float):
            return dict.fromkeys(self._sums, given)
        overall = _level(np.sum([np.zeros(2), *self._sums.values()], axis=0), _START_LEVEL)
        levels = np.array([_level(sums, overall) for sums in self._sums.values()])
        levels = (overall * levels) ** 0.5
        automatic = _SHARE_OF_LEVEL * levels
        if fusion and fusion.is_open:
            each = self._sure_objects()
            each[fusion.measured] = 0
            automatic *= (np.maximum(each / _CROWDED, 1) ** -_CROWDING_POWER).clip(min=_LEAST_SHARE)
        if fusion and fusion.best_f1 is not None:
            # The scores are now probabilities, so half of F1 is right. The held-out F1 runs low, as
            # the learners that it measured lacked a fold, so the level may stand for a higher one.
            own, peak = fusion.measured, np.maximum(levels, fusion.best_f1) / 2
            automatic[own] += fusion.trust**0.5 * (peak[own] - automatic[own])
        return {
            name: (given or {}).get(name, round(value, 3))
            for name, value in zip(
                self._sums, automatic.clip(LOWEST_THRESHOLD, _HIGHEST).tolist(), strict=True
            )
        }

    def not_understood(self, policy: Policy, fusion: Fusion) -> list[str]:
        """The classes of which silence means nothing, as no source shows a sign of knowing them.

        A user who sets a class's threshold has judged its scores for themselves.
        """
        if not fusion.is_open or isinstance(policy.threshold, float):
            return []
        names, columns = list(self._sums), np.arange(len(self._sums))
        squares, mass = np.reshape(list(self._sums.values()), (-1, 2)).T
        taught = np.isin(columns, fusion.taught)
        enough = np.where(squares >= _SOME_LEVEL * mass, _LIKELY, _SURE)
        enough = np.where(taught, list(self.thresholds(policy, fusion).values()), enough)
        is_open = ~np.isin(columns, fusion.vouched) & ~np.isin(names, list(policy.threshold or {}))
        unknown = is_open & (list(self._highest.values()) < enough)
        if (unknown & ~taught).any() and squares.sum() < _FOREIGN_LEVEL * mass.sum():
            unknown |= is_open & ~taught & (self._sure_objects() < _STEADY)
        return list(compress(names, unknown))

    def _sure_objects(self) -> Floats:
        """For each class, its boxes counted by squared score, on an image that has any."""
        return np.array([own[0] / max(self._images[n], 1) for n, own in self._sums.items()])


def _level(sums: Sequence[float] | np.ndarray, wider_level: float) -> float:
    squares, mass = sums
    return float((squares + _PRIOR_OBJECTS * wider_level) / (mass + _PRIOR_OBJECTS))
