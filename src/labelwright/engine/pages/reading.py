"""The costly part of labelling a page, which any executor can carry: OCR, and a student."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from labelwright.core.arrays import Floats, Ints
from labelwright.core.detections import Detections
from labelwright.core.items import fingerprint
from labelwright.core.region_rules import OcrSettings
from labelwright.engine.discovery import Discovery
from labelwright.engine.recipe import Recipe
from labelwright.engine.worker import Answer, Entries, Outcome, Worker, _Picture
from labelwright.methods.pages.page import Page
from labelwright.ocr.paddle import unreadable
from labelwright.sources.documents.reader import PageReader
from labelwright.sources.registry import open_detector
from labelwright.sources.student import StudentDetector


@dataclass(frozen=True, kw_only=True)
class Words(Answer):
    page: Page


@dataclass(frozen=True)
class PageRecipe(Recipe):
    ocr: OcrSettings
    root: Path
    ruled: tuple[str, ...]
    """The classes that some rule looks for."""

    def worker(self, cache: Entries) -> Worker:
        runtime, tiling = self.lineup.runtime, self.lineup.tiling
        student, covered = None, set(self.ruled)
        if checkpoint := self.checkpoints.get("student"):
            model = open_detector(checkpoint, self.classes, runtime)
            student = Discovery("student", checkpoint, model, tiling)
            covered |= set(model.card.classes)
        classes = tuple(entry.name for entry in self.classes if entry.name in covered)
        reader = PageReader(self.ocr, self.root, classes, runtime)
        if student and isinstance(model, StudentDetector):
            # It is given this reader's text, so what it observes depends on that too.
            key = fingerprint(model.card.observation_key, reader.card.observation_key)
            model.card = replace(model.card, observation_key=key)
        words = Discovery("reader", reader.checkpoint, reader, tiling)
        worker = PageWorker(words, None, student, cache)
        worker.load = reader.load
        return worker


class PageWorker(Worker):
    """Its detector reads the words, and its verifier is the student."""

    def _detect(self, source: Discovery, picture: _Picture, outcome: Outcome) -> Answer:
        reader, item = source.detector, outcome.item
        words = outcome.answers.get("detector")
        if isinstance(reader, StudentDetector) and isinstance(words, Words):
            if (seen := self.cache.get(source.cache_key, item.id)) is None:
                arrays = reader.observe(picture.pixels, words.page)
                seen = {"views": words.views, **{f"0.{k}": v for k, v in arrays.items()}}
                outcome.fresh[source.cache_key] = seen
            return Answer(source.detections(seen), words.views)
        if not isinstance(reader, PageReader):
            return super()._detect(source, picture, outcome)
        observed = self.cache.get(source.cache_key, item.id)
        if observed is None:
            observed = outcome.fresh[source.cache_key] = reader.observe(picture.pixels)
        page, views = Page.from_arrays(observed, item.name), observed["views"]
        # Unlike other faults, this leaves an answer: the rules still get what was read.
        if fault := unreadable(page, reader.settings):
            outcome.faults["reader"] = fault
        fractions, confidences = reader.read(observed)
        found = claims(fractions * np.tile(views[0, 2:], 2), confidences[:, 0], -1)
        note = "from the PDF's own text" if observed["from_layer"] else None
        return Words(found, views, texts=[w.text for w in page.words], note=note, page=page)


def claims(boxes: Floats | Ints, scores: Floats, classes: Ints | int) -> Detections:
    """On the whole page. The class -1 is none, as for a word that was only read."""
    count = len(scores)
    return Detections(
        boxes=np.asarray(boxes, np.float32).reshape(-1, 4),
        classes=np.broadcast_to(classes, count).astype(np.intp),
        scores=np.asarray(scores, np.float32),
        views=np.zeros(count, np.intp),
        cut=np.zeros(count, bool),
        baselines=np.full(count, np.nan, np.float32),
    )
