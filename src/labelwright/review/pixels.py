"""Images and crops for the page, as the one loader sees them, and SAM's box for a click."""

import io
import threading
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from labelwright.core import parts, pictures, storage
from labelwright.core.errors import LabelwrightError
from labelwright.core.settings import NO_MODEL
from labelwright.detection.steps.presets import PRESETS, SEGMENTER
from labelwright.detection.tracks.edits import Box
from labelwright.ingest.identity import Recogniser
from labelwright.pipeline.devices import choose_device, usable_cores
from labelwright.review.messages import Click
from labelwright.sources.checkpoint import locate
from labelwright.sources.protocol import Runtime
from labelwright.sources.sam2 import Sam2Clicker
from labelwright.store.workspace import Workspace

CROP_SIDE = 320
# A larger image is scaled down to this, and the editor asks for crops where it needs detail.
LARGEST_SIDE = 4096
# The crops of one image are asked for together, and each would decode it.
_decoding = [threading.Lock() for _ in range(16)]


class NotServed(LabelwrightError):
    """The error for an image that is not in this project, or whose file has gone."""


def image_file(workspace: Workspace, item: str) -> Path:
    """A file that still holds this item. The page names items, and never paths."""
    for path in workspace.items.paths_of(item):
        known = workspace.items.file(path)
        with suppress(OSError):
            stamp = storage.stamp(parts.split(path)[0])
            if known and stamp == (known.size, known.modified_ns):
                return path
            if Recogniser(workspace).item_at(path) == item:
                return path
    raise NotServed("This image is not in the project, or its file has gone or changed.")


def is_missing(workspace: Workspace, item: str) -> bool:
    """Whether no file holds this item, so that it can't be shown."""
    try:
        image_file(workspace, item)
    except NotServed:
        return True
    return False


def whole(path: Path, item: str) -> tuple[bytes, str]:
    """An image in a format that browsers show: its bytes and their media type."""
    header = pictures.read_header(path)
    if header.plain and max(header.width, header.height) <= LARGEST_SIDE:
        kind = "image/png" if header.portable_suffix == ".png" else "image/jpeg"
        return storage.read_bytes(path), kind
    return _jpeg(_decoded(path, item), LARGEST_SIDE)


def crop(path: Path, item: str, window: Box, side: int = CROP_SIDE) -> tuple[bytes, str]:
    """A window of an image, at most `side` wide and high. What overhangs the image is black."""
    image = _decoded(path, item)
    x1, y1, x2, y2 = map(round, window)
    longest = max(2 * max(image.size), CROP_SIDE)
    if not (x1 < x2 and y1 < y2 and max(map(abs, (x1, y1, x2, y2))) <= longest):
        raise LabelwrightError(f"The window {window} is empty, or far outside the image.")
    return _jpeg(image.crop((x1, y1, x2, y2)), side)


class Segmenter:
    """The segmenter of clicks. It loads SAM on first use, and keeps the last window's embedding."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._clicker: Sam2Clicker | None = None
        self._last: tuple[object, Any] = (None, None)

    def boxes(self, workspace: Workspace, click: Click) -> list[Box]:
        """The boxes of the objects that a click may mean."""
        image = _decoded(image_file(workspace, click.item), click.item)
        x1, y1, x2, y2 = np.clip(np.rint(click.window), 0, image.size * 2).astype(int).tolist()
        x, y = click.point
        if not (x1 <= x < x2 and y1 <= y < y2):
            return []
        with self._lock:
            self._clicker = self._clicker or _open_clicker(workspace)
            if self._last[0] != (view := (click.item, x1, y1, x2, y2)):
                self._last = view, self._clicker.embed(image.crop((x1, y1, x2, y2)))
            found = self._clicker.boxes_at(
                self._last[1], (x - x1) / (x2 - x1), (y - y1) / (y2 - y1)
            )
        return (found * np.tile([x2 - x1, y2 - y1], 2) + np.tile([x1, y1], 2)).round(1).tolist()


def _open_clicker(workspace: Workspace) -> Sam2Clicker:
    settings, usual = workspace.file.settings, PRESETS["standard"]
    chosen = settings.refiner if (settings.refiner or "").lower() != NO_MODEL else None
    runtime = Runtime(choose_device(settings.device), False, 1, usable_cores())
    checkpoint = locate(chosen or SEGMENTER, workspace.root)
    return Sam2Clicker(checkpoint, settings.refiner_size or usual.refiner_size, runtime)


def _decoded(path: Path, item: str) -> Image.Image:
    with _decoding[hash(item) % len(_decoding)]:
        return _kept(path, item)


@lru_cache(maxsize=8)
def _kept(path: Path, item: str) -> Image.Image:
    """`item` is in the key because one path can come to hold another image."""
    return pictures.load(path)


def _jpeg(image: Image.Image, side: int) -> tuple[bytes, str]:
    if (scale := side / max(image.size)) < 1:
        size = max(round(scale * image.width), 1), max(round(scale * image.height), 1)
        image = image.resize(size, Image.Resampling.BILINEAR, reducing_gap=2)
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=90)
    return buffer.getvalue(), "image/jpeg"
