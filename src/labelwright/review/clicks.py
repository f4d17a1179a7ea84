"""Click to segment: the masks that a person's clicks or box may mean."""

import threading
from typing import Any

import numpy as np
from pydantic import Field

from labelwright.core import masks
from labelwright.detection.tracks.edits import Box
from labelwright.review import pixels
from labelwright.review.messages import Message
from labelwright.sources.sam2 import Sam2Clicker
from labelwright.store.workspace import Workspace


class MaskView(Message):
    """The part of an image that is in view."""

    item: str
    window: Box
    """In the image's pixels. It may overhang the image."""


class MaskClick(Message):
    """A click on an object, or beside it."""

    point: tuple[float, float]
    positive: bool = True
    """Whether the point belongs to the object."""


class MaskPrompt(MaskView):
    """All that a person has said so far of one object."""

    clicks: list[MaskClick] = Field(default=[], max_length=64)
    """Oldest first."""
    box: Box | None = None
    """A box around the object."""
    mask: str | None = None
    """The object's mask before the last click, as the JSON text of a COCO segmentation."""
    name: str | None = None
    """The object's class, if it is known."""


class MaskGuess(Message):
    """A mask, with the box around it."""

    mask: str
    """The JSON text of COCO run lengths over the whole image."""
    box: Box
    quality: float
    """The model's own estimate of the mask's IoU with the object."""


class MaskGuesses(Message):
    """The masks that a prompt may mean, likeliest first. There are none if nothing was found."""

    guesses: list[MaskGuess]


class ClickSegmenter:
    """The segmenter of clicks. It loads SAM on first use, and keeps the last window's features."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._clicker: Sam2Clicker | None = None
        self._last: tuple[object, Any] = (None, None)

    def prepare(self, workspace: Workspace, view: MaskView) -> MaskView:
        """Encode the part of the image that is in view."""
        image = pixels._decoded(pixels.image_file(workspace, view.item), view.item)
        x1, y1, x2, y2 = np.clip(np.rint(view.window), 0, image.size * 2).astype(int).tolist()
        with self._lock:
            self._clicker = self._clicker or pixels._open_clicker(workspace)
            if self._last[0] != (key := (view.item, x1, y1, x2, y2)):
                self._last = key, self._clicker.embed(image.crop((x1, y1, x2, y2)))
        return MaskView(item=view.item, window=(x1, y1, x2, y2))

    def guess(self, workspace: Workspace, prompt: MaskPrompt) -> MaskGuesses:
        """The masks that a prompt may mean."""
        x1, y1, x2, y2 = map(int, self.prepare(workspace, prompt).window)
        size = pixels._decoded(pixels.image_file(workspace, prompt.item), prompt.item).size
        points = [click.point for click in prompt.clicks]
        labels = [int(click.positive) for click in prompt.clicks]
        if prompt.box:
            points, labels = [prompt.box[:2], prompt.box[2:], *points], [2, 3, *labels]
        if not points or not self._clicker:
            return MaskGuesses(guesses=[])
        spots = (np.array(points) - (x1, y1)) / (x2 - x1, y2 - y1)
        found = self._clicker.masks_at(self._last[1], spots, labels, (x2 - x1, y2 - y1))
        guesses = []
        for one in found:
            if one.patch.size:
                left, top = one.left + x1, one.top + y1
                box = (left, top, left + one.patch.shape[1], top + one.patch.shape[0])
                text = masks.encode(one.patch, left, top, *size)
                guesses.append(MaskGuess(mask=text, box=box, quality=one.quality))
        return MaskGuesses(guesses=guesses)
