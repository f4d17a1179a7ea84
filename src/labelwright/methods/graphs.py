"""The weighted graph that joins each row to its nearest neighbours."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from labelwright.core.arrays import Arrays, Bools, Floats, Ints
from labelwright.core.errors import LabelwrightError
from labelwright.core.progress import Progress, silent
from labelwright.methods.class_arrays import Features, checked_features
from labelwright.methods.neighbours import Metric, Neighbours, approximate_nearest, nearest

NEIGHBOURS = 12
# Times the usual drop in similarity from a row to its neighbours, at the two ends of an edge.
_TEMPERATURE = 0.5
# An edge whose similarity drops by this many temperatures joins nothing.
_MOST_DROP = 20
_ROWS_AT_ONCE = 8192


@dataclass(frozen=True)
class Graph:
    """A nearest-neighbour graph. Equal rows share a node, so that copies crowd out no neighbour."""

    edges: Any
    """(M, M) sparse: D^-1/2 W D^-1/2, for weights W and their row sums D."""
    nodes: Any
    """(N, M) sparse: a member's own node, or the nodes next to a guest, weighted to sum to 1."""
    members: Bools
    """(N,) the rows that shape the graph. A guest takes labels from it and gives it nothing."""
    recall: float = 1.0

    def arrays(self) -> Arrays:
        """The graph as named arrays, for a cache."""
        parts = {
            f"{name} {part}": np.asarray(getattr(getattr(self, name), part))
            for name in ("edges", "nodes")
            for part in ("data", "indices", "indptr", "shape")
        }
        return parts | {"members": self.members, "recall": np.array(self.recall)}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Graph":
        """The graph that `arrays` gave these for."""
        edges, nodes = (
            sparse.csr_array(
                tuple(arrays[f"{name} {part}"] for part in ("data", "indices", "indptr")),
                shape=tuple(arrays[f"{name} shape"]),
            )
            for name in ("edges", "nodes")
        )
        return cls(edges, nodes, arrays["members"], float(arrays["recall"]))


def neighbour_graph(
    features: Features,
    k: int = NEIGHBOURS,
    *,
    metric: Metric = "cosine",
    temperature: float | None = None,
    members: Bools | None = None,
    progress: Progress = silent,
) -> Graph:
    """Join each of (N, D) rows to its `k` nearest, with weights exp(similarity / temperature).

    Without a `temperature`, each edge gets one from how close the neighbours of its ends are, so
    that dense and sparse regions, and any scale of features, are served alike.
    """
    matrix = checked_features(features)
    members = np.ones(matrix.shape[0], bool) if members is None else np.asarray(members, bool)
    if members.shape != matrix.shape[:1] or not members.any():
        raise LabelwrightError("The graph has no rows, or `members` does not have one flag a row.")
    if temperature is not None and not temperature > 0:
        raise LabelwrightError(f"The temperature is {temperature}. Give a number above 0.")
    inside, guests = np.flatnonzero(members), np.flatnonzero(~members)
    _, firsts, node = np.unique(row_hashes(matrix)[inside], return_index=True, return_inverse=True)
    points = matrix[inside[firsts]]
    found = approximate_nearest(points, k, metric=metric, progress=progress)
    spacing = _spacing(found)
    weights = _weights(found, spacing, temperature)
    weights = (weights + weights.T) / 2
    shrink = sparse.diags_array(_inverse(weights.sum(axis=1)) ** 0.5)
    nodes = sparse.eye_array(len(firsts), dtype=np.float32, format="csr")[node]
    if len(guests):
        ties = _weights(nearest(points, k, matrix[guests], metric=metric), spacing, temperature)
        nodes = sparse.vstack([nodes, ties * _inverse(ties.sum(axis=1))[:, None]], "csr")
        nodes = nodes[np.argsort(np.concatenate([inside, guests]))]
    return Graph((shrink @ weights @ shrink).tocsr(), nodes, members, found.recall)


def row_hashes(matrix: Features) -> Ints:
    """(N,) 64 bits for each row of float32 features; equal for equal rows."""
    salts = np.random.default_rng(0).integers(2**64, size=matrix.shape[1], dtype=np.uint64) | 1

    def hashed(part: Features) -> Ints:
        if not sparse.issparse(part):
            return _mixed(part) @ salts
        return sparse.csr_array((_mixed(part.data), part.indices, part.indptr), part.shape) @ salts

    starts = range(0, matrix.shape[0], _ROWS_AT_ONCE)
    return np.concatenate([hashed(matrix[start : start + _ROWS_AT_ONCE]) for start in starts])


def _mixed(values: Floats) -> Ints:
    # Round numbers have only high bits, which a product would push out. Adding 0 makes -0 into 0.
    bits = (values + np.float32(0)).view(np.uint32).astype(np.uint64)
    return bits ^ (bits >> 16)


def _spacing(found: Neighbours) -> Floats:
    """(N,) each row's root mean square distance to its neighbours."""
    squares = (found.distance**2).sum(axis=1) / max(found.indices.shape[1], 1)
    # The floor keeps a tight knot of near copies tied to the rows around it.
    return np.sqrt(squares + 0.05 * np.median(squares) + 1e-20)


def _weights(found: Neighbours, spacing: Floats, temperature: float | None) -> Any:
    """Sparse (rows, nodes), scaled so that equal rows would get 1. `spacing` is of the nodes."""
    rows, k = found.indices.shape
    local = _TEMPERATURE * _spacing(found)[:, None] * spacing[found.indices] / 2
    drop = found.distance**2 / 2 / (temperature or local)
    joined = drop < _MOST_DROP
    if found.metric == "cosine":
        joined &= found.similarity > 0  # As for texts that share no word.
    parts = (np.exp(-drop) * joined).ravel(), found.indices.flatten(), np.arange(rows + 1) * k
    weights = sparse.csr_array(parts, (rows, len(spacing)), dtype=np.float32)
    weights.eliminate_zeros()
    return weights


def _inverse(values: Floats) -> Floats:
    return np.divide(1, values, out=np.zeros_like(values), where=values > 0)
