"""Align small grey images of which one may be a crop of the other, many pairs at a time.

A placement says where the second image lies in the first. Both span -1 to 1 on each axis, and
the second's point `u` is the first's `scale * u + shift`. It is (2, 2): y then x, scale then shift.
"""

import numpy as np

from labelwright.core.arrays import Bools, Floats

_LARGEST_STEP = 0.15
# The least and the greatest scale and shift.
_BOUNDS = np.array([[0.5, -0.5], [1.6, 0.5]], np.float32)


def centres(count: int) -> Floats:
    """The centres of this many pixels along an axis."""
    return ((np.arange(count) * 2 + 1) / count - 1).astype(np.float32)


def sampler(points: Floats, side: int, blur: Floats | float) -> Floats:
    """Weights that read an axis of `side` pixels at `points`, through a Gaussian of width `blur`.

    (..., P) -> (..., P, side).
    """
    distance = (points.clip(-1, 1)[..., None] - centres(side)) / np.float32(blur)
    # Without a floor, the tails would be subnormal numbers, which are very slow to multiply.
    weights = np.exp(np.maximum(-0.5 * distance * distance, -30))
    return weights / (weights @ np.ones(side, np.float32))[..., None]


def resampled(images: Floats, placements: Floats, side: int, blur: float) -> tuple[Floats, Bools]:
    """The placed part of each image at `side` x `side`, and which of those points it holds.

    `blur` is in the new pixels. (N, H, W) -> (N, side, side).
    """
    scales = placements[..., :1]
    points = scales * centres(side) + placements[..., 1:]
    widths = scales[..., None] * np.float32(2 * blur / side)
    down = sampler(points[:, 0], images.shape[-2], widths[:, 0])
    across = sampler(points[:, 1], images.shape[-1], widths[:, 1])
    # Near either image's edge, the blur reads pixels that only one of them has.
    inside = np.maximum(np.abs(points), np.abs(centres(side))) < 1 - 2.5 * blur / side
    return down @ images @ across.mT, inside[:, 0, :, None] & inside[:, 1, None, :]


def whole(count: int) -> Floats:
    """This many placements of an image on all of another."""
    return np.tile(np.array([1, 0], np.float32), (count, 2, 1))


def aligned(
    first: Floats, second: Floats, placements: Floats, side: int, blur: float, steps: int
) -> tuple[Floats, Floats]:
    """Better placements, by Gauss-Newton steps, and the share of variance that each leaves over.

    The images may differ by a curve of brightness. `first` and `second` are (N, H, W).
    """
    count, at = len(first), centres(side)
    target = resampled(second, whole(1), side, blur)[0]
    target -= target.mean(axis=(1, 2), keepdims=True)
    target /= target.std(axis=(1, 2), keepdims=True) + np.float32(1e-3)
    down, across = np.gradient(target, np.float32(2 / side), axis=(1, 2))
    tones = target, target * target, np.ones_like(target)
    terms = np.stack([down * at[:, None], down, across * at, across, *tones], 1)
    terms = terms.reshape(count, 7, -1)
    ridge, placements = np.eye(7, dtype=np.float32) * 1e-2, placements.copy()
    for _ in range(steps):
        seen, inside = resampled(first, placements, side, blur)
        weights = inside.reshape(count, 1, -1).astype(np.float32)
        seen, weighted = seen.reshape(count, -1, 1), terms * weights
        seen -= (weights @ seen) / (weights.sum(axis=2, keepdims=True) + np.float32(1e-3))
        moments = weighted @ seen
        fit = np.linalg.solve(weighted @ terms.mT + ridge, moments)
        step = (fit[:, :4, 0] / fit[:, 4].clip(1e-3)).clip(-_LARGEST_STEP, _LARGEST_STEP)
        placements -= step.reshape(count, 2, 2) * placements[..., :1]
        placements = placements.clip(*_BOUNDS)
    variance = (weights @ (seen * seen))[:, 0, 0]
    return placements, 1 - (fit * moments).sum(axis=(1, 2)) / (variance + 1e-3)


def nudged(image: Floats, target: Floats) -> Floats:
    """The image, shifted by a fraction of a pixel and softened or sharpened to fit `target`."""
    down, across = np.gradient((image + target) / 2)
    rows, columns = centres(image.shape[0])[:, None], centres(image.shape[1])
    bends = np.gradient(down, axis=0), np.gradient(across, axis=1)
    terms = np.stack([down, down * rows, across, across * columns, *bends]).reshape(6, -1)
    fit = np.linalg.solve(terms @ terms.T + np.eye(6), terms @ (target - image).ravel())
    return image + (fit.astype(np.float32) @ terms).reshape(image.shape)
