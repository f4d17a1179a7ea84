from types import SimpleNamespace

import numpy as np

from labelwright.core.batch import FULL, UNKNOWN
from labelwright.methods.fusion import CENTRE, Fusion, Opinions
from labelwright.methods.human_boxes import EVERY_CLASS, OBJECT, REGION
from labelwright.methods.probability import logit
from labelwright.methods.pseudo_labels import pseudo_labels

CLASSES = np.array(["cat", "dog"], object)


def candidates(*rows, dissent=0):
    """Each row is a class's position, a score, and the chance that it is an object at all."""
    classes, scores, existence = np.reshape(rows, (-1, 3)).T
    columns = {"class": CLASSES[classes.astype(int)], "score": scores}
    boxes = np.arange(len(rows))[:, None] * 20.0 + [0, 0, 10, 10]
    odds = logit(existence) - CENTRE
    said = Opinions({"detector": odds}, {"detector": odds - dissent}, {}, np.zeros(0))
    return SimpleNamespace(
        columns=columns,
        classes=classes.astype(int),
        existence=existence,
        boxes=boxes,
        opinions=said,
        features={"verifier_support": 0},
    )


def test_doubt_is_ignored_and_a_class_that_nothing_finds_is_not_background():
    found = candidates((0, 0.9, 0.9), (0, 0.2, 0.2), (1, 0.03, 0.9), (1, 0.01, 0.01))
    labels, empty = pseudo_labels([found, candidates()], list(CLASSES), Fusion.of_detector(2))
    assert labels.kinds.tolist() == [OBJECT, REGION, REGION]
    assert labels.classes.tolist() == [0, EVERY_CLASS, EVERY_CLASS]
    assert labels.coverage.tolist() == empty.coverage.tolist() == [FULL, UNKNOWN]
    assert not len(empty.boxes)


def test_a_box_that_only_the_learner_sees_is_neither_taught_nor_background():
    images = [candidates((0, 0.9, 0.9)), candidates((0, 0.9, 0.9), dissent=5)]
    agreed, disputed = pseudo_labels(images, list(CLASSES), Fusion.of_detector(2))
    assert (agreed.kinds.tolist(), disputed.kinds.tolist()) == ([OBJECT], [REGION])
