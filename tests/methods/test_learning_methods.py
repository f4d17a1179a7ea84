import numpy as np
import pytest
from labelwright.methods.nearest_crops import nearest_class

from labelwright.core.batch import FULL, PARTIAL, UNKNOWN
from labelwright.core.detections import Proposals
from labelwright.detection.steps.segment import near_twins
from labelwright.methods import scoring
from labelwright.methods.calibration import fit_calibration
from labelwright.methods.human_boxes import OBJECT, REFUSED, REGION, HumanBoxes
from labelwright.methods.probability import logit, sigmoid
from labelwright.methods.probe import training_rows
from labelwright.methods.suspects import find_suspects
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


def test_calibration_recovers_true_probabilities_and_spares_unjudged_classes():
    generator = np.random.default_rng(0)
    truth = generator.uniform(0.02, 0.98, 8000)
    scores, names = sigmoid(logit(truth) / 1.4 - 1), ["car"] * 8000
    fitted = fit_calibration(scores, names, {}, generator.random(8000) < truth, images=500)
    assert np.abs(fitted.apply(scores, names, {}) - truth).max() < 0.04
    assert fitted.apply(np.array([0.3]), ["bus"], {}) == 0.3


def test_a_sensitive_threshold_passes_that_share_of_new_boxes():
    generator = np.random.default_rng(0)
    thresholds = [sensitive_threshold(generator.random(39), 0.9) for _ in range(500)]
    assert 1 - np.mean(thresholds) == pytest.approx(0.9, abs=0.01)
    assert sensitive_threshold(generator.random(8), 0.9) is None
    assert sensitive_threshold(np.repeat([0, 0.3, 0.8], 10), 0.9) == 0.3


def test_a_close_call_between_crops_names_nothing():
    references = {"car": np.array([[1.0, 0]] * 9), "van": np.array([[0, 1.0]])}
    assert nearest_class(np.array([0.6, 0.8]), references) == ("van", 0.8)
    assert nearest_class(np.array([0.7, 0.71]), references) is None


def test_only_a_near_twin_borrows_an_outline():
    own, borrowed = near_twins(BOXES[[0, 2]] + [[4, 0, 4, 0], [0.3, 0, 0, 0]], BOXES)
    assert (own.tolist(), borrowed.tolist()) == ([1], [2])
    assert not len(near_twins(BOXES, BOXES[:0])[0])


def test_each_fault_is_blamed_once_and_a_sound_box_comes_last():
    given = BOXES[:3] + np.array([[0] * 4, [5, 0, 5, 0], [0] * 4])
    said = HumanBoxes(np.array([FULL, FULL]), given, np.array([0, 0, 1]), np.full(3, OBJECT))
    found = find_suspects(said, BOXES, np.zeros(4, int), np.full(4, 0.9))
    assert [s.kind for s in found[1:]] == ["misplaced", "misnamed", "missed"]
    assert found[0].score < min(s.score for s in found[1:]) / 100
    assert found[2].suggested_column == 0
