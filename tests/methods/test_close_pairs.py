"""Finding overlapping boxes without comparing every pair gives what comparing them all does."""

import numpy as np
import pytest

from labelwright.core.boxes import iou
from labelwright.methods import overlaps, scoring
from labelwright.methods.matching import OVERLAPS, greedy, greedy_partners
from tests.methods import all_pairs


def scattered(chance, count, side=400):
    """On a coarse grid, so that edges coincide, with some boxes empty and some very large."""
    corners = chance.integers(-side // 8, side, (count, 2)) // 4 * 4
    sizes = chance.choice([0, 8, 12, 24, 32, side], (count, 2), p=[0.02, 0.2, 0.2, 0.3, 0.26, 0.02])
    return np.hstack([corners, corners + sizes]).astype(np.float32)


@pytest.mark.parametrize(("ours", "theirs"), [(0, 5), (5, 0), (6, 9), (400, 300)])
@pytest.mark.parametrize("least", [0, 0.5])
def test_close_pairs_are_those_of_the_full_table(ours, theirs, least, monkeypatch):
    monkeypatch.setattr(overlaps, "_PAIRS_AT_ONCE", 100)
    chance = np.random.default_rng(0)
    first, second = scattered(chance, ours), scattered(chance, theirs)
    groups = chance.integers(0, 2, ours), chance.integers(0, 2, theirs)
    table = iou(first, second) * (groups[0][:, None] == groups[1])
    rows, columns = np.nonzero((table > 0) & (table >= least))
    found = overlaps.close_pairs(first, second, least, groups)
    assert [column.tolist() for column in found] == [
        rows.tolist(),
        columns.tolist(),
        table[rows, columns].tolist(),
    ]


@pytest.mark.parametrize("axis", [0, 1])
def test_a_line_of_boxes_compares_few_pairs(axis):
    boxes = np.tile(np.float32([0, 0, 10, 10]), (3000, 1))
    boxes[:, axis::2] += 12 * np.arange(3000)[:, None]
    groups = np.zeros(3000, int)
    assert sum(len(rows) for rows, _ in overlaps._candidates(boxes, boxes, groups, groups)) < 9000


def test_the_closest_pair_is_partnered_first():
    first = np.float32([[0, 0, 10, 12], [0, 0, 10, 10], [50, 50, 60, 60]])
    second = np.float32([[0, 0, 10, 10], [0, 0, 10, 16]])
    pairs = overlaps.close_pairs(first, second, 0.5)
    assert greedy_partners(pairs, 3).tolist() == [1, 0, -1]


@pytest.mark.parametrize("matching", ["iou", "containment"])
def test_a_crowded_image_is_scored_as_by_the_full_table(matching):
    chance = np.random.default_rng(1)
    boxes, truth, ignored = (
        scattered(chance, 600, 160),
        scattered(chance, 500, 160),
        chance.random(500) < 0.02,
    )
    levels, one = scoring.COCO_OVERLAPS, np.zeros(600, int)
    outcome = scoring.match_images(
        boxes, one, truth, one[:500], ignored, levels, OVERLAPS[matching]
    )
    assert set(outcome.flat) == {scoring.RIGHT, scoring.WRONG, scoring.IGNORED}
    assert (
        outcome == all_pairs.match(boxes, truth[~ignored], truth[ignored], levels, matching)
    ).all()


def test_greedy_takes_each_pair_whose_rows_are_still_free():
    first, second = np.random.default_rng(0).integers(40, size=(2, 300))
    expected, used = [], set()
    for ours, theirs in zip(first, second, strict=True):
        expected.append(used.isdisjoint(rows := {("first", ours), ("second", theirs)}))
        used |= rows if expected[-1] else set()
    assert greedy(first, second).tolist() == expected
    assert not len(greedy(first[:0], second[:0]))
