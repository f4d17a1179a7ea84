"""Which of people's boxes are probably wrong, by predictions that never saw them.

Each score is a posterior: the odds that the machine gives to an error, against the odds that it
gives to the box as it stands, times the small prior odds that a person erred. So all kinds share
one scale. The odds go by what is usual for each class: where people often leave objects unboxed, or
the machine often misses them, one more such case says little.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from labelwright.core.arrays import Bools, Floats, Ints
from labelwright.core.batch import FULL
from labelwright.core.boxes import area, paired_inside
from labelwright.methods.human_boxes import EVERY_CLASS, OBJECT, REGION, HumanBoxes
from labelwright.methods.merging import SAME_OBJECT_IOU
from labelwright.methods.overlaps import close_pairs, highest_by
from labelwright.methods.probability import corrected_odds, logit

MISSED, MISPLACED, MISNAMED, SPURIOUS = "missed", "misplaced", "misnamed", "spurious"
_PRIOR_ODDS = 0.03
_SUREST = 0.99
# The overlaps between which a prediction goes from contradicting a box to supporting it.
_LOOSE, _TIGHT = 0.35, 0.6
_TOUCHING, _NEAR = 0.08, 0.25
# Until a class has many boxes, it counts as having this many of the usual kind.
_PRIOR_BOXES = 5
# The usual class: the share of its boxes that the machine misses, and their spread in log size.
_USUAL_UNSEEN, _USUAL_SPREAD = 0.1, 0.7
# A misplaced box keeps its object's size to within about this much, in log size.
_SIZE_KEPT = 0.25
# A box on nothing is less usual a slip than the others.
_SPURIOUS_SHARE = 0.2
_EDGE = 0.01


@dataclass(frozen=True)
class CheckedImage:
    """People's boxes on an image, with the machine's N predictions."""

    marks: HumanBoxes
    size: tuple[int, int]
    boxes: Floats
    classes: Ints
    chances: Floats
    """That each is an object of each class. (N, K)."""

    @property
    def objects(self) -> tuple[Floats, Ints]:
        """People's boxes of objects, and their classes."""
        own = self.marks.kinds == OBJECT
        return self.marks.boxes[own], self.marks.classes[own]

    @property
    def scores(self) -> Floats:
        """(N,) each prediction's chance for its own class."""
        return self.chances[np.arange(len(self.classes)), self.classes]

    @property
    def is_judged(self) -> Bools:
        """(N,) whether each prediction lies outside the regions that are ignored for its class."""
        marks, is_region = self.marks, self.marks.kinds == REGION
        regions, named = marks.boxes[is_region], marks.classes[is_region]
        box, region, _ = close_pairs(self.boxes, regions)
        applies = (named[region] == self.classes[box]) | (named[region] == EVERY_CLASS)
        inside = box[applies & (paired_inside(self.boxes[box], regions[region]) >= SAME_OBJECT_IOU)]
        return ~np.isin(np.arange(len(self.boxes)), inside)


@dataclass(frozen=True)
class Suspect:
    """A box that a person may have missed, misplaced, misnamed or drawn on nothing."""

    kind: str
    box: Floats
    """The person's box; the machine's, for one that was missed. `column` is its class."""
    column: int
    score: float
    suggested_box: Floats | None = None
    suggested_column: int | None = None


@dataclass(frozen=True)
class Habits:
    """What is usual for each of K classes, in people's boxes and the machine's misses."""

    sizes: Floats
    """(K,) The median log size of people's boxes, with their `spreads`."""
    spreads: Floats
    unseen: Floats
    """(K,) The share of people's boxes that no prediction fits."""
    weights: Floats
    """On `_features` and then on each class: they correct the log-odds that people box a thing."""

    @classmethod
    def of(cls, images: Sequence[CheckedImage], n_classes: int) -> "Habits":
        """The habits that these images show. A few wrong labels among them do no harm."""
        sizes: list[Floats] = [np.zeros(0)]
        unseen: list[Floats] = [np.zeros(0)]
        named, boxed = [np.zeros(0, int)], []
        for image in images:
            given, classes = image.objects
            ours, theirs, _ = close_pairs(given, image.boxes, SAME_OBJECT_IOU)
            same = classes[ours] == image.classes[theirs]
            sizes.append(_log_size(given))
            named.append(classes)
            unseen.append(1 - highest_by(ours, 1.0 * same, len(given)))
            boxed.append(highest_by(theirs, 1.0 * same, len(image.boxes)))
        size, column = np.concatenate(sizes), np.concatenate(named)
        counts = np.bincount(column, minlength=n_classes)
        middle, deviation = np.zeros((2, n_classes))
        for one in np.flatnonzero(counts):
            middle[one] = np.median(own := size[column == one])
            deviation[one] = 1.5 * np.median(abs(own - middle[one]))
        total = counts + _PRIOR_BOXES
        spreads = np.sqrt((counts * deviation**2 + _PRIOR_BOXES * _USUAL_SPREAD**2) / total)
        spreads[counts == 0] = np.inf
        misses = np.bincount(column, np.concatenate(unseen), n_classes)
        shares = (misses + _PRIOR_BOXES * _USUAL_UNSEEN) / total
        plain = cls(middle, spreads, shares, np.zeros(4 + n_classes))
        rows = [
            np.column_stack([plain._features(one), one.classes, outcome])[known]
            for one, outcome in zip(images, boxed, strict=True)
            for known in [one.is_judged & (one.marks.coverage[one.classes] == FULL)]
        ]
        features, columns, outcomes = np.hsplit(np.vstack([np.zeros((0, 6)), *rows]), [4, 5])
        judged = features[:, 0], features, columns[:, 0].astype(int), outcomes[:, 0]
        return cls(middle, spreads, shares, corrected_odds(*judged, n_classes))

    def odds(self, image: CheckedImage) -> Floats:
        """(N,) the odds that people would box each prediction as it is."""
        features = self._features(image)
        log_odds = features[:, 0] + features @ self.weights[:4] + self.weights[4:][image.classes]
        return np.exp(log_odds.clip(max=logit(_SUREST)))

    def oddness(self, boxes: Floats, classes: Ints) -> Floats:
        """(B,) how much rarer each box's size is than its class's usual one, as a log-ratio."""
        deviations = (_log_size(boxes) - self.sizes[classes]) / self.spreads[classes]
        # Student's t, as sizes have long tails.
        return 2.5 * np.log1p(deviations**2 / 4)

    def _features(self, image: CheckedImage) -> Floats:
        """The log-odds, a constant, whether the image's edge cuts it, and its oddness. (N, 4)."""
        place = image.boxes / np.tile(image.size, 2)
        is_cut = (np.minimum(place[:, :2], 1 - place[:, 2:]) < _EDGE).any(axis=1)
        log_odds = logit(image.scores.clip(max=_SUREST))
        oddness = self.oddness(image.boxes, image.classes)
        return np.column_stack([log_odds, np.ones(len(place)), is_cut, oddness])


