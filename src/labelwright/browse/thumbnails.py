"""Small images and crops for the gallery, kept in a bounded folder."""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from PIL import Image

from labelwright.browse.messages import Corners
from labelwright.core import parts, pictures, storage
from labelwright.core.decoders import as_image_errors
from labelwright.core.errors import ImageError
from labelwright.core.files import replacing
from labelwright.core.items import fingerprint
from labelwright.core.metadata import JPEG_END
from labelwright.store.cache import ArrayCache
from labelwright.store.index_files import index_folder

MARGIN = 0.15
"""How much of a box's longer side a crop shows around it."""
MOST_BYTES = 10**9
# JPEG decodes at these fractions of its size.
_REDUCTIONS = (8, 4, 2)


class Thumbnails:
    """A project's thumbnails. Those that were used least recently make room for new ones."""

    def __init__(self, root: Path) -> None:
        self._files = ArrayCache(index_folder(root) / "thumbnails")
        self._written, self._trimming = MOST_BYTES, threading.Lock()

    def get(self, item: str, side: int, box: Corners | None, file: Callable[[], Path]) -> bytes:
        """A JPEG of an item, or of a box on it. `file` is asked for the image on a miss."""
        key = fingerprint(item, side, box and [round(edge) for edge in box])
        stored = self._files.folder / "jpeg" / key[:2] / f"{key}.jpg"
        with suppress(OSError):
            if (content := stored.read_bytes()).endswith(JPEG_END):
                os.utime(stored)
                return content
        path = file()
        image = crop(path, box, side) if box else pictures.load(path, at_least=side)
        content = pictures.thumbnail(image, side)
        with suppress(OSError), replacing(stored, durable=False) as draft:
            draft.write_bytes(content)
        self._written += len(content)
        if self._written > MOST_BYTES / 10 and self._trimming.acquire(blocking=False):
            self._written = 0
            threading.Thread(target=self._trim, daemon=True).start()
        return content

    def _trim(self) -> None:
        try:
            self._files.trim(MOST_BYTES)
        finally:
            self._trimming.release()


def crop(path: Path, box: Corners, side: int) -> Image.Image:
    """A box with its margin, cut to the image, and decoded no larger than `side` needs."""
    header, (x1, y1, x2, y2) = pictures.read_header(path), box
    margin = MARGIN * max(x2 - x1, y2 - y1, 1)
    left, top = max(x1 - margin, 0), max(y1 - margin, 0)
    right, bottom = min(x2 + margin, header.width), min(y2 + margin, header.height)
    if right <= left or bottom <= top:
        raise ImageError("the box lies outside the image")
    longest = max(right - left, bottom - top)
    reduction = next((one for one in _REDUCTIONS if longest / one >= side), 1)
    with as_image_errors():
        stamp = storage.stamp(parts.split(path)[0])
    image = _decoded(path, stamp, max(1, min(header.width, header.height) // reduction))
    across, down = image.width / header.width, image.height / header.height
    x, y = int(left * across), int(top * down)
    return image.crop((x, y, max(x + 1, round(right * across)), max(y + 1, round(bottom * down))))


@lru_cache(maxsize=4)
def _decoded(path: Path, stamp: object, at_least: int) -> Image.Image:
    """`stamp` is in the key because one path can come to hold another image."""
    return pictures.load(path, at_least=at_least)
