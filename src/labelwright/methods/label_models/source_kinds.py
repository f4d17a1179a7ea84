"""Sort the sources: judges choose among classes, detectors find one, and constants say nothing."""

import numpy as np
from scipy.special import chdtrc, expit, logit

from labelwright.core.arrays import Bools, Floats, Ints
from labelwright.methods.class_arrays import normalised
from labelwright.methods.label_models.ballots import Ballots
from labelwright.methods.label_models.tables import log_likelihood

# Dirichlet concentrations of a source's labels: nearly all on one class, or near everybody's.
_DETECTOR_IN_ALL, _JUDGE_A_CLASS = 0.1, 2.0
_STEPS = 20
# A source that gives one label on this share of what it examined is not picking items out.
_NEARLY_ALL, _FEWEST_VOTES = 0.8, 10
# It may give another label this often, if the other sources mostly disagree with its usual one.
_SELDOM = 0.02
_BY_CHANCE, _TELLING_SILENCE = 0.05, 1e-3


def find_judges(given: Ints) -> Bools:
    """(S,) which sources choose among the classes, unlike a rule that detects one.

    It fits a mixture of the two kinds to (S, K) counts of labels.

    Three votes for one class could come from either. The share of each kind is estimated too, so
    such a source is taken for a worker in a crowd and for a rule among rules.
    """
    n_classes, counts, active = given.shape[1], given.astype(np.float64), given.any(axis=1)
    usual = normalised(counts.sum(axis=0) + 1) * n_classes * _JUDGE_A_CLASS
    narrow = np.full(n_classes, _DETECTOR_IN_ALL / n_classes)
    for_judge = log_likelihood(counts, usual) - log_likelihood(counts, narrow)
    share = 0.5
    for _ in range(_STEPS):
        judge = expit(for_judge + logit(share))
        share = (judge[active].sum() + 1) / (active.sum() + 2)
    return (judge > 0.5) | ~active


def find_constants(ballots: Ballots) -> Bools:
    """(S,) which sources give one and the same label to nearly every item that they examine.

    A worker who may have met only the common class is not one. Nor is a broad rule whose few
    exceptions go with what the other sources say.
    """
    given = ballots.by_source()
    label, times, votes = given.argmax(axis=1), given.max(axis=1), given.sum(axis=1)
    examined = ballots.n_items - ballots.failed.sum(axis=0)
    of_others = given.sum(axis=0)[label] - times
    is_opposed = 2 * of_others < votes.sum() - votes
    constant = (votes - times <= _SELDOM * votes * is_opposed) & (times >= _FEWEST_VOTES)
    constant &= times >= _NEARLY_ALL * examined
    if not constant.any():
        return constant
    others = ballots.without(constant).by_item()
    usual = normalised(others.sum(axis=0, dtype=np.float64) + 1)
    constant &= usual[label] ** times < _BY_CHANCE
    said = np.where(others.any(axis=1), others.argmax(axis=1) + 1, 0)
    for source in np.flatnonzero(constant & (times < examined)):
        fired = ballots.cast[:, [source * ballots.n_classes + label[source]]].toarray()[:, 0]
        rest = 1 - fired - ballots.failed[:, [source]].toarray()[:, 0]
        constant[source] = not _differ(np.stack([np.bincount(said, of) for of in (fired, rest)]))
    return constant


def _differ(counts: Floats) -> bool:
    """Whether two rows of counts have different shares, by a chi-squared test."""
    counts = counts[:, counts.any(axis=0)]
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    statistic = ((counts - expected) ** 2 / expected.clip(1)).sum()
    return bool(chdtrc(max(counts.shape[1] - 1, 1), statistic) < _TELLING_SILENCE)
