"""Click to segment: the masks that a person's clicks or box may mean."""

import json
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic import Field

from labelwright.core import masks
from labelwright.core.arrays import Floats
from labelwright.core.boxes import clip
from labelwright.core.errors import LabelwrightError, one_line
from labelwright.detection.masks.maker import chosen_segmenter, stored_styles
from labelwright.detection.tracks.edits import Box
from labelwright.methods.masks import clicks, fields
from labelwright.methods.masks.fields import Size
from labelwright.methods.masks.styles import DEFAULT, Sample, Style
from labelwright.pipeline.devices import usable_cores
from labelwright.review import pixels
from labelwright.review.messages import Message
from labelwright.sources.checkpoint import locate
from labelwright.sources.protocol import Runtime
from labelwright.sources.sam2.segmenter import Encoded, Sam2Segmenter
from labelwright.store.workspace import Workspace

_MOST_WINDOWS, _MOST_LOGITS = 6, 32
# In pixels. A smaller window shows the model too little around an object.
_LEAST_WINDOW = 128
_STRIDE = 0.25

_Found = list[tuple[str | None, float]]
"""Masks, each with its quality."""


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
    """The segmenter of one server. It loads SAM on first use, and keeps the last few windows."""

    def __init__(self) -> None:
        self._encoding, self._guard = threading.Lock(), threading.Lock()
        self._models: dict[object, Sam2Segmenter] = {}
        self._encoded: dict[object, Encoded] = {}
        # A mask that SAM made is refined from its logits, which say more than its outline.
        self._logits: dict[object, Floats] = {}

    def prepare(self, workspace: Workspace, view: MaskView) -> MaskView:
        """Encode the part of the image that is in view, and load what a click needs."""
        size = pixels.image_size(workspace, view.item)
        _, encoded = self._features(workspace, view.item, window_around(view.window, size))
        return MaskView(item=view.item, window=_as_box(encoded.window))

    def guess(self, workspace: Workspace, prompt: MaskPrompt) -> MaskGuesses:
        """The masks that a prompt may mean."""
        size = pixels.image_size(workspace, prompt.item)
        earlier = _checked(prompt.mask, size)
        box = None if prompt.box is None else _in_image(prompt.box, size)
        found: _Found
        if not prompt.clicks:
            found = [] if box is None else self._of_box(workspace, prompt, box, size)
        else:
            found = self._of_clicks(workspace, prompt, box, earlier, size)
        guesses = []
        for mask, quality in {mask: quality for mask, quality in found if mask}.items():
            x, y, width, height = masks.bounds(mask)
            guesses.append(MaskGuess(mask=mask, box=(x, y, x + width, y + height), quality=quality))
        return MaskGuesses(guesses=guesses)

    def _of_box(self, workspace: Workspace, prompt: MaskPrompt, box: Floats, size: Size) -> _Found:
        """The mask that `label` would give the box, and then SAM's other readings."""
        window = window_around(_spanning(prompt.window, box), size)
        model, encoded = self._features(workspace, prompt.item, window)
        style = stored_styles(workspace).get(prompt.name or "", DEFAULT)
        image = pixels.decoded(workspace, prompt.item) if style.head else None
        sample = Sample.of(model.read_box(encoded, box), box, image)
        others = (Style(int(number)) for number in np.argsort(-sample.qualities)[:2])
        return [one.draw(sample, box, size) for one in (style, *others)]

    def _of_clicks(
        self,
        workspace: Workspace,
        prompt: MaskPrompt,
        box: Floats | None,
        earlier: str | None,
        size: Size,
    ) -> _Found:
        points = np.array([click.point for click in prompt.clicks])
        positive = np.array([click.positive for click in prompt.clicks])
        if not ((points[-1] >= 0) & (points[-1] <= size)).all():
            return []
        view = _spanning(prompt.window, np.tile(points[-1], 2))
        view = view if earlier or box is None else _spanning(view, box)
        model, encoded = self._features(workspace, prompt.item, window_around(view, size))
        window, grid = encoded.window, (4 * encoded.grid[0], 4 * encoded.grid[1])
        in_view = ((points >= window[:2]) & (points <= window[2:])).all(axis=1)
        points, positive = points[in_view], positive[in_view]
        if box is not None:
            box = box.clip(np.tile(window[:2], 2), np.tile(window[2:], 2))
            box = box if (box[2:] > box[:2]).all() else None

        own = before = self._logits.get((prompt.item, *window, earlier)) if earlier else None
        if earlier and own is None:
            before = clicks.as_logits(earlier, size, window, grid)
        readings = model.read_clicks(encoded, points, positive.tolist(), box, before)
        alone, found = len(points) == 1 and box is None and not earlier, []
        for number in clicks.ranked(readings, points, positive, alone=alone):
            field = clicks.obeying(readings.logits[number], window, points, positive)
            mask = fields.to_mask(field, window, size)
            if earlier and before is not None and own is None:
                # Whatever a person drew stays as it is, away from their click.
                region = clicks.changed_region(field, before, window, points[-1])
                mask = fields.spliced(earlier, mask, fields.to_mask(region, window, size), size)
            else:
                self._keep(self._logits, (prompt.item, *window, mask), field, _MOST_LOGITS)
            found.append((mask, float(readings.qualities[number])))
        return found

    def _features(
        self, workspace: Workspace, item: str, window: Sequence[int]
    ) -> tuple[Sam2Segmenter, Encoded]:
        settings = workspace.file.settings
        choice = settings.refiner, settings.refiner_size, settings.device, settings.arithmetic
        key = (choice, item, *window)
        # A click in a window that is ready doesn't wait for another's encoding.
        model, encoded = self._models.get(choice), self._encoded.get(key)
        if model is None or encoded is None:
            with self._encoding:
                if (model := self._models.get(choice)) is None:
                    self._models = {choice: (model := _opened(workspace))}
                if (encoded := self._encoded.get(key)) is None:
                    encoded = model.encode(pixels.decoded(workspace, item), window)
                    model.load_decoder()
        self._keep(self._encoded, key, encoded, _MOST_WINDOWS)
        return model, encoded

    def _keep(self, kept: dict[object, Any], key: object, value: object, most: int) -> None:
        with self._guard:
            kept[key] = kept.pop(key, value)
            if len(kept) > most:
                del kept[next(iter(kept))]