def find_suspects(image: CheckedImage, habits: Habits) -> list[Suspect]:
    """One image's suspects: each human box's likeliest fault, and unexplained predictions.

    Nothing is called missed in a class that was not labelled in full. A model may have trained on
    the boxes of such a class, so its predictions don't vouch for them.
    """
    (given, named), boxes, classes = image.objects, image.boxes, image.classes
    is_complete, odds = image.marks.coverage == FULL, habits.odds(image)
    ours, theirs, overlap = close_pairs(given, boxes, _TOUCHING)
    same = named[ours] == classes[theirs]
    fit = np.clip((overlap - _LOOSE) / (_TIGHT - _LOOSE), 0, 1)
    share = image.chances[theirs, named[ours]] / image.scores[theirs]
    support = highest_by(ours, odds[theirs] * share * fit * is_complete[named[ours]], len(given))
    oddness = habits.oddness(given, named)
    support += habits.unseen[named]
    # A prediction that a human box of its class accounts for speaks against no other box.
    free = odds * (1 - highest_by(theirs, fit * same, len(boxes))) * image.is_judged
    resized = (_log_size(given)[ours] - _log_size(boxes)[theirs]) / _SIZE_KEPT
    near = np.minimum(overlap / _NEAR, 1) / (1 + resized**2)
    misplaced = free[theirs] * same * near / support[ours]
    better_size = np.exp(oddness[ours] - habits.oddness(given[ours], classes[theirs]))
    misnamed = free[theirs] * ~same * fit * better_size / support[ours]
    # Each human box's strongest pair; of equals, a misplacement and then the first.
    against = np.maximum(misplaced, misnamed)
    order = np.lexsort((~same, -against, ours))
    strongest = dict(zip(ours[order][::-1].tolist(), order[::-1].tolist(), strict=True))
    is_found = highest_by(ours, fit * same, len(given)) > 0
    astray = _SPURIOUS_SHARE * np.exp(oddness / 2 * ~is_found) / (support + is_found)
    suspects, blamed = [], np.zeros(len(boxes), bool)
    for row, (box, column) in enumerate(zip(given, named.tolist(), strict=True)):
        pair = strongest.get(row)
        if pair is None or against[pair] < astray[row]:
            kind = MISPLACED if is_found[row] else SPURIOUS
            suspects.append(Suspect(kind, box, column, _posterior(astray[row])))
            continue
        rival, kind = theirs[pair], MISPLACED if same[pair] else MISNAMED
        blamed[rival] |= against[pair] >= free[rival] or fit[pair] == 1
        score = _posterior(against[pair] + astray[row])
        suspects.append(Suspect(kind, box, column, score, boxes[rival], int(classes[rival])))
    unmatched = highest_by(theirs, overlap * same, len(boxes)) < SAME_OBJECT_IOU
    missed = unmatched & ~blamed & (free > 0) & is_complete[classes]
    return suspects + [
        Suspect(MISSED, boxes[row], int(classes[row]), _posterior(free[row]))
        for row in np.flatnonzero(missed)
    ]


def _log_size(boxes: Floats) -> Floats:
    return np.log(np.maximum(area(boxes), 1e-6)) / 2


def _posterior(odds: float) -> float:
    return float(_PRIOR_ODDS * odds / (1 + _PRIOR_ODDS * odds))
