"""A PDF's pages as images, and its text layer as words. Pages count from 1."""

import atexit
import ctypes
import io
import math
import os
import threading
import unicodedata
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from labelwright.core import limits, parts, storage
from labelwright.core.errors import ImageError

DOTS_AN_INCH = 200
_MOST_PIXELS = 40_000_000  # A poster or a plan is rendered more coarsely.
_WHOLE_PAGE = 0.9
_LEAST_READABLE = 0.8
_SOFT_HYPHEN = 0xAD
# Opening a long document is slow, and an open one holds on to all that it has read.
_USES_AN_OPENING = 64


@dataclass(frozen=True)
class Words:
    """The words of a page's text layer, and their boxes."""

    texts: list[str]
    boxes: NDArray[np.float32]
    """(N, 4) `xyxy`, in the pixels of the rendered page."""


def page_sizes(file: Path) -> list[tuple[int, int] | None]:
    """Width and height of each page in pixels; None for one that is damaged."""
    import pypdfium2 as pdfium

    sizes: list[tuple[int, int] | None] = []
    with open_document(file) as document:
        for index in range(len(document)):
            try:
                with closing(document[index]) as page:
                    sizes.append(_size(page))
            except pdfium.PdfiumError:
                sizes.append(None)
    return sizes


def page_size(file: Path, number: int) -> tuple[int, int]:
    """The width and height of one page in pixels."""
    with open_page(file, number) as page:
        return _size(page)


def render(file: Path, number: int) -> Image.Image:
    """A page as an upright image over white, with the contents of its form fields."""
    import pypdfium2 as pdfium

    with open_page(file, number) as page:
        size = _size(page)
        with closing(pdfium.PdfBitmap.new_native(*size, pdfium.raw.FPDFBitmap_BGRx)) as bitmap:
            bitmap.fill_rect((255, 255, 255, 255), 0, 0, *size)
            # Not `page.render`, which takes one scale and so may miss a scan's size by a pixel.
            placed = (bitmap, page, 0, 0, *size, 0, pdfium.raw.FPDF_ANNOT)
            pdfium.raw.FPDF_RenderPageBitmap(*placed)
            if page.formenv:
                pdfium.raw.FPDF_FFLDraw(page.formenv, *placed)
            return bitmap.to_pil().convert("RGB")


def text_layer(path: Path) -> Words | None:
    """The words of `scan.pdf#page=3`. None for any other image, or without readable text."""
    file, number = parts.split(path)
    if file.suffix.lower() != parts.PDF_SUFFIX:
        return None
    with open_page(file, number or 1) as page, closing(page.get_textpage()) as text:
        words, size = list(_words(text)), _size(page)
        boxes = np.array([_in_pixels(page, size, box) for _, box in words], np.float32)
    letters = "".join(word for word, _ in words)
    if not words or sum(map(_is_readable, letters)) < _LEAST_READABLE * len(letters):
        return None
    # A lone sign is a bullet or a tick, which is not worth leaving to OCR.
    whole = [len(word) == 1 or all(map(_is_readable, word)) for word, _ in words]
    boxes = boxes.clip(0, np.array([*size, *size], np.float32))
    shown = np.flatnonzero((boxes[:, 2:] > boxes[:, :2]).all(axis=1) & np.array(whole))
    return Words([words[row][0] for row in shown], boxes[shown]) if len(shown) else None


def image_share(path: Path) -> float:
    """How much of a PDF's page lies under images, whose words a text layer may lack. 0 to 1."""
    import pypdfium2 as pdfium

    file, number = parts.split(path)
    with open_page(file, number or 1) as page:
        images = page.get_objects(filter=[pdfium.raw.FPDF_PAGEOBJ_IMAGE])
        return min(1.0, sum(_share(page, image) for image in images))


def _is_readable(letter: str) -> bool:
    """A font without a map to Unicode gives control and private-use characters."""
    return unicodedata.category(letter)[0] != "C" and letter != "\ufffd"


def _size(page: Any) -> tuple[int, int]:
    width, height = page.get_size()
    if own := _pixels_of_scan(page):
        scale = math.sqrt(min(own, limits.MAX_PIXELS / 2) / (width * height))
    else:
        scale = min(DOTS_AN_INCH / 72, math.sqrt(_MOST_PIXELS / max(width * height, 1)))
    return max(1, round(width * scale)), max(1, round(height * scale))


def _pixels_of_scan(page: Any) -> float | None:
    """If all that shows is images, and one fills the page: the page's area in its pixels."""
    from pypdfium2 import raw

    finest = None
    for thing in page.get_objects(max_depth=1):
        if thing.type == raw.FPDF_PAGEOBJ_IMAGE:
            if (share := _share(page, thing)) >= _WHOLE_PAGE:
                finest = max(finest or 0, math.prod(thing.get_px_size()) / share)
        elif raw.FPDFTextObj_GetTextRenderMode(thing) != raw.FPDF_TEXTRENDERMODE_INVISIBLE:
            return None
    return finest


