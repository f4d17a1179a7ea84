"""Ultralytics' ONNX exports: boxes, masks, oriented boxes and poses, from YOLO and RT-DETR.

Images are prepared and boxes suppressed as Ultralytics' own predictor does it by default.
"""

import math
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from labelwright.core import keypoints, oriented
from labelwright.core.arrays import Floats, Ints
from labelwright.core.boxes import clip, from_centres
from labelwright.methods.overlaps import find_overlaps, suppress
from labelwright.sources.checkpoint import Checkpoint
from labelwright.sources.own.found import Found, likeliest, mask_within, neighbours, positive
from labelwright.sources.own.onnx_file import OnnxFile
from labelwright.sources.protocol import Runtime

Layout = Literal["cells", "cells with objectness", "final", "queries"]
"""What the first output holds.

cells: a column for each cell, with its centre, size and class scores, then its extra values.
cells with objectness: YOLOv5's row for each cell, with an objectness before the class scores.
final: a row for each object, from `nms=True` or an end-to-end head: corners, score, class, extras.
queries: RT-DETR's rows, with centres and sizes in fractions of the image.
"""
_TASKS = ("detect", "segment", "obb", "pose")
_GREY = 114
_SAME_OBJECT_IOU = 0.7
_MOST_CELLS = 10_000
_VISIBLE = 0.5


