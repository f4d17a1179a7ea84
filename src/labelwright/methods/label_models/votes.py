"""The two forms that votes come in: a matrix, or parallel arrays for a big sparse crowd."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from labelwright.core.arrays import Bools, Ints
from labelwright.core.errors import LabelwrightError
from labelwright.methods.class_arrays import NO_LABEL as NO_LABEL
from labelwright.methods.class_arrays import whole_numbers

ABSTAINED = -1
"""The source examined the item and had no opinion, which can be evidence."""
FAILED = -2
"""The source never examined the item, or failed on it, which is never evidence."""


def _no_pairs() -> Ints:
    return np.empty(0, np.int64)


@dataclass(frozen=True, eq=False)
class Votes:
    """Votes as parallel arrays: source `source[n]` gave item `item[n]` the class `label[n]`.

    `shape` is (items, sources).

    `failed_item` and `failed_source` list the pairs that failed or were never examined, as does a
    `label` of `FAILED`. Every other pair abstained. Where a pair repeats, its first vote counts,
    and a vote overrides a failure.
    """

    item: Ints
    source: Ints
    label: Ints
    shape: tuple[int, int]
    failed_item: Ints = field(default_factory=_no_pairs)
    failed_source: Ints = field(default_factory=_no_pairs)

    def __post_init__(self) -> None:
        for names in (("item", "source", "label"), ("failed_item", "failed_source")):
            columns = [whole_numbers(getattr(self, name), f"`{name}` values", 1) for name in names]
            if len({len(column) for column in columns}) > 1:
                raise LabelwrightError(
                    f"{', '.join(names)} have lengths {[len(column) for column in columns]}. "
                    "Give parallel arrays of one length."
                )
            for name, column in zip(names, columns, strict=True):
                object.__setattr__(self, name, column)
            for name, column, size in zip(names, columns, self.shape, strict=False):
                if len(column) and not 0 <= column.min() <= column.max() < size:
                    raise LabelwrightError(
                        f"`{name}` runs from {column.min()} to {column.max()}, outside the shape "
                        f"{self.shape}. Number items and sources from 0."
                    )


AnyVotes = Votes | ArrayLike
"""`Votes`, or an (items, sources) matrix of class numbers, `ABSTAINED` and `FAILED`."""


def has_vote(votes: AnyVotes) -> Bools:
    """(N,) whether any source voted. This tells an unlabelled item from a tie."""
    if isinstance(votes, Votes):
        return np.bincount(votes.item[votes.label >= 0], minlength=votes.shape[0]) > 0
    return whole_numbers(votes, "votes", 2).max(axis=1, initial=ABSTAINED) >= 0
