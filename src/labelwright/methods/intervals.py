"""A share with its interval, where what is counted comes in units that are sampled whole.

The boxes of one image, or the rows of one customer, are not independent. So the interval is
Clopper and Pearson's at the effective sample size (Korn and Graubard, 1998). Unlike a bootstrap
it keeps its width with few units and with a perfect score.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from labelwright.core.arrays import Bools, Floats


@dataclass(frozen=True)
class Estimate:
    """A share with its 95% interval. All are None where there is nothing to divide by."""

    estimate: float | None
    low: float | None
    high: float | None


NOT_MEASURED = Estimate(None, None, None)


def ratio(hits: ArrayLike, totals: ArrayLike, weights: ArrayLike | None = None) -> Estimate:
    """The sum of `hits` over the sum of `totals`. Each is (units,), and no hit exceeds its total.

    `weights` are the inverse of each unit's chance of being sampled, where those differ.
    """
    hits, totals = np.asarray(hits, float), np.asarray(totals, float)
    if not totals.any():
        return NOT_MEASURED
    scale = np.ones(len(totals)) if weights is None else np.asarray(weights, float)
    share, size = effective_sample(hits, totals, scale, 0.025)
    low, high = lower_bound(share, size, 0.025), 1 - lower_bound(1 - share, size, 0.025)
    return Estimate(*(round(value, 4) for value in (share, low, high)))


def proportion(flags: Bools, units: ArrayLike) -> Estimate:
    """The share of the rows that are flagged, given each row's unit. Both are (rows,)."""
    return ratio(*unit_sums(np.column_stack([flags, np.ones(len(flags))]), units).T)


def effective_sample(
    hits: Floats, totals: Floats, weights: Floats, risk: float
) -> tuple[float, float]:
    """The share, and how many independent trials would tell as much of it at this `risk`."""
    from scipy.special import stdtrit

    trials, units = totals.sum(), np.count_nonzero(totals)
    hits, totals = hits * weights, totals * weights
    total = totals.sum()
    share = float(hits.sum() / total)
    if np.all((totals == 0) | (totals == weights)):
        # One trial a unit has no clumping to estimate.
        return share, float(total**2 / (totals**2).sum())
    # Half a unit that is all right and half a unit that is all wrong stand for the kinds that
    # the sample may have missed. With a perfect score, each unit then counts as one trial.
    typical = (totals**2).sum() / total
    centre = (hits.sum() + typical / 2) / (total + typical)
    scatter = ((hits - centre * totals) ** 2).sum()
    scatter += typical**2 * (centre**2 + (1 - centre) ** 2) / 2
    size = min(centre * (1 - centre) * total * (total + typical) / scatter, trials)
    widening = stdtrit(max(trials - 1, 1), risk) / stdtrit(max(units - 1, 1), risk)
    return share, float(size * widening**2)


def lower_bound(share: float, size: float, risk: float) -> float:
    """The value that the true share is under with probability at most `risk`."""
    from scipy.special import betaincinv

    return float(betaincinv(share * size, (1 - share) * size + 1, risk)) if share > 0 else 0.0


def unit_sums(values: ArrayLike, units: ArrayLike) -> Floats:
    """Add up the rows of each unit, in the order of the units' names. (N, ...) -> (units, ...)."""
    rows = np.asarray(values, float)
    names, owner = np.unique(np.asarray(units), return_inverse=True)
    sums = np.zeros((len(names), *rows.shape[1:]))
    np.add.at(sums, owner, rows)
    return sums
