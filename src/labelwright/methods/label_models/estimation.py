"""The default model's expectation-maximisation, held by a prior wherever the votes can't decide.

It takes three independent judges on an item to tell which is right. With fewer, plain EM finds
whatever clusters the sources happen to form, and more data only makes it surer of them. So that
part of a source's votes counts towards its prior, which then does not fade with the data.
"""

from dataclasses import replace

import numpy as np

from labelwright.core.arrays import Bools, Floats, Ints
from labelwright.methods.class_arrays import normalised
from labelwright.methods.label_models.ballots import Ballots
from labelwright.methods.label_models.evidence import Evidence
from labelwright.methods.label_models.sample import Sample
from labelwright.methods.probability import softmax

# Even a small share of checked votes identifies a source, so the prior's hold on it falls fast.
_RELEASE = 4
# For how many items a class the majority's class balance counts, however well they are checked.
_BALANCE_ITEMS = 50
# Rules for one class tend to split it between them, so their silences are not independent. Where
# no judge checks them, a silence counts for this much.
_UNCHECKED_SILENCE = 0.5
_MOST_STEPS, _CONVERGED = 40, 2e-4
# What a judge is presumed to get right, and for how many votes a class that presumption counts.
_USUAL_ACCURACY, _USUAL_VOTES = 0.75, 10
# For how many votes the crowd's accuracy counts towards one judge's.
_CROWD_VOTES = 8
# A detector is presumed right 6 times in 7, and at least 3 times as ready to fire on its class.
_USUAL_ODDS, _LEAST_LIFT = 6.0, 3.0
_DETECTOR_VOTES, _FITTING_STEPS = 5, 15
# A judge that votes on less than this share of the items was probably never shown the rest.
_SEES_EVERYTHING = 0.1
# For how many votes it is presumed that a judge is as ready to vote on one class as on another.
_EVEN_VOTES = 50


def estimate(sample: Sample, judges: Bools, group: Ints) -> Evidence:
    """Fit the default model by EM. `sample.ballots` already has one voice a group."""
    ballots, detectors = sample.ballots, np.flatnonzero(~judges)
    hold, balance_hold = _holds(sample, judges)
    examined = np.diff(ballots.failed.indptr) < ballots.n_sources
    shares = 1 / np.bincount(group)[group]
    failures = ballots.failed[:, detectors].T
    silence_worth = 1 - hold[detectors, None] * (1 - _UNCHECKED_SILENCE)

    beliefs = normalised(ballots.by_item()).astype(np.float32)
    # Items with no vote may be like the rest, or be just what the sources miss: half of each.
    among_voted = normalised(sample.truth(beliefs).sum(axis=0, dtype=np.float64) + 1)
    beliefs[~ballots.has_vote] = (among_voted + 1 / ballots.n_classes) / 2
    truth = sample.truth(beliefs, among=examined)
    by_majority = normalised(truth.sum(axis=0, dtype=np.float64) + 1)
    of_voting, of_judges_silence = judge_readiness(ballots, truth, judges)
    for _ in range(_MOST_STEPS):
        counts, sizes = ballots.tally(truth), truth.sum(axis=0, dtype=np.float64) + 1
        prior = balance_hold * by_majority + (1 - balance_hold) * normalised(sizes)
        confusion = judge_tables(counts[judges], prior, hold[judges], shares[judges])
        firing = detector_tables(
            counts[detectors], sizes - failures @ truth, prior, hold[detectors]
        )
        of_vote, of_silence = np.empty(counts.shape), of_judges_silence.copy()
        of_vote[judges] = np.log(confusion) + of_voting[judges, :, None]
        of_vote[detectors] = np.log(firing[..., :-1])
        of_silence[detectors] = np.log(firing[..., -1]) * silence_worth
        evidence = Evidence(np.log(prior), of_vote, of_silence, group, judges)
        evidence = replace(evidence, correlation=_correlation(sample, evidence, confusion))
        before, beliefs = beliefs, softmax(evidence.scores(ballots))
        if abs(beliefs - before).sum() <= _CONVERGED * len(beliefs):
            break
        truth = sample.truth(beliefs, among=examined)
    return evidence


def _holds(sample: Sample, judges: Bools) -> tuple[Floats, float]:
    """How firmly the prior holds each source (S,), and the class balance, from 0 to 1.

    A vote is checked in full by two other judges on its item, and by half by one.
    """
    voted, weights = sample.ballots.voted().T, sample.stands_for
    voices = sample.ballots.voices(judges)
    of_judge, of_detector = (weights * ((voices - own) / 2).clip(0, 1) for own in (1, 0))
    checked = np.where(judges, voted @ of_judge, voted @ of_detector) / (voted @ weights).clip(1)
    items = weights @ sample.ballots.has_vote + _BALANCE_ITEMS * sample.ballots.n_classes
    return (1 - checked).clip(0) ** _RELEASE, float(1 - of_judge.sum() / items)


