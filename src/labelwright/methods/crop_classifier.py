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

# The prior's spread on the learned weights, for embeddings at a distance of 1 from their mean. The
# first suits classes that the texts tell apart and the last those that they don't. All are tried.
_SPREADS = (1.5, 5.0, 12.0)
# Its spread on a class's constant, on that of none of them, and on the zero-shot logits' weight.
_CONSTANT, _NONE_CONSTANT, _ZERO_SHOT = 0.5, 2.0, 0.3
# Directions in which crops vary by more than this many times the mean are damped. They are mostly
# pose, light and background.
_WHITENING = 3.0
# A crop that nobody labelled holds the classifier to its zero-shot answer with this weight.
_HOLD = 0.1
# A crop is of an object from the first overlap, and of none under the second.
_OF_AN_OBJECT, _OF_NONE = 0.55, 0.4
_ITERATIONS, _SLIP = 40, 0.01
# Nearness to the classes' means adds logits of this spread. A mean starts from this many crops at
# the centre, and takes in those with this chance of being an object.
_NEARNESS, _CROPS_AT_CENTRE, _LIKELY_OBJECT = 0.5, 3.0, 0.3
# A class's size counts by this power, or rare classes would take a share of a common one's crops.
_PRIOR = 0.3
_ROUNDS, _FEWEST_CROPS = 3, 20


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
            logits = head_logits(self.heads[self.folds.get(item, -1)], vectors, logits)
        return softmax(logits), nearest

    def trained(
        self, vectors: Floats, allowed: Floats, folds: Ints, count: int, unlabelled: Floats
    ) -> Floats:
        """The `heads` for crops of these folds, of which there are `count`.

        `allowed` is 1 for each column that people have not ruled out. (N, K + 1). The `unlabelled`
        crops show how crops vary, and keep a few labels from pulling every crop their way.
        """
        vectors = np.vstack([vectors, unlabelled], dtype=np.float32)
        allowed = np.vstack([allowed, np.ones((len(unlabelled), self.classes + 1), np.float32)])
        folds, logits = np.append(folds, np.full(len(unlabelled), -1)), self._zero_shot(vectors)[0]
        return train_heads(vectors, logits, allowed, folds, count, whitening_of(vectors))

    def clustered(self, heads: Floats, crops: Floats) -> Floats:
        """The heads, each drawn towards the class whose mean among these crops is nearest.

        The means go by that head's own answers, so they use no label that it did not.
        """
        logits = self._zero_shot(crops)[0]
        return np.stack([_towards_class_means(head, crops, logits) for head in heads])

    def _zero_shot(self, vectors: Floats) -> tuple[Floats, Ints]:
        logits = vectors @ self.texts.T + self.biases
        others = logits[:, self.classes :]
        none = np.logaddexp.reduce(others, axis=1, keepdims=True)
        logits = np.hstack([logits[:, : self.classes], none])
        return logits - logits.max(axis=1, keepdims=True), others.argmax(axis=1)


def train_heads(
    vectors: Floats,
    logits: Floats,
    allowed: Floats,
    folds: Ints,
    count: int,
    whitened: tuple[Floats, Floats],
) -> Floats:
    """Heads that correct zero-shot `logits`: without each of `count` folds, and then with all.

    `allowed` is 1 for each column that people have not ruled out, and `whitened` is from
    `whitening_of`. (N, D), (N, C), (N, C), (N,) -> (count + 1, D + 2, C).
    """
    targets = (softmax(logits) + 1e-6) * allowed
    left = targets.sum(axis=1, keepdims=True)
    weights = np.where(allowed.sum(axis=1, keepdims=True) == 1, 1, _HOLD + (1 - left).clip(0))
    centre, whitening = whitened
    given = (vectors - centre) @ whitening, logits, targets / left, weights
    tried, losses = [], np.zeros(len(_SPREADS))
    for number, spread in enumerate(_SPREADS):
        heads = [_head(spread, *(part[folds != n] for part in given)) for n in range(count + 1)]
        for fold, head in enumerate(heads[:-1]):
            own, own_logits, wanted, counts = (part[folds == fold] for part in given)
            shares = softmax(head_logits(head, own, own_logits))
            losses[number] -= (counts * wanted * np.log(shares + _SLIP)).sum()
        tried.append(heads)
    # Each spread counts by how well it predicts the crops that it was not trained on.
    mixed = np.tensordot(softmax(-losses[None])[0], np.array(tried), 1)
    linear = whitening @ mixed[:, :-2]
    mixed[:, -2] -= centre @ linear
    return np.concatenate([linear, mixed[:, -2:]], axis=1).astype(np.float32)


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


