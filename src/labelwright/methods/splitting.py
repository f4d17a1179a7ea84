"""Splits, held-out sets and cross-validation folds, all of which keep groups whole."""

import hashlib
import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from labelwright.core.arrays import Bools, Floats, Ints
from labelwright.core.errors import LabelwrightError

HELD_OUT = 0.7
"""The share of randomly picked images that test a certificate, and so never train."""
USUAL_VAL = 0.2
_TRAIN = 0


@dataclass(frozen=True)
class Splitting:
    """The options for an export's splits. Giving any draws new ones, in place of imported ones."""

    val: float | None = None
    test: float | None = None
    seed: int | None = None

    def __post_init__(self) -> None:
        if not (min(self.shares.values()) >= 0 and sum(self.shares.values()) < 1):
            raise LabelwrightError(
                f"--val {self.shares['val']} and --test {self.shares['test']} must be shares "
                "from 0 that sum to less than 1, such as --val 0.2."
            )

    @property
    def shares(self) -> dict[str, float]:
        """The share of the items that each held-out split is to get."""
        return {"val": USUAL_VAL if self.val is None else self.val, "test": self.test or 0.0}

    @property
    def key(self) -> str:
        """A name that is the same for options which draw alike. It is stored data."""
        return f"{self.shares['val']:g}-{self.shares['test']:g}-{self.seed or 0}"


# Both hashes are stored data: changing one would certify on items that a model has trained on.
def is_held_out(group: str) -> bool:
    """Whether a group of images is among the HELD_OUT. It stays on its side as more are added."""
    return hashlib.sha256(f"held out:{group}".encode()).digest()[0] < 256 * HELD_OUT


def is_held_out_row(group: str) -> bool:
    """Whether a group of rows is in the held-out half. It stays on its side as more are added."""
    return zlib.crc32(group.encode()) % 2 == 0


def folds_in_order(groups: ArrayLike, folds: int) -> Ints:
    """Each item's fold, when groups are dealt out in the order of their names."""
    return np.unique(np.asarray(groups), return_inverse=True)[1] % folds


def extend_folds(
    classes: Mapping[str, Collection[int]], earlier: Mapping[str, int], folds: int
) -> dict[str, int]:
    """Each group's fold, given the `classes` that each group holds.

    A group keeps its `earlier` fold, so a model that is trained further never sees its own fold.
    New groups, those with rare classes first, go where their classes are scarcest.
    """
    holders = Counter(label for own in classes.values() for label in set(own))
    found = {group: earlier[group] for group in classes if earlier.get(group, folds) < folds}
    sizes = Counter(found.values())
    held = Counter((fold, label) for group, fold in found.items() for label in set(classes[group]))

    def rarity(group: str) -> tuple[float, str]:
        return min((holders[label] for label in classes[group]), default=np.inf), group

    for group in sorted(classes.keys() - found.keys(), key=rarity):
        own = sorted(set(classes[group]))
        crowding = [
            (sum(held[fold, label] / holders[label] for label in own), fold)
            for fold in range(folds)
            if sizes[fold] == min(sizes[other] for other in range(folds))
        ]
        found[group] = fold = min(crowding)[1]
        sizes[fold] += 1
        held.update((fold, label) for label in own)
    return found


def split_groups(groups: Sequence[str], shares: Mapping[str, float], seed: int) -> list[str]:
    """The split of each item, given its group. What `shares` leaves over is `train`.

    Groups are taken in the order of a seeded hash, so the order of the items doesn't matter and
    adding some moves few others. Each split gets a group if there are enough to go round.
    """
    sizes = Counter(groups)
    order = _shuffled(pl.Series(list(sizes), dtype=pl.String), seed).to_list()
    drawn = _draw(np.array([sizes[group] for group in order], np.int64), shares.values())
    chosen = dict(zip(order, np.array(["train", *shares])[drawn].tolist(), strict=True))
    return [chosen[group] for group in groups]


def with_chosen(declared: pl.Series, chosen: pl.Series, groups: pl.Series) -> pl.Series:
    """The splits that stand, once each group follows the split that people chose for most of it.

    All three have a row an item, and the splits are null where there is none.
    """
    return by_group(chosen, groups).fill_null(declared) if chosen.count() else declared


def by_group(splits: pl.Series, groups: pl.Series) -> pl.Series:
    """For each item, the commonest split of its group."""
    items = pl.DataFrame({"group": groups, "split": splits})
    votes = items.drop_nulls("split").group_by("group", "split").len()
    commonest = votes.sort(-pl.col("len").cast(pl.Int64), "split").unique("group", keep="first")
    return items.select("group").join(commonest, "group", "left", maintain_order="left")["split"]


