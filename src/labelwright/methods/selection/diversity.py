"""Picks by where rows or their gradients lie. Distances are Euclidean, so scale features first."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from labelwright.core.arrays import Floats, Ints
from labelwright.methods.class_arrays import Features, checked_features, checked_probabilities
from labelwright.methods.neighbours import Space, nearest
from labelwright.methods.selection.ranking import Seed, free_rows

_CONTENDERS = 1024
_CENTRES_AT_ONCE, _ROWS_AT_ONCE = 512, 4096
# Float32 cannot order distances that differ by less than this share.
_CLOSE_CALL, _MOST_CLOSE_CALLS = 1e-5, 8
_MOST_REFERENCES = 10_000
_DRAWS_AT_ONCE = 256
_GRADIENTS_AT_ONCE = 8192
# Below this share of two gradients' squared lengths, their distance is only rounding.
_ROUNDING = 1e-5


def k_center(
    features: Features, budget: int, seen: ArrayLike | None = None, seed: Seed = 0
) -> Ints:
    """k-center picks: each is the row farthest from all that are seen or picked. -> (budget,).

    With nothing seen, the first is random. Distances only fall, so picks are made among the
    farthest few rows, and the others are measured again only when one of them might be ahead.
    """
    space = Space.of(features, "euclidean")
    free, budget = free_rows(len(space), budget, seen)
    centres, picks = np.flatnonzero(~free).tolist(), []
    if budget and not centres:
        picks = [int(np.random.default_rng(seed).integers(len(space)))]
    distance, unmeasured = np.full(len(space), np.inf, np.float32), centres + picks
    while len(picks) < budget:
        np.minimum(distance, to_nearest(space, space.part(np.array(unmeasured))), out=distance)
        distance[unmeasured], unmeasured = -1, []
        rows = np.sort(np.argpartition(-distance, min(_CONTENDERS, len(space) - 1))[:_CONTENDERS])
        part, own = space.part(rows), distance[rows]
        others = np.delete(distance, rows).max(initial=0)
        while len(picks) < budget and own.max() >= others:
            close = np.flatnonzero(own >= own.max() * (1 - _CLOSE_CALL))[:_MOST_CLOSE_CALLS]
            best = close[_farthest(space.rows, rows[close], centres + picks)]
            np.minimum(own, to_nearest(part, part.part(np.array([best]))), out=own)
            own[best] = -1
            picks.append(int(rows[best]))
            unmeasured.append(picks[-1])
    return np.array(picks, np.intp)


def sparsity(features: Features, k: int = 10, seed: Seed = 0) -> Floats:
    """Each row's mean distance to its `k` nearest others. (N, D) -> (N,).

    Past 10,000 rows, the others are a random 10,000, so that time grows only with N.
    """
    rows = Space.of(features, "euclidean").rows
    count = rows.shape[0]
    if count <= _MOST_REFERENCES:
        distance = nearest(rows, k, metric="euclidean").distance
        return distance.sum(axis=1) / max(distance.shape[1], 1)
    sample = np.random.default_rng(seed).choice(count, _MOST_REFERENCES, replace=False)
    distance = nearest(rows[sample], k + 1, rows, metric="euclidean").distance
    is_reference = np.isin(np.arange(count), sample)
    return np.where(is_reference, distance[:, 1:].mean(axis=1), distance[:, :-1].mean(axis=1))


def similarity_to(features: Features, examples: Features) -> Floats:
    """Minus the distance to the nearest example. (N, D), (E, D) -> (N,)."""
    space = Space.of(features, "euclidean")
    return -np.sqrt(to_nearest(space, Space.of(examples, "euclidean", space)))


def to_nearest(space: Space, centres: Space) -> Floats:
    """(N,) squared distances to the nearest centre, a tile at a time. Infinite with no centre."""
    best = np.full(len(space), -np.inf, np.float32)
    for first in range(0, len(centres), _CENTRES_AT_ONCE):
        some = _stretch(centres, first, _CENTRES_AT_ONCE)
        for start in range(0, len(space), _ROWS_AT_ONCE):
            own = best[start : start + _ROWS_AT_ONCE]
            np.maximum(own, some.similarity(_stretch(space, start, len(own))).max(axis=0), out=own)
    return (-2 * best).clip(0)


def _stretch(space: Space, start: int, count: int) -> Space:
    """A view, where `Space.part` would copy."""
    rows = slice(start, start + count)
    return Space(space.rows[rows], None if space.offsets is None else space.offsets[rows])


def _farthest(rows: Features, tied: Ints, centres: list[int]) -> int:
    """Which of `tied` is farthest from its nearest centre, in double precision."""
    if len(tied) == 1 or sparse.issparse(rows) or len(centres) > _MOST_REFERENCES:
        return 0
    own, others = rows[tied].astype(np.float64), rows[centres].astype(np.float64)
    squares = (own**2).sum(axis=1)[:, None] - 2 * own @ others.T + (others**2).sum(axis=1)
    return int(squares.min(axis=1).argmax())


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
    """BADGE picks: rows that are both unsure and unlike each other. (N, D), (N, K) -> (budget,).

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
        for start in range(0, len(distance), _GRADIENTS_AT_ONCE):
            part = slice(start, start + _GRADIENTS_AT_ONCE)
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
