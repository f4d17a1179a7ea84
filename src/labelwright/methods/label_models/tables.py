"""Turn expected counts into each source's probabilities, shrunk towards what is usual.

`hold` is, for each source, how firmly what is presumed of it stands against the counts: from 0,
where the presumption fades with more votes, to 1, where it does not.
"""

import numpy as np
from scipy.special import gammaln

from labelwright.core.arrays import Bools, Floats
from labelwright.methods.class_arrays import normalised
from labelwright.methods.label_models.ballots import Ballots

ONE_COIN = 1e7
"""The concentration at which a judge has one accuracy, and spreads its mistakes evenly."""

# What a judge is presumed to get right, and for how many votes that counts in the crowd's accuracy.
_USUAL_ACCURACY, _USUAL_VOTES = 0.75, 4
# For how many votes a class it is presumed that the crowd finds every class equally hard.
_EVEN_CROWD_VOTES = 5
# For how many votes the crowd's accuracy counts towards one judge's.
_CROWD_VOTES = 8
# Beyond this many votes a class, a judge has little more say in what is usual.
_FULL_SAY = 50
# In votes a class. A broad log-normal prior keeps a handful of judges from choosing an extreme.
_CONCENTRATIONS, _USUAL_CONCENTRATION, _LOG_CONCENTRATION_VARIANCE = 2.0 ** np.arange(-1, 8), 4, 2
# Expected counts are smoother than real ones, so judges differ more than they seem to.
_UNDERSTATED_SPREAD = 2
_MOST_CELLS = 200_000
# A narrow detector is presumed right 8 times in 9, and any at least 3 times likelier on its class.
_USUAL_ODDS, _LEAST_LIFT = 8.0, 3.0
_DETECTOR_VOTES, _FITTING_STEPS = 20, 15
# For how many firings it is presumed that a detector's false alarms favour no class.
_EVEN_ALARMS = 10
# At full hold, what is presumed of a detector outweighs its counts this many times.
_FIRMEST_HOLD = 10
# A judge that votes on less than this share of the items was probably never shown the rest.
_SEES_EVERYTHING = 0.1
# For how many votes it is presumed that a judge is as ready to vote on one class as on another.
_EVEN_VOTES = 50


def judge_tables(
    counts: Floats, prior: Floats, hold: Floats, shares: Floats, concentration: float
) -> Floats:
    """(J, K, K) P(label | true class), from expected counts of that shape.

    Each judge is shrunk towards the whole crowd's confusion, made as accurate as that judge is.
    So a worker with five votes still mixes up the classes that everybody does. `concentration`
    is for how many votes that counts in each row.
    """
    even = ONE_COIN if concentration == ONE_COIN else _EVEN_CROWD_VOTES
    presumed = concentration + (hold * counts.sum(axis=(1, 2)))[:, None] * prior
    return normalised(counts + presumed[:, :, None] * _centres(counts, hold, shares, even))


def best_concentration(counts: Floats, hold: Floats, shares: Floats) -> float:
    """How alike the judges are, by the marginal likelihood of their counts (empirical Bayes)."""
    n_classes = counts.shape[1]
    busiest = np.argsort(-counts.sum(axis=(1, 2)), kind="stable")[: _MOST_CELLS // n_classes**2 + 1]
    centres = _centres(counts, hold, shares, _EVEN_CROWD_VOTES)[busiest]
    seen, say = counts[busiest], ((1 - hold) * shares)[busiest]
    fit = [
        say @ log_likelihood(seen, each * n_classes * centres).sum(axis=1)
        - np.log(each / _USUAL_CONCENTRATION) ** 2 / (2 * _LOG_CONCENTRATION_VARIANCE)
        for each in _CONCENTRATIONS
    ]
    return float(_CONCENTRATIONS[np.argmax(fit)] * n_classes / _UNDERSTATED_SPREAD)


def log_likelihood(counts: Floats, concentration: Floats) -> Floats:
    """Of each row of counts under a Dirichlet-multinomial, less the multinomial coefficient."""
    by_class = (gammaln(counts + concentration) - gammaln(concentration)).sum(axis=-1)
    total = concentration.sum(axis=-1)
    return by_class + gammaln(total) - gammaln(total + counts.sum(axis=-1))


def _centres(counts: Floats, hold: Floats, shares: Floats, even_votes: float) -> Floats:
    """(J, K, K) the crowd's confusion, at each judge's own accuracy."""
    n_classes = counts.shape[1]
    diagonal = np.eye(n_classes, dtype=bool)
    by_truth, right = counts.sum(axis=2), np.einsum("skk->s", counts)
    votes = by_truth.sum(axis=1)
    say = shares / (1 + votes / (_FULL_SAY * n_classes))
    free, held = say * (1 - hold), say * hold @ votes
    accuracy = (free @ right + _USUAL_ACCURACY * (_USUAL_VOTES + held)) / (
        say @ votes + _USUAL_VOTES
    )
    even = np.where(diagonal, accuracy, (1 - accuracy) / (n_classes - 1))
    pooled = np.tensordot(free, counts, axes=1)
    crowd = normalised(pooled + (even_votes * n_classes + held / n_classes) * even)

    usual, presumed = normalised(by_truth) @ crowd.diagonal(), _CROWD_VOTES + hold * votes
    odds = (right + usual * presumed) / (votes - right + (1 - usual) * presumed)
    skill = odds * (1 - usual) / usual
    return normalised(crowd * np.where(diagonal, skill[:, None, None], 1))


def detector_tables(counts: Floats, examined: Floats, prior: Floats, hold: Floats) -> Floats:
    """(D, K, K + 1) P(label or, last, silence | true class). `examined` is (D, K) items.

    The prior is the table in which a detector fires as often as it did, with the usual lift on the
    class it names. A rule that fires on most items then says little, and its silence much.
    """
    n_classes = len(prior)
    others, items = 1 - np.eye(n_classes), examined.clip(1e-3)[:, :, None]
    alarms = (counts * others).sum(axis=1, keepdims=True) / (items * others).sum(1, keepdims=True)
    evened = alarms * items * (counts + _EVEN_ALARMS) / (alarms * items + _EVEN_ALARMS)
    counts = np.where(others, evened, counts)
    silent = (examined - counts.sum(axis=2)).clip(1e-3)
    seen = np.concatenate([counts, silent[:, :, None]], axis=2)
    outputs = seen.sum(axis=1, keepdims=True) + 1e-3
    # A broad rule has given up some precision, so a narrow one wins their disputes.
    odds = _USUAL_ODDS * normalised(outputs)[:, :, -1:]
    # Rules are written to be precise, which for a rare class takes more lift. That is presumed
    # only under hold, as it hides how rare the class is.
    rarity = np.where(hold[:, None, None] > 0, 1 / prior[:, None] - 1, 1)
    lift = (odds * rarity).clip(_LEAST_LIFT)
    presumed = outputs * (1 + np.eye(n_classes, n_classes + 1) * (lift - 1))
    for _ in range(_FITTING_STEPS):
        presumed *= prior[:, None] / presumed.sum(axis=2, keepdims=True)
        presumed *= outputs / presumed.sum(axis=1, keepdims=True)
    votes = counts.sum(axis=(1, 2))
    trust = (votes / (votes * (1 + _FIRMEST_HOLD * hold) + _DETECTOR_VOTES))[:, None, None]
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
