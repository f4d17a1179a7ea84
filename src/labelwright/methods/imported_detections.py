"""Another program's scored boxes to candidates, on many images at once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl

from labelwright.core.arrays import Bools, Floats, Ints
from labelwright.core.detections import Detections
from labelwright.core.ontology import Ontology
from labelwright.methods.assessment import count_doubts
from labelwright.methods.merging import SAME_OBJECT_IOU
from labelwright.methods.naming import name_boxes
from labelwright.methods.overlaps import find_overlaps, suppress
from labelwright.methods.probability import sigmoid

# No classifier's log-odds reach further, and no log-odds that were cut off at zero do either.
_FURTHEST_LOG_ODDS = 20
_BOXES_A_PART, _IMAGES_A_PART = 200_000, 50_000


@dataclass(frozen=True)
class ScoreScale:
    """How a file's scores are put between 0 and 1. Their order never changes."""

    kind: str
    low: float = 0.0
    high: float = 1.0

    @classmethod
    def of(cls, scores: Floats) -> "ScoreScale":
        finite = np.isfinite(scores)
        low = float(scores.min(initial=0, where=finite))
        high = float(scores.max(initial=0, where=finite))
        if low == 0 and high <= 1.001:
            return cls("probabilities")
        if low == 0 and _FURTHEST_LOG_ODDS < high <= 100:
            return cls("percentages", high=100)
        if low < 0 and max(-low, high) <= _FURTHEST_LOG_ODDS:
            return cls("log-odds" if high > 0 else "log-probabilities")
        return cls(f"running from {low:g} to {high:g}", low, high)

    def apply(self, scores: Floats) -> Floats:
        if self.kind == "log-odds":
            shares = sigmoid(scores.clip(-_FURTHEST_LOG_ODDS, _FURTHEST_LOG_ODDS))
        elif self.kind == "log-probabilities":
            shares = np.exp(scores)
        else:
            shares = (scores - self.low) / (self.high - self.low)
        return shares.clip(0, 1).astype(np.float32)


@dataclass(frozen=True)
class Merged:
    """One entry a box. All but `leader` is read only where the box leads."""

    leader: Ints
    """The box that stands for the same object; itself if it leads."""
    guess: Ints
    """The position of its best guess among the classes."""
    shared_parents: dict[int, str]
    """By box, the name of each on which classes compete."""
    part_of_one: Bools
    several: Bools

    @property
    def leads(self) -> Ints:
        return np.flatnonzero(self.leader == np.arange(len(self.leader)))


def cut_into_shards(rows: Ints, counts: Ints) -> Iterator[Ints]:
    """`counts` has the boxes on every image, of which `rows` are wanted."""
    weights = np.maximum(counts[rows], _BOXES_A_PART // _IMAGES_A_PART)
    part = (weights.cumsum() - weights) // _BOXES_A_PART
    edges = [*np.unique(part, return_index=True)[1], len(rows)]
    return (rows[start:stop] for start, stop in pairwise(edges))


def merge_images(
    pictures: Ints, found: Detections, classes: list[str], ontology: Ontology, rival: float
) -> Merged:
    """By the rules for a detector's own boxes. `pictures` numbers each box's image."""
    # Each image is moved to a stretch of its own, so that boxes of two are never compared.
    boxes = found.boxes.astype(np.float64)
    stretch = boxes.max(initial=0) - boxes.min(initial=0) + 1
    boxes[:, ::2] += (pictures * stretch)[:, None]
    pairs = find_overlaps(boxes, SAME_OBJECT_IOU)
    alike = found.classes[pairs.box] == found.classes[pairs.other]
    winner = suppress(pairs.where(alike & (pairs.iou > SAME_OBJECT_IOU)), found.scores)
    won = winner == np.arange(len(found))
    pairs = pairs.where(won[pairs.box] & won[pairs.other])
    naming = name_boxes(found, found.scores, pairs, classes, ontology, rival)
    contested = {box: naming.names[box] for box in np.flatnonzero(naming.contested).tolist()}
    return Merged(
        naming.leader[winner], found.classes[naming.guess], contested, *count_doubts(found, pairs)
    )


def candidates_of(
    claims: pl.DataFrame, found: Detections, merged: Merged, classes: Sequence[str]
) -> pl.DataFrame:
    """What `checks.decide` takes, but for `label`. `claims` are CLAIMS, one a box of `found`."""
    names, leads = pl.Series(classes, dtype=pl.String), merged.leads
    contested = np.searchsorted(leads, list(merged.shared_parents))
    competes = np.zeros(len(leads), bool)
    competes[contested] = True
    guess = names.gather(merged.guess[leads])
    owner = np.searchsorted(leads, merged.leader)
    lost = np.flatnonzero(merged.leader != np.arange(len(found)))
    lost = lost[np.argsort(owner[lost], kind="stable")]
    voters, kinds, shares = _class_shares(owner, found)
    return (
        claims[leads]
        .rename({"score": "detector_score"})
        .with_columns(
            guess.alias("class"),
            name=guess.clone().scatter(contested, list(merged.shared_parents.values())),
            score=found.scores[leads],
            alternatives=_lists(claims["claim"].gather(lost), owner[lost], len(leads)),
            classes=_lists(names.gather(kinds), voters, len(leads)),
            probabilities=_lists(pl.Series(shares, dtype=pl.Float32), voters, len(leads)),
            classes_compete=competes,
            parent_class=competes,
            part_of_one=merged.part_of_one[leads],
            several=merged.several[leads],
            outlined=False,
        )
    )


def _class_shares(owner: Ints, found: Detections) -> tuple[Ints, Ints, Floats]:
    """Each claimed class's share of a candidate's best scores: by candidate, likeliest first."""
    votes = (
        pl.DataFrame({"owner": owner, "class": found.classes, "score": found.scores.clip(1e-9)})
        .sort("owner", "score", descending=[False, True], maintain_order=True)
        .filter((pl.col("owner") * 2**31 + pl.col("class")).is_first_distinct())
    )
    voters, kinds, scores = (column.to_numpy() for column in votes)
    return voters, kinds, scores / np.bincount(voters, scores)[voters]


def _lists(values: pl.Series, owners: Ints, count: int) -> pl.Series:
    """One list for each of `count` owners. `owners` is in order."""
    rows = pl.DataFrame({"owner": owners, "value": values}).set_sorted("owner")
    lists = rows.group_by("owner", maintain_order=True).agg("value")
    at = np.full(count, lists.height)
    at[lists["owner"].to_numpy()] = np.arange(lists.height)
    return lists["value"].append(pl.Series([[]], dtype=pl.List(values.dtype))).gather(at)
