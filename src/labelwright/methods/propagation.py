"""Label propagation: a few labels spread along the edges of a nearest-neighbour graph."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import log_softmax

from labelwright.core.arrays import Floats, Ints
from labelwright.core.errors import LabelwrightError
from labelwright.core.progress import Progress, silent
from labelwright.methods.class_arrays import NO_LABEL, Features, checked_labels
from labelwright.methods.graphs import Graph, neighbour_graph
from labelwright.methods.label_errors import LabelErrors, find_label_errors
from labelwright.methods.splitting import deal_folds

# What is left of a label after each edge. Under 1, so that far labels count for less.
_CARRIED = 0.99
_TOLERANCE, _MOST_STEPS, _CLASSES_AT_ONCE = 1e-4, 300, 32
_FOLDS = 5
_POWERS, _PULL_TO_ONE, _MOST_TO_CALIBRATE = np.geomspace(0.25, 16, 49), 0.5, 5_000


@dataclass(frozen=True)
class Propagated:
    """The class probabilities that propagation gives every row."""

    probabilities: Floats
    """(N, K), clamped on the labelled rows. NaN where no label reaches."""
    unaided: Floats
    """(N, K) the same, but a labelled row is predicted without its own label or its group's."""

    @property
    def labels(self) -> Ints:
        """(N,) the likeliest class, or -1 where no label reaches."""
        return likeliest(self.probabilities)


def propagate(
    rows: Features | Graph,
    labels: ArrayLike,
    n_classes: int | None = None,
    *,
    groups: ArrayLike | None = None,
    progress: Progress = silent,
) -> Propagated:
    """Spread (N,) `labels`, -1 where none, over a `neighbour_graph` or that of (N, D) features.

    The probabilities are calibrated on the labelled rows, a fifth of them hidden at a time.
    """
    graph = rows if isinstance(rows, Graph) else neighbour_graph(rows, progress=progress)
    given = checked_labels(labels, len(graph.members), n_classes)
    seeds = np.flatnonzero(given >= 0)
    if len(np.unique(given[seeds])) < 2:
        raise LabelwrightError("Propagation needs labels of at least two classes. Label more rows.")
    if not graph.members[seeds].all():
        raise LabelwrightError("A labelled row is not a member of the graph. Give it -1.")
    units = np.arange(len(given)) if groups is None else np.asarray(groups)
    if units.shape != given.shape:
        raise LabelwrightError(
            f"There are {units.size} groups for {len(given)} rows. Give one each."
        )
    n_classes = n_classes or int(given.max()) + 1
    shares = _spread(graph, seeds, given[seeds], n_classes)
    shares[seeds] = np.nan
    if len(np.unique(units[seeds])) > 1:
        fold = deal_folds(given[seeds], units[seeds], _FOLDS, 0)
        for number in range(fold.max() + 1):
            shown, hidden = seeds[fold != number], seeds[fold == number]
            # A class's only label cannot be tested: without it, the class is not on the graph.
            hidden = hidden[np.isin(given[hidden], given[shown])]
            shares[hidden] = _spread(graph, shown, given[shown], n_classes)[hidden]
            progress("Propagating labels", number + 1, fold.max() + 1)
    unaided = _calibrated(shares, given)
    clamped = unaided.copy()
    clamped[seeds] = given[seeds, None] == np.arange(n_classes)
    return Propagated(clamped, unaided)


def label_errors(found: Propagated, labels: ArrayLike) -> LabelErrors:
    """Judge each of the propagated `labels` by the others. One that none reaches scores 0."""
    given = checked_labels(labels, *found.unaided.shape)
    reached = np.isfinite(found.unaided[:, 0])
    beliefs = np.nan_to_num(found.unaided, nan=1 / found.unaided.shape[1])
    return find_label_errors(np.where(reached, given, NO_LABEL), beliefs)


def likeliest(shares: Floats) -> Ints:
    """(N,): each row's likeliest class, or -1 for a NaN row."""
    return np.where(np.isnan(shares[:, 0]), NO_LABEL, shares.argmax(axis=1))


def _spread(graph: Graph, seeds: Ints, classes: Ints, n_classes: int) -> Floats:
    """(N, K): where F = carried x edges x F comes to rest, with the seeds' nodes clamped."""
    size = graph.edges.shape[0]
    places = graph.nodes[seeds].indices, classes
    held = sparse.csr_array((np.ones(len(seeds), np.float32), places), (size, n_classes))
    totals = held.sum(axis=1)
    held = sparse.csr_array(held / totals.clip(1)[:, None])
    free = np.flatnonzero(totals == 0)
    to_free = graph.edges[free] * _CARRIED
    among_free, inflow = to_free[:, free], (to_free @ held).tocsc()
    scores = held.toarray()
    for start in range(0, n_classes, _CLASSES_AT_ONCE):
        part = slice(start, start + _CLASSES_AT_ONCE)
        scores[free, part] = _solve(among_free, inflow[:, part].toarray("C")).clip(0)
    scores[free] *= _class_weights(held.sum(axis=0))
    scores = graph.nodes @ _shares(scores, 0)
    return _shares(scores, np.nan)


def _solve(edges: Any, inflow: Floats) -> Floats:
    """X in (I - edges) X = inflow, by conjugate gradients on all columns at once.

    Values only ever move along edges, so a node with no path to a label stays at exactly 0.
    """
    solution, residual, direction = np.zeros_like(inflow), inflow.copy(), inflow.copy()
    error = first = _dots(residual, residual)
    for _ in range(_MOST_STEPS):
        if (error <= _TOLERANCE**2 * first).all():
            break
        image = direction - edges @ direction
        step = error / _dots(direction, image).clip(1e-30)
        solution += step * direction
        residual -= step * image
        before, error = error, _dots(residual, residual)
        direction *= error / before.clip(1e-30)
        direction += residual
    return solution


def _dots(left: Floats, right: Floats) -> Floats:
    return np.einsum("nk,nk->k", left, right)


def _class_weights(counts: Floats) -> Floats:
    """A class that drew more labels by chance would flood the graph; one that is commoner should.

    So the counts are replaced by their James-Stein estimate, shrunk towards equal classes.
    """
    present = counts > 0
    even = counts.sum() / present.sum()
    chi_squared = ((counts[present] - even) ** 2).sum() / even
    trust = max(0, 1 - (present.sum() - 1) / max(chi_squared, 1e-9))
    return (trust * counts + (1 - trust) * even) / np.where(present, counts, 1)


def _shares(scores: Floats, without_any: float) -> Floats:
    totals = scores.sum(axis=1, keepdims=True)
    return np.divide(scores, totals, out=np.full_like(scores, without_any), where=totals > 0)


def _calibrated(shares: Floats, given: Ints) -> Floats:
    """Raised to the power that best predicts the hidden labels, and never surer than they allow."""
    tested = np.flatnonzero((given >= 0) & np.isfinite(shares[:, 0]))
    doubt = 2 / (len(tested) + 3)
    tested = tested[:: len(tested) // _MOST_TO_CALIBRATE + 1]

    def raised(some: Floats, power: float) -> Floats:
        sharp = np.exp(log_softmax(float(power) * np.log(some.clip(1e-12)), axis=1))
        return (1 - doubt) * sharp + doubt / shares.shape[1]

    def loss(power: float) -> float:
        own = raised(shares[tested], power)[np.arange(len(tested)), given[tested]]
        return float(_PULL_TO_ONE * np.log(power) ** 2 - np.log(own).sum())

    return raised(shares, min(_POWERS, key=loss))
