"""The built-in detectors keep the contract that plug-ins are held to."""

import pytest

from labelwright.testing import check_cached_run, check_detector
from tests.sources.tiny_detectors import BUILDERS

CLASSES = ("dog", "dining_table", "cat")


@pytest.mark.parametrize("kind", BUILDERS)
def test_contract(kind, tiny_checkpoint, detector_for, no_network):
    checkpoint = tiny_checkpoint(kind)
    check_detector(checkpoint.name, CLASSES)
    cards = (detector_for(checkpoint, *classes).card for classes in (CLASSES, CLASSES[::-1]))
    assert len({card.observation_key for card in cards}) == 1


def test_other_weights_have_another_key(tiny_checkpoint, detector_for):
    keys = {detector_for(tiny_checkpoint(kind), "cat").card.observation_key for kind in BUILDERS}
    assert len(keys) == len(BUILDERS)


@pytest.mark.parametrize("kind", ["detr", "grounding-dino", "sam3"])
def test_a_cached_run_imports_no_model_library(kind, tiny_checkpoint):
    check_cached_run(tiny_checkpoint(kind).name, ["cat"])
