"""Fit a fusion to people's labels, so that its scores are probabilities on the project's images.

Give it predictions that are out of sample: a learner is too sure of the images that it trained on.
Every weight has a prior, so that a few images move it only a little.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from labelwright.core.arrays import Bools, Floats, Ints
from labelwright.core.batch import FULL
from labelwright.methods import scoring
from labelwright.methods.assessment import Assessed
from labelwright.methods.fusion import CENTRE, NAMER, Fusion
from labelwright.methods.human_boxes import OBJECT, REFUSED, HumanBoxes
from labelwright.methods.probability import logit, sigmoid, softmax

Labelled = Sequence[tuple[HumanBoxes, int, Assessed]]
"""Images, each with people's boxes, its fold and the machine's candidates."""
# The prior's spread on each kind of weight. Pooled sources are further from calibrated than one.
_LONE_CONSTANT, _CONSTANT, _LONE_SOURCE, _SOURCE, _CROPS = 0.5, 1.2, 0.15, 0.25, 0.15
_FEATURE, _CLASS, _SOURCE_BY_CLASS, _NAMING = 0.15, 0.4, 0.1, 0.4
# The boxes of a few images share those images' quirks. With this many, they count half.
_WARY_IMAGES, _WARY_OF_SKILL = 10, 1
# A source's share starts from its average precision to this power.
_SKILL_POWER = 3
# A learner that no held-out image can test is taken to have this average precision.
_UNTESTED_SKILL = 0.4
# Candidates that every source scores under this are nearly all of them, and none is ever kept.
_FAINTEST = logit(0.007) - CENTRE


@dataclass(frozen=True)
class HeldOut:
    """The candidates on fully labelled images, scored by weights fitted without their fold."""

    scores: Floats
    classes: Ints
    right: Bools
    images: Ints
    objects: Ints
    """How many true objects of each class each image holds, where all are known. (images, K)."""


@dataclass(frozen=True)
class _Rows:
    """The candidates that people's labels can judge. N of them, with S sources and F features."""

    odds: Floats
    """(N, S)."""
    alone: Floats
    """Each source's odds with no regard to the others. (N, S)."""
    features: Floats
    """(N, F)."""
    classes: Ints
    shares: Floats
    right: Bools
    is_object: Bools
    """Right, if its class is overlooked."""
    complete: Bools
    folds: Ints
    images: Ints

    def take(self, rows: Bools) -> "_Rows":
        return _Rows(*(values[rows] for values in vars(self).values()))


def calibrate(
    start: Fusion, assess: Callable[[Fusion], Labelled], learners: Mapping[str, Bools]
) -> tuple[Fusion, HeldOut | None]:
    """The fusion for these labels, and how it does on images that it wasn't fitted on.

    `learners` are the sources to add to those of `start`, with the classes that each has learned.
    """
    joined = {n: np.maximum(start.weights.get(n, 0.0), own).tolist() for n, own in learners.items()}
    fusion = replace(start, weights=start.weights | joined)
    images = assess(fusion)
    fusion = _by_skill(fusion, images, list(learners))
    # One image leaves none to try the learners on.
    if len({fold for _, fold, _ in images}) < 2:
        return fusion, None
    if fusion.is_exclusive:
        fusion = replace(fusion, naming=_naming(fusion, images))
    images = assess(fusion)
    rows, names = _rows(images, fusion), list(images[0][2].features)
    if not len(rows.classes):
        return fusion, None
    trust = len(images) / (len(images) + _WARY_IMAGES)
    fitted, scores = _fit(fusion, rows, names, trust), np.zeros(len(rows.classes))
    for fold in np.unique(rows.folds):
        own = rows.folds == fold
        scores[own] = _scores(_fit(fusion, rows.take(~own), names, trust), rows.take(own), names)
    objects = _objects(images, len(fusion.offsets))
    if not objects.any():
        return fitted, None
    whole = rows.complete
    _, *curve = scoring.precision_recall(scores[whole], 1 * rows.right[whole], objects.sum())
    best = round(float(scoring.f1(*curve).max(initial=0)), 4)
    held_out = HeldOut(
        scores[whole], rows.classes[whole], rows.right[whole], rows.images[whole], objects
    )
    return replace(fitted, best_f1=best), held_out


