"""Which of a TIFF's images are pages, and not thumbnails, pyramid levels or planes of a stack."""

import io
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from labelwright.core import limits, storage
from labelwright.core.errors import ImageError
from labelwright.core.recent import RecentFiles

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
# Microscopes, slide scanners, cameras and maps keep one subject in many images.
_ONE_SUBJECT = (
    *("ome", "imagej", "lsm", "stk", "micromanager", "scanimage", "fluoview", "svs", "ndpi"),
    *("qpi", "scn", "bif", "philips", "dng", "geotiff"),
)
_THUMBNAIL_SIDE = 320


@dataclass(frozen=True)
class Pages:
    """The pages that a TIFF file holds."""

    offsets: list[int]
    """Where each page's directory is. Empty when the file is one image, its first image."""
    stack: bool = False
    """It has further planes, such as channels, which are not read."""
    cut_off: bool = False
    """Its last image points to another, which is not there."""


def pages_of(file: Path) -> Pages:
    """A TIFF's pages, found once while the file is unchanged."""
    return _recent.get(file)


def at_page(stream: io.BufferedReader, file: Path, number: int) -> io.BufferedReader:
    """The file as if it began with that page, so that no reader walks the pages before it."""
    offsets = pages_of(file).offsets
    if number == 1 and not offsets:
        return stream
    if not 1 <= number <= len(offsets):
        raise ImageError(f"the document has no page {number}")
    header = stream.read(8)
    order = "<" if header.startswith(b"II") else ">"
    kept, layout = (8, "Q") if b"+" in header[:4] else (4, "I")
    header = header[:kept] + struct.pack(order + layout, offsets[number - 1])
    stream.seek(0)
    return io.BufferedReader(_WithHeader(stream, header))


class _WithHeader(io.RawIOBase):
    def __init__(self, stream: io.BufferedReader, header: bytes) -> None:
        self._stream, self._header = stream, header

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._stream.seek(offset, whence)

    def fileno(self) -> int:
        return self._stream.fileno()  # Pillow hands it to libtiff, with the page's offset.

    def readinto(self, buffer: Any) -> int:
        start = self._stream.tell()
        count = self._stream.readinto(buffer)
        patch = self._header[start : start + count]
        memoryview(buffer).cast("B")[: len(patch)] = patch
        return count


def _find_pages(file: Path) -> Pages:
    import tifffile

    with storage.open_file(file) as stream:
        if stream.read(4) not in SIGNATURES:
            return Pages([])
        stream.seek(0)
        with tifffile.TiffFile(stream) as tiff:
            if not tiff.pages:
                return Pages([])
            first = tiff.pages.first
            if any(getattr(first, f"is_{kind}") for kind in _ONE_SUBJECT):
                return Pages([], stack=_has_planes(tiff))
            offsets, main = [], None
            for count, page in enumerate(tiff.pages, 1):
                limits.check_count(count, limits.MAX_PAGES, "pages")
                if page.is_reduced or page.is_mask or (main and _is_smaller_copy(page, main)):
                    continue
                if main and _is_plane(page, main):
                    return Pages([], stack=True)
                main = main or page
                offsets.append(page.offset)
            stream.seek(tiff.pages.next_page_offset or 0)
            cut_off = any(stream.read(tiff.tiff.offsetsize))
            return Pages([] if offsets == [first.offset] else offsets, cut_off=cut_off)


def _has_planes(tiff: Any) -> bool:
    return len(tiff.pages) > 1 and tiff.pages[1].shape == tiff.pages.first.shape


def _is_page(image: Any) -> bool:
    return bool(image.subfiletype & 2) or "PageNumber" in image.tags


def _is_smaller_copy(image: Any, main: Any) -> bool:
    scale = image.imagewidth / max(main.imagewidth, 1)
    same_shape = abs(image.imagelength - scale * main.imagelength) <= 2
    is_small = max(image.imagewidth, image.imagelength) <= _THUMBNAIL_SIDE
    return not _is_page(image) and same_shape and scale < 0.6 and (main.is_tiled or is_small)


def _is_plane(image: Any, main: Any) -> bool:
    """Of an array that was saved whole, or of measurements: no scanner writes pages so deep."""
    if _is_page(image) or image.shape != main.shape:
        return False
    return (main.is_shaped and not image.is_shaped) or main.bitspersample > 8


_recent = RecentFiles(_find_pages, 16)
