"""What a tracker takes, and what it gives."""

from dataclasses import dataclass

import numpy as np

from labelwright.core.arrays import Bools, Floats, Ints

USUAL_RATE = 25.0
"""Frames a second, where a clip doesn't say."""


@dataclass(frozen=True)
class Clip:
    """One sequence's N detections, in order of frame. Frame numbers may skip."""

    frames: Ints
    """(N,)."""
    boxes: Floats
    """Pixel `xyxy`. (N, 4)."""
    scores: Floats
    """On any scale, higher being likelier. (N,)."""
    classes: Ints
    """From 0. (N,)."""
    timeline: Ints
    """Every frame that is to have labels, ascending. (F,)."""
    examined: Bools
    """Those of `timeline` that the detector looked at; only there is silence a miss. (F,)."""
    rate: float = USUAL_RATE
    """Frame numbers a second."""
    size: tuple[int, int] | None = None
    """The width and height of the frames."""
    threshold: float | None = None
    """The score at which a detection is as well kept as dropped, where that is known."""
    box3d: Floats | None = None
    """Height, width, length, x, y, z and rotation about y. (N, 7)."""

    @property
    def looked(self) -> Ints:
        """The numbers of the examined frames."""
        return self.timeline[self.examined]

    @property
    def step(self) -> int:
        """The usual distance between examined frames."""
        steps = np.diff(self.looked)
        return int(np.median(steps)) if len(steps) else 1


@dataclass(frozen=True)
class Verdicts:
    """The tracker's verdict on each of T tracks."""

    scores: Floats
    """How likely it is an object, from 0 to 1; it is kept from 0.5. (T,)."""
    flicker: Bools
    """It is dropped for being brief, rather than for being faint. (T,)."""

    @property
    def keep(self) -> Bools:
        """Which tracks are kept. (T,)."""
        return self.scores >= 0.5


@dataclass(frozen=True)
class Tracks:
    """M boxes of T tracks, in order of track and then frame.

    Tracks count from 0. A detection in no track is one that the tracker turned down on its own.
    """

    tracks: Ints
    """(M,)."""
    frames: Ints
    """(M,)."""
    boxes: Floats
    """(M, 4)."""
    detections: Ints
    """The clip's detection behind each box, or -1 where it was filled in. (M,)."""
    observed: Bools
    """Whether the box's own frame supports it. (M,)."""
    shares: Floats
    """Each track's vote for each class; rows sum to 1. (T, classes)."""
    verdicts: Verdicts
    box3d: Floats | None = None
    """(M, 7)."""
