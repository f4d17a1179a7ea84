"""The one way into PDFium, which is not thread-safe, even between documents."""

import atexit
import io
import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from labelwright.core import limits, storage
from labelwright.core.errors import ImageError

# Opening a long document is slow, and an open one holds on to all that it has read.
_USES_AN_OPENING = 64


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
    with open_document(file) as document:
        if not 1 <= number <= len(document):
            raise ImageError(f"the document has no page {number}")
        with closing(document[number - 1]) as page:
            yield page
