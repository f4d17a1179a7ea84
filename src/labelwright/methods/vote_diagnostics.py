"""What the votes show without a model: who votes, who agrees, and who is right on gold."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import binomtest

from labelwright.core.arrays import Floats, Ints
from labelwright.methods.class_arrays import checked_labels, ratio
from labelwright.methods.label_models.ballots import Ballots
from labelwright.methods.label_models.votes import AnyVotes


@dataclass(frozen=True)
class VoteSummary:
    """Each source's coverage, overlap and conflict, and the totals over items.

    Arrays are (S,) unless stated. Shares are of the items that the source examined, so that a
    failure doesn't look like an abstention; they are NaN for a source that examined none.
    """

    votes: Ints
    failed: Ints
    by_class: Ints
    """(S, K) votes."""
    coverage: Floats
    """It voted."""
    overlap: Floats
    """It voted, and so did another source."""
    conflict: Floats
    """It voted, and another source gave a different class."""
    items_covered: int
    items_overlapping: int
    items_in_conflict: int
    unvoted_classes: list[int]


@dataclass(frozen=True)
class Agreement:
    """How often each two sources give the same label."""

    sources: Ints
    """(M,) the sources that the rows and columns stand for."""
    shared: Ints
    """(M, M) items on which both voted."""
    rate: Floats
    """(M, M) the share of those with the same label, NaN where there are none."""


@dataclass(frozen=True)
class GoldAccuracy:
    """Each source's accuracy on gold, with its interval. Every array is (S,).

    `n` counts a source's votes on gold items; where it is 0, the rest are NaN.
    """

    n: Ints
    estimate: Floats
    low: Floats
    high: Floats


def summarise(votes: AnyVotes, n_classes: int | None = None) -> VoteSummary:
    """Count each source's votes, failures, overlaps and conflicts."""
    ballots = Ballots.read(votes, n_classes)
    by_item, by_source, voted = ballots.by_item(), ballots.by_source(), ballots.voted()
    overlapping = by_item.sum(axis=1) > 1
    in_conflict = np.count_nonzero(by_item, axis=1) > 1
    failed = np.bincount(ballots.failed.indices, minlength=ballots.n_sources)
    examined = ballots.n_items - failed
    return VoteSummary(
        votes=by_source.sum(axis=1),
        failed=failed,
        by_class=by_source,
        coverage=ratio(by_source.sum(axis=1), examined),
        overlap=ratio(voted.T @ overlapping.astype(float), examined),
        conflict=ratio(voted.T @ in_conflict.astype(float), examined),
        items_covered=int(ballots.has_vote.sum()),
        items_overlapping=int(overlapping.sum()),
        items_in_conflict=int(in_conflict.sum()),
        unvoted_classes=np.flatnonzero(by_source.sum(axis=0) == 0).tolist(),
    )


def agreement(votes: AnyVotes, most: int = 50) -> Agreement:
    """How often each two sources agree, among the `most` that vote most."""
    ballots = Ballots.read(votes, None)
    sources = np.sort(np.argsort(-ballots.by_source().sum(axis=1), kind="stable")[:most])
    voted = ballots.voted()[:, sources]
    shared = (voted.T @ voted).toarray().astype(np.int64)
    same = np.zeros(shared.shape)
    for label in range(ballots.n_classes):
        gave = ballots.cast[:, sources * ballots.n_classes + label]
        same += (gave.T @ gave).toarray()
    return Agreement(sources, shared, ratio(same, shared))


def gold_accuracy(votes: AnyVotes, gold: ArrayLike, confidence: float = 0.95) -> GoldAccuracy:
    """Each source's accuracy on (N,) `gold` labels, -1 where none, with Wilson's interval."""
    ballots = Ballots.read(votes, None)
    item, source, label = ballots.listed()
    truth = checked_labels(gold, ballots.n_items)[item]
    n = np.bincount(source[truth >= 0], minlength=ballots.n_sources)
    right = np.bincount(source[truth == label], minlength=ballots.n_sources)
    low, high = np.full((2, ballots.n_sources), np.nan)
    for one in np.flatnonzero(n):
        low[one], high[one] = binomtest(right[one], n[one]).proportion_ci(confidence, "wilson")
    return GoldAccuracy(n, ratio(right, n), low, high)