def window_around(view: Sequence[float], size: Size) -> list[int]:
    """The window of an image in which a view is segmented, as `xyxy`.

    Windows lie on a grid that halves as one zooms in, so that a small move needs no new one.
    """
    low, high = np.clip(np.reshape(view, (2, 2)), 0, size)
    span = float(max(size))
    while span / 2 >= max((high - low).max() / (1 - _STRIDE), _LEAST_WINDOW):
        span /= 2
    extent, stride = np.minimum(np.ceil(span), size), _STRIDE * span
    corner = np.clip(
        np.rint(np.rint((low + high - extent) / 2 / stride) * stride), 0, size - extent
    )
    corner = np.clip(corner, np.ceil(high) - extent, np.floor(low)).clip(0, size - extent)
    return [int(value) for value in (*corner, *(corner + extent))]


def _opened(workspace: Workspace) -> Sam2Segmenter:
    """A project's own segmenter, on this machine. A preset's large one is too slow for clicks."""
    settings = workspace.file.settings
    local = settings.model_copy(update={"preset": "standard", "executor": "local"})
    name, side, placement = chosen_segmenter(local)
    runtime = Runtime(placement.device, placement.int8, 1, usable_cores())
    return Sam2Segmenter(locate(name, workspace.root), side, runtime)


def _checked(mask: str | None, size: Size) -> str | None:
    """A mask from the page, if it has any pixel."""
    try:
        if mask and mask.lstrip().startswith("{") and json.loads(mask)["size"] != [*size[::-1]]:
            raise ValueError("its size is not the image's")
        return mask if mask and len(masks.spans(mask, *size)[0]) else None
    except (ValueError, TypeError, LookupError) as error:
        raise LabelwrightError(f"The mask to refine is broken ({one_line(error)}).") from error


def _in_image(box: Box, size: Size) -> Floats | None:
    inside = clip(np.array(box), *size)
    return inside if (inside[2:] - inside[:2] >= 1).all() else None


def _spanning(first: Sequence[float], second: Floats) -> Box:
    return _as_box(np.append(np.minimum(first, second)[:2], np.maximum(first, second)[2:]))


def _as_box(corners: Floats) -> Box:
    x1, y1, x2, y2 = corners.tolist()
    return x1, y1, x2, y2
