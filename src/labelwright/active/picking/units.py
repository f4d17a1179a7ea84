"""Rows, images or boxes, as the arrays that `methods.selection` takes."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from labelwright.active.picking.pool import NothingToRankBy, Pool
from labelwright.core.arrays import Bools, Floats, Ints
from labelwright.core.batch import positions

_MOST_TO_FIT = 20_000


class Units(ABC):
    """Each belongs to an item that is free or seen. Costly parts are computed when first read."""

    pool: Pool
    items: pl.Series
    """(U,) the item of each."""
    candidates: pl.Series
    """The free items that were examined, those with no unit among them."""

    @cached_property
    def owners(self) -> Ints:
        """(U,) positions in `candidates`, or -1 for a unit that is seen."""
        return positions(self.items, self.candidates)

    @cached_property
    def seen(self) -> Bools:
        return self.owners < 0

    @property
    @abstractmethod
    def features(self) -> Any:
        """(U, D), finite, and scaled to rows of length about 1."""

    def ranked(self, scores: Floats, budget: int, generator: np.random.Generator) -> pl.Series:
        """The items whose best unit scores highest."""
        from labelwright.methods.selection import by_picture, highest

        free = ~self.seen
        best = by_picture(scores[free], self.owners[free], len(self.candidates))
        return self.candidates.gather(highest(best, budget, seed=generator))

    def in_order(self, choose: Callable[[int], Ints], budget: int) -> pl.Series:
        """The items of the units that `choose` gives, asking for more until there are enough."""
        count = budget
        while True:
            chosen = choose(count)
            items = self.items.gather(chosen).unique(maintain_order=True)
            if len(items) >= budget or len(chosen) < count:
                return items.head(budget)
            count *= 3


class Classified(Units):
    """Units that each have one class: rows, or boxes, whose last class is background."""

    labels: Ints
    """(U,) people's, or -1."""
    n_classes: int

    @property
    @abstractmethod
    def probabilities(self) -> Floats:
        """(U, K), by the newest model."""

    @abstractmethod
    def gaps(self, threshold: float | None) -> Floats:
        """(U,) each one's score less the threshold that decides it, or less the given one."""

    def lessons(self) -> tuple[Any, Ints]:
        """The features and classes of those that people labelled."""
        rows = np.flatnonzero(self.labels >= 0)
        rows = np.sort(np.random.default_rng(0).permutation(rows)[:_MOST_TO_FIT])
        if len(np.unique(self.labels[rows])) < 2:
            raise NothingToRankBy("people's labels of two classes")
        return self.features[rows], self.labels[rows]

    def refitted(self, member: str, *, balanced: bool = False) -> Floats:
        """(U, K), by a model of the answers so far. `balanced` gives each class the same weight."""
        from labelwright.methods.selection.members import beliefs, fit_member

        features, labels = self.lessons()
        rarity = 1 / np.bincount(labels)[labels]
        weights = rarity / rarity.mean() if balanced else None
        model = fit_member(member, features, labels, weights=weights)
        return beliefs(model, self.features, self.n_classes)
