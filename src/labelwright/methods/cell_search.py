"""Neighbours among many rows, by searching only the k-means cells that lie near each row."""

import math
from dataclasses import replace

import numpy as np
from scipy import sparse

from labelwright.core.arrays import Floats, Ints
from labelwright.core.progress import Progress, silent
from labelwright.methods.class_arrays import Features
from labelwright.methods.neighbours import (
    STEP,
    Best,
    Metric,
    Neighbours,
    Space,
    nearest,
    search_between,
    search_within,
)

_RECALL, _TRIAL_ROWS = 0.98, 1_000
_ROWS_TO_FIT_A_CELL, _FITTING_STEPS = 48, 6
# The exact search computes half of all pairs, in larger tiles.
_MOST_SHARE_OF_PAIRS = 0.25
# A row meets no more others than this, so that time grows only with the rows, whatever their shape.
_MOST_CANDIDATES = 25_000


def approximate_nearest(
    features: Features,
    k: int,
    *,
    metric: Metric = "cosine",
    exact_up_to: int = 20_000,
    progress: Progress = silent,
) -> Neighbours:
    """As `nearest`, but it may miss about 2% of the neighbours, as the result's `recall` says.

    A trial on some rows tells how many cells that takes. The search is exact where that would be
    as quick: for few rows, and sparse ones. Above 50,000 rows that form no clusters, it stops at
    25,000 candidates a row, and misses more.
    """
    if not sparse.issparse(features) and len(features) > max(exact_up_to, k) and k > 0:
        found = _by_cells(Space.of(features, metric), k, metric, progress)
        if found is not None:
            return found
    return nearest(features, k, metric=metric, progress=progress)


def _by_cells(space: Space, k: int, metric: Metric, progress: Progress) -> Neighbours | None:
    rng, everyone = np.random.default_rng(0), np.arange(len(space))
    centres = _centres(space.rows, math.isqrt(len(space)), rng)
    home = _nearest_cells(space.rows, centres, 1)[:, 0]
    trial = rng.permutation(len(space))[:_TRIAL_ROWS]
    truth = Best(len(trial), k + 1)
    search_between(space.part(trial), np.arange(len(trial)), space, everyone, truth)
    order = _nearest_cells(space.rows[trial], centres, len(centres))
    # Where each true neighbour's cell comes in the order in which the row would search them.
    ranks = np.take_along_axis(order.argsort(axis=1), home[truth.sorted(metric).indices[:, 1:]], 1)
    probes = int(np.quantile(ranks, _RECALL, method="higher")) + 1
    sizes = np.bincount(home, minlength=len(centres))
    candidates = sizes[order].mean(axis=0).cumsum()
    is_slow = candidates[probes - 1] > _MOST_SHARE_OF_PAIRS * len(space)
    if is_slow and len(space) / 2 <= _MOST_CANDIDATES:
        return None
    probes = min(probes, max(int((candidates <= _MOST_CANDIDATES).sum()), 1))

    best, members = Best(len(space), k), _by_cell(home[:, None], len(centres))
    for own in members:
        search_within(space, own, best)
    probed = _nearest_cells(space.rows, centres, probes)
    for cell, visitors in enumerate(_by_cell(probed, len(centres))):
        search_between(space, visitors[home[visitors] != cell], space, members[cell], best)
        progress(STEP, cell + 1, len(centres))
    # A row whose cells hold fewer than k others is searched for in full.
    if len(short := np.flatnonzero(np.isinf(best.similarity).any(axis=1))):
        again = Best(len(short), k + 1)
        search_between(space.part(short), np.arange(len(short)), space, everyone, again)
        again.similarity[again.indices == short[:, None]] = np.inf
        full = again.sorted(metric)
        best.indices[short], best.similarity[short] = full.indices[:, 1:], full.similarity[:, 1:]
    return replace(best.sorted(metric), recall=round(float((ranks < probes).mean()), 3))


def _centres(rows: Floats, cells: int, rng: np.random.Generator) -> Floats:
    sample = rows[rng.permutation(len(rows))[: cells * _ROWS_TO_FIT_A_CELL]]
    centres = sample[:cells]
    for _ in range(_FITTING_STEPS):
        members = _by_cell(_nearest_cells(sample, centres, 1), len(centres))
        centres = np.stack([sample[own].mean(axis=0) for own in members if len(own)])
    return centres


def _nearest_cells(rows: Floats, centres: Floats, count: int) -> Ints:
    parts = np.array_split(rows, len(rows) // 20_000 + 1)
    return np.vstack([nearest(centres, count, part, metric="euclidean").indices for part in parts])


def _by_cell(cells: Ints, count: int) -> list[Ints]:
    """For each cell, the rows of (N, P) `cells` that name it."""
    rows = np.argsort(cells.ravel(), kind="stable") // cells.shape[1]
    return np.split(rows, np.cumsum(np.bincount(cells.ravel(), minlength=count))[:-1])
