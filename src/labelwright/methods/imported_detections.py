"""Turn another program's scored boxes into thresholds and candidates, on many images at once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise

import numpy as np
import polars as pl

from labelwright.core.arrays import Bools, Floats, Ints
from labelwright.core.boxes import corners
from labelwright.core.detections import Detections
from labelwright.core.ontology import Ontology
from labelwright.core.policy import Policy
from labelwright.methods.assessment import count_doubts
from labelwright.methods.merging import SAME_OBJECT_IOU
from labelwright.methods.naming import name_boxes
from labelwright.methods.operating_point import ScoreLevels
from labelwright.methods.overlaps import find_overlaps, suppress
from labelwright.methods.probability import sigmoid

# No classifier's log-odds reach further, and no log-odds that were cut off at zero do either.
_FURTHEST_LOG_ODDS = 20
_BOXES_A_SHARD, _IMAGES_A_SHARD = 200_000, 50_000
_SAMPLED_SHARDS = 3


@dataclass(frozen=True)
class ScoreScale:
    """How a file's scores are put between 0 and 1. Their order never changes."""

    kind: str
    low: float = 0.0
    high: float = 1.0

    @classmethod
    def of(cls, scores: Floats) -> "ScoreScale":
        """The scale that the range of these scores suggests."""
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
        """The scores, between 0 and 1."""
        if self.kind == "log-odds":
            shares = sigmoid(scores.clip(-_FURTHEST_LOG_ODDS, _FURTHEST_LOG_ODDS))
        elif self.kind == "log-probabilities":
            shares = np.exp(scores)
        else:
            shares = (scores - self.low) / (self.high - self.low)
        return shares.clip(0, 1).astype(np.float32)


@dataclass(frozen=True)
class _Merged:
    """Which boxes show one object, with an entry for each box. Only a leader's entries count."""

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
        """The boxes that stand for an object."""
        return np.flatnonzero(self.leader == np.arange(len(self.leader)))


class ScoredBoxes:
    """Another program's scored boxes, merged by the rules for a detector's own, a shard at a time.

    `boxes` are in order of `row`, which numbers the images from 0 to `images`. They have a `score`,
    the corners, and in `column` their class's position in `classes`. Number the images in the order
    of their ids: those are hashes, so the first shards are a random sample.
    """

    def __init__(
        self,
        boxes: pl.DataFrame,
        images: int,
        scale: ScoreScale,
        classes: Sequence[str],
        ontology: Ontology,
        policy: Policy,
    ) -> None:
        self._boxes, self.scale, self._classes = boxes, scale, list(classes)
        self._ontology, self._policy = ontology, policy
        self.counts = np.bincount(boxes["row"].to_numpy(), minlength=images)
        """How many boxes each image has."""
        self._starts = np.cumsum(self.counts) - self.counts
        self._sampled: dict[bytes, tuple[Detections, _Merged]] = {}

    def shards(self) -> Iterator[Ints]:
        """The images that have boxes, in shards that bound memory."""
        return cut_into_shards(np.flatnonzero(self.counts), self.counts)

    def thresholds(self) -> dict[str, float]:
        """Each class's threshold on the scale from 0 to 1, estimated from the first shards."""
        levels, names = ScoreLevels(self._classes), pl.Series(self._classes, dtype=pl.String)
        for rows in islice(self.shards(), _SAMPLED_SHARDS):
            found, merged = self._sampled[rows.tobytes()] = self._merge(self._on(rows))
            guess, scores = merged.guess[merged.leads], found.scores[merged.leads]
            levels.add(pl.DataFrame({"class": names.gather(guess), "unverified_score": scores}))
        return levels.thresholds(self._policy)

    def resolve(self, rows: Ints) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The boxes on these images, and their candidates as `checks.decide` takes them.

        Each box gains its `class` by name and a `claim`, which counts from 0 on each image.
        A candidate has the columns of the box that stands for it.
        """
        boxes, counts = self._on(rows), self.counts[rows]
        sampled = self._sampled.pop(rows[counts > 0].tobytes(), None)
        found, merged = sampled or self._merge(boxes)
        claims = boxes.with_columns(
            pl.Series("class", self._classes, pl.String).gather(found.classes),
            claim=_within(counts).astype(np.int32),
        )
        return claims, _candidates_of(claims, found, merged, self._classes)

    def _on(self, rows: Ints) -> pl.DataFrame:
        counts = self.counts[rows]
        return self._boxes[np.repeat(self._starts[rows], counts) + _within(counts)]

    def _merge(self, boxes: pl.DataFrame) -> tuple[Detections, _Merged]:
        scores = self.scale.apply(boxes["score"].to_numpy())
        found = Detections.on_whole_image(corners(boxes), scores, boxes["column"].to_numpy())
        scenes = pl.col("row").rle_id()
        if "track" in boxes.columns and boxes["track"].count():
            # Boxes of two tracks are two objects however they overlap, so they are never compared.
            scenes = pl.struct("row", "track").rank("dense")
        numbers = boxes.select(scenes).to_series().to_numpy()
        return found, _merge(numbers, found, self._classes, self._ontology, self._policy.rival)


def cut_into_shards(rows: Ints, counts: Ints) -> Iterator[Ints]:
    """The images `rows`, in shards that bound memory. `counts` has every image's count of boxes."""
    weights = np.maximum(counts[rows], _BOXES_A_SHARD // _IMAGES_A_SHARD)
    shard = (weights.cumsum() - weights) // _BOXES_A_SHARD
    edges = [*np.unique(shard, return_index=True)[1], len(rows)]
    return (rows[start:stop] for start, stop in pairwise(edges))


def _within(counts: Ints) -> Ints:
    """0 to `count` for each of `counts`, end to end."""
    return np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)


def _merge(
    images: Ints, found: Detections, classes: list[str], ontology: Ontology, rival: float
) -> _Merged:
    # Each image is moved to a stretch of its own, so that boxes of two are never compared.
    boxes = found.boxes.astype(np.float64)
    stretch = boxes.max(initial=0) - boxes.min(initial=0) + 1
    boxes[:, ::2] += (images * stretch)[:, None]
    pairs = find_overlaps(boxes, SAME_OBJECT_IOU)
    alike = found.classes[pairs.box] == found.classes[pairs.other]
    winner = suppress(pairs.where(alike & (pairs.iou > SAME_OBJECT_IOU)), found.scores)
    won = winner == np.arange(len(found))
    pairs = pairs.where(won[pairs.box] & won[pairs.other])
    naming = name_boxes(found, found.scores, pairs, classes, ontology, rival)
    contested = {box: naming.names[box] for box in np.flatnonzero(naming.contested).tolist()}
    kin = pairs.where(found.classes[pairs.box] == found.classes[pairs.other])
    doubts = count_doubts(found.scores, kin)
    return _Merged(naming.leader[winner], found.classes[naming.guess], contested, *doubts)


def _candidates_of(
    claims: pl.DataFrame, found: Detections, merged: _Merged, classes: Sequence[str]
) -> pl.DataFrame:
    """`claims` has one row for each box of `found`."""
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
