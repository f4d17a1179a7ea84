"""The default model, for rules and crowds alike."""

from dataclasses import replace

import numpy as np

from labelwright.core.arrays import Floats
from labelwright.core.errors import LabelwrightError
from labelwright.methods.class_arrays import Features, normalised
from labelwright.methods.label_models.ballots import Ballots
from labelwright.methods.label_models.base import Extras, VoteModel
from labelwright.methods.label_models.copies import group_sources
from labelwright.methods.label_models.estimation import FEWEST_CHECKED, estimate
from labelwright.methods.label_models.evidence import Evidence, centred
from labelwright.methods.label_models.regressions import FeatureEvidence, corrected_by_people
from labelwright.methods.label_models.sample import Sample
from labelwright.methods.label_models.source_kinds import find_constants, find_judges
from labelwright.methods.probability import softmax

# Agreeing votes stand unless overlaps show that they would cost this share of the items.
_COSTLY = 0.003
# They also yield where this many more human labels are against them than for them.
_HUMAN_OBJECTIONS = 5


class LabelModel(VoteModel):
    """The default label model, which learns what each vote and each silence is worth.

    Sources that copy one another, or share a family, count once. A source that always says the
    same counts for nothing, and is marked in `constant_` (S,). `accuracy_` is NaN for it, and for
    a source that too few independent votes or human labels check.

    Human labels correct and calibrate it. Features, given to both `fit` and `predict_proba`, let
    similar items settle a dispute; they never label an item that has no vote.
    """

    def feature_contributions(self, features: Features) -> Floats:
        """(N, K): the log-odds that the features add to `contributions`, centred on 0."""
        return centred(self._feature_evidence().scores(features))

    def _learn(self, sample: Sample, extras: Extras) -> Evidence:
        self.constant_ = find_constants(sample.ballots)
        ballots = sample.ballots.without(self.constant_)
        judges, families = find_judges(ballots.by_source()), extras.families
        if families is not None:
            families = [None if c else f for c, f in zip(self.constant_, families, strict=True)]
        group = group_sources(ballots, judges, families)
        heard = replace(sample, ballots=ballots.grouped(group))
        found = estimate(heard, judges, group)
        evidence = found.evidence.ignoring(self.constant_)
        if not ballots.cast.nnz:  # What the constant sources say is then the only guess.
            said = sample.ballots.by_source().sum(axis=0)
            evidence = replace(evidence, prior=np.log(normalised(said + 1.0)))
        votes, by_people = ballots.by_source().sum(axis=1), ballots.voted().T @ (sample.known >= 0)
        self._estimable = found.measured & (found.shared >= FEWEST_CHECKED)
        self._estimable |= by_people >= FEWEST_CHECKED
        evidence = corrected_by_people(evidence, heard)
        is_measured = 2 * votes[found.measured].sum() > votes.sum()
        evidence = replace(evidence, agreeing=_fewest_that_stand(evidence, heard, is_measured))
        self.feature_evidence_ = None
        if extras.features is not None:
            truth = sample.truth(softmax(evidence.scores(sample.ballots.grouped(group))))
            labelled = np.flatnonzero(truth.any(axis=1))
            if not len(labelled):
                raise LabelwrightError("No item has a vote to learn the features from. Add votes.")
            features = extras.features[sample.rows[labelled]]
            self.feature_evidence_ = FeatureEvidence.fit(features, normalised(truth[labelled]))
        return evidence

    def _describe(self, sample: Sample) -> None:
        super()._describe(sample)
        self.accuracy_[~self._estimable] = np.nan

    def _posterior(self, ballots: Ballots) -> Floats:
        return softmax(replace(self.evidence_, agreeing=None, ignored=None).scores(ballots))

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


def _fewest_that_stand(evidence: Evidence, sample: Sample, is_measured: bool) -> int:
    """From how many agreeing voices the class balance can't overrule an undisputed item.

    That is one, unless overlaps or human labels show that so few are usually wrong. With a class
    of 3%, most lone votes for it are.
    """
    ballots = sample.ballots
    beliefs, agreed = softmax(evidence.scores(ballots)), ballots.undisputed()
    rows = np.flatnonzero((agreed >= 0) & (beliefs.argmax(axis=1) != agreed))
    voices = ballots.voices(np.ones(ballots.n_sources))[rows].round().astype(int)
    known, best = sample.known[rows], beliefs[rows].argmax(axis=1)
    lost = sample.stands_for[rows] * (beliefs[rows, best] - beliefs[rows, agreed[rows]])
    against = (known == best).astype(float) - (known == agreed[rows])
    # Each is of the items with at least so many voices.
    cost, objections = (np.bincount(voices, of)[::-1].cumsum()[::-1] for of in (lost, against))
    yields = objections >= _HUMAN_OBJECTIONS
    if is_measured:
        # Only people can overrule all of the sources together.
        sources = np.unique(evidence.group[ballots.by_source().any(axis=1)])
        is_some = np.arange(len(cost)) < len(sources)
        yields |= is_some & (cost > _COSTLY * (sample.stands_for @ ballots.has_vote))
    return int(np.flatnonzero(yields).max(initial=0) + 1)
