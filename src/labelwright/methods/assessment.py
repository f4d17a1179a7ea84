"""Turn one image's claims into candidates, each with what speaks for and against it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from labelwright.core.arrays import Bools, Floats, Ints, ranks_within
from labelwright.core.boxes import corner_columns, paired_iou
from labelwright.core.detections import Detections
from labelwright.core.ontology import Ontology
from labelwright.core.policy import Policy
from labelwright.methods.box_features import NESTED
from labelwright.methods.fusion import (
    CropVerdicts,
    Fusion,
    Opinions,
    box_features_of,
    fused_boxes,
    opinions,
)
from labelwright.methods.merging import SAME_OBJECT_IOU
from labelwright.methods.naming import contest
from labelwright.methods.overlaps import Overlaps, find_overlaps, suppress
from labelwright.methods.proposals import Finding, Proposed, propose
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
# A label lists this many classes at most, and none with under this share of the first.
_MOST_CLASSES, _FAINTEST_CLASS = 8, 0.1
# The crop classifier objects when it gives another name this many times the label's share.
_OBJECTION = 2.0


@dataclass(frozen=True)
class SegmenterVerdicts:
    """The refiner's verdicts: a mask's box and quality for some of the claims."""

    about: Ints
    boxes: Floats
    qualities: Floats


@dataclass(frozen=True)
class Seen:
    """All sources' claims on one image, and how to weigh them."""

    findings: Sequence[Finding]
    """The detector's first. Each is in the order of its claim numbers."""
    classes: Sequence[str]
    fusion: Fusion
    crops: CropVerdicts | None = None
    segments: SegmenterVerdicts | None = None
    second: SecondOpinion | None = None


@dataclass(frozen=True)
class Assessed:
    """One image's candidates, likeliest first."""

    columns: dict[str, Any]
    boxes: Floats
    """Before any mask tightened them."""
    classes: Ints
    opinions: Opinions
    shares: Floats
    """The probability of each class, given that it is an object. (N, K)."""
    existence: Floats
    """The probability that it is an object."""
    features: dict[str, Floats]
    """What a fitted fusion may weigh besides the sources."""
    views: Ints
    """The tile in which its first claim was made, as `xyxy`."""
    owners: Ints
    """The candidate of each claim."""


def assess(seen: Seen, ontology: Ontology, policy: Policy) -> Assessed:
    """Merge, name and score one image's claims into candidates."""
    fusion, names = seen.fusion, list(seen.classes)
    proposed = propose(seen.findings, policy.box_features)
    said = opinions(proposed, seen.crops, list(fusion.weights), len(names))
    shares = said.shares(fusion)
    classes, shown, contested = _named(shares, names, ontology, policy.rival)
    boxes, cut = fused_boxes(proposed, fusion, classes)
    tight, segmented, agrees, nudge = _refined(boxes, proposed.owners, seen.segments)
    verdict = verify(boxes, classes, names, seen.second)

    features = {**box_features_of(proposed), "cropped": 1.0 * ~np.isnan(said.crops[:, 0])}
    features |= {"verifier_support": verdict.support, "verifier_disagrees": 1.0 * verdict.disagrees}
    parts = said.parts(fusion, classes)
    pooled = parts.sum(axis=1) + nudge * policy.box_features
    existence = fusion.existence(pooled, classes, features)
    # A true probability sets the threshold as it is, whoever supports it.
    unsupported = verdict.support * ~np.isin(classes, fusion.measured)
    unverified = fusion.existence(pooled - unsupported, classes, features)
    everyone = np.arange(proposed.count)
    share = shares[everyone, classes] if fusion.is_exclusive else 1
    score = existence * share

    # Naming can give two proposals on one object the same class.
    claim, raw, views = _first_claims(proposed)
    quads = Detections.concat([one.found for one in seen.findings]).quads
    pairs = find_overlaps(boxes, SAME_OBJECT_IOU, None if quads is None else quads[claim])
    kin = pairs.where(classes[pairs.box] == classes[pairs.other])
    winner = suppress(kin.where(kin.iou > SAME_OBJECT_IOU), score)
    stands = winner == everyone
    part, several = count_doubts(score, kin.where(stands[kin.box] & stands[kin.other]))
    rows = np.flatnonzero(stands)
    rows = rows[np.argsort(-score[rows], kind="stable")]
    label = np.empty(proposed.count, np.int32)
    label[rows] = np.arange(len(rows))
    runner_up, objects = _runners_up(said, seen, proposed, shares, classes)
    columns = {
        **corner_columns(tight),
        "name": shown,
        "class": np.array(names, object)[classes],
        "score": score.astype(np.float32),
        "unverified_score": (unverified * share).astype(np.float32),
        "claim": claim.astype(np.int32),
        "detector_score": raw,
        "verifier_claim": verdict.claim.astype(np.int32),
        "runner_up": runner_up,
        "outlined": segmented,
        "verifier_disagrees": verdict.disagrees,
        "verifier_other_class": verdict.other_class,
        "classes_compete": contested,
        "crop_disagrees": objects & ~contested & (fusion.naming.get("namer", 0) > 0),
        "mask_disagrees": segmented & ~agrees,
        "cut_by_tile": cut,
        "part_of_one": part,
        "several": several,
    }
    columns = {name: values[rows] for name, values in columns.items()}
    columns |= {"label": label[rows], "parts": parts[rows].astype(np.float32)}
    return Assessed(
        columns,
        boxes[rows],
        classes[rows],
        said.take(rows),
        shares[rows],
        existence[rows],
        {name: values[rows] for name, values in features.items()},
        views[rows],
        label[winner[proposed.owners]],
    )


