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
from labelwright.detection.steps.presets import PRESETS
from labelwright.detection.tracks.edits import Box
from labelwright.ingest.identity import Recogniser
from labelwright.pipeline.devices import choose_device, usable_cores
from labelwright.review.messages import Click
from labelwright.sources.checkpoint import locate
from labelwright.sources.protocol import Runtime
from labelwright.sources.sam2 import Sam2Clicker
from labelwright.store.workspace import Workspace

_CROP_SIDE = 320
_LARGEST_SIDE = 8192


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


def whole(path: Path, item: str) -> tuple[bytes, str]:
    """An image in a format that browsers show: its bytes and their media type."""
    header = pictures.read_header(path)
    if header.plain:
        kind = "image/png" if header.portable_suffix == ".png" else "image/jpeg"
        return storage.read_bytes(path), kind
    image = _decoded(path, item).copy()
    image.thumbnail((_LARGEST_SIDE, _LARGEST_SIDE))
    return _jpeg(image)


def crop(path: Path, item: str, window: Box) -> tuple[bytes, str]:
    """A window of an image, as `whole` returns it. What overhangs the image is black."""
    image = _decoded(path, item)
    x1, y1, x2, y2 = map(round, window)
    longest = max(2 * max(image.size), _CROP_SIDE)
    if not (x1 < x2 and y1 < y2 and max(map(abs, (x1, y1, x2, y2))) <= longest):
        raise LabelwrightError(f"The window {window} is empty, or far outside the image.")
    part = image.crop((x1, y1, x2, y2))
    part.thumbnail((_CROP_SIDE, _CROP_SIDE), Image.Resampling.BILINEAR)
    return _jpeg(part)


class Segmenter:
    """The segmenter of clicks. It loads SAM on first use, and keeps the last window's embedding."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._clicker: Sam2Clicker | None = None
        self._last: tuple[object, Any] = (None, None)

    def boxes(self, workspace: Workspace, click: Click) -> list[list[float]]:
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
    checkpoint = locate(chosen or str(usual.refiner), workspace.root)
    return Sam2Clicker(checkpoint, settings.refiner_size or usual.refiner_size, runtime)


@lru_cache(maxsize=8)
def _decoded(path: Path, item: str) -> Image.Image:
    """`item` is in the key because one path can come to hold another image."""
    return pictures.load(path)


def _jpeg(image: Image.Image) -> tuple[bytes, str]:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=90)
    return buffer.getvalue(), "image/jpeg"