def _correlation(sample: Sample, evidence: Evidence, confusion: Floats) -> float:
    """How much two judges of one item are right or wrong together, beyond their accuracies."""
    ballots = sample.ballots
    voices = ballots.voices(evidence.judges)
    attended = voices > 1.5
    if not attended.any():
        return 0.0
    accuracy = np.einsum("skk->sk", confusion)[:, None, :]
    residuals = np.zeros(evidence.of_vote.shape, np.float32)
    spread = np.sqrt(accuracy * (1 - accuracy))
    residuals[evidence.judges] = (np.eye(ballots.n_classes) - accuracy) / spread
    by_vote = residuals.reshape(-1, ballots.n_classes)
    products = (ballots.voice @ by_vote) ** 2 - ballots.voice @ by_vote**2
    by_item = np.einsum("nk,nk->n", softmax(evidence.scores(ballots)), products)
    return float(np.mean(by_item[attended] / (voices * (voices - 1))[attended]).clip(0, 1))


def judge_tables(counts: Floats, prior: Floats, hold: Floats, shares: Floats) -> Floats:
    """(J, K, K) P(label | true class), from expected counts of that shape.

    Each judge is shrunk towards the whole crowd's confusion, made as accurate as that judge is.
    So a worker with five votes still mixes up the classes that everybody does.
    """
    n_classes = len(prior)
    diagonal = np.eye(n_classes, dtype=bool)
    usual = np.where(diagonal, _USUAL_ACCURACY, (1 - _USUAL_ACCURACY) / (n_classes - 1))
    pooled = np.tensordot((1 - hold) * shares, counts, axes=1)
    crowd = normalised(pooled + _USUAL_VOTES * n_classes * usual)

    by_truth = counts.sum(axis=2)
    held = hold * by_truth.sum(axis=1)
    expected = (normalised(by_truth) @ crowd.diagonal()) * (_CROWD_VOTES + held)
    right = np.einsum("skk->s", counts)
    wrong = by_truth.sum(axis=1) - right
    odds = (right + expected) / (wrong + _CROWD_VOTES + held - expected)
    skill = odds * (_CROWD_VOTES + held - expected) / expected
    centre = normalised(crowd * np.where(diagonal, skill[:, None, None], 1))
    return normalised(counts + (n_classes + held[:, None] * prior)[:, :, None] * centre)


def detector_tables(counts: Floats, examined: Floats, prior: Floats, hold: Floats) -> Floats:
    """(D, K, K + 1) P(label or, last, silence | true class). `examined` is (D, K) items.

    The prior is the table in which a detector fires as often as it did, with the usual lift on the
    class it names. A rule that fires on most items then says little, and its silence much.
    """
    n_classes = len(prior)
    silent = (examined - counts.sum(axis=2)).clip(1e-3)
    seen = np.concatenate([counts, silent[:, :, None]], axis=2)
    outputs = seen.sum(axis=1, keepdims=True) + 1e-3
    # Rules are written to be precise, which for a rare class takes more lift.
    lift = (_USUAL_ODDS * (1 / prior - 1)).clip(_LEAST_LIFT)
    presumed = outputs * (1 + np.eye(n_classes, n_classes + 1) * (lift - 1)[:, None])
    for _ in range(_FITTING_STEPS):
        presumed *= prior[:, None] / presumed.sum(axis=2, keepdims=True)
        presumed *= outputs / presumed.sum(axis=1, keepdims=True)
    votes = counts.sum(axis=(1, 2))
    trust = (votes / (votes * (1 + hold) + _DETECTOR_VOTES))[:, None, None]
    return normalised(trust * seen + (1 - trust) * presumed)


def judge_readiness(ballots: Ballots, truth: Floats, judges: Bools) -> tuple[Floats, Floats]:
    """What it says of each class that a judge votes at all, and that it is silent: (S, K) each.

    Judges who were handed the same batch are silent together, whatever the class. So they share
    this evidence, and it is estimated once: inside EM, batches would turn into classes.
    """
    voted = ballots.voted()
    examined = truth.sum(axis=0, dtype=np.float64) - ballots.failed.T @ truth
    votes = (voted.T @ truth).astype(np.float64)
    total = votes.sum(axis=1, keepdims=True)
    coverage = total / examined.sum(axis=1, keepdims=True).clip(1)
    silences = ballots.n_items - ballots.failed.sum(axis=0) - voted.sum(axis=0)
    chosen = np.flatnonzero(judges & (coverage[:, 0] >= _SEES_EVERYTHING) & (silences > 0))
    of_voting, of_silence = np.zeros((2, *votes.shape))
    if len(chosen):
        usual = coverage[chosen].clip(max=1 - 1e-6)
        trust = (total / (total + _EVEN_VOTES))[chosen]
        rate = trust * (votes / examined.clip(1e-6))[chosen].clip(max=1) + (1 - trust) * usual
        together = (voted[:, chosen].T @ voted[:, chosen]).toarray() / ballots.n_items
        present = together.diagonal().clip(1e-9)
        covariance = together - np.outer(present, present)
        alike = covariance**2 / np.outer(*[present * (1 - present)] * 2)
        share = 1 / alike.sum(axis=1, keepdims=True).clip(1)
        of_voting[chosen] = share * np.log(rate / usual)
        of_silence[chosen] = share * np.log((1 - rate) / (1 - usual))
    return of_voting, of_silence
