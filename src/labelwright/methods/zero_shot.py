"""Improve a zero-shot classifier's scores with no labels, from the other items of the project."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from labelwright.core.arrays import Bools, Floats, Ints
from labelwright.methods.crop_classifier import whitening_of
from labelwright.methods.graphs import Graph
from labelwright.methods.probability import softmax

NEIGHBOURS = 8
# The share of a measured bias that is removed, and the weight of the classes' estimated shares.
_OF_THE_BIAS, _OF_THE_SHARES = 0.85, 0.5
# With few items, what looks like bias is chance. With this many a class, half of it is believed.
_ITEMS_A_CLASS = 1.0
_ROUNDS, _MOST_ITEMS = 10, 20_000
# The part of an item's logits that its neighbours give, and the weight of the classes' centres.
_OF_NEIGHBOURS, _OF_CENTRES, _CENTRE_ROUNDS = 0.3, 8.0, 3
_MOST_DOUBT_REMOVED, _SOFTENINGS = 0.15, np.linspace(1, 0.3, 15)
# The log-odds that self-training can add, its ridge for items of length 1, and its most items.
_OF_SELF_TRAINING, _RIDGE, _MOST_TO_TRAIN = 3.0, 0.5, 5_000
# What is left of a correction after each edge of the graph.
_CARRIED, _STEPS = 0.9, 12
# Names that a model knows measure 1.5 to 20 in `tells_apart`, and the wrong names about 0.5.
_TELLING, _FEWEST_TO_TELL = 1.3, 20
_MOST_TO_WHITEN = 2_000
_RIDGES = np.geomspace(0.1, 100, 7)


@dataclass(frozen=True)
class Neighbourhood:
    """The embeddings of N items, and the graph of their nearest neighbours."""

    vectors: Floats
    graph: Graph

    @cached_property
    def whitened(self) -> tuple[Floats, Floats]:
        """Their mean, and the map that evens out how they vary."""
        return whitening_of(self.vectors[:: len(self.vectors) // _MOST_TO_WHITEN + 1])

    def smoothed(self, values: Floats) -> Floats:
        """Each item's values, moved towards the mean of its neighbours'. (N, K) -> (N, K)."""
        edges, nodes = self.graph.edges, self.graph.nodes
        weights = (nodes @ edges.sum(axis=1))[:, None]
        pull = nodes @ (edges @ self._by_node(values, np.ones(len(values), bool))[0])
        return values + self._trust * _OF_NEIGHBOURS * (pull - weights * values) / weights.clip(1)

    def spread(self, values: Floats, seeds: Bools) -> Floats:
        """The `seeds`' values as they reach each item along the graph. (N, K) -> (N, K)."""
        given, held = self._by_node(values, seeds)
        reached = given
        for _ in range(_STEPS):
            reached = np.where(held, given, _CARRIED * (self.graph.edges @ reached))
        return np.asarray(self.graph.nodes @ reached)

    def refined(self, logits: Floats) -> Floats:
        """The logits, moved towards the neighbours' and towards the nearest class's centre.

        An item is left out of the centres that it is compared with. (N, K) -> (N, K).
        """
        points = self.vectors - self.vectors.mean(axis=0)
        lengths = np.einsum("nd,nd->n", points, points)[:, None]
        scale = self._trust * _OF_CENTRES / max(float(lengths.mean()), 1e-9)
        found = smooth = self.smoothed(logits)
        for _ in range(_CENTRE_ROUNDS):
            own = softmax(found).astype(points.dtype)
            sums = own.T @ points
            along, others = points @ sums.T, own.sum(axis=0) - own + 2
            squares = (sums**2).sum(axis=1) - 2 * own * along + own**2 * lengths
            # The centre of a few items lies far out by chance alone.
            squares -= (own**2 * lengths).sum(axis=0) - own**2 * lengths
            found = smooth + scale * ((along - own * lengths) / others - squares / others**2 / 2)
        # Tight clusters agree with any naming of them, so they may remove only some of the doubt.
        return _softened(found, (1 - _MOST_DOUBT_REMOVED) * _doubt(logits))

    def self_trained(self, shares: Floats, answers: Ints) -> Floats:
        """The probabilities, moved towards a ridge regression on the other items' labels.

        Those are `answers`, or else the sharpened guesses. The order of an item's classes may
        change, but the items are no surer on the whole. (N, K), (N,) -> (N, K).
        """
        points = self.vectors - self.vectors.mean(axis=0)
        points /= np.sqrt(max(float((points**2).sum(axis=1).mean()), 1e-9))
        teaches = answers >= 0
        teaches[:: len(points) // _MOST_TO_TRAIN + 1] = True
        given, known = points[teaches].astype(float), answers[teaches]
        solver = np.linalg.solve(given.T @ given + _RIDGE * np.eye(given.shape[1]), given.T)
        leverage = np.einsum("nd,dn->n", given, solver)[:, None]
        found = logits = np.log(shares + 1e-6)
        for _ in range(_CENTRE_ROUNDS):
            targets = softmax(2 * found[teaches])
            targets[known >= 0] = np.eye(shares.shape[1])[known[known >= 0]]
            targets -= targets.mean(axis=0)
            guesses = points @ (solver @ targets).astype(points.dtype)
            guesses[teaches] = (guesses[teaches] - leverage * targets) / (1 - leverage)
            found = logits + self._trust * _OF_SELF_TRAINING * guesses
        return softmax(_softened(found, _doubt(logits)))

    @property
    def _trust(self) -> float:
        """Among a handful of items, the nearest are not near."""
        return float(np.interp(self.graph.edges.shape[0], (NEIGHBOURS, 6 * NEIGHBOURS), (0, 1)))

    def _by_node(self, values: Floats, chosen: Bools) -> tuple[Floats, Bools]:
        members = self.graph.nodes[np.flatnonzero(chosen)].T
        counts = members.sum(axis=1)[:, None]
        return members @ values[chosen] / counts.clip(1), counts > 0


def _softened(logits: Floats, doubt: float) -> Floats:
    """The logits, scaled down until they leave this much doubt on average."""
    enough = (by for by in _SOFTENINGS if _doubt(by * logits) >= doubt)
    return logits * next(enough, _SOFTENINGS[-1])


def _doubt(logits: Floats) -> float:
    return float(1 - softmax(logits[:: len(logits) // _MOST_ITEMS + 1]).max(axis=1).mean())


def corrections(logits: Floats) -> Floats:
    """What to add to each class's logit, for the model's bias and the class's share. -> (K,).

    A class's logit has one level on its own items and another on the rest. Their midpoint should
    be the same for every class, and unlike the mean it doesn't depend on how common the class is.
    """
    logits = logits[:: len(logits) // _MOST_ITEMS + 1]
    items, classes = logits.shape
    centred, added = logits - logits.mean(axis=1, keepdims=True), np.zeros(classes)
    trust = items / (items + _ITEMS_A_CLASS * classes)
    for _ in range(_ROUNDS):
        own = softmax(2 * (centred + added))
        counts = own.sum(axis=0)
        rest = ((1 - own) * centred).sum(axis=0) / (items - counts + 1)
        margins = (own * (centred - rest)).sum(axis=0)
        # A class with few items takes the usual margin.
        margins = (margins + 2 * margins.sum() / items) / (counts + 2)
        shares = counts / items + 0.25 / classes
        added = trust * (_OF_THE_SHARES * np.log(shares) - _OF_THE_BIAS * (rest + margins / 2))
    return added - added.mean()


def tells_apart(vectors: Floats, names: Floats, unrelated: Floats) -> bool:
    """Whether the items differ along the classes' names, and more so than along unrelated ones.

    The measure is the logits' spread, times the ratio of the two variances. Products of `vectors`
    and texts are logits. (N, D), (K, D), (U, D).
    """
    if len(vectors) < _FEWEST_TO_TELL or len(names) < 2:
        return True
    points = vectors[:: len(vectors) // _MOST_ITEMS + 1]
    own, other = (texts - texts.mean(axis=0) for texts in (names, unrelated))
    along, across = ((points @ texts.T).var(axis=0).sum() for texts in (own, other))
    spread = np.sqrt(along / (len(names) - 1))
    return bool(spread * along * (other**2).sum() > _TELLING * across * (own**2).sum())


def imitate(vectors: Floats, asked: Bools, scores: Floats) -> Floats:
    """A student's guess of a slow model's scores on every item: a ridge regression.

    `scores` are those of the `asked` items, each of which is guessed without its own.
    (N, D), (N,), (A, K) -> (N, K).
    """
    centre, mean = vectors[asked].mean(axis=0), scores.mean(axis=0)
    left, sizes, right = np.linalg.svd(vectors[asked] - centre, full_matrices=False)
    along = left.T @ (scores - mean)

    def misses(ridge: float) -> Floats:
        kept = sizes**2 / (sizes**2 + ridge)
        leverage = left**2 @ kept + 1 / len(scores)
        return (scores - mean - left @ (kept[:, None] * along)) / (1 - leverage).clip(1e-3)[:, None]

    ridge = min(_RIDGES, key=lambda one: float((misses(one) ** 2).sum()))
    weights = (right.T @ ((sizes / (sizes**2 + ridge))[:, None] * along)).astype(vectors.dtype)
    guesses = vectors @ weights + (mean - centre @ weights)
    guesses[asked] = scores - misses(ridge)
    return guesses
