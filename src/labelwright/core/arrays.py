"""Names for the array types in signatures, and small helpers over arrays."""

import hashlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]
Arrays = dict[str, NDArray[Any]]


def any_along(flags: NDArray[Any], axis: int) -> Bools:
    """Whether any flag is set along an axis. NumPy's own types allow that to be a scalar."""
    return np.asarray(flags.any(axis=axis))


def ranks_within(groups: Ints) -> Ints:
    """How many earlier entries are of each entry's group."""
    order, ranks = np.argsort(groups, kind="stable"), np.empty(len(groups), int)
    ranks[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return ranks


def array_digest(*arrays: NDArray[Any]) -> str:
    """A hash of the arrays' values."""
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()
