"""Refine each track as one rigid object: one size, one front, and a smooth path."""

import numpy as np

from labelwright.core.arrays import Floats, Ints
from labelwright.methods.lidar.geometry import (
    GROUND,
    HEADING,
    HEIGHT,
    LENGTH,
    PLACE,
    SIZE,
    WIDTH,
    Y,
    turned,
    wrapped,
)
from labelwright.methods.tracking.paths import smooth

# At 10 frames a second, for x, y and z. Without poses a path also carries the vehicle's own
# swerves and nods, which are real and must not be smoothed away.
_STIFFNESS = np.array([1.0, 0.3, 1.0])
_STIFFER_WITH_POSES = 10.0
_HEADING_STIFFNESS = 5.0
_PLACE_NOISE, _HEADING_NOISE = 0.2, 0.1
_SIZE_POWER = 2


def refine(
    tracks: Ints, frames: Ints, boxes: Floats, weights: Floats, rate: float, eyes: Floats | None
) -> Floats:
    """Rows are sorted by track and frame, and one of weight 0 is filled in. (M, 7) -> (M, 7).

    `eyes` is where the sensor stood on the ground, (M, 2), when the boxes are in a world frame.
    """
    pull = weights**_SIZE_POWER
    sizes = np.column_stack([np.bincount(tracks, pull * side) for side in boxes[:, SIZE].T])
    sized = resized(boxes, (sizes / np.bincount(tracks, pull)[:, None])[tracks], eyes)
    stiffer = (rate / 10) ** 3 * (1 if eyes is None else _STIFFER_WITH_POSES)
    noise = np.full((len(boxes), 3), _PLACE_NOISE)
    sized[:, PLACE] = smooth(tracks, frames, sized[:, PLACE], weights, stiffer * _STIFFNESS, noise)
    sized[:, HEADING] = _headings(tracks, frames, boxes[:, HEADING], weights, stiffer)
    return sized


def resized(boxes: Floats, sizes: Floats, eyes: Floats | None = None) -> Floats:
    """The faces that the sensor sees stay put: it measured those, and guessed the others."""
    sides = [LENGTH, WIDTH]
    to_eye = turned((0 if eyes is None else eyes) - boxes[:, GROUND], -boxes[:, HEADING])
    facing = np.clip(to_eye / boxes[:, sides], -1, 1)
    result = boxes.copy()
    result[:, SIZE] = sizes
    result[:, GROUND] += turned(facing * (boxes - result)[:, sides] / 2, boxes[:, HEADING])
    result[:, Y] += (result - boxes)[:, HEIGHT] / 2
    return result


def _headings(tracks: Ints, frames: Ints, seen: Floats, weights: Floats, stiffer: float) -> Floats:
    """Doubled, an angle is the same for either end. So smooth the axis, then vote on the front."""
    doubled = np.column_stack([np.cos(2 * seen), np.sin(2 * seen)])
    stiffness = np.full(2, stiffer * _HEADING_STIFFNESS)
    path = smooth(
        tracks, frames, doubled, weights, stiffness, np.full_like(doubled, _HEADING_NOISE)
    )
    axis = np.unwrap(np.arctan2(path[:, 1], path[:, 0])) / 2
    backwards = np.bincount(tracks, weights * np.cos(seen - axis)) < 0
    return wrapped(axis + np.pi * backwards[tracks])
