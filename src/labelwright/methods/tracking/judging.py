"""Decide on each track as one object: whether it is there, and of which class."""

import numpy as np

from labelwright.core.arrays import Floats, Ints
from labelwright.methods.tracking.clips import Clip, Verdicts

# Log-odds for each factor of e in the seconds seen, and in the share of its frames seen.
_DURATION, _DENSITY = 0.4, 1.5
# A flicker is seen for less time than this, and in fewer frames than this.
_FLICKER_SECONDS, _FLICKER_FRAMES = 0.3, 4
_LIKELIEST_FLICKER = -1.0


def chances(log_odds: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(-log_odds)))


def judge(tracks: Ints, frames: Ints, strengths: Floats, clip: Clip) -> Verdicts:
    """From each detection's track (counted from 0 with no gaps, or -1), frame and log-odds.

    Only examined frames count against a track, and a clip too short to tell has no flickers.
    """
    looked, member = clip.looked, tracks >= 0
    tracks, at = tracks[member], np.searchsorted(looked, frames[member])
    hits = np.bincount(tracks)
    first, last = np.full(len(hits), len(looked)), np.zeros(len(hits), int)
    np.minimum.at(first, tracks, at)
    np.maximum.at(last, tracks, at)
    a_second = np.clip(clip.rate / clip.step, 1, max(len(looked), 1))
    odds = (
        np.bincount(tracks, strengths[member]) / hits
        + _DURATION * np.log(hits / a_second)
        + _DENSITY * np.log(hits / (last - first + 1))
    )
    enough = min(round(_FLICKER_SECONDS * clip.rate / clip.step), _FLICKER_FRAMES, len(looked) / 2)
    flicker = hits < enough
    return Verdicts(chances(np.where(flicker, np.minimum(odds, _LIKELIEST_FLICKER), odds)), flicker)


def vote(tracks: Ints, classes: Ints, strengths: Floats) -> Floats:
    """Each track's share for each class, with likelier detections counting for more. -> (T, K)."""
    member = tracks >= 0
    votes = np.zeros((tracks.max(initial=-1) + 1, classes.max(initial=0) + 1))
    np.add.at(votes, (tracks[member], classes[member]), chances(strengths[member]))
    return np.asarray(votes / np.maximum(votes.sum(axis=1, keepdims=True), 1e-12))
