"""The item steps for pages, which any executor can carry: OCR, and a model that finds fields."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image

from labelwright.core.detections import Detections
from labelwright.core.evidence import Role, SourceInfo
from labelwright.core.items import Item, fingerprint
from labelwright.core.region_rules import OcrSettings
from labelwright.core.settings import Tiling
from labelwright.detection.steps.detect import Detect, TiledDetector
from labelwright.methods.pages.page import Page
from labelwright.ocr.paddle import unreadable
from labelwright.pipeline.item_steps import ItemStep, StepOutput, WorkItem
from labelwright.sources.documents.reader import PageReader
from labelwright.sources.registry import open_detector
from labelwright.sources.student import StudentDetector


@dataclass(frozen=True, kw_only=True)
class Words(StepOutput):
    """A page's words, with the layout that rules search."""

    page: Page


@dataclass(frozen=True, kw_only=True)
class ReadText(ItemStep):
    """The item step that reads a page's words: a PDF's own text, and OCR for the rest."""

    ocr: OcrSettings
    root: Path
    classes: tuple[str, ...]
    tiling: Tiling

    @cached_property
    def reader(self) -> PageReader:
        """The OCR models."""
        return PageReader(self.ocr, self.root, self.classes, self.runtime)

    @cached_property
    def _source(self) -> TiledDetector:
        return TiledDetector("reader", self.reader.checkpoint, self.reader, self.tiling)

    @property
    def info(self) -> SourceInfo:
        """The source, which is stored as `reader`."""
        return self._source.info

    @property
    def cache_key(self) -> str:
        """The key of its readings, which no rule or class is part of."""
        return self._source.cache_key

    def load(self, item: Item) -> Image.Image:
        """The pixels, with a PDF's text layer attached."""
        return self.reader.load(item)

    def run(self, work: WorkItem) -> Words:
        """A box for each word."""
        observed = work.cached(self.cache_key, self.reader.observe)
        page, views = Page.from_arrays(observed, work.item.name), observed["views"]
        # Unlike other faults, this leaves an output: the rules still get what was read.
        if fault := unreadable(page, self.ocr):
            work.outcome.faults["reader"] = fault
        fractions, confidences = self.reader.read(observed)
        found = Detections.on_whole_image(
            fractions * np.tile(views[0, 2:], 2), confidences[:, 0], -1
        )
        note = "from the PDF's own text" if observed["from_layer"] else None
        return Words(
            found, views, columns={"text": [w.text for w in page.words]}, note=note, page=page
        )


@dataclass(frozen=True, kw_only=True)
class DetectFields(Detect):
    """The item step for a model that votes beside the rules. A student is given the words too."""

    role: Role = "student"
    needs: str | None = "reader"
    reading_key: str
    """The reader's `observation_key`."""

    @cached_property
    def source(self) -> TiledDetector:
        """The model."""
        model = open_detector(self.checkpoint, self.classes, self.runtime)
        if isinstance(model, StudentDetector):
            # It is given the reader's text, so what it observes depends on that too.
            key = fingerprint(model.card.observation_key, self.reading_key)
            model.card = replace(model.card, observation_key=key)
        return TiledDetector(self.role, self.checkpoint, model, self.tiling)

    def run(self, work: WorkItem) -> StepOutput:
        """Every box that scores above the floor."""
        model, words = self.source.detector, work.outcome.outputs["reader"]
        if not (isinstance(model, StudentDetector) and isinstance(words, Words)):
            return super().run(work)
        if (seen := work.stored(self.cache_key)) is None:
            arrays = {f"0.{k}": v for k, v in model.observe(work.pixels, words.page).items()}
            seen = work.store(self.cache_key, {"views": words.views, **arrays})
        return StepOutput(self.source.detections(seen), words.views, classes=self.looks_for)
