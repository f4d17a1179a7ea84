"""Logits on a coarse grid over a window of an image, and the masks that they stand for.

No function here makes an array of the image's size.
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from labelwright.core import masks
from labelwright.core.arrays import Bools, Floats, Ints

Size = tuple[int, int]
"""A width and a height."""
# Logits are stored in steps of this, up to a size beyond which they only mean "sure".
_STEP, _SURE = 1 / 8, 12
# An island or a hole smaller than this share of the largest part is noise.
_SPECK = 0.02
_SAMPLES_A_CELL = 3


@dataclass(frozen=True)
class Readings:
    """The objects that a segmenter thinks one prompt may mean, such as a part and the whole."""

    logits: Floats
    """(readings, rows, columns), positive inside the object."""
    window: Floats
    """The part of the image that they cover, as `xyxy`."""
    qualities: Floats
    """(readings,) the segmenter's own estimate of each one's IoU with the object."""

    def to_bytes(self) -> bytes:
        """The readings, rounded and compressed."""
        head = np.hstack([self.logits.shape, self.window, self.qualities]).astype("<f4")
        steps = np.rint(self.logits.clip(-_SURE, _SURE) / _STEP).astype(np.int8)
        return zlib.compress(head.tobytes() + steps.tobytes())

    @classmethod
    def from_bytes(cls, packed: bytes) -> "Readings":
        """The readings that `to_bytes` gave this for."""
        content = zlib.decompress(packed)
        shape = np.frombuffer(content, "<f4", 3).astype(int)
        head = np.frombuffer(content, "<f4", 7 + int(shape[0]))
        steps = np.frombuffer(content, np.int8, offset=head.nbytes).reshape(shape)
        return cls(steps * np.float32(_STEP), head[3:7].astype(float), head[7:])

    def cells_in(self, box: Floats) -> Floats:
        """How many of its cells a box spans, across and down."""
        cell = (self.window[2:] - self.window[:2]) / self.logits.shape[:0:-1]
        return np.asarray((box[2:] - box[:2]) / cell)


def centres(box: Floats, size: Size) -> tuple[Floats, Floats]:
    """The x of each column and the y of each row of a grid over an `xyxy` box."""
    xs, ys = (
        box[axis] + (np.arange(count) + 0.5) * (box[axis + 2] - box[axis]) / count
        for axis, count in enumerate(size)
    )
    return xs, ys


def sampled(field: Floats, window: Floats, xs: Floats, ys: Floats) -> Floats:
    """A field over `window`, interpolated at these rows and columns. -> (..., ys, xs)."""
    return _along(_along(field, -2, ys, window[1::2]), -1, xs, window[::2])


def _along(field: Floats, axis: int, places: Floats, ends: Floats) -> Floats:
    count = field.shape[axis]
    at = ((places - ends[0]) / (ends[1] - ends[0]) * count - 0.5).clip(0, count - 1)
    low = at.astype(int)
    share = (at - low).astype(np.float32).reshape(-1, *[1] * (-1 - axis))
    first, second = field.take(low, axis), field.take(np.minimum(low + 1, count - 1), axis)
    return np.asarray(first + share * (second - first))


def to_mask(field: Floats, window: Floats, size: Size) -> str | None:
    """The mask of the pixels where a field over `window` is positive; None if there are none."""
    left, top, right, bottom = np.floor(window + 0.5).astype(int).tolist()
    xs = np.arange(left, max(right, left + 1))
    columns = np.ascontiguousarray(_along(field, -1, xs + 0.5, window[::2]).T)
    column, row = np.nonzero(np.diff(columns > 0, axis=1, prepend=False, append=False))
    # Each edge lies where the logits cross zero between two rows.
    above, below = (columns[column, (row + step).clip(0, len(field) - 1)] for step in (-1, 0))
    crossing = row - 0.5 + above / np.where(above == below, 1, above - below)
    ys = np.floor(window[1] + crossing * (window[3] - window[1]) / len(field) + 0.5).astype(int)
    ys = np.where(row == 0, top, np.where(row == len(field), max(bottom, top + 1), ys))
    return masks.from_spans(xs[column[::2]], ys[::2], ys[1::2], *size)


def coverage(mask: str, size: Size, window: Floats, grid: Size) -> Floats:
    """The share of each cell of a grid over `window` that a mask covers. -> (rows, columns)."""
    xs, ys = centres(window, (grid[0] * _SAMPLES_A_CELL, grid[1] * _SAMPLES_A_CELL))
    places = _places(np.floor(xs).astype(int)[None], np.floor(ys).astype(int)[:, None])
    inside = _holds(edges_of(mask, size), places)
    by_cell = inside.reshape(grid[1], _SAMPLES_A_CELL, grid[0], _SAMPLES_A_CELL)
    return np.asarray(by_cell.mean(axis=(1, 3), dtype=np.float32))


def tidied(field: Floats, *, filled: bool = False) -> Floats:
    """A field without specks and pinholes or, if `filled`, without any hole."""
    from scipy import ndimage

    parts, count = ndimage.label(field > 0, np.ones((3, 3)))
    if not count:
        return field
    sizes = np.bincount(parts.ravel())
    least = _SPECK * sizes[1:].max()
    field = np.where((parts > 0) & (sizes < least)[parts], -field, field)
    gaps = ndimage.label(np.pad(field <= 0, 1, constant_values=True))[0]
    is_hole = np.bincount(gaps.ravel()) < (np.inf if filled else least)
    is_hole[[0, gaps[0, 0]]] = False
    return np.where(is_hole[gaps[1:-1, 1:-1]], 1 - field, field)


def extent_of(inside: Bools) -> Floats:
    """The `xyxy` box around a grid's true cells, in fractions of the grid. Zeros for none."""
    if not inside.any():
        return np.zeros(4)
    xs, ys = np.flatnonzero(inside.any(axis=0)), np.flatnonzero(inside.any(axis=1))
    return np.array([xs[0], ys[0], xs[-1] + 1, ys[-1] + 1]) / np.tile(inside.shape[::-1], 2)


