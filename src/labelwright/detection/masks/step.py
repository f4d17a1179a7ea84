"""The item step that reads given boxes with SAM 2, to draw their masks or make examples.

The cache keeps every reading of a box, so that a new style runs no model.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from labelwright.core.arrays import Arrays, Bools, Floats, Ints
from labelwright.core.boxes import box_sizes, clip
from labelwright.core.detections import Detections
from labelwright.core.evidence import SourceInfo
from labelwright.core.items import fingerprint
from labelwright.methods.masks.fields import Readings, Size
from labelwright.methods.masks.styles import Example, Sample, Style
from labelwright.methods.overlaps import close_pairs
from labelwright.pipeline.item_steps import ItemStep, StepOutput, WorkItem
from labelwright.sources.checkpoint import Checkpoint
from labelwright.sources.sam2.segmenter import Sam2Segmenter

# A box that a person corrected is read afresh. A machine's shifts a little at every relabelling.
_SAME_BOX, _SAME_MACHINE_BOX = 0.98, 0.85
# A box that spans less of its window than this has about a dozen cells of SAM's coarse mask.
_SMALL = 3 / 32
# A window is no smaller than this share of SAM's input, as enlarging it shows little more.
_LEAST_WINDOW = 0.5
# Windows overlap enough for any small box to lie well inside one of them.
_STRIDE = 0.7
_EMPTY_ENTRY: Arrays = {
    "boxes": np.zeros((0, 4), np.float32),
    "by_machine": np.zeros(0, bool),
    "ends": np.zeros(0, np.int64),
    "readings": np.zeros(0, np.uint8),
}


@dataclass(frozen=True)
class Prompts:
    """The boxes to read on one image."""

    boxes: Floats
    by_machine: Bools
    details: Sequence[Any]
    """For each box, what the step needs besides: its style, or a person's mask."""


Finish = Callable[[WorkItem, Size, Readings, Floats, Any], Any]
"""What makes a result of an image with its size, and a box's readings, corners and detail."""


@dataclass(frozen=True, kw_only=True)
class ReadBoxes(ItemStep):
    """An item step that has SAM read given boxes. Its columns are `result` and `is_new`."""

    checkpoint: Checkpoint = field()
    size: int
    prompts: Mapping[str, Prompts] = field(default_factory=dict)
    """By item id."""
    finish: Finish | None = None
    """Without one, the step only fills the cache."""

    @cached_property
    def segmenter(self) -> Sam2Segmenter:
        """The model."""
        return Sam2Segmenter(self.checkpoint, self.size, self.runtime)

    @cached_property
    def info(self) -> SourceInfo:
        """The source, under which no evidence is stored."""
        settings = self.segmenter.settings
        return SourceInfo(
            name="segmenter",
            role="refiner",
            model=self.checkpoint.name,
            revision=self.checkpoint.revision,
            fingerprint=fingerprint("readings", self.checkpoint.revision, settings),
            family=self.segmenter.family,
            trained_on=self.segmenter.trained_on,
            settings=settings,
        )

    def run(self, work: WorkItem) -> StepOutput:
        """The result for each box that covers a pixel. `about` gives their places."""
        item, prompts = work.item, self.prompts[work.item.id]
        size = (item.width, item.height) if item.width and item.height else work.pixels.size
        boxes = clip(prompts.boxes.astype(np.float32), *size)
        about = np.flatnonzero((box_sizes(boxes) >= 1).all(axis=1))
        boxes, by_machine = boxes[about], prompts.by_machine[about]
        known = work.stored(self.cache_key) or _EMPTY_ENTRY
        if (missing := _rows(known, boxes, by_machine) < 0).any():
            known = self._extended(known, work, boxes[missing], by_machine[missing])
            work.store(self.cache_key, known)
        ends, results = [0, *known["ends"].tolist()], []
        for place, box, row in zip(about, boxes, _rows(known, boxes, by_machine), strict=True):
            readings = Readings.from_bytes(known["readings"][ends[row] : ends[row + 1]].tobytes())
            detail = prompts.details[int(place)]
            results.append(self.finish and self.finish(work, size, readings, box, detail))
        views = np.zeros((0, 4), int)
        return StepOutput(
            Detections.none(), views, about, columns={"result": results, "is_new": missing.tolist()}
        )

    def _extended(self, known: Arrays, work: WorkItem, boxes: Floats, by_machine: Bools) -> Arrays:
        image, packed = work.pixels, [b""] * len(boxes)
        views = windows(boxes, image.size, self.size).astype(int)
        for view in np.unique(views, axis=0):
            rows = np.flatnonzero((views == view).all(axis=1))
            found = self.segmenter.read_boxes(image, view.tolist(), boxes[rows])
            for row, readings in zip(rows, found, strict=True):
                packed[row] = readings.to_bytes()
        new = {
            "boxes": boxes,
            "by_machine": by_machine,
            "ends": len(known["readings"]) + np.cumsum([len(one) for one in packed]),
            "readings": np.frombuffer(b"".join(packed), np.uint8),
        }
        return {name: np.concatenate([known[name], new[name]]) for name in new}


def drawn(
    work: WorkItem, size: Size, readings: Readings, box: Floats, style: Style
) -> tuple[str | None, float]:
    """A box's mask in its style, or None, and the mask's quality."""
    return style.draw(Sample.of(readings, box, work.pixels if style.head else None), box, size)


def as_example(work: WorkItem, size: Size, readings: Readings, box: Floats, mask: str) -> Example:
    """The example of a box that has a person's mask."""
    return Example.of(readings, box, work.pixels, mask)


def _rows(known: Arrays, boxes: Floats, by_machine: Bools) -> Ints:
    """Each box's row in a cache entry, or -1: the first that fits, so that later rows change none.

    A machine's box never takes a person's that is merely near it, which would flatter the machine.
    """
    pairs = close_pairs(boxes, known["boxes"], _SAME_MACHINE_BOX)
    pairs = pairs.where(
        (pairs.iou >= _SAME_BOX) | (by_machine[pairs.first] & known["by_machine"][pairs.second])
    )
    rows = np.full(len(boxes), -1)
    rows[pairs.first[::-1]] = pairs.second[::-1]
    return rows


def windows(boxes: Floats, size: tuple[int, int], side: int) -> Floats:
    """The part of an image in which a model with this input side segments each box. -> (N, 4).

    It is the whole image, halved for as long as the box is small in it. Windows lie on a grid, so
    that neighbours share the slow pass over one, and a box's window depends on no other box.
    """
    span, longest = np.full(len(boxes), float(max(size))), box_sizes(boxes).max(axis=1)
    while (halve := (longest < _SMALL * span) & (span / 2 >= _LEAST_WINDOW * side)).any():
        span[halve] /= 2
    extent, stride = np.minimum(np.ceil(span)[:, None], size), _STRIDE * span[:, None]
    centred = (boxes[:, :2] + boxes[:, 2:] - extent) / 2
    corner = np.clip(np.rint(np.rint(centred / stride) * stride), 0, size - extent)
    corner = np.where(centred >= size - extent, size - extent, corner)
    return np.hstack([corner, corner + extent])
