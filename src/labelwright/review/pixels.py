"""Images and crops for the page, as the one loader sees them."""

import io
import threading
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from PIL import Image

from labelwright.core import parts, pictures, storage
from labelwright.core.errors import LabelwrightError
from labelwright.detection.tracks.edits import Box
from labelwright.ingest.identity import Recogniser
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


def decoded(workspace: Workspace, item: str) -> Image.Image:
    """An item's upright RGB image. The last few are kept."""
    return _decoded(image_file(workspace, item), item)


def image_size(workspace: Workspace, item: str) -> tuple[int, int]:
    """An item's width and height."""
    return decoded(workspace, item).size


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
