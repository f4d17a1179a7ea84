"""Greedy one-to-one matching, and the measures of overlap that it can be given."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl

from labelwright.core.arrays import Bools, Floats, Ints
from labelwright.core.boxes import corners, paired_inside
from labelwright.methods.lidar.geometry import ground_squares, paired_iou3d, solids
from labelwright.methods.masks import overlap as shaped
from labelwright.methods.overlaps import Pairs, close_pairs

Groups = tuple[Ints, Ints]
"""The group, such as the image, of each shape of two sets. Only shapes of one group are paired."""
# A turn costs about as much as planning the turns of this many pairs.
_PAIRS_A_TURN = 50
_IN_DONT_CARE = 0.5


def greedy(first: Ints, second: Ints) -> Bools:
    """The pairs that are taken, in the order given, when each row of either side is used once."""
    return greedy_levels(first, second, np.ones((len(first), 1), bool))[:, 0]


def greedy_levels(first: Ints, second: Ints, eligible: Bools, groups: Ints | None = None) -> Bools:
    """Greedy matches at several levels, each among its eligible pairs. -> (pairs, levels).

    Pairs of different `groups` share no row. Giving those, in order, saves planning the turns.
    """
    taken = np.zeros_like(eligible)
    ours, theirs = (
        np.zeros((side.max(initial=0) + 1, eligible.shape[1]), bool) for side in (first, second)
    )
    turn = _turns(first, second, groups)
    for pairs in np.split(np.argsort(turn), np.cumsum(np.bincount(turn))[:-1]):
        taken[pairs] = takes = eligible[pairs] & ~ours[first[pairs]] & ~theirs[second[pairs]]
        ours[first[pairs]] |= takes
        theirs[second[pairs]] |= takes
    return taken


def _turns(first: Ints, second: Ints, groups: Ints | None) -> Ints:
    """A turn for each pair, after those of the earlier pairs that share one of its rows."""
    turns = np.arange(len(first))
    if groups is not None:
        turns -= np.searchsorted(groups, groups)
        if turns.max(initial=0) * _PAIRS_A_TURN <= len(first):
            return turns
    # On a crowded image, most pairs have nothing to do with each other and can share a turn.
    next_first, next_second = ([0] * (int(side.max(initial=0)) + 1) for side in (first, second))
    for pair, (ours, theirs) in enumerate(zip(first.tolist(), second.tolist(), strict=True)):
        turns[pair] = turn = max(next_first[ours], next_second[theirs])
        next_first[ours] = next_second[theirs] = turn + 1
    return turns


def greedy_partners(pairs: Pairs, count: int) -> Ints:
    """The partner of each of the `count` first boxes, or -1. The closest pairs go first."""
    pairs = pairs.where(np.argsort(-pairs.iou, kind="stable"))
    pairs = pairs.where(greedy(pairs.first, pairs.second))
    partners = np.full(count, -1)
    partners[pairs.first] = pairs.second
    return partners


@dataclass(frozen=True)
class Overlap:
    """A measure of how well two shapes coincide, from 0 to 1. Scoring takes one as an argument."""

    shapes: Callable[[pl.DataFrame], Floats]
    """The shapes of a table of boxes, one a row."""
    pairs: Callable[[Floats, Floats, float, Groups], Pairs]
    """At least the pairs that reach a given overlap: by first shape, then by its preference."""
    in_regions: Callable[[Floats, Floats, Groups], Pairs]
    """The shapes that lie in ignore regions, each with the overlap up to which it is excused."""


def _best_first(pairs: Pairs) -> Pairs:
    return pairs.where(np.lexsort((-pairs.iou, pairs.first)))


def _iou_pairs(first: Floats, second: Floats, least: float, groups: Groups) -> Pairs:
    return _best_first(close_pairs(first, second, least, groups))


def _containment_pairs(first: Floats, second: Floats, least: float, groups: Groups) -> Pairs:
    ours, theirs, _ = _iou_pairs(first, second, 0, groups)
    a, b = first[ours], second[theirs]
    return Pairs(ours, theirs, np.maximum(paired_inside(a, b), paired_inside(b, a)))


def _share_inside(boxes: Floats, regions: Floats, groups: Groups) -> Pairs:
    box, region, _ = close_pairs(boxes, regions, 0, groups)
    return Pairs(box, region, paired_inside(boxes[box], regions[region]))


def _iou3d_pairs(first: Floats, second: Floats, least: float, groups: Groups) -> Pairs:
    a, b = first[:, 4:], second[:, 4:]
    ours, theirs, _ = close_pairs(ground_squares(a), ground_squares(b), 0, groups)
    return _best_first(Pairs(ours, theirs, paired_iou3d(a[ours], b[theirs])))


def _in_kitti_regions(boxes: Floats, regions: Floats, groups: Groups) -> Pairs:
    """A region with a 3D box excuses by volume; one without, any box that lies mostly in it."""
    rows = np.flatnonzero(np.isnan(regions[:, 4]))
    flat = _share_inside(boxes[:, :4], regions[rows, :4], (groups[0], groups[1][rows]))
    flat = flat.where(flat.iou > _IN_DONT_CARE)
    solid = _iou3d_pairs(boxes, regions, 0, groups)
    excuse = np.append(np.ones(len(flat.first)), solid.iou)
    region = np.append(rows[flat.second], solid.second)
    return Pairs(np.append(flat.first, solid.first), region, excuse)


def _of_shapes(shapes: Callable[[pl.DataFrame], Floats], pairs: Callable[..., Pairs]) -> Overlap:
    return Overlap(
        shapes,
        lambda first, second, _, groups: _best_first(pairs(first, second, groups, inside=False)),
        lambda first, regions, groups: pairs(first, regions, groups, inside=True),
    )


IOU = Overlap(corners, _iou_pairs, _share_inside)
"""Intersection over union of boxes."""
CONTAINMENT = Overlap(corners, _containment_pairs, _share_inside)
"""The share of the smaller box that lies in the other. Of several, the highest IoU is preferred."""
IOU_3D = Overlap(lambda t: np.hstack([corners(t), solids(t)]), _iou3d_pairs, _in_kitti_regions)
"""Intersection over union of volumes. A shape is `xyxy` and then a 3D box, or NaN for none."""
MASK_IOU = _of_shapes(shaped.mask_shapes, shaped.mask_pairs)
"""Intersection over union of masks, in pixels."""
ORIENTED_IOU = _of_shapes(shaped.oriented_shapes, shaped.oriented_pairs)
"""Intersection over union of oriented boxes."""
OVERLAPS = {
    "iou": IOU,
    "containment": CONTAINMENT,
    "iou3d": IOU_3D,
    "mask": MASK_IOU,
    "obb": ORIENTED_IOU,
}
"""Each measure by the name that `eval --match` takes."""
