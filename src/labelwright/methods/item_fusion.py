"""Fusion for whole items: pool zero-shot scores, votes and people's answers into probabilities.

As for boxes, an item's class is a weighted sum of the sources' log-ratios, a head on embeddings
corrects it, and the weights are fitted on predictions that are out of sample.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from labelwright.core.arrays import Floats, Ints
from labelwright.methods.calibration import naming_weights
from labelwright.methods.crop_classifier import head_logits, train_heads
from labelwright.methods.probability import softmax
from labelwright.methods.splitting import deal_folds
from labelwright.methods.zero_shot import Neighbourhood

VOTES, SIMILAR, CLASSIFIER, SPREAD = "votes", "similar rows", "classifier", "similar answers"
_FOLDS = 5
# Votes are never quite certain, and their errors go together, so they count as this many at most.
_LEAST_SHARE, _MOST_VOTED, _MOST_TO_FIT = 1e-3, 100, 5_000
_SURE = 0.7
# The log-odds that an answer adds to an identical item, if the sources had ruled its class out.
_OF_AN_ANSWER = 6.0
# An answer that refutes a class teaches this much of it, beside one that gives it.
# One that refutes "none of these" counts in full.
_OF_A_MISTAKE = 0.15


@dataclass(frozen=True)
class Fused:
    """The probabilities of C columns for N items, and how they came about."""

    shares: Floats
    """(N, C). An answered item's are from the answers on other folds."""
    unaided: Floats
    """(N, C) before any answer."""
    weights: dict[str, float]
    """Of each source, where 1 is the weight that it starts with."""


def fuse(
    zero_shot: Mapping[str, Floats],
    votes: Floats,
    answers: Ints,
    units: Ints,
    near: Neighbourhood,
    *,
    is_tag: bool = False,
) -> Fused:
    """Pool the sources on N items, whose last column is "none of these".

    `zero_shot` holds each model's (N, C) log-ratios, and `votes` the label model's (N, C)
    probabilities, or NaN. `answers` are columns, or -1. The items of one unit share a fold. The
    columns of a tag are present and absent.
    """
    said, weights = dict(zero_shot), dict.fromkeys(zero_shot, 1.0)
    if len(sure := np.flatnonzero(votes.max(axis=1) >= _SURE)):
        # Votes show how far the models can be trusted, before any answer does.
        some = sure[:: len(sure) // _MOST_TO_FIT + 1]
        ratios, truth = np.stack([own[some] for own in said.values()]), votes[some].argmax(axis=1)
        fitted = naming_weights(ratios, truth, np.ones(len(said)), min(1, _MOST_VOTED / len(some)))
        weights = dict(zip(said, fitted.clip(max=1).tolist(), strict=True))
    if not np.isnan(votes).all():
        said[VOTES], weights[VOTES] = np.nan_to_num(np.log(votes + _LEAST_SHARE)), 1.0
    pooled = alone = _pooled(said, weights)
    # Similar items share their subject, but seldom the lesser things that tags name.
    if not is_tag:
        pooled, refined = near.smoothed(alone), near.refined(alone[:, :-1])
        # The items of no class are of all kinds, so they have no centre.
        pooled[:, :-1] = refined + _total(pooled[:, :-1]) - _total(refined)
        said[SIMILAR], weights[SIMILAR] = pooled - alone, 1.0
    unaided = softmax(pooled)
    if not (answers >= 0).any():
        return Fused(unaided, unaided, weights)
    shares, weights = _learned(said, weights, answers, units, near)
    return Fused(shares if is_tag else _where_examined(shares, unaided, answers), unaided, weights)


def _where_examined(learned: Floats, unaided: Floats, answers: Ints) -> Floats:
    """The learned probabilities, but the unaided ones for classes that answers have not touched.

    People often answer one class at a time, which is no sign that the others are rare. An answer
    touches the class that it gives, and those that the item was taken for.
    """
    refuted = unaided**2 * np.append(np.full(unaided.shape[1] - 1, _OF_A_MISTAKE), 1)
    touches = np.maximum(np.eye(learned.shape[1])[answers], refuted)
    touches[answers < 0] = 0
    examined = (touches.sum(axis=0) - touches).clip(1e-6, 1)
    kept, rest = (1 - examined) * unaided, examined * learned
    return kept + (1 - kept.sum(axis=1, keepdims=True)) * rest / rest.sum(axis=1, keepdims=True)


def _learned(
    said: dict[str, Floats],
    weights: dict[str, float],
    answers: Ints,
    units: Ints,
    near: Neighbourhood,
) -> tuple[Floats, dict[str, float]]:
    """The probabilities and weights, with two more sources that have learned from the answers."""
    pooled, at = _pooled(said, weights), np.flatnonzero(answers >= 0)
    pooled -= pooled.max(axis=1, keepdims=True)
    allowed, folds = np.eye(pooled.shape[1])[answers[at]], np.zeros(len(at), int)
    if len(np.unique(units[at])) > 1:
        folds = deal_folds(answers[at], units[at], _FOLDS, 0)
    count, misses = int(folds.max()) + 1, np.zeros_like(pooled)
    misses[at] = allowed - softmax(pooled[at])
    heads = train_heads(near.vectors[at], pooled[at], allowed, folds, count, near.whitened)

    def without(fold: int, rows: Ints | slice) -> tuple[Floats, Floats]:
        seeds = np.zeros(len(pooled), bool)
        seeds[at[folds != fold]] = True
        corrected = head_logits(heads[fold], near.vectors[rows], pooled[rows])
        return corrected - pooled[rows], _OF_AN_ANSWER * near.spread(misses, seeds)[rows]

    corrected, spread = without(count, slice(None))
    for fold in range(count):
        rows = at[folds == fold]
        corrected[rows], spread[rows] = without(fold, rows)
    said = said | {CLASSIFIER: corrected, SPREAD: spread}
    start, ratios = np.array([*weights.values(), 1, 1]), np.stack([v[at] for v in said.values()])
    weights = dict(zip(said, naming_weights(ratios, answers[at], start).tolist(), strict=True))
    logits = _pooled(said, weights)
    for fold in range(count):
        own = folds == fold
        fitted = naming_weights(ratios[:, ~own], answers[at[~own]], start)
        logits[at[own]] = np.tensordot(fitted, ratios[:, own], 1)
    return softmax(logits), weights


def _pooled(said: Mapping[str, Floats], weights: Mapping[str, float]) -> Floats:
    return np.asarray(sum(weights[name] * ratios for name, ratios in said.items()))


def _total(logits: Floats) -> Floats:
    return np.logaddexp.reduce(logits, axis=1, keepdims=True)
