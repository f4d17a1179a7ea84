"""Folds for cross-validation that keep groups whole."""

import numpy as np
from numpy.typing import ArrayLike

from labelwright.core.arrays import Ints
from labelwright.core.errors import LabelwrightError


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
