"""The `Pool` that each label kind provides for picking, and what strategies take and give."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl
from numpy.random import Generator

from labelwright.core.arrays import Bools, Floats, Ints
from labelwright.core.batch import positions
from labelwright.core.errors import LabelwrightError
from labelwright.core.progress import Progress
from labelwright.core.tables import table
from labelwright.store.queues import PICKS
from labelwright.store.workspace import Workspace

RANDOM, DEFAULT = "random", "auto"


@dataclass(frozen=True)
class PickOptions:
    """The options of `pick`, under the names of its flags."""

    budget: int = 50
    strategy: str | None = None
    seed: int = 0
    overlap: int = 1
    replace: bool = False
    random_share: float | None = None
    """None takes the strategy's own."""
    sample: int | None = None
    boxes: bool = False
    examples: Sequence[str] = ()
    threshold: float | None = None
    window: float | None = None
    events: Path | None = None


OWN_OPTIONS = ("sample", "boxes", "examples", "threshold", "window", "events")
"""The options that only some strategies read. Giving one to any other is an error."""


@dataclass(frozen=True)
class Candidates:
    """Every item that a person could be shown, before gold and answered ones are taken out."""

    items: pl.DataFrame
    """Columns: item, id (what the user calls it), group, gold, `human` (people have labelled it in
    full) and `answered` (it has an answer that still stands)."""
    classes: list[str]
    has_pixels: bool = True


@dataclass(frozen=True)
class Pool(ABC):
    """The items that one `pick` may choose from.

    Each label kind has a subclass, which lists the kind's items, names its strategies, and turns
    items into the arrays that the shared strategies rank.
    """

    strategies: ClassVar[Mapping[str, "Strategy"]]
    """By name: the shared strategies, and the kind's own with its default."""

    workspace: Workspace
    items: pl.DataFrame
    """What may be picked. Columns: item, id (what the user calls it) and group."""
    seen: pl.Series
    """The items that have or await a person's answer, the latest last. None is gold."""
    classes: list[str]
    options: PickOptions
    progress: Progress
    notes: list[str]
    """For the user. A strategy may append to it."""
    has_pixels: bool = True
    """False where labels were added without their images, and none has been found."""

    @classmethod
    @abstractmethod
    def candidates(cls, workspace: Workspace, notes: list[str]) -> Candidates:
        """The project's items of this kind. Appends to `notes` what it had to leave out."""

    @abstractmethod
    def classified(self, budget: int, generator: Generator, *, with_features: bool) -> "Classified":
        """The units that a model gives class probabilities: rows or boxes."""

    @abstractmethod
    def embedded(self, budget: int, generator: Generator) -> "Units":
        """The units that diversity strategies spread their picks over."""

    @abstractmethod
    def examples(self, generator: Generator) -> tuple["Units", Any, pl.Series]:
        """The units to search, the features of `--examples`, and the examples' own items."""

    def require_pixels(self) -> None:
        """Refuse a strategy that reads the images in a project that has none."""
        if not self.has_pixels:
            raise LabelwrightError(
                "This strategy looks at the images, and none was found. Add their folder, or "
                "use one that goes by the boxes: the default, `margin`, `entropy` or `window`."
            )

    def without(self, picked: pl.Series) -> Self:
        """The pool that is left once these items are picked."""
        left = self.items.filter(~pl.col("item").is_in(picked.implode()))
        return replace(self, items=left, seen=pl.concat([self.seen, picked]))


Choose = Callable[[Pool, int, Generator], pl.DataFrame]
"""A strategy's function: at most that many distinct items of the pool, as PICKS, best first."""


@dataclass(frozen=True)
class Strategy:
    """A query strategy: its function, and how `pick` may use it."""

    choose: Choose
    gold: bool = False
    rechecks: bool = False
    """Whether it picks items that people have labelled, each at most once."""
    takes: tuple[str, ...] = ()
    """Those of OWN_OPTIONS that it reads from `pool.options`."""
    random_share: float = 0.0
    fills: bool = False
    """Whether what it leaves of the budget is drawn at random."""


class NothingToRankBy(Exception):
    """Raised by a strategy that lacks what it ranks by. Its picks are then drawn at random.

    The message names what is lacking.
    """


def as_picks(items: pl.Series, how: str, probability: float = 1.0) -> pl.DataFrame:
    """A table of PICKS, with how each item was chosen and its chance of being so."""
    return table(PICKS, {"item": items}, {"how": how, "probability": probability})


def at_random(pool: Pool, budget: int, generator: Generator, how: str = RANDOM) -> pl.DataFrame:
    """A simple random sample of the pool."""
    items = pool.items["item"]
    chosen = items.gather(generator.permutation(len(items))[:budget])
    return as_picks(chosen, how, len(chosen) / max(len(items), 1))


MOST_TO_FIT = 20_000


class Units(ABC):
    """The things that a strategy ranks, as arrays: rows, whole images or single boxes.

    Each belongs to an item that is free or seen. Costly arrays are computed when first read.
    """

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
        """(U,) whether each unit's item has or awaits an answer."""
        return self.owners < 0

    @property
    @abstractmethod
    def features(self) -> Any:
        """(U, D) feature vectors: finite, and scaled to a length of about 1."""

    def ranked(self, scores: Floats, budget: int, generator: Generator) -> pl.Series:
        """The items whose best unit scores highest."""
        from labelwright.methods.selection import by_image, highest

        free = ~self.seen
        best = by_image(scores[free], self.owners[free], len(self.candidates))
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
        """(U, K) class probabilities, by the newest model."""

    @abstractmethod
    def gaps(self, threshold: float | None) -> Floats:
        """(U,) each one's score less the threshold that decides it, or less the given one."""

    def training_data(self) -> tuple[Any, Ints]:
        """The features and classes of those that people labelled."""
        rows = np.flatnonzero(self.labels >= 0)
        rows = np.sort(np.random.default_rng(0).permutation(rows)[:MOST_TO_FIT])
        if len(np.unique(self.labels[rows])) < 2:
            raise NothingToRankBy("people's labels of two classes")
        return self.features[rows], self.labels[rows]

    def refitted(self, member: str, *, balanced: bool = False) -> Floats:
        """(U, K) class probabilities, by a model fitted to the answers so far.

        `balanced` gives each class the same weight.
        """
        from labelwright.methods.selection.members import beliefs, fit_member

        features, labels = self.training_data()
        rarity = 1 / np.bincount(labels)[labels]
        weights = rarity / rarity.mean() if balanced else None
        model = fit_member(member, features, labels, weights=weights)
        return beliefs(model, self.features, self.n_classes)
