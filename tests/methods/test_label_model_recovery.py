"""The label models find the parameters that made the votes."""

import numpy as np
import pytest
from scipy import sparse
from scipy.special import softmax

from labelwright.core.errors import LabelwrightError
from labelwright.methods.label_models import FAILED, DawidSkene, LabelModel, MajorityVote, OneCoin
from labelwright.methods.vote_diagnostics import gold_accuracy
from tests.methods.made_up_votes import World

ACCURACIES = (0.9, 0.8, 0.7, 0.6, 0.5)
BALANCE = (0.5, 0.3, 0.2)


@pytest.mark.parametrize("kind", [OneCoin, DawidSkene, LabelModel])
def test_recovers_accuracies(kind):
    model = kind().fit(World(BALANCE).judges(*ACCURACIES, coverage=0.8))
    np.testing.assert_allclose(model.accuracy_, ACCURACIES, atol=0.035)
    np.testing.assert_allclose(model.class_prior_, BALANCE, atol=0.04)
    assert (np.diff(model.weights_) < 0).all()


@pytest.mark.parametrize("kind", [DawidSkene, LabelModel])
def test_recovers_which_classes_a_source_confuses(kind):
    world = World(BALANCE)
    confused = np.where((world.truth == 1) & world.chance(0.6), 2, world.truth)
    model = kind().fit(np.column_stack([confused, world.judges(0.8, 0.8, 0.8)]))
    np.testing.assert_allclose(
        model.confusion_[0], [[1, 0, 0], [0, 0.4, 0.6], [0, 0, 1]], atol=0.06
    )


def test_probabilities_are_calibrated():
    world = World(BALANCE, 10_000)
    votes = world.judges(*ACCURACIES, coverage=0.7)
    probabilities = LabelModel().fit(votes).predict_proba(votes).ravel()
    bins = (probabilities * 5).astype(int).clip(max=4)
    gaps = np.bincount(bins, np.eye(3)[world.truth].ravel() - probabilities) / np.bincount(bins)
    assert abs(gaps).max() < 0.04


def test_a_large_table_is_sampled_without_losing_a_rare_source():
    world = World(BALANCE, 150_000)
    votes = np.column_stack([world.judges(0.8, 0.8, 0.8, 0.8), world.judge(0.6, coverage=0.002)])
    model = LabelModel().fit(votes)
    np.testing.assert_allclose(
        model.accuracy_, gold_accuracy(votes, world.truth).estimate, atol=0.02
    )
    np.testing.assert_allclose(model.class_prior_, BALANCE, atol=0.02)


def test_ranks_one_class_rules_where_dawid_skene_collapses():
    world = World()
    false_alarms = [0.01, 0.01, 0.05, 0.05, 0.25, 0.25]
    votes = np.column_stack([world.rule(n % 2, 0.3, rate) for n, rate in enumerate(false_alarms)])
    model = LabelModel()
    assert world.accuracy(model, votes) > world.accuracy(MajorityVote(), votes) + 0.02
    assert model.weights_[:4].min() > model.weights_[4:].max()
    assert world.accuracy(DawidSkene(), votes) < 0.6


def test_silence_is_evidence_and_failure_is_not():
    world = World()
    votes = np.column_stack([world.rule(1, 0.9, 0.1), world.judges(0.7, 0.7, 0.7)])
    votes[world.chance(0.5), 0] = FAILED
    model = LabelModel().fit(votes)
    fired, silent, failed = model.contributions([[1, 0, 1, 1], [-1, 0, 1, 1], [-2, 0, 1, 1]])[:, 0]
    # Had the failures been read as silence, its silence would be worth log(0.55 / 0.95).
    np.testing.assert_allclose(np.diff([fired, silent]).ravel(), np.log([9, 1 / 9]), atol=0.5)
    assert not failed.any()


