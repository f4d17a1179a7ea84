"""Polygons: to and from masks, and the shapes that annotation tools draw."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from labelwright.core import masks
from labelwright.core.arrays import Bools, Floats, Ints
from labelwright.formats.parsing import BadInput, number

Ring = Sequence[tuple[float, float]]
# Right, down, left and up: each is a right turn from the one before.
_STEPS = np.array([[1, 0], [0, 1], [-1, 0], [0, -1]])
# Later rings are bridged to one of this many, so that a speckled mask takes no quadratic time.
_HOSTS = 32
# Weights that give each edge a number of its own.
_MIXERS = np.sqrt([[2, 3], [5, 7]])


def ring_of(points: Iterable[Sequence[Any]]) -> Ring:
    """A polygon from pairs of numbers, which may be written as text."""
    return [(number(x), number(y)) for x, y in points]


def enclosing(ring: Ring) -> tuple[float, float, float, float]:
    """The upright box around a polygon: x1, y1, x2, y2."""
    if not ring:
        raise BadInput("the shape has no points. Remove it.")
    xs, ys = zip(*ring, strict=True)
    return min(xs), min(ys), max(xs), max(ys)


def rectangle(x1: float, y1: float, x2: float, y2: float) -> Ring:
    """An upright box as a polygon, clockwise from its top left."""
    return [(x1, y1), (x2, y1), (x2, y2), (x1, y2)]


def ellipse(x: float, y: float, across: float, down: float) -> Ring:
    """An ellipse as a polygon, from its centre and radii."""
    angles = [step * math.tau / 64 for step in range(64)]
    return [(x + across * math.cos(angle), y + down * math.sin(angle)) for angle in angles]


def rotated(ring: Ring, degrees: float, x: float, y: float) -> Ring:
    """A polygon turned clockwise, as seen on an image, about (`x`, `y`)."""
    turn = complex(math.cos(math.radians(degrees)), math.sin(math.radians(degrees)))
    points = (complex(px - x, py - y) * turn for px, py in ring)
    return [(x + point.real, y + point.imag) for point in points]


def turned_box(corners: Sequence[float], degrees: float) -> Ring:
    """A box's corners after a clockwise turn about its centre."""
    x1, y1, x2, y2 = corners
    return rotated(rectangle(x1, y1, x2, y2), degrees, (x1 + x2) / 2, (y1 + y2) / 2)


def flat(ring: Ring) -> list[float]:
    """A polygon's numbers: x and y in turn."""
    return [value for point in ring for value in point]


def as_mask(rings: Sequence[Ring]) -> str:
    """Polygons as a COCO segmentation in JSON."""
    return json.dumps(list(map(flat, rings)))


def rings_of(mask: str) -> list[Ring]:
    """A mask's polygons. Run lengths are traced, which gives a ring for each part and each hole."""
    segmentation = json.loads(mask)
    if isinstance(segmentation, list):
        return [list(zip(ring[::2], ring[1::2], strict=True)) for ring in segmentation]
    from skimage.measure import approximate_polygon

    rings: list[Ring] = []
    for corners, middles in _outlines(mask, *segmentation["size"][::-1]):
        # The middles of a speck's sides would cut off half of it.
        points = corners
        if len(corners) > 8:
            bends = middles[
                (np.roll(middles, 1, 0) + np.roll(middles, -1, 0) != 2 * middles).any(1)
            ]
            simpler = approximate_polygon(np.vstack([bends, bends[:1]]), 0.34)[:-1]
            points = simpler if len(simpler) > 2 else corners
        rings.append([(x, y) for x, y in points.tolist()])
    return rings


