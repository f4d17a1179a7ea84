"""Cover a large image with overlapping tiles, so that small objects are seen at full size."""

import math
from collections.abc import Callable
from itertools import product

import numpy as np

from labelwright.core.arrays import Bools, Floats, Ints
from labelwright.core.boxes import box_centres, box_sizes, inside

# Up to this many tile widths, the whole view already shows an image at nearly its own size.
_LARGE = 1.4
# Detectors stop a little short of the edge that cuts an object; as a share of the tile.
_EDGE_MARGIN = 0.01

MOST_TILES = 1024
"""The most tiles of one size that a search examines. At 640 px they cover 260 megapixels."""
# A grid of up to this many tiles is examined whole, as probing it would save little.
_FEW_TILES = 12
_LEVEL_RATIO = 3
# As shares of a tile's side: the largest object that needs a tile so small, and the smallest one
# that the next coarser level still shows well.
_SMALL, _EASY = 0.2, 0.1
# In log-odds from the detector's usual threshold, as small objects score low.
_FAINT = -0.7
_ENOUGH_NEW = 3

Look = Callable[[Ints], tuple[Floats, Floats]]
"""Runs a detector on a region. It gives boxes (N, 4) in the image's pixels, and their strengths
(N,), which are log-odds above the detector's usual threshold."""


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


def search_tiles(width: int, height: int, size: int, overlap: float, look: Look) -> Ints:
    """The whole image, then the tiles that its objects need, from coarse to fine. -> (N, 4).

    At each tile size a few tiles are probed, and the rest are examined if those show objects that
    no coarser view did. Probes can miss rare objects, so the finest tiles are only ever skipped
    for an image whose objects are seen to be large.
    """
    finest = plan_tiles(width, height, size, overlap, MOST_TILES)
    if len(finest) <= 1 + _FEW_TILES:
        return finest
    levels, side = [finest[1:]], int(box_sizes(finest[1:]).max())
    while len(coarser := plan_tiles(width, height, side * _LEVEL_RATIO, overlap, MOST_TILES)) > 1:
        levels, side = [coarser[1:], *levels], side * _LEVEL_RATIO

    views = finest[:1]
    for tiles in levels:
        boxes, strengths = map(np.concatenate, zip(*map(look, views), strict=True))
        sure = box_sizes(boxes[strengths >= 0]).max(axis=1)
        are_large = len(sure) > 0 and np.median(sure) >= _EASY * size
        if (tiles is levels[-1] and not are_large) or _show_more(tiles, boxes, strengths, look):
            views = np.vstack([views, tiles])
    return views


def _show_more(tiles: Ints, boxes: Floats, strengths: Floats, look: Look) -> bool:
    """Whether a few of the tiles show small objects that are not among the coarser `boxes`."""
    small = _SMALL * box_sizes(tiles).max()
    is_small = box_sizes(boxes).max(axis=1) <= small
    # Small boxes explain what a tile finds within them, but a large one may be a whole crowd.
    known = boxes[(strengths >= _FAINT) & (box_sizes(boxes).max(axis=1) <= 3 * small)]
    width, height = tiles[-1, 2:]
    evidence = 0
    for tile in _probes(tiles, box_centres(boxes[is_small]), np.exp(strengths[is_small])):
        found, strength = look(tile)
        new = (strength >= _FAINT) & (box_sizes(found).max(axis=1) <= small)
        new &= ~touches_inner_edge(found, tile, width, height)
        is_new = inside(found[new], known).max(axis=1, initial=0) < 0.5
        # One confident box is enough, or a few faint ones.
        evidence += np.where(strength[new][is_new] >= 0, _ENOUGH_NEW, 1).sum()
        if evidence >= _ENOUGH_NEW:
            return True
    return False


def _probes(tiles: Ints, hints: Floats, weights: Floats) -> Ints:
    """A few tiles: half of them where the weighted points crowd, and the rest spread evenly."""
    count = math.ceil(math.sqrt(len(tiles)) / 4)
    crowding = [weights[((hints >= t[:2]) & (hints < t[2:])).all(axis=1)].sum() for t in tiles]
    # Steps of the golden ratio never line up with the grid's rows.
    spread = ((0.5 + 0.618 * np.arange(count)) % 1 * len(tiles)).astype(int)
    likely = np.argsort(np.negative(crowding), kind="stable")
    return tiles[[*likely[~np.isin(likely, spread)][:count], *spread]]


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
