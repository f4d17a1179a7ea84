"""Ids of what an image shows, which outlast changes to its file."""

import hashlib
from pathlib import Path

from labelwright.core import pictures
from labelwright.core.items import ID_LENGTH

_ROWS_AT_ONCE = 256


def pixel_id(path: Path) -> str:
    """The id of an image, frame or page as it is displayed. It decodes the image.

    Metadata and lossless compression do not change it; a rotation tag does. An unreadable file
    raises `PictureError`.
    """
    image = pictures.load(path)
    digest = hashlib.sha256(f"pixels {image.size}".encode())
    for top in range(0, image.height, _ROWS_AT_ONCE):
        bottom = min(top + _ROWS_AT_ONCE, image.height)
        digest.update(image.crop((0, top, image.width, bottom)).tobytes())
    return digest.hexdigest()[:ID_LENGTH]
