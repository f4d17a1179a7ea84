import numpy as np

from labelwright.core.rates import Rates
from labelwright.methods.selection.prospects import Prospects, worthwhile_coverage


def prospects(images, classes, n_images, known, chance=0.5, discord=0.0, rates=None):
    chances, discords = (np.zeros(len(images)) + value for value in (chance, discord))
    boxes = chances, discords, np.array(classes, int), np.array(images, int)
    return Prospects.of(*boxes, n_images, np.array(known, float), rates or Rates())


def test_one_doubtful_box_of_a_rare_class_outweighs_a_crowd_of_a_common_one():
    crowd, rare, empty = prospects([0] * 20 + [1], [0] * 20 + [1], 3, [90, 2]).merit()
    assert rare > max(crowd, empty) > 0


def test_a_box_that_the_sources_disagree_on_is_worth_more():
    agreed, disputed = prospects([0, 1], [0, 0], 2, [9], 0.9, np.array([0, 1])).merit()
    assert disputed > 1.5 * agreed


def test_the_rates_decide_whether_sure_boxes_or_doubtful_ones_cost_more():
    given = [0] * 10 + [1] * 4, [0] * 14, 2, [900], np.array([0.99] * 10 + [0.5] * 4)
    cheap, dear = (prospects(*given, rates=Rates(verified=n)).costs for n in (0, 5))
    assert cheap[0] < cheap[1]
    assert dear[0] > dear[1]


def test_a_batch_moves_on_to_the_classes_that_it_lacks():
    images = np.repeat(np.arange(30), 8)
    classes = np.searchsorted([26, 28], images, "right")
    features = np.random.default_rng(0).normal(size=(30, 64))
    given = features, prospects(images, classes, 30, [0] * 3)
    picks = worthwhile_coverage(*given, 3, np.zeros(30, bool), np.random.default_rng(0))
    assert set(classes[8 * picks]) == {0, 1, 2}


def test_from_faint_guesses_the_picks_are_typical_and_neither_blank_nor_outliers():
    kinds = np.repeat(np.arange(4), [10, 10, 10, 1])
    features = np.eye(64)[kinds] + np.random.default_rng(0).normal(0, 0.02, (31, 64))
    given = features, prospects(range(10, 31), [0] * 21, 31, [0], chance=0.1)
    picks = worthwhile_coverage(*given, 2, np.zeros(31, bool), np.random.default_rng(0))
    assert set(kinds[picks]) == {1, 2}
