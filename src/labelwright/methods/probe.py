"""A linear probe on a detector's box embeddings, pulled towards the text prompt.

It learns a correction to the prompt's log-odds under a Gaussian prior. So with no answers it is
the prompt, and with few it stays close. Classes share no weight: what is background for one
class says nothing of another.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from labelwright.core.arrays import Bools, Floats, Ints
from labelwright.core.batch import FULL
from labelwright.core.boxes import box_sizes, paired_inside
from labelwright.core.detections import Proposals
from labelwright.methods.human_boxes import EVERY_CLASS, OBJECT, REFUSED, REGION, HumanBoxes
from labelwright.methods.merging import SAME_OBJECT_IOU
from labelwright.methods.overlaps import Pairs, close_pairs, highest_by
from labelwright.methods.overlay import REJECTED_IOU
from labelwright.methods.probability import logit, sigmoid

VERSION = 3
"""Fitted probes are cached. Raise this with any change to their rows or their fit."""
# Below this strength a prompt's score is noise. Starting from here, a class that the prompt misses
# is within reach; and it is under the floor for claims, so nothing appears until it is learned.
_FAINTEST = -4.0
# Roughly, the log-odds that a box is an object, from its strength. Fitting on this scale and
# dividing back leaves scores on the detector's own, where the box features expect them.
SLOPE, _AT_PIVOT = 2.15, -2.15
# Where a class is boxed only in part, the other boxes hold the probe to the prompt with this
# weight. Without that, confirmations alone would raise every score.
_HOLD = 0.5
# The prior's spread on a class's bias. That on the other weights is in the features' scale.
_BIAS_SPREAD = 0.5
_ITERATIONS = 40
# With few labelled images the probe stays close to the prompt: each leaves this share of the way.
# A prompt that gives under this strength to most of its objects has nothing to lose.
_DOUBT, _SEEN = 0.75, -3.0
# A box as like the examples as they are like each other gets this strength.
_EXAMPLE_STRENGTH = 0.2
# With one example, another object of its class is taken to be this like it.
_USUAL_SIMILARITY = 0.6
# Directions in which all boxes vary by more than this many times the mean are damped.
_WHITENING = 10.0
# How far each kind of feature may move a score: the prior's spread on its weights.
_EMBEDDING_SPREAD, _SHAPE_SPREAD = 3.5, 0.25
# Among the boxes on one object, the prompt's log-odds count this much beside the overlap.
_PROMPT_IN_CHOICE = 0.15
# Relative chances of being sampled. Nearly all boxes are plain background, which adds little.
_MARKED, _TEMPTING, _NEAR, _PLAIN = 100.0, 16.0, 4.0, 1.0
_TEMPTING_STRENGTH, _NEAR_IOU = -2.5, 0.3


@dataclass(frozen=True)
class Rows:
    """The probe's training set: one row for each sampled box."""

    features: Floats
    """(N, D)."""
    strengths: Floats
    """The prompts' log-odds above the detector's pivot. (N, K), like the next two."""
    targets: Floats
    """1 for an object, 0 for none, and NaN where nobody labelled it."""
    weights: Floats
    stands_for: Floats
    """How many boxes each sampled row represents. (N,), like the next."""
    folds: Ints

    def take(self, rows: Bools) -> "Rows":
        """Only these rows."""
        return Rows(*(getattr(self, column.name)[rows] for column in fields(self)))

    @classmethod
    def concat(cls, parts: Sequence["Rows"]) -> "Rows":
        """The rows of all the parts, in order."""
        return cls(*(np.concatenate([getattr(p, c.name) for p in parts]) for c in fields(cls)))


def features(seen: Proposals, embeddings: Floats) -> Floats:
    """The probe's inputs: each box's unit embedding, then its shape. (N, E) -> (N, E + 6)."""
    sides = box_sizes(seen.boxes) / box_sizes(seen.view)
    size = np.log(np.maximum(sides, 1e-3) / 0.1)
    neutral = np.nan_to_num(logit(seen.baselines) + 5) / 2
    shape = np.column_stack([size, size**2 / 2, np.abs(size[:, 0] - size[:, 1]), neutral])
    return np.hstack([embeddings * _EMBEDDING_SPREAD, shape * _SHAPE_SPREAD], dtype=np.float32)


