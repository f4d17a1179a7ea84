"""The segmentation steps: a mask for a run's or an export's boxes, computed at most once."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from PIL import Image

from labelwright.core import masks
from labelwright.core.arrays import Arrays, Bools, Floats, Ints
from labelwright.core.boxes import box_sizes, clip
from labelwright.core.detections import Detections
from labelwright.core.evidence import SourceInfo
from labelwright.core.items import Item, fingerprint
from labelwright.detection.steps.candidates import Assessor
from labelwright.methods.operating_point import LOWEST_THRESHOLD
from labelwright.methods.overlaps import near_twins
from labelwright.pipeline.item_steps import ItemStep, StepOutput, WorkItem
from labelwright.sources.checkpoint import Checkpoint
from labelwright.sources.sam2 import Sam2Refiner

# An export's box takes a cached mask only from the same prompt: a corrected box gets its own.
_SAME_BOX = 0.98
# A box that spans less of its window than this has about ten cells of SAM's coarse mask.
_SMALL = 3 / 32
# A window is no smaller than this share of SAM's input, as enlarging it shows nothing more.
_LEAST_WINDOW = 0.75
# Windows overlap enough for any small box to lie well inside one of them.
_STRIDE = 0.7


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
    """The item step that segments the promising candidates with SAM 2."""

    checkpoint: Checkpoint = field()
    size: int
    assessor: Assessor | None = None
    """What makes the candidates, from the earlier steps' outputs."""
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
        views = work.outcome.outputs["detector"].views
        found = self.assessor(work.outcome) if self.assessor else None
        if not found:
            return StepOutput(Detections.none(), views, np.zeros(0, int))
        # The user's thresholds play no part, so that changing them segments nothing.
        chosen = found.columns["score"] >= LOWEST_THRESHOLD
        prompts = np.hstack([found.boxes, found.views]).astype(np.float32)[chosen]
        known = work.stored(self.cache_key) or _no_masks()
        if (missing := _run_rows(known, prompts[:, :4]) < 0).any():
            known = work.store(self.cache_key, self._extend(known, work.pixels, prompts[missing]))
        rows = _run_rows(known, prompts[:, :4])
        boxes, qualities = known["boxes"][rows], known["qualities"][rows]
        verdicts = Detections.on_whole_image(boxes, qualities, found.classes[chosen])
        about = found.columns["claim"][chosen]
        return StepOutput(verdicts, views, about, columns={"mask": _masks_at(known, rows)})

    def _extend(
        self, known: Arrays, image: Image.Image, wanted: Floats, *, exported: bool = False
    ) -> Arrays:
        """`known` with masks of the `wanted` prompts added, each made in its prompt's tile."""
        prompts, boxes, qualities, texts = [], [], [], []
        for view in np.unique(wanted[:, 4:], axis=0):
            in_tile = wanted[(wanted[:, 4:] == view).all(axis=1)]
            x, y, right, bottom = view.astype(int).tolist()
            prompts.append(in_tile)
            tile, corner = image.crop((x, y, right, bottom)), np.array([x, y, x, y])
            for mask in self.refiner.segment(tile, in_tile[:, :4] - corner):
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
            "exported": np.full(len(wanted), exported),
        }
        known = {**known, "exported": _exported(known)}
        return {name: np.concatenate([known[name], new[name]]) for name in new}


@dataclass(frozen=True, kw_only=True)
class SegmentBoxes(Segment):
    """The item step that segments given boxes, for an export. It shares a run's cache entries."""

    boxes: Mapping[str, Floats]
    """Each image's boxes as pixel `xyxy`, by item id."""
    needs: str | None = None

    def run(self, work: WorkItem) -> StepOutput:
        """The mask of each box that covers a pixel, with that mask's box and SAM's score for it."""
        known = work.stored(self.cache_key) or _no_masks()
        boxes, _, rows = self._look_up(known, work.item)
        if len(missing := boxes[rows < 0]):
            image = work.pixels
            prompts = np.hstack([missing, windows(missing, image.size, self.size)])
            extended = self._extend(known, image, prompts.astype(np.float32), exported=True)
            known = work.store(self.cache_key, extended)
        return self.recall(known, work.item)[0]

    def recall(self, entry: Arrays | None, item: Item) -> tuple[StepOutput, bool]:
        """The output for the boxes that an image's cache entry holds, and whether that is all."""
        known = entry or _no_masks()
        _, about, rows = self._look_up(known, item)
        is_whole, about, rows = bool((rows >= 0).all()), about[rows >= 0], rows[rows >= 0]
        classes, views = np.zeros(len(rows), int), np.zeros((0, 4), int)
        found = Detections.on_whole_image(known["boxes"][rows], known["qualities"][rows], classes)
        return StepOutput(found, views, about, columns={"mask": _masks_at(known, rows)}), is_whole

    def _look_up(self, known: Arrays, item: Item) -> tuple[Floats, Ints, Ints]:
        """The boxes that can be segmented, their places among the image's, and rows in `known`."""
        boxes = self.boxes[item.id].astype(np.float32)
        if not (item.width and item.height):
            return boxes, np.arange(len(boxes)), np.full(len(boxes), -1)
        boxes = clip(boxes, item.width, item.height)
        about = np.flatnonzero((box_sizes(boxes) >= 1).all(axis=1))
        return boxes[about], about, near_twins(boxes[about], known["prompts"][:, :4], _SAME_BOX)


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


def _exported(known: Arrays) -> Bools:
    """Which rows an export added. An entry that only runs wrote may not say."""
    return known.get("exported", np.zeros(len(known["prompts"]), bool))


def _run_rows(known: Arrays, boxes: Floats) -> Ints:
    """Each box's row among those that runs added, or -1.

    An export's rows are passed over: a mask from a person's box would flatter the run.
    """
    own = np.flatnonzero(~_exported(known))
    return np.append(own, -1)[near_twins(boxes, known["prompts"][own, :4])]


def _masks_at(known: Arrays, rows: Ints) -> list[str | None]:
    text, ends = known["mask_text"].tobytes(), [0, *known["mask_ends"].tolist()]
    return [text[ends[row] : ends[row + 1]].decode() or None for row in rows]
