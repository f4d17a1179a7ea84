"""`check_step` passes the built-in item steps, and names what a faulty one does wrong."""

import threading
from dataclasses import dataclass, replace
from itertools import count

import numpy as np
import pytest
from PIL import Image

from labelwright.core.evidence import SourceInfo
from labelwright.core.ontology import ObjectClass
from labelwright.core.region_rules import OcrSettings
from labelwright.core.settings import Tiling
from labelwright.detection.documents.steps import DetectFields, ReadText
from labelwright.detection.steps.detect import Detect
from labelwright.detection.steps.segment import Segment
from labelwright.pipeline.item_steps import ItemStep, StepOutput
from labelwright.sources.checkpoint import locate
from labelwright.sources.sam2 import SegmentMask
from labelwright.testing import check_step
from tests import blobs
from tests.documents.pages import piece

CALLS = count()


@dataclass(frozen=True, kw_only=True)
class Brightness(ItemStep):
    needs: str = "detector"
    fault: object = None

    @property
    def info(self):
        identity = str(next(CALLS)) if self.fault == "identity" else "1"
        return SourceInfo("brightness", "check", "mean", "1", identity, "mean", "nothing")

    def run(self, work):
        key = "other" if self.fault == "key" else self.cache_key
        level = work.cached(key, lambda image: {"level": np.mean(image, keepdims=True) / 255})
        scores = level["level"].ravel() + (next(CALLS) if self.fault == "answer" else 0)
        if self.fault == "pixels":
            work.pixels.load()
        seen = work.outcome.outputs["detector"]
        return StepOutput(replace(seen.found, scores=scores), seen.views, about=np.arange(1))


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (threading.Lock(), "does not pickle"),
        ("identity", "The source of a copy"),
        ("answer", "two answers"),
        ("key", "another key"),
        ("pixels", "pixels of a cached image"),
    ],
    ids=lambda value: value if isinstance(value, str) else "lock",
)
def test_a_breach_is_named(fault, message):
    check_step(Brightness())
    with pytest.raises(AssertionError, match=message):
        check_step(Brightness(fault=fault))


def test_the_built_in_steps_keep_the_contract(detector, tmp_path, monkeypatch):
    def outline(self, tile, boxes):
        return [SegmentMask(np.ones((9, 9), bool), 5, 5, 0.9) for _ in boxes]

    monkeypatch.setattr("labelwright.sources.sam2.Sam2Refiner.segment", outline)
    monkeypatch.setattr("labelwright.ocr.paddle.Ocr.read", lambda *_: [piece("Total", 10, 10)])
    shown = Image.open(blobs.draw(tmp_path / "a.png", (blobs.RED, (10, 10, 60, 60))))
    segmenter = locate(str(blobs.save_detector(tmp_path / "segmenter", model_type="sam2")))
    model = {"checkpoint": locate(str(detector)), "classes": (ObjectClass(name="red"),)}
    check_step(Detect(**model, tiling=Tiling()), shown)
    check_step(DetectFields(**model, tiling=Tiling(), reading_key="words"), shown)
    check_step(Segment(checkpoint=segmenter, size=512), shown)
    check_step(ReadText(ocr=OcrSettings(), root=tmp_path, classes=("total",), tiling=Tiling()))
