"""Offline tracking in 3D: turn one drive's detections into tracks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from labelwright.core.arrays import Bools, Floats, Ints
from labelwright.core.boxes import box_sizes
from labelwright.methods.lidar import camera, refinement
from labelwright.methods.lidar.camera import hidden_share
from labelwright.methods.lidar.geometry import LENGTH, X, Y, Z, paired_iou3d
from labelwright.methods.lidar.poses import moved
from labelwright.methods.lidar.trust import DETECTIONS_A_BIN, Experience, steadiness, trust_by_score
from labelwright.methods.tracking.clips import Clip, Tracks, Verdicts
from labelwright.methods.tracking.linking import link
from labelwright.methods.tracking.motion import Motion
from labelwright.methods.tracking.paths import lay_out
from labelwright.methods.tracking.runs import bounds, pairs_in_frame
from labelwright.methods.tracking.scores import chances, strengths, vote

# In trust, where 1 is the detector at its best. An object reaches _SURE for _BRIEFEST seconds.
_SURE, _FAINT, _BRIEFEST = 0.87, 0.5, 0.3
_SLOPE = 10.0
"""Log-odds for a unit of trust."""
_LOOSE_END = 0.45
"""The highest score of a track's faint end: perhaps the object, but no box to learn from."""
_LEAST_WEIGHT = 0.05
_HIDDEN = 0.95
# A box is in view with this share of it in the image, or this many pixels across.
_IN_VIEW, _WIDE_ENOUGH = 0.25, 20
_ENOUGH_POINTS = 5
# Seconds between examined frames.
_SPARSEST, _SPARSEST_WITH_POSES = 0.25, 0.5
_SAME_OBJECT_IOU = 0.2
_LONGEST_GAP = 0.6
"""Seconds."""
# For x, z, y and the log of the length; in metres and seconds.
_NOISE = np.array([0.15, 0.15, 0.1, 0.15])
_DRIFT = np.array([3.0, 3.0, 1.0, 0.03])
_SPEED = np.array([8.0, 12.0, 1.0, 0.01])
_WEAKEST_PAYS = 3.0


@dataclass(frozen=True)
class Drive:
    """What is known of a drive besides its detections."""

    projection: Floats
    """From the rectified camera frame to pixels: KITTI's P2. (3, 4)."""
    poses: Floats | None = None
    """By frame number. (F, 4, 4)."""
    sweeps: refinement.Sweeps = ()
    others: Sequence[Experience] = ()
    """Of the same detector on other drives. Where a class is absent, its best clutter would
    otherwise pass for the detector at its best."""


def can_link(clip: Clip, *, with_poses: bool) -> bool:
    """Whether the examined frames are close enough in time to link detections across them.

    Between frames further apart, a parked car moves to where its neighbour was.
    """
    return clip.step / clip.rate <= (_SPARSEST_WITH_POSES if with_poses else _SPARSEST)


def experience(clip: Clip) -> Experience:
    """What a drive whose frames can be linked shows of its detector's scores."""
    boxes = np.asarray(clip.box3d, np.float64)
    own = strongest_of_each(clip.frames, boxes, clip.scores) == np.arange(len(boxes))
    linked = np.full(len(boxes), -1)
    linked[own] = associate(clip.frames[own], boxes[own], clip.scores[own], clip.rate, clip.step)
    return _experience(clip, linked, boxes)