def likeliest_classes(shares: Floats) -> tuple[Ints, Ints, Floats]:
    """The row, class and share of each candidate's likeliest classes, the likeliest first."""
    rows, classes = np.nonzero(shares >= _FAINTEST_CLASS * shares.max(axis=1, keepdims=True))
    own = shares[rows, classes]
    order = np.lexsort((-own, rows))
    order = order[ranks_within(rows) < _MOST_CLASSES]
    rows, own = rows[order], own[order]
    return rows, classes[order], own / np.bincount(rows, own)[rows]


def _named(
    shares: Floats, names: Sequence[str], ontology: Ontology, rival: float
) -> tuple[Ints, np.ndarray, Bools]:
    """Each proposal's class, the name that it is shown under, and whether classes compete."""
    classes, contested = shares.argmax(axis=1), np.zeros(len(shares), bool)
    shown = np.array(names, object)[classes]
    close = shares >= rival * shares.max(axis=1, keepdims=True)
    for row in np.flatnonzero(close.sum(axis=1) > 1).tolist():
        rivals = np.flatnonzero(close[row]).tolist()
        contenders, shown[row] = contest(ontology, frozenset(names[one] for one in rivals))
        exact = (one for one in rivals if names[one] in contenders)
        classes[row], contested[row] = max(exact, key=shares[row].__getitem__), len(contenders) > 1
    return classes, shown, contested


def _first_claims(proposed: Proposed) -> tuple[Ints, Floats, Ints]:
    """Each proposal's best claim by the first source that has one, its raw score and its tile."""
    claim, raw = np.zeros(proposed.count, int), np.zeros(proposed.count, np.float32)
    views = np.zeros((proposed.count, 4), int)
    for one in proposed.sources[::-1]:
        best = one.best(proposed.count)
        rows = np.flatnonzero(best >= 0)
        claim[rows], raw[rows] = one.claims[best[rows]], one.found.scores[best[rows]]
        views[rows] = one.finding.views[one.found.views[best[rows]]]
    return claim, raw, views


def _runners_up(
    said: Opinions, seen: Seen, proposed: Proposed, shares: Floats, classes: Ints
) -> tuple[np.ndarray, Bools]:
    """What else each proposal may be, if anything, and whether the crop classifier prefers that."""
    everyone, names = np.arange(len(classes)), np.array([*seen.classes, None], object)
    others = shares.copy()
    others[everyone, classes] = 0
    is_near = others.max(axis=1) >= _FAINTEST_CLASS * shares[everyone, classes]
    runner_up = names[np.where(is_near, others.argmax(axis=1), -1)]
    crops = np.nan_to_num(said.crops)
    objects = crops.max(axis=1) > _OBJECTION * crops[everyone, classes]
    if seen.crops and objects.any():
        favourite = names[crops.argmax(axis=1)]
        for about, phrase in zip(seen.crops.about.tolist(), seen.crops.phrases, strict=True):
            if phrase and favourite[proposed.owners[about]] is None:
                favourite[proposed.owners[about]] = phrase
        runner_up[objects] = favourite[objects]
    return runner_up, objects


def _refined(
    boxes: Floats, owners: Ints, segments: SegmenterVerdicts | None
) -> tuple[Floats, Bools, Bools, Floats]:
    """The tightened boxes, which were segmented, which masks agree, and the log-odds added."""
    mask_boxes, nudge = boxes.copy(), np.zeros(len(boxes))
    segmented = np.zeros(len(boxes), bool)
    if not (segments and len(segments.about)):
        return boxes, segmented, segmented, nudge
    rows = owners[segments.about]
    segmented[rows], mask_boxes[rows] = True, segments.boxes
    nudge[rows] = _QUALITY_WEIGHT * (segments.qualities - _USUAL_QUALITY)
    agrees = segmented & (paired_iou(boxes, mask_boxes) >= _MASK_AGREES)
    tight = boxes + _TOWARDS_MASK * agrees[:, None] * (mask_boxes - boxes)
    return tight, segmented, agrees, nudge.clip(-_QUALITY_REACH, _QUALITY_REACH)


def count_doubts(scores: Floats, kin: Overlaps) -> tuple[Bools, Bools]:
    """Which boxes look like part of one object, and which like several. `kin` share a class."""
    around = kin.where(kin.inside > NESTED).highest(scores, len(scores))
    strong = scores[kin.other] >= _MEMBER * scores[kin.box]
    members = np.bincount(kin.box[strong & (kin.covers > NESTED)], minlength=len(scores))
    return scores < _PART * around, members >= 2
