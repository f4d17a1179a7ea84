"""Masks are held as the JSON text of a COCO `segmentation`: polygons, or run lengths."""

import json
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from pycocotools import mask as coco_mask

from labelwright.core.arrays import Bools, Floats, Ints
from labelwright.core.errors import LabelwrightError


def encode(patch: Bools, left: int, top: int, width: int, height: int) -> str:
    """The mask that is `patch` at (`left`, `top`) and empty elsewhere in the image.

    It costs the size of the patch, not of the image. Any part outside the image is cut off.
    """
    width, height = int(width), int(height)  # JSON refuses NumPy's integers.
    patch = patch[max(-top, 0) : max(height - top, 0), max(-left, 0) : max(width - left, 0)]
    steps = np.diff(np.pad(patch.T.astype(np.int8), ((0, 0), (1, 1))), axis=1)
    columns, rows = np.nonzero(steps)
    edges = (columns.astype(np.int64) + max(left, 0)) * height + rows + max(top, 0)
    return _from_edges(edges, width, height)


def spans(mask: str, width: int, height: int) -> tuple[Ints, Ints, Ints]:
    """A mask's upright runs of pixels, in order: the x of each, its top, and its bottom plus one.

    They cost the size of the outline, not of the image.
    """
    runs = _run_lengths(mask, width, height)
    height = runs["size"][0]
    edges = np.cumsum(counts_of(runs["counts"]))
    starts, ends = edges[:-1:2], edges[1::2]
    starts, ends = starts[ends > starts], ends[ends > starts]
    # A run may go on from the foot of one column to the head of the next.
    run, x = _ranges(starts // height, (ends - 1) // height + 1)
    return x, (starts[run] - x * height).clip(0), (ends[run] - x * height).clip(max=height)


def from_spans(x: Ints, tops: Ints, bottoms: Ints, width: int, height: int) -> str | None:
    """The mask of upright runs that don't overlap, cut to the image. None if it is empty."""
    tops, bottoms = tops.clip(0, height), bottoms.clip(0, height)
    inside = (x >= 0) & (x < width) & (bottoms > tops)
    edges = (x.astype(np.int64) * height + np.array([tops, bottoms]))[:, inside]
    return _from_edges(edges.ravel(), int(width), int(height)) if inside.any() else None


def patch_of(mask: str, width: int, height: int) -> tuple[Bools, int, int]:
    """The pixels in the box around a mask, with its left and top. The reverse of `encode`."""
    x, tops, bottoms = spans(mask, width, height)
    if not len(x):
        return np.zeros((0, 0), bool), 0, 0
    left, top = int(x[0]), int(tops.min())
    steps = np.zeros((bottoms.max() - top + 1, x[-1] - left + 1), np.int8)
    steps[tops - top, x - left] += 1
    steps[bottoms - top, x - left] -= 1
    return np.cumsum(steps, axis=0, out=steps)[:-1].view(bool), left, top


def counts_of(packed: str | bytes) -> Ints:
    """The run lengths in COCO's compressed text: five bits a character, each a change of length."""
    codes = np.frombuffer(packed.encode() if isinstance(packed, str) else packed, np.uint8)
    codes = codes.astype(np.int64) - 48
    ends = np.flatnonzero((codes & 32) == 0)
    sizes = np.diff(ends, prepend=-1)
    is_valid = len(codes) and codes.min() >= 0 and codes.max() < 64 and codes[-1] < 32
    if not is_valid or sizes.max() > 8:
        raise ValueError("not COCO's run lengths")
    _, places = _ranges(0 * sizes, sizes)
    counts = np.add.reduceat((codes & 31) << 5 * places, ends - sizes + 1)
    counts -= ((codes[ends] & 16) > 0) << 5 * sizes
    for first in (1, 2):
        np.cumsum(counts[first::2], out=counts[first::2])
    return np.asarray(counts)


def extreme_points(mask: str) -> Floats:
    """Points that have the same convex hull as the mask. -> (P, 2)."""
    segmentation = json.loads(mask)
    if isinstance(segmentation, list):
        return np.concatenate([[], *segmentation]).reshape(-1, 2)
    x, tops, bottoms = spans(mask, *segmentation["size"][::-1])
    sides = [(x + step, y) for step in (0, 1) for y in (tops, bottoms)]
    return np.hstack(sides).T.astype(np.float64)


def mapped(points: Floats, old: Sequence[float], new: Sequence[float]) -> Floats:
    """Points after the shift and stretch that takes the `xyxy` box `old` to `new`. -> (..., 2)."""
    before, after = np.subtract(old[2:], old[:2]), np.subtract(new[2:], new[:2])
    factors = np.divide(after, before, out=np.ones(2), where=before > 0)
    return np.asarray((points - np.array(old[:2])) * factors + np.array(new[:2]))


def moved(mask: str, old: Sequence[float], new: Sequence[float]) -> str | None:
    """The mask, shifted and stretched as its box was from `old` to `new`.

    None only if no pixel of it is left in the image.
    """
    segmentation = json.loads(mask)
    if isinstance(segmentation, list):
        rings = (mapped(np.reshape(ring, (-1, 2)), old, new) for ring in segmentation)
        return json.dumps([ring.round(3).ravel().tolist() for ring in rings])
    height, width = segmentation["size"]
    x, tops, bottoms = spans(mask, width, height)
    starts, ends = (
        np.floor(mapped(np.column_stack(corner).astype(float), old, new) + 0.5).astype(np.int64)
        for corner in ((x, tops), (x + 1, bottoms))
    )
    run, columns = _ranges(starts[:, 0].clip(0, width), ends[:, 0].clip(0, width))
    return from_spans(columns, starts[run, 1], ends[run, 1], width, height)


def decode(mask: str, width: int, height: int) -> Bools:
    """The mask's pixels. -> (height, width)."""
    runs = _run_lengths(mask, width, height)
    if list(runs["size"]) != [height, width]:
        raise LabelwrightError(
            f"A mask is {runs['size'][1]}x{runs['size'][0]} but its image is {width}x{height}. "
            "Use the images that the labels were made on."
        )
    return coco_mask.decode(runs).astype(bool)


def bounds(mask: str) -> list[float]:
    """The box around a mask, as x, y, width and height."""
    segmentation = json.loads(mask)
    if isinstance(segmentation, dict):
        height, width = segmentation["size"]
        return list(map(float, coco_mask.toBbox(_run_lengths(mask, width, height))))
    points = np.concatenate(segmentation).reshape(-1, 2)
    return list(map(float, (*points.min(0), *np.ptp(points, axis=0))))


def within(mask: str, box: Sequence[float]) -> str | None:
    """The part of a run-length mask on the pixels that an `xyxy` box touches; None if it has none.

    It costs the size of the outline, not of the image.
    """
    height, width = json.loads(mask)["size"]
    x1, y1, x2, y2 = *map(math.floor, box[:2]), *map(math.ceil, box[2:])
    rectangle = json.dumps([[x1, y1, x2, y1, x2, y2, x1, y2]])
    both = [_run_lengths(one, width, height) for one in (mask, rectangle)]
    shared = coco_mask.merge(both, intersect=True)
    return _as_text(shared) if coco_mask.area(shared) else None


def pixel_count(mask: str, width: int, height: int) -> float:
    """The mask's area in pixels."""
    return float(coco_mask.area(_run_lengths(mask, width, height)))


def _ranges(starts: Ints, stops: Ints) -> tuple[Ints, Ints]:
    """Every number of some ranges, after the index of the range that each is in."""
    sizes = stops - starts
    which = np.repeat(np.arange(len(sizes)), sizes)
    return which, np.arange(len(which)) + (starts - np.cumsum(sizes) + sizes)[which]


def _from_edges(edges: Ints, width: int, height: int) -> str:
    """The mask whose runs start and end at these places, counted down each column in turn."""
    # A run that ends where the next starts is one run.
    positions, repeats = np.unique(edges, return_counts=True)
    counts = np.diff(positions[repeats % 2 == 1], prepend=0, append=width * height)
    counts = counts[:-1] if counts[-1] == 0 else counts
    runs = {"size": [height, width], "counts": counts.tolist()}
    return _as_text(coco_mask.frPyObjects(runs, height, width))


def _as_text(packed: dict[str, Any]) -> str:
    return json.dumps({"size": list(map(int, packed["size"])), "counts": packed["counts"].decode()})


def _run_lengths(mask: str, width: int, height: int) -> dict[str, Any]:
    segmentation = json.loads(mask)
    if isinstance(segmentation, list):
        # Fewer than three points enclose nothing, and pycocotools would take two for a box.
        if polygons := [points for points in segmentation if len(points) >= 6]:
            # It also walks each edge pixel by pixel, however far outside the image that goes.
            reach = 2 * max(width, height)
            polygons = [np.clip(np.nan_to_num(ring), -reach, reach).tolist() for ring in polygons]
            return coco_mask.merge(coco_mask.frPyObjects(polygons, height, width))
        segmentation = {"size": [height, width], "counts": [width * height]}
    if isinstance(segmentation["counts"], list):
        return coco_mask.frPyObjects(segmentation, height, width)
    return segmentation