def split_stratified(
    groups: pl.Series,
    labels: pl.DataFrame,
    shares: Mapping[str, float],
    seed: int,
    declared: pl.Series | None = None,
) -> pl.Series:
    """The split of each item, as `split_groups` draws it but with each class shared out too.

    `labels` pairs a `row` of `groups` with a `class` that the item has. A class that is in enough
    groups reaches every split, even if that takes a split past its share; `train` comes first.
    `declared` has the splits that stand, alike within a group, and null for those to draw.
    """
    names = pl.Series(["train", *(name for name, share in shares.items() if share > 0)])
    wanted = np.array([shares[name] for name in names[1:]])
    items = groups.to_frame("group").with_columns(split=pl.lit(declared, pl.String))
    if not items["split"].has_nulls():
        return items["split"]
    order = _shuffled(groups.unique(), seed).to_frame("group")
    numbers = items.join(order.with_row_index(), on="group", maintain_order="left")["index"]
    group_of = numbers.to_numpy()
    sizes = np.bincount(group_of)
    free = np.zeros(len(sizes), bool)
    free[group_of] = items["split"].is_null().to_numpy()
    # A declared split that is not being drawn counts as one more, after the others.
    codes = {name: code for code, name in enumerate(names)}
    split = np.zeros(len(sizes), np.int64)
    split[group_of] = items["split"].replace_strict(codes, default=len(names)).to_numpy()

    pairs = _classes_by_group(labels, numbers)
    queue = _interleaved(sizes, pairs, free)
    split[queue] = _draw(sizes[queue], wanted.tolist())
    _Coverage(split, sizes, pairs, queue, wanted).complete()
    drawn = names.gather(np.minimum(split, len(names) - 1)[group_of])
    return items["split"].fill_null(drawn)


def _shuffled(groups: pl.Series, seed: int) -> pl.Series:
    texts = (f"{seed}:" + groups).cast(pl.Binary).to_list()
    digests = pl.Series([hashlib.sha256(text).digest() for text in texts], dtype=pl.Binary)
    return groups.gather(digests.arg_sort())


def _draw(sizes: Ints, shares: Iterable[float]) -> Ints:
    """Fill each split from the front of the groups. Splits count from 1, after `train`."""
    split = np.full(len(sizes), _TRAIN)
    for code, share in enumerate(shares, 1):
        waiting = np.flatnonzero(split == _TRAIN)
        room = share * int(sizes.sum())
        taken: list[int] = []
        for group, size in zip(waiting.tolist(), sizes[waiting].tolist(), strict=True):
            if room <= 0.5:
                break
            # Take a group only when that brings the split closer to its share.
            if size < 2 * room and len(taken) + 1 < len(waiting):
                taken.append(group)
                room -= size
        if share > 0 and not taken and len(waiting) > 1:
            taken = [waiting[sizes[waiting].argmin()]]
        split[taken] = code
    return split


def _classes_by_group(labels: pl.DataFrame, numbers: pl.Series) -> pl.DataFrame:
    """Each `group` and `class` once, in order. Classes are numbered from the rarest."""
    labels = labels.drop_nulls()
    names = labels["class"].unique().cast(pl.String).sort()
    classes = labels["class"].cast(pl.Enum(names)).to_physical().cast(pl.Int64)
    # One number for each pair, which sorts several times faster than two columns.
    base, groups = max(len(names), 1), numbers.gather(labels["row"]).cast(pl.Int64)
    group, number = np.divmod(
        (groups * base + classes).sort().unique(maintain_order=True).to_numpy(), base
    )
    ranks = np.bincount(number, minlength=base).argsort(kind="stable").argsort()
    group, rank = np.divmod(np.sort(group * base + ranks[number]), base)
    return pl.DataFrame({"group": group, "class": rank})


def _interleaved(sizes: Ints, pairs: pl.DataFrame, free: Bools) -> Ints:
    """The free groups, in an order of which any stretch has its share of each stratum.

    A group's stratum is its rarest class. Its place stays near the one that its hash gives it,
    whatever its stratum, so new items and labels move few others.
    """
    rarest = pairs.unique("group", keep="first")
    stratum = np.full(len(sizes), -1)
    stratum[rarest["group"].to_numpy()] = rarest["class"].to_numpy()
    table = pl.DataFrame({"size": sizes, "stratum": stratum}).with_row_index("group").filter(free)
    size = pl.col("size")
    place = ((size.cum_sum() - size / 2) / size.sum()).over("stratum")
    return table.sort(place, "group")["group"].to_numpy().astype(np.int64)


