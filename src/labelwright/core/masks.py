"""Masks are held as the JSON text of a COCO `segmentation`: polygons, or run lengths."""

import json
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
    return _as_text(_packed(edges, width, height))


def spans(mask: str, width: int, height: int) -> tuple[Ints, Ints, Ints]:
    """A mask's upright runs of pixels, in order: the x of each, its top, and its bottom plus one.

    They cost the size of the outline, not of the image.
    """
    runs = _run_lengths(mask, width, height)
    return _spans_of(counts_of(runs["counts"]), runs["size"][0])


def transposed(lines: Ints, starts: Ints, stops: Ints) -> tuple[Ints, Ints, Ints]:
    """The same pixels as runs along the other axis, in order: `spans` by row, or the reverse."""
    # Where a line differs from the one before it, a run along the other axis starts or ends.
    stride = int(stops.max(initial=0)) + 1
    ends = [(lines + step) * stride + at for step in (0, 1) for at in (starts, stops)]
    changes = np.sort(np.concatenate(ends))
    change, across = _ranges(changes[::2] % stride, changes[1::2] % stride)
    along = changes[::2][change] // stride
    order = np.lexsort((along, across))
    return across[order][::2], along[order][::2], along[order][1::2]


def row_runs(mask: str, window: Sequence[int], width: int, height: int) -> Ints:
    """Run lengths along the rows of a `window` (x, y, width, height) that holds the whole mask.

    The first counts background.
    """
    left, top, across, down = window
    y, starts, stops = transposed(*spans(mask, width, height))
    edges = (y - top) * across + np.array([starts, stops]) - left
    return _counts_between(edges.ravel(), across * down)


def from_row_runs(counts: Ints, window: Sequence[int], width: int, height: int) -> str | None:
    """The reverse of `row_runs`; None for an empty mask. Runs that don't fit raise ValueError."""
    left, top, across, down = window
    if not (
        is_possible(width, height) and is_possible(across, down) and fill(counts, across * down)
    ):
        raise ValueError(f"the run lengths do not fill {across} x {down} pixels")
    x, tops, bottoms = transposed(*_spans_of(counts, across))
    return from_spans(x + left, tops + top, bottoms + top, width, height)


def is_possible(width: int, height: int) -> bool:
    """Whether run lengths can describe an image of this size. COCO's tools count in 32 bits."""
    return min(width, height) > 0 and max(width, height) <= 2**20 and width * height < 2**32


def fill(counts: Ints, pixels: int) -> bool:
    """Whether these are run lengths that cover just this many pixels."""
    return bool(((counts >= 0) & (counts <= pixels)).all() and counts.sum() == pixels)


def union(parts: Sequence[str], width: int, height: int) -> str:
    """The mask of the pixels that any of these has."""
    return _as_text(_united([_run_lengths(part, width, height) for part in parts], width, height))


def from_spans(x: Ints, tops: Ints, bottoms: Ints, width: int, height: int) -> str | None:
    """The mask of upright runs that don't overlap, cut to the image. None if it is empty."""
    tops, bottoms = tops.clip(0, height), bottoms.clip(0, height)
    inside = (x >= 0) & (x < width) & (bottoms > tops)
    edges = (x.astype(np.int64) * height + np.array([tops, bottoms]))[:, inside]
    return _as_text(_packed(edges.ravel(), int(width), int(height))) if inside.any() else None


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
    text = packed.encode() if isinstance(packed, str) else packed
    codes = np.frombuffer(text, np.uint8).astype(np.int64) - 48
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


def pixel_count(mask: str, width: int, height: int) -> float:
    """The mask's area in pixels."""
    return float(coco_mask.area(_run_lengths(mask, width, height)))


def _ranges(starts: Ints, stops: Ints) -> tuple[Ints, Ints]:
    """Every number of some ranges, after the index of the range that each is in."""
    sizes = stops - starts
    which = np.repeat(np.arange(len(sizes)), sizes)
    return which, np.arange(len(which)) + (starts - np.cumsum(sizes) + sizes)[which]


def _spans_of(counts: Ints, length: int) -> tuple[Ints, Ints, Ints]:
    """The line, start and stop of each run of pixels, in lines of this length."""
    edges = np.cumsum(counts)
    starts, ends = edges[:-1:2], edges[1::2]
    starts, ends = starts[ends > starts], ends[ends > starts]
    # A run may go on from the end of one line to the start of the next.
    run, line = _ranges(starts // length, (ends - 1) // length + 1)
    return line, (starts[run] - line * length).clip(0), (ends[run] - line * length).clip(max=length)


def _counts_between(edges: Ints, pixels: int) -> Ints:
    # A run that ends where the next starts is one run.
    positions, repeats = np.unique(edges, return_counts=True)
    counts = np.diff(positions[repeats % 2 == 1], prepend=0, append=pixels)
    return counts[:-1] if counts[-1] == 0 else counts


def _packed(edges: Ints, width: int, height: int) -> dict[str, Any]:
    """The run lengths that start and end at these places, counted down each column in turn."""
    runs = {"size": [height, width], "counts": _counts_between(edges, width * height).tolist()}
    return coco_mask.frPyObjects(runs, height, width)


def _united(parts: Sequence[dict[str, Any]], width: int, height: int) -> dict[str, Any]:
    """pycocotools' own `merge` asks for four bytes for each pixel of the image."""
    if len(parts) == 1:
        return parts[0]
    edges = [np.cumsum(counts_of(part["counts"])) for part in parts]
    starts = np.sort(np.concatenate([own[:-1:2] for own in edges]))
    ends = np.sort(np.concatenate([own[1::2] for own in edges]))
    gaps = starts[1:] > ends[:-1]
    return _packed(np.r_[starts[:1], starts[1:][gaps], ends[:-1][gaps], ends[-1:]], width, height)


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
            return _united(coco_mask.frPyObjects(polygons, height, width), width, height)
        segmentation = {"size": [height, width], "counts": [width * height]}
    if isinstance(segmentation["counts"], list):
        return coco_mask.frPyObjects(segmentation, height, width)
    return segmentation
