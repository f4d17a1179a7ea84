"""BADGE: k-means++ over the gradients that each row's likeliest label would give a last layer."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from labelwright.core.arrays import Floats, Ints
from labelwright.methods.class_arrays import Features, checked_features, checked_probabilities
from labelwright.methods.selection.ranking import Seed, free_rows

_DRAWS_AT_ONCE = 256
_ROWS_AT_ONCE = 8192
# Below this share of two gradients' squared lengths, their distance is only rounding.
_ROUNDING = 1e-5


@dataclass(frozen=True)
class _Gradients:
    """Row i's is the outer product of `errors[i]` and `features[i]`, which is never built."""

    errors: Floats
    features: Features
    squares: Floats

    def distances(self, rows: Ints | slice, others: Ints) -> Floats:
        """Squared. The product of two gradients is the product of their factors' products."""
        shared = self.features[rows] @ self.features[others].T
        shared = shared.toarray() if sparse.issparse(shared) else shared
        both = self.squares[rows, None] + self.squares[others]
        apart = both - 2 * shared * (self.errors[rows] @ self.errors[others].T)
        return np.where(apart > _ROUNDING * both, apart, 0)


def badge(
    features: Features,
    probabilities: ArrayLike,
    budget: int,
    seen: ArrayLike | None = None,
    seed: Seed = 0,
) -> Ints:
    """Rows that are both unsure and unlike each other. (N, D), (N, K) -> (budget,).

    The first has the longest gradient. Each other is drawn in proportion to its squared distance
    from the nearest pick, exactly: a row drawn by an outdated distance is kept with the chance
    new / old, so the whole pool is measured only once for many picks.
    """
    errors = checked_probabilities(probabilities).astype(np.float32)
    rows, generator = checked_features(features, len(errors)), np.random.default_rng(seed)
    free, budget = free_rows(len(errors), budget, seen)
    if not budget:
        return np.empty(0, np.intp)
    errors[np.arange(len(errors)), errors.argmax(axis=1)] -= 1
    lengths = (rows * rows).sum(axis=1) if sparse.issparse(rows) else np.vecdot(rows, rows)
    gradients = _Gradients(errors, rows, lengths * np.vecdot(errors, errors))
    picks = unmeasured = np.array([np.where(free, gradients.squares, -1).argmax()])
    distance = np.where(free, np.inf, 0)
    while len(picks) < budget:
        for start in range(0, len(distance), _ROWS_AT_ONCE):
            part = slice(start, start + _ROWS_AT_ONCE)
            fresh = gradients.distances(part, unmeasured).min(axis=1)
            distance[part] = np.minimum(distance[part], fresh)
        distance[picks] = 0
        if not distance.any():
            rest = generator.permutation(np.setdiff1d(np.flatnonzero(free), picks))
            return np.concatenate([picks, rest])[:budget]
        unmeasured = _drawn(gradients, distance, budget - len(picks), generator)
        picks = np.concatenate([picks, unmeasured])
    return picks


def _drawn(
    gradients: _Gradients, distance: Floats, most: int, generator: np.random.Generator
) -> Ints:
    drawn = generator.choice(len(distance), _DRAWS_AT_ONCE, p=distance / distance.sum())
    needed = generator.random(len(drawn)) * distance[drawn]
    between = gradients.distances(drawn, drawn) * (drawn[:, None] != drawn)
    kept: list[int] = []
    for place in range(len(drawn)):
        if len(kept) < most and (between[place, kept] > needed[place]).all():
            kept.append(place)
    return drawn[kept]
