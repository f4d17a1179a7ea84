"""A fitted model as tables: what each vote and each silence adds to each class's score."""

from dataclasses import dataclass, replace

import numpy as np

from labelwright.core.arrays import Bools, Floats, Ints
from labelwright.methods.class_arrays import normalised
from labelwright.methods.label_models.ballots import Ballots

# Where the prior opposes undisputed votes, the item goes to review. In log-odds, their class stays
# just ahead, or a little behind if so few votes are known to be mostly wrong.
_LEAD, _LAG = 0.1, -0.5
# So close a call is within the fit's own error, and always goes to the votes.
_CLOSE = 0.12
# What is left of the scores of an item with only constant votes: their order, and no confidence.
_UNINFORMED = 0.01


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
    agreeing: int | None = None
    """The prior can't overrule this many voices, where no vote differs. None leaves it free."""
    ignored: Bools | None = None
    """(S,): the sources that count for nothing, if there are any."""

    @classmethod
    def of_votes_alone(cls, prior: Floats, of_vote: Floats) -> "Evidence":
        """The evidence of independent sources whose silence says nothing."""
        alone = np.arange(len(of_vote))
        return cls(prior, of_vote, np.zeros(of_vote.shape[:2]), alone, np.ones(len(alone), bool))

    def ignoring(self, sources: Bools) -> "Evidence":
        """The same, with no evidence from these sources."""
        if not sources.any():
            return self
        return replace(
            self,
            of_vote=self.of_vote * ~sources[:, None, None],
            of_silence=self.of_silence * ~sources[:, None],
            judges=self.judges & ~sources,
            ignored=sources,
        )

    def scores(self, ballots: Ballots) -> Floats:
        """(N, K): each item's log-odds for each class."""
        scores = self._of_sources(ballots)
        rows, kept = self._prior_kept(ballots, scores)
        scores += self.prior.astype(np.float32)
        scores[rows] -= np.outer(1 - kept, self.prior)
        if self.correlation or self.ignored is not None:
            scores *= self.discount(ballots)[:, None]
        return scores

    def prior_parts(self, ballots: Ballots) -> Floats:
        """(N, K): the prior's part of `scores`."""
        rows, kept = self._prior_kept(ballots, self._of_sources(ballots))
        worth = self.discount(ballots)
        worth[rows] *= kept
        return np.outer(worth, self.prior)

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
        worth = np.ones(ballots.n_items, np.float32)
        if self.correlation:
            worth /= 1 + (ballots.voices(self.judges) - 1).clip(0) * self.correlation
        if self.ignored is not None:
            worth[ballots.voices(~self.ignored) == 0] = _UNINFORMED
        return worth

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

    def _of_sources(self, ballots: Ballots) -> Floats:
        silence = self.of_silence * self.shares()[:, None]
        return ballots.total(self.of_vote.transpose(0, 2, 1), silence)

    def _prior_kept(self, ballots: Ballots, of_sources: Floats) -> tuple[Ints, Floats]:
        """The undisputed items that the prior alone would overrule, and the share of it to keep."""
        if self.agreeing is None:
            return np.empty(0, int), np.empty(0)
        # The prior can't decide an item on which the sources put one class far ahead.
        by_class = np.array(of_sources.T, order="C")
        reach = by_class.max(axis=0) - np.ptp(self.prior) - _LEAD
        rows = np.flatnonzero((by_class >= reach).sum(axis=0) > 1)
        heard = ballots.take(rows)
        heard = heard if self.ignored is None else heard.without(self.ignored)
        agreed = heard.undisputed()
        voices = heard.voices(np.ones(len(self.group)))[agreed >= 0, None]
        rows, agreed = rows[agreed >= 0], agreed[agreed >= 0]
        lead = of_sources[rows, agreed, None] - of_sources[rows]
        pull = self.prior - self.prior[agreed, None]
        is_close = (pull - lead).max(axis=1, keepdims=True) < _CLOSE
        spare = lead - np.where(is_close | (voices > self.agreeing - 0.5), _LEAD, _LAG)
        room = np.where(pull > 0, spare / pull.clip(1e-9), 1).min(axis=1)
        overruled = (room < 1) & (lead >= 0).all(axis=1)
        return rows[overruled], room[overruled].clip(0)
