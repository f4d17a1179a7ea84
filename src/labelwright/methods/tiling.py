"""Cover a large image with overlapping tiles, so that small objects are seen at full size."""

import math
from itertools import product

import numpy as np

from labelwright.core.arrays import Bools, Floats, Ints
from labelwright.core.boxes import box_sizes

# Up to this many tile widths, the whole view already shows an image at nearly its own size.
_LARGE = 1.4
# Detectors stop a little short of the edge that cuts an object; as a share of the tile.
_EDGE_MARGIN = 0.01


def plan_tiles(width: int, height: int, size: int, overlap: float, most: int) -> Ints:
    """The whole image, then its tiles, as integer `xyxy`. -> (1 + tiles, 4).

    Tiles are at most `size` pixels a side and share `overlap` of that with each neighbour. Only
    where that would take more than `most` tiles do they grow.
    """
    views = [(0, 0, width, height)]
    side = float(size)
    while most > 1 and max(width, height) > _LARGE * size:
        columns, rows = _spans(width, side, overlap), _spans(height, side, overlap)
        if len(columns) * len(rows) <= most:
            views += [(x1, y1, x2, y2) for (y1, y2), (x1, x2) in product(rows, columns)]
            break
        side *= 1.05
    return np.array(views if len(views) > 2 else views[:1])


def touches_inner_edge(boxes: Floats, view: Ints, width: int, height: int) -> Bools:
    """Which boxes reach an edge of their view that is not an edge of the image. -> (N,)."""
    margin = _EDGE_MARGIN * np.tile(box_sizes(view), 2)
    gaps = (boxes - view) * np.array([1, 1, -1, -1])
    is_inner = view != np.array([0, 0, width, height])
    return np.asarray(((gaps <= margin) & is_inner).any(axis=1))


def _spans(length: int, side: float, overlap: float) -> list[tuple[int, int]]:
    shared = side * overlap
    count = max(1, math.ceil((length - shared) / (side - shared)))
    step = (length - shared) / count
    return [(round(n * step), round((n + 1) * step + shared)) for n in range(count)]
