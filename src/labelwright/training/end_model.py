"""Train a classifier on probabilistic or noisy labels. Importing this does not import torch."""

import numpy as np
from numpy.typing import ArrayLike

from labelwright.core.arrays import Bools, Floats
from labelwright.core.errors import LabelwrightError, check_choice
from labelwright.core.progress import Progress, silent
from labelwright.methods.class_arrays import (
    Features,
    checked_features,
    checked_labels,
    checked_probabilities,
)
from labelwright.methods.label_errors import find_label_errors, transition_matrix
from labelwright.methods.splitting import deal_folds
from labelwright.training.classifier import PARTIAL_LOSS, Classifier, MultiLabelClassifier

__all__ = ["LOSSES", "Classifier", "fit_classifier", "fit_multi_label", "out_of_fold"]

LOSSES = ("soft-ce", "forward", "mae", "gce", "sce", "smoothing", "co-teaching")
_NEED_NOISE_ESTIMATE = ("forward", "co-teaching")


def fit_classifier(
    features: Features,
    probabilities: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    loss: str = "soft-ce",
    drop_flagged: bool = False,
    seed: int = 0,
    progress: Progress = silent,
) -> Classifier:
    """Fit (N, D) dense or sparse `features` to (N, K) `probabilities`.

    Items whose (N,) `weights` are 0 have no effect, not even on the scaling of the features.
    `drop_flagged` leaves out the labels that confident learning flags.
    """
    check_choice("loss", loss, LOSSES)
    targets = checked_probabilities(probabilities)
    matrix = checked_features(features, len(targets))
    importance = _checked_weights(weights, len(targets))
    rows = np.flatnonzero(importance)
    n_classes = targets.shape[1]
    transition = np.eye(n_classes, dtype=float)
    if drop_flagged or loss in _NEED_NOISE_ESTIMATE:
        given = targets[rows].argmax(axis=1)
        beliefs = out_of_fold(matrix[rows], given, n_classes, seed=seed, progress=progress)
        if drop_flagged:
            kept = ~find_label_errors(given, beliefs).flagged
            rows, given, beliefs = rows[kept], given[kept], beliefs[kept]
        transition = transition_matrix(given, beliefs)

    from labelwright.training.classifier_loop import train_network

    return train_network(
        matrix[rows],
        targets[rows],
        importance[rows],
        loss=loss,
        transition=transition,
        seed=seed,
        progress=progress,
    )


def fit_multi_label(
    features: Features, probabilities: ArrayLike, *, seed: int = 0, progress: Progress = silent
) -> MultiLabelClassifier:
    """Fit (N, D) `features` to (N, K) `probabilities` of each class, which are NaN where unknown.

    A class that is never present, or never absent, can't be learnt, and is predicted as NaN.
    """
    targets = np.array(probabilities, float)
    if targets.ndim != 2 or (targets < 0).any() or (targets > 1).any():
        raise LabelwrightError("Give each item a probability from 0 to 1, or NaN, for each class.")
    matrix, learnt = checked_features(features, len(targets)), learnable(targets)
    targets[:, ~learnt] = np.nan
    if not len(rows := np.flatnonzero(~np.isnan(targets).all(axis=1))):
        raise LabelwrightError("No class is both present and absent. Add votes or human labels.")

    from labelwright.training.classifier_loop import train_network

    network = train_network(
        matrix[rows],
        targets[rows],
        np.ones(len(rows)),
        loss=PARTIAL_LOSS,
        transition=np.eye(len(learnt), dtype=float),
        seed=seed,
        progress=progress,
    )
    return MultiLabelClassifier(**vars(network) | {"bias": np.where(learnt, network.bias, np.nan)})


def learnable(probabilities: Floats) -> Bools:
    """Whether each class is present on some item, and absent on another. (N, K) -> (K,)."""
    return np.asarray((probabilities > 0.5).any(axis=0) & (probabilities < 0.5).any(axis=0))


def out_of_fold(
    features: Features,
    labels: ArrayLike,
    n_classes: int | None = None,
    *,
    groups: ArrayLike | None = None,
    folds: int = 5,
    seed: int = 0,
    progress: Progress = silent,
) -> Floats:
    """(N, K) probabilities, each from a classifier that saw neither the item nor its group.

    `labels` is (N,), with -1 for an item that is predicted but never trained on.
    """
    matrix = checked_features(features)
    given = checked_labels(labels, matrix.shape[0], n_classes)
    targets = np.eye(n_classes or max(given.max(initial=0) + 1, 2))[given]
    fold = deal_folds(given, groups, folds, seed)
    beliefs = np.empty(targets.shape)
    numbers = np.unique(fold)
    for done, number in enumerate(numbers):
        held = fold == number
        classifier = fit_classifier(matrix, targets, weights=(given >= 0) & ~held, seed=seed)
        beliefs[held] = classifier.predict_proba(matrix[held])
        progress("Cross-validating", done + 1, len(numbers))
    return beliefs


def _checked_weights(weights: ArrayLike | None, n_items: int) -> Floats:
    array = np.ones(n_items) if weights is None else np.asarray(weights, dtype=np.float64)
    if array.shape != (n_items,) or not (np.isfinite(array) & (array >= 0)).all():
        raise LabelwrightError(
            f"The weights do not fit {n_items} items. Give each a finite number of at least 0."
        )
    if not array.any():
        raise LabelwrightError("No item has a label to train on. Add votes or human labels.")
    return array
