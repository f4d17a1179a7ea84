"""Fit the default model: by the votes where they can decide, and by presumption where they can't.

Agreement reveals accuracy only if the sources err independently. Real rules seldom do, and then
expectation-maximisation (EM) finds whatever clusters they happen to form, and more data only makes
it surer of them. So the free fit has to earn its place: enough sources must overlap, and it must
explain how they do. Otherwise a held fit presumes whatever no two other judges can check.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logsumexp

from labelwright.core.arrays import Bools, Floats, Ints
from labelwright.methods.class_arrays import normalised
from labelwright.methods.label_models import tables
from labelwright.methods.label_models.ballots import Ballots
from labelwright.methods.label_models.evidence import Evidence
from labelwright.methods.label_models.independence import explains_overlaps
from labelwright.methods.label_models.sample import Sample
from labelwright.methods.probability import softmax

FEWEST_CHECKED = 20
"""With fewer votes that can be checked, a source's accuracy is not known to within 20 points."""

# The items with several votes that a free fit needs. Detectors say less than judges do.
_JUDGES_OVERLAP, _DETECTORS_OVERLAP = 40, 150
# It also needs this many overlapping votes for each source and class, or it fits their noise.
_OVERLAP_A_RATE = 30
# And the overlaps of all but the two busiest sources, as a share of those of the busiest.
_THIRD_PARTIES = 0.1
# Of only three sources, the least busy casts this share of the busiest one's votes.
_AS_BUSY = 0.3
# Where one class gets up to this many times another's votes, the judges may only lean to it.
_MERE_LEANING = 3.5
# Two starts that give class shares this close end alike. The margin between fits is in nats.
_SAME_BALANCE, _CLEARLY_LIKELIER = 0.02, 5
# A judge is guessing if it gets less than this share of the way from chance to always right.
_GUESSING = 0.2
# And it knows something from this share, with every class counted alike.
_KNOWING = 0.05
# Even a small share of checked votes identifies a source, so the hold on it falls fast.
_RELEASE = 4
# For how many items a class the majority's class balance counts in a held fit.
_BALANCE_ITEMS = 50
# Rules for one class tend to split it between them, so their silences are not independent. In a
# held fit, a silence that no judge checks counts for this much, as does a judge's choice to vote.
_UNCHECKED_SILENCE = 0.5
# With this many judges to each source of one label, that source is a careless worker, not a rule.
_JUDGES_IN_A_CROWD = 8
# A cycle is three EM steps. Between the stages of a fit, the judges' likeness is estimated afresh.
_ONE_COIN_CYCLES, _STAGE_CYCLES, _LAST_CYCLES = 8, (3, 3, 4), 20
_CONVERGED, _LONGEST_LEAP = 1e-4, 32


@dataclass(frozen=True)
class Estimate:
    """A fitted model, and how much of it the votes decided."""

    evidence: Evidence
    measured: Bools
    """(S,) the sources whose accuracy comes from their overlaps, more than from presumption."""
    shared: Floats
    """(S,) each source's votes on items on which an independent source voted too."""


def estimate(sample: Sample, judges: Bools, group: Ints) -> Estimate:
    """Fit the default model. `sample.ballots` already has one voice a group."""
    ballots = sample.ballots
    several = sample.stands_for * (ballots.voices(np.ones(len(group))) > 1.5)
    shared, votes = ballots.voted().T @ several, ballots.by_source().sum(axis=1)
    by_group = np.sort(np.bincount(group, shared / np.bincount(group)[group]))
    # Two sources alone can't be ranked: it takes a third to say which of them is wrong.
    identified = by_group[:-2].sum() >= max(
        FEWEST_CHECKED, _THIRD_PARTIES * by_group.max(initial=0)
    )
    needed = np.where(judges, _JUDGES_OVERLAP, _DETECTORS_OVERLAP) @ votes / max(votes.sum(), 1)
    if identified and several.sum() >= needed and _can_test(by_group, judges[votes > 0], ballots):
        fit, evidence = _free_fit(sample, judges, group)
        is_sound = fit.finds_three_that_know() and not fit.finds_guessing()
        if is_sound and explains_overlaps(sample, evidence, fit.chances):
            return Estimate(fit.with_correlation(evidence), votes > 0, shared)
    if (judges & (votes > 0)).sum() >= _JUDGES_IN_A_CROWD * (~judges).sum():
        judges = np.ones_like(judges)
    hold, balance_hold = _holds(sample, judges)
    fit = _Fit(sample, judges, group, hold, balance_hold)
    evidence = fit.from_majority()
    if votes.any() and judges.all() and not (identified and fit.finds_three_that_know()):
        return Estimate(_all_alike(fit.with_correlation(evidence), fit), votes < 0, shared)
    return Estimate(fit.with_correlation(evidence), (hold < 0.5**_RELEASE) & identified, shared)


