"""The refiner's step: a mask for each promising box of a run, computed at most once."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from PIL import Image

from labelwright.core import masks
from labelwright.core.arrays import Arrays, Floats, Ints
from labelwright.core.detections import Detections
from labelwright.core.evidence import SourceInfo
from labelwright.core.items import fingerprint
from labelwright.detection.steps.candidates import Assessor
from labelwright.methods.operating_point import LOWEST_THRESHOLD
from labelwright.methods.overlaps import near_twins
from labelwright.pipeline.item_steps import ItemStep, StepOutput, WorkItem
from labelwright.sources.checkpoint import Checkpoint
from labelwright.sources.sam2 import Sam2Refiner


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
        if (missing := near_twins(prompts[:, :4], known["prompts"][:, :4]) < 0).any():
            known = work.store(self.cache_key, self._extend(known, work.pixels, prompts[missing]))
        rows = near_twins(prompts[:, :4], known["prompts"][:, :4])
        boxes, qualities = known["boxes"][rows], known["qualities"][rows]
        verdicts = Detections.on_whole_image(boxes, qualities, found.classes[chosen])
        about = found.columns["claim"][chosen]
        return StepOutput(verdicts, views, about, columns={"mask": _masks_at(known, rows)})

    def _extend(self, known: Arrays, image: Image.Image, wanted: Floats) -> Arrays:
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
        }
        return {name: np.concatenate([known[name], new[name]]) for name in new}


def _masks_at(known: Arrays, rows: Ints) -> list[str | None]:
    text, ends = known["mask_text"].tobytes(), [0, *known["mask_ends"].tolist()]
    return [text[ends[row] : ends[row + 1]].decode() or None for row in rows]
