"""A clip's image boxes as moving points: centre and log size, in units of each box's own size."""

from dataclasses import dataclass, replace

import numpy as np

from labelwright.core.arrays import Bools, Floats, Ints
from labelwright.core.boxes import box_centres, box_sizes
from labelwright.methods.tracking import linking, paths
from labelwright.methods.tracking.camera import shake, shared_motion
from labelwright.methods.tracking.clips import Clip
from labelwright.methods.tracking.motion import Motion, carried, measure
from labelwright.methods.tracking.scores import chances, less_clutter, strengths

# For x, y, log width and log height, by the second: people and traffic, before the clip is seen.
_USUAL = Motion(
    noise=np.array([0.05, 0.05, 0.1, 0.06]),
    drift=np.array([0.5, 0.3, 0.15, 0.15]),
    speed=np.array([1.5, 0.5, 0.2, 0.2]),
)
# Errors last for some frames, so they are larger than neighbouring frames show. A walker's box
# swells with each stride, so its size is noisier still, and that is not drift.
_WIDER, _LEAST_NOISE = np.array([1.3, 1.3, 2.2, 2.2]), np.array([0.03, 0.03, 0.05, 0.05])
# Examined frames that are further apart than this, in seconds, err independently.
_DENSE = 0.16
_IS_PLACE = np.array([1, 1, 0, 0])
_SMOOTHING_SECONDS = np.array([0.2, 0.4, 1.0, 1.0])
_MOST_STIFFNESS = np.array([3, 3, 20, 20])
_WEAKNESS = 3.0
# The share of the detections that score too low to show how the scene moves.
_UNLIKELY = 0.3
# A flow errs by this share of itself, and by the second where the image's edge cuts the box.
_FLOW_ERROR, _EDGE_ERROR = 0.1, 0.35
# In box sizes a frame: the least flow that takes a box over the edge.
_SWEPT = 0.02


@dataclass(frozen=True)
class Path:
    """Rows as `paths.lay_out` gives them, with each one's smooth box."""

    tracks: Ints
    frames: Ints
    detections: Ints
    boxes: Floats