def _share(page: Any, image: Any) -> float:
    area = 1 / max(math.prod(page.get_size()), 1)
    while image is not None:  # An image fills the unit square, scaled by all that holds it.
        matrix = image.get_matrix()
        area *= abs(matrix.a * matrix.d - matrix.b * matrix.c)
        image = image.container
    return area


def _words(text: Any) -> Iterator[tuple[str, tuple[float, ...]]]:
    """Each with its ink's left, bottom, right and top, in the page's own units."""
    from pypdfium2 import raw

    letters, boxes = "", []
    count = text.count_chars()
    for index in range(count + 1):
        code = raw.FPDFText_GetUnicode(text, index) if index < count else ord(" ")
        # PDFium joins a word that is split over two lines, and marks the hyphen.
        ends_line = index < count and raw.FPDFText_IsHyphen(text, index) == 1
        is_hyphen = ends_line or code == _SOFT_HYPHEN
        letter = "-" if is_hyphen else chr(code) if code < 0x110000 else "\ufffd"
        # Marks of direction or joining draw nothing. Windows puts them inside dates.
        if not letter.isspace() and unicodedata.category(letter) != "Cf":
            letters += letter
            boxes.append(text.get_charbox(index))
        if letters and (ends_line or letter.isspace()):
            left, bottom, right, top = zip(*boxes, strict=True)
            whole = letters.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
            yield whole, (min(left), min(bottom), max(right), max(top))
            letters, boxes = "", []


def _in_pixels(page: Any, size: tuple[int, int], box: tuple[float, ...]) -> list[int]:
    from pypdfium2 import raw

    x1, y1, x2, y2 = (ctypes.c_int() for _ in range(4))
    raw.FPDF_PageToDevice(page, 0, 0, *size, 0, *box[:2], x1, y1)
    raw.FPDF_PageToDevice(page, 0, 0, *size, 0, *box[2:], x2, y2)
    (left, right), (top, bottom) = sorted((x1.value, x2.value)), sorted((y1.value, y2.value))
    return [left, top, max(right, left + 1), max(bottom, top + 1)]


class _Watched(io.BufferedReader):
    """PDFium draws a page without what it could not read, so the error is kept for afterwards."""

    error: OSError | None = None

    def readinto(self, buffer: Any) -> int:
        try:
            return 0 if self.error else super().readinto(buffer)
        except OSError as error:
            self.error = error
            return 0


class _LastDocument:
    """The one way into PDFium, which is not thread-safe, even between documents."""

    def __init__(self) -> None:
        self._lock, self._handles = threading.Lock(), ExitStack()
        self._key: object = None
        self._uses = 0

    @contextmanager
    def use(self, file: Path) -> Iterator[Any]:
        import pypdfium2 as pdfium

        stamp = storage.stamp(file)
        limits.check_bytes(stamp[0], "document")
        with self._lock:
            # The key stays unset after an error. A fork would share its parent's file position.
            key, self._key = self._key, None
            if key != (file, stamp, os.getpid()) or self._uses >= _USES_AN_OPENING:
                self._handles.close()
                self._stream = self._handles.enter_context(
                    _Watched(storage.open_file(file).detach())
                )
                self._document, self._uses = None, 0
            try:
                if self._document is None:
                    self._document = self._open()
                yield self._document
            except pdfium.PdfiumError as error:
                if error.err_code in (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY):
                    raise ImageError("encrypted; save a copy without the password") from error
                raise ImageError("not a PDF, or damaged") from error
            finally:
                if self._stream.error:
                    raise self._stream.error
            self._key, self._uses = (file, stamp, os.getpid()), self._uses + 1

    def _open(self) -> Any:
        import pypdfium2 as pdfium

        document = self._handles.enter_context(closing(pdfium.PdfDocument(self._stream)))
        # Exit handlers run last first, and pypdfium2's own complains of what is still open.
        atexit.unregister(self._close)
        atexit.register(self._close)
        limits.check_count(len(document), limits.MAX_PAGES, "pages")
        document.init_forms()
        return document

    def _close(self) -> None:
        if self._lock.acquire(blocking=False):
            self._key = None
            self._handles.close()
            self._lock.release()


open_document = _LastDocument().use


@contextmanager
def open_page(file: Path, number: int) -> Iterator[Any]:
    """Open one page, and hold PDFium's lock until the block ends."""
    with open_document(file) as document:
        if not 1 <= number <= len(document):
            raise ImageError(f"the document has no page {number}")
        with closing(document[number - 1]) as page:
            yield page
