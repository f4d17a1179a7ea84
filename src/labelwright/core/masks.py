"""Masks are held as the JSON text of a COCO `segmentation`: polygons, or run lengths."""

import json
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from pycocotools import mask as coco_mask

from labelwright.core.arrays import Bools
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
    # A run that ends at the foot of one column and starts at the head of the next is one run.
    positions, repeats = np.unique(edges, return_counts=True)
    counts = np.diff(positions[repeats == 1], prepend=0, append=width * height)
    counts = counts[:-1] if counts[-1] == 0 else counts
    packed = coco_mask.frPyObjects(
        {"size": [height, width], "counts": counts.tolist()}, height, width
    )
    return _as_text(packed)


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