class YoloFile(OnnxFile):
    """An ONNX file that Ultralytics exported, with the class names in its metadata."""

    family, threshold = "ultralytics", 0.25
    most_boxes: int | None = 300

    def __init__(self, checkpoint: Checkpoint, runtime: Runtime) -> None:
        super().__init__(checkpoint, runtime)
        signature = self.signature
        self.names = self.numbered(signature.value("names"), "Export it again with Ultralytics.")
        self._task = signature.metadata.get(
            "task", ("detect", "segment")[len(signature.outputs) > 1]
        )
        if self._task not in _TASKS:
            raise self.refusal(f"its task is {self._task}, which gives no boxes")
        shapes = [port.shape for port in signature.outputs.values()]
        if (
            len(signature.inputs) != 1
            or list(map(len, shapes)) != [3, 4][: 1 + (self._task == "segment")]
        ):
            raise self.refusal(f"those are not the inputs and outputs of the task {self._task}")
        (self._input,) = signature.inputs
        self._channels, height, width = self.image_input(self._input)
        self._stride = 1 if height and width else self._numbers("stride", 1)[0]
        self._is_fixed = bool(height and width)
        self._size = np.array(
            [width, height] if self._is_fixed else self._numbers("imgsz", 2)[::-1]
        )
        self._extras: int | None = 1 if self._task == "obb" else 0
        if self._task == "pose":
            self._extras = math.prod(self._numbers("kpt_shape", 2))
        elif self._task == "segment":
            self._extras = shapes[1][1]
        if self._extras is not None and shapes[0][1] and shapes[0][2]:
            self._layout(shapes[0][1], shapes[0][2], self._extras)

    def find(self, image: Image.Image, least: float, most: int | None) -> Found:
        """The objects in an RGB image, each with its mask, oriented box or keypoints."""
        pixels, corner, scale = self._prepared(image)
        table, *rest = self.run_one({self._input: pixels}).values()
        layout = self._layout(
            len(table), table.shape[1], len(rest[0]) if rest else self._extras or 0
        )
        size = np.array(pixels.shape[:0:-1])
        shapes, scores, labels, extras = self._columns(table, layout, size)
        rows = likeliest(scores * np.isfinite(shapes).all(axis=1), least, _MOST_CELLS)
        if layout.startswith("cells"):
            rows = rows[self._distinct(shapes[rows], scores[rows], labels[rows], extras[rows])]
        rows = rows[:most]
        if rest:
            grids = np.tensordot(extras[rows], rest[0], 1)
            has_mask = [_shows(*one, size) for one in zip(grids, shapes[rows], strict=True)]
            rows, grids = rows[np.array(has_mask, bool)], grids[np.array(has_mask, bool)]
        shapes, extras, labels = shapes[rows], extras[rows], labels[rows]

        columns: dict[str, list[Any]] = {}
        if self._task == "obb":
            quads = _quads((shapes - [*corner, 0, 0]) / np.tile(scale, 2), extras)
            boxes, columns["obb"] = oriented.enclosing(quads), quads.reshape(-1, 8).tolist()
        else:
            boxes = (shapes - np.tile(corner, 2)) / np.tile(scale, 2)
        boxes = clip(boxes, *image.size).astype(np.float32)
        if rest:
            covers = np.concatenate([-corner, size - corner]) / np.tile(scale, 2)
            pairs = zip(grids, boxes, strict=True)
            columns["mask"] = [mask_within(grid, covers, box, image.size) for grid, box in pairs]
        elif self._task == "pose":
            poses = zip(extras, labels.tolist(), strict=True)
            columns["keypoints"] = [self._keypoints(*one, corner, scale) for one in poses]
        return Found.labelled(boxes, scores[rows], labels, self.names, columns)

    @property
    def _is_rt_detr(self) -> bool:
        """Early exports don't name their head, and only RT-DETR's samples from a grid."""
        head = self.signature.metadata.get("head")
        return head == "RTDETRDecoder" if head else "GridSample" in self.signature.operators

    def _numbers(self, key: str, count: int) -> list[int]:
        value = self.signature.value(key)
        numbers = list(value) if isinstance(value, list | tuple) else [value] * count
        if len(numbers) != count or not all(isinstance(n, int) and 0 < n < 2**14 for n in numbers):
            raise self.refusal(f"its metadata has no usable {key}")
        return numbers

    def _layout(self, rows: int, columns: int, extras: int) -> Layout:
        """Tell the layout from the metadata and from the first output's shape, which must agree."""
        signature, classes, options = self.signature, len(self.names), self.signature.value("args")
        has_nms = isinstance(options, dict) and options.get("nms")
        fits: dict[Layout, bool]
        if self._is_rt_detr:
            fits = {"queries": columns in (6, 4 + classes)}
        elif has_nms or signature.value("end2end"):
            fits = {"final": columns == 6 + extras}
        else:
            # YOLOv5 names no task, and early end-to-end exports don't say that they are.
            has_task = "task" in signature.metadata
            selects = bool(signature.operators & {"TopK", "NonMaxSuppression"})
            is_v5 = not (has_task or selects) and "stride" in signature.metadata
            fits = {
                "cells": rows == 4 + classes + extras,
                "cells with objectness": is_v5 and columns == 5 + classes + extras,
                "final": has_task and "end2end" not in signature.metadata and columns == 6 + extras,
            }
        if sum(fits.values()) != 1:
            raise self.refusal(
                f"{rows} by {columns} values do not fit one layout of the {classes} classes "
                "that it names"
            )
        return max(fits, key=fits.__getitem__)

    def _prepared(self, image: Image.Image) -> tuple[Floats, Floats, Floats]:
        """The input (C, H, W), with the corner at which the image starts in it and its scale."""
        size, ratio = self._size, (self._size / image.size).min()
        inner = size if self._is_rt_detr else np.rint(ratio * np.array(image.size)).clip(min=1)
        inner = inner.astype(int)
        spare = size - inner if self._is_fixed else (size - inner) % self._stride
        before, after = spare // 2, spare - spare // 2
        levels = np.atleast_3d(np.asarray(image if self._channels == 3 else image.convert("L")))
        margins = (before[1], after[1]), (before[0], after[0]), (0, 0)
        padded = np.pad(linear_resize(levels, *inner), margins, constant_values=_GREY)
        return padded.transpose(2, 0, 1) / np.float32(255), before * 1.0, inner / image.size

    def _columns(
        self, table: Floats, layout: Layout, size: Ints
    ) -> tuple[Floats, Floats, Ints, Floats]:
        """Each row's box, score, class and extra values. An oriented box is a centre and a size."""
        table = np.nan_to_num(table.T if layout == "cells" else table, nan=0, posinf=np.inf)
        shapes, rest, classes = table[:, :4], table[:, 4:], len(self.names)
        # RT-DETR gives either a class's number or every class's score, and no score is whole.
        is_numbered = rest.shape[1] == 2 and bool((rest[:, 1] % 1 == 0).all())
        if layout == "final" or (layout == "queries" and (is_numbered or rest.shape[1] != classes)):
            scores, labels, extras = rest[:, 0], rest[:, 1].astype(np.intp), rest[:, 2:]
            if len(labels) and not 0 <= labels.min() <= labels.max() < classes:
                raise self.refusal(f"it gave class {labels.max()}, and names only {classes}")
        else:
            weight, rest = (rest[:, 0], rest[:, 1:]) if "objectness" in layout else (1, rest)
            by_class, extras = rest[:, :classes], rest[:, classes:]
            scores, labels = weight * by_class.max(axis=1), by_class.argmax(axis=1)
        if scores.max(initial=0) > 1.01:
            raise self.refusal(f"it gave the score {scores.max():g}, which is no probability")
        if layout != "final" and self._task != "obb":
            shapes = from_centres(shapes) * (np.tile(size, 2) if layout == "queries" else 1)
        return shapes, scores.clip(max=1), labels, extras

    def _distinct(self, shapes: Floats, scores: Floats, labels: Ints, extras: Floats) -> Ints:
        """The rows that suppression within each class keeps, of rows that come best first."""
        if self._task != "obb":
            pairs = find_overlaps(shapes, _SAME_OBJECT_IOU)
            same = (labels[pairs.box] == labels[pairs.other]) & (pairs.iou > _SAME_OBJECT_IOU)
            return np.flatnonzero(suppress(pairs.where(same), scores) == np.arange(len(scores)))
        pairs = find_overlaps(oriented.enclosing(_quads(shapes, extras)), _SAME_OBJECT_IOU / 2)
        pairs = pairs.where((labels[pairs.box] == labels[pairs.other]) & (pairs.other < pairs.box))
        # An oriented box loses to any better one, even if that has lost too.
        likeness = _gaussian_likeness(shapes, extras[:, 0], pairs.box, pairs.other)
        return np.setdiff1d(np.arange(len(scores)), pairs.box[likeness > _SAME_OBJECT_IOU])

    def _keypoints(self, values: Floats, label: int, corner: Floats, scale: Floats) -> str | None:
        points = values.reshape(self._numbers("kpt_shape", 2))
        declared = self.signature.value("kpt_names")
        names = list(map(str, declared.get(label, ()) if isinstance(declared, dict) else ()))
        if len(set(names)) != len(points) or all(map(str.isdecimal, names)):
            names = list(keypoints.unnamed(len(points)))
        shown = keypoints.VISIBLE * (points[:, 2:] >= _VISIBLE).all(axis=1)
        rows = np.column_stack([(points[:, :2] - corner) / scale, shown])
        return keypoints.encode(dict(zip(names, rows.tolist(), strict=True)))


