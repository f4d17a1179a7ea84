"""Which 3D boxes the camera can see past the others."""

from itertools import product

import numpy as np

from labelwright.core.arrays import Bools, Floats, Ints
from labelwright.methods.lidar.geometry import (
    GROUND,
    HEADING,
    HEIGHT,
    LENGTH,
    SIZE,
    WIDTH,
    Y,
    turned,
)
from labelwright.methods.tracking.runs import pairs_in_frame

# Points spread through a box, in shares of its height, width and length from its centre.
_SPOTS = np.array(list(product((-0.3, 0.1, 0.45), (-0.4, 0.4), (-0.45, 0.0, 0.45))))


def hidden_share(frames: Ints, boxes: Floats, outlines: Floats) -> Floats:
    """How much of each box lies behind another on its frame. `outlines` are their `xyxy`."""
    blocked = np.zeros((len(boxes), len(_SPOTS)), bool)
    distances = np.hypot(*boxes[:, GROUND].T)
    for a, b in pairs_in_frame(frames, frames):
        cross = (outlines[a, 0] < outlines[b, 2]) & (outlines[b, 0] < outlines[a, 2])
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
