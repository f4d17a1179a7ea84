"""Each row's nearest other rows, exactly or by k-means cells. Memory stays at N x k."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy import sparse

from labelwright.core.arrays import Floats, Ints
from labelwright.core.errors import LabelwrightError, check_choice
from labelwright.core.progress import Progress, silent
from labelwright.methods.class_arrays import Features, checked_features

Metric = Literal["cosine", "euclidean"]
_TILE = 2048
STEP = "Finding neighbours"
_RECALL, _TRIAL_ROWS = 0.98, 1_000
_ROWS_TO_FIT_A_CELL, _FITTING_STEPS = 48, 6
# The exact search computes half of all pairs, in larger tiles.
_MOST_SHARE_OF_PAIRS = 0.25
# A row meets no more others than this, so that time grows only with the rows, whatever their shape.
_MOST_CANDIDATES = 25_000


@dataclass(frozen=True)
class Neighbours:
    """The k nearest rows to each of N rows."""

    indices: Ints
    """(N, k) rows, nearest first."""
    similarity: Floats
    """(N, k) the cosine, or minus half the squared distance. Higher is nearer."""
    metric: Metric
    recall: float = 1.0
    """The estimated share of the true neighbours that were found."""

    @property
    def distance(self) -> Floats:
        """(N, k) Euclidean; for the cosine, between the rows scaled to length 1."""
        return np.sqrt((2 * ((self.metric == "cosine") - self.similarity)).clip(0))


def nearest(
    features: Features,
    k: int,
    queries: Features | None = None,
    *,
    metric: Metric = "cosine",
    progress: Progress = silent,
) -> Neighbours:
    """The `k` rows of (N, D) `features` nearest to each of `queries`, or to each other row.

    Exact, for dense or sparse features. There are fewer than `k` if there are too few rows.
    """
    if k < 1:
        raise LabelwrightError(f"Cannot find {k} neighbours. Ask for one or more.")
    space = Space.of(features, metric)
    if queries is None:
        best = Best(len(space), min(k, max(len(space) - 1, 0)))
        search_within(space, np.arange(len(space)), best, progress)
        return best.sorted(metric)
    asking = Space.of(queries, metric, space)
    best = Best(len(asking), min(k, len(space)))
    search_between(asking, np.arange(len(asking)), space, np.arange(len(space)), best)
    return best.sorted(metric)


@dataclass(frozen=True)
class Space:
    """Rows prepared so that a pair's similarity is their product less both their offsets."""

    rows: Features
    offsets: Floats | None
    centre: Floats | None = None

    @classmethod
    def of(cls, features: Features, metric: Metric, like: "Space | None" = None) -> "Space":
        """The features prepared for a metric; with `like`, in the same way as that space."""
        check_choice("metric", metric, ("cosine", "euclidean"))
        rows = checked_features(features)
        if like is not None and rows.shape[1] != like.rows.shape[1]:
            raise LabelwrightError(
                f"The queries have {rows.shape[1]} columns and the features {like.rows.shape[1]}. "
                "Encode both in the same way."
            )
        if metric == "cosine":
            lengths = np.sqrt(_squared_lengths(rows))
            scale = 1 / np.where(lengths > 0, lengths, 1)[:, None]
            return cls(
                sparse.csr_array(rows * scale) if sparse.issparse(rows) else rows * scale, None
            )
        # Far from the origin, float32 products would lose the small differences that matter.
        centre = like.centre if like is not None else None
        if like is None and not sparse.issparse(rows) and len(rows):
            centre = rows.mean(axis=0, dtype=np.float64).astype(np.float32)
        rows = rows if centre is None else rows - centre
        return cls(rows, _squared_lengths(rows) / 2, centre)

    def __len__(self) -> int:
        return int(self.rows.shape[0])

    def part(self, chosen: Ints) -> "Space":
        """The space of these rows."""
        return Space(self.rows[chosen], None if self.offsets is None else self.offsets[chosen])

    def similarity(self, other: "Space") -> Floats:
        """The similarity of each row to each of the other's. -> (N, M)."""
        tile = self.rows @ other.rows.T
        tile = tile.toarray() if sparse.issparse(tile) else np.ascontiguousarray(tile)
        if self.offsets is not None and other.offsets is not None:
            tile -= self.offsets[:, None]
            tile -= other.offsets
        return tile


