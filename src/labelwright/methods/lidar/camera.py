"""Project 3D boxes into the image."""

import numpy as np

from labelwright.core.arrays import Floats
from labelwright.methods.lidar.geometry import vertices

_NEAREST = 0.1
"""Metres. Anything closer to the lens is cut away, as it would project to infinity or behind."""
_EDGES = np.array(
    [(at, at // 4 * 4 + (at + 1) % 4) for at in range(8)] + [(at, at + 4) for at in range(4)]
)
_BOXES_AT_ONCE = 50_000


def project(boxes: Floats, projection: Floats) -> Floats:
    """The `xyxy` round each box, not cut to the image; zeros behind the camera. -> (N, 4)."""
    parts = np.array_split(boxes, 1 + len(boxes) // _BOXES_AT_ONCE)
    return np.concatenate([_project(part, projection) for part in parts])


def in_image(outlines: Floats, width: float, height: float) -> tuple[Floats, Floats]:
    """Outlines cut to the image's last pixel as KITTI's are, and the share of each left."""
    cut = np.clip(outlines, 0, np.array([width, height, width, height]) - 1)
    whole, left = ((b[:, 2:] - b[:, :2]).prod(axis=1) for b in (outlines, cut))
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