def track(clip: Clip, drive: Drive) -> Tracks:
    """Link a drive's detections into tracks, and refine those. `clip` must have `box3d`.

    Image boxes are projections, and NaN for a box wholly out of view.
    """
    if clip.box3d is None or not len(clip.frames):
        raise ValueError("Tracking in 3D needs detections that have 3D boxes.")
    local = clip.box3d.astype(np.float64)
    world = local if drive.poses is None else moved(local, drive.poses[clip.frames])
    winners = strongest_of_each(clip.frames, local, clip.scores)
    chosen, linked = winners == np.arange(len(local)), np.full(len(local), -1)
    if can_link(clip, with_poses=drive.poses is not None):
        linked[chosen] = associate(
            clip.frames[chosen], world[chosen], clip.scores[chosen], clip.rate, clip.step
        )
        trust = _trust(clip, linked, [_experience(clip, linked, world), *drive.others])
    else:
        linked[chosen] = np.arange(chosen.sum())
        trust = _guessed_trust(clip, linked[winners])
    odds = _SLOPE * (trust - _SURE)
    if clip.threshold is not None:
        odds = strengths(clip.scores, linked[winners], clip.threshold)
    few = int(np.clip(round(_BRIEFEST * clip.rate / clip.step), 1, clip.examined.sum()))
    scores = chances(_mean_of_best(linked, odds, few))

    tracks, frames, detections = lay_out(linked, clip.frames, clip.timeline)
    found = detections >= 0
    weights = np.where(found, np.maximum(trust[detections] ** 2, _LEAST_WEIGHT), 0)
    eyes = None if drive.poses is None else drive.poses[frames, ::2, 3]
    boxes = refinement.refine(tracks, frames, world[detections], weights, clip.rate, eyes)
    if drive.poses is not None:
        boxes = moved(boxes, np.linalg.inv(drive.poses)[frames])

    firm = found & ((trust >= _FAINT) | (odds >= 0))[detections]
    kept = (scores >= 0.5)[tracks] & _between(tracks, firm)
    counts = np.full(len(boxes), -1)
    boxes[kept], counts[kept] = refinement.fit(
        tracks[kept], frames[kept], boxes[kept], drive.sweeps
    )
    boxes2d, visible = _seen_by_camera(clip, drive, frames, boxes, kept)
    observed = visible & np.where(found, counts != 0, counts >= _ENOUGH_POINTS)

    # A kept track's faint ends become tracks of their own, and only kept tracks are filled.
    rows = np.flatnonzero(kept | found)
    pieces = np.cumsum(np.diff(2 * tracks[rows] + kept[rows], prepend=-1) != 0) - 1
    heads = rows[bounds(pieces)[0]]
    whole = tracks[heads]
    return Tracks(
        tracks=pieces,
        frames=frames[rows],
        boxes=boxes2d[rows].astype(np.float32),
        detections=detections[rows],
        observed=observed[rows],
        shares=vote(linked[winners], clip.classes, odds)[whole],
        verdicts=Verdicts(
            scores=np.where(kept[heads], scores[whole], np.minimum(scores[whole], _LOOSE_END)),
            flicker=(np.bincount(tracks, found) < few)[whole],
        ),
        box3d=boxes[rows].astype(np.float32),
    )


def _seen_by_camera(
    clip: Clip, drive: Drive, frames: Ints, boxes: Floats, kept: Bools
) -> tuple[Floats, Bools]:
    """The image boxes, and whether each is in view and clear of the kept boxes before it."""
    whole, hidden = camera.project(boxes, drive.projection), np.zeros(len(boxes), bool)
    hidden[kept] = hidden_share(frames[kept], boxes[kept], whole[kept]) >= _HIDDEN
    boxes2d, share = camera.in_image(whole, *(clip.size or _size(clip, drive)))
    across = box_sizes(boxes2d).min(axis=1)
    boxes2d[share == 0] = np.nan
    return boxes2d, ((share >= _IN_VIEW) | (across >= _WIDE_ENOUGH)) & ~hidden


def _experience(clip: Clip, linked: Ints, boxes: Floats) -> Experience:
    examined = clip.timeline[clip.examined]
    looks, chosen = np.searchsorted(examined, clip.frames), linked >= 0
    steady = np.full(len(linked), np.nan)
    steady[chosen] = steadiness(linked[chosen], looks[chosen], boxes[chosen])
    steady[(looks == 0) | (looks == len(examined) - 1)] = np.nan
    return Experience(clip.classes, clip.scores, steady)