# Pixels are numbered down each column in turn, with room for any image's height.
_COLUMN = 2**24


def _places(x: Ints, y: Ints) -> Ints:
    return np.asarray(x.astype(np.int64) * _COLUMN + y)


def _holds(edges: Ints, places: Ints) -> Bools:
    return np.asarray(np.searchsorted(edges, places, "right") % 2 == 1)


def edges_of(mask: str, size: Size) -> Ints:
    """The numbers of the pixels at which a mask starts and stops in turn, in rising order."""
    x, tops, bottoms = masks.spans(mask, *size)
    return np.column_stack([_places(x, tops), _places(x, bottoms)]).ravel()


def rectangle_edges(box: Floats) -> Ints:
    """The `edges_of` the mask that fills an `xyxy` box."""
    left, top, right, bottom = np.rint(box).clip(0).astype(int)
    return _places(np.arange(left, right)[:, None], np.array([top, bottom])).ravel()


def area_of(edges: Ints) -> int:
    """The number of pixels between the `edges_of` a mask."""
    return int((edges[1::2] - edges[::2]).sum())


def shared_area(first: Ints, second: Ints) -> int:
    """The number of pixels that two masks share, given the `edges_of` each."""
    places = np.sort(np.concatenate([first, second]), kind="stable")
    return int(np.diff(places)[(_holds(first, places) & _holds(second, places))[:-1]].sum())


def spliced(old: str, new: str | None, region: str | None, size: Size) -> str | None:
    """The mask that is `new` in a region and `old` elsewhere. None stands for an empty mask."""
    each: Sequence[Ints] = [
        edges_of(one, size) if one else np.zeros(0, np.int64) for one in (old, new, region)
    ]
    places = np.unique(np.concatenate(each))
    in_old, in_new, in_region = (_holds(edges, places) for edges in each)
    edges = places[np.diff(np.where(in_region, in_new, in_old), prepend=False)]
    return masks.from_spans(
        edges[::2] // _COLUMN, edges[::2] % _COLUMN, edges[1::2] % _COLUMN, *size
    )
