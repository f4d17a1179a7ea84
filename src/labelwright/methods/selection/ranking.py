"""What every chooser shares: which rows are free, and how scores become picks."""

import numpy as np
from numpy.typing import ArrayLike

from labelwright.core.arrays import Bools, Floats, Ints
from labelwright.core.errors import LabelwrightError

Seed = int | np.random.Generator


def highest(scores: ArrayLike, budget: int, seen: ArrayLike | None = None, seed: Seed = 0) -> Ints:
    """The rows of highest (N,) `scores`. Ties fall at random, and NaN comes last."""
    values = np.asarray(scores, np.float64)
    free, budget = free_rows(len(values), budget, seen)
    shuffled = np.random.default_rng(seed).permutation(np.flatnonzero(free))
    return shuffled[np.argsort(-values[shuffled], kind="stable")[:budget]]


def free_rows(count: int, budget: int, seen: ArrayLike | None) -> tuple[Bools, int]:
    """(N,) which rows may be picked, and how many of them will be."""
    if budget < 0:
        raise LabelwrightError(f"The budget is {budget}. Give 0 or more.")
    taken = np.zeros(count, bool) if seen is None else np.asarray(seen)
    if taken.shape != (count,) or taken.dtype != bool:
        raise LabelwrightError(
            f"`seen` holds {taken.dtype} of shape {taken.shape}. Give {count} booleans, one a row."
        )
    return ~taken, min(budget, count - int(taken.sum()))


def per_row(values: ArrayLike | None, count: int, what: str) -> Floats:
    """(N,) numbers of at least 0; all 1 when there are none."""
    array = np.ones(count) if values is None else np.asarray(values, np.float64)
    if array.shape != (count,) or not (np.isfinite(array) & (array >= 0)).all():
        raise LabelwrightError(f"Give `{what}` as {count} finite numbers of at least 0, one a row.")
    return array
