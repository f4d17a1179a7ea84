"""Checks on the arrays that classification takes: labels, probabilities and features."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from labelwright.core.arrays import Floats, Ints
from labelwright.core.errors import LabelwrightError

NO_LABEL = -1

Features = Any
"""(N, D) numbers, as a NumPy array or a SciPy sparse matrix."""

# Half of the last digit of a probability that was saved with two decimals.
_ROUNDING = 0.005
_MOST_ROUNDING_A_ROW = 0.1


def whole_numbers(values: ArrayLike, what: str, dimensions: int) -> Ints:
    """The values as signed integers. Floats pass only when they are whole."""
    array = np.asarray(values)
    if array.ndim != dimensions:
        raise LabelwrightError(
            f"The {what} have shape {array.shape}. Give an array with {dimensions} dimension(s)."
        )
    if array.dtype.kind == "i":
        return array
    if array.dtype.kind in "ub" or (
        array.dtype.kind == "f" and np.isfinite(array).all() and (array == array.round()).all()
    ):
        return array.astype(np.int64)
    raise LabelwrightError(
        f"The {what} hold text, fractions or missing values. Give whole numbers, with -1 for none."
    )


def checked_labels(labels: ArrayLike, n_items: int, n_classes: int | None = None) -> Ints:
    """(N,) class numbers, with `NO_LABEL` where there is none."""
    array = whole_numbers(labels, "labels", 1)
    if len(array) != n_items:
        raise LabelwrightError(
            f"There are {len(array)} labels for {n_items} items. Give one each, with -1 for none."
        )
    outside = np.flatnonzero((array < NO_LABEL) | (array >= (n_classes or np.inf)))
    if len(outside):
        highest = "" if n_classes is None else f" to {n_classes - 1}"
        raise LabelwrightError(
            f"Item {outside[0]} has label {array[outside[0]]}. "
            f"Number the classes from 0{highest}, with -1 for none."
        )
    return array


def checked_probabilities(probabilities: ArrayLike) -> Floats:
    """A copy of (N, K) probabilities whose rows sum to 1. Only rounding error is repaired."""
    try:
        array = np.array(probabilities, dtype=np.float64)
    except (TypeError, ValueError):
        raise LabelwrightError(
            "The probabilities are not all numbers. Give one row an item and one column a class."
        ) from None
    if array.ndim != 2 or array.shape[1] < 2:
        raise LabelwrightError(
            f"The probabilities have shape {array.shape}. "
            "Give one row an item and one column for each of at least two classes."
        )
    totals = array @ np.ones(array.shape[1])
    if not np.isfinite(totals).all():
        raise LabelwrightError(
            f"Row {np.isfinite(totals).argmin()} of the probabilities has a missing or non-finite "
            "value. Predict that row again, or leave it out."
        )
    wrong = abs(totals - 1) > min(_ROUNDING * array.shape[1], _MOST_ROUNDING_A_ROW) + 1e-9
    if array.min(initial=0) < 0:
        wrong |= array.min(axis=1) < -_ROUNDING
        totals = array.clip(0, out=array).sum(axis=1)
    if wrong.any():
        raise LabelwrightError(
            f"Row {wrong.argmax()} of the probabilities is negative or does not sum to 1. "
            "Give probabilities, not scores, logits or percentages."
        )
    array /= totals[:, None]
    return array


def checked_features(
    features: Features, n_items: int | None = None, *, trained_on: int | None = None
) -> Features:
    """(N, D) finite float32, dense or CSR as it came. `trained_on` is the D that a model needs."""
    try:
        if sparse.issparse(features):
            matrix = sparse.csr_array(features, dtype=np.float32)
        else:
            matrix = np.asarray(features, dtype=np.float32)
    except (TypeError, ValueError):
        raise LabelwrightError("The features are not numbers. Encode them first.") from None
    if matrix.ndim != 2 or not matrix.shape[1] or n_items not in (None, matrix.shape[0]):
        rows = "one row an item" if n_items is None else f"{n_items} rows, one an item,"
        raise LabelwrightError(
            f"The features have shape {matrix.shape}. Give {rows} and at least one column."
        )
    if trained_on not in (None, matrix.shape[1]):
        raise LabelwrightError(
            f"The features have {matrix.shape[1]} columns and the model was trained on "
            f"{trained_on}. Encode them as they were for training."
        )
    if not np.isfinite(matrix.data if sparse.issparse(matrix) else matrix).all():
        raise LabelwrightError("The features have missing or non-finite values. Fill them first.")
    return matrix


def normalised(counts: Floats) -> Floats:
    """Each last-axis row divided by its sum. A row of zeros becomes uniform."""
    totals = counts.sum(axis=-1, keepdims=True)
    uniform = np.full(counts.shape, 1 / counts.shape[-1])
    return np.divide(counts, totals, out=uniform, where=totals > 0)


def ratio(part: Floats | Ints, whole: Floats | Ints) -> Floats:
    """The ratio `part / whole`, which is NaN for "not measured" where `whole` is 0."""
    return np.divide(part, whole, out=np.full(np.shape(part), np.nan), where=whole > 0)
