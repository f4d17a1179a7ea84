"""The camera's motion and shake, read from how all of a frame's boxes move together."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from labelwright.core.arrays import Bools, Floats, Ints
from labelwright.methods.tracking.linking import chains
from labelwright.methods.tracking.runs import pairs_in_frame

_FRAMES_AT_ONCE, _ROUNDS, _FOLDS, _FEWEST_PAIRS = 1_000, 4, 4, 10
# In box sizes and log sides: how far a box lies from where it was expected a frame later, while
# its partner is sought; how many of those is too far; and the error of a well-placed pair.
_APART, _FARTHEST = np.array([0.4, 0.2, 0.2, 0.15], np.float32), 6.3
_ERROR = np.array([0.05, 0.05, 0.08, 0.08])
# In seconds: for how long the shared motion may stay the same. Cross-validation chooses.
_WINDOWS = (0.1, 0.3, 1.0)
# In nats a pair. It is refined if it explains the first of other objects' moves, and used if it
# explains the second of those, or the third of their swerves. People who walk one way do neither.
_PROMISING, _WORTHWHILE, _STEADIER = 0.03, 0.5, 0.12
# The terms are pan in x and y, slide in x and y, and approach. This many boxes say that each is 0.
_RIDGE = np.diag([0.2, 0.2, 0.3, 0.3, 0.1])
# In box sizes from the middle, where a unit of approach moves a box as far as a unit of pan.
_OFF_CENTRE = 5


@dataclass(frozen=True)
class Shared:
    """The motion that a clip's boxes share."""

    pan: Floats
    """How far the image has moved by each examined frame, in pixels. (F, 2)."""
    flows: Floats | None
    """What else each box's state gains from one of those to the next, if any does. (N, 4)."""
    stride: float
    """How far a box usually goes by itself meanwhile, in box sizes."""


@dataclass(frozen=True)
class _Pairs:
    """P boxes, each with its likeliest partner on the next of `count` frames."""

    places: Ints
    objects: Ints
    moved: Floats
    """In units. (P, 4)."""
    terms: Floats
    count: int

    def left(self, amounts: Floats) -> Floats:
        return self.moved - _moves(self.terms, amounts[self.places])

    def swerves(self, moves: Floats) -> Floats:
        """Without each object's mean move."""
        sums = np.column_stack([np.bincount(self.objects, along) for along in moves.T])
        return np.asarray(
            moves - sums[self.objects] / np.bincount(self.objects)[self.objects, None]
        )

    def equations(self, amounts: Floats) -> Floats:
        """Normal equations by fold and frame, in which pairs that misfit count for little."""
        errors = self.left(amounts)
        spread = np.hypot(1.4826 * np.median(np.abs(errors), axis=0), _ERROR)
        misfit = ((errors / spread) ** 2).mean(axis=1, keepdims=True)
        weighted = self.terms * ((spread[0] / spread) ** 2 / (1 + misfit / 2))[..., None]
        sums = np.zeros((_FOLDS, self.count, len(_RIDGE), len(_RIDGE) + 1))
        products = weighted.swapaxes(1, 2) @ np.dstack([self.terms, self.moved])
        np.add.at(sums, (self.objects % _FOLDS, self.places), products)
        return sums


