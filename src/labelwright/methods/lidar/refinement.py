"""Refine each track as one rigid object with a smooth path, then fit it to its lidar points."""

from collections import defaultdict
from collections.abc import Iterable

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
    X,
    Y,
    Z,
    in_box_frame,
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
Sweeps = Iterable[tuple[int, Floats]]
"""Frames, each with its points in the camera frame. (P, 3)."""
_REACH = np.array([0.2, 0.25, 0.4])
"""How far beyond a box a point may still be of its object: up, across and along."""
_ROAD = 0.2
"""Points this near a box's floor may be the road's."""
_POINTS_A_SWEEP = 400
_STRAYS = 0.01
_SLACK = np.array([0.02, 0.04, 0.04])
"""People draw a box this much outside its points."""
_EVEN_AT = 100
"""With this many points, a face moves half of the way to them."""


def refine(
    tracks: Ints, frames: Ints, boxes: Floats, weights: Floats, rate: float, eyes: Floats | None
) -> Floats:
    """Each track's boxes with one size, one front and a smooth path. (M, 7) -> (M, 7).

    Rows are sorted by track and frame, and one of weight 0 is filled in.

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
    """The boxes at new sizes. The faces that the sensor saw stay put, as it measured those."""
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


def fit(tracks: Ints, frames: Ints, boxes: Floats, sweeps: Sweeps) -> tuple[Floats, Ints]:
    """The fitted boxes, and the points within each as it was given: -1 without a sweep.

    Rows are sorted by track. Sweeps are taken one at a time, and only a sample of each is kept.
    """
    counts = np.full(len(boxes), -1)
    pooled: dict[int, list[Floats]] = defaultdict(list)
    eyes: dict[int, list[Floats]] = defaultdict(list)
    order = np.argsort(frames, kind="stable")
    ordered = frames[order]
    for frame, sweep in sweeps:
        for row in order[slice(*np.searchsorted(ordered, [frame, frame + 1]))]:
            points = _near(sweep, boxes[row])
            counts[row] = (np.abs(points) <= boxes[row, SIZE] / 2 + _SLACK).all(axis=1).sum()
            if len(points):
                pooled[tracks[row]].append(
                    points[:: len(points) // _POINTS_A_SWEEP + 1].astype(np.float32)
                )
                eyes[tracks[row]].append(in_box_frame(np.zeros((1, 3)), boxes[row]))
    fitted = boxes.copy()
    for track, parts in pooled.items():
        own = fitted[slice(*np.searchsorted(tracks, [track, track + 1]))]
        low, high = _faces(np.vstack(parts), np.vstack(eyes[track]), own[0, SIZE] / 2)
        own[:, GROUND] += turned((low + high)[[LENGTH, WIDTH]] / 2, own[:, HEADING])
        own[:, Y] -= low[HEIGHT] + own[:, HEIGHT] / 2
        own[:, SIZE] = high - low
    return fitted, counts


def _near(sweep: Floats, box: Floats) -> Floats:
    """The points on or just round a box, in its own frame, without the road."""
    half = box[SIZE] / 2
    radius = np.hypot(*(half + _REACH)[1:])
    sweep = sweep[np.abs(sweep[:, 2] - box[Z]) < radius]
    points = in_box_frame(sweep[np.abs(sweep[:, 0] - box[X]) < radius], box)
    close = (np.abs(points) < half + _REACH).all(axis=1)
    return points[close & (points[:, HEIGHT] > _ROAD - half[HEIGHT])]


def _faces(points: Floats, eyes: Floats, half: Floats) -> tuple[Floats, Floats]:
    """Where the lower and upper face lie on each axis of the box's own frame. -> (3,), (3,).

    Points show where a face is only if the sensor faced it. One that it never faced may lie
    anywhere beyond them, so it keeps its distance from the opposite face.
    """
    outward = np.array([[-1], [1]])
    reached = outward * np.quantile(points, [_STRAYS, 1 - _STRAYS], axis=0) + _SLACK
    move = (reached - half) * len(points) / (len(points) + _EVEN_AT)
    # Points that end far inside a face show that something hid it, and points that go on to the
    # end of the reach are of a wall or a neighbour.
    telling = np.abs(reached - half) < _REACH
    faced = np.array([eyes.min(axis=0) < -half, eyes.max(axis=0) > half]) & telling
    faced[:, HEIGHT] = False
    along_with_opposite = np.where(faced[::-1], -move[::-1], 0)
    held = np.maximum(along_with_opposite, np.where(telling & (move > 0), move, -np.inf))
    low, high = outward * (half + np.where(faced, move, held))
    low[HEIGHT] = -half[HEIGHT]
    return (low, high) if (high - low > half).all() else (-half, half)