def _trust(clip: Clip, linked: Ints, drives: Sequence[Experience]) -> Floats:
    """From 0 to 1, learnt a class at a time. The first of `drives` is the clip's own.

    A drive goes by itself, as scenes differ, unless all together trust too few of its detections.
    """
    classes, scores, steady = map(np.concatenate, zip(*drives, strict=True))
    trust = _guessed_trust(clip, linked.clip(0))
    for kind in np.unique(clip.classes):
        own, alike = clip.classes == kind, classes == kind
        pooled = trust_by_score(clip.scores[own], scores[alike], steady[alike])
        if pooled is not None:
            alone = trust_by_score(clip.scores[own], clip.scores[own], drives[0].steady[own])
            is_present = (pooled >= _SURE).sum() >= DETECTIONS_A_BIN
            trust[own] = alone if is_present and alone is not None else pooled
    return trust


def _guessed_trust(clip: Clip, tracks: Ints) -> Floats:
    """With too little to learn from, go by each score's place among the drive's."""
    return np.clip(_SURE + strengths(clip.scores, tracks) / _SLOPE, 0, 1)


def _mean_of_best(tracks: Ints, odds: Floats, count: int) -> Floats:
    """For each track, over its `count` best detections; one that it lacks has no trust at all."""
    order = np.lexsort((-odds, tracks))
    order = order[tracks[order] >= 0]
    first = bounds(tracks[order])[0]
    best = order[np.arange(len(order)) - first[tracks[order]] < count]
    lacking = count - np.bincount(tracks[best])
    return np.asarray(np.bincount(tracks[best], odds[best]) - lacking * _SLOPE * _SURE) / count


def _between(tracks: Ints, marked: Bools) -> Bools:
    """The rows from their track's first marked row to its last."""
    first, last = bounds(tracks)
    up_to = np.cumsum(marked)
    before: Ints = up_to - marked
    return np.asarray((up_to > before[first][tracks]) & (before < up_to[last][tracks]))


def _size(clip: Clip, drive: Drive) -> tuple[float, float]:
    """Without frames: as far as the detections' image boxes reach, or twice the optical centre."""
    centred = 2 * drive.projection[:2, 2]
    reached = np.nan_to_num(clip.boxes[:, 2:]).max(axis=0) + 1
    # Boxes that reach far beyond that were never cut to the image.
    width, height = np.where(reached < 1.25 * centred, np.maximum(reached, centred), centred)
    return width, height


def strongest_of_each(frames: Ints, boxes: Floats, scores: Floats) -> Ints:
    """For each detection, the one that stands for its object on that frame: often itself.

    Detectors that run a class at a time box a cyclist as a pedestrian too.
    """
    found = []
    for a, b in pairs_in_frame(frames, frames):
        near = (a < b) & (np.abs(boxes[a, Z] - boxes[b, Z]) < boxes[a, LENGTH] + boxes[b, LENGTH])
        pairs = np.column_stack([a, b])[near]
        found.append(pairs[paired_iou3d(*boxes[pairs.T]) >= _SAME_OBJECT_IOU])
    pairs = np.concatenate(found)
    pairs = np.where((scores[pairs[:, 0]] >= scores[pairs[:, 1]])[:, None], pairs, pairs[:, ::-1])
    winners = np.arange(len(frames))
    for better, worse in pairs[np.lexsort((pairs[:, 0], -scores[pairs[:, 0]]))].tolist():
        if winners[better] == better and winners[worse] == worse:
            winners[worse] = better
    return winners


def associate(frames: Ints, boxes: Floats, scores: Floats, rate: float, step: int) -> Ints:
    """Each detection's track. `step` is the distance between examined frames."""
    from scipy.stats import rankdata

    states = np.column_stack([boxes[:, [X, Z, Y]], np.log(boxes[:, LENGTH])])
    motion = Motion(_NOISE, _DRIFT / rate**1.5, _SPEED / rate)
    penalties = _WEAKEST_PAYS * (1 - rankdata(scores, "max") / max(len(scores), 1))
    gap = max(round(_LONGEST_GAP * rate), step)
    return link(frames, states, np.ones_like(states), motion, gap, step=step, penalties=penalties)
