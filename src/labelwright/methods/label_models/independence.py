"""Test whether independent sources could have overlapped as these did."""

import numpy as np

from labelwright.core.arrays import Floats
from labelwright.methods.label_models.evidence import Evidence
from labelwright.methods.label_models.sample import Sample
from labelwright.methods.probability import softmax

# An output is one label of one source. The commonest have the counts that can show a misfit.
_MOST_OUTPUTS, _MOST_ITEMS = 60, 200_000
# In standard deviations. The fit has seen these votes, so independent sources stay well below it.
_MISFIT, _EXCESS_AGREEMENT = 4, 2.5
# One rule lies within another if that fires on nearly all of its items, without firing on most.
_NESTED, _NESTED_VOTES, _BROAD = 0.98, 30, 0.75


def explains_overlaps(sample: Sample, evidence: Evidence, chances: Floats) -> bool:
    """Whether the model predicts how often each two outputs meet, by Pearson's statistic.

    `chances` is (S, K, K) P(label | true class), given that it votes for a judge.
    """
    rows = np.arange(0, len(sample.rows), len(sample.rows) // _MOST_ITEMS + 1)
    ballots, weights = sample.ballots.take(rows), sample.stands_for[rows]
    # Scaled so that the counts vary about as much as counts of their size do.
    weights = weights * weights[ballots.has_vote].sum() / (weights[ballots.has_vote] ** 2).sum()
    given = ballots.by_source().ravel()
    outputs = np.argsort(-given, kind="stable")[: min(_MOST_OUTPUTS, np.count_nonzero(given))]
    source, label = np.divmod(outputs, ballots.n_classes)
    gave = ballots.cast[:, outputs].toarray()
    is_judge, times = evidence.judges[source], (weights @ gave).clip(1e-9)
    # Which items a judge was handed is no part of the model.
    could = np.where(
        is_judge, ballots.voted()[:, source].toarray(), 1 - ballots.failed[:, source].toarray()
    )
    met = (gave.T * weights) @ gave
    apart = evidence.group[source, None] != evidence.group[source]

    # Nested rules can pass for a class of their own, and then the counts fit.
    wider = ~is_judge & (times < _BROAD * (weights @ could))
    inner = ~is_judge & (times >= _NESTED_VOTES)
    if (apart & np.outer(inner, wider) & (met >= _NESTED * times[:, None])).any():
        return False

    expected = np.zeros(met.shape)
    rates = chances[source, :, label].T
    for belief, rate in zip(softmax(evidence.scores(ballots)).T, rates, strict=True):
        likely = np.flatnonzero(belief > 1e-4)
        present = could[likely] * np.sqrt(belief * weights)[likely, None]
        expected += present.T @ present * np.outer(rate, rate)
    # Each output's total is fitted, which leaves less room to differ.
    room = (1 - expected / times).clip(0)
    pairs = np.triu(apart)
    variance, scale = (expected * room * room.T)[pairs], expected[pairs].clip(1)
    # Thousands of small counts can hide that judges agree a little more, everywhere, than expected.
    alike = (np.outer(is_judge, is_judge) & (label[:, None] == label))[pairs]
    if (met - expected)[pairs][alike].sum() > _EXCESS_AGREEMENT * np.sqrt(
        variance[alike].sum() + 1
    ):
        return False
    excess = (((met - expected)[pairs] ** 2 - variance) / scale).sum()
    return bool(excess < _MISFIT * np.sqrt(((2 * variance**2 + variance) / scale**2).sum() + 1))
