"""Project 3D boxes into the image, and tell which of them the camera can see past the others."""

from itertools import product

import numpy as np

from labelwright.core.arrays import Bools, Floats, Ints
from labelwright.core.boxes import box_sizes
from labelwright.methods.lidar.geometry import (
    GROUND,
    HEADING,
    HEIGHT,
    LENGTH,
    SIZE,
    WIDTH,
    Y,
    turned,
    vertices,
)
from labelwright.methods.tracking.runs import pairs_in_frame

_NEAREST = 0.1
"""Metres. Anything closer to the lens is cut away, as it would project to infinity or behind."""
_EDGES = np.array(
    [(at, at // 4 * 4 + (at + 1) % 4) for at in range(8)] + [(at, at + 4) for at in range(4)]
)
_BOXES_AT_ONCE = 50_000
# Points spread through a box, in shares of its height, width and length from its centre.
_SPOTS = np.array(list(product((-0.3, 0.1, 0.45), (-0.4, 0.4), (-0.45, 0.0, 0.45))))


def project(boxes: Floats, projection: Floats) -> Floats:
    """The `xyxy` round each box, not cut to the image; zeros behind the camera. -> (N, 4)."""
    parts = np.array_split(boxes, 1 + len(boxes) // _BOXES_AT_ONCE)
    return np.concatenate([_project(part, projection) for part in parts])


def in_image(boxes2d: Floats, width: float, height: float) -> tuple[Floats, Floats]:
    """The 2D boxes cut to the image's last pixel, as KITTI's are, and the share left of each."""
    cut = np.clip(boxes2d, 0, np.array([width, height, width, height]) - 1)
    whole, left = (box_sizes(b).prod(axis=1) for b in (boxes2d, cut))
    return cut, left / np.maximum(whole, 1e-9)


def _project(boxes: Floats, projection: Floats) -> Floats:
    points = vertices(boxes) @ projection[:, :3].T + projection[:, 3]
    ends, others = points[:, _EDGES], points[:, _EDGES[:, ::-1]]
    depth, rise = ends[..., 2:], others[..., 2:] - ends[..., 2:]
    # An end behind the near plane slides along its edge until it reaches the plane.
    slide = np.maximum(_NEAREST - depth, 0) / np.maximum(rise, 1e-9)
    ends = ends + np.minimum(slide, 1) * (others - ends)
    pixels, seen = ends[..., :2] / np.maximum(ends[..., 2:], _NEAREST), slide <= 1
    low = np.where(seen, pixels, np.inf).min(axis=(1, 2))
    high = np.where(seen, pixels, -np.inf).max(axis=(1, 2))
    return np.nan_to_num(np.hstack([low, high]), posinf=0, neginf=0)


def hidden_share(frames: Ints, boxes: Floats, boxes2d: Floats) -> Floats:
    """How much of each box lies behind another on its frame. `boxes2d` are their `xyxy`."""
    blocked = np.zeros((len(boxes), len(_SPOTS)), bool)
    distances = np.hypot(*boxes[:, GROUND].T)
    for a, b in pairs_in_frame(frames, frames):
        cross = (boxes2d[a, 0] < boxes2d[b, 2]) & (boxes2d[b, 0] < boxes2d[a, 2])
        behind = cross & (distances[a] > distances[b])
        far, near = a[behind], b[behind]
        pair, spot = np.nonzero(_blocks(boxes[near], boxes[far]))
        blocked[far[pair], spot] = True
    return np.asarray(blocked.mean(axis=1))


def _blocks(near: Floats, far: Floats) -> Bools:
    """Whether the line from the camera to each spot of `far` passes through `near`. (N, spots)."""
    spots = _SPOTS * far[:, None, SIZE]
    ground = turned(spots[..., [LENGTH, WIDTH]], far[:, None, HEADING]) + far[:, None, GROUND]
    up = spots[..., HEIGHT] + (far[:, HEIGHT] / 2 - far[:, Y])[:, None]
    rays = np.dstack([up, turned(ground, -near[:, None, HEADING])[..., ::-1]])
    centre = np.column_stack(
        [near[:, HEIGHT] / 2 - near[:, Y], turned(near[:, GROUND], -near[:, HEADING])[:, ::-1]]
    )
    rays[rays == 0] = 1e-9
    cuts = [(centre + side * near[:, SIZE] / 2)[:, None] / rays for side in (-1, 1)]
    enters, leaves = np.minimum(*cuts).max(axis=2), np.maximum(*cuts).min(axis=2)
    return np.asarray((enters < leaves) & (enters > 0) & (enters < 1))