def _can_test(overlaps: Floats | Ints, judges: Bools, ballots: Ballots) -> bool:
    """Whether the votes could expose a wrong fit. `overlaps` are the independent sources'."""
    sources = np.count_nonzero(overlaps)
    if overlaps.sum() < _OVERLAP_A_RATE * sources * ballots.n_classes:
        return False
    # Three sources fit any votes exactly, so they have to be of one kind, and about as busy.
    votes = np.sort(ballots.voice.sum(axis=0).reshape(-1, ballots.n_classes).sum(axis=1))
    are_alike = judges.all() == judges.any() and votes[-3] >= _AS_BUSY * votes[-1]
    return bool(sources > 3 or are_alike)


def _all_alike(evidence: Evidence, fit: "_Fit") -> Evidence:
    """The majority's vote, for judges that can't be ranked. Each has their usual accuracy."""
    k = len(evidence.prior)
    right = max(float(np.einsum("skk->sk", fit.chances).mean()), (1 + _GUESSING * (k - 1)) / k)
    table = np.log(np.where(np.eye(k, dtype=bool), right, (1 - right) / (k - 1)))
    prior = np.log(fit.by_majority)
    return replace(
        evidence,
        prior=prior if np.ptp(prior) > np.log(_MERE_LEANING) else np.full(k, -np.log(k)),
        of_vote=np.broadcast_to(table, evidence.of_vote.shape).copy(),
    )


def _free_fit(sample: Sample, judges: Bools, group: Ints) -> tuple["_Fit", Evidence]:
    """The fit from one accuracy a judge, unless that has taken biased judges for a rare class."""
    simple, other = (_Fit(sample, judges, group, np.zeros(len(group)), 0) for _ in range(2))
    first = simple.from_one_coin()
    if not judges.any() or abs(np.exp(first.prior) - simple.by_majority).max() < _SAME_BALANCE:
        return simple, first
    second = other.from_majority()
    if other.likelihood(second) > simple.likelihood(first) + _CLEARLY_LIKELIER:
        return other, second
    return simple, first


def _holds(sample: Sample, judges: Bools) -> tuple[Floats, float]:
    """How firmly presumption holds each source (S,), and the class balance, from 0 to 1.

    A vote is checked in full by two other judges on its item, and by half by one.
    """
    voted, weights = sample.ballots.voted().T, sample.stands_for
    voices = sample.ballots.voices(judges)
    of_judge, of_detector = (weights * ((voices - own) / 2).clip(0, 1) for own in (1, 0))
    checked = np.where(judges, voted @ of_judge, voted @ of_detector) / (voted @ weights).clip(1)
    items = weights @ sample.ballots.has_vote + _BALANCE_ITEMS * sample.ballots.n_classes
    return (1 - checked).clip(0) ** _RELEASE, float(1 - of_judge.sum() / items)


