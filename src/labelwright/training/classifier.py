"""A trained end model. Predicting, saving and loading need NumPy alone."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file
from scipy.special import expit, softmax

from labelwright.core.arrays import Floats, Ints
from labelwright.core.errors import LabelwrightError, one_line
from labelwright.core.files import replacing
from labelwright.methods.class_arrays import Features, checked_features

PARTIAL_LOSS = "partial-bce"
"""The loss of a `MultiLabelClassifier`, to which an unknown class adds nothing."""
_ROWS_AT_ONCE = 16_384


@dataclass(frozen=True, eq=False)
class Classifier:
    """A linear model plus one hidden layer of H units, which may be none, over raw features."""

    linear: Floats
    """(D, K)."""
    bias: Floats
    """(K,)."""
    hidden: Floats
    """(D, H)."""
    hidden_bias: Floats
    """(H,)."""
    output: Floats
    """(H, K)."""

    def predict_proba(self, features: Features) -> Floats:
        """Each class's probability. (N, D) dense or sparse -> (N, K)."""
        return softmax(self.logits(features), axis=1)

    def logits(self, features: Features) -> Floats:
        """Each class's score before it is made a probability. (N, D) -> (N, K)."""
        matrix = checked_features(features, trained_on=len(self.linear))
        logits = np.empty((matrix.shape[0], len(self.bias)))
        for start in range(0, len(logits), _ROWS_AT_ONCE):
            rows = matrix[start : start + _ROWS_AT_ONCE]
            units = np.maximum(rows @ self.hidden + self.hidden_bias, 0)
            logits[start : start + _ROWS_AT_ONCE] = rows @ self.linear + units @ self.output
        return logits + self.bias

    def predict(self, features: Features) -> Ints:
        """Each row's likeliest class. (N, D) -> (N,)."""
        return self.predict_proba(features).argmax(axis=1)

    def save(self, path: Path | str) -> None:
        """Write one safetensors file."""
        with replacing(Path(path)) as draft:
            save_file({name: np.ascontiguousarray(one) for name, one in vars(self).items()}, draft)

    @classmethod
    def load(cls, path: Path | str) -> "Classifier":
        """Read a file that `save` wrote."""
        try:
            return cls(**load_file(path))
        except (OSError, SafetensorError, TypeError) as error:
            raise LabelwrightError(
                f"{path} is not a classifier ({one_line(error)}). "
                "Give a file that `Classifier.save` wrote."
            ) from None


class MultiLabelClassifier(Classifier):
    """A classifier whose classes are independent. One that it could not learn has a NaN bias."""

    def predict_proba(self, features: Features) -> Floats:
        """Each class's probability of being present. (N, D) dense or sparse -> (N, K)."""
        return expit(self.logits(features))
