"""Fusion: weigh what each source says of a proposal into its class, its box and its score.

Two things are pooled apart. Whether there is an object is a weighted sum of the sources' log-odds.
Which class it is of is a weighted sum of their log-ratios between classes. So a source that finds
well and names badly, or the other way round, counts only for what it does well.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from labelwright.core.arrays import Bools, Floats, Ints
from labelwright.methods.probability import logit, sigmoid, softmax
from labelwright.methods.proposals import PROMPTED, Proposed, Winners

CENTRE = -1.0
"""Log-odds near the usual threshold. A source's part is its weight times its distance from here."""
NAMER = "namer"
# A source's silence counts as this chance, so that it lowers a score without erasing it.
_SILENT, _SUREST = 0.005, 1 - 1e-6
# A zero-shot score this many log-odds under the pivot says nothing of the class.
_NOISE = 3.3
# The zero-shot detector can't see the smallest objects, or all of a crowd, and the reviewed images
# may hold neither. So it counts as at most this many log-odds under the fine-tuned detector.
_MOST_DISSENT = 2.0
# The crop classifier's softmax is far too sure, so its say is bounded.
_MOST_CROP_ODDS, _LEAST_CROP_SHARE = 5.0, 1e-3


@dataclass(frozen=True)
class Fusion:
    """The weights with which a run's sources are pooled. Each list has a value for each class."""

    weights: dict[str, list[float]]
    """Each source's weight on whether there is an object."""
    offsets: list[float]
    naming: dict[str, float]
    """Each source's weight on which class it is of."""
    is_open: bool = False
    """Whether the detector takes any name, and so may be given one that it doesn't understand."""
    vouched: list[int] = field(default_factory=list)
    """The classes that a specialist knows, and is at home with on these images."""
    taught: list[int] = field(default_factory=list)
    """The classes of which people have boxed an object."""
    features: dict[str, float] = field(default_factory=dict)
    """The weights of the box features, for the `measured` classes."""
    measured: list[int] = field(default_factory=list)
    """The classes that people's labels have calibrated."""
    trust: float = 0.0
    """From 0 to 1, growing with the labelled images behind it."""
    best_f1: float | None = None
    """What its scores can reach on those images, where all objects are known."""

    @classmethod
    def of_detector(cls, classes: int) -> "Fusion":
        """The fusion that leaves a lone detector's scores as they are."""
        return cls({"detector": [1.0] * classes}, [0.0] * classes, {"detector": 1.0})

    @property
    def is_exclusive(self) -> bool:
        """Whether a score is lowered by doubt about the class. A lone detector's has that in it."""
        return len(self.naming) > 1

    def without(self, source: str) -> "Fusion":
        """The same weights, with none for this source."""
        weights = self.weights | {source: [0.0] * len(self.offsets)}
        return replace(self, weights=weights, naming=self.naming | {source: 0.0})

    def existence(self, parts: Floats, classes: Ints, features: Mapping[str, Floats]) -> Floats:
        """The probability that each proposal is an object, from the sum of its sources' parts."""
        odds = parts + np.take(self.offsets, classes) + features["verifier_support"] + CENTRE
        if self.measured:
            learned = sum(weight * features.get(name, 0) for name, weight in self.features.items())
            odds += np.isin(classes, self.measured) * learned
        return np.maximum((sigmoid(odds) - _SILENT) / (1 - _SILENT), 0)


@dataclass(frozen=True)
class CropVerdicts:
    """The crop classifier's claims on one image: a few rows for each crop."""

    about: Ints
    classes: Ints
    """Positions among the run's classes, or -1 for none of them."""
    scores: Floats
    phrases: Sequence[str | None]
    """On a row for none of the classes, what the crop looks most like."""


@dataclass(frozen=True)
class Opinions:
    """What each source says of each proposal, by source. N proposals, K classes."""

    odds: dict[str, Floats]
    """The log-odds that it is an object, less CENTRE, as they are pooled. (N,)."""
    alone: dict[str, Floats]
    """The same, with no regard to the other sources."""
    ratios: dict[str, Floats]
    """Each class's log-ratio to the source's favourite. (N, K)."""
    crops: Floats
    """The crop classifier's shares, with none of them last; NaN if not asked. (N, K + 1)."""

    def take(self, rows: Ints) -> "Opinions":
        """The opinions of these proposals."""
        odds, alone, ratios = (
            {n: v[rows] for n, v in own.items()} for own in (self.odds, self.alone, self.ratios)
        )
        return Opinions(odds, alone, ratios, self.crops[rows])

    def shares(self, fusion: Fusion) -> Floats:
        """The probability of each class, given that it is an object. -> (N, K)."""
        pooled = [fusion.naming.get(name, 0.0) * ratios for name, ratios in self.ratios.items()]
        return softmax(np.sum(pooled, axis=0))

    def parts(self, fusion: Fusion, classes: Ints) -> Floats:
        """Each source's part in the log-odds, in the order of the fusion's weights. -> (N, S)."""
        return np.column_stack(
            [
                np.take(weights, classes) * self.odds[name]
                for name, weights in fusion.weights.items()
            ]
        )