def strengths(seen: Proposals, pivot: float) -> Floats:
    """The prompts' log-odds above the detector's pivot. -> (N, K)."""
    return (logit(seen.scores) - logit(pivot)).astype(np.float32)


def training_rows(
    seen: Proposals,
    embeddings: Floats,
    marks: HumanBoxes,
    pivot: float,
    fold: int,
    most: float,
    generator: np.random.Generator,
) -> Rows:
    """About `most` of one tile's boxes, sampled so that their weighted loss is unbiased."""
    strength = strengths(seen, pivot)
    targets, weights = np.zeros_like(strength), np.zeros_like(strength)
    pairs = close_pairs(seen.boxes, marks.boxes)
    for column in range(strength.shape[1]):
        if marks.coverage[column] == FULL or column in marks.classes:
            targets[:, column], weights[:, column] = _targets(seen, strength, marks, pairs, column)
    merit = np.select(
        [
            (targets == 1).any(axis=1),
            strength.max(axis=1) > _TEMPTING_STRENGTH,
            highest_by(pairs.first, pairs.iou, len(strength)) > _NEAR_IOU,
        ],
        [_MARKED, _TEMPTING, _NEAR],
        _PLAIN,
    )
    chance = _chances(merit, most)
    rows = Rows(
        features(seen, embeddings),
        *(strength, targets, weights),
        stands_for=(1 / chance).astype(np.float32),
        folds=np.full(len(chance), fold),
    )
    return rows.take(generator.random(len(chance)) < chance)


def _targets(
    seen: Proposals, strength: Floats, marks: HumanBoxes, pairs: Pairs, column: int
) -> tuple[Floats, Bools]:
    """One class's targets, and which of them count.

    The detector was trained to give each object one box, so only the best box on an object is
    a positive. Its other boxes, and the pieces that a tile cuts off, count neither way.
    """
    targets = np.full(len(seen.boxes), 0 if marks.coverage[column] == FULL else np.nan)
    box, mark, overlap = pairs.where(np.isin(marks.classes[pairs.second], (column, EVERY_CLASS)))
    kind, spared = marks.kinds[mark], np.zeros(len(targets), bool)
    fits = (kind == OBJECT) & (overlap >= SAME_OBJECT_IOU)
    refused = box[(kind == REFUSED) & (overlap >= REJECTED_IOU)]
    spared[box[fits]] = True
    targets[refused], spared[refused] = 0, False
    within = paired_inside(seen.boxes[box], marks.boxes[mark]) >= SAME_OBJECT_IOU
    spared[box[within & ((kind == REGION) | ((kind == OBJECT) & seen.cut[box]))]] = True
    box, mark = box[fits], mark[fits]
    order = np.argsort(-(overlap[fits] + _PROMPT_IN_CHOICE * strength[box, column]), kind="stable")
    best = box[order][np.unique(mark[order], return_index=True)[1]]
    targets[best], spared[best] = 1, False
    return targets, ~spared


def _chances(merit: Floats, most: float) -> Floats:
    """In proportion to `merit`, none above 1, and summing to about `most`."""
    chance = merit
    for _ in range(8):
        chance = np.minimum(chance * most / max(chance.sum(), 1e-9), 1)
    return chance


@dataclass(frozen=True)
class Probe:
    """A fitted linear correction to the detector's log-odds for each class."""

    weights: Floats
    """The last row is the bias. (D + 1, K)."""
    prompted: Bools
    """False for a class whose examples stand in for its name. (K,)."""

    def strengths(self, features: Floats, prompts: Floats) -> Floats:
        """Log-odds above the detector's pivot. (N, D), (N, K) -> (N, K)."""
        start = np.where(self.prompted, np.maximum(prompts, _FAINTEST), np.float32(_FAINTEST))
        return start + features @ self.weights[:-1] + self.weights[-1]


