import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from labelwright import LabelwrightError
from labelwright.methods import selection
from labelwright.methods.selection import diversity
from labelwright.methods.selection.detection import (
    box_disagreement,
    inconsistency,
    with_background,
)


def ranked(score):
    return lambda x, p, budget, seen, seed: selection.highest(score(x, p), budget, seen, seed)


def committee(score):
    return ranked(lambda x, p: score([p, p[::-1], np.roll(p, 1, axis=1)]))


CHOOSERS = {
    "least_confidence": ranked(lambda x, p: selection.least_confidence(p)),
    "margin": ranked(lambda x, p: selection.margin(p)),
    "entropy": ranked(lambda x, p: selection.entropy(p)),
    "plane": ranked(lambda x, p: selection.plane_nearness(x, np.ones(x.shape[1]), [-1])),
    "window": lambda x, p, *rest: selection.in_window(p[:, 0] - 0.5, *rest)[0],
    "k_center": lambda x, p, *rest: selection.k_center(x, *rest),
    "coverage": lambda x, p, *rest: selection.coverage(x, *rest),
    "default": lambda x, p, *rest: selection.doubtful_coverage(x, selection.margin(p), *rest),
    "sparsity": ranked(lambda x, p: selection.sparsity(x)),
    "badge": selection.badge,
    "vote_entropy": committee(selection.vote_entropy),
    "vote_margin": committee(selection.vote_margin),
    "variance": committee(selection.probability_variance),
    "disagreement": ranked(lambda x, p: selection.disagreement(p, p[::-1])),
    "similar": ranked(lambda x, p: selection.similarity_to(x, x[:1])),
}


def pool(count=60, width=5, seed=0):
    generator = np.random.default_rng(seed)
    return generator.normal(size=(count, width)), generator.dirichlet(np.ones(3), count)


@pytest.mark.parametrize("name", CHOOSERS)
def test_every_chooser_keeps_the_contract(name):
    x, p = pool()
    one_class = np.eye(3)[np.zeros(60, int)]
    cases = [(x, p), (sparse.csr_array(x.clip(0)), p), (x[:1].repeat(60, 0), one_class)]
    for features, probabilities in [*cases, (x[:1], p[:1])]:
        count, before = len(probabilities), (features.copy(), probabilities.copy())
        for seen in (np.zeros(count, bool), np.arange(count) % 3 == 0, np.ones(count, bool)):
            for budget in (0, 7, 500):
                picks = CHOOSERS[name](features, probabilities, budget, seen, 1)
                assert len(picks) == len(set(picks)) == min(budget, (~seen).sum())
                assert not seen[picks].any()
                assert list(picks) == list(CHOOSERS[name](features, probabilities, budget, seen, 1))
        assert abs(features - before[0]).sum() == abs(probabilities - before[1]).sum() == 0
    with pytest.raises(LabelwrightError, match="60 booleans"):
        CHOOSERS[name](x, p, 3, [1, 2], 0)


def test_the_uncertainty_scores_differ_as_defined():
    p = [[0.5, 0.5, 0], [0.4, 0.3, 0.3], [1, 0, 0]]
    assert selection.least_confidence(p) == pytest.approx([0.5, 0.6, 0])
    assert selection.margin(p) == pytest.approx([1, 0.9, 0])
    assert selection.entropy(p) == pytest.approx([np.log(2), 1.0889, 0], abs=1e-4)
    assert selection.disagreement(p, [[0, 1, 0]] * 3) == pytest.approx([0.5, 1.7, 2])
    assert selection.plane_nearness([[0, 0], [3, 4]], [3, 4], [-5]) == pytest.approx([-1, -4])


def test_the_window_is_drawn_with_the_chance_that_it_states():
    gaps = np.linspace(-0.495, 0.495, 100)
    draws = [selection.in_window(gaps, 5, seed=seed) for seed in range(400)]
    shares = np.bincount(np.concatenate([rows for rows, _ in draws]), minlength=100) / 400
    assert {chance for _, chance in draws} == {0.25}
    assert shares == pytest.approx(0.25 * (abs(gaps) < 0.1), abs=0.08)


def test_a_committee_that_shares_its_doubt_does_not_disagree():
    opinions = [[[0.51, 0.49], [0.9, 0.1]], [[0.51, 0.49], [0.1, 0.9]]]
    assert selection.vote_entropy(opinions) == pytest.approx([0, np.log(2)], abs=0.002)
    assert selection.vote_margin(opinions) == pytest.approx([0, 1], abs=0.002)
    assert selection.probability_variance(opinions) == pytest.approx([0, 0.32])


