"""The images that a student for photos trains on, and the scale at which it sees them.

Importing this loads no model library.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from labelwright.core.arrays import Bools, Floats
from labelwright.core.batch import FULL
from labelwright.core.boxes import box_sizes
from labelwright.methods.human_boxes import OBJECT, HumanBoxes
from labelwright.training.settings import StudentSettings

# Sizes of objects are the side of a square of their area, in the network's pixels.
_USUAL_OBJECT, _LARGEST_USUAL_OBJECT, _SMALLEST_USUAL_OBJECT = 44, 80, 24
_SMALLEST_CLASS = 18
_KEPT_DETAIL = 0.35  # Objects that are drawn larger have more detail, and stay somewhat larger.
_QUICK_PICTURE_SIZE = 560
_MOST_ZOOM = 4
_SMALL_IN_IMAGE = 0.06


@dataclass(frozen=True)
class Example:
    """A training image, and what is known of it."""

    load: Callable[[], Image.Image]
    size: tuple[int, int]
    """Its upright width and height."""
    marks: HumanBoxes
    weights: Floats
    """How much each of the marks counts; a person's counts 1."""
    emphasis: float = 1.0
    """How often it is drawn, beside other images."""


def teachable(marks: Sequence[HumanBoxes]) -> Bools:
    """Which classes have both an object and a fully labelled image, which shows their absence."""
    if not marks:
        return np.zeros(0, bool)
    complete = np.any([one.coverage == FULL for one in marks], axis=0)
    boxed = np.concatenate([one.classes[one.kinds == OBJECT] for one in marks])
    return np.asarray(complete & np.isin(np.arange(len(complete)), boxed))


def with_scale(settings: StudentSettings, examples: Sequence[Example]) -> StudentSettings:
    """The settings with the scale that suits these objects, unless they already give one."""
    if settings.picture_size:
        return settings
    own = [one.marks.kinds == OBJECT for one in examples]
    pairs = list(zip(examples, own, strict=True))
    boxes = np.concatenate([one.marks.boxes[rows] for one, rows in pairs])
    classes = np.concatenate([one.marks.classes[rows] for one, rows in pairs])
    sides = np.repeat([np.prod(one.size) ** 0.5 for one in examples], [rows.sum() for rows in own])
    sizes, side = box_sizes(boxes).prod(1).clip(1) ** 0.5, float(np.median(sides))
    # A larger image either shows more of a scene, as a mosaic does, or the same in more detail.
    spread_gained = np.log(sizes / sides).std() - np.log(sizes).std()
    shows_more = np.median(sizes / sides) < _SMALL_IN_IMAGE
    if abs(spread_gained) > 0.05:
        shows_more = spread_gained > 0
    if not shows_more:
        sizes = sizes * side / sides

    by_class = [np.median(sizes[classes == label]) for label in np.unique(classes)]
    usual = float(np.exp(np.log(by_class).mean()))
    wanted = min(_USUAL_OBJECT * (usual / _USUAL_OBJECT) ** _KEPT_DETAIL, _LARGEST_USUAL_OBJECT)
    # A class far smaller than the others may enlarge them, but only so far.
    least = min(_SMALLEST_CLASS / min(by_class), _LARGEST_USUAL_OBJECT / usual)
    least = max(least, _SMALLEST_USUAL_OBJECT / usual)
    zoom = min(max(min(wanted / usual, _QUICK_PICTURE_SIZE / side), least), _MOST_ZOOM)
    return settings.model_copy(
        update={
            "picture_size": max(round(zoom * side), 64),
            "zoom": round(float(zoom), 3) if shows_more else None,
        }
    )