@dataclass(frozen=True)
class Probes:
    """The probes on a detector's box embeddings: one without each fold, then one with all."""

    weights: Floats
    """(folds + 1, D + 1, K)."""
    prompted: Bools
    by_example: Bools
    left_out: Mapping[str, tuple[int, Bools | bool]]
    """Each training image's fold, and the classes that are predicted without that fold."""

    def for_image(self, item: str) -> Probe:
        """The probe with which to label an image.

        Where people labelled a class in full, the machine's labels serve only to check theirs. So
        those come from the probe that never saw the image.
        """
        fold, complete = self.left_out.get(item, (-1, False))
        return Probe(np.where(complete, self.weights[fold], self.weights[-1]), self.prompted)

    def out_of_fold(self) -> "Probes":
        """The same probes, predicting every class of a training image without its fold."""
        return replace(self, left_out={item: (at[0], True) for item, at in self.left_out.items()})


def fit_probe(
    rows: Rows, prompted: Bools, by_example: Bools, complete: Floats, images: int
) -> Probe:
    """Fit a probe to rows from this many images.

    `prompted`, `by_example` and `complete` are (K,); the last counts each class's fully labelled
    images.

    A class `by_example` starts from its examples' similarity, which needs no negative.
    """
    from scipy.optimize import minimize

    weights = np.zeros((rows.features.shape[1] + 1, len(prompted)), np.float32)
    if not len(rows.features):
        return Probe(weights, prompted)
    centre = rows.stands_for @ rows.features / rows.stands_for.sum()
    centred = rows.features - centre
    if by_example.any():
        queries = _example_queries(centred, rows.stands_for, rows.targets[:, by_example] == 1)
        weights[:, by_example] = np.vstack([queries, -centre @ queries])

    start = SLOPE * Probe(weights, prompted).strengths(rows.features, rows.strengths) + _AT_PIVOT
    unlabelled = np.isnan(rows.targets)
    targets = np.where(unlabelled, sigmoid(start), rows.targets)
    hold = np.where(unlabelled, _HOLD / (1 + complete), 1)
    counts = (rows.weights * rows.stands_for[:, None] * hold).astype(np.float32)

    def loss(flat: Floats) -> tuple[float, Floats]:
        change = flat.reshape(weights.shape).astype(np.float32)
        odds = start + centred @ change[:-1] + _BIAS_SPREAD * change[-1]
        each = np.maximum(odds, 0) + np.log1p(np.exp(-np.abs(odds))) - targets * odds
        slopes = counts * (sigmoid(odds) - targets)
        gradient = np.vstack([(slopes.T @ centred).T, _BIAS_SPREAD * slopes.sum(axis=0)]).ravel()
        return float((counts * each).sum(dtype=float) + flat @ flat / 2), gradient + flat

    options = {"maxiter": _ITERATIONS, "ftol": 1e-5}
    fitted = minimize(loss, np.zeros(weights.size), jac=True, method="L-BFGS-B", options=options)
    change = fitted.x.reshape(weights.shape) / SLOPE
    found = ((rows.targets == 1) & (rows.strengths > _SEEN)).sum(axis=0)
    is_blind = ~prompted | (2 * found < (rows.targets == 1).sum(axis=0))
    change *= np.where(is_blind, 1, 1 - _DOUBT**images)
    change[-1] = _BIAS_SPREAD * change[-1] - centre @ change[:-1]
    return Probe(weights + change.astype(np.float32), prompted)


def _example_queries(centred: Floats, stands_for: Floats, is_example: Bools) -> Floats:
    """For each class, the direction from the average box to its examples. -> (D, K)."""
    spread = (centred.T * stands_for) @ centred
    damping = np.eye(len(spread)) + spread / max(_WHITENING * spread.diagonal().mean(), 1e-9)
    queries = np.zeros((len(spread), is_example.shape[1]))
    for column in np.flatnonzero(is_example.any(axis=0)):
        examples = centred[is_example[:, column]]
        damped, count = np.linalg.solve(damping, examples.T), len(examples)
        own = np.einsum("nd,dn->", examples, damped)
        mutual = examples.sum(axis=0) @ damped.sum(axis=1) - own
        similarity = (max(mutual, 0) + 2 * _USUAL_SIMILARITY * own / count) / (
            count * (count - 1) + 2
        )
        queries[:, column] = damped.mean(axis=1) / max(similarity, 1e-9)
    return queries * (_EXAMPLE_STRENGTH - _FAINTEST)
