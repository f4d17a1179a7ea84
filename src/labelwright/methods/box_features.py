"""How likely a box is a real object, from what one detector pass already tells.

A detector's score scale shifts from one domain to the next. The box's size, its nesting, its
score against the image's best and against a neutral prompt, and whether other views agree
shift far less. `benchmarks/fit_box_features.py` fits their weights.
"""

import json
from functools import cache
from importlib.resources import files

import numpy as np

from labelwright.core.arrays import Floats, Ints
from labelwright.core.boxes import box_sizes
from labelwright.core.detections import Detections
from labelwright.methods.overlaps import Overlaps
from labelwright.methods.probability import logit, sigmoid

NESTED = 0.8
"""A box with this share of itself within another is nested in it."""
# Typical values, so that a feature is 0 on an ordinary box and where it is not available.
_TYPICAL_BASELINE = 0.04
_TYPICAL_LEVEL = 0.06
_TYPICAL_SIZE = 0.08
# In log-odds below the typical level. Fainter images are too rare to fit a weight on.
_FAINTEST = 3.0


def box_features(
    found: Detections, winner: Ints, pairs: Overlaps, views: Ints, pivot: float
) -> dict[str, Floats]:
    """Features of each box that won its merge, in order. `pairs` are their overlaps."""
    kept = np.flatnonzero(winner == np.arange(len(found)))
    boxes, count = found.take(kept), len(kept)
    scores = boxes.scores.astype(np.float64)

    def against_own(other: Floats) -> Floats:
        return other / (other + scores)

    owner = np.searchsorted(kept, winner)
    lost = winner != np.arange(len(found))
    same_view = found.views == found.views[winner]
    repeats = np.bincount(owner, found.scores * (lost & same_view))
    other_view = np.zeros(count)
    np.maximum.at(other_view, owner, found.scores * ~same_view)
    class_best = np.zeros(boxes.classes.max(initial=0) + 1)
    np.maximum.at(class_best, boxes.classes, scores)
    best = class_best[boxes.classes]
    kin = pairs.where(boxes.classes[pairs.box] == boxes.classes[pairs.other])

    sides = box_sizes(boxes.boxes)
    view_sides = box_sizes(views)[boxes.views]
    size = np.log(np.sqrt((sides / view_sides).prod(axis=1)) / _TYPICAL_SIZE)
    in_tile = boxes.views > 0
    holds = (views[:, :2] <= boxes.boxes[:, None, :2]) & (views[:, 2:] >= boxes.boxes[:, None, 2:])
    other_views = np.maximum(holds.all(axis=2).sum(axis=1) - 1, 0)
    # On some images every score sinks, the neutral prompt's with them.
    level = np.nan_to_num(logit(found.baselines.max(initial=0)) - logit(_TYPICAL_LEVEL))
    level = np.maximum(level, -_FAINTEST)
    strength = logit(scores) - logit(pivot)
    return {
        "score": strength,
        "best_of_class": logit(best) - logit(pivot),
        "others_of_class": np.log(np.bincount(boxes.classes, scores)[boxes.classes] / best),
        "neutral_prompt": np.nan_to_num(logit(boxes.baselines) - logit(_TYPICAL_BASELINE)),
        "picture_level": np.full(count, level),
        "faint_picture": np.full(count, np.maximum(-level, 0)),
        "size": size,
        "score_by_size": strength * size,
        "tiny": np.maximum(-0.8 - size, 0),
        "few_pixels": np.maximum(3 - np.log(sides.prod(axis=1)) / 2, 0),
        "elongation": np.minimum(np.abs(np.log(sides[:, 0] / sides[:, 1])), 1.5),
        "inside_another": against_own(kin.where(kin.inside > NESTED).highest(scores, count)),
        "around_others": against_own(kin.where(kin.covers > NESTED).total(scores, count)),
        "repeated_in_view": against_own(repeats.astype(float)),
        "seen_in_other_view": against_own(other_view),
        "views_that_could_see": np.minimum(other_views, 3),
        "whole_view_of_tiled": (~in_tile & (len(views) > 1)).astype(float),
        "size_in_tile": in_tile * size,
        "in_tile": in_tile.astype(float),
        "cut_by_tile": boxes.cut.astype(float),
    }


def likelihood(features: dict[str, Floats]) -> Floats:
    """The probability that each box is an object, from its `box_features`."""
    weights = _weights()
    return sigmoid(
        weights["constant"] + np.sum([weights[name] * v for name, v in features.items()], axis=0)
    )


@cache
def _weights() -> dict[str, float]:
    return dict(json.loads(files(__package__).joinpath("box_features.json").read_bytes()))
