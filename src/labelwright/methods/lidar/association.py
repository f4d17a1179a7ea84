"""Decide which 3D detections are one object."""

import numpy as np

from labelwright.core.arrays import Floats, Ints
from labelwright.methods.lidar.geometry import LENGTH, X, Y, Z, paired_iou3d
from labelwright.methods.tracking.linking import link
from labelwright.methods.tracking.motion import Motion
from labelwright.methods.tracking.runs import pairs_in_frame

_SAME_OBJECT_IOU = 0.2
_LONGEST_GAP = 0.6
"""Seconds."""
# For x, z, y and the log of the length; in metres and seconds.
_NOISE = np.array([0.15, 0.15, 0.1, 0.15])
_DRIFT = np.array([3.0, 3.0, 1.0, 0.03])
_SPEED = np.array([8.0, 12.0, 1.0, 0.01])
_WEAKEST_PAYS = 3.0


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
