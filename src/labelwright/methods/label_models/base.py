"""What the four models share: scikit-learn's interface over a sum of evidence."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from labelwright.core.arrays import Floats, Ints
from labelwright.core.errors import LabelwrightError
from labelwright.methods.class_arrays import (
    NO_LABEL,
    Features,
    checked_features,
    checked_labels,
    normalised,
    ratio,
    whole_numbers,
)
from labelwright.methods.label_models.ballots import Ballots
from labelwright.methods.label_models.evidence import Evidence, centred
from labelwright.methods.label_models.sample import Sample
from labelwright.methods.label_models.votes import AnyVotes
from labelwright.methods.probability import softmax

Families = Sequence[Hashable | None]
"""One entry a source. Equal entries share a model; None stands alone."""


@dataclass(frozen=True)
class Extras:
    """What only some models use."""

    features: Features | None
    families: Families | None


class VoteModel(BaseEstimator, ABC):
    """The base class of the label models. Its fitted attributes, for S sources and K classes:

    - `classes_` (K,) and `class_prior_` (K,);
    - `accuracy_` (S,): the estimated share of a source's votes that are right, NaN if unknown;
    - `confusion_` (S, K, K): the estimated P(label | true class, the source votes);
    - `weights_` (S,): how far its average vote lifts the class it names above the others;
    - `groups_`: lists of sources that are counted as one.
    """

    def __init__(self, n_classes: int | None = None) -> None:
        self.n_classes = n_classes

    def fit(
        self,
        votes: AnyVotes,
        y: ArrayLike | None = None,
        *,
        features: Features | None = None,
        families: Families | None = None,
    ) -> Self:
        """Learn how far to trust each source. `y` (N,) holds human labels, -1 where none."""
        highest = 0 if y is None else int(whole_numbers(y, "labels", 1).max(initial=0))
        ballots = Ballots.read(votes, self.n_classes, at_least=max(highest + 1, 2))
        known = np.full(ballots.n_items, NO_LABEL)
        if y is not None:
            known = checked_labels(y, ballots.n_items, ballots.n_classes)
        if features is not None:
            features = checked_features(features, ballots.n_items)
        if families is not None and len(families) != ballots.n_sources:
            raise LabelwrightError(
                f"There are {len(families)} families for {ballots.n_sources} sources. "
                "Give one each, with None for a source that stands alone."
            )
        self.classes_ = np.arange(ballots.n_classes)
        sample = Sample.draw(ballots, known)
        self.evidence_ = self._learn(sample, Extras(features, families))
        self._describe(sample)
        return self

    def predict_proba(self, votes: AnyVotes, *, features: Features | None = None) -> Floats:
        """(N, K) class probabilities. An item with no vote gets a uniform row.

        `has_vote` tells such an item from a tie.
        """
        return self._probabilities(self._read(votes), features)

    def predict(self, votes: AnyVotes, *, features: Features | None = None) -> Ints:
        """(N,) the likeliest class, the first of any that tie, and -1 for an item with no vote."""
        ballots = self._read(votes)
        best = self._probabilities(ballots, features).argmax(axis=1)
        return np.where(ballots.has_vote, best, NO_LABEL)

    def contributions(self, votes: AnyVotes, items: ArrayLike | None = None) -> Floats:
        """(items, S, K): what each source's vote or silence adds to each class's score.

        Scores are log-odds (votes, for `MajorityVote`), centred on 0. A failure adds nothing.
        """
        ballots = self._read(votes)
        if items is not None:
            ballots = ballots.take(whole_numbers(items, "items", 1))
        return centred(self.evidence_.parts(ballots))

    def prior_contributions(self, votes: AnyVotes) -> Floats:
        """(N, K): what the class balance adds to `contributions`."""
        return centred(self.evidence_.prior_parts(self._read(votes)))

    @abstractmethod
    def _learn(self, sample: Sample, extras: Extras) -> Evidence: ...

    def _beliefs(self, ballots: Ballots, features: Features | None) -> Floats:
        return softmax(self.evidence_.scores(ballots))

    def _posterior(self, ballots: Ballots) -> Floats:
        """The beliefs from which the sources are described."""
        return self._beliefs(ballots, None)

    def _probabilities(self, ballots: Ballots, features: Features | None) -> Floats:
        beliefs = self._beliefs(ballots, features).astype(np.float64)
        beliefs[~ballots.has_vote] = 1
        beliefs /= (beliefs @ np.ones(ballots.n_classes))[:, None]
        return beliefs

    def _read(self, votes: AnyVotes) -> Ballots:
        if not hasattr(self, "evidence_"):
            raise LabelwrightError(f"This {type(self).__name__} is not fitted. Call `fit` first.")
        ballots = Ballots.read(votes, len(self.classes_))
        if ballots.n_sources != len(self.weights_):
            raise LabelwrightError(
                f"The votes have {ballots.n_sources} sources and the model was fitted on "
                f"{len(self.weights_)}. Give the same sources in the same order, or fit again."
            )
        return ballots.grouped(self.evidence_.group)

    def _describe(self, sample: Sample) -> None:
        truth = sample.truth(self._posterior(sample.ballots.grouped(self.evidence_.group)))
        counts = sample.ballots.tally(truth)
        self.class_prior_ = normalised(truth.sum(axis=0, dtype=np.float64))
        self.confusion_ = normalised(counts)
        self.accuracy_ = ratio(np.einsum("skk->s", counts), counts.sum(axis=(1, 2)))
        self.weights_: Floats = self.evidence_.weights(counts.sum(axis=1))
        self.groups_ = self.evidence_.groups()
