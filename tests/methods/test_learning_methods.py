import numpy as np
import pytest

from labelwright.core.batch import FULL, PARTIAL, UNKNOWN
from labelwright.core.detections import Proposals
from labelwright.methods import scoring
from labelwright.methods.class_bias import class_biases
from labelwright.methods.crop_classifier import allowed_columns
from labelwright.methods.human_boxes import OBJECT, REFUSED, REGION, HumanBoxes
from labelwright.methods.overlaps import near_twins
from labelwright.methods.probe import training_rows
from labelwright.methods.verification import sensitive_threshold

BOXES = np.array([[20 * n, 0, 20 * n + 10, 10] for n in range(4)], np.float32)


def marks(coverage, *rows):
    """Each row is a position in BOXES, a class and a kind."""
    places, classes, kinds = np.array(rows, int).reshape(-1, 3).T
    return HumanBoxes(np.array(coverage), BOXES[places], classes, kinds)


@pytest.mark.parametrize(
    ("coverage", "silence"), [(FULL, scoring.WRONG), (PARTIAL, scoring.IGNORED)]
)
def test_a_box_is_wrong_only_where_people_say_so(coverage, silence):
    said = marks([coverage], (0, 0, OBJECT), (1, 0, REFUSED), (2, -1, REGION))
    outcome = said.judge(BOXES, np.zeros(4, int)).tolist()
    assert outcome == [scoring.RIGHT, scoring.WRONG, scoring.IGNORED, silence]


def test_only_a_class_labelled_in_full_has_background_to_learn_from():
    said = marks([FULL, PARTIAL, UNKNOWN], (0, 0, OBJECT), (1, 1, OBJECT), (2, 1, REFUSED))
    view, scores = np.array([0, 0, 80, 10]), np.full((4, 3), 0.2)
    seen = Proposals(view, BOXES, scores, np.zeros(4, bool), np.full(4, np.nan))
    rows = training_rows(seen, np.eye(4), said, 0.1, 0, 100, np.random.default_rng(0))
    np.testing.assert_array_equal(rows.targets[:, :2].T, [[1, 0, 0, 0], [np.nan, 1, 0, np.nan]])
    assert not rows.weights[:, 2].any()


@pytest.mark.parametrize("shares", [[1, 1, 1, 1], [12, 1, 1, 1], [1, 1, 0, 0]])
def test_a_class_bias_is_found_however_unequal_the_classes(shares):
    generator = np.random.default_rng(0)
    true = generator.choice(4, 400, p=np.divide(shares, sum(shares)))
    fair = 3.5 * np.eye(4)[true] + generator.normal(0, 0.8, (400, 4))
    logits = fair + np.array([-1, 1.5, 0, -0.5])
    corrected = logits - class_biases(logits[:60])
    assert (corrected.argmax(axis=1) == true).mean() > 0.93 > (logits.argmax(axis=1) == true).mean()


def test_a_crop_is_background_only_where_every_class_is_ruled_out():
    said = marks([FULL, PARTIAL], (0, 0, OBJECT), (1, 1, REFUSED), (2, -1, REGION))
    assert allowed_columns(BOXES, said).tolist() == [[1, 0, 0], [0, 0, 1], [0, 0, 0], [0, 1, 1]]


def test_a_sensitive_threshold_passes_that_share_of_new_boxes():
    generator = np.random.default_rng(0)
    thresholds = [sensitive_threshold(generator.random(39), 0.9) for _ in range(500)]
    assert 1 - np.mean(thresholds) == pytest.approx(0.9, abs=0.01)
    assert sensitive_threshold(generator.random(8), 0.9) is None
    assert sensitive_threshold(np.repeat([0, 0.3, 0.8], 10), 0.9) == 0.3


def test_only_a_near_twin_borrows_an_outline():
    moved = BOXES[[0, 2]] + [[4, 0, 4, 0], [0.3, 0, 0, 0]]
    assert near_twins(moved, np.vstack([BOXES, moved[1:]])).tolist() == [-1, 2]
    assert near_twins(moved, BOXES[:0]).tolist() == [-1, -1]
