"""Which of people's boxes are probably wrong, by predictions that never saw them.

Each score is a posterior: the odds that the machine gives to an error, against the odds that it
gives to the box as it stands, times the small prior odds that a person erred. So the three kinds
share one scale. The probabilities should be calibrated.
"""

from dataclasses import dataclass

import numpy as np

from labelwright.core.arrays import Floats, Ints
from labelwright.core.batch import FULL
from labelwright.core.boxes import paired_inside
from labelwright.methods.human_boxes import EVERY_CLASS, OBJECT, REGION, HumanBoxes
from labelwright.methods.merging import SAME_OBJECT_IOU
from labelwright.methods.overlaps import close_pairs, highest_by

MISSED, MISPLACED, MISNAMED = "missed", "misplaced", "misnamed"
_PRIOR_ODDS = 0.03
# A true box is often one that the machine doesn't see; this stands for its support then.
_UNSEEN_ODDS = 0.1
# A box on nothing that the machine sees is a little suspect in itself.
_ASTRAY_ODDS = 0.01
# The overlaps between which a prediction goes from contradicting a box to supporting it.
_LOOSE, _TIGHT = 0.45, 0.75
_TOUCHING = 0.1


@dataclass(frozen=True)
class Suspect:
    """A box that a person may have missed, misplaced or misnamed."""

    kind: str
    box: Floats
    """The person's box; the machine's, for one that was missed. `column` is its class."""
    column: int
    score: float
    suggested_box: Floats | None = None
    suggested_column: int | None = None


def find_suspects(
    marks: HumanBoxes, boxes: Floats, classes: Ints, probabilities: Floats
) -> list[Suspect]:
    """One image's suspects: each human box's likelier fault, and unexplained predictions.

    Nothing is called missed in a class that was not labelled in full.
    """
    given, named = marks.boxes[marks.kinds == OBJECT], marks.classes[marks.kinds == OBJECT]
    bounded = np.clip(probabilities, 0, 0.99)
    odds = bounded / (1 - bounded)
    ours, theirs, overlap = close_pairs(given, boxes)
    same = named[ours] == classes[theirs]
    fit = np.clip((overlap - _LOOSE) / (_TIGHT - _LOOSE), 0, 1)
    support = _UNSEEN_ODDS + highest_by(ours, odds[theirs] * fit * same, len(given))
    # A prediction that a human box of its class accounts for speaks against no other box.
    free = odds * (1 - highest_by(theirs, fit * same, len(boxes)))
    free[_in_regions(marks, boxes, classes)] = 0
    touching = np.clip(overlap / (3 * _TOUCHING), 0, 1)
    misplaced = free[theirs] * same * touching * (overlap > _TOUCHING)
    # Each human box's strongest pair; of equals, a misplacement and then the first.
    against = np.maximum(misplaced, free[theirs] * ~same * fit)
    order = np.lexsort((~same, -against, ours))
    strongest = dict(zip(ours[order][::-1].tolist(), order[::-1].tolist(), strict=True))
    suspects, blamed = [], np.zeros(len(boxes), bool)
    for row, (box, column) in enumerate(zip(given, named.tolist(), strict=True)):
        pair = strongest.get(row)
        if pair is None or not against[pair]:
            suspects.append(
                Suspect(MISPLACED, box, column, _posterior(_ASTRAY_ODDS / support[row]))
            )
            continue
        rival, kind = theirs[pair], MISPLACED if same[pair] else MISNAMED
        score = _posterior((against[pair] + _ASTRAY_ODDS) / support[row])
        blamed[rival] |= against[pair] / support[row] >= free[rival]
        suspects.append(Suspect(kind, box, column, score, boxes[rival], int(classes[rival])))
    unmatched = highest_by(theirs, overlap * same, len(boxes)) < SAME_OBJECT_IOU
    missed = unmatched & ~blamed & (free > 0) & (marks.coverage[classes] == FULL)
    return suspects + [
        Suspect(MISSED, boxes[row], int(classes[row]), _posterior(free[row]))
        for row in np.flatnonzero(missed)
    ]


def _in_regions(marks: HumanBoxes, boxes: Floats, classes: Ints) -> Ints:
    """The predictions that lie in a region which is ignored for their class."""
    regions, named = marks.boxes[marks.kinds == REGION], marks.classes[marks.kinds == REGION]
    box, region, _ = close_pairs(boxes, regions)
    applies = (named[region] == classes[box]) | (named[region] == EVERY_CLASS)
    return box[applies & (paired_inside(boxes[box], regions[region]) >= SAME_OBJECT_IOU)]


def _posterior(odds: float) -> float:
    return float(_PRIOR_ODDS * odds / (1 + _PRIOR_ODDS * odds))
