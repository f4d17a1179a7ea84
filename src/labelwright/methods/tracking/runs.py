"""Rows that are sorted by track, seen as one run of rows a track."""

from collections.abc import Iterator

import numpy as np

from labelwright.core.arrays import Ints

PAIRS_AT_ONCE = 500_000


def bounds(tracks: Ints) -> tuple[Ints, Ints]:
    """The first and last row of each run of equal values. (N,) -> (T,), (T,)."""
    first = np.flatnonzero(np.diff(tracks, prepend=-1))
    return first, np.append(first, len(tracks))[1:] - 1


def ranges(starts: Ints, ends: Ints) -> tuple[Ints, Ints]:
    """The numbers from each start up to its end: which range each is from, and the numbers."""
    counts = ends - starts
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) + (starts - np.cumsum(counts) + counts)[owners]


def pairs_in_frame(first: Ints, second: Ints) -> Iterator[tuple[Ints, Ints]]:
    """Every row of `first` with every row of `second` in its frame, some pairs at a time."""
    order = np.argsort(second, kind="stable")
    low, high = (np.searchsorted(second[order], first, side) for side in ("left", "right"))
    for start, stop in zip(*bounds(np.cumsum(high - low) // PAIRS_AT_ONCE), strict=True):
        own, others = ranges(low[start : stop + 1], high[start : stop + 1])
        yield own + start, order[others]


def renumbered(tracks: Ints) -> Ints:
    """The tracks numbered from 0 with no gaps, in the same order; -1 stays."""
    used = np.bincount(tracks + 1, minlength=1) > 0
    used[0] = False
    return np.asarray(np.cumsum(used) - 1)[tracks + 1]
