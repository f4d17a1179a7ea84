"""How objects move in one clip, and where each tracklet is heading at its ends."""

from dataclasses import dataclass

import numpy as np

from labelwright.core.arrays import Floats, Ints

# A filter has forgotten anything further back.
_REMEMBERED = 30
_MAD_TO_STD = 1.4826
# The usual motion counts as this many measurements, which steadies a short clip.
_PRIOR_COUNT = 10


@dataclass(frozen=True)
class Motion:
    """A motion model: standard deviations of D coordinates, in a detection's units. Each (D,)."""

    noise: Floats
    """Of a measurement."""
    drift: Floats
    """Of the change in velocity over one frame."""
    speed: Floats
    """Of a velocity, a frame, of which nothing is known."""


@dataclass(frozen=True)
class Ends:
    """Position and outward velocity at one end of T tracklets, with their covariance. (T, D)."""

    position: Floats
    velocity: Floats
    pp: Floats
    pv: Floats
    vv: Floats
    """`pp`, `pv` and `vv` are in squared units; the means are not scaled."""

    def take(self, rows: Ints) -> "Ends":
        """The ends of these tracklets."""
        return Ends(*(values.take(rows, axis=0) for values in vars(self).values()))

    def after(self, frames: Floats, motion: Motion) -> "Ends":
        """The ends, carried on at constant velocity. `frames` is (T, 1)."""
        walk = motion.drift**2 * frames
        return Ends(
            self.position + self.velocity * frames,
            self.velocity,
            self.pp + frames * (2 * self.pv + frames * (self.vv + walk / 3)),
            self.pv + frames * (self.vv + walk / 2),
            self.vv + walk,
        )


def carried(frames: Ints, flows: Floats, start: Ints, stop: Ints) -> Floats:
    """How far `flows` (N, D) take an object from each row `start` to its row `stop`."""
    elapsed = (frames[stop] - frames[start]).astype(flows.dtype)
    return np.asarray((flows.take(start, 0) + flows.take(stop, 0)) * (elapsed[:, None] / 2))


def ends_of(
    frames: Ints, states: Floats, start: Ints, stop: Ints, motion: Motion, flows: Floats | None
) -> Ends:
    """Kalman-filter every tracklet at once, from its row `start` to its row `stop`, up or down."""
    # Longest first, so that the tracklets that a step concerns are a slice.
    order = np.argsort(
        -np.minimum(np.abs(stop - start), _REMEMBERED).astype(np.int8), kind="stable"
    )
    stop, direction = stop[order], np.sign(stop - start)[order]
    length = np.minimum(np.abs(stop - start[order]), _REMEMBERED)
    position = states.take(stop - direction * length, axis=0)
    zero = np.zeros_like(position)
    ends = Ends(position, zero, zero + motion.noise**2, zero.copy(), zero + motion.speed**2)
    for left in range(int(length.max(initial=0)), 0, -1):
        live = slice(np.count_nonzero(length >= left))
        rows = stop[live] - direction[live] * (left - 1)
        elapsed = np.abs(frames[rows] - frames[rows - direction[live]])
        before = Ends(*(values[live] for values in vars(ends).values()))
        guess = before.after(elapsed[:, None].astype(states.dtype), motion)
        if flows is not None:
            guess.position[:] += carried(frames, flows, rows - direction[live], rows)
        spread = guess.pp + motion.noise**2
        surprise = (states.take(rows, axis=0) - guess.position) / spread
        ends.position[live] = guess.position + guess.pp * surprise
        ends.velocity[live] = guess.velocity + guess.pv * surprise
        ends.pp[live] = guess.pp * (1 - guess.pp / spread)
        ends.pv[live] = guess.pv * (1 - guess.pp / spread)
        ends.vv[live] = guess.vv - guess.pv**2 / spread
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    return ends.take(places)


def measure(
    tracks: Ints, frames: Ints, states: Floats, units: Floats, usual: Motion, lag: int
) -> Motion:
    """A clip's motion model, from tracks sorted by track and frame.

    Over one step, a bend is noise; over `lag` steps, it is drift.
    """

    def bends(step: int) -> tuple[Floats, Floats, Floats]:
        middle = np.flatnonzero(tracks[2 * step :] == tracks[: -2 * step or None]) + step
        middle = middle[:: len(middle) // 50_000 + 1]
        before, after = (
            np.abs(frames[middle + s] - frames[middle])[:, None] for s in (-step, step)
        )
        velocity = (states[middle + step] - states[middle - step]) / (before + after)
        bend = states[middle - step] + velocity * before - states[middle]
        return bend / units[middle], velocity / units[middle], (before + after) / 2

    def spread(values: Floats, prior: Floats) -> Floats:
        if not len(values):
            return prior
        found = _MAD_TO_STD * np.median(np.abs(values), axis=0)
        trust = len(values) / (len(values) + _PRIOR_COUNT)
        return np.asarray(np.sqrt(trust * found**2 + (1 - trust) * prior**2))

    noise = spread(bends(1)[0] / 1.5**0.5, usual.noise)
    bend, velocity, elapsed = bends(lag)
    if not len(bend):
        return Motion(noise, usual.drift, usual.speed)
    cubed = np.median(elapsed) ** 3 / 6
    excess = spread(bend, np.sqrt(1.5 * noise**2 + cubed * usual.drift**2)) ** 2 - 1.5 * noise**2
    return Motion(noise, np.sqrt(excess.clip(0) / cubed), spread(velocity, usual.speed))
