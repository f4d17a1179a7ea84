"""Find a score from which labels are right often enough, by Learn-then-Test.

A threshold fitted to reach a precision misses it about half the time. Here each threshold is a
hypothesis, tested from strict to lenient in an order that the outcomes don't affect (Angelopoulos
and others, 2021). The sample must be random, and unseen by whatever gave the scores.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from labelwright.core.arrays import Floats
from labelwright.methods.intervals import effective_sample, lower_bound

# The promise is 5%. The test is approximate, and a sample can miss the rare image that is full
# of wrong boxes, so it keeps a margin.
_RISK = 0.025
# The tests start at these multiples of the fewest labels that could pass, each with its share of
# the risk. A passed test hands its risk on, so a run of passes soon holds all of it.
_STARTS = {2.5: 0.4, 5.0: 0.35, 10.0: 0.25}
_STEP = 1.06
_GROWTH = (1.25, 1.5, 2, 3, 4, 6, 8, 12, 16, 24, 32)


@dataclass(frozen=True)
class Certificate:
    """The outcome of testing a target precision on a random sample."""

    target: float
    threshold: float | None
    """From this score on, precision reaches `target` at 95% confidence. None certifies nothing."""
    units: int
    labels: int
    """The sample's labels from the threshold on."""
    precision: float | None
    """Among those. The threshold was chosen on them, so only `target` is promised."""
    more_units: int | None
    """About how many more would certify something; None if this is certified, or out of reach."""


def certify(
    scores: ArrayLike,
    right: ArrayLike,
    units: ArrayLike,
    target: float,
    sampled_units: int | None = None,
) -> Certificate:
    """Find the lowest score from which precision reaches `target` at 95% confidence.

    Each array is (labels,); `units` names the image or group that each was sampled with.

    `sampled_units` also counts the units that have no label.
    """
    order = np.argsort(-np.asarray(scores, float), kind="stable")
    ranked, hits = np.asarray(scores, float)[order], np.asarray(right, float)[order]
    names, owner = np.unique(np.asarray(units)[order], return_inverse=True)
    sampled = len(names) if sampled_units is None else sampled_units
    if target >= 1:
        return Certificate(target, None, sampled, 0, None, None)
    fewest = max(math.log(_RISK) / math.log(max(target, _RISK)), 1)

    def most_certified(growth: float) -> int:
        """How many of the best labels pass, if the sample were `growth` times as large."""
        passed, risk = 0, 0.0
        for count, fresh in _tests(ranked, fewest / growth):
            risk += fresh * _RISK
            if not risk:
                continue
            totals = np.bincount(owner[:count]).astype(float)
            by_unit = np.bincount(owner[:count], hits[:count]).astype(float)
            share, size = effective_sample(by_unit, totals, np.ones(len(totals)), risk)
            if lower_bound(share, size * growth, risk) >= target:
                passed = count
            else:
                risk = 0.0
        return passed

    if count := most_certified(1):
        precision = round(float(hits[:count].mean()), 4)
        return Certificate(target, float(ranked[count - 1]), sampled, count, precision, None)
    more = next((math.ceil(sampled * (g - 1)) for g in _GROWTH if most_certified(g)), None)
    if len(hits) < fewest or len(names) < fewest:
        # Too few to judge by: suppose one good label a unit.
        more = more or max(math.ceil(min(_STARTS) * fewest) - sampled, math.ceil(fewest))
    return Certificate(target, None, sampled, 0, None, more)


def _tests(ranked: Floats, fewest: float) -> list[tuple[int, float]]:
    """How many of the best labels each test takes, and the share of the risk that starts there."""
    if not len(ranked):
        return []

    def with_ties(count: float) -> int:
        last = ranked[min(math.ceil(count), len(ranked)) - 1]
        return int(np.searchsorted(-ranked, -last, side="right"))

    first = min(_STARTS) * fewest
    steps = max(math.ceil(math.log(len(ranked) / first, _STEP)), 0)
    tests = {with_ties(first * _STEP**step): 0.0 for step in range(steps + 1)}
    for multiple, share in _STARTS.items():
        count = with_ties(multiple * fewest)
        tests[count] = tests.get(count, 0) + share
    return sorted(tests.items())
