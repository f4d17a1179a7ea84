"""Turn a detector's raw boxes and people's marks into rows that a probe can learn from."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from labelwright.core.arrays import Bools, Floats, Ints
from labelwright.core.batch import FULL
from labelwright.core.boxes import paired_inside
from labelwright.core.detections import Proposals
from labelwright.methods.human_boxes import EVERY_CLASS, OBJECT, REFUSED, REGION, HumanBoxes
from labelwright.methods.merging import SAME_OBJECT_IOU
from labelwright.methods.overlaps import Pairs, close_pairs, highest_by
from labelwright.methods.overlay import REJECTED_IOU
from labelwright.methods.probability import logit

# How far each kind of feature may move a score: the prior's spread on its weights.
_EMBEDDING_SPREAD, _SHAPE_SPREAD = 3.5, 0.25
# Among the boxes on one object, the prompt's log-odds count this much beside the overlap.
_PROMPT_IN_CHOICE = 0.15
# Relative chances of being sampled. Nearly all boxes are plain background, which teaches little.
_MARKED, _TEMPTING, _NEAR, _PLAIN = 100.0, 16.0, 4.0, 1.0
_TEMPTING_STRENGTH, _NEAR_IOU = -2.5, 0.3


@dataclass(frozen=True)
class Rows:
    features: Floats
    """(N, D)."""
    strengths: Floats
    """The prompts' log-odds above the detector's pivot. (N, K), like the next two."""
    targets: Floats
    """1 for an object, 0 for none, and NaN where nobody said."""
    weights: Floats
    stands_for: Floats
    """How many boxes each sampled row represents. (N,), like the next."""
    folds: Ints

    def take(self, rows: Bools) -> "Rows":
        return Rows(*(getattr(self, column.name)[rows] for column in fields(self)))

    @classmethod
    def concat(cls, parts: Sequence["Rows"]) -> "Rows":
        return cls(*(np.concatenate([getattr(p, c.name) for p in parts]) for c in fields(cls)))


def features(seen: Proposals, embeddings: Floats) -> Floats:
    """Each box's unit embedding, then its shape in its view. (N, E) -> (N, E + 6)."""
    sides = (seen.boxes[:, 2:] - seen.boxes[:, :2]) / (seen.view[2:] - seen.view[:2])
    size = np.log(np.maximum(sides, 1e-3) / 0.1)
    neutral = np.nan_to_num(logit(seen.baselines) + 5) / 2
    shape = np.column_stack([size, size**2 / 2, np.abs(size[:, 0] - size[:, 1]), neutral])
    return np.hstack([embeddings * _EMBEDDING_SPREAD, shape * _SHAPE_SPREAD], dtype=np.float32)


def strengths(seen: Proposals, pivot: float) -> Floats:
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
    """About `most` of one view's boxes, sampled so that their weighted loss is unbiased."""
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
    taught as one. Its other boxes, and the pieces that a tile cuts off, count neither way.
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
