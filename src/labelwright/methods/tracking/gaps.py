"""Part a track where the boxes that would fill a gap in it are more likely wrong than right."""

import numpy as np

from labelwright.core.arrays import Floats, Ints
from labelwright.methods.tracking.planar import Scene
from labelwright.methods.tracking.runs import pairs_in_frame, ranges

# Log-odds that a gap is worth filling: at the least; for each box size that the object may have
# strayed in it; if other objects cover it; for each factor of e in the detections on its shorter
# side; and if the object was crossing the image's edge.
_BASE, _STRAYED, _HIDDEN, _SIDE, _CROSSING = 0.1, -1.5, 1.4, 0.45, -1.3


def parted(scene: Scene, tracks: Ints) -> Ints:
    """Each detection's track, or -1 as before. Frames that nobody examined are no gap."""
    rows = np.argsort(tracks, kind="stable")
    rows = rows[tracks[rows] >= 0]
    owners, frames = tracks[rows], scene.clip.frames[rows]
    starts = np.diff(owners, prepend=-1) != 0
    places = np.searchsorted(scene.clip.looked, frames)
    resumes = np.flatnonzero(~starts & (np.diff(places, prepend=0) > 1))
    before, after = rows[resumes - 1], rows[resumes]
    first, stop = (np.searchsorted(owners, owners[resumes], side) for side in ("left", "right"))
    odds = (
        _BASE
        + _STRAYED * scene.motion.drift[0] * (frames[resumes] - frames[resumes - 1]) ** 1.5
        + _HIDDEN * _hidden(scene, before, after)
        + _SIDE * np.log(np.minimum(resumes - first, stop - resumes))
        + _CROSSING * (scene.crossing[before] | scene.crossing[after])
    )
    starts[resumes[odds < 0]] = True
    tracks = tracks.copy()
    tracks[rows] = np.cumsum(starts) - 1
    return tracks


def _hidden(scene: Scene, before: Ints, after: Ints) -> Floats:
    """How much of a box that goes straight from one detection to the other lies behind others."""
    clip, looked = scene.clip, scene.clip.looked
    start, stop = (np.searchsorted(looked, clip.frames[end]) for end in (before, after))
    gaps, places = ranges(start + 1, stop)
    share = ((places - start[gaps]) / (stop - start)[gaps])[:, None]
    boxes = clip.boxes[before[gaps]] * (1 - share) + clip.boxes[after[gaps]] * share
    firm, covered = np.flatnonzero(scene.strengths > 0), np.zeros(len(gaps))
    for own, other in pairs_in_frame(looked[places], clip.frames[firm]):
        pair = boxes[own], clip.boxes[firm[other]]
        shared = np.minimum(*pair)[:, 2:] - np.maximum(*pair)[:, :2]
        np.maximum.at(covered, own, shared.clip(0).prod(axis=1))
    covered /= (boxes[:, 2:] - boxes[:, :2]).prod(axis=1).clip(1)
    return np.asarray(np.bincount(gaps, covered, len(start)) / (stop - start - 1))
