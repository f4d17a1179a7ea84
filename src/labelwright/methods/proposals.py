"""Gather several sources' boxes on one image into proposals: one for each possible object."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from labelwright.core.arrays import Bools, Floats, Ints, any_along
from labelwright.core.detections import Detections
from labelwright.core.evidence import SourceInfo
from labelwright.core.ontology import ROOT, Ontology
from labelwright.methods.box_features import box_features, likelihood
from labelwright.methods.merging import SAME_OBJECT_IOU, merge_tiles
from labelwright.methods.naming import SAME_BOX_IOU
from labelwright.methods.overlaps import Overlaps, find_overlaps, suppress
from labelwright.methods.probability import logit, sigmoid

UNNAMED = ("parents", "objectness")
"""The roles that find objects without naming them."""
PROMPTED = ("detector", *UNNAMED)
"""The roles that the zero-shot detector plays, each with prompts of its own."""
FINDERS = (*PROMPTED, "specialist", "finetuned")
"""The roles that propose boxes. Their claims on an image share one numbering, in source order."""
# Two sources draw one object less alike than one source's classes do.
_SAME_ACROSS_SOURCES = 0.65
# A specialist's box at its usual operating point is right about this often.
_AT_PIVOT = 0.35
# Softmax scores, whose pivots are high, spread over twice the log-odds of sigmoid ones.
_SOFTMAX_PIVOT, _SOFTMAX_SLOPE, _SIGMOID_SLOPE = 0.6, 0.6, 1.2
_CUT_PENALTY = 1.0


@dataclass(frozen=True)
class Finding:
    """One source's claims on one image."""

    source: SourceInfo
    found: Detections
    """Its classes are positions among the run's, unless it has `groups`."""
    views: Ints
    knows: Bools
    """The run's classes that it looked for. (K,)."""
    groups: Bools | None = None
    """For a source that finds without naming, the run's classes under each of its own. (G, K)."""


@dataclass(frozen=True)
class Vocabulary:
    """How one source's own classes relate to a run's."""

    source: SourceInfo
    columns: Ints
    knows: Bools
    groups: Bools | None

    @classmethod
    def of(
        cls, source: SourceInfo, own: Sequence[str], classes: Sequence[str], ontology: Ontology
    ) -> "Vocabulary":
        """The vocabulary of a source that looks for its `own` classes, in a run of `classes`."""
        if source.role in UNNAMED:
            lineages = [(*ontology.lineage(name)[1:], ROOT) for name in classes]
            groups = np.array([[name in line for line in lineages] for name in own], bool)
            groups = groups.reshape(len(own), len(classes))
            return cls(source, np.arange(len(own)), any_along(groups, 0), groups)
        position = {name: column for column, name in enumerate(classes)}
        columns = np.array([position[name] for name in own], np.intp)
        return cls(source, columns, np.isin(np.arange(len(classes)), columns), None)

    def finding(self, found: Detections, views: Ints) -> Finding:
        """The source's claims on an image, whose classes count its own."""
        found = replace(found, classes=self.columns[found.classes])
        return Finding(self.source, found, views, self.knows, self.groups)


@dataclass(frozen=True)
class Winners:
    """One source's boxes that won their merge over tiles and repeats, with their proposals."""

    finding: Finding
    found: Detections
    claims: Ints
    chances: Floats
    """How likely each box is an object, by this source alone."""
    features: Mapping[str, Floats]
    pairs: Overlaps
    proposal: Ints

    def best(self, count: int) -> Ints:
        """For each of `count` proposals, the likeliest of these boxes, or -1."""
        order = np.argsort(self.chances, kind="stable")
        best = np.full(count, -1)
        best[self.proposal[order]] = order
        return best


@dataclass(frozen=True)
class Proposed:
    """One image's proposals, as each source saw them."""

    count: int
    sources: list[Winners]
    owners: Ints
    """The proposal of each claim."""


def propose(findings: Sequence[Finding], features: bool) -> Proposed:
    """Group the boxes that show one object.

    Without `features`, a zero-shot score is taken as it is.
    """
    merged = [_merged(one, features) for one in findings]
    sizes = [len(kept) for _, kept, *_ in merged]
    found = Detections.concat(
        [one.found.take(m[1]) for one, m in zip(findings, merged, strict=True)]
    )
    origin = np.repeat(np.arange(len(findings)), sizes)
    unnamed = np.repeat([one.groups is not None for one in findings], sizes)
    pairs = (
        merged[0][2]
        if len(merged) == 1
        else find_overlaps(found.boxes, SAME_OBJECT_IOU, found.quads)
    )
    box, other = pairs.box, pairs.other
    agree = (found.classes[box] == found.classes[other]) | unnamed[box] | unnamed[other]
    needed = np.where(agree, SAME_OBJECT_IOU, _SAME_ACROSS_SOURCES)
    needed[origin[box] == origin[other]] = SAME_BOX_IOU
    chances = np.concatenate([chances for *_, chances in merged])
    leader = suppress(pairs.where(pairs.iou > needed), chances)
    leads, proposal = np.unique(leader, return_inverse=True)

    sources, owners, first_claim = [], [], 0
    shares = np.split(proposal, np.cumsum(sizes)[:-1])
    for finding, parts, own in zip(findings, merged, shares, strict=True):
        winner, kept, own_pairs, own_features, own_chances = parts
        boxes, claims = finding.found.take(kept), kept + first_claim
        sources.append(Winners(finding, boxes, claims, own_chances, own_features, own_pairs, own))
        owners.append(own[np.searchsorted(kept, winner)])
        first_claim += len(finding.found)
    return Proposed(len(leads), sources, np.concatenate(owners))


def _merged(
    finding: Finding, with_features: bool
) -> tuple[Ints, Ints, Overlaps, dict[str, Floats], Floats]:
    """Each claim's winner, the winners, their overlaps, their features and their chances."""
    found, source = finding.found, finding.source
    winner = merge_tiles(found)
    kept = np.flatnonzero(winner == np.arange(len(winner)))
    winners = found.take(kept)
    pairs = find_overlaps(winners.boxes, SAME_OBJECT_IOU, winners.quads)
    features, chances = {}, found.scores[kept].astype(float)
    if source.role in PROMPTED and with_features:
        features = box_features(found, winner, pairs, finding.views, source.pivot)
        chances = likelihood(features)
    elif source.role == "specialist":
        slope = _SOFTMAX_SLOPE if source.pivot > _SOFTMAX_PIVOT else _SIGMOID_SLOPE
        strength = slope * (logit(chances) - logit(source.pivot))
        chances = sigmoid(strength + logit(_AT_PIVOT) - _CUT_PENALTY * found.cut[kept])
    return winner, kept, pairs, features, chances
