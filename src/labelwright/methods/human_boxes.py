"""People's boxes on one image, as arrays, and the outcome that they give a machine's boxes."""

from dataclasses import dataclass

import numpy as np

from labelwright.core.arrays import Floats, Ints
from labelwright.core.batch import FULL, PARTIAL
from labelwright.methods import scoring
from labelwright.methods.merging import SAME_OBJECT_IOU
from labelwright.methods.overlaps import close_pairs
from labelwright.methods.overlay import REJECTED_IOU

OBJECT, REFUSED, REGION = 0, 1, 2
EVERY_CLASS = -1


@dataclass(frozen=True)
class HumanBoxes:
    """The objects, rejected boxes and ignore regions that people gave one image."""

    coverage: Ints
    """UNKNOWN, PARTIAL or FULL. (classes,). Only under FULL does silence mean absent."""
    boxes: Floats
    classes: Ints
    """Positions in the list of classes; a region may hold for EVERY_CLASS."""
    kinds: Ints
    """An OBJECT, a machine's box that was REFUSED, or a REGION to ignore."""
    has_verdicts: bool = False
    """People judged a machine's boxes one by one here, so wrong ones are marked like right ones."""

    def of(self, kind: int, column: int) -> Floats:
        """The boxes of this kind that bear on this class."""
        return self.boxes[(self.kinds == kind) & np.isin(self.classes, (column, EVERY_CLASS))]

    def as_one_class(self) -> "HumanBoxes":
        """The same, with every class made one. A box that was refused for one may be of another."""
        own = self.kinds != REFUSED
        coverage = FULL if (self.coverage == FULL).all() else PARTIAL
        return HumanBoxes(
            np.array([coverage]), self.boxes[own], self.classes[own] * 0, self.kinds[own]
        )

    def classes_at(self, boxes: Floats) -> Ints:
        """The class of the object that each box fits best, or -1 where it fits none."""
        objects = self.kinds == OBJECT
        pairs = close_pairs(boxes, self.boxes[objects], SAME_OBJECT_IOU)
        pairs = pairs.where(np.argsort(pairs.iou, kind="stable"))
        classes = np.full(len(boxes), -1)
        classes[pairs.first] = self.classes[objects][pairs.second]
        return classes

    def matches(self, boxes: Floats, classes: Ints) -> Ints:
        """Each box's outcome: RIGHT on an object, IGNORED in a region, and else WRONG.

        The boxes come best first.
        """
        outcome = np.full(len(boxes), scoring.WRONG, np.int8)
        for column in np.unique(classes):
            own, overlap = classes == column, np.array([SAME_OBJECT_IOU])
            truth = self.of(OBJECT, column), self.of(REGION, column)
            outcome[own] = scoring.match(boxes[own], *truth, overlap)[:, 0]
        return outcome

    def judge(self, boxes: Floats, classes: Ints) -> Ints:
        """Each box's outcome as in `matches`, but WRONG only where people have ruled it out."""
        outcome = self.matches(boxes, classes)
        refused = self.kinds == REFUSED
        close = close_pairs(
            boxes, self.boxes[refused], REJECTED_IOU, (classes, self.classes[refused])
        )
        denied = np.isin(np.arange(len(boxes)), close.first)
        unknown = (outcome == scoring.WRONG) & (self.coverage[classes] != FULL) & ~denied
        return np.where(unknown, scoring.IGNORED, outcome)