def test_k_center_gives_the_plain_greedy_picks(monkeypatch):
    monkeypatch.setattr(diversity, "_CONTENDERS", 16)
    x, expected = np.float32(pool(800, 8)[0] + 1000), [0, 1, 2]
    for _ in range(60):
        expected.append(cdist(x, x[expected]).min(axis=1).argmax())
    assert list(selection.k_center(x, 60, np.arange(800) < 3)) == expected[3:]


@pytest.mark.parametrize("references", [10_000, 150])
def test_sparsity_finds_the_lonely_row(monkeypatch, references):
    monkeypatch.setattr(diversity, "_MOST_REFERENCES", references)
    x = pool(200)[0]
    x[17] += 9
    scores, exact = selection.sparsity(x, 3), np.sort(cdist(x, x))[:, 1:4].mean(axis=1)
    assert scores.argmax() == 17
    assert (scores >= exact - 1e-4).all()
    assert scores.mean() == pytest.approx(exact.mean(), rel=0.15)


def test_badge_draws_as_k_means_plus_plus_does_on_the_full_gradients():
    x, p = pool(6, 3)
    gradients = ((p - np.eye(3)[p.argmax(axis=1)])[:, :, None] * x[:, None]).reshape(6, -1)
    apart, first = cdist(gradients, gradients) ** 2, (gradients**2).sum(axis=1).argmax()
    second, after = apart[first] / apart[first].sum(), np.minimum(apart[first], apart)
    third = second @ (after / after.sum(axis=1, keepdims=True))
    picks = np.array([selection.badge(x, p, 3, seed=seed) for seed in range(600)])
    assert set(picks[:, 0]) == {first}
    for column, expected in ((1, second), (2, third)):
        assert np.bincount(picks[:, column], minlength=6) / 600 == pytest.approx(expected, abs=0.06)


def test_coverage_starts_with_one_typical_row_of_each_cluster():
    x = np.vstack([np.eye(5).repeat(40, axis=0) * 20 + pool(200)[0], np.full((1, 5), 30)])
    assert sorted(selection.coverage(x, 5) // 40) == [0, 1, 2, 3, 4]


def test_the_default_skips_near_duplicates_that_margin_takes():
    x, p = (each.repeat(10, axis=0) for each in pool())
    x, doubt = x + 1e-3 * pool(600, seed=1)[0], selection.margin(p)
    seen = np.arange(600) == doubt.argmax()
    originals = selection.doubtful_coverage(x, doubt, 10, seen) // 10
    assert len({*originals, doubt.argmax() // 10}) == 11
    assert doubt[10 * originals].mean() > np.median(doubt)
    assert len(set(selection.highest(doubt, 10, seen) // 10)) == 2


def test_a_crowd_of_copies_does_not_hide_the_other_doubtful_rows():
    x, doubt = pool(1000, 8)[0], np.linspace(1, 0, 1000)
    copies = np.r_[np.zeros(4000, int), np.arange(1000)]
    seen = np.arange(5000) == 0
    picks = selection.doubtful_coverage(x[copies], doubt[copies], 10, seen, breadth=2)
    assert copies[picks].min() > 0 and np.median(copies[picks]) < 100


def test_a_mirror_that_sees_the_same_scores_nothing_and_an_empty_image_is_not_last():
    box, mirrored = np.array([[10.0, 0, 30, 20]]), np.array([[70.0, 0, 90, 20]])
    half, sure = (with_background(np.array([0]), np.array([s]), 2) for s in (0.5, 0.9))
    scores = [
        selection.mirror_score(box, half, mirrored, half, 100),
        selection.mirror_score(box, half, mirrored, sure, 100),
        selection.mirror_score(box[:0], half[:0], mirrored, half, 100),
    ]
    assert scores[0] == pytest.approx(0, abs=1e-9)
    assert scores[1] == pytest.approx(np.log(2) * 0.4 * np.log(9) / 2, rel=0.06)
    assert scores[2] > scores[1]
    assert selection.by_image(np.array(scores), np.arange(3), 4)[3] == scores[1]
    assert selection.box_disagreement(box, sure, box, sure) == 0
    assert selection.box_disagreement(box, sure, mirrored, sure) == pytest.approx(1.8 / 2.8)


def test_a_crowd_of_boxes_is_compared_without_a_table_of_all_pairs():
    corner = 20.0 * np.indices((80, 80)).reshape(2, -1).T
    boxes = np.hstack([corner, corner + 10])
    beliefs = with_background(np.zeros(len(boxes), int), np.full(len(boxes), 0.9), 1)
    tracemalloc.start()
    apart = inconsistency(boxes, beliefs, boxes[1:], beliefs[1:])
    share = box_disagreement(boxes, beliefs, boxes[1:], beliefs[1:])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.flatnonzero(apart).tolist() == [0]
    assert share == pytest.approx(0.9 / (1 + 0.9 * (2 * len(boxes) - 1)))
    assert peak < len(boxes) ** 2
