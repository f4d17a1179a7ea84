"""Turn one image's claims into candidates, each with what speaks for and against it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from labelwright.core.arrays import Bools, Floats, Ints
from labelwright.core.boxes import corner_columns, paired_iou
from labelwright.core.detections import Detections
from labelwright.core.ontology import Ontology
from labelwright.core.policy import Policy
from labelwright.methods.box_features import NESTED, box_features, likelihood
from labelwright.methods.calibration import Calibration
from labelwright.methods.merging import SAME_OBJECT_IOU, merge_tiles
from labelwright.methods.naming import name_boxes
from labelwright.methods.operating_point import LOWEST_THRESHOLD
from labelwright.methods.overlaps import Overlaps, find_overlaps
from labelwright.methods.probability import logit, sigmoid
from labelwright.methods.verification import SecondOpinion, verify

# A mask's box that overlaps the detector's less than this is of something else.
_MASK_AGREES = 0.6
# How far a box moves towards its mask's. Their mean is tighter than either.
_TOWARDS_MASK = 0.6
# Log-odds for each unit of the segmenter's own quality estimate, around its usual value.
_QUALITY_WEIGHT, _USUAL_QUALITY, _QUALITY_REACH = 2.5, 0.85, 0.5
# A nested box is a part when it scores under this share of the box around it.
_PART = 0.5
# A box holds several objects when two within it score this share of it.
_MEMBER = 0.7


@dataclass(frozen=True)
class SegmenterVerdicts:
    """The refiner's verdicts: a mask's box and quality for some of the detector's claims."""

    about: Ints
    boxes: Floats
    qualities: Floats


@dataclass(frozen=True)
class Seen:
    """All sources' claims on one image. `found` is in the order of its claim numbers."""

    found: Detections
    views: Ints
    classes: list[str]
    pivot: float
    segments: SegmenterVerdicts | None = None
    second: SecondOpinion | None = None
    calibration: Calibration | None = None


@dataclass(frozen=True)
class Assessed:
    """One image's candidates, likeliest first."""

    columns: dict[str, Any]
    boxes: Floats
    classes: Ints
    features: dict[str, Floats]
    """What a calibration may weigh besides the score."""
    owners: Ints
    """The candidate of each claim."""


def worth_refining(found: Detections, views: Ints, pivot: float) -> Ints:
    """The claims that an automatic threshold could keep. The user's thresholds play no part."""
    _, kept, _, features = _merged(found, views, pivot)
    return kept[(likelihood(features) >= LOWEST_THRESHOLD) | (found.scores[kept] >= 2 * pivot)]


def assess(seen: Seen, ontology: Ontology, policy: Policy) -> Assessed:
    """Merge, name and score one image's claims into candidates."""
    winner, kept, pairs, features = _merged(seen.found, seen.views, seen.pivot)
    likely = likelihood(features)
    boxes = seen.found.take(kept)
    tight, segmented, agrees, nudge = _refined(boxes.boxes, kept, seen.segments)
    prior = sigmoid(logit(likely) + nudge) if policy.box_features else boxes.scores.astype(float)
    naming = name_boxes(boxes, prior, pairs, seen.classes, ontology, policy.rival)
    leads = np.flatnonzero(naming.leader == np.arange(len(kept)))
    guessed = boxes.classes[naming.guess[leads]]
    verdict = verify(boxes.boxes[leads], guessed, seen.classes, seen.second)
    score = np.where(
        verdict.support > 0, sigmoid(logit(prior[leads]) + verdict.support), prior[leads]
    )
    features = {name: values[leads] for name, values in features.items() if policy.box_features}
    features |= {"verifier_support": verdict.support, "verifier_disagrees": 1.0 * verdict.disagrees}
    if seen.calibration:
        names = [seen.classes[index] for index in guessed]
        # A true probability sets the threshold as it is, whoever supports it.
        prior[leads] = score = seen.calibration.apply(score, names, features)
    order = np.argsort(-score, kind="stable")
    rows = leads[order]
    part, several = count_doubts(boxes, pairs)

    label = np.empty(len(kept), np.int32)
    label[rows] = np.arange(len(rows))
    candidates = {
        "label": label[rows],
        **corner_columns(tight[rows]),
        "name": [naming.names[row] for row in rows.tolist()],
        "class": [seen.classes[index] for index in guessed[order].tolist()],
        "score": score[order].astype(np.float32),
        "unverified_score": prior[rows].astype(np.float32),
        "claim": kept[rows].astype(np.int32),
        "detector_score": boxes.scores[rows],
        "verifier_claim": verdict.claim[order].astype(np.int32),
        "outlined": segmented[rows],
        "verifier_disagrees": verdict.disagrees[order],
        "verifier_other_class": verdict.other_class[order],
        "classes_compete": naming.contested[rows],
        "mask_disagrees": (segmented & ~agrees)[rows],
        "cut_by_tile": boxes.cut[rows],
        "part_of_one": part[rows],
        "several": several[rows],
    }
    features = {name: values[order] for name, values in features.items()}
    owners = label[naming.leader[np.searchsorted(kept, winner)]]
    return Assessed(candidates, tight[rows], guessed[order], features, owners)


def _merged(
    found: Detections, views: Ints, pivot: float
) -> tuple[Ints, Ints, Overlaps, dict[str, Floats]]:
    winner = merge_tiles(found)
    kept = np.flatnonzero(winner == np.arange(len(winner)))
    pairs = find_overlaps(found.boxes[kept], SAME_OBJECT_IOU)
    return winner, kept, pairs, box_features(found, winner, pairs, views, pivot)


def _refined(
    boxes: Floats, claims: Ints, segments: SegmenterVerdicts | None
) -> tuple[Floats, Bools, Bools, Floats]:
    """The tightened boxes, which were segmented, which masks agree, and the log-odds added."""
    mask_boxes, nudge = boxes.copy(), np.zeros(len(boxes))
    segmented = np.zeros(len(boxes), bool)
    if not (segments and len(segments.about)):
        return boxes, segmented, segmented, nudge
    _, rows, verdicts = np.intersect1d(claims, segments.about, return_indices=True)
    segmented[rows], mask_boxes[rows] = True, segments.boxes[verdicts]
    nudge[rows] = _QUALITY_WEIGHT * (segments.qualities[verdicts] - _USUAL_QUALITY)
    agrees = segmented & (paired_iou(boxes, mask_boxes) >= _MASK_AGREES)
    tight = boxes + _TOWARDS_MASK * agrees[:, None] * (mask_boxes - boxes)
    return tight, segmented, agrees, nudge.clip(-_QUALITY_REACH, _QUALITY_REACH)


def count_doubts(boxes: Detections, pairs: Overlaps) -> tuple[Bools, Bools]:
    """Which boxes look like part of one object, and which like several."""
    kin = pairs.where(boxes.classes[pairs.box] == boxes.classes[pairs.other])
    around = kin.where(kin.inside > NESTED).highest(boxes.scores, len(boxes))
    strong = boxes.scores[kin.other] >= _MEMBER * boxes.scores[kin.box]
    members = np.bincount(kin.box[strong & (kin.covers > NESTED)], minlength=len(boxes))
    return boxes.scores < _PART * around, members >= 2
