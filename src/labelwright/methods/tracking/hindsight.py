"""Offline tracking of image boxes: clear detections make the tracks, and the rest support them."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from labelwright.core.arrays import Bools, Floats, Ints
from labelwright.core.boxes import box_sizes, paired_iou
from labelwright.core.boxes import clip as clip_boxes
from labelwright.methods.tracking.clips import Clip, Tracks
from labelwright.methods.tracking.planar import Scene
from labelwright.methods.tracking.runs import pairs_in_frame, ranges, renumbered
from labelwright.methods.tracking.scores import judge, vote

_LONGEST_GAP_SECONDS, _WEAK_GAP_SECONDS = 2.5, 0.3
# A box that overlaps a likelier one this much is often its echo, and loses these log-odds.
_ECHO_IOU, _OTHER_CLASS_ECHO_IOU, _ECHO = 0.4, 0.7, 1.5
# A box this near a hidden object may have swallowed it, and can't say which way either went.
_CROWDED_IOU = 0.15
_SUPPORT_IOU = 0.4
_STRONG, _WEAKEST_END = 0.2, -0.3
# Log-odds that a gap is worth filling: at the least; for each box size that the object may have
# strayed in it; if other objects cover it; for each factor of e in the detections on its shorter
# side; and if the object was crossing the image's edge.
_BASE, _STRAYED, _HIDDEN, _SIDE, _CROSSING = 0.1, -1.5, 1.4, 0.45, -1.3


def track(clip: Clip) -> Tracks:
    """Link a clip's detections into tracks.

    Kept tracks are smoothed and have no gaps; the others are their detections as they came.
    """
    scene = _without_echoes(Scene.of(clip))
    clip, clear = scene.clip, scene.strengths > _STRONG
    if scene.is_dense:  # Key frames are too few to set any aside.
        clear &= ~_crowded(scene, _kept(scene, scene.link(clear, _LONGEST_GAP_SECONDS)))
    tracks = scene.link(clear, _LONGEST_GAP_SECONDS)
    tracks[np.bincount(tracks + 1)[tracks + 1] < 2] = -1
    tracks = scene.link(np.ones_like(clear), _WEAK_GAP_SECONDS, _supported(scene, tracks))
    tracks = renumbered(_trimmed(scene, parted(scene, _trimmed(scene, tracks))))

    verdicts = judge(tracks, clip.frames, scene.strengths, clip)
    kept = np.append(verdicts.keep, False)[tracks]
    path, loose = scene.path(np.where(kept, tracks, -1)), np.flatnonzero(~kept & (tracks >= 0))
    owners, rows = np.append(path.tracks, tracks[loose]), np.append(path.detections, loose)
    width, height = clip.size or (np.inf, np.inf)
    boxes = np.vstack([clip_boxes(path.boxes, width, height), clip.boxes[loose]])
    order = np.argsort(owners, kind="stable")
    return Tracks(
        tracks=owners[order],
        frames=np.append(path.frames, clip.frames[loose])[order],
        boxes=boxes[order],
        detections=rows[order],
        observed=rows[order] >= 0,
        shares=vote(tracks, clip.classes, scene.strengths),
        verdicts=verdicts,
    )


def _overlapping(
    frames: Ints, boxes: Floats, other_frames: Ints, others: Floats, least: float
) -> Iterator[tuple[Ints, Ints, Floats]]:
    """The pairs in one frame whose IoU is above `least`, with that IoU."""
    edges, other_edges = (np.ascontiguousarray(some[:, ::2].T) for some in (boxes, others))
    for own, other in pairs_in_frame(frames, other_frames):
        across = (edges[0][own] < other_edges[1][other]) & (other_edges[0][other] < edges[1][own])
        own, other = own[across], other[across]
        overlap = paired_iou(boxes[own], others[other])
        yield own[overlap > least], other[overlap > least], overlap[overlap > least]


def _without_echoes(scene: Scene) -> Scene:
    clip, echo = scene.clip, np.zeros(len(scene.strengths), bool)
    for own, other, overlap in _overlapping(*(clip.frames, clip.boxes) * 2, _ECHO_IOU):
        alike = (clip.classes[own] == clip.classes[other]) | (overlap > _OTHER_CLASS_ECHO_IOU)
        echo[own[alike & (clip.scores[other] > clip.scores[own])]] = True
    return replace(scene, strengths=scene.strengths - _ECHO * echo)


def _kept(scene: Scene, tracks: Ints) -> Ints:
    keep = judge(tracks, scene.clip.frames, scene.strengths, scene.clip).keep
    return np.where(np.append(keep, False)[tracks], tracks, -1)


def _crowded(scene: Scene, tracks: Ints) -> Bools:
    clip, path = scene.clip, scene.path(tracks)
    hidden, crowded = path.detections < 0, np.zeros(len(tracks), bool)
    gaps = (path.frames[hidden], path.boxes[hidden])
    for _, near, _ in _overlapping(*gaps, clip.frames, clip.boxes, _CROWDED_IOU):
        crowded[near] = True
    return crowded


def _supported(scene: Scene, tracks: Ints) -> Ints:
    """Give each gap the free detection that lies on its path, however weak."""
    clip, path = scene.clip, scene.path(tracks)
    gaps, free = np.flatnonzero(path.detections < 0), np.flatnonzero(tracks < 0)
    found = list(
        _overlapping(
            path.frames[gaps], path.boxes[gaps], clip.frames[free], clip.boxes[free], _SUPPORT_IOU
        )
    )
    tracks = tracks.copy()
    if found:
        gap, detection, overlap = map(np.concatenate, zip(*found, strict=True))
        best = np.argsort(-overlap, kind="stable")
        for side in (gap, detection):
            best = best[np.sort(np.unique(side[best], return_index=True)[1])]
        tracks[free[detection[best]]] = path.tracks[gaps[gap[best]]]
    return tracks


def _trimmed(scene: Scene, tracks: Ints) -> Ints:
    """Weak detections bear a track out between firm ones; beyond them they are mostly clutter."""
    firm, frames = scene.strengths > _WEAKEST_END, scene.clip.frames
    first, last = (np.full(tracks.max(initial=0) + 1, limit) for limit in (np.inf, -np.inf))
    np.minimum.at(first, tracks[firm], frames[firm].astype(float))
    np.maximum.at(last, tracks[firm], frames[firm].astype(float))
    beyond = (frames < first[tracks]) | (frames > last[tracks])
    return np.where(beyond & np.isfinite(first[tracks]), -1, tracks)


def parted(scene: Scene, tracks: Ints) -> Ints:
    """Each detection's track, after cutting tracks at the gaps that are not worth filling.

    Frames that nobody examined are no gap, and -1 stays.
    """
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
    covered /= box_sizes(boxes).prod(axis=1).clip(1)
    return np.asarray(np.bincount(gaps, covered, len(start)) / (stop - start - 1))