def shared_motion(
    places: Ints, states: Floats, units: Floats, likely: Bools, count: int, pace: float
) -> Shared:
    """Estimate the motion that the boxes share.

    `places` ascend, and say which of `count` examined frames, `pace` a second, a box is on.

    `states` and `units` are a `Scene`'s. Only the `likely` boxes are measured.
    """
    steps, flows, strides = np.zeros((count + 1, 2)), None, []
    edges = np.linspace(0, count, count // _FRAMES_AT_ONCE + 2).astype(int)
    for first, stop in pairwise(edges):
        rows = slice(*np.searchsorted(places, [first, stop + 1]))
        at, used = places[rows] - first, likely[rows]
        if used.sum() < _FEWEST_PAIRS:
            continue
        terms = _terms(states[rows], units[rows], used)
        boxes = (at[used], states[rows][used], units[rows][used], terms[used])
        amounts, own = _fitted(*boxes, stop + 1 - first, pace)
        strides.append(own)
        if amounts is not None:
            steps[first + 1 : stop + 1] = amounts[:-1, :2] * terms[0, 0, 0]
            amounts[1:] = (amounts[1:] + amounts[:-1]) / 2
            flows = np.zeros_like(states) if flows is None else flows
            flows[rows] = _moves(terms[..., 2:], amounts[at, 2:])
    gone = np.concatenate([np.zeros(0), *strides])
    stride = float(np.median(gone)) if len(gone) >= _FEWEST_PAIRS else 0.0
    return Shared(np.cumsum(steps[:count], axis=0), flows, stride)


def _terms(states: Floats, units: Floats, likely: Bools) -> Floats:
    """What a unit of each term does to each box's state. -> (N, 4, 5)."""
    usual, size = np.median(states[likely], axis=0), np.median(units[likely, 0])
    nearness = np.exp(states[:, 3:] - usual[3])
    terms = np.zeros((len(states), 4, len(_RIDGE)), np.float32)
    terms[:, [0, 1], [0, 1]] = size
    terms[:, [0, 1], [2, 3]] = size * nearness
    terms[:, :2, 4] = (states[:, :2] - usual[:2]) * nearness / _OFF_CENTRE
    terms[:, 2:, 4] = nearness / _OFF_CENTRE
    return terms


def _moves(terms: Floats, amounts: Floats) -> Floats:
    return np.asarray(np.einsum("ndk,nk->nd", terms, amounts))


def _fitted(
    places: Ints, states: Floats, units: Floats, terms: Floats, count: int, pace: float
) -> tuple[Floats | None, Floats]:
    """The amount of each term after each frame (count, 5), or None; and each pair's own stride.

    Far boxes move little, so they are paired rightly at first, and show where to seek the near.
    """
    amounts: Floats = np.zeros((count, len(_RIDGE)))
    for _ in range(_ROUNDS):
        ahead = states + _moves(terms, amounts[places]) / 2
        behind = states - _moves(terms, amounts[places - 1]) / 2
        a, b = _neighbours(places, ahead, behind, units)
        unit, objects = units[a] + units[b], chains(a, b, len(places))[a]
        moved, by = 2 * (states[b] - states[a]) / unit, (terms[a] + terms[b]) / unit[..., None]
        pairs, strides = _Pairs(places[a], objects, moved, by, count), np.hypot(*moved[:, :2].T)
        if len(a) < _FEWEST_PAIRS:
            return None, strides
        sums, fold = pairs.equations(amounts), objects % _FOLDS
        # An object's own pairs are never asked to foretell it.
        others = (_solved(sums.sum(axis=0) - sums, seconds * pace) for seconds in _WINDOWS)
        errors = [moved - _moves(by, one[fold, pairs.places]) for one in others]
        gains = [_loss(moved) - _loss(error) for error in errors]
        if max(gains) < _PROMISING:
            return None, strides
        amounts = _solved(sums.sum(axis=0), _WINDOWS[np.argmax(gains)] * pace)
    swerving, *steadied = (_loss(pairs.swerves(moves)) for moves in (moved, *errors))
    if max(gains) < _WORTHWHILE and swerving - min(steadied) < _STEADIER:
        return None, strides
    return amounts, np.hypot(*pairs.left(amounts)[:, :2].T)


def _solved(sums: Floats, window: float) -> Floats:
    """Each frame's normal equations (..., F, 5, 6), pooled with those within `window` frames."""
    from scipy.ndimage import gaussian_filter1d

    width = max(window, 0.3)
    pooled = gaussian_filter1d(sums, width, axis=-3, mode="constant") * max(2.5 * width, 1)
    return np.asarray(np.linalg.solve(pooled[..., :-1] + _RIDGE, pooled[..., -1:])[..., 0])


def _loss(errors: Floats) -> float:
    return float(np.log1p((errors / _ERROR) ** 2).sum(axis=1).mean() / 2)


def _neighbours(places: Ints, ahead: Floats, behind: Floats, units: Floats) -> tuple[Ints, Ints]:
    """The boxes of neighbouring frames that are each other's nearest."""
    found = []
    for a, b in pairs_in_frame(places + 1, places):
        across = np.abs(behind[:, 0][b] - ahead[:, 0][a]) / (units[:, 0][a] + units[:, 0][b])
        a, b = (side[2 * across < _FARTHEST * _APART[0]] for side in (a, b))
        apart = np.linalg.norm(2 * (behind[b] - ahead[a]) / (units[a] + units[b]) / _APART, axis=1)
        found.append([values[apart < _FARTHEST] for values in (a, b, apart)])
    a, b, apart = map(np.concatenate, zip(*found, strict=True))
    order = np.argsort(apart, kind="stable")
    forwards, backwards = (np.unique(side[order], return_index=True)[1] for side in (a, b))
    mutual = np.intersect1d(forwards, backwards)
    return a[order[mutual]], b[order[mutual]]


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
