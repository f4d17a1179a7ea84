"""What each source is taken to say of a proposal."""

import numpy as np
import pytest

from labelwright.core.detections import Detections
from labelwright.core.evidence import SourceInfo
from labelwright.methods.fusion import opinions
from labelwright.methods.proposals import Finding, propose

LEFT, RIGHT = [10, 10, 18, 18], [50, 50, 90, 90]


def finding(role, box, score):
    source = SourceInfo(role, role, "model", "1", "1", "family", "nothing")
    found = Detections.on_whole_image(np.array([box], float), np.array([score]), np.array([0]))
    return Finding(source, found, np.array([[0, 0, 100, 100]]), np.ones(1, bool))


def test_a_blind_zero_shot_detector_does_not_veto_the_fine_tuned_one():
    findings = [finding("detector", RIGHT, 0.9), finding("finetuned", LEFT, 0.9)]
    said = opinions(propose(findings, False), None, ["detector", "finetuned"], 1)
    by_name, learned = said.odds["detector"], said.odds["finetuned"]
    assert by_name[1] == pytest.approx(learned[1] - 2)
    assert said.alone["detector"][1] < learned[1] - 7
    # The fine-tuned detector has seen the classes, so its silence counts in full.
    assert learned[0] == pytest.approx(said.alone["detector"][1])