class _Coverage:
    """Moves groups between the splits in `split` until each has every class that it can have."""

    def __init__(
        self, split: Ints, sizes: Ints, pairs: pl.DataFrame, queue: Ints, shares: Floats
    ) -> None:
        self._split, self._sizes, self._queue = split, sizes, queue
        self._targets = np.append(1 - shares.sum(), shares) * sizes[queue].sum()
        groups, self._classes = pairs["group"].to_numpy(), pairs["class"].to_numpy()
        self._starts = np.searchsorted(groups, np.arange(len(sizes) + 1))
        self._holders = np.zeros((len(shares) + 2, self._classes.max(initial=-1) + 1), np.int64)
        np.add.at(self._holders, (split[groups], self._classes), 1)
        self._candidates = pairs.filter(np.isin(groups, queue)).group_by("class").agg("group")

    def complete(self) -> None:
        """Earlier splits are served first, and may take a class's last group from later ones."""
        before, by_class = self._split.copy(), self._candidates.sort("class")
        for target in range(len(self._targets)):
            lacking = by_class.filter(self._holders[target, by_class["class"].to_numpy()] == 0)
            for number, groups in lacking.iter_rows():
                if not self._holders[target, number]:
                    spare = [g for g in groups if self._split[g] > target or self._is_spare(g)]
                    if spare:
                        self._move(max(spare, key=partial(self._gain, target)), target)
        if (before != self._split).any():
            for target in range(1, len(self._targets)):
                self._rebalance(target)
            # A split that is left with nothing is worse than a class that misses one.
            if len(np.unique(self._split[self._queue])) < len(np.unique(before[self._queue])):
                self._split[:] = before

    def _rebalance(self, target: int) -> None:
        """Trade spare groups with `train`, starting from those nearest the cut."""
        own = self._queue[self._split[self._queue] == target]
        lack = self._targets[target] - self._sizes[own].sum()
        in_train = self._queue[self._split[self._queue] == _TRAIN]
        if not len(own) and len(in_train):
            lack = max(lack, min(self._sizes[list(filter(self._is_spare, in_train))], default=0))
        offered, to = (in_train, target) if lack > 0 else (own[::-1], _TRAIN)
        gap = abs(lack)
        for group in offered[:-1].tolist() if to == _TRAIN else offered.tolist():
            if gap <= 0.5:
                break
            if self._sizes[group] < 2 * gap and self._is_spare(group):
                self._move(group, to)
                gap -= self._sizes[group]

    def _gain(self, target: int, group: int) -> float:
        """The classes that it would bring, per item: the fewer items move, the truer the shares."""
        brought = np.count_nonzero(self._holders[target, self._classes_of(group)] == 0)
        return float(brought / self._sizes[group])

    def _classes_of(self, group: int) -> Ints:
        return self._classes[self._starts[group] : self._starts[group + 1]]

    def _is_spare(self, group: int) -> bool:
        """Whether its split would keep every class without it."""
        return bool((self._holders[self._split[group], self._classes_of(group)] > 1).all())

    def _move(self, group: int, target: int) -> None:
        self._holders[self._split[group], self._classes_of(group)] -= 1
        self._holders[target, self._classes_of(group)] += 1
        self._split[group] = target


def deal_folds(labels: Ints, groups: ArrayLike | None, folds: int, seed: int) -> Ints:
    """Each item's fold. Groups are dealt out class by class, so that rare classes spread evenly."""
    names = np.arange(len(labels)) if groups is None else np.asarray(groups)
    if names.shape != labels.shape:
        raise LabelwrightError(
            f"The groups have shape {names.shape} for {len(labels)} items. Give one each."
        )
    distinct, group = np.unique(names, return_inverse=True)
    label = np.full(len(distinct), -1)
    np.maximum.at(label, group, labels)
    if min(folds, (label >= 0).sum()) < 2:
        raise LabelwrightError(
            f"Cannot cross-validate {(label >= 0).sum()} labelled items or groups in {folds} "
            "folds. Give at least 2 of each."
        )
    order = np.lexsort((np.random.default_rng(seed).random(len(label)), label))
    return (np.argsort(order) % folds)[group]
