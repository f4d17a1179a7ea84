"""The models that picks refit: scikit-learn's, set for features that `scaled` has prepared."""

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
_MOST_LANDMARKS = 1000
_ROWS_AT_ONCE = 16_384


def fit_member(
    name: str,
    features: Features,
    labels: Ints,
    *,
    weights: Floats | None = None,
    setting: float | None = None,
    seed: int = 0,
) -> Any:
    """A fitted estimator. (N, D) dense or sparse `features`; (N,) `labels` of two or more classes.

    The kernel model is a logistic regression on Gaussian similarities to some of the rows.
    """
    from sklearn.linear_model import LogisticRegression

    check_choice("committee member", name, MEMBERS)
    setting = setting or SETTINGS[name][0]
    if name == "linear":
        return LogisticRegression(C=setting, max_iter=1000).fit(features, labels, weights)
    if name == "kernel":
        from sklearn.kernel_approximation import Nystroem
        from sklearn.pipeline import make_pipeline

        landmarks = min(len(labels), _MOST_LANDMARKS)
        steps = Nystroem(gamma=1.0, n_components=landmarks, random_state=seed)
        model = make_pipeline(steps, LogisticRegression(C=setting, max_iter=1000))
        return model.fit(features, labels, logisticregression__sample_weight=weights)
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
    """(N, K), with 0 for a class that the model was never shown."""
    shares = np.zeros((features.shape[0], n_classes))
    for start in range(0, len(shares), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        shares[rows, model.classes_] = model.predict_proba(features[rows])
    return shares
