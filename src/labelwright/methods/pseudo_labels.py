"""Pseudo-labels: the fused candidates of unreviewed images, as labels to train on."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from labelwright.core.arrays import Floats
from labelwright.core.batch import FULL, UNKNOWN
from labelwright.core.policy import Policy
from labelwright.methods.assessment import Assessed
from labelwright.methods.fusion import Fusion
from labelwright.methods.human_boxes import EVERY_CLASS, OBJECT, REGION, HumanBoxes
from labelwright.methods.operating_point import ScoreLevels

# As multiples of its class's threshold, a box is an object from the first score, and from the
# second a region in which nothing is learned.
_SURE, _DOUBTFUL = 1.4, 0.4


def pseudo_labels(
    images: Sequence[Assessed], classes: Sequence[str], fusion: Fusion
) -> list[HumanBoxes]:
    """Each image's labels. A class with no sure box on any image is unknown on all of them."""
    levels = ScoreLevels(classes)
    for one in images:
        names = pl.Series(one.columns["class"].tolist(), dtype=pl.String)
        levels.add(pl.DataFrame({"class": names, "unverified_score": one.columns["score"]}))
    thresholds = np.array(list(levels.thresholds(Policy(), fusion).values()))
    strengths = [_independent_score(one, fusion) / thresholds[one.classes] for one in images]
    coverage = np.full(len(classes), UNKNOWN)
    for one, strength in zip(images, strengths, strict=True):
        coverage[one.classes[strength >= _SURE]] = FULL
    labels = []
    for one, strength in zip(images, strengths, strict=True):
        # Doubt about its class alone must not make an object background.
        rows = one.existence >= _DOUBTFUL * thresholds[one.classes]
        is_sure = strength[rows] >= _SURE
        own, kinds = (
            np.where(is_sure, one.classes[rows], EVERY_CLASS),
            np.where(is_sure, OBJECT, REGION),
        )
        labels.append(HumanBoxes(coverage, one.boxes[rows], own, kinds))
    return labels


def _independent_score(one: Assessed, fusion: Fusion) -> Floats:
    """The score with every source's dissent in full, or a learner would confirm its own errors."""
    parts = replace(one.opinions, odds=one.opinions.alone).parts(fusion, one.classes)
    existence = fusion.existence(parts.sum(axis=1), one.classes, one.features)
    return np.asarray(one.columns["score"] * existence / np.maximum(one.existence, 1e-9))