class Best:
    """The `k` most similar candidates that each row has been offered so far."""

    def __init__(self, rows: int, k: int) -> None:
        self.k = k
        self.indices = np.zeros((rows, k), np.int32)
        self.similarity = np.full((rows, k), -np.inf, np.float32)
        self._floor = np.full(rows, -np.inf, np.float32)

    def offer(self, rows: Ints, candidates: Ints, tile: Floats) -> None:
        """Keep the best of these candidates, whose similarities are `tile`: (rows, candidates)."""
        if not self.k:
            return
        passing = tile > self._floor[rows, None]
        if len(candidates) > self.k and np.count_nonzero(passing) > 2 * self.k * len(rows):
            top = np.argpartition(np.ascontiguousarray(tile), -self.k, axis=1)[:, -self.k :]
            self._merge(rows, candidates[top], np.take_along_axis(tile, top, axis=1))
            return
        # In the order of memory, since a transposed tile is slow to read across.
        order: Literal["C", "F"] = "C" if passing.flags.c_contiguous else "F"
        down, across = np.unravel_index(np.flatnonzero(passing.ravel(order)), tile.shape, order)
        by_row = np.argsort(down, kind="stable")
        down, across = down[by_row], across[by_row]
        touched, starts, counts = np.unique(down, return_index=True, return_counts=True)
        places = np.repeat(np.arange(len(touched)), counts)
        slots = np.arange(len(down)) - starts[places]
        similarity = np.full((len(touched), counts.max(initial=0)), -np.inf, np.float32)
        indices = np.zeros(similarity.shape, np.int32)
        similarity[places, slots], indices[places, slots] = tile[down, across], candidates[across]
        self._merge(rows[touched], indices, similarity)

    def sorted(self, metric: Metric) -> Neighbours:
        """The neighbours found so far, nearest first."""
        order = np.lexsort((self.indices, -self.similarity), axis=1)
        indices = np.take_along_axis(self.indices, order, axis=1)
        return Neighbours(indices, np.take_along_axis(self.similarity, order, axis=1), metric)

    def _merge(self, rows: Ints, indices: Ints, similarity: Floats) -> None:
        similarity = np.hstack([self.similarity[rows], similarity])
        top = np.argpartition(similarity, -self.k, axis=1)[:, -self.k :]
        self.indices[rows] = np.take_along_axis(np.hstack([self.indices[rows], indices]), top, 1)
        self.similarity[rows] = kept = np.take_along_axis(similarity, top, axis=1)
        self._floor[rows] = kept.min(axis=1)


def search_within(space: Space, rows: Ints, best: Best, progress: Progress = silent) -> None:
    """Offer `rows` to one another. Each pair's similarity is computed once and serves both."""
    blocks = _blocks(rows)
    for number, block in enumerate(blocks):
        part = space.part(block)
        tile = part.similarity(part)
        np.fill_diagonal(tile, -np.inf)
        best.offer(block, block, tile)
        for earlier in blocks[:number]:
            tile = part.similarity(space.part(earlier))
            best.offer(block, earlier, tile)
            best.offer(earlier, block, tile.T)
        progress(STEP, math.comb(number + 2, 2), math.comb(len(blocks) + 1, 2))


def search_between(asking: Space, rows: Ints, space: Space, candidates: Ints, best: Best) -> None:
    """Offer the `candidates` of `space` to the `rows` of `asking`."""
    for offered in _blocks(candidates):
        part = space.part(offered)
        for block in _blocks(rows):
            best.offer(block, offered, asking.part(block).similarity(part))


def _blocks(rows: Ints) -> list[Ints]:
    return [rows[start : start + _TILE] for start in range(0, len(rows), _TILE)]


def _squared_lengths(rows: Features) -> Floats:
    return (rows * rows).sum(axis=1) if sparse.issparse(rows) else np.einsum("ij,ij->i", rows, rows)


def approximate_nearest(
    features: Features,
    k: int,
    *,
    metric: Metric = "cosine",
    exact_up_to: int = 20_000,
    progress: Progress = silent,
) -> Neighbours:
    """The nearest rows, of which about 2% may be missed; `recall` gives the share.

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
    centres = cell_centres(space.rows, math.isqrt(len(space)), rng)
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

    best, members = Best(len(space), k), rows_by_cell(home[:, None], len(centres))
    for own in members:
        search_within(space, own, best)
    probed = _nearest_cells(space.rows, centres, probes)
    for cell, visitors in enumerate(rows_by_cell(probed, len(centres))):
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


def cell_centres(rows: Floats, cells: int, rng: np.random.Generator) -> Floats:
    """The centres of at most this many k-means cells, fitted on a sample of the rows."""
    sample = rows[rng.permutation(len(rows))[: cells * _ROWS_TO_FIT_A_CELL]]
    centres = sample[:cells]
    for _ in range(_FITTING_STEPS):
        members = rows_by_cell(_nearest_cells(sample, centres, 1), len(centres))
        centres = np.stack([sample[own].mean(axis=0) for own in members if len(own)])
    return centres


def _nearest_cells(rows: Floats, centres: Floats, count: int) -> Ints:
    parts = np.array_split(rows, len(rows) // 20_000 + 1)
    return np.vstack([nearest(centres, count, part, metric="euclidean").indices for part in parts])


def rows_by_cell(cells: Ints, count: int) -> list[Ints]:
    """For each cell, the rows of (N, P) `cells` that name it."""
    rows = np.argsort(cells.ravel(), kind="stable") // cells.shape[1]
    return np.split(rows, np.cumsum(np.bincount(cells.ravel(), minlength=count))[:-1])
