"""Put a detector's scores on one scale with no human labels, and judge whole tracks by them."""

import numpy as np

from labelwright.core.arrays import Bools, Floats, Ints
from labelwright.methods.tracking.clips import Clip, Verdicts

# Detectors are cut off somewhat below where they turn reliable. From that cut to the scores of
# lasting tracks the log-odds rise by `_RISE`, and are even at the first share of the way; or at the
# second, below the cut, where the lowest scores last as well as any.
_RISE, _EVEN, _EVEN_IF_CLEAN = 6.0, 0.3, -0.2
_CLEAR_SHORTFALL = 0.1
# For a detector whose probabilities pass 0.5: even odds lie between these, wherever it was cut.
_EVEN_BETWEEN = np.array([0.3, 0.82])
_SUREST, _UNSCORED = 3.0, 1.5
_KNOWN_SLOPE = 1.5
# In log-odds: how far above even real objects may still fail to last, and the most that is taken.
_BRIEF_OBJECTS, _MOST_CLUTTER = 0.5, 1.5
# Log-odds for each factor of e in the seconds seen, and in the share of its frames seen.
_DURATION, _DENSITY = 0.4, 1.5
# A flicker is seen for less time than this, and in fewer frames than this.
_FLICKER_SECONDS, _FLICKER_FRAMES = 0.3, 4
_LIKELIEST_FLICKER = -1.0


def strengths(
    scores: Floats, tracks: Ints, threshold: float | None = None, lasting: int = 5
) -> Floats:
    """Each detection's log-odds of being an object, going by its score alone. (N,) -> (N,).

    `tracks` is any first linking, in which a track of `lasting` detections is probably an object.
    `threshold`, where it is known, is the score that has even odds.
    """
    if not len(scores) or (threshold is None and scores.min() == scores.max()):
        return np.full(len(scores), _UNSCORED)
    is_probability = scores.min() >= 0 and scores.max() <= 1
    values = _logit(scores) if is_probability else scores.astype(np.float64)
    if threshold is None:
        even, slope = _scale(values, np.bincount(tracks)[tracks] >= lasting, bool(is_probability))
    else:
        even = float(_logit(np.array(threshold))) if is_probability else threshold
        slope = _KNOWN_SLOPE
    return np.clip(slope * (values - even), -_SUREST, _SUREST)


def less_clutter(odds: Floats, lasts: Bools) -> Floats:
    """The log-odds, lowered where high scores seldom last, as when objects are rare.

    Takes each detection's `strengths`, and whether it is in a lasting track.
    """
    order = np.argsort(odds, kind="stable")
    if not (best := lasts[order[-(len(odds) // 10 + 1) :]]).any():
        return odds
    # Above this one, detections last at least half as often as the best do.
    turn = np.cumsum(lasts[order] - best.mean() / 2).argmin()
    if turn < len(odds) / 2:
        return odds
    return np.asarray(odds - np.clip(odds[order[turn]] - _BRIEF_OBJECTS, 0, _MOST_CLUTTER))


def _scale(values: Floats, lasts: Bools, is_probability: bool) -> tuple[float, float]:
    """The value that has even odds, and the log-odds that each unit adds."""
    low, weakest, middle = np.quantile(values, [0.01, 0.1, 0.5])
    high = np.quantile(values[lasts] if lasts.any() else values, 0.9)
    if high <= low:
        low, high = values.min(), values.max()
    share, usual = _EVEN, lasts[values >= middle].mean()
    if usual:
        shortfall = 1 - lasts[values <= weakest].mean() / usual
        share = float(np.interp(shortfall, [0, _CLEAR_SHORTFALL], [_EVEN_IF_CLEAN, _EVEN]))
    even, slope = low + share * (high - low), _RISE / max(high - low, 1e-9)
    if is_probability and high > 0:
        # Where nothing lasts, as in a clip of one frame, there is no reason to doubt the detector.
        even = even if lasts.any() else min(even, 0)
        return float(np.clip(even, *_logit(_EVEN_BETWEEN))), float(np.clip(slope, 1, 2))
    return float(even), float(slope)


def _logit(shares: Floats) -> Floats:
    clipped = np.clip(shares.astype(np.float64), 1e-3, 1 - 1e-3)
    return np.log(clipped / (1 - clipped))


def chances(log_odds: Floats) -> Floats:
    """The probabilities for these log-odds."""
    return np.asarray(1 / (1 + np.exp(-log_odds)))


def judge(tracks: Ints, frames: Ints, strengths: Floats, clip: Clip) -> Verdicts:
    """The verdict on each track, from its detections' frames and log-odds.

    Tracks count from 0 with no gaps, and -1 is none.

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
