"""Picks by where rows lie. Distances are Euclidean, so scale the features first."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from labelwright.core.arrays import Floats, Ints
from labelwright.methods.class_arrays import Features
from labelwright.methods.neighbours import Space, nearest
from labelwright.methods.selection.ranking import Seed, free_rows

_CONTENDERS = 1024
_CENTRES_AT_ONCE, _ROWS_AT_ONCE = 512, 4096
# Float32 cannot order distances that differ by less than this share.
_CLOSE_CALL, _MOST_CLOSE_CALLS = 1e-5, 8
_MOST_REFERENCES = 10_000


def k_center(
    features: Features, budget: int, seen: ArrayLike | None = None, seed: Seed = 0
) -> Ints:
    """Each pick is the row farthest from all that are seen or picked. (N, D) -> (budget,).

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
