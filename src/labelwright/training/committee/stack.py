"""A trained committee. Each member's log-probabilities count by a weight."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from labelwright.core.arrays import Arrays, Floats
from labelwright.core.errors import LabelwrightError, one_line
from labelwright.core.files import replacing
from labelwright.methods.class_arrays import Features, checked_features
from labelwright.methods.selection.members import rescaled
from labelwright.training.committee.frozen import predicted

_ROWS_AT_ONCE = 1024
# Shared among the classes, since a forest's 0 does not mean impossible.
_SMOOTHING = 0.01
_PULL_TO_EQUAL = 2.0


@dataclass(frozen=True, eq=False)
class Stack:
    """A trained committee: its members as arrays, their weights, and the features' scaling."""

    members: dict[str, Arrays]
    weights: dict[str, float]
    centre: Floats
    scale: Floats
    n_classes: int

    def predict_proba(self, features: Features) -> Floats:
        """Each class's probability. (N, D) dense or sparse, unscaled -> (N, K)."""
        matrix = checked_features(features, trained_on=len(self.scale))
        shares = np.empty((matrix.shape[0], self.n_classes))
        weights = np.array([self.weights[name] for name in self.members])
        for start in range(0, len(shares), _ROWS_AT_ONCE):
            rows = rescaled(matrix[start : start + _ROWS_AT_ONCE], self.centre, self.scale)
            opinions = [predicted(own, rows, self.n_classes) for own in self.members.values()]
            shares[start : start + _ROWS_AT_ONCE] = pooled(np.stack(opinions), weights)
        return shares

    def save(self, path: Path | str) -> None:
        """Write one safetensors file."""
        arrays = {"centre": self.centre, "scale": self.scale, "n_classes": [self.n_classes]}
        for name, own in self.members.items():
            arrays |= {f"{name}.{part}": values for part, values in own.items()}
            arrays[f"{name}.say"] = [self.weights[name]]
        with replacing(Path(path)) as draft:
            save_file({name: np.ascontiguousarray(one) for name, one in arrays.items()}, draft)

    @classmethod
    def load(cls, path: Path | str) -> "Stack":
        """Read a file that `save` wrote."""
        try:
            arrays = load_file(path)
            members: dict[str, Arrays] = {}
            for key in sorted(key for key in arrays if "." in key):
                name, part = key.split(".")
                members.setdefault(name, {})[part] = arrays[key]
            weights = {name: float(own.pop("say")[0]) for name, own in members.items()}
            return cls(members, weights, arrays["centre"], arrays["scale"], arrays["n_classes"][0])
        except (OSError, SafetensorError, KeyError, ValueError) as error:
            raise LabelwrightError(
                f"{path} is not a committee ({one_line(error)}). "
                "Give a file that `Stack.save` wrote."
            ) from None


def pooled(opinions: Floats, weights: Floats) -> Floats:
    """The members' probabilities, pooled by weight. (M, N, K), (M,) -> (N, K)."""
    return softmax(np.tensordot(weights, _logarithms(opinions), 1), axis=1)


def fit_weights(opinions: Floats, targets: Floats) -> tuple[Floats, float]:
    """The (M,) weights that best explain (N, K) `targets`, and the loss that is left.

    `opinions` (M, N, K) must be out of fold, or the member that memorises would get all the weight.
    """
    logs, equal = _logarithms(opinions), np.full(len(opinions), 1 / len(opinions))

    def loss(weights: Floats) -> tuple[float, Floats]:
        fitted, apart = log_softmax(np.tensordot(weights, logs, 1), axis=1), weights - equal
        slope = np.tensordot(logs, np.exp(fitted) - targets, 2) + 2 * _PULL_TO_EQUAL * apart
        return float(_PULL_TO_EQUAL * apart @ apart - (targets * fitted).sum()), slope

    best = minimize(loss, equal, jac=True, bounds=[(0, None)] * len(equal))
    return best.x, float(best.fun)


def _logarithms(opinions: Floats) -> Floats:
    return np.log(opinions + _SMOOTHING / opinions.shape[2])