def _by_skill(fusion: Fusion, images: Labelled, learners: Sequence[str]) -> Fusion:
    """The fusion with each finder's share moved towards how well it finds objects alone."""
    finders = [name for name in fusion.weights if name != NAMER]
    if len(finders) == 1:
        return fusion
    rows, objects = _rows(images, fusion), _objects(images, len(fusion.offsets))
    rows, is_tested = rows.take(rows.complete), len({fold for _, fold, _ in images}) > 1
    start = np.array([fusion.weights[name] for name in finders])
    skills = np.zeros(len(finders))
    for number, name in enumerate(finders):
        odds, knows = rows.alone[:, list(fusion.weights).index(name)], start[number] > 0
        own = knows[rows.classes] & (odds > _FAINTEST)
        skill = scoring.average_precision(
            odds[own], 1 * rows.is_object[own], objects[:, knows].sum()
        )
        skills[number] = (
            _UNTESTED_SKILL if name in learners and name != "parents" and not is_tested else skill
        )
    earned = (start > 0) * (skills[:, None] + 0.02) ** _SKILL_POWER
    # Until they are tested, learners have the share that the others' skill leaves them.
    usual = start * np.where(np.isin(finders, learners), 1 - skills.max(), 1)[:, None]
    trust = len(images) / (len(images) + _WARY_OF_SKILL) * objects.any()
    shares = trust * _shares(earned) + (1 - trust) * _shares(usual)
    gain = start[~np.isin(finders, learners)].sum(axis=0).clip(min=1)
    weights = dict(zip(finders, np.round(shares * gain, 4).tolist(), strict=True))
    return replace(fusion, weights=fusion.weights | weights)


def _shares(weights: Floats) -> Floats:
    return weights / np.maximum(weights.sum(axis=0), 1e-12)


def _naming(fusion: Fusion, images: Labelled) -> dict[str, float]:
    """The weights that best name the boxes which people have named."""
    names, ratios, truths = list(fusion.naming), [], []
    for marks, _, found in images:
        true = marks.classes_at(found.boxes)
        rows = np.flatnonzero(marks.matches(found.boxes, true.clip(min=0)) == scoring.RIGHT)
        flat = np.zeros_like(found.shares)
        ratios.append(np.stack([found.opinions.ratios.get(name, flat)[rows] for name in names]))
        truths.append(true[rows])
    said, truth = np.concatenate(ratios, axis=1), np.concatenate(truths)
    start = np.array(list(fusion.naming.values()))
    fitted = naming_weights(said, truth, start)
    return dict(zip(names, fitted.tolist(), strict=True))


def naming_weights(said: Floats, truth: Ints, start: Floats, trust: float = 1.0) -> Floats:
    """Each source's weight on which class an item is of, from `start`: a conditional logit.

    `said` holds the sources' log-ratios. An item counts as `trust` of one.
    (S, N, K), (N,), (S,) -> (S,).
    """
    each = np.arange(len(truth))

    def loss(change: Floats) -> tuple[float, Floats]:
        shares = softmax(np.tensordot(start + _NAMING * change, said, 1))
        value = -np.log(shares[each, truth] + 1e-9).sum()
        shares[each, truth] -= 1
        return trust * value, trust * _NAMING * np.tensordot(said, shares, 2)

    fitted = start + _NAMING * _most_likely(loss, -start / _NAMING) if len(truth) else start
    return fitted.round(4).clip(min=0)


