"""Score one batch against another that is taken as the truth."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from labelwright.core.arrays import Bools, Floats, Ints
from labelwright.core.batch import FULL, Batch, positions
from labelwright.core.boxes import corners
from labelwright.core.labels import ACCEPTED
from labelwright.methods import scoring
from labelwright.methods.copies import as_truth
from labelwright.methods.intervals import Estimate, ratio, unit_sums
from labelwright.methods.lidar.geometry import solids
from labelwright.methods.overlay import overlay
from labelwright.workflows.results import Scores


@dataclass(frozen=True)
class Judged:
    """One class's boxes, on the pictures where both sides examined it in full."""

    scores: Floats
    outcome: Ints
    """At the chosen overlap, then at each of COCO's. (boxes, 11)."""
    kept_counts: Ints
    """Right, wrong and true boxes on each picture, for the best guesses. (pictures, 3)."""
    accepted_counts: Ints

    @property
    def objects(self) -> int:
        return int(self.kept_counts[:, 2].sum())

    def average_precision(self, column: int = 1) -> float:
        return scoring.average_precision(self.scores, self.outcome[:, column], self.objects)


@dataclass(frozen=True)
class Comparison:
    items: pl.Series
    by_class: dict[str, Judged]

    def ap50_by_class(self) -> dict[str, float]:
        return {
            n: judged.average_precision() for n, judged in self.by_class.items() if judged.objects
        }

    def scores(self, groups: Ints, names: Sequence[str] | None = None) -> Scores:
        """Over these classes together. `groups` numbers the independent unit of each picture."""
        chosen = [self.by_class[name] for name in names or self.by_class]
        present = [judged for judged in chosen if judged.objects]
        levels = range(1, 1 + len(scoring.COCO_OVERLAPS))
        ap = np.array([[judged.average_precision(c) for c in levels] for judged in present])
        precision, recall, f1 = estimates(sum(j.kept_counts for j in chosen), groups)
        accepted = estimates(sum(j.accepted_counts for j in chosen), groups)
        return Scores(
            objects=sum(judged.objects for judged in chosen),
            ap50=round(float(ap[:, 0].mean()), 4) if present else None,
            ap50_95=round(float(ap.mean()), 4) if present else None,
            precision=precision,
            recall=recall,
            f1=f1,
            accepted_precision=accepted[0],
            accepted_recall=accepted[1],
        )


def merge_truth(batches: Sequence[Batch], classes: Sequence[str]) -> Batch:
    """Where two overlap, the one added last stands."""
    items = pl.concat([pl.Series("item", [], pl.String), *(b.items.alias("item") for b in batches)])
    return as_truth(overlay(batches[::-1], items.unique(maintain_order=True), classes).merged)


def compare(
    labels: Batch,
    truth: Batch,
    overlap: float | Mapping[str, float] = 0.5,
    matching: scoring.Matching = "iou",
) -> Comparison:
    """A picture or class that either side did not examine in full counts neither way.

    `overlap` holds for every class, or is given for each.
    """
    rows = positions(truth.items, labels.items)
    both = np.zeros(truth.coverage.shape, bool)
    both[rows >= 0] = labels.coverage[rows[rows >= 0]] == FULL
    both &= truth.coverage == FULL
    shared = np.flatnonzero(both.any(axis=1))
    items = truth.items.gather(shared)
    found, true = (_on(batch, items) for batch in (labels, truth))
    found = found.sort("image", "score", descending=[False, True], maintain_order=True)
    least = overlap if isinstance(overlap, Mapping) else dict.fromkeys(truth.classes, overlap)
    by_class = {
        name: _judge(
            found.filter(pl.col("class") == name, ~pl.col("ignore")),
            true.filter(pl.col("class").fill_null(name) == name).sort("image"),
            both[shared, column],
            np.array([least[name], *scoring.COCO_OVERLAPS]),
            matching,
        )
        for column, name in enumerate(truth.classes)
        if both[:, column].any()
    }
    return Comparison(items, by_class)


def group_numbers(items: pl.DataFrame, chosen: pl.Series) -> Ints:
    """From 0; a picture with no group is a group of its own."""
    rows = items[positions(chosen, items["item"])]
    return rows.select(pl.coalesce("group", "item").rank("dense") - 1).to_series().to_numpy()


def narrowed(batch: Batch, items: pl.Series) -> Batch:
    """The batch on those of `items` that it has."""
    rows = positions(items, batch.items)
    items = items.filter(rows >= 0)
    coverage = batch.coverage[rows[rows >= 0]]
    return Batch(batch.name, batch.kind, batch.classes, items, coverage, _on(batch, items))


def _on(batch: Batch, items: pl.Series) -> pl.DataFrame:
    rows = positions(batch.items, items)[batch.boxes["image"].to_numpy()]
    return batch.boxes.with_columns(image=rows).filter(pl.col("image") >= 0)


def _judge(
    found: pl.DataFrame,
    true: pl.DataFrame,
    examined: Bools,
    overlaps: Floats,
    matching: scoring.Matching,
) -> Judged:
    found, true = (t.filter(examined[t["image"].to_numpy()]) for t in (found, true))
    boxes, true_boxes, ignored = corners(found), corners(true), true["ignore"].to_numpy()
    if matching == "iou3d":
        boxes, true_boxes = (np.hstack([corners(t), solids(t)]) for t in (found, true))
    picture, true_picture = found["image"].to_numpy(), true["image"].to_numpy()
    subsets = (found["keep"].to_numpy(), found["state"].eq_missing(ACCEPTED).to_numpy())
    truth = true_boxes, true_picture, ignored
    outcome = scoring.match_pictures(boxes, picture, *truth, overlaps, matching)

    def counts(subset: Bools) -> Ints:
        """Each subset is matched afresh: a box left out of it must not use up a true box."""
        own = picture[subset]
        result = scoring.match_pictures(boxes[subset], own, *truth, overlaps[:1], matching)[:, 0]
        owners = own[result == scoring.RIGHT], own[result == scoring.WRONG], true_picture[~ignored]
        return np.stack([np.bincount(owner, minlength=len(examined)) for owner in owners], axis=1)

    return Judged(found["score"].fill_null(1).to_numpy(), outcome, *map(counts, subsets))


def estimates(counts: Ints | int, groups: Ints) -> list[Estimate]:
    """Precision, recall and F1, from each picture's right, wrong and true boxes."""
    right, wrong, objects = unit_sums(counts, groups).T
    return [
        ratio(right, right + wrong),
        ratio(right, objects),
        ratio(2 * right, right + wrong + objects),
    ]