@dataclass(frozen=True)
class Scene:
    """A clip's detections as moving points, with the motion model that they follow."""

    clip: Clip
    states: Floats
    """With the camera's pan and shake taken out. (N, 4)."""
    units: Floats
    strengths: Floats
    motion: Motion
    stiffness: Floats
    shake: Floats
    """Both of those, for each frame of the timeline, in pixels. (F, 2)."""
    flows: Floats | None
    """The velocity that a travelling camera lends each state. (N, 4)."""
    crossing: Bools
    """The boxes that it sweeps over the image's edge."""

    @classmethod
    def of(cls, clip: Clip) -> "Scene":
        """The scene of a clip, learned from one linking of neighbouring frames."""
        sides = np.maximum(box_sizes(clip.boxes), 1)
        states = np.hstack([clip.boxes[:, :2] + sides / 2, np.log(sides)]).astype(np.float32)
        units = np.ones_like(states)
        units[:, :2] = np.sqrt(sides.prod(axis=1, keepdims=True))
        looked, step = clip.looked, clip.step
        places = np.searchsorted(looked, clip.frames)
        likely = clip.scores >= (np.quantile(clip.scores, _UNLIKELY) if len(places) else 0)
        shared = shared_motion(places, states, units, likely, len(looked), clip.rate / step)
        states[:, :2] -= shared.pan[places]
        pan = np.zeros((len(clip.timeline), 2))
        flows, crossing = shared.flows, np.zeros(len(places), bool)
        if flows is not None:
            pan = np.column_stack([np.interp(clip.timeline, looked, way) for way in shared.pan.T])
            swept = np.abs(flows[:, :1]) / units[:, :1]
            crossing = _at_edge(clip) & (swept[:, 0] > _SWEPT)
            error = _FLOW_ERROR * np.abs(flows) + _EDGE_ERROR * crossing[:, None] * swept * units
            units, flows = np.hypot(units, error / _USUAL.noise, dtype=np.float32), flows / step
        # A rate may be a guess, or a time-lapse's. Time is then told by how far objects go.
        stride = max(shared.stride - _USUAL.noise[0], 1e-3)
        clip = replace(clip, rate=min(clip.rate, _USUAL.speed[0] * step / stride))

        usual = Motion(_USUAL.noise, _USUAL.drift / clip.rate**1.5, _USUAL.speed / clip.rate)
        first = linking.link(clip.frames, states, units, usual, step, step=step, flows=flows)
        a_second = max(round(clip.rate / step), 3)
        odds = strengths(clip.scores, first, clip.threshold, a_second)
        if clip.threshold is None and len(np.unique(odds)) > 1:
            odds = less_clutter(odds, np.bincount(first)[first] >= a_second)
        stiffness = (_SMOOTHING_SECONDS * clip.rate) ** 4 / step
        scene = cls(clip, states, units, odds, usual, stiffness, pan, flows, crossing)
        return scene._steadied(first)._measured(first, max(a_second // 2, 2))

    @property
    def is_dense(self) -> bool:
        """Whether the examined frames are so close in time that their errors are related."""
        return self.clip.step / self.clip.rate < _DENSE

    def link(self, among: Bools, seconds: float, tracks: Ints | None = None) -> Ints:
        """Each detection's track, across gaps of up to `seconds`; -1 outside `among`."""
        clip, linked = self.clip, np.full(len(among), -1)
        linked[among] = linking.link(
            *(clip.frames[among], self.states[among], self.units[among], self.motion),
            max(round(seconds * clip.rate), 2 * clip.step),
            step=clip.step,
            penalties=_WEAKNESS * np.logaddexp(0, -self.strengths[among]),
            classes=clip.classes[among],
            tracks=None if tracks is None else tracks[among],
            flows=None if self.flows is None else self.flows[among],
        )
        return linked

    def path(self, tracks: Ints) -> Path:
        """Each track's smooth box on every frame from its first to its last."""
        owners, frames, rows = paths.lay_out(tracks, self.clip.frames, self.clip.timeline)
        weights = np.where(rows >= 0, chances(self.strengths[rows]) ** 2, 0)
        noise = self.units[rows] * self.motion.noise.astype(np.float32)
        smooth = paths.smooth(owners, frames, self.states[rows], weights, self.stiffness, noise)
        centres = smooth[:, :2] + self.shake[np.searchsorted(self.clip.timeline, frames)]
        half = np.exp(smooth[:, 2:]) / 2
        boxes = np.hstack([centres - half, centres + half], dtype=np.float32)
        return Path(owners, frames, rows, boxes)

    def _steadied(self, tracks: Ints) -> "Scene":
        clip, trusted = self.clip, (np.bincount(tracks)[tracks] >= 5) & (self.strengths > 0)
        path = self.path(np.where(trusted, tracks, -1))
        boxes, rows = path.boxes[path.detections >= 0], path.detections[path.detections >= 0]
        apart = clip.boxes[rows] - boxes
        offsets = box_centres(apart)
        places = np.searchsorted(clip.timeline, clip.frames)
        spreads = self.units[rows, :2] * self.motion.noise[:2]
        shifts = shake(places[rows], offsets, spreads, len(clip.timeline))
        states = self.states.copy()
        states[:, :2] -= shifts[places]
        return replace(self, states=states, shake=self.shake + shifts)

    def _measured(self, tracks: Ints, lag: int) -> "Scene":
        order, usual = np.argsort(tracks, kind="stable"), self.motion
        frames, states, units = self.clip.frames[order], self.states[order], self.units[order]
        seen = measure(tracks[order], frames, states, units, usual, lag)
        # Where boxes swerve by more than their noise, as under a moving camera, smooth them less.
        limit = _MOST_STIFFNESS * (seen.noise / np.maximum(seen.drift, 1e-6)) ** 2
        if self.flows is not None:
            steps = carried(self.clip.frames, self.flows, np.roll(order, 1), order)
            own = states - np.cumsum(steps, axis=0, dtype=np.float64)
            seen = measure(tracks[order], frames, own, units, usual, lag)
        motion = Motion(
            np.hypot(seen.noise * (_WIDER if self.is_dense else 1), _LEAST_NOISE),
            np.hypot(seen.drift * _IS_PLACE, usual.drift) / 2,
            np.hypot(seen.speed * _IS_PLACE, usual.speed * 0.6),
        )
        return replace(self, motion=motion, stiffness=np.minimum(self.stiffness, limit))


def _at_edge(clip: Clip) -> Bools:
    """Where the frames' size is unknown, the boxes' own extent stands for it."""
    far = np.array(clip.size or clip.boxes[:, 2:].max(axis=0))
    return np.asarray(((clip.boxes[:, :2] <= 1) | (clip.boxes[:, 2:] >= far - 2)).any(axis=1))
