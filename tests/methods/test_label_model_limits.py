"""The default label model on rare classes, constant sources, and votes too few to decide."""

import numpy as np
import pytest
from scipy.special import softmax

from labelwright.methods.label_models import FAILED, LabelModel, MajorityVote
from tests.methods.made_up_votes import World

RARE = (0.97, 0.03)


@pytest.mark.parametrize("n_sources", [1, 2, 6])
@pytest.mark.parametrize("sizes", [(3, 37), (1, 999), (2, 5, 300)])
def test_the_class_balance_never_overrules_sources_that_agree(n_sources, sizes):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    votes = np.tile(labels[:, None], n_sources)
    model = LabelModel().fit(votes)
    np.testing.assert_array_equal(model.predict(votes), labels)
    scores = model.contributions(votes).sum(axis=1) + model.prior_contributions(votes)
    np.testing.assert_allclose(softmax(scores, axis=1), model.predict_proba(votes), atol=1e-4)


@pytest.mark.parametrize(
    ("accuracies", "coverage"), [((0.9, 0.8, 0.7, 0.65), 0.9), (np.linspace(0.65, 0.9, 10), 0.2)]
)
def test_a_rare_class_is_found_as_well_as_by_the_true_model(accuracies, coverage):
    world = World(RARE)
    votes = world.judges(*accuracies, coverage=coverage)
    weights = np.log(accuracies) - np.log1p(-np.array(accuracies))
    best = np.where(votes < 0, 0, 2 * votes - 1) @ weights > np.log(RARE[0] / RARE[1])
    voted, model = (votes >= 0).any(axis=1), LabelModel()
    assert world.accuracy(model, votes) > np.mean((best == world.truth)[voted]) - 0.01
    assert model.class_prior_[1] == pytest.approx(RARE[1], abs=0.02)
    np.testing.assert_allclose(model.accuracy_, accuracies, atol=0.05)


@pytest.mark.parametrize("n_items", [50_000, 120_000])
def test_a_rare_class_is_found_in_a_large_table(n_items):
    votes = World(RARE, n_items).judges(*np.linspace(0.55, 0.9, 20), coverage=0.3)
    assert LabelModel().fit(votes).class_prior_[1] == pytest.approx(RARE[1], abs=0.005)


def test_a_lone_vote_that_overlaps_show_to_be_wrong_yields_but_is_left_unsure():
    votes = World(RARE).judges(*[0.75] * 10, coverage=0.2)
    (common, _), (_, rare) = LabelModel().fit(votes).predict_proba([[1] + [-1] * 9, [1] * 10])
    assert 0.5 < common < 0.65
    assert rare > 0.99


def test_human_labels_can_overrule_the_only_source():
    world = World(RARE, 2000)
    votes = world.judges(0.8)
    human = np.where(np.arange(2000) < 200, world.truth, -1)
    model = LabelModel().fit(votes, human)
    assert model.predict([[1]]).tolist() == [0]
    assert not np.isnan(model.accuracy_[0])


@pytest.mark.parametrize("coverage", [1, 0.9])
def test_a_constant_source_is_no_evidence(coverage):
    world = World((0.8, 0.2), 1000)
    others = world.judges(0.9, 0.8, 0.7, coverage=0.5)
    votes = np.column_stack([others, world.rule(1, coverage, coverage)])
    model, voted = LabelModel().fit(votes), (others >= 0).any(axis=1)
    assert model.constant_.tolist() == [False, False, False, True]
    assert np.isnan(model.accuracy_[3])
    assert not model.contributions(votes)[:, 3].any()
    expected = LabelModel().fit(others).predict_proba(others)
    np.testing.assert_allclose(model.predict_proba(votes)[voted], expected[voted], atol=0.01)
    assert model.predict_proba(votes)[~voted].max() < 0.52


def test_constant_sources_alone_give_a_guess_with_no_confidence():
    votes = np.ones((30, 3), int)
    model = LabelModel().fit(votes)
    assert model.predict(votes).all()
    assert model.predict_proba(votes).max() < 0.52


