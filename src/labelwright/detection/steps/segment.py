"""The segmentation step: a mask for each promising box of an image, computed at most once."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from PIL import Image

from labelwright.core import masks
from labelwright.core.arrays import Arrays, Floats, Ints
from labelwright.core.boxes import iou
from labelwright.core.detections import Detections
from labelwright.core.evidence import SourceInfo
from labelwright.core.items import fingerprint
from labelwright.detection.steps.detect import ProbedOutput
from labelwright.methods.assessment import worth_refining
from labelwright.pipeline.item_steps import ItemStep, StepOutput, WorkItem
from labelwright.sources.checkpoint import Checkpoint
from labelwright.sources.sam2 import Sam2Refiner

_SAME_PROMPT_IOU = 0.8


def _no_masks() -> Arrays:
    """An image's cache entry: one row for each box that was ever segmented on it."""
    return {
        "prompts": np.zeros((0, 8), np.float32),  # The box, then the tile that it was seen in.
        "boxes": np.zeros((0, 4), np.float32),
        "qualities": np.zeros(0, np.float32),
        "mask_ends": np.zeros(0, np.int64),
        "mask_text": np.zeros(0, np.uint8),
    }


@dataclass(frozen=True, kw_only=True)
class Segment(ItemStep):
    """The item step that segments the detector's boxes with SAM 2."""

    checkpoint: Checkpoint = field()
    size: int
    pivot: float
    """The detector's usual operating point, which says what is promising."""
    needs: str | None = "detector"

    @cached_property
    def refiner(self) -> Sam2Refiner:
        """The model."""
        return Sam2Refiner(self.checkpoint, self.size, self.runtime)

    @cached_property
    def info(self) -> SourceInfo:
        """The source, which is stored as `refiner`."""
        return SourceInfo(
            name="refiner",
            role="refiner",
            model=self.checkpoint.name,
            revision=self.checkpoint.revision,
            fingerprint=fingerprint(self.checkpoint.revision, self.refiner.settings),
            family=self.refiner.family,
            trained_on=self.refiner.trained_on,
            settings=self.refiner.settings,
        )

    def run(self, work: WorkItem) -> StepOutput:
        """A verdict on each promising box: its mask, that mask's box, and SAM's score for it."""
        seen = work.outcome.outputs["detector"]
        about = worth_refining(seen.found, seen.views, self.pivot)
        wanted = prompts = seen.found.take(about)
        if isinstance(seen, ProbedOutput):
            prompts = seen.zero_shot.take(worth_refining(seen.zero_shot, seen.views, self.pivot))
        known = work.stored(self.cache_key) or _no_masks()
        if (missing := _rows_of(known, prompts, seen.views) < 0).any():
            known = self._extend(known, work.pixels, prompts.take(missing), seen.views)
            work.store(self.cache_key, known)
        rows = _rows_of(known, prompts, seen.views)
        if isinstance(seen, ProbedOutput):
            own, borrowed = near_twins(wanted.boxes, prompts.boxes)
            about, wanted, rows = about[own], wanted.take(own), rows[borrowed]
        verdicts = replace(wanted, boxes=known["boxes"][rows], scores=known["qualities"][rows])
        return StepOutput(verdicts, seen.views, about, columns={"mask": _masks_at(known, rows)})

    def _extend(self, known: Arrays, image: Image.Image, wanted: Detections, views: Ints) -> Arrays:
        """`known` with masks of `wanted` added, each made in the tile that found the box."""
        prompts, boxes, qualities, texts = [], [], [], []
        for number in np.unique(wanted.views):
            in_tile = wanted.take(wanted.views == number)
            x, y = views[number, :2].tolist()
            tile = image.crop(tuple(views[number])) if number else image
            prompts.append(_prompts(in_tile, views))
            for mask in self.refiner.segment(tile, in_tile.boxes - np.array([x, y, x, y])):
                left, top = mask.left + x, mask.top + y
                height, width = mask.patch.shape
                boxes.append((left, top, left + width, top + height))
                qualities.append(mask.quality)
                text = masks.encode(mask.patch, left, top, *image.size) if width else ""
                texts.append(text.encode())
        new = {
            "prompts": np.vstack(prompts),
            "boxes": np.array(boxes, np.float32),
            "qualities": np.array(qualities, np.float32),
            "mask_ends": len(known["mask_text"]) + np.cumsum([len(text) for text in texts]),
            "mask_text": np.frombuffer(b"".join(texts), np.uint8),
        }
        return {name: np.concatenate([known[name], new[name]]) for name in new}


def _rows_of(known: Arrays, wanted: Detections, views: Ints) -> Ints:
    """Where each wanted box's mask is in `known`, or -1."""
    rows = {prompt.tobytes(): row for row, prompt in enumerate(known["prompts"])}
    return np.array([rows.get(p.tobytes(), -1) for p in _prompts(wanted, views)], np.intp)


def near_twins(boxes: Floats, segmented: Floats) -> tuple[Ints, Ints]:
    """The boxes that are close enough to a segmented one to share its mask, and to which."""
    overlap = iou(boxes, segmented)
    own = np.flatnonzero(overlap.max(axis=1, initial=0) >= _SAME_PROMPT_IOU)
    return own, overlap[own].argmax(axis=1) if len(own) else own


def _masks_at(known: Arrays, rows: Ints) -> list[str | None]:
    text, ends = known["mask_text"].tobytes(), [0, *known["mask_ends"].tolist()]
    return [text[ends[row] : ends[row + 1]].decode() or None for row in rows]


def _prompts(wanted: Detections, views: Ints) -> Floats:
    return np.hstack([wanted.boxes, views[wanted.views]]).astype(np.float32)