def opinions(
    proposed: Proposed, crops: CropVerdicts | None, pooled: Sequence[str], classes: int
) -> Opinions:
    """The sources' opinions, with `odds` for each of the `pooled` sources."""
    count = proposed.count
    chances: dict[str, Floats] = {}
    ratios: dict[str, Floats] = {}
    for one in proposed.sources:
        source = one.finding.source
        # The fine-tuned detector shares a box's objectness out among the classes.
        gather = np.add if source.role == "finetuned" else np.maximum
        gather.at(chances.setdefault(source.name, np.zeros(count)), one.proposal, one.chances)
        ratios[source.name] = _ratios(one, count, classes, is_alone=len(pooled) == 1)
    odds = {name: _odds(own) for name, own in chances.items()}
    shares = np.full((count, classes + 1), np.nan, np.float32)
    odds[NAMER] = np.zeros(count)
    if crops and len(crops.about):
        rows = proposed.owners[crops.about]
        shares[rows] = _LEAST_CROP_SHARE
        np.fmax.at(shares, (rows, crops.classes), crops.scores)
        best = shares[:, :-1].max(axis=1, keepdims=True)
        ratios[NAMER] = np.nan_to_num(np.log(shares[:, :-1] / best))
        against = logit(np.nan_to_num(shares[:, -1], nan=0.5))
        odds[NAMER] = -against.clip(-_MOST_CROP_ODDS, _MOST_CROP_ODDS)
    # A source that did not examine the image is not silent: the detector stands in for it.
    alone = {name: odds.get(name, odds["detector"]) for name in pooled}
    least = odds.get("finetuned", -np.inf) - _MOST_DISSENT
    bounded = {name: np.maximum(alone[name], least) for name in alone.keys() & PROMPTED}
    return Opinions(alone | bounded, alone, ratios, shares)


def fused_boxes(proposed: Proposed, fusion: Fusion, classes: Ints) -> tuple[Floats, Bools]:
    """Each proposal's box, a mean of its sources' by weight and score, and whether it is cut."""
    boxes, total = np.zeros((proposed.count, 4)), np.zeros(proposed.count)
    whole = np.zeros(proposed.count, bool)
    for one in proposed.sources:
        best = one.best(proposed.count)
        rows = np.flatnonzero(best >= 0)
        best = best[rows]
        own = fusion.weights.get(one.finding.source.name)
        weight = np.maximum(np.take(own, classes[rows]) if own else 0, 1e-6) * one.chances[best]
        weight += 1e-18
        boxes[rows] += weight[:, None] * one.found.boxes[best]
        total[rows] += weight
        whole[rows] |= ~one.found.cut[best]
    return (boxes / total[:, None]).astype(np.float32), ~whole


def box_features_of(proposed: Proposed) -> Mapping[str, Floats]:
    """The detector's box features on each proposal: 0 where it has no box there."""
    detector = proposed.sources[0]
    best = detector.best(proposed.count)
    return {name: np.append(values, 0)[best] for name, values in detector.features.items()}


def _odds(chances: Floats) -> Floats:
    return logit(_SILENT + (1 - _SILENT) * np.minimum(chances, _SUREST)) - CENTRE


def _ratios(one: Winners, count: int, classes: int, is_alone: bool) -> Floats:
    """Flat where the source is silent, and no worse than its favourite for a class it can't see."""
    source, groups = one.finding.source, one.finding.groups
    scores, floor = one.chances, _SILENT
    if source.role in PROMPTED:
        scores, floor = one.found.scores, float(sigmoid(logit(source.pivot) - _NOISE))
    # Beside other sources, a faint claim must not rule out the classes that it leaves unclaimed.
    floor = 1e-9 if is_alone else floor
    table = np.full((count, classes if groups is None else len(groups)), floor, np.float32)
    np.maximum.at(table, (one.proposal, one.found.classes), scores)
    ratios = np.log(table / table.max(axis=1, keepdims=True))
    if groups is None:
        return ratios * one.finding.knows
    by_class = np.repeat(np.log(floor / table.max(axis=1, keepdims=True)), classes, axis=1)
    for group, members in enumerate(groups):
        by_class[:, members] = np.maximum(by_class[:, members], ratios[:, [group]])
    return by_class
