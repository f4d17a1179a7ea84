"""What human labels and features add to the votes. Each is a penalised softmax regression."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.optimize import minimize, minimize_scalar
from scipy.special import log_softmax

from labelwright.core.arrays import Floats
from labelwright.core.errors import LabelwrightError
from labelwright.methods.class_arrays import Features, checked_features, normalised
from labelwright.methods.feature_scaling import scaled
from labelwright.methods.label_models.evidence import Evidence
from labelwright.methods.label_models.sample import Sample
from labelwright.methods.probability import softmax

# Variances of Gaussian priors. They are narrow, so that a few labels can't undo many votes.
_LOG_CONFIDENCE_VARIANCE, _CORRECTION_VARIANCE, _FEATURE_VARIANCE = 0.25, 0.25, 1.0
# A fit to unsure labels is itself too unsure, so it is repeated on the labels that it sharpens.
_FEATURE_ROUNDS = 3
_MOST_STEPS = 100


def corrected_by_people(evidence: Evidence, sample: Sample) -> Evidence:
    """Refit P(class | votes) on the human labels: first how sure to be, then each vote's worth.

    Counting who was right would mislead, as people are mostly shown the disputed items. A model of
    the label given the votes doesn't depend on how the votes chose the items.
    """
    rows = np.flatnonzero((sample.known >= 0) & sample.ballots.has_vote)
    if not len(rows):
        return evidence
    ballots = sample.ballots.take(rows)
    targets = np.eye(ballots.n_classes)[sample.known[rows]]
    scores = evidence.scores(ballots).astype(np.float64)

    def cost(log_confidence: float) -> float:
        misfit = -(targets * log_softmax(scores * np.exp(log_confidence), axis=1)).sum()
        return misfit + log_confidence**2 / (2 * _LOG_CONFIDENCE_VARIANCE)

    confidence = np.exp(minimize_scalar(cost, bounds=(-4, 2), method="bounded").x)
    used = np.unique(ballots.cast.indices)
    inputs = sparse.diags_array(evidence.discount(ballots)) @ _with_ones(ballots.voice[:, used])
    fitted = _fit(inputs, targets, confidence * scores, _CORRECTION_VARIANCE)
    change = np.zeros((ballots.cast.shape[1], ballots.n_classes))
    change[used] = fitted[:-1]
    by_source = change.reshape(evidence.of_vote.shape).transpose(0, 2, 1)
    return replace(
        evidence,
        prior=confidence * evidence.prior + fitted[-1],
        of_vote=confidence * evidence.of_vote + by_source,
        of_silence=confidence * evidence.of_silence,
    )


@dataclass(frozen=True)
class FeatureEvidence:
    """Log-odds from what the votes say of similar items: `features @ weights + bias`."""

    weights: Floats
    bias: Floats

    @classmethod
    def fit(cls, features: Features, beliefs: Floats) -> "FeatureEvidence":
        """Fit the weights to (N, K) `beliefs` about the items' classes."""
        inputs, centre, scale = scaled(features)
        # The class balance is an offset, because the votes' scores already hold it.
        balance = np.log(normalised(beliefs.sum(axis=0) + 1))
        inputs, targets = _with_ones(inputs), beliefs
        for _ in range(_FEATURE_ROUNDS):
            fitted = _fit(inputs, targets, balance, _FEATURE_VARIANCE)
            targets = normalised(beliefs * softmax(inputs @ fitted.astype(np.float32)))
        weights = fitted[:-1] / scale[:, None]
        return cls(weights, fitted[-1] - centre @ weights)

    def scores(self, features: Features, n_items: int | None = None) -> Floats:
        """(N, K): the log-odds that the features add."""
        matrix = checked_features(features, n_items)
        if matrix.shape[1] != len(self.weights):
            raise LabelwrightError(
                f"The features have {matrix.shape[1]} columns and the model was fitted on "
                f"{len(self.weights)}. Encode them as they were for `fit`."
            )
        return matrix @ self.weights + self.bias


def _with_ones(inputs: Features) -> Features:
    ones = np.ones((inputs.shape[0], 1), np.float32)
    if sparse.issparse(inputs):
        return sparse.hstack([inputs, sparse.csr_array(ones)], format="csr")
    return np.hstack([inputs, ones])


def _fit(inputs: Features, targets: Floats, offset: Floats, variance: float) -> Floats:
    """The weights (D, K) that bring the softmax of `offset + inputs @ weights` to `targets`."""
    shape = (inputs.shape[1], targets.shape[1])

    def cost(flat: Floats) -> tuple[float, Floats]:
        logs = log_softmax(offset + inputs @ flat.reshape(shape).astype(np.float32), axis=1)
        slope = inputs.T @ (np.exp(logs) - targets).astype(np.float32)
        penalty = flat @ flat / (2 * variance)
        return penalty - (targets * logs).sum(), slope.ravel() + flat / variance

    start = np.zeros(shape).ravel()
    best = minimize(cost, start, jac=True, method="L-BFGS-B", options={"maxiter": _MOST_STEPS})
    return best.x.reshape(shape)
