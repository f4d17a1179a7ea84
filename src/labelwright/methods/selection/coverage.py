"""Pick rows that stand for many others which no label stands for yet."""

import heapq

import numpy as np
from numpy.typing import ArrayLike

from labelwright.core.arrays import Floats, Ints
from labelwright.methods.class_arrays import Features
from labelwright.methods.feature_scaling import looks_like_a_table
from labelwright.methods.neighbours import Space
from labelwright.methods.selection.diversity import to_nearest
from labelwright.methods.selection.ranking import Seed, free_rows, highest, per_row

# Each stage compares every pair of a sample, so time grows with the budget and not with the pool.
_SAMPLE, _PICKS_A_STAGE = 2000, 200
# Among words and embeddings all rows are far apart, and a short reach would cover nothing.
_REACH, _REACH_IN_TABLES = 0.7, 0.35
_LEAST_WEIGHT = 1e-6
_FEWEST, _SPANS_RANKED = 10, 8
# Near-duplicates lie within this share of the usual squared distance between rows.
_NEAR, _RANKED_TOGETHER = 1e-3, 256


def coverage(
    features: Features,
    budget: int,
    seen: ArrayLike | None = None,
    seed: Seed = 0,
    *,
    doubt: ArrayLike | None = None,
    merit: ArrayLike | None = None,
    reach: float | None = None,
) -> Ints:
    """The picks that greedily cover the most `doubt`. (N, D) -> (budget,).

    A seen or picked row covers another by a Gaussian of their distance, whose width is `reach`
    times the usual distance between rows. A near-duplicate of one adds nothing, and so comes last.
    With no `doubt` (N,), every row counts alike and the picks are the most typical ones.
    `merit` (N,) multiplies what picking a row gains.
    """
    space, generator = Space.of(features, "euclidean"), np.random.default_rng(seed)
    free, budget = free_rows(len(space), budget, seen)
    weights, merits = (
        per_row(values, len(space), name) for values, name in ((doubt, "doubt"), (merit, "merit"))
    )
    weights = weights / (weights.max(initial=0) or 1) + _LEAST_WEIGHT
    reach = reach or (_REACH_IN_TABLES if looks_like_a_table(space.rows) else _REACH)
    picks = np.empty(0, np.intp)
    while len(picks) < budget:
        rows, mass = _sample(np.flatnonzero(free), weights, generator)
        part = space.part(rows)
        squares = (-2 * part.similarity(part)).clip(0)
        width = np.float32(reach**2 * squares.mean() or 1)
        covered = np.exp(-to_nearest(part, space.part(np.flatnonzero(~free))) / width)
        count = min(budget - len(picks), _PICKS_A_STAGE)
        chosen = rows[_greedy(np.exp(squares / -width), covered, mass, merits[rows], count)]
        free[chosen], picks = False, np.concatenate([picks, chosen])
    return picks


def doubtful_coverage(
    features: Features,
    doubt: ArrayLike,
    budget: int,
    seen: ArrayLike | None = None,
    seed: Seed = 0,
    *,
    breadth: float = 10,
) -> Ints:
    """The default picks: `coverage` of the rows with most (N,) `doubt`.

    It takes in about `breadth` budgets' worth of rows.

    Only the order of `doubt` matters, so the model behind it need not be calibrated.
    """
    space, generator = Space.of(features, "euclidean"), np.random.default_rng(seed)
    order, span = highest(doubt, len(space), seen, generator), breadth * max(budget, _FEWEST)
    order = _originals(space, order, _SPANS_RANKED * span)
    weights = np.zeros(len(space))
    weights[order] = np.exp(-np.arange(len(order)) / span)
    return coverage(features, budget, seen, generator, doubt=weights)


def _originals(space: Space, order: Ints, enough: float) -> Ints:
    """`order` without near-duplicates near its head, where a crowd of them would fill every rank.

    They are in like doubt, so it is enough to compare the rows that are ranked together.
    """
    assert space.offsets is not None
    # In one or two columns, rows that differ are close together too.
    near = 4 * space.offsets.mean() * _NEAR ** max(1, 4 / space.rows.shape[1]) if len(order) else 0
    kept = order[:0]
    for start in range(0, len(order), _RANKED_TOGETHER):
        rows = order[start : start + _RANKED_TOGETHER]
        part = space.part(rows)
        is_copy = np.tril(-2 * part.similarity(part) <= near, -1).any(axis=1)
        if len(kept := np.concatenate([kept, rows[~is_copy]])) >= enough:
            return np.concatenate([kept, order[start + _RANKED_TOGETHER :]])
    return kept


def _sample(rows: Ints, weights: Floats, generator: np.random.Generator) -> tuple[Ints, Floats]:
    """Priority sampling: heavy rows are likeliest, and each gets the weight that it stands for."""
    priority = weights[rows] / (1 - generator.random(len(rows)))
    order = np.argsort(-priority)
    floor = priority[order[_SAMPLE]] if len(rows) > _SAMPLE else 0
    chosen = rows[order[:_SAMPLE]]
    return chosen, np.maximum(weights[chosen], floor).astype(np.float32)


def _greedy(kernel: Floats, covered: Floats, mass: Floats, merit: Floats, count: int) -> list[int]:
    """Gains only fall, so a row is measured again only when its last gain leads."""
    gains = merit * ((kernel - covered).clip(0) @ mass)
    queue = [(-gain, row) for row, gain in enumerate(gains.tolist())]
    heapq.heapify(queue)
    picks: list[int] = []
    while len(picks) < count:
        _, row = heapq.heappop(queue)
        gain = float(merit[row] * (np.maximum(kernel[row] - covered, 0) @ mass))
        if queue and gain < -queue[0][0]:
            heapq.heappush(queue, (-gain, row))
        else:
            picks.append(row)
            covered = np.maximum(covered, kernel[row])
    return picks
