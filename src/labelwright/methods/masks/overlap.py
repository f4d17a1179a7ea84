"""The overlap of masks and of oriented boxes, as measures that scoring can be given."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from labelwright.core import masks, oriented
from labelwright.core.arrays import Floats, Ints
from labelwright.core.boxes import corners
from labelwright.methods.masks.fields import area_of, edges_of, rectangle_edges, shared_area
from labelwright.methods.overlaps import Pairs, close_pairs

_Groups = tuple[Ints, Ints]
_MASK = np.dtype([("box", np.float32, 4), ("edges", object)])


def mask_shapes(table: pl.DataFrame) -> NDArray[Any]:
    """Each row's mask, with the box around it. A row that has none stands for its rectangle."""
    shapes = np.zeros(table.height, _MASK)
    shapes["box"] = corners(table)
    for row, mask in enumerate(table["mask"]):
        if mask is None:
            shapes["edges"][row] = rectangle_edges(shapes["box"][row])
        else:
            x, y, width, height = masks.bounds(mask)
            shapes["box"][row] = x, y, x + width, y + height
            # Run lengths carry their image's size, and polygons need only enough room.
            room = max(int(x + width), 0) + 2, max(int(y + height), 0) + 2
            shapes["edges"][row] = edges_of(mask, room)
    return shapes


def mask_pairs(
    first: NDArray[Any], second: NDArray[Any], groups: _Groups, *, inside: bool
) -> Pairs:
    """The overlapping masks, with their IoU or the share of the first that is `inside`."""
    ours, theirs, _ = close_pairs(first["box"], second["box"], 0, groups)
    a, b = first["edges"][ours], second["edges"][theirs]
    shared = np.array(list(map(shared_area, a, b)), float)
    whole = np.array(list(map(area_of, a)), float)
    if not inside:
        whole += np.array(list(map(area_of, b))) - shared
    return Pairs(ours, theirs, shared / np.maximum(whole, 1))


def oriented_shapes(table: pl.DataFrame) -> Floats:
    """Each row's oriented box: its own, else its mask's, else its upright box. -> (N, 4, 2)."""
    quads = oriented.corners(table)
    for row in np.flatnonzero((table["obb"].is_null() & table["mask"].is_not_null()).to_numpy()):
        if (around := oriented.of_mask(table["mask"][int(row)])) is not None:
            quads[row] = around
    return quads


def oriented_pairs(first: Floats, second: Floats, groups: _Groups, *, inside: bool) -> Pairs:
    """The overlapping oriented boxes, with their IoU or the share of the first that is `inside`."""
    ours, theirs, _ = close_pairs(oriented.enclosing(first), oriented.enclosing(second), 0, groups)
    a, b = first[ours], second[theirs]
    fit = oriented.paired_iou(a, b)
    if inside and len(fit):
        own, other = (oriented.xywha(quads)[:, 2:4].prod(axis=1) for quads in (a, b))
        fit = fit * (own + other) / (1 + fit) / np.maximum(own, 1e-9)
    return Pairs(ours, theirs, fit)