def head_logits(head: Floats, vectors: Floats, zero_shot: Floats) -> Floats:
    """The zero-shot logits as a head corrects them. -> (N, C)."""
    return zero_shot * head[-1] + vectors @ head[:-2] + head[-2]


def whitening_of(vectors: Floats) -> tuple[Floats, Floats]:
    """The crops' mean, and a map that leaves them about 1 from it. (D,), (D, R)."""
    centre = vectors.mean(axis=0)
    _, sizes, directions = np.linalg.svd(vectors - centre, full_matrices=False)
    variances = sizes**2 / len(vectors)
    scales = (variances + _WHITENING * variances.mean() + 1e-6) ** -0.5
    return centre, directions.T * scales / max(np.sqrt(variances @ scales**2), 0.1)


def _towards_class_means(head: Floats, crops: Floats, zero_shot: Floats) -> Floats:
    """Soft k-means that starts from a head's answers, with the result added to that head."""
    logits = head_logits(head, crops, zero_shot)
    chances = 1 - softmax(logits)[:, -1:]
    if (likely := chances[:, 0] > _LIKELY_OBJECT).sum() < _FEWEST_CROPS or head.shape[1] < 3:
        return head
    centre, whitening = whitening_of(crops[likely])
    points, logits, chances = (crops[likely] - centre) @ whitening, logits[likely], chances[likely]
    lengths, nearness = (points**2).sum(axis=1, keepdims=True), np.zeros(1)
    for _ in range(_ROUNDS):
        members = softmax(logits[:, :-1] + nearness) * chances
        members /= (sizes := members.sum(axis=0) + _CROPS_AT_CENTRE)
        means = points.T @ members
        # Each crop's part in a mean is taken out, or it would only confirm its own class.
        constants = ((lengths * members**2).sum(axis=0) - (means**2).sum(axis=0)) / 2
        nearness = points @ means - lengths * members + constants
        nearness -= nearness.mean(axis=1, keepdims=True)
        scale, prior = _NEARNESS / max(nearness.std(), 1e-3), _PRIOR * np.log(sizes)
        nearness = scale * nearness + prior
    linear = whitening @ means
    change = np.vstack([scale * linear, scale * (constants - centre @ linear) + prior])
    head = head.copy()
    head[:-1, :-1] += change - change.mean(axis=1, keepdims=True)
    return head


def _head(
    spread: float, vectors: Floats, logits: Floats, targets: Floats, weights: Floats
) -> Floats:
    """A softmax regression on top of the zero-shot logits. -> (R + 2, K + 1)."""
    from scipy.optimize import minimize

    scales = np.full((vectors.shape[1] + 2, logits.shape[1]), spread, np.float32)
    scales[-2], scales[-2, -1], scales[-1] = _CONSTANT, _NONE_CONSTANT, _ZERO_SHOT

    def head_of(flat: Floats) -> Floats:
        # All columns share the zero-shot logits' weight, which is the last number.
        head = np.append(flat[:-1], np.full(logits.shape[1], flat[-1])).reshape(scales.shape)
        head = (head * scales).astype(np.float32)
        head[-1] = np.maximum(head[-1] + 1, 0)
        return head

    def loss(flat: Floats) -> tuple[float, Floats]:
        shares = softmax(head_logits(head_of(flat), vectors, logits))
        slopes = (weights * (shares - targets)).astype(np.float32)
        linear = np.vstack([vectors.T @ slopes, slopes.sum(axis=0)]) * scales[:-1]
        gradient = np.append(linear, _ZERO_SHOT * (slopes * logits).sum())
        value = -(weights * targets * np.log(shares + 1e-12)).sum()
        return float(value + flat @ flat / 2), gradient + flat

    start, options = np.zeros(scales[:-1].size + 1), {"maxiter": _ITERATIONS}
    return head_of(minimize(loss, start, jac=True, method="L-BFGS-B", options=options).x)
