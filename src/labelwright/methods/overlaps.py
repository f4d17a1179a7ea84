"""Find the boxes that overlap without comparing every pair, which a tiled image can't afford."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from labelwright.core import oriented
from labelwright.core.arrays import Bools, Floats, Ints
from labelwright.core.boxes import area, paired_iou

_PAIRS_AT_ONCE = 500_000
# Up to this many pairs a box, comparing them all is quicker than sorting.
_FEW_PAIRS = 16
_TWIN_IOU = 0.8


@dataclass(frozen=True)
class Overlaps:
    """Pairs of overlapping boxes. Each pair stands twice, once in each order."""

    box: Ints
    other: Ints
    iou: Floats
    inside: Floats
    """The share of `box` that lies within `other`."""
    covers: Floats
    """The share of `other` that lies within `box`."""

    def where(self, rows: Bools | Ints) -> "Overlaps":
        """Only these pairs."""
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        return Overlaps(
            self.box[rows], self.other[rows], self.iou[rows], self.inside[rows], self.covers[rows]
        )

    def highest(self, values: Floats, count: int) -> Floats:
        """For each of `count` boxes, the highest of `values` among its overlaps, or 0."""
        return highest_by(self.box, values[self.other], count)

    def total(self, values: Floats, count: int) -> Floats:
        """For each of `count` boxes, the sum of `values` over its overlaps."""
        return np.bincount(self.box, values[self.other], count).astype(np.float64)

    def best_other(self, merit: Floats, count: int) -> Ints:
        """For each of `count` boxes, the other box of its pair of highest `merit`, or -1."""
        order = np.lexsort((-merit, self.box))
        boxes, first = np.unique(self.box[order], return_index=True)
        best = np.full(count, -1)
        best[boxes] = self.other[order[first]]
        return best


def find_overlaps(boxes: Floats, least: float, quads: Floats | None = None) -> Overlaps:
    """The pairs in which at least the share `least` of the smaller box lies within the larger.

    With `quads`, the boxes are oriented: two that lie aslant and side by side don't overlap.
    """
    order = np.argsort(boxes[:, 0], kind="stable")
    x1, y1, x2, y2 = np.ascontiguousarray(boxes[order].T)
    areas = np.maximum(area(boxes)[order], 1e-9)
    # Sorted by left edge, a box can only overlap the later boxes that start before it ends.
    later = np.maximum(np.searchsorted(x1, x2) - np.arange(len(boxes)) - 1, 0)
    found = []
    for a, b in _spans(np.arange(len(boxes)) + 1, later):
        height = np.minimum(y2[a], y2[b]) - np.maximum(y1[a], y1[b])
        shared = (np.minimum(x2[a], x2[b]) - x1[b]) * height
        kept = np.flatnonzero(shared >= least * np.minimum(areas[a], areas[b]))
        found.append((a[kept], b[kept], shared[kept]))
    a, b, shared = (np.concatenate(column) for column in zip(*found, strict=True))
    if quads is not None:
        areas = np.maximum(oriented.xywha(quads[order])[:, 2:4].prod(axis=1), 1e-9)
        fit = oriented.paired_iou(quads[order[a]], quads[order[b]])
        shared = (areas[a] + areas[b]) * fit / (1 + fit)
        kept = np.flatnonzero(shared >= least * np.minimum(areas[a], areas[b]))
        a, b, shared = a[kept], b[kept], shared[kept]
    box, other, shared = np.concatenate([a, b]), np.concatenate([b, a]), np.tile(shared, 2)
    return Overlaps(
        order[box],
        order[other],
        shared / (areas[box] + areas[other] - shared),
        shared / areas[box],
        shared / areas[other],
    )


class Pairs(NamedTuple):
    """Overlapping boxes of two sets, by their rows: in order of the first, then of the second."""

    first: Ints
    second: Ints
    iou: Floats

    def where(self, chosen: Bools | Ints) -> "Pairs":
        """Only these pairs."""
        return Pairs(self.first[chosen], self.second[chosen], self.iou[chosen])


NO_PAIRS = Pairs(np.zeros(0, int), np.zeros(0, int), np.zeros(0, np.float32))


def close_pairs(
    first: Floats, second: Floats, least: float = 0, groups: tuple[Ints, Ints] | None = None
) -> Pairs:
    """The pairs that overlap with an IoU of at least `least`.

    With `groups`, such as each box's image, only boxes of one group are paired. The cost is about
    linear in the boxes and in the pairs that overlap.
    """
    groups = groups or (np.zeros(len(first), int), np.zeros(len(second), int))
    found = []
    for ours, theirs in _candidates(first, second, *groups):
        fit = paired_iou(first[ours], second[theirs])
        kept = np.flatnonzero((fit >= least) & (fit > 0))
        found.append((ours[kept], theirs[kept], fit[kept]))
    ours, theirs, fit = (np.concatenate(column) for column in zip(*found, strict=True))
    order = np.argsort(ours * len(second) + theirs, kind="stable")
    return Pairs(ours[order], theirs[order], fit[order])


def highest_by(rows: Ints, values: Floats, count: int) -> Floats:
    """For each of `count` rows, the highest of its `values`, or 0."""
    best = np.zeros(count, values.dtype)
    np.maximum.at(best, rows, values)
    return best


def _candidates(
    first: Floats, second: Floats, first_groups: Ints, second_groups: Ints
) -> Iterator[tuple[Ints, Ints]]:
    """Pairs of rows, each at most once, among which are all that overlap."""
    order = np.argsort(second_groups, kind="stable")
    starts, ends = (
        np.searchsorted(second_groups[order], first_groups, s) for s in ("left", "right")
    )
    if (ends - starts).sum() <= _FEW_PAIRS * (len(first) + len(second)):
        yield from ((ours, order[places]) for ours, places in _spans(starts, ends - starts))
        return
    # Each box is listed in the horizontal bands that it crosses, and each band is swept along x.
    boxes = np.nan_to_num(np.concatenate([first, second]).astype(np.float32)).astype(float)
    height = max(np.maximum(boxes[:, 3] - boxes[:, 1], 0).mean(), np.ptp(boxes[:, 1::2]) / 2**20)
    top, bottom = ((boxes[:, 1::2] - boxes[:, 1::2].min()) // (height or 1)).astype(int).T
    listed = _spans(top, np.maximum(bottom - top + 1, 0))
    box, band = (np.concatenate(column) for column in zip(*listed, strict=True))
    group = np.concatenate([first_groups, second_groups]).astype(int)[box]
    cell = np.unique(group * (band.max(initial=0) + 1) + band, return_inverse=True)[1]
    edges = np.unique(boxes[:, ::2], return_inverse=True)[1].reshape(-1, 2)
    left, right = (cell[:, None] * edges.size + edges[box]).T
    by_left = np.argsort(left, kind="stable")
    sets = by_left[box[by_left] < len(first)], by_left[box[by_left] >= len(first)]
    # A pair is found from the box that starts first, or from the first set's if they start level.
    for (own, others), later in ((sets, 0), (sets[::-1], 1)):
        starts = np.searchsorted(left[others], left[own] + later)
        counts = np.maximum(np.searchsorted(left[others], right[own]) - starts, 0)
        for rows, places in _spans(starts, counts):
            a, b = box[own[rows]], box[others[places]]
            is_first_band = np.maximum(top[a], top[b]) == band[own[rows]]
            a, b = a[is_first_band], b[is_first_band]
            yield np.minimum(a, b), np.maximum(a, b) - len(first)


def _spans(starts: Ints, counts: Ints) -> Iterator[tuple[Ints, Ints]]:
    """Each row with each of the `counts` numbers from its start, a bounded number at a time."""
    ends = np.cumsum(counts)
    cuts = np.searchsorted(ends, np.arange(_PAIRS_AT_ONCE, counts.sum(), _PAIRS_AT_ONCE))
    for rows in np.split(np.arange(len(starts)), cuts):
        own = counts[rows]
        shifts = np.repeat(starts[rows] - (np.cumsum(own) - own), own)
        yield np.repeat(rows, own), np.arange(len(shifts)) + shifts


def suppress(pairs: Overlaps, merit: Floats) -> Ints:
    """Greedy suppression: each box's winner, which is itself or a better winner paired with it."""
    box, other = pairs.box, pairs.other
    # Of equals, the earlier is the better.
    beats = (merit[box] > merit[other]) | ((merit[box] == merit[other]) & (box < other))
    box, other = box[beats], other[beats]
    order = np.lexsort((box, -merit[box]))
    lost_to: dict[int, int] = {}
    for better, worse in zip(box[order].tolist(), other[order].tolist(), strict=True):
        if better not in lost_to and worse not in lost_to:
            lost_to[worse] = better
    winner = np.arange(len(merit))
    winner[list(lost_to)] = list(lost_to.values())
    return winner


def near_twins(boxes: Floats, known: Floats, overlap: float = _TWIN_IOU) -> Ints:
    """For each box, a `known` one so like it that their crop or mask is the same, or else -1.

    It is the first that fits, so that what is added to `known` later changes no answer.
    """
    pairs, twins = close_pairs(boxes, known, overlap), np.full(len(boxes), -1)
    twins[pairs.first[::-1]] = pairs.second[::-1]
    return twins
