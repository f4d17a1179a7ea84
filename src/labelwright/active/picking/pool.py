"""What a strategy is given, and what it gives back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from labelwright.core.errors import LabelwrightError
from labelwright.core.progress import Progress
from labelwright.core.tables import table
from labelwright.store.queues import PICKS
from labelwright.store.workspace import Workspace

RANDOM = "random"


@dataclass(frozen=True)
class PickOptions:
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
"""Those that only some strategies read. Giving one to any other is an error."""


@dataclass(frozen=True)
class Pool:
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

    def require_pixels(self) -> None:
        if not self.has_pixels:
            raise LabelwrightError(
                "This strategy looks at the images, and none was found. Add their folder, or "
                "use one that goes by the boxes: the default, `margin`, `entropy` or `window`."
            )

    def without(self, picked: pl.Series) -> "Pool":
        left = self.items.filter(~pl.col("item").is_in(picked.implode()))
        return replace(self, items=left, seen=pl.concat([self.seen, picked]))


Choose = Callable[[Pool, int, np.random.Generator], pl.DataFrame]
"""At most that many distinct items of the pool, as PICKS, best first."""


@dataclass(frozen=True)
class Strategy:
    choose: Choose
    gold: bool = False
    second_look: bool = False
    """It picks items that people have labelled, each at most once."""
    takes: tuple[str, ...] = ()
    """Those of OWN_OPTIONS that it reads from `pool.options`."""
    random_share: float = 0.0
    fills: bool = False
    """What it leaves of the budget is drawn at random."""


class NothingToRankBy(Exception):
    """A strategy lacks what it ranks by, so far. The message says what, and the draw is random."""


def as_picks(items: pl.Series, how: str, probability: float = 1.0) -> pl.DataFrame:
    return table(PICKS, {"item": items}, {"how": how, "probability": probability})


def at_random(
    pool: Pool, budget: int, generator: np.random.Generator, how: str = RANDOM
) -> pl.DataFrame:
    items = pool.items["item"]
    chosen = items.gather(generator.permutation(len(items))[:budget])
    return as_picks(chosen, how, len(chosen) / max(len(items), 1))