def test_learns_that_judges_abstain_more_on_one_class():
    world = World()
    votes = world.judges(0.75, 0.75, 0.75, 0.75, coverage=(0.15, 0.75))
    assert world.accuracy(LabelModel(), votes) > world.accuracy(DawidSkene(), votes) + 0.02


def test_batches_of_work_are_not_taken_for_classes():
    world = World()
    votes = world.judges(*[0.75] * 6)
    votes[:2000, :3] = votes[2000:, 3:] = -1
    assert world.accuracy(LabelModel(), votes) > world.accuracy(MajorityVote(), votes) - 0.01


@pytest.mark.parametrize("changed", [0, 0.05, 0.2])
def test_copies_of_a_weak_judge_count_once(changed):
    world = World(BALANCE)
    votes = world.judges(0.8, 0.75, 0.7, 0.5)
    copied = np.column_stack([votes, *(world.altered(votes[:, 3], changed) for _ in range(3))])
    model = LabelModel()
    assert world.accuracy(model, copied) > world.accuracy(LabelModel(), votes) - 0.01
    assert model.groups_ == [[3, 4, 5, 6]]


def test_a_copy_of_a_rule_adds_no_confidence_even_where_it_failed():
    world = World()
    votes = np.column_stack([world.rule(n % 2, 0.4, 0.1) for n in range(4)])
    copied = np.column_stack([votes, np.where(world.chance(0.3), FAILED, votes[:, 0])])
    model = LabelModel().fit(copied)
    assert model.groups_ == [[0, 4]]
    expected = LabelModel().fit(votes).predict_proba(votes)
    np.testing.assert_allclose(model.predict_proba(copied), expected, atol=0.08)


@pytest.mark.parametrize("others", [(), (0.7,), (0.7, 0.6), (0.5, 0.5)])
def test_good_judges_are_not_copies_for_agreeing(others):
    assert LabelModel().fit(World().judges(0.97, 0.97, 0.97, *others)).groups_ == []


def test_a_family_has_one_voice():
    votes = World().judges(0.8, 0.8, 0.8, 0.8, 0.8)
    model = LabelModel().fit(votes, families=["a", None, "a", None, "a"])
    assert model.groups_ == [[0, 2, 4]]
    assert model.predict([[1, 0, 1, 0, 1]]).tolist() == [0]


def test_contributions_add_up_to_the_probabilities():
    world = World(BALANCE)
    rule = world.rule(1, 0.6, 0.1)
    votes = np.column_stack([rule, rule, world.judges(0.8, 0.7, coverage=0.8)])
    votes[world.chance(0.2), 1] = FAILED
    features = np.eye(3)[world.truth] + world.random.normal(size=(4000, 3))
    model = LabelModel().fit(votes, features=features)
    votes, features = votes[votes[:, 2] >= 0], features[votes[:, 2] >= 0]
    scores = model.contributions(votes).sum(axis=1) + model.feature_contributions(features)
    np.testing.assert_allclose(
        softmax(scores + model.prior_contributions(votes), axis=1),
        model.predict_proba(votes, features=features),
        atol=1e-4,
    )


def test_human_labels_on_disputed_items_settle_which_of_two_sources_is_right():
    world = World()
    votes = world.judges(0.6, 0.95)
    human = np.full(len(votes), -1)
    disputed = np.flatnonzero(votes[:, 0] != votes[:, 1])[:30]
    human[disputed] = world.truth[disputed]
    assert world.accuracy(LabelModel(), votes, y=human) > 0.93


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_features_settle_disputes_but_label_nothing_alone(form):
    world = World()
    votes = world.judges(0.75, 0.75, coverage=0.7)
    features = form(world.truth[:, None] + world.random.normal(size=(4000, 3)) / 2)
    model = LabelModel()
    assert world.accuracy(model, votes, features=features) > 0.87
    assert (model.predict(votes, features=features)[(votes < 0).all(axis=1)] == -1).all()
    with pytest.raises(LabelwrightError, match="fitted without features"):
        model.fit(votes).predict(votes, features=features)
