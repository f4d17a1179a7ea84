"""The contracts catch the mistakes that they are there for."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

from labelwright import LabelwrightError, formats
from labelwright.testing import check_detector, check_format
from tests import blobs

COUNTER = itertools.count()
MISTAKES = {
    "not pixels": lambda boxes, scores: (boxes * 200, scores),
    "x1, y1, x2, y2": lambda boxes, scores: (boxes[:, ::-1], scores),
    "between 0 and 1": lambda boxes, scores: (boxes, scores * 100),
    "scores' shape": lambda boxes, scores: (boxes, scores[:, :1]),
    "found nothing": lambda boxes, scores: (boxes[:0], scores[:0]),
}


@pytest.fixture
def check(detector, monkeypatch):
    """Checks the blob detector, after a change to what it reads."""

    def run(change=lambda *arrays: arrays, columns=None):
        def read(self, seen):
            arrays = seen["boxes"], seen["scores"][:, columns or self.columns]
            return change(*(array.astype(np.float32) for array in arrays))

        monkeypatch.setattr(blobs.BlobDetector, "read", read)
        check_detector(detector, blobs.CHANNELS)

    return run


@pytest.mark.parametrize("breach", MISTAKES)
def test_a_wrong_reading(check, breach):
    check()
    with pytest.raises(AssertionError, match=breach):
        check(MISTAKES[breach])


def test_columns_that_ignore_the_order_of_the_classes(check):
    with pytest.raises(AssertionError, match="wrong columns"):
        check(columns=[0, 1, 2])


def test_an_answer_that_changes(check, monkeypatch):
    observe = blobs.BlobDetector.observe
    monkeypatch.setattr(
        blobs.BlobDetector,
        "observe",
        lambda *given: observe(*given) | {"n": np.array(next(COUNTER))},
    )
    with pytest.raises(AssertionError, match="two answers"):
        check()


@pytest.mark.parametrize(
    ("change", "breach"),
    [
        ({"keeps_unknown": True}, "images' `(unknown|partial)`"),
        ({"keeps_weights": True}, "The boxes"),
        ({"keeps_masks": True}, "mask was lost"),
        ({"recognise": None}, "No format recognises"),
    ],
)
def test_a_format_that_promises_too_much(change, breach, monkeypatch):
    get = formats.get

    def changed(asked):
        return replace(get(asked), **change) if asked == "kitti" else get(asked)

    for module in (formats, formats.registry):
        monkeypatch.setattr(module, "get", changed)
    with pytest.raises(AssertionError, match=breach):
        check_format("kitti", datasets=4)


def test_rounding_needs_a_tolerance():
    with pytest.raises(AssertionError, match="moved by"):
        check_format("voc")


def test_a_plug_in_that_cannot_be_imported_is_named(detector, monkeypatch):
    monkeypatch.delattr(blobs, "BlobDetector")
    with pytest.raises(LabelwrightError, match=r"BlobDetector.*uninstall the package blobs"):
        check_detector(detector, blobs.CHANNELS)
