"""The models that picks refit: scikit-learn's, set for features that `scaled` has prepared."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from labelwright.core.arrays import Floats, Ints
from labelwright.core.errors import check_choice
from labelwright.methods.class_arrays import Features

SETTINGS = {
    "linear": (20.0, 2.0, 200.0),
    "forest": (1.0, 3.0),
    "extra-trees": (1.0, 3.0),
    "kernel": (100.0, 10.0, 1000.0),
}
"""For each member, the values that tuning tries, the usual one first: the inverse of the penalty,
or for trees the fewest rows in a leaf."""
MEMBERS = tuple(SETTINGS)
_TREES, _MOST_LEAVES = 60, 4096
_MOST_LANDMARKS, _FAINTEST = 1000, 1e-3
_ROWS_AT_ONCE = 16_384


@dataclass(frozen=True)
class KernelModel:
    """A logistic regression on Gaussian similarities to some of the training rows."""

    landmarks: Features
    linear: Any

    @property
    def classes_(self) -> Ints:
        """The classes that it was fitted on."""
        return self.linear.classes_

    def predict_proba(self, features: Features) -> Floats:
        """(N, K) class probabilities."""
        return self.linear.predict_proba(similarities(features, self.landmarks))


def similarities(features: Features, landmarks: Features) -> Floats:
    """The Gaussian similarity of each row to each landmark. (N, D), (L, D) -> (N, L)."""
    from sklearn.metrics.pairwise import rbf_kernel

    return rbf_kernel(features, landmarks, gamma=1.0)


def fit_member(
    name: str,
    features: Features,
    labels: Ints,
    *,
    weights: Floats | None = None,
    setting: float | None = None,
    seed: int = 0,
) -> Any:
    """Fit (N, D) dense or sparse `features` to (N,) `labels` of two or more classes."""
    from sklearn.linear_model import LogisticRegression

    check_choice("committee member", name, MEMBERS)
    setting = setting or SETTINGS[name][0]
    if name == "linear":
        return LogisticRegression(C=setting, max_iter=1000).fit(features, labels, weights)
    if name == "kernel":
        chosen = np.random.default_rng(seed).permutation(len(labels))[:_MOST_LANDMARKS]
        landmarks = features[chosen]
        # Nystrom features, without the faint directions in which duplicates leave only rounding.
        sizes, directions = np.linalg.eigh(similarities(landmarks, landmarks).astype(np.float64))
        whitening = directions[:, sizes > _FAINTEST] / np.sqrt(sizes[sizes > _FAINTEST])
        whitening = whitening.astype(np.float32)
        inputs = similarities(features, landmarks) @ whitening
        linear = fit_member("linear", inputs, labels, weights=weights, setting=setting)
        linear.coef_, linear.n_features_in_ = linear.coef_ @ whitening.T, len(chosen)
        return KernelModel(landmarks, linear)
    from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier

    kind = RandomForestClassifier if name == "forest" else ExtraTreesClassifier
    # Only a large set needs the cap, which makes trees slower to grow.
    most = _MOST_LEAVES if len(labels) > _MOST_LEAVES else None
    trees = kind(_TREES, min_samples_leaf=int(setting), max_leaf_nodes=most, random_state=seed)
    return trees.fit(features, labels, weights)


def rescaled(features: Features, centre: Floats, scale: Floats) -> Features:
    """Other rows, as `scaled` prepared those for which it gave this centre and scale."""
    if sparse.issparse(features):
        return (features @ sparse.diags_array(1 / scale)).astype(np.float32)
    return ((features - centre) / scale).astype(np.float32)


def beliefs(model: Any, features: Features, n_classes: int) -> Floats:
    """A model's (N, K) class probabilities, with 0 for a class that it was never shown."""
    shares = np.zeros((features.shape[0], n_classes))
    for start in range(0, len(shares), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        shares[rows, model.classes_] = model.predict_proba(features[rows])
    return shares
