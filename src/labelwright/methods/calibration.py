"""Make scores into probabilities on a project's own images.

A logistic correction to the score, with a prior that keeps it near none. Fit it on predictions
that are out of sample: a probe is too sure of the images that it learned from.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from labelwright.core.arrays import Bools, Floats
from labelwright.methods.probability import logit, sigmoid

# The prior's spread on each weight.
_CONSTANT, _SLOPE, _FEATURE, _CLASS = 0.5, 0.15, 0.15, 0.4
# The slope turns about this log-odds, near the usual threshold.
_CENTRE = -1.0
# The boxes of a few images share those images' quirks. With this many, they count half.
_WARY_IMAGES = 10
_NEWTON_STEPS = 25


@dataclass(frozen=True)
class Calibration:
    """A fitted logistic correction that turns a detector's scores into probabilities."""

    weights: dict[str, float]
    classes: dict[str, float]
    """Each class's offset. The scores of a class that nobody judged are left alone."""
    trust: float
    """From 0 to 1, growing with the images behind it."""
    best_f1: float | None = None
    """What the calibrated scores can reach on those images, where all objects are known."""

    def apply(
        self, scores: Floats, classes: Sequence[str], features: Mapping[str, Floats]
    ) -> Floats:
        """The calibrated scores. `classes` and each feature are (N,), like `scores`."""
        offsets = np.array([self.classes.get(name, np.nan) for name in classes])
        terms = _terms(scores, features)
        change = np.sum([weight * terms[name] for name, weight in self.weights.items()], axis=0)
        return np.where(np.isnan(offsets), scores, sigmoid(logit(scores) + change + offsets))


def fit_calibration(
    scores: Floats,
    classes: Sequence[str],
    features: Mapping[str, Floats],
    right: Bools,
    images: int,
) -> Calibration:
    """Fit a calibration to candidates on this many images, given which are `right`."""
    trust = images / (images + _WARY_IMAGES)
    terms = _terms(scores, features)
    names, column = np.unique(np.array(classes), return_inverse=True)
    spreads = np.array([_CONSTANT, _SLOPE, *[_FEATURE] * len(features), *[_CLASS] * len(names)])
    design = np.column_stack([*terms.values(), column[:, None] == np.arange(len(names))]) * spreads
    start, weights = logit(scores), np.zeros(len(spreads))
    for _ in range(_NEWTON_STEPS):
        belief = sigmoid(start + design @ weights)
        curvature = (design.T * (trust * belief * (1 - belief))) @ design + np.eye(len(weights))
        step = np.linalg.solve(curvature, trust * design.T @ (right - belief) - weights)
        # Far from the optimum a full step overshoots.
        weights += step / max(1, np.abs(step).max())
        if np.abs(step).max() < 1e-3:
            break
    values = np.round(weights * spreads, 4).tolist()
    return Calibration(
        dict(zip(terms, values[: len(terms)], strict=True)),
        dict(zip(names.tolist(), values[len(terms) :], strict=True)),
        round(trust, 4),
    )


def _terms(scores: Floats, features: Mapping[str, Floats]) -> dict[str, Floats]:
    return {"constant": np.ones(len(scores)), "slope": logit(scores) - _CENTRE, **features}