class _Fit:
    """One run of EM. Its state is a flat array of expected counts, which can be extrapolated."""

    def __init__(
        self, sample: Sample, judges: Bools, group: Ints, hold: Floats, balance_hold: float
    ) -> None:
        self._sample, self._judges, self._group = sample, judges, group
        self._hold, self._balance_hold = hold, balance_hold
        self._ballots = ballots = sample.ballots
        self._examined = np.diff(ballots.failed.indptr) < ballots.n_sources
        self._failures = ballots.failed[:, np.flatnonzero(~judges)].T
        self._shares = 1 / np.bincount(group)[group][judges]
        self._of_voting: Floats = np.zeros((ballots.n_sources, ballots.n_classes))
        self._of_silence: Floats = self._of_voting
        self._beliefs = normalised(ballots.by_item()).astype(np.float32)
        # Items with no vote may be like the rest, or be just what the sources miss: half of each.
        among_voted = normalised(sample.truth(self._beliefs).sum(axis=0, dtype=np.float64) + 1)
        self._beliefs[~ballots.has_vote] = (among_voted + 1 / ballots.n_classes) / 2
        self._state = self._counted()
        self.by_majority = normalised(self._unpacked(self._state)[1])
        self.chances: Floats = np.empty(0)
        """(S, K, K) P(label | true class): given that it votes, for a judge."""

    def from_one_coin(self) -> Evidence:
        """Fit one accuracy a judge first, and then let the votes show what more there is.

        With a rare class, many confusions fit almost equally well. This finds the simplest.
        """
        if self._judges.any():
            self._converge(tables.ONE_COIN, _ONE_COIN_CYCLES)
        return self._in_stages(readiness=1)

    def from_majority(self) -> Evidence:
        """Start from the majority's labels, as one accuracy a judge is misled by biased judges."""
        return self._in_stages(readiness=_UNCHECKED_SILENCE)

    def likelihood(self, evidence: Evidence) -> float:
        """The log-likelihood of the votes, given which items each judge voted on."""
        silence = evidence.of_silence * ~self._judges[:, None]
        plain = replace(evidence, of_vote=np.log(self.chances), of_silence=silence)
        by_item = logsumexp(plain.scores(self._ballots).astype(np.float64), axis=1)
        return float(by_item @ self._sample.stands_for / self._sample.stands_for.mean())

    def finds_guessing(self) -> bool:
        """Whether most judges' votes seem to be guesses, as when all items fall into one class."""
        counts, k = self._unpacked(self._state)[0], self._ballots.n_classes
        votes = counts.sum(axis=(1, 2))
        guessing = np.einsum("skk->s", counts) < votes * (1 + _GUESSING * (k - 1)) / k
        return bool(2 * votes[guessing & self._judges].sum() > votes.sum())

    def finds_three_that_know(self) -> bool:
        """Whether three independent sources beat chance. One that doesn't can't rank the others."""
        k = self._ballots.n_classes
        knows = np.einsum("skk->s", self.chances) > 1 + _KNOWING * (k - 1)
        active = self._ballots.by_source().any(axis=1)
        return len(np.unique(self._group[active & (knows | ~self._judges)])) >= 3

    def with_correlation(self, evidence: Evidence) -> Evidence:
        """Add how much two judges of one item are right or wrong together, beyond their accuracies.

        It only tempers the probabilities. Inside EM it would inflate the rare classes.
        """
        ballots, voices = self._ballots, self._ballots.voices(self._judges)
        attended = voices > 1.5
        if not attended.any():
            return evidence
        accuracy = np.einsum("skk->sk", self.chances[self._judges])[:, None, :]
        residuals = np.zeros(self.chances.shape, np.float32)
        spread = np.sqrt(accuracy * (1 - accuracy))
        residuals[self._judges] = (np.eye(ballots.n_classes) - accuracy) / spread
        by_vote = residuals.reshape(-1, ballots.n_classes)
        products = (ballots.voice @ by_vote) ** 2 - ballots.voice @ by_vote**2
        by_item = np.einsum("nk,nk->n", self._beliefs, products)
        correlation = np.mean(by_item[attended] / (voices * (voices - 1))[attended])
        return replace(evidence, correlation=float(correlation.clip(0, 1)))

    def _in_stages(self, readiness: float) -> Evidence:
        judges, truth = self._judges, self._sample.truth(self._beliefs, among=self._examined)
        self._of_voting, self._of_silence = (
            readiness * part for part in tables.judge_readiness(self._ballots, truth, judges)
        )
        for cycles in (*_STAGE_CYCLES, _LAST_CYCLES):
            counts = self._unpacked(self._state)[0][judges]
            concentration = tables.best_concentration(counts, self._hold[judges], self._shares)
            if self._converge(concentration, cycles) == 0:
                break
        return self._evidence(self._state, concentration)

    def _converge(self, concentration: float, cycles: int) -> int:
        """Run EM with squared extrapolation (SQUAREM), and say after how many cycles it settled.

        Plain EM takes hundreds of steps to reach a rare class's share.
        """
        longest = 1
        for cycle in range(cycles):
            before = self._beliefs
            once = self._step(self._state, concentration)
            twice = self._step(once, concentration)
            if abs(self._beliefs - before).sum() <= _CONVERGED * len(before):
                self._state = twice
                return cycle
            # Square roots keep the counts positive.
            start, first, second = np.sqrt([self._state, once, twice])
            move, bend = first - start, second - 2 * first + start
            leap = np.clip(np.linalg.norm(move) / (np.linalg.norm(bend) + 1e-12), 1, longest)
            if leap == longest:
                longest = min(2 * longest, _LONGEST_LEAP)
            leapt = (start + 2 * leap * move + leap**2 * bend) ** 2
            self._state = self._step(leapt, concentration)
        return cycles

    def _step(self, state: Floats, concentration: float) -> Floats:
        self._beliefs = softmax(self._evidence(state, concentration).scores(self._ballots))
        return self._counted()

    def _counted(self) -> Floats:
        truth = self._sample.truth(self._beliefs, among=self._examined)
        parts = self._ballots.tally(truth), truth.sum(0, dtype=np.float64), self._failures @ truth
        return np.concatenate([part.ravel() for part in parts])

    def _unpacked(self, state: Floats) -> tuple[Floats, Floats, Floats]:
        """The votes (S, true class, label), items (K,), and detectors' failures (D, K)."""
        k = self._ballots.n_classes
        rows, ends = state.reshape(-1, k), self._ballots.n_sources * k
        return rows[:ends].reshape(-1, k, k), rows[ends] + 1, rows[ends + 1 :]

    def _evidence(self, state: Floats, concentration: float) -> Evidence:
        judges, detectors, hold = self._judges, ~self._judges, self._hold
        counts, sizes, failures = self._unpacked(state)
        prior = normalised(sizes)
        prior += self._balance_hold * (self.by_majority - prior)
        firing = tables.detector_tables(counts[detectors], sizes - failures, prior, hold[detectors])
        self.chances = np.empty(counts.shape)
        self.chances[detectors] = firing[..., :-1]
        self.chances[judges] = tables.judge_tables(
            counts[judges], prior, hold[judges], self._shares, concentration
        )
        of_silence = self._of_silence.copy()
        worth = 1 - hold[detectors, None] * (1 - _UNCHECKED_SILENCE)
        of_silence[detectors] = np.log(firing[..., -1]) * worth
        of_vote = np.log(self.chances) + self._of_voting[:, :, None]
        return Evidence(np.log(prior), of_vote, of_silence, self._group, judges)