def _rows(images: Labelled, fusion: Fusion) -> _Rows:
    # Boxes that were only ever confirmed would say that every box is right.
    both_ways = any(REFUSED in marks.kinds for marks, _, _ in images)
    parts = []
    for number, (marks, fold, found) in enumerate(images):
        outcome = marks.judge(found.boxes, found.classes)
        true = marks.classes_at(found.boxes)
        loosely = marks.judge(found.boxes, np.where(true < 0, found.classes, true))
        odds, alone = (
            np.column_stack([own[name] for name in fusion.weights])
            for own in (found.opinions.odds, found.opinions.alone)
        )
        complete = (marks.coverage == FULL)[found.classes]
        rows = _Rows(
            odds,
            alone,
            np.column_stack(list(found.features.values())),
            found.classes,
            found.shares[np.arange(len(odds)), found.classes] ** fusion.is_exclusive,
            outcome == scoring.RIGHT,
            (loosely if fusion.is_exclusive else outcome) == scoring.RIGHT,
            complete,
            np.full(len(odds), fold),
            np.full(len(odds), number),
        )
        fair = (complete | (marks.has_verdicts and both_ways)) & (outcome != scoring.IGNORED)
        is_finder = [name != NAMER for name in fusion.weights]
        parts.append(rows.take(fair & (odds[:, is_finder].max(axis=1) > _FAINTEST)))
    return _Rows(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


def _objects(images: Labelled, classes: int) -> Ints:
    return np.stack(
        [
            np.bincount(m.classes[m.kinds == OBJECT], minlength=classes) * (m.coverage == FULL)
            for m, _, _ in images
        ]
    )


def _fit(fusion: Fusion, rows: _Rows, features: Sequence[str], trust: float) -> Fusion:
    """A logistic regression on whether each candidate is an object, starting from `fusion`."""
    from scipy.sparse import csr_array, hstack

    measured, column = np.unique(rows.classes, return_inverse=True)
    weights, offsets = np.array(list(fusion.weights.values())), np.array(fusion.offsets)
    start = (weights[:, rows.classes].T * rows.odds).sum(axis=1) + offsets[rows.classes] + CENTRE
    start += rows.features[:, features.index("verifier_support")]
    count, sources, is_lone = len(start), len(weights), len(weights) == 1
    odds = rows.odds * (weights[:, rows.classes].T > 0)
    member = csr_array((np.ones(count), (np.arange(count), column)), (count, len(measured)))
    spreads = np.array([_CROPS if name == NAMER else _SOURCE for name in fusion.weights])
    spreads = spreads * 0 + _LONE_SOURCE if is_lone else spreads
    constant, by_class = (_LONE_CONSTANT, 0) if is_lone else (_CONSTANT, _SOURCE_BY_CLASS)
    shared = np.column_stack([odds * spreads, np.full(count, constant), rows.features * _FEATURE])
    blocks = [
        csr_array(shared),
        member * _CLASS,
        *(member * (x * by_class)[:, None] for x in odds.T),
    ]
    design = hstack(blocks, format="csr")

    def loss(change: Floats) -> tuple[float, Floats]:
        own = start + design @ change
        value = (np.logaddexp(0, own) - rows.is_object * own).sum()
        return trust * value, trust * (design.T @ (sigmoid(own) - rows.is_object))

    lowest = np.full(design.shape[1], -np.inf)
    lowest[:sources] = -weights.max(axis=1) / spreads
    change = _most_likely(loss, lowest)
    common, own = change[: shared.shape[1]], change[shared.shape[1] :].reshape(sources + 1, -1)
    moved = weights[:, measured] + (common[:sources] * spreads)[:, None] + own[1:] * by_class
    weights[:, measured] = moved.clip(min=0) * (weights[:, measured] > 0)
    offsets[measured] += common[sources] * constant + own[0] * _CLASS
    return replace(
        fusion,
        weights=dict(zip(fusion.weights, weights.round(4).tolist(), strict=True)),
        offsets=offsets.round(4).tolist(),
        features=dict(
            zip(features, (common[sources + 1 :] * _FEATURE).round(4).tolist(), strict=True)
        ),
        measured=measured.tolist(),
        trust=round(trust, 4),
    )


def _scores(fusion: Fusion, rows: _Rows, features: Sequence[str]) -> Floats:
    weights = np.array(list(fusion.weights.values()))[:, rows.classes]
    terms = dict(zip(features, rows.features.T, strict=True))
    return fusion.existence((weights.T * rows.odds).sum(axis=1), rows.classes, terms) * rows.shares


def _most_likely(loss: Callable[[Floats], tuple[float, Floats]], lowest: Floats) -> Floats:
    """The weights, each with a standard normal prior and a lower bound, that minimise a loss."""
    from scipy.optimize import Bounds, minimize

    def posterior(weights: Floats) -> tuple[float, Floats]:
        value, gradient = loss(weights)
        return value + float(weights @ weights) / 2, gradient + weights

    start = np.zeros(len(lowest))
    return minimize(posterior, start, jac=True, method="L-BFGS-B", bounds=Bounds(lowest)).x
