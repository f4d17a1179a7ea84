"""A classifier on crops' embeddings: zero-shot from texts, then corrected by people's labels.

It has a column for each class, and a last one for "none of these".
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from labelwright.core.arrays import Floats, Ints
from labelwright.core.batch import FULL
from labelwright.core.boxes import iou
from labelwright.methods.human_boxes import OBJECT, REFUSED, REGION, HumanBoxes
from labelwright.methods.overlay import REJECTED_IOU
from labelwright.methods.probability import softmax

# The prior's spread on the learned weights, for embeddings at a distance of 1 from their mean,
# on each column's constant, and on the weight of the zero-shot logits.
_WEIGHT, _CONSTANT, _ZERO_SHOT = 5.0, 1.0, 0.3
# A crop that nobody labelled holds the classifier to its zero-shot answer with this weight.
_HOLD = 0.1
# A crop is of an object from the first overlap, and of none under the second.
_OF_AN_OBJECT, _OF_NONE = 0.55, 0.4
_ITERATIONS = 60


@dataclass(frozen=True)
class CropClassifier:
    """The linear maps from an embedding of D numbers to K classes and none of them."""

    texts: Floats
    """Each class's text, then the B texts for anything else, scaled to give logits. (K + B, D).
    All zero for a model that reads no text."""
    biases: Floats
    """(K + B,)."""
    classes: int
    heads: Floats | None = None
    """What labels taught, without each fold and then with all. (folds + 1, D + 2, K + 1)."""
    folds: Mapping[str, int] = field(default_factory=dict)
    """The fold of each image whose crops are classified without that fold."""

    @classmethod
    def of(cls, texts: Floats, classes: int) -> "CropClassifier":
        """The zero-shot classifier of these texts, with no bias corrected."""
        return cls(texts, np.zeros(len(texts), np.float32), classes)

    def shares(self, vectors: Floats, item: str) -> tuple[Floats, Ints]:
        """Each crop's probabilities, (N, K + 1), and the other text that it is most like, (N,)."""
        logits, nearest = self._zero_shot(vectors)
        if self.heads is not None:
            head = self.heads[self.folds.get(item, -1)]
            logits = logits * head[-1] + vectors @ head[:-2] + head[-2]
        return softmax(logits), nearest

    def trained(self, vectors: Floats, allowed: Floats, folds: Ints, count: int) -> Floats:
        """The `heads` for crops of these folds, of which there are `count`.

        `allowed` is 1 for each column that people have not ruled out. (N, K + 1).
        """
        logits = self._zero_shot(vectors)[0]
        targets = (softmax(logits) + 1e-6) * allowed
        left = targets.sum(axis=1, keepdims=True)
        weights = np.where(allowed.sum(axis=1, keepdims=True) == 1, 1, _HOLD + (1 - left).clip(0))
        given = vectors, logits, targets / left, weights
        return np.stack(
            [_head(*(part[folds != fold] for part in given)) for fold in range(count + 1)]
        )

    def _zero_shot(self, vectors: Floats) -> tuple[Floats, Ints]:
        logits = vectors @ self.texts.T + self.biases
        others = logits[:, self.classes :]
        none = np.logaddexp.reduce(others, axis=1, keepdims=True)
        logits = np.hstack([logits[:, : self.classes], none])
        return logits - logits.max(axis=1, keepdims=True), others.argmax(axis=1)


def allowed_columns(boxes: Floats, marks: HumanBoxes) -> Floats:
    """Which columns people's labels leave open for each crop. All 0 where it is unclear."""
    overlap = iou(boxes, marks.boxes)
    allowed = np.tile(np.append(marks.coverage != FULL, True), (len(boxes), 1))
    crop, mark = np.nonzero((overlap >= REJECTED_IOU) & (marks.kinds == REFUSED))
    allowed[crop, marks.classes[mark]] = False
    allowed[(overlap * (marks.kinds == REGION)).max(axis=1, initial=0) > 0] = False
    fit = (overlap * (marks.kinds == OBJECT)).max(axis=1, initial=0)
    allowed[fit >= _OF_NONE] = False
    shown = np.flatnonzero(fit >= _OF_AN_OBJECT)
    allowed[shown, marks.classes_at(boxes[shown])] = True
    return allowed.astype(np.float32)


def _head(vectors: Floats, logits: Floats, targets: Floats, weights: Floats) -> Floats:
    """A softmax regression on top of the zero-shot logits. -> (D + 2, K + 1)."""
    from scipy.optimize import minimize

    shape = (vectors.shape[1] + 1, logits.shape[1])
    if not len(vectors):
        return np.vstack([np.zeros(shape), np.ones(shape[1])]).astype(np.float32)
    centre = vectors.mean(axis=0)
    scale = _WEIGHT / max(float(np.sqrt(((vectors - centre) ** 2).sum(axis=1).mean())), 0.1)
    design = np.column_stack([(vectors - centre) * scale, np.full(len(vectors), _CONSTANT)])
    design = design.astype(np.float32)

    def loss(flat: Floats) -> tuple[float, Floats]:
        own = design @ flat[1:].reshape(shape).astype(np.float32)
        shares = softmax(own + logits * (1 + _ZERO_SHOT * flat[0]))
        slopes = (weights * (shares - targets)).astype(np.float32)
        gradient = np.append(_ZERO_SHOT * (slopes * logits).sum(), design.T @ slopes)
        value = -(weights * targets * np.log(shares + 1e-12)).sum()
        return float(value + flat @ flat / 2), gradient + flat

    start, options = np.zeros(1 + shape[0] * shape[1]), {"maxiter": _ITERATIONS}
    flat = minimize(loss, start, jac=True, method="L-BFGS-B", options=options).x
    learned = flat[1:].reshape(shape)
    linear = learned[:-1] * scale
    gain = np.full(shape[1], max(1 + _ZERO_SHOT * flat[0], 0))
    return np.vstack([linear, _CONSTANT * learned[-1] - centre @ linear, gain]).astype(np.float32)