def _outlines(mask: str, width: int, height: int) -> Iterator[tuple[Floats, Floats]]:
    """For each outline, the start and the middle of each pixel's side that lies on it."""
    x, tops, bottoms = masks.spans(mask, width, height)
    y, lefts, rights = masks.transposed(x, tops, bottoms)
    sides = [(x, tops), (rights, y), (x + 1, bottoms), (lefts, y + 1)]
    starts = np.hstack(sides).T
    ways = np.repeat(np.arange(4), [len(side[0]) for side in sides])
    place = np.array([4 * (height + 1), 4])
    keys = starts @ place + ways
    order = keys.argsort()
    following = np.zeros(len(keys), int)
    # Where two pixels meet at a corner, the right turn wins and keeps them apart.
    for turn in (-1, 0, 1):
        wanted = (starts + _STEPS[ways]) @ place + (ways + turn) % 4
        found = order[np.searchsorted(keys[order], wanted).clip(max=len(keys) - 1)]
        following = np.where(keys[found] == wanted, found, following)
    ahead = dict(enumerate(following.tolist()))
    for side in range(len(keys)):
        ring = []
        while side in ahead:
            ring.append(side)
            side = ahead.pop(side)
        if ring:
            yield starts[ring].astype(float), starts[ring] + _STEPS[ways[ring]] / 2


def joined(rings: Sequence[Ring]) -> Ring:
    """One ring through all parts and holes, linked at their nearest by bridges of no width."""
    if len(rings) == 1:
        return rings[0]
    from scipy.spatial import KDTree

    rings = sorted(rings, key=lambda ring: -np.ptp(ring, axis=0).prod())
    owners = [(host, at) for host, ring in enumerate(rings[:_HOSTS]) for at in range(len(ring))]
    bridges = defaultdict(list)
    for index, ring in enumerate(rings[1:], 1):
        if index <= _HOSTS:
            hosts = KDTree(np.vstack(rings[:index]))
        gaps, nearest = map(np.asarray, hosts.query(ring))
        bridges[owners[nearest[gaps.argmin()]]].append((index, int(gaps.argmin())))

    def walk(index: int, start: int) -> Iterator[tuple[float, float]]:
        ring = rings[index]
        for at in (*range(start, len(ring)), *range(start)):
            yield ring[at]
            for other, entry in bridges.get((index, at), ()):
                yield from (*walk(other, entry), rings[other][entry], ring[at])

    return list(walk(0, 0))


def crossing(points: Floats, sizes: Ints) -> Bools:
    """Which polygons cross themselves. `points` (P, 2) holds them in turn, `sizes` points each.

    Edges that only touch don't cross, and nor does a bridge: an edge that is also walked back.
    """
    ring, stops = np.repeat(np.arange(len(sizes)), sizes), np.cumsum(sizes)
    following = np.arange(1, len(points) + 1)
    following[stops - 1] = stops - sizes
    left, right = np.sort([points[:, 0], points[following, 0]], axis=0)
    order = np.lexsort((left, ring))
    starts, ends, left, right = points[order], points[following[order]], left[order], right[order]
    forth, back = (
        ring + (a * _MIXERS[0] + b * _MIXERS[1]).sum(1) for a, b in ((starts, ends), (ends, starts))
    )
    found, first = np.zeros(len(sizes), bool), np.arange(len(points))
    is_side = ~np.isin(forth, back)
    # Each edge meets those that begin within its reach. Only a comb has more of them than this.
    for gap in range(1, 512):
        first = first[first + gap < stops[ring[first]]]
        first = first[(left[first + gap] <= right[first]) & ~found[ring[first]]]
        if not len(first):
            break
        a, b, c, d = starts[first], ends[first], starts[first + gap], ends[first + gap]
        crosses = _parts(a, b, c, d) & _parts(c, d, a, b) & is_side[first] & is_side[first + gap]
        found[ring[first[crosses]]] = True
    return found


def _parts(start: Floats, end: Floats, one: Floats, other: Floats) -> Bools:
    """Whether the line through two points has the other two clearly on opposite sides."""
    x, y = (end - start).T
    first, second = (
        x * (p[:, 1] - start[:, 1]) - y * (p[:, 0] - start[:, 0]) for p in (one, other)
    )
    is_clear = np.minimum(np.abs(first), np.abs(second)) > 1e-4 * (x * x + y * y)
    return np.asarray((first * second < 0) & is_clear)
