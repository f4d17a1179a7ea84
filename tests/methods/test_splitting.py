from collections import Counter

import numpy as np
import polars as pl
import pytest

from labelwright.methods.splitting import (
    extend_folds,
    is_held_out,
    is_held_out_row,
    split_groups,
    split_stratified,
)

SHARES = {"val": 0.2, "test": 0.1}


def split(classes, groups=None, shares=SHARES, seed=0, declared=None):
    """`classes` has a list for each item."""
    groups = pl.Series(groups or [f"item {n}" for n in range(len(classes))])
    labels = pl.DataFrame({"class": classes}, {"class": pl.List(pl.String)}).with_row_index("row")
    declared = declared and pl.Series(declared, dtype=pl.String)
    return split_stratified(groups, labels.explode("class"), shares, seed, declared).to_list()


def splits_of(name, classes, splits):
    return Counter(one for own, one in zip(classes, splits, strict=True) if name in own)


@pytest.mark.parametrize("seed", range(20))
def test_rare_classes_reach_each_split_and_the_shares_hold(seed):
    classes = [["car"]] * 141 + [["car", "owl"]] * 3 + [["fox"]] * 3 + [["bus", "car"]] * 20
    classes += [["one"]] + [["two"]] * 2 + [[]] * 30
    splits = split(classes, seed=seed)
    assert Counter(splits) == {"train": 140, "val": 40, "test": 20}
    for name in ("owl", "fox"):
        assert splits_of(name, classes, splits) == {"train": 1, "val": 1, "test": 1}
    assert splits_of("two", classes, splits) == {"train": 1, "val": 1}
    assert splits_of("one", classes, splits) == {"train": 1}
    assert 3 <= splits_of("bus", classes, splits)["val"] <= 5


@pytest.mark.parametrize("seed", range(20))
def test_groups_stay_whole_in_any_order_of_items(seed):
    random = np.random.default_rng(seed)
    groups = [f"clip {n}" for n in random.integers(0, 25, 300)]
    classes = [["car", "owl"] if group[-1] == "3" else ["car"] for group in groups]
    splits = split(classes, groups)
    assert len(set(zip(groups, splits, strict=True))) == len(set(groups))
    assert len(splits_of("owl", classes, splits)) == 3
    assert split(classes[::-1], groups[::-1]) == splits[::-1]


def test_one_class_is_split_as_if_there_were_none():
    groups = [f"item {n}" for n in range(100)]
    assert split([["car"]] * 100, groups) == split_groups(groups, SHARES, 0)


def test_added_items_move_few_others():
    random = np.random.default_rng(0)
    classes = [[f"class {n}" for n in random.zipf(1.5, 2) % 30] for _ in range(2200)]
    before, after = split(classes[:2000]), split(classes)
    assert sum(old != new for old, new in zip(before, after, strict=False)) < 80


def test_declared_splits_stand_and_count_towards_a_class():
    classes = [["owl"], ["car"], ["car"], ["owl"]] + [["car"]] * 9
    splits = split(classes, shares={"val": 0.2}, declared=["train", "val", "test"] + [None] * 10)
    assert splits[:4] == ["train", "val", "test", "val"]
    assert Counter(splits[3:]) == {"train": 8, "val": 2}


@pytest.mark.parametrize("count", [1, 2, 3, 4])
def test_no_split_is_emptied_for_the_sake_of_a_class(count):
    splits = split([[f"class {n}"] for n in range(count)])
    assert set(splits) == set(["train", "val", "test"][:count])


def test_held_out_groups_keep_their_stored_sides():
    groups = "abcdefghij"
    assert "".join(filter(is_held_out, groups)) == "abcefghij"
    assert "".join(filter(is_held_out_row, groups)) == "defg"


def test_folds_spread_each_class_and_stay_as_groups_are_added():
    classes = {f"{n}": {n // 3} for n in range(9)}
    first = extend_folds(classes, {}, 3)
    assert len({(fold, *classes[group]) for group, fold in first.items()}) == 9
    later = extend_folds(classes | {"!": {0}, "#": set(), "$": {5}}, first, 3)
    assert first.items() < later.items()
    assert sorted(later.values()) == [0] * 4 + [1] * 4 + [2] * 4
