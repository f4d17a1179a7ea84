"""Merge the boxes that a whole image and its tiles give for one object."""

import numpy as np

from labelwright.core.arrays import Ints
from labelwright.core.detections import Detections
from labelwright.methods.overlaps import find_overlaps, suppress

SAME_OBJECT_IOU = 0.5
# A box cut by a tile's edge is a piece of another when this much of it lies within that one.
_PIECE = 0.7
# A piece is not handed to a box that scores under this share of it: that would lose the object.
_WEAKEST_HOST = 0.2


def merge_tiles(found: Detections) -> Ints:
    """The index of the box that stands for each box's object and class: its own if it wins.

    Whole boxes are compared by IoU alone, so a small object in front of a large one survives.
    Only a box that a tile's edge cuts can lose by lying inside another.
    """
    # Each class is moved to a stretch of its own, so that boxes of two are never compared.
    shift = found.classes[:, None] * (float(found.boxes.max(initial=0)) + 1)
    pairs = find_overlaps(
        found.boxes + shift * np.array([1, 0, 1, 0]), SAME_OBJECT_IOU, found.quads
    )
    is_cut, scores = found.cut, found.scores

    whole = ~is_cut[pairs.box] & ~is_cut[pairs.other]
    winner = suppress(pairs.where(whole & (pairs.iou > SAME_OBJECT_IOU)), scores)
    if not is_cut.any():
        return winner

    elsewhere = found.views[pairs.box] != found.views[pairs.other]
    joins = (pairs.iou > SAME_OBJECT_IOU) | (elsewhere & (pairs.inside >= _PIECE))
    host_score = scores[winner[pairs.other]]
    hosts = pairs.where(
        joins
        & is_cut[pairs.box]
        & ~is_cut[pairs.other]
        & (host_score >= _WEAKEST_HOST * scores[pairs.box])
    )
    host = hosts.best_other(hosts.iou * scores[winner[hosts.other]], len(found))
    hosted = host >= 0
    winner[hosted] = winner[host[hosted]]

    alone = is_cut & ~hosted
    same = (pairs.iou > SAME_OBJECT_IOU) | (
        elsewhere & (np.maximum(pairs.inside, pairs.covers) >= _PIECE)
    )
    among_pieces = suppress(pairs.where(same & alone[pairs.box] & alone[pairs.other]), scores)
    winner[alone] = among_pieces[alone]
    return winner
