"""The camera's shake, read from how all of a frame's boxes leave their paths together."""

import numpy as np

from labelwright.core.arrays import Floats, Ints


def shake(places: Ints, offsets: Floats, spreads: Floats, count: int) -> Floats:
    """The shift that the boxes of each of `count` frames share. -> (count, 2).

    Takes each box's frame (from 0), its offset from its smooth path, and the standard deviation
    of that offset, in pixels, (N, 2). The shift shrinks to nothing where offsets don't agree.
    """
    shifts = np.zeros((count, 2))
    for axis, (offset, spread) in enumerate(zip(offsets.T, spreads.T, strict=True)):
        weights = 1 / (spread**2 + offset**2 / 9)
        mass, pull = (np.bincount(places, w, count) for w in (weights, weights * offset))
        # Products between different boxes of a frame: their own noise averages out of those.
        pairs = (mass**2).sum() - (weights**2).sum()
        shared = (pull**2).sum() - ((weights * offset) ** 2).sum()
        if shared > 0 and pairs > 1e-9 * (weights**2).sum():
            shifts[:, axis] = pull / (mass + pairs / shared)
    return shifts
