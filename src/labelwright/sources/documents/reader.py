"""Read a page: a PDF's own text where it has some, and OCR for the rest."""

from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from labelwright.core import pdf
from labelwright.core.arrays import Arrays, Floats
from labelwright.core.errors import PictureError
from labelwright.core.items import fingerprint
from labelwright.core.region_rules import OcrSettings
from labelwright.methods.pages.ink import long_runs
from labelwright.methods.pages.layout import Piece, assemble
from labelwright.methods.pages.page import Page
from labelwright.sources.checkpoint import Checkpoint
from labelwright.sources.documents.ocr import Ocr
from labelwright.sources.loading import library_versions
from labelwright.sources.protocol import DetectorCard, Runtime

OCR_FAMILY = "ocr"
# Raise it when the same models would give another reading, so that cached ones are not used.
_READING_VERSION = 1
# From this share under pictures, a text layer is someone's OCR, and may lie a little off its ink.
_SCANNED = 0.5
# In pixels: a stroke this long is a ruled line, and fewer dark ones than this make no word.
_RULED, _LEAST_INK = 40, 100
_NARROW, _WIDE = "iljtfrI1.,:;'|!/()-", "mwMW"


class PageReader:
    """A detector of words. What it observes does not depend on any rule, or on `classes`."""

    def __init__(
        self, settings: OcrSettings, root: Path, classes: tuple[str, ...], runtime: Runtime
    ) -> None:
        self._ocr, self._uses_layer = Ocr(settings, root, runtime), settings.text_layer
        self.checkpoint = Checkpoint(self._ocr.name, root, self._ocr.revision, {})
        versions = library_versions("rapidocr", "pypdfium2")
        self.card = DetectorCard(
            classes=classes,
            family=OCR_FAMILY,
            trained_on="PaddleOCR's text images",
            pivot=0.5,
            observation_key=fingerprint(
                self._ocr.revision, settings.text_layer, versions, _READING_VERSION
            ),
            settings={**settings.model_dump(), **versions},
            tiling="unwanted",
            calibrated=True,
        )

    def observe(self, view: Image.Image, path: Path | None = None) -> Arrays:
        layer, is_scan = None, True
        # A node that was sent the pixels may not have the file.
        with suppress(PictureError, OSError):
            if path and self._uses_layer and (layer := pdf.text_layer(path)):
                is_scan = pdf.picture_share(path) >= _SCANNED
        pieces = _as_pieces(layer.texts, layer.boxes) if layer else []
        from_layer = sum(len(piece.text) for piece in pieces)
        nothing = np.zeros((0, 4), np.float32)
        if is_scan or layer is None:
            pieces += self._ocr.read(view, layer.boxes if layer else nothing)
        elif rest := _beyond(layer.boxes, view):
            pieces += self._ocr.read(rest, nothing)
        extras = {"views": np.array([[0, 0, *view.size]]), "from_layer": np.array(from_layer)}
        return assemble(pieces).as_arrays() | extras

    def read(self, observation: Arrays) -> tuple[Floats, Floats]:
        """The words in the page's order, with the confidence of each one's least sure character."""
        page, size = Page.from_arrays(observation), np.tile(observation["views"][0, 2:], 2)
        boxes = np.array([page.box(word) for word in page.words]).reshape(-1, 4)
        return boxes / size, np.array([page.confidence(word) for word in page.words])[:, None]


def _beyond(words: Floats, picture: Image.Image) -> Image.Image | None:
    """The page without these words, if it shows more: a stamp, or what was filled into a form."""
    rest = picture.copy()
    for box in (words + np.array([-2, -2, 2, 2])).tolist():
        ImageDraw.Draw(rest).rectangle(box, fill="white")
    grey = np.asarray(rest.convert("L"))
    dark, light = grey < 170, grey >= 170
    # What is left of either once lines and filled areas are gone is writing, or a drawing.
    marks = sum(
        int((own & ~long_runs(own, _RULED, 0) & ~long_runs(own, _RULED, 1)).sum())
        for own in (dark, light)
    )
    return rest if marks >= _LEAST_INK else None


def _as_pieces(texts: list[str], boxes: Floats) -> list[Piece]:
    """Each word's box is shared out among its characters, the way that the page's text runs."""
    steps = np.diff((boxes[:, :2] + boxes[:, 2:]) / 2, axis=0)
    ways = np.round(np.arctan2(steps[:, 1], steps[:, 0]) / (np.pi / 2)).astype(int) % 4
    sides = (boxes[:, 2:] - boxes[:, :2]).sum(axis=0)
    counts = np.bincount(ways, minlength=4)
    way = (
        (2 if counts[2] > 2 * counts[0] + 4 else 0)
        if sides[0] >= sides[1]
        else 1 + 2 * int(counts[3] > counts[1])
    )
    axis, pieces = way % 2, []
    for text, box in zip(texts, boxes, strict=True):
        widths = [0.5 if c in _NARROW else 1.5 if c in _WIDE else 1.0 for c in text]
        shares = np.cumsum([0, *widths]) / sum(widths)
        cuts = box[axis] + (shares if way < 2 else 1 - shares) * (box[axis + 2] - box[axis])
        own = np.tile(box, (len(text), 1))
        own[:, axis], own[:, axis + 2] = (
            np.minimum(cuts[:-1], cuts[1:]),
            np.maximum(cuts[:-1], cuts[1:]),
        )
        pieces.append(Piece(text, own, np.ones(len(text)), way * np.pi / 2))
    return pieces
