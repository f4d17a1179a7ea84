"""Join the pieces of text that were read into a page's lines, so that a pattern can span them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from labelwright.core.arrays import Floats
from labelwright.methods.matching import greedy
from labelwright.methods.pages.page import Page, upright

# Pieces further apart than this many text heights are in different columns.
_WIDEST_GAP = 3.0
# Neighbours share at least this much of the lower one's height, and run the same way.
_SHARED_HEIGHT, _SAME_WAY = 0.5, 0.9


@dataclass(frozen=True)
class Piece:
    """A word or a run of words. It neither starts nor ends with white space."""

    text: str
    boxes: Floats
    """(len(text), 4), NaN for white space."""
    confidences: Floats
    angle: float = 0.0
    outline: Floats | None = None
    """(4, 2) the corners of the line that OCR read it from."""


def assemble(pieces: Sequence[Piece]) -> Page:
    """The page that these pieces make. Lines run from its top, however it was scanned."""
    if not pieces:
        return Page("", np.zeros((0, 4), np.float32), np.zeros(0, np.float32))
    angles = np.array([piece.angle for piece in pieces])
    angle = _usual_angle(angles, np.array([len(piece.text) for piece in pieces]))
    level = [upright(piece.boxes, angle) for piece in pieces]
    boxes = np.array([[*np.nanmin(b[:, :2], axis=0), *np.nanmax(b[:, 2:], axis=0)] for b in level])
    is_sign = np.array(
        [len(p.text) == 1 and not p.text.isalnum() and p.text != "_" for p in pieces]
    )
    follower = _followers(boxes, np.cos(angles - angle) > _SAME_WAY, is_sign)
    firsts = np.setdiff1d(np.arange(len(pieces)), follower)
    text, places, confidences = [], [], []
    for at in firsts[np.lexsort((boxes[firsts, 0], boxes[firsts, 1]))]:
        while at >= 0:
            piece, at = pieces[at], follower[at]
            text.append(piece.text + (" " if at >= 0 else "\n"))
            places += [piece.boxes, np.full((1, 4), np.nan)]
            confidences += [piece.confidences, np.ones(1)]
    arrays = (np.concatenate(parts).astype(np.float32) for parts in (places, confidences))
    return Page("".join(text), next(arrays), next(arrays), angle)


def _usual_angle(angles: Floats, lengths: np.ndarray) -> float:
    """The mean direction of the text that runs the commonest of the four ways."""
    quarters = np.round(angles / (np.pi / 2)).astype(int) % 4
    usual = quarters == np.bincount(quarters, lengths).argmax()
    return float(np.angle((lengths**2 * np.exp(1j * angles))[usual].sum()))


def _followers(boxes: Floats, is_level: np.ndarray, is_sign: np.ndarray) -> np.ndarray:
    """For each piece, the next on its line, or -1. The closest pairs are joined first."""
    x1, y1, x2, y2 = boxes.T
    heights, pairs = y2 - y1, []
    for at in np.flatnonzero(is_level):
        gap, taller = x1 - x2[at], np.maximum(heights, heights[at])
        shared = np.minimum(y2, y2[at]) - np.maximum(y1, y1[at])
        # A lone dash or comma shares little of its line, and would be stepped over.
        shared = np.where((is_sign | is_sign[at]) & (shared >= 0), taller, shared)
        fits = is_level & (x1 > x1[at]) & (gap > -taller) & (gap < _WIDEST_GAP * taller)
        fits &= shared >= _SHARED_HEIGHT * np.minimum(heights, heights[at])
        pairs += [(gap[other] - shared[other], at, other) for other in np.flatnonzero(fits)]
    ours, theirs = np.array([pair[1:] for pair in sorted(pairs)], int).reshape(-1, 2).T
    follower, taken = np.full(len(boxes), -1), greedy(ours, theirs)
    follower[ours[taken]] = theirs[taken]
    return follower
