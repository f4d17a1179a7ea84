"""How far people agree, beyond what chance would give. 1 is perfect and 0 is chance."""

import numpy as np
from numpy.typing import ArrayLike

from labelwright.core.arrays import Ints


def cohen_kappa(first: ArrayLike, second: ArrayLike) -> float | None:
    """Cohen's kappa of two people's answers, (N,) each. None if all answers are the same."""
    names, codes = np.unique(np.stack([np.asarray(first), np.asarray(second)]), return_inverse=True)
    if len(names) < 2:
        return None
    ours, theirs = codes.reshape(2, -1)
    shares = [np.bincount(side, minlength=len(names)) / len(side) for side in (ours, theirs)]
    return _beyond_chance(np.mean(ours == theirs), np.sum(shares[0] * shares[1]))


def fleiss_kappa(counts: ArrayLike) -> float | None:
    """Fleiss' kappa from (subjects, answers) counts. None if all answers are the same.

    Subjects may have different numbers of people; those with fewer than two are left out.
    """
    table = np.asarray(counts, float)
    table = table[table.sum(axis=1) >= 2]
    if np.count_nonzero(table.sum(axis=0)) < 2:
        return None
    people = table.sum(axis=1)
    agreeing = (table * (table - 1)).sum(axis=1) / (people * (people - 1))
    shares = (table / people[:, None]).mean(axis=0)
    return _beyond_chance(agreeing.mean(), shares @ shares)


def answer_counts(subjects: ArrayLike, answers: ArrayLike) -> Ints:
    """The table that `fleiss_kappa` takes, from one row an answer. (N,), (N,) -> (S, A)."""
    (rows, row), (columns, column) = (
        np.unique(np.asarray(values), return_inverse=True) for values in (subjects, answers)
    )
    counts = np.zeros((len(rows), len(columns)), int)
    np.add.at(counts, (row, column), 1)
    return counts


def _beyond_chance(observed: float | np.floating, chance: float | np.floating) -> float:
    return round(float((observed - chance) / (1 - chance)), 4)
