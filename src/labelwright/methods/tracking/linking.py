"""Link detections into tracks over a whole clip at once, with no direction in time.

Every detection starts as a tracklet. Each round predicts all tracklets forwards from their tails
and backwards from their heads, and joins the pairs that agree. The sure joins come first, so that
the doubtful ones, at crossings and across gaps, are judged with the velocity on both sides known.
"""

from collections.abc import Iterator

import numpy as np

from labelwright.core.arrays import Bools, Floats, Ints
from labelwright.methods.tracking.motion import Ends, Motion, carried, ends_of
from labelwright.methods.tracking.runs import PAIRS_AT_ONCE, bounds, ranges

_TAILS_AT_ONCE, _JOINS_AT_ONCE = 10_000, 2_000
# Detectors' errors have heavy tails: these are the degrees of freedom of a Student's t.
_TAILS = 4.0
# In nats: the dearest join that is made, the dearest sure one, and its lead over any rival.
_DEAREST, _SURE, _SURE_BY = 13.0, 8.0, 2.0
# In nats: for a change of class, and for each factor of e in a gap's length.
_OTHER_CLASS, _GAP = 2.0, 0.5


def link(
    frames: Ints,
    states: Floats,
    units: Floats,
    motion: Motion,
    longest_gap: int,
    *,
    step: int = 1,
    penalties: Floats | None = None,
    classes: Ints | None = None,
    tracks: Ints | None = None,
    flows: Floats | None = None,
) -> Ints:
    """Each detection's track, numbered in order of first appearance. `frames` ascend.

    `states` and `units` are (N, D). `step` is the distance between examined frames. `penalties`
    (N,), in nats, make weak detections give way where two could carry a track on. `classes`
    make a join across classes dearer. `tracks` are joins already made, with -1 for none.
    `flows` (N, D) are the velocities that the scene lends; `motion` is then what objects add.
    """
    tracks = np.arange(len(frames)) if tracks is None else _by_appearance(tracks)
    states, units = states.astype(np.float32), units.astype(np.float32)
    motion = Motion(*(np.asarray(values, np.float32) for values in vars(motion).values()))
    extra = np.zeros(len(frames), np.float32) if penalties is None else penalties
    for gap, only_sure in _rounds(step, longest_gap) if len(frames) else ():
        order = np.argsort(tracks, kind="stable")
        first, last = bounds(tracks[order])
        tails, heads, costs = _candidates(
            frames[order],
            states.take(order, 0),
            units.take(order, 0),
            first,
            last,
            motion,
            gap,
            step,
            None if flows is None else flows.take(order, 0),
        )
        before, after = order[last[tails]], order[first[heads]]
        dearness = costs + extra[before] + extra[after]
        if classes is not None:
            dearness += _OTHER_CLASS * (classes[before] != classes[after])
        if only_sure:
            chosen = _clear_winners(tails, dearness) & _clear_winners(heads, dearness)
        else:
            chosen = _assigned(tails, heads, dearness, len(first))
        tracks = chains(tails[chosen], heads[chosen], len(first))[tracks]
    return tracks


def _rounds(step: int, longest_gap: int) -> Iterator[tuple[int, bool]]:
    yield from ((step, True), (step, True), (2 * step, True))
    gap = 2 * step
    while gap < longest_gap:
        yield gap, False
        gap *= 2
    yield max(longest_gap, step), False


def _candidates(
    frames: Ints,
    states: Floats,
    units: Floats,
    first: Ints,
    last: Ints,
    motion: Motion,
    gap: int,
    step: int,
    flows: Floats | None,
) -> tuple[Ints, Ints, Floats]:
    """The joins worth making, as tail, head and cost. Tracklets are in order of their heads."""
    begins, found = frames[first], []
    low, high = (np.searchsorted(begins, frames[last] + ahead, "right") for ahead in (0, gap))
    work = np.cumsum(high - low) // PAIRS_AT_ONCE + np.arange(len(low)) // _TAILS_AT_ONCE
    for start, stop in zip(*bounds(work), strict=True):
        part = np.arange(start, stop + 1)
        tails, heads = ranges(low[part], high[part])
        elapsed = (begins[heads] - frames[last[part]][tails]).astype(np.float32)
        forward = ends_of(frames, states, first[part], last[part], motion, flows)
        target = states[:, 0][first[heads]]
        if flows is not None:
            target -= (flows[:, 0][last[part]][tails] + flows[:, 0][first[heads]]) / 2 * elapsed
        near = _within_reach(forward, tails, target, elapsed, motion, units[last[part], 0])
        tails, heads, elapsed = tails[near], heads[near], elapsed[near]
        wanted, place = np.unique(heads, return_inverse=True)
        backward = ends_of(frames, states, last[wanted], first[wanted], motion, flows).take(place)
        unit = (units.take(last[part[tails]], 0) + units.take(first[heads], 0)) / 2
        ahead = forward.take(tails).after(elapsed[:, None], motion)
        if flows is not None:
            ahead.position[:] += carried(frames, flows, last[part[tails]], first[heads])
        costs = _costs(ahead, backward, unit, motion)
        costs += _GAP * np.log(np.maximum(elapsed / step, 1))
        worth = costs < _DEAREST
        found.append((part[tails[worth]], heads[worth], costs[worth]))
    tails, heads, costs = map(np.concatenate, zip(*found, strict=True))
    return tails, heads, costs


