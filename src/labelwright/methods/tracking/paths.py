"""One smooth path a track, through its detections and across its gaps."""

import numpy as np

from labelwright.core.arrays import Floats, Ints
from labelwright.methods.tracking.runs import bounds, ranges

_REWEIGHTINGS = 2
# A value this many standard deviations off the path has half its pull.
_OUT = 3.0
# A slight cost on velocity settles the path of a track with too few values to bend.
_TENSION = 1e-4


def lay_out(tracks: Ints, frames: Ints, timeline: Ints) -> tuple[Ints, Ints, Ints]:
    """A row for each frame of `timeline` from a track's first detection to its last.

    Takes each detection's track (-1 for none) and frame. Gives each row's track, frame and
    detection (-1 in a gap), sorted by track and frame.
    """
    order = np.lexsort((frames, tracks))
    order = order[tracks[order] >= 0]
    first, last = bounds(tracks[order])
    at = np.searchsorted(timeline, frames[order])
    owners, places = ranges(at[first], at[last] + 1)
    detections = np.full(len(owners), -1)
    offsets = bounds(owners)[0] - at[first]
    detections[at + np.repeat(offsets, last - first + 1)] = order
    return tracks[order[first]][owners], timeline[places], detections


def smooth(
    tracks: Ints,
    frames: Ints,
    values: Floats,
    weights: Floats,
    stiffness: Floats,
    noise: Floats | None = None,
) -> Floats:
    """A smoothing spline through each track's `values` (M, D), all solved as one banded system.

    `stiffness` (D,) weighs squared acceleration, by the frame, against squared error. A row of
    weight 0 is filled in. With `noise` (M, D), a value that lies far off the path loses its pull.
    """
    from scipy.linalg import solveh_banded

    if len(values) < 2:
        return values
    bending, stretching = _penalties(tracks, frames)
    values = np.where(weights[:, None] > 0, values, 0).astype(np.float64)
    path = np.empty_like(values)
    for axis, stiff in enumerate(stiffness):
        pull, own = weights, values[:, axis]
        for _ in range(1 if noise is None else 1 + _REWEIGHTINGS):
            bands = stiff * bending + _TENSION * stretching
            bands[0] += pull
            path[:, axis] = solveh_banded(
                bands, pull * own, lower=True, overwrite_ab=True, check_finite=False
            )
            if noise is not None:
                pull = weights / (1 + ((own - path[:, axis]) / (_OUT * noise[:, axis])) ** 2)
    return path


def _penalties(tracks: Ints, frames: Ints) -> tuple[Floats, Floats]:
    """The lower bands of the matrices that sum squared acceleration and squared velocity."""
    joined = tracks[1:] == tracks[:-1]
    slope = joined / np.where(joined, np.diff(frames), 1)
    stretching, bending = np.zeros((2, 3, len(tracks)))
    stretching[0, 1:] += slope
    stretching[0, :-1] += slope
    stretching[1, :-1] -= slope
    before, after = slope[:-1], slope[1:]
    share = 2 * before * after / np.maximum(before + after, 1e-12)
    stencil = (before, -before - after, after)
    for row in range(3):
        for column in range(row + 1):
            bending[row - column, column : column + len(share)] += (
                share * stencil[row] * stencil[column]
            )
    return bending, stretching