def test_a_broad_rule_and_a_worker_who_met_one_class_are_not_constant():
    world = World((0.9, 0.1))
    worker = np.where(np.arange(4000) < 12, 0, FAILED)
    votes = np.column_stack([world.rule(0, 0.99, 0.1), worker, world.judges(0.95, 0.95)])
    assert not LabelModel().fit(votes).constant_.any()


def test_no_accuracy_is_given_without_enough_overlap():
    world = World(n_items=600)
    rules = np.column_stack([world.rule(n % 2, 0.1, 0.02) for n in range(5)])
    for votes in (rules, world.judges(0.9), world.judges(0.9, 0.6)):
        assert np.isnan(LabelModel().fit(votes).accuracy_).all()
    votes = np.column_stack([world.judges(0.8, 0.8, 0.8), world.judge(0.9, coverage=0.01)])
    assert np.isnan(LabelModel().fit(votes).accuracy_).tolist() == [False, False, False, True]


def test_rules_that_fire_together_for_another_reason_are_not_taken_for_a_class():
    world = World()
    is_long = world.chance(0.4)
    rules = [world.rule(n % 2, 0.6, 0.1) for n in range(8)]
    votes = np.column_stack([np.where(is_long | world.chance(0.1), rule, -1) for rule in rules])
    assert world.accuracy(LabelModel(), votes) > world.accuracy(MajorityVote(), votes) - 0.01


def test_a_narrow_rule_wins_against_a_broad_one_that_it_lies_within():
    world = World((0.3, 0.15, 0.55))
    narrow = world.rule(1, 0.7, 0.005)
    broad = np.where(narrow == 1, 0, world.rule(0, 0.95, 0.3))
    votes = np.column_stack([broad, narrow, world.rule(2, 0.4, 0.01), world.rule(2, 0.3, 0.01)])
    assert LabelModel().fit(votes).predict([[0, 1, -1, -1]]).tolist() == [1]


def test_busy_workers_who_always_click_one_label_are_not_taken_for_rules():
    world = World(n_items=3000)
    crowd = world.judges(*[0.72] * 40, coverage=0.1)
    batch = world.chance(0.4)
    spam = [np.where(batch & world.chance(0.7), 1, -1) for _ in range(3)]
    votes = np.column_stack([crowd, *spam])
    assert world.accuracy(LabelModel(), votes) > world.accuracy(LabelModel(), crowd) - 0.03


def test_a_source_that_nearly_always_says_the_same_is_constant_if_others_disagree():
    votes = World((0.7, 0.3), 1000).judges(0.85, 0.85, 0.85, coverage=0.3)
    lazy = np.where(np.arange(1000) < 3, 0, 1)
    model = LabelModel().fit(np.column_stack([votes, lazy]))
    assert model.constant_.tolist() == [False, False, False, True]
    assert model.predict([[1, 1, 1, 1], [0, -1, -1, 1]]).tolist() == [1, 0]


def test_a_good_judge_of_a_very_rare_class_is_not_constant():
    votes = World((0.99, 0.01), 2000).judges(0.999, 0.7, 0.7)
    assert not LabelModel().fit(votes).constant_.any()


def test_judges_that_agree_no_more_than_chance_do_not_overrule_their_own_agreement():
    votes = World((0.5, 0.5), 1000).judges(0.9, 0.45, 0.45, coverage=0.6)
    said = votes.max(axis=1)
    agreed = (said >= 0) & ((votes == said[:, None]) | (votes < 0)).all(axis=1)
    np.testing.assert_array_equal(LabelModel().fit(votes).predict(votes)[agreed], said[agreed])


def test_two_judges_that_disagree_are_a_tie():
    votes = np.repeat([[0, 0], [0, 1], [1, 1], [1, 0]], [640, 650, 280, 150], axis=0)
    model = LabelModel().fit(votes)
    np.testing.assert_allclose(model.predict_proba([[0, 1], [1, 0]]), 0.5, atol=1e-3)


def test_all_sources_together_are_never_overruled_without_people():
    votes = World(RARE, 20_000).judges(0.62, 0.62, 0.62)
    assert LabelModel().fit(votes).predict([[1, 1, 1]]).tolist() == [1]
