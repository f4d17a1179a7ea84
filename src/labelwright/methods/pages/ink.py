"""Find the ink of each character in a strip of text, from where a recogniser saw it."""

from itertools import pairwise

import numpy as np

from labelwright.core.arrays import Bools, Floats

# In heights of the strip: a level stroke this long is a ruled line, and no glyph is wider.
_RULED, _WIDEST = 1.3, 1.0


def ink_of(grey: np.ndarray) -> Bools:
    """The marks of a strip's own line, light or dark, without rules and its neighbours' tails."""
    from scipy import ndimage
    from skimage.filters import threshold_otsu

    height = len(grey)
    ink = grey <= threshold_otsu(grey)
    if np.concatenate([ink[0], ink[-1], ink[:, 0], ink[:, -1]]).mean() > 0.6 and ink.mean() > 0.5:
        ink = ~ink
    ruled = long_runs(ink, int(_RULED * height), axis=1)
    # Bold or blurred letters run together too, but not into a thin stroke.
    ruled &= ~long_runs(ruled, height // 4, axis=0)
    ink &= ~ndimage.maximum_filter(ruled, (3, 1))
    marks, _ = ndimage.label(ink)
    own = [False]
    for rows, columns in ndimage.find_objects(marks):
        tall, wide = rows.stop - rows.start, columns.stop - columns.start
        from_above = rows.start == 0 and rows.stop < 0.35 * height
        from_below = rows.stop == height and rows.start > 0.7 * height
        is_border = tall == height and wide < height / 5
        own.append(not (from_above or from_below or is_border) and tall * wide > 6)
    return np.asarray(np.array(own)[marks])


def long_runs(ink: Bools, length: int, axis: int) -> Bools:
    """The pixels in unbroken runs of about `length` or more along an axis."""
    from scipy import ndimage

    whole = ndimage.minimum_filter1d(ink, length | 1, axis, mode="constant")
    return np.asarray(ndimage.maximum_filter1d(whole, length | 1, axis, mode="constant"))


def character_boxes(ink: Bools, centres: Floats) -> Floats:
    """(N, 4) in the strip's pixels, for characters seen at about these columns, in order.

    Neighbours are parted at the emptiest column between them.
    """
    height, width = ink.shape
    profile = ink.sum(axis=0)
    at = centres.clip(0, width - 1)
    cuts = [0]
    for left, right in pairwise(at):
        columns = np.arange(int(left), int(right) + 1)
        off_middle = np.abs(columns - (left + right) / 2) / height
        cuts.append(int(columns[(profile[columns] + off_middle).argmin()]))
    boxes = np.empty((len(at), 4), np.float32)
    for row, (start, end) in enumerate(zip(cuts, [*cuts[1:], width], strict=True)):
        start = max(start, int(at[row] - _WIDEST * height * 0.6))
        end = max(min(end, int(at[row] + _WIDEST * height * 0.6)), start + 1)
        rows, columns = np.nonzero(ink[:, start:end])
        if len(rows):
            boxes[row] = (
                start + columns.min(),
                rows.min(),
                start + columns.max() + 1,
                rows.max() + 1,
            )
        else:
            boxes[row] = at[row] - height / 8, 0.3 * height, at[row] + height / 8, 0.7 * height
    return boxes
