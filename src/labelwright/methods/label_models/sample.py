"""The items that a model learns from. A million say little more than a well-drawn part of them."""

from dataclasses import dataclass

import numpy as np

from labelwright.core.arrays import Bools, Floats, Ints
from labelwright.methods.label_models.ballots import Ballots

# Enough to know each rate of a source to about half a point.
_VOTES_A_SOURCE = 10_000
_ALWAYS_ALL = 60_000
# Not a seed that people use: data made from the same stream would be sampled by its class.
_SEED = 0x1ABE15A3B1E


@dataclass(frozen=True)
class Sample:
    """The items that a model is fitted on, with their votes and sampling weights."""

    rows: Ints
    ballots: Ballots
    known: Ints
    """Human labels, -1 where none."""
    stands_for: Floats
    """How many items each row stands for."""

    @classmethod
    def draw(cls, ballots: Ballots, known: Ints) -> "Sample":
        """A sample that thins out busy sources, and keeps rare ones and human labels whole."""
        if ballots.n_items <= _ALWAYS_ALL:
            return cls(np.arange(len(known)), ballots, known, np.ones(len(known), np.float32))
        needed = _VOTES_A_SOURCE / ballots.by_source().sum(axis=1).clip(_VOTES_A_SOURCE)
        voted = ballots.has_vote
        chance = np.full(len(known), _VOTES_A_SOURCE / len(known), np.float32)
        by_vote = needed.astype(np.float32).repeat(ballots.n_classes)[ballots.cast.indices]
        chance[voted] = np.maximum.reduceat(by_vote, ballots.cast.indptr[:-1][voted])
        chance[known >= 0] = 1
        rows = np.flatnonzero(np.random.default_rng(_SEED).random(len(known)) < chance)
        return cls(rows, ballots.take(rows), known[rows], 1 / chance[rows])

    def truth(self, beliefs: Floats, among: Bools | None = None) -> Floats:
        """(n, K) expected items of each class, `among` those with a vote unless told otherwise.

        A human label replaces the belief about its item.
        """
        counted = self.ballots.has_vote if among is None else among
        truth = beliefs * (self.stands_for * counted)[:, None]
        labelled = np.flatnonzero(self.known >= 0)
        truth[labelled] = 0
        truth[labelled, self.known[labelled]] = 1
        return truth
