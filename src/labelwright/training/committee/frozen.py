"""Fitted members as plain arrays, so that saving one needs no pickle."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import softmax

from labelwright.core.arrays import Arrays, Floats
from labelwright.methods.class_arrays import Features
from labelwright.methods.selection.members import similarities

_LEAF = -1


def frozen(name: str, model: Any) -> Arrays:
    """The arrays of a member that `fit_member` gave."""
    if name == "linear":
        arrays = _linear(model)
    elif name == "kernel":
        arrays, landmarks = _linear(model.linear), sparse.csr_array(model.landmarks)
        arrays |= {part: getattr(landmarks, part) for part in ("data", "indices", "indptr")}
    else:
        arrays = _trees([estimator.tree_ for estimator in model.estimators_])
    return arrays | {"classes": model.classes_}


def predicted(arrays: Arrays, features: Features, n_classes: int) -> Floats:
    """The (N, K) probabilities that the member itself would give."""
    shares = np.zeros((features.shape[0], n_classes))
    if "roots" in arrays:
        shares[:, arrays["classes"]] = _from_trees(arrays, features)
    else:
        inputs = _similarities(arrays, features) if "indptr" in arrays else features
        shares[:, arrays["classes"]] = softmax(inputs @ arrays["weights"] + arrays["bias"], axis=1)
    return shares


def _linear(model: Any) -> Arrays:
    weights, bias = model.coef_.T, model.intercept_
    if len(bias) == 1:  # Two classes share one column, for the second.
        weights, bias = np.hstack([0 * weights, weights]), np.array([0, bias[0]])
    return {"weights": weights, "bias": bias}


def _similarities(arrays: Arrays, features: Features) -> Floats:
    shape = (len(arrays["weights"]), features.shape[1])
    landmarks = sparse.csr_array((arrays["data"], arrays["indices"], arrays["indptr"]), shape)
    return similarities(features, landmarks if sparse.issparse(features) else landmarks.toarray())


def _trees(trees: list[Any]) -> Arrays:
    roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
    children = [np.column_stack([tree.children_left, tree.children_right]) for tree in trees]
    shifted = [
        np.where(c == _LEAF, _LEAF, c + root) for c, root in zip(children, roots, strict=True)
    ]
    columns, column = np.unique(
        np.concatenate([tree.feature for tree in trees]).clip(0), return_inverse=True
    )
    return {
        "roots": roots,
        "children": np.vstack(shifted).astype(np.int32),
        "columns": columns,
        "column": column.astype(np.int32),
        "threshold": np.concatenate([tree.threshold for tree in trees]),
        "shares": np.vstack([tree.value[:, 0] for tree in trees]).astype(np.float32),
    }


def _from_trees(arrays: Arrays, features: Features) -> Floats:
    """Every row walks every tree at once, a level a step."""
    values = features[:, arrays["columns"]]
    values = values.toarray() if sparse.issparse(values) else values
    children, trees = arrays["children"], len(arrays["roots"])
    nodes = np.tile(arrays["roots"], len(values))
    walking = np.arange(len(nodes))
    while len(walking := walking[children[nodes[walking], 0] != _LEAF]):
        at = nodes[walking]
        goes_right = values[walking // trees, arrays["column"][at]] > arrays["threshold"][at]
        nodes[walking] = children[at, goes_right.astype(np.intp)]
    return arrays["shares"][nodes].reshape(len(values), trees, -1).mean(axis=1)
