"""The default model, for rules and crowds alike."""

from dataclasses import replace

import numpy as np
from scipy.special import expit, gammaln, logit

from labelwright.core.arrays import Bools, Floats, Ints
from labelwright.core.errors import LabelwrightError
from labelwright.methods.class_arrays import Features, normalised
from labelwright.methods.label_models.ballots import Ballots
from labelwright.methods.label_models.base import Extras, VoteModel
from labelwright.methods.label_models.copies import group_sources
from labelwright.methods.label_models.estimation import estimate
from labelwright.methods.label_models.evidence import Evidence, centred
from labelwright.methods.label_models.regressions import FeatureEvidence, corrected_by_people
from labelwright.methods.label_models.sample import Sample
from labelwright.methods.probability import softmax

# Dirichlet concentrations of a source's labels: nearly all on one class, or near everybody's.
_DETECTOR_IN_ALL, _JUDGE_A_CLASS = 0.1, 2.0
_STEPS = 20


class LabelModel(VoteModel):
    """The default label model, which learns what each vote and each silence is worth.

    Sources that copy one another, or share a family, count once.

    Human labels correct and calibrate it. Features, given to both `fit` and `predict_proba`, let
    similar items settle a dispute; they never label an item that has no vote.
    """

    def feature_contributions(self, features: Features) -> Floats:
        """(N, K): the log-odds that the features add to `contributions`, centred on 0."""
        return centred(self._feature_evidence().scores(features))

    def _learn(self, sample: Sample, extras: Extras) -> Evidence:
        judges = find_judges(sample.ballots.by_source())
        group = group_sources(sample.ballots, judges, extras.families)
        sample = replace(sample, ballots=sample.ballots.grouped(group))
        evidence = corrected_by_people(estimate(sample, judges, group), sample)
        self.feature_evidence_ = None
        if extras.features is not None:
            truth = sample.truth(softmax(evidence.scores(sample.ballots)))
            labelled = np.flatnonzero(truth.any(axis=1))
            if not len(labelled):
                raise LabelwrightError("No item has a vote to learn the features from. Add votes.")
            features = extras.features[sample.rows[labelled]]
            self.feature_evidence_ = FeatureEvidence.fit(features, normalised(truth[labelled]))
        return evidence

    def _beliefs(self, ballots: Ballots, features: Features | None) -> Floats:
        scores = self.evidence_.scores(ballots)
        if features is not None:
            scores += self._feature_evidence().scores(features, ballots.n_items)
        return softmax(scores)

    def _feature_evidence(self) -> FeatureEvidence:
        evidence = getattr(self, "feature_evidence_", None)
        if evidence is None:
            raise LabelwrightError("The model was fitted without features. Give them to `fit` too.")
        return evidence


def find_judges(given: Ints) -> Bools:
    """(S,) which sources choose among the classes, unlike a rule that detects one.

    It fits a mixture of the two kinds to (S, K) counts of labels.

    Three votes for one class could come from either. The share of each kind is estimated too, so
    such a source is taken for a worker in a crowd and for a rule among rules.
    """
    n_classes = given.shape[1]
    usual = normalised(given.sum(axis=0) + 1.0) * n_classes * _JUDGE_A_CLASS
    narrow = np.full(n_classes, _DETECTOR_IN_ALL / n_classes)
    for_judge = _log_likelihood(given, usual) - _log_likelihood(given, narrow)
    share = 0.5
    for _ in range(_STEPS):
        judge = expit(for_judge + logit(share))
        share = (judge[given.any(axis=1)].sum() + 1) / (given.any(axis=1).sum() + 2)
    return judge > 0.5


def _log_likelihood(counts: Ints, concentration: Floats) -> Floats:
    """Of each row under a Dirichlet-multinomial, without the terms that the kinds share."""
    by_class = (gammaln(counts + concentration) - gammaln(concentration)).sum(axis=1)
    total = concentration.sum()
    return by_class + gammaln(total) - gammaln(total + counts.sum(axis=1))
