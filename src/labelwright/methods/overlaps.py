"""Find the boxes that overlap without comparing every pair, which a tiled picture can't afford."""

from dataclasses import dataclass

import numpy as np

from labelwright.core.arrays import Bools, Floats, Ints
from labelwright.core.boxes import area

_PAIRS_AT_ONCE = 2_000_000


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
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        return Overlaps(
            self.box[rows], self.other[rows], self.iou[rows], self.inside[rows], self.covers[rows]
        )

    def highest(self, values: Floats, count: int) -> Floats:
        """For each of `count` boxes, the highest of `values` among its overlaps, or 0."""
        best = np.zeros(count, values.dtype)
        np.maximum.at(best, self.box, values[self.other])
        return best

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


def find_overlaps(boxes: Floats, least: float) -> Overlaps:
    """The pairs in which at least the share `least` of the smaller box lies within the larger."""
    order = np.argsort(boxes[:, 0], kind="stable")
    x1, y1, x2, y2 = np.ascontiguousarray(boxes[order].T)
    areas = np.maximum(area(boxes)[order], 1e-9)
    # Sorted by left edge, a box can only overlap the later boxes that start before it ends.
    later = np.maximum(np.searchsorted(x1, x2) - np.arange(len(boxes)) - 1, 0)
    found = []
    batches = 1 + int(later.sum()) // _PAIRS_AT_ONCE
    for rows in np.array_split(np.arange(len(boxes)), batches):
        counts = later[rows]
        a = np.repeat(rows, counts)
        b = np.arange(len(a)) + np.repeat(rows + 1 - (np.cumsum(counts) - counts), counts)
        height = np.minimum(y2[a], y2[b]) - np.maximum(y1[a], y1[b])
        shared = (np.minimum(x2[a], x2[b]) - x1[b]) * height
        kept = np.flatnonzero(shared >= least * np.minimum(areas[a], areas[b]))
        found.append((a[kept], b[kept], shared[kept]))
    a, b, shared = (np.concatenate(column) for column in zip(*found, strict=True))
    box, other, shared = np.concatenate([a, b]), np.concatenate([b, a]), np.tile(shared, 2)
    return Overlaps(
        order[box],
        order[other],
        shared / (areas[box] + areas[other] - shared),
        shared / areas[box],
        shared / areas[other],
    )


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