def _within_reach(
    ends: Ends, tails: Ints, target: Floats, elapsed: Floats, motion: Motion, units: Floats
) -> Bools:
    """A cheap test on the first coordinate, which spares most pairs the full one."""
    reach = 3 * motion.noise[0] + elapsed * (motion.speed[0] + motion.drift[0] * np.sqrt(elapsed))
    miss = ends.position[:, 0][tails] + ends.velocity[:, 0][tails] * elapsed - target
    return np.asarray(np.abs(miss) < 6 * reach * units[tails])


def _costs(ahead: Ends, behind: Ends, unit: Floats, motion: Motion) -> Floats:
    """How unlikely it is that each pair is one object, in nats above a perfect match."""
    apart = (ahead.position - behind.position) / unit
    turn = (ahead.velocity + behind.velocity) / unit
    pp, pv, vv = ahead.pp + behind.pp, ahead.pv - behind.pv, ahead.vv + behind.vv
    spread = np.maximum(pp - pv**2 / vv, motion.noise**2 / 100)
    misfit = np.log1p((apart - turn * pv / vv) ** 2 / spread / _TAILS)
    misfit += np.log1p(turn**2 / vv / _TAILS)
    vagueness = np.log(spread / motion.noise**2).clip(0) / 2
    return np.asarray(((_TAILS + 1) / 2 * misfit + vagueness).sum(axis=1))


def _clear_winners(owners: Ints, costs: Floats) -> Bools:
    """The joins that beat every other of their owner's by a margin."""
    best = np.full(owners.max(initial=0) + 1, np.inf, costs.dtype)
    np.minimum.at(best, owners, costs)
    close = costs < best[owners] + _SURE_BY
    return np.asarray(close & (np.bincount(owners, close)[owners] == 1) & (costs < _SURE))


def _assigned(tails: Ints, heads: Ints, costs: Floats, count: int) -> Bools:
    """The cheapest set of joins, where a tail that joins nothing pays `_DEAREST`."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components, min_weight_full_bipartite_matching

    chosen, worth = np.zeros(len(tails), bool), np.flatnonzero(costs < _DEAREST)
    rivals = coo_array(
        (np.ones(len(worth)), (tails[worth], count + heads[worth])), (2 * count,) * 2
    )
    # The solver's time is quadratic, so it gets a few separate contests at a time.
    contests = connected_components(rivals, directed=False)[1][tails[worth]]
    batches = (np.cumsum(np.bincount(contests)) // _JOINS_AT_ONCE)[contests]
    order = np.argsort(batches, kind="stable")
    for first, last in zip(*bounds(batches[order]), strict=True):
        joins = worth[order[first : last + 1]]
        rows, columns = (np.unique(ends[joins], return_inverse=True)[1] for ends in (tails, heads))
        alone = np.arange(rows.max() + 1)
        graph = coo_array(
            (
                1 + np.append(costs[joins], np.full(len(alone), _DEAREST)),
                (np.append(rows, alone), np.append(columns, columns.max() + 1 + alone)),
            )
        )
        chosen[joins] = min_weight_full_bipartite_matching(graph.tocsr())[1][rows] == columns
    return chosen


def chains(tails: Ints, heads: Ints, count: int) -> Ints:
    """Each tracklet's new number, once these are joined; the order of heads is kept."""
    root = np.arange(count)
    root[heads] = tails
    while (root != (further := root[root])).any():
        root = further
    return np.asarray(np.cumsum(root == np.arange(count)) - 1)[root]


def _by_appearance(tracks: Ints) -> Ints:
    """Each detection in no track (-1) becomes one of its own."""
    rows = np.arange(len(tracks))
    head = np.full(tracks.max(initial=0) + 1, len(tracks))
    np.minimum.at(head, tracks[tracks >= 0], rows[tracks >= 0])
    heads = np.where(tracks >= 0, head[tracks], rows)
    return np.asarray(np.cumsum(heads == rows) - 1)[heads]
