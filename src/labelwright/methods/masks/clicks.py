"""Turn a segmenter's readings of clicks into the masks that a person is offered."""

import numpy as np

from labelwright.core.arrays import Bools, Floats
from labelwright.methods.masks import fields
from labelwright.methods.masks.fields import Readings, Size

# People's outlines run a little outside SAM's.
_MARGIN = 0.5
# The size of the logits that stand for a mask which the segmenter did not make.
_SURE = 8.0
_LONGEST_REACH = 3.0


def as_logits(mask: str, size: Size, window: Floats, grid: Size) -> Floats:
    """A mask as the logits by which a segmenter is told of it."""
    return _SURE * (2 * fields.coverage(mask, size, window, grid) - 1)


def ranked(readings: Readings, points: Floats, positive: Bools, *, alone: bool) -> list[int]:
    """The readings to offer, best first: those that obey most clicks, then the surest.

    One click `alone` may mean several objects, for which SAM has all its readings but the first.
    """
    obeyed = ((_at(readings.logits, readings.window, points) + _MARGIN > 0) == positive).sum(axis=1)
    merit = obeyed + readings.qualities / 2
    if alone:
        return [1 + int(number) for number in np.argsort(-merit[1:], kind="stable")]
    return [int(merit.argmax())]


def obeying(logits: Floats, window: Floats, points: Floats, positive: Bools) -> Floats:
    """A reading as a tidy field, raised or lowered around each click that it disobeys."""
    field = fields.tidied(logits + _MARGIN)
    xs, ys = fields.centres(window, field.shape[::-1])
    reach = _LONGEST_REACH * (window[2] - window[0]) / len(xs)
    for point, inside in zip(points, positive, strict=True):
        sign = 1 if inside else -1
        if (short := -sign * float(_at(field, window, point[None])[0])) >= 0:
            distances = (xs - point[0]) ** 2 + (ys[:, None] - point[1]) ** 2
            field = field + sign * (1.5 * short + 1) * np.exp(-distances / (2 * reach**2))
    return field


def changed_region(field: Floats, earlier: Floats, window: Floats, point: Floats) -> Floats:
    """A field that is positive where a click changes an earlier mask: its own piece of change."""
    from scipy import ndimage

    # Slivers along the outline would join every change into one.
    differs = (field > 0) != (earlier > 0)
    pieces, _ = ndimage.label(ndimage.binary_opening(differs))
    xs, ys = fields.centres(window, field.shape[::-1])
    row, column = np.abs(ys - point[1]).argmin(), np.abs(xs - point[0]).argmin()
    near = pieces[max(row - 2, 0) : row + 3, max(column - 2, 0) : column + 3]
    own = np.isin(pieces, near[near > 0])
    own[row, column] = True
    return np.where(ndimage.binary_dilation(own, iterations=3), 1, -1).astype(np.float32)


def _at(field: Floats, window: Floats, points: Floats) -> Floats:
    return np.diagonal(fields.sampled(field, window, *points.T), axis1=-2, axis2=-1)
