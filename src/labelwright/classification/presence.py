"""Multi-label rows, in which each class is present, absent or unknown.

A table holds that as one Boolean column a class, in which null is unknown: `is_cat` for the label
as it stands, `human_cat` for what a person said, and `truth_cat` for gold.
"""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

PRESENT, ABSENT, UNKNOWN = 1, 0, -1
Whose = Literal["is", "human", "truth"]


def presence_columns(names: Sequence[str], whose: Whose = "is") -> list[str]:
    """The name of the column that says whether each class is present."""
    return [f"{whose}_{name}" for name in names]


def presence(table: pl.DataFrame, names: Sequence[str], whose: Whose = "is") -> NDArray[np.int8]:
    """A table's classes as an array of `PRESENT`, `ABSENT` and `UNKNOWN`. -> (N, K)."""
    columns = (table[name].cast(pl.Int8) for name in presence_columns(names, whose))
    return pl.DataFrame(columns).fill_null(UNKNOWN).to_numpy().astype(np.int8)
