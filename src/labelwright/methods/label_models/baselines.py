"""The classic models. They take sources as independent and silence as saying nothing."""

from abc import abstractmethod

import numpy as np

from labelwright.core.arrays import Floats
from labelwright.methods.class_arrays import Features, normalised
from labelwright.methods.label_models.ballots import Ballots
from labelwright.methods.label_models.base import Extras, VoteModel
from labelwright.methods.label_models.evidence import Evidence
from labelwright.methods.label_models.sample import Sample
from labelwright.methods.probability import softmax

_MOST_STEPS = 100
_CONVERGED = 1e-5
# Pseudo-counts that keep a label which a source has not yet given from being impossible.
_SMOOTHING = 0.05


class MajorityVote(VoteModel):
    """The majority vote: a class's probability is its share of the item's votes."""

    def _learn(self, sample: Sample, extras: Extras) -> Evidence:
        n_classes = sample.ballots.n_classes
        one_each = np.tile(np.eye(n_classes), (sample.ballots.n_sources, 1, 1))
        return Evidence.of_votes_alone(np.zeros(n_classes), one_each)

    def _beliefs(self, ballots: Ballots, features: Features | None) -> Floats:
        return normalised(ballots.by_item())


class _ConfusionModel(VoteModel):
    """Expectation-maximisation from the majority's labels."""

    @abstractmethod
    def _confusion(self, counts: Floats) -> Floats:
        """P(label | true class) from expected counts, both (S, K, K)."""

    def _balance(self, sizes: Floats) -> Floats:
        return normalised(sizes + 1)

    def _learn(self, sample: Sample, extras: Extras) -> Evidence:
        beliefs = normalised(sample.ballots.by_item())
        for _ in range(_MOST_STEPS):
            truth = sample.truth(beliefs)
            evidence = Evidence.of_votes_alone(
                np.log(self._balance(truth.sum(axis=0, dtype=np.float64))),
                np.log(self._confusion(sample.ballots.tally(truth))),
            )
            before, beliefs = beliefs, softmax(evidence.scores(sample.ballots))
            if abs(beliefs - before).sum() <= _CONVERGED * len(beliefs):
                break
        return evidence


class OneCoin(_ConfusionModel):
    """The one-coin model: one accuracy a source, with its mistakes spread evenly over classes."""

    def _balance(self, sizes: Floats) -> Floats:
        """Even. Were it free, a source that keeps to one class would be found always right."""
        return normalised(np.ones_like(sizes))

    def _confusion(self, counts: Floats) -> Floats:
        n_classes = counts.shape[1]
        right = (np.einsum("skk->s", counts) + 1) / (counts.sum(axis=(1, 2)) + 2)
        right = right[:, None, None]
        return np.where(np.eye(n_classes, dtype=bool), right, (1 - right) / (n_classes - 1))


class DawidSkene(_ConfusionModel):
    """Dawid and Skene's model: a full confusion matrix for each source.

    It collapses on rules that only ever vote for one class.
    """

    def _confusion(self, counts: Floats) -> Floats:
        return normalised(counts + _SMOOTHING)
