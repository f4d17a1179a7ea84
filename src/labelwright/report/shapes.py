"""A box's mask, oriented box and keypoints as SVG paths, in no more detail than a report shows."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from labelwright.core import keypoints
from labelwright.core.arrays import Floats
from labelwright.formats.polygons import rings_of

# An image is shown at most about this many pixels wide.
_SHOWN_SIDE = 720


def shapes_of(box: Mapping[str, Any], side: int) -> dict[str, str]:
    """The paths `mask`, `corners` and `keypoints`, each empty if absent, and the mask's `maker`.

    `side` is the longer side of the box's image.
    """
    step = side / _SHOWN_SIDE
    rings = rings_of(box["mask"]) if box.get("mask") else ()
    points = keypoints.decode(box.get("keypoints")).values()
    return {
        "mask": "".join(_closed(_thinned(np.array(r), step)) for r in rings if len(r) > 2),
        "corners": _closed(np.reshape(box["obb"], (4, 2))) if box.get("obb") else "",
        "keypoints": "".join(f"M{x:.0f} {y:.0f}h0" for x, y, _ in points),
        "maker": "A person" if box["human"] and not box.get("mask_by") else "A machine",
    }


def _thinned(ring: Floats, step: float) -> Floats:
    """The ring with one point for each stretch of a few steps along it."""
    along = np.linalg.norm(np.diff(ring, axis=0, prepend=ring[:1]), axis=1).cumsum()
    stretch = min(3 * step, along[-1] / 12) or 1
    return np.asarray(ring[np.unique(along // stretch, return_index=True)[1]])


def _closed(ring: Floats) -> str:
    return f"M{' '.join(f'{value:g}' for value in ring.round(1).ravel().tolist())}Z"
