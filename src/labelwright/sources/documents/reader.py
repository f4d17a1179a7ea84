"""Read a page: a PDF's own text where it has some, and OCR for the rest."""

from pathlib import Path

import numpy as np
from PIL import Image

from labelwright.core.arrays import Arrays, Floats
from labelwright.core.decoders import as_image_errors
from labelwright.core.items import Item, fingerprint
from labelwright.core.pictures import load_item
from labelwright.core.region_rules import OcrSettings
from labelwright.methods.pages.layout import assemble
from labelwright.methods.pages.page import Page
from labelwright.ocr.paddle import Ocr, as_page
from labelwright.sources.checkpoint import Checkpoint
from labelwright.sources.documents.text_layer import as_pieces, beyond, layer_of
from labelwright.sources.loading import library_versions
from labelwright.sources.protocol import DetectorCard, Runtime

OCR_FAMILY = "ocr"
# Raise it when the same models would give another reading, so that cached ones are not used.
_READING_VERSION = 2
_LAYER = "text layer"


class PageReader:
    """A detector of words. What it observes does not depend on any rule, or on `classes`."""

    def __init__(
        self, settings: OcrSettings, root: Path, classes: tuple[str, ...], runtime: Runtime
    ) -> None:
        self._ocr, self._uses_layer = Ocr(settings, root, runtime.threads), settings.text_layer
        self.settings = settings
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

    def load(self, item: Item) -> Image.Image:
        """The page's pixels.

        The text layer travels with the pixels, so that a node without the file reads alike.
        """
        image = load_item(item)
        if item.path and self._uses_layer:
            with as_image_errors():
                image.info[_LAYER] = layer_of(item.path, image)
        return image

    def observe(self, view: Image.Image) -> Arrays:
        """The page's text, with a box and a confidence for each character."""
        layer = view.info.get(_LAYER)
        pieces = as_pieces(layer.texts, layer.boxes) if layer else []
        from_layer = sum(len(piece.text) for piece in pieces)
        if layer is None or layer.is_of_scan:
            page = self._ocr.page(view, pieces)
        elif rest := beyond(layer.boxes, view):
            page = as_page(view, pieces + self._ocr.read(rest, layer.boxes[:0]))
        else:
            page = assemble(pieces)
        extras = {"views": np.array([[0, 0, *view.size]]), "from_layer": np.array(from_layer)}
        return page.as_arrays() | extras

    def read(self, observation: Arrays) -> tuple[Floats, Floats]:
        """The words in the page's order, with the confidence of each one's least sure character."""
        page, size = Page.from_arrays(observation), np.tile(observation["views"][0, 2:], 2)
        boxes = np.array([page.box(word) for word in page.words]).reshape(-1, 4)
        return boxes / size, np.array([page.confidence(word) for word in page.words])[:, None]
