"""How unsure one model, or a committee of them, is of each row.

A committee's `opinions` are (M, N, K) probabilities: members, rows and classes.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import entr

from labelwright.core.arrays import Floats, Ints
from labelwright.core.errors import LabelwrightError
from labelwright.methods.class_arrays import Features, checked_features, checked_probabilities
from labelwright.methods.selection.ranking import Seed, free_rows, highest

# A few members give few distinct tallies. Their mean probabilities order the rows within one.
_TIE_BREAK = 1e-3


def least_confidence(probabilities: ArrayLike) -> Floats:
    """The chance that the likeliest class is wrong. (N, K) -> (N,)."""
    return 1 - checked_probabilities(probabilities).max(axis=1)


def margin(probabilities: ArrayLike) -> Floats:
    """How close the top two classes are, from 0 (certain) to 1 (tied). (N, K) -> (N,)."""
    second, first = np.partition(checked_probabilities(probabilities), -2, axis=1)[:, -2:].T
    return 1 - (first - second)


def entropy(probabilities: ArrayLike) -> Floats:
    """The entropy of each row's probabilities, in nats. (N, K) -> (N,)."""
    return entr(checked_probabilities(probabilities)).sum(axis=1)


def disagreement(first: ArrayLike, second: ArrayLike) -> Floats:
    """The probability that two models place differently, plus 1 where their best classes differ.

    (N, K), (N, K) -> (N,), from 0 to 2.
    """
    one, other = checked_probabilities(first), checked_probabilities(second)
    if one.shape != other.shape:
        raise LabelwrightError(
            f"The probabilities have shapes {one.shape} and {other.shape}. "
            "Give both for the same rows and classes."
        )
    # A tie has no best class, and so contradicts nothing.
    agree = (one == one.max(axis=1, keepdims=True)) & (other == other.max(axis=1, keepdims=True))
    return abs(one - other).sum(axis=1) / 2 + ~agree.any(axis=1)


def plane_nearness(features: Features, normals: ArrayLike, offsets: ArrayLike) -> Floats:
    """Minus the distance to the nearest of the planes `x . normal + offset = 0`.

    (N, D), (P, D), (P,) -> (N,). A linear model's `coef_` and `intercept_` are such planes.
    """
    planes = np.atleast_2d(np.asarray(normals, np.float32))
    lengths = np.linalg.norm(planes, axis=1).clip(1e-12)
    heights = checked_features(features) @ planes.T + np.asarray(offsets)
    return -(abs(heights) / lengths).min(axis=1)


def in_window(
    gaps: ArrayLike, budget: int, seen: ArrayLike | None = None, seed: Seed = 0, width: float = 0.1
) -> tuple[Ints, float]:
    """A random draw of the rows whose score is within `width` of the threshold, and its chance.

    `gaps` is (N,) score less threshold. The window widens until it holds the budget.
    """
    distance, generator = abs(np.asarray(gaps, np.float64)), np.random.default_rng(seed)
    free, budget = free_rows(len(distance), budget, seen)
    size = max(budget, int((distance[free] <= width).sum()))
    window = highest(-distance, size, seen, generator)
    return generator.permutation(window)[:budget], budget / max(size, 1)


def vote_entropy(opinions: ArrayLike) -> Floats:
    """The entropy of the members' votes. -> (N,)."""
    members = _checked(opinions)
    return entropy(_tally(members)) + _TIE_BREAK * margin(members.mean(axis=0))


def vote_margin(opinions: ArrayLike) -> Floats:
    """How close the two classes with most votes are, from 0 (unanimous) to 1 (tied). -> (N,)."""
    members = _checked(opinions)
    return margin(_tally(members)) + _TIE_BREAK * margin(members.mean(axis=0))


def probability_variance(opinions: ArrayLike) -> Floats:
    """The variance of each class's probability over the members, summed. -> (N,)."""
    return _checked(opinions).var(axis=0).sum(axis=1)


def _tally(members: Floats) -> Floats:
    return np.eye(members.shape[2])[members.argmax(axis=2)].mean(axis=0)


def _checked(opinions: ArrayLike) -> Floats:
    members = np.asarray(opinions)
    if members.ndim != 3 or len(members) < 2:
        raise LabelwrightError(
            f"The opinions have shape {members.shape}. "
            "Give (members, rows, classes) probabilities from at least two members."
        )
    return np.stack([checked_probabilities(member) for member in members])