def linear_resize(levels: NDArray[np.uint8], width: int, height: int) -> NDArray[np.uint8]:
    """An image (H, W, C), resized bilinearly in OpenCV's fixed point, as the model was trained.

    Pillow smooths an image as it shrinks it, which would change every score.
    """
    if levels.shape[:2] == (height, width):
        return levels

    def taps(old: int, new: int) -> tuple[Ints, Ints, Ints]:
        places = ((np.arange(new) + 0.5) * (old / new) - 0.5).astype(np.float32)
        first, second, share = neighbours(places, old)
        return first, second, np.rint(2048 * share).astype(np.int32)[:, None]

    left, right, across = taps(levels.shape[1], width)
    top, bottom, down = taps(levels.shape[0], height)
    total = np.full((height, width, levels.shape[2]), 2, np.int32)
    for lines, weight in ((levels[top], 2048 - down), (levels[bottom], down)):
        mixed = lines.take(left, axis=1) * (2048 - across) + lines.take(right, axis=1) * across
        total += (weight[:, None] * (mixed >> 4)) >> 16
    return (total >> 2).astype(np.uint8)


def _quads(shapes: Floats, radians: Floats) -> Floats:
    return oriented.from_xywha(np.column_stack([shapes, np.degrees(radians[:, 0])]))


def _shows(logits: Floats, box: Floats, size: Ints) -> bool:
    """Whether a mask has a pixel in its box. Ultralytics drops an object whose mask has none."""
    x1, y1, x2, y2 = np.ceil(clip(box, *size))
    across, down = (np.arange(x1, x2) + 0.5) / size[0], (np.arange(y1, y2) + 0.5) / size[1]
    return bool(positive(logits, across, down).any())


def _gaussian_likeness(shapes: Floats, radians: Floats, first: Ints, second: Ints) -> Floats:
    """ProbIoU: one less the Hellinger distance between two boxes, each taken as a Gaussian."""
    along, athwart = shapes[:, 2:].T.astype(np.float64) ** 2 / 12
    cos, sin = np.cos(radians), np.sin(radians)
    covariances = np.array(
        [
            along * cos**2 + athwart * sin**2,
            along * sin**2 + athwart * cos**2,
            (along - athwart) * cos * sin,
        ]
    )
    xx, yy, xy = (covariances[:, first] + covariances[:, second]) / 2
    x, y = (shapes[first, :2] - shapes[second, :2]).T
    spread, own = np.maximum(xx * yy - xy**2, 1e-12), along * athwart
    apart = (yy * x**2 - 2 * xy * x * y + xx * y**2) / (8 * spread)
    shared = np.exp(-apart) * (own[first] * own[second]) ** 0.25 / np.sqrt(spread)
    return np.asarray(1 - np.sqrt(np.maximum(1 - shared, 0)))
