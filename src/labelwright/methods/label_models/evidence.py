"""A fitted model as tables: what each vote and each silence adds to each class's score."""

from dataclasses import dataclass

import numpy as np

from labelwright.core.arrays import Bools, Floats, Ints
from labelwright.methods.class_arrays import normalised
from labelwright.methods.label_models.ballots import Ballots


def centred(scores: Floats) -> Floats:
    """The scores, shifted so that each row's mean is 0."""
    return scores - scores.mean(axis=-1, keepdims=True)


@dataclass(frozen=True)
class Evidence:
    """The log-odds that each source's vote or silence adds to each class."""

    prior: Floats
    """(K,)."""
    of_vote: Floats
    """(S, true class, given label)."""
    of_silence: Floats
    """(S, K)."""
    group: Ints
    """(S,): sources with the same number share one voice."""
    judges: Bools
    """(S,): the sources that `correlation` is about."""
    correlation: float = 0.0
    """Between the mistakes of two judges on one item: a hard item misleads them together."""

    @classmethod
    def of_votes_alone(cls, prior: Floats, of_vote: Floats) -> "Evidence":
        """The evidence of independent sources whose silence says nothing."""
        alone = np.arange(len(of_vote))
        return cls(prior, of_vote, np.zeros(of_vote.shape[:2]), alone, np.ones(len(alone), bool))

    def scores(self, ballots: Ballots) -> Floats:
        """(N, K): each item's log-odds for each class."""
        silence = self.of_silence * self.shares()[:, None]
        scores = ballots.total(self.of_vote.transpose(0, 2, 1), silence)
        scores += self.prior.astype(np.float32)
        scores *= self.discount(ballots)[:, None]
        return scores

    def parts(self, ballots: Ballots) -> Floats:
        """(N, S, K): each source's part of `scores`, without the prior."""
        parts = np.tile(self.of_silence * self.shares()[:, None], (ballots.n_items, 1, 1))
        parts[ballots.failed.nonzero()] = 0
        item, source, label = ballots.listed()
        parts[item, source] = self.of_vote[source, :, label] * ballots.voice.data[:, None]
        return parts * self.discount(ballots)[:, None, None]

    def discount(self, ballots: Ballots) -> Floats:
        """(N,) the worth of a vote: n correlated ones count as n / (1 + (n - 1) correlation).

        The prior is discounted too, or rare classes would lose the items that they have.
        """
        if not self.correlation:
            return np.ones(ballots.n_items, np.float32)
        return 1 / (1 + (ballots.voices(self.judges) - 1).clip(0) * self.correlation)

    def shares(self) -> Floats:
        """(S,): each source's share of its group's one voice."""
        return 1 / np.bincount(self.group)[self.group]

    def weights(self, given: Floats) -> Floats:
        """(S,) the lift of the named class over the rest, averaged over (S, K) labels given."""
        named = np.einsum("skk->sk", self.of_vote)
        rest = (self.of_vote.sum(axis=1) - named) / (len(self.prior) - 1)
        return ((named - rest) * normalised(given)).sum(axis=1) * self.shares() * given.any(axis=1)

    def groups(self) -> list[list[int]]:
        """The lists of sources that are counted as one."""
        shared = np.flatnonzero(np.bincount(self.group) > 1)
        return sorted(np.flatnonzero(self.group == number).tolist() for number in shared)
