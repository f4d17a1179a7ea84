"""Decide between classes that claim the same box."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from labelwright.core.arrays import Bools, Floats, Ints
from labelwright.core.detections import Detections
from labelwright.core.ontology import Ontology
from labelwright.methods.overlaps import Overlaps, suppress

# Boxes of different classes are one object only when they all but coincide: a rider and a
# bicycle overlap by more than two views of one object need to.
SAME_BOX_IOU = 0.8


@dataclass(frozen=True)
class Naming:
    """The class and name of each object. It has one entry a box, read only where the box leads."""

    leader: Ints
    """The box that stands for the same object; itself if it leads."""
    guess: Ints
    """The box whose class is the best guess."""
    names: list[str]
    contested: Bools


def name_boxes(
    boxes: Detections,
    likelihood: Floats,
    pairs: Overlaps,
    classes: list[str],
    ontology: Ontology,
    rival: float,
) -> Naming:
    """Merge boxes of different classes that coincide, and name each object.

    Where a second class scores `rival` of the first, the name is their shared parent.

    A class does not compete with its own parent: it is the more exact name, if it scores as well.
    """
    differ = boxes.classes[pairs.box] != boxes.classes[pairs.other]
    leader = suppress(pairs.where(differ & (pairs.iou > SAME_BOX_IOU)), likelihood)
    everyone = np.arange(len(boxes))
    own_names = [classes[index] for index in boxes.classes.tolist()]
    naming = Naming(leader, everyone.copy(), list(own_names), np.zeros(len(boxes), bool))
    rivals = np.flatnonzero((leader != everyone) & (boxes.scores >= rival * boxes.scores[leader]))
    close: dict[int, list[int]] = {}
    for box, first in zip(rivals.tolist(), leader[rivals].tolist(), strict=True):
        close.setdefault(first, [first]).append(box)
    for first, group in close.items():
        contenders, name = contest(ontology, frozenset(own_names[box] for box in group))
        exact = [box for box in group if own_names[box] in contenders]
        naming.guess[first] = max(exact, key=likelihood.__getitem__)
        naming.names[first] = name
        naming.contested[first] = len(contenders) > 1
    return naming


@lru_cache(maxsize=4096)
def contest(ontology: Ontology, names: frozenset[str]) -> tuple[frozenset[str], str]:
    """Those of `names` that are no other's parent, and the name that they share."""
    contenders = names.difference(*(ontology.lineage(name)[1:] for name in names))
    return contenders, ontology.shared_parent(contenders)
