"""Score one batch against another that is taken as the truth."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from labelwright.core.arrays import Bools, Floats, Ints
from labelwright.core.batch import FULL, Batch, positions
from labelwright.core.labels import ACCEPTED
from labelwright.methods import scoring
from labelwright.methods.copies import as_truth
from labelwright.methods.intervals import Estimate
from labelwright.methods.matching import IOU, Overlap
from labelwright.methods.overlay import overlay


@dataclass(frozen=True)
class Scores(scoring.PrecisionRecall):
    """The scores of a set of boxes: AP over all candidates, and the rest of the default export."""

    objects: int
    ap50: float | None
    ap50_95: float | None
    accepted_precision: Estimate
    accepted_recall: Estimate


@dataclass(frozen=True)
class Judged:
    """The outcome of one class's boxes, on the images where both sides examined it in full."""

    scores: Floats
    outcome: Ints
    """At the chosen overlap, then at each of COCO's. (boxes, 11)."""
    kept_counts: Ints
    """Right, wrong and true boxes on each image, for the best guesses. (images, 3)."""
    accepted_counts: Ints

    @property
    def objects(self) -> int:
        """The number of true boxes."""
        return int(self.kept_counts[:, 2].sum())

    def average_precision(self, column: int = 1) -> float:
        """The AP at one column of `outcome`; by default at IoU 0.5."""
        return scoring.average_precision(self.scores, self.outcome[:, column], self.objects)


@dataclass(frozen=True)
class Comparison:
    """The outcome of matching one batch's boxes with the true ones, by class."""

    items: pl.Series
    by_class: dict[str, Judged]

    def ap50_by_class(self) -> dict[str, float]:
        """The AP at IoU 0.5 of each class that has a true box."""
        return {
            n: judged.average_precision() for n, judged in self.by_class.items() if judged.objects
        }

    def scores(self, groups: Ints, names: Sequence[str] | None = None) -> Scores:
        """The scores of these classes together. `groups` numbers each image's group."""
        chosen = [self.by_class[name] for name in names or self.by_class]
        present = [judged for judged in chosen if judged.objects]
        levels = range(1, 1 + len(scoring.COCO_OVERLAPS))
        ap = np.array([[judged.average_precision(c) for c in levels] for judged in present])
        kept = scoring.estimates(sum(j.kept_counts for j in chosen), groups)
        accepted = scoring.estimates(sum(j.accepted_counts for j in chosen), groups)
        return Scores(
            objects=sum(judged.objects for judged in chosen),
            ap50=round(float(ap[:, 0].mean()), 4) if present else None,
            ap50_95=round(float(ap.mean()), 4) if present else None,
            **vars(kept),
            accepted_precision=accepted.precision,
            accepted_recall=accepted.recall,
        )


def merge_truth(batches: Sequence[Batch], classes: Sequence[str]) -> Batch:
    """Several batches as one truth. Where two cover an image's class, the last one stands."""
    items = pl.concat([pl.Series("item", [], pl.String), *(b.items.alias("item") for b in batches)])
    return as_truth(overlay(batches[::-1], items.unique(maintain_order=True), classes).merged)


def compare(
    labels: Batch,
    truth: Batch,
    overlap: float | Mapping[str, float] = 0.5,
    matching: Overlap = IOU,
) -> Comparison:
    """Match a batch's boxes with the true ones, class by class.

    An image or class that either side did not examine in full counts neither way.

    `overlap` is the least overlap of a match, for every class or for each; `matching` measures it.
    """
    rows = positions(truth.items, labels.items)
    both = np.zeros(truth.coverage.shape, bool)
    both[rows >= 0] = labels.coverage[rows[rows >= 0]] == FULL
    both &= truth.coverage == FULL
    shared = np.flatnonzero(both.any(axis=1))
    items = truth.items.gather(shared)
    found, true = (_on(batch, items) for batch in (labels, truth))
    found = found.filter(~pl.col("ignore"), pl.col("class").is_in(list(truth.classes)))
    found, true = (t.with_columns(column=truth.columns_of(t)) for t in (found, true))
    least = overlap if isinstance(overlap, Mapping) else dict.fromkeys(truth.classes, overlap)
    levels = np.array([least[name] for name in truth.classes], float)
    judged: dict[int, Judged] = {}
    for level in np.unique(levels):
        overlaps = np.array([level, *scoring.COCO_OVERLAPS])
        judged |= _judge(found, true, both[shared] & (levels == level), overlaps, matching)
    return Comparison(items, {truth.classes[column]: judged[column] for column in sorted(judged)})


def group_numbers(items: pl.DataFrame, chosen: pl.Series) -> Ints:
    """Each chosen image's group, numbered from 0. An image with no group is its own."""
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
    matching: Overlap,
) -> dict[int, Judged]:
    """By class position. `examined` is (images, classes); each such cell is matched on its own."""
    columns, images = np.flatnonzero(examined.any(axis=0)), len(examined)
    # A region without a class holds for each.
    is_general = pl.col("column") < 0
    each = pl.DataFrame({"column": columns}).cast(true.schema["column"])
    regions = true.filter(is_general).drop("column").join(each, how="cross")
    true = pl.concat([true.filter(~is_general), regions])
    found, true = (
        table.filter(examined[table["image"].to_numpy(), table["column"].to_numpy()]).with_columns(
            cell=pl.col("column").cast(pl.Int64) * images + pl.col("image")
        )
        for table in (found, true)
    )
    found = found.sort("cell", "score", descending=[False, True], maintain_order=True)
    true = true.sort("cell", maintain_order=True)
    boxes, true_boxes, ignored = (
        matching.shapes(found),
        matching.shapes(true),
        true["ignore"].to_numpy(),
    )
    cell, true_cell = found["cell"].to_numpy(), true["cell"].to_numpy()
    truth = true_boxes, true_cell, ignored
    outcome = scoring.match_images(boxes, cell, *truth, overlaps, matching)

    def counts(subset: Bools) -> Ints:
        """Each subset is matched afresh: a box left out of it must not use up a true box."""
        own = cell[subset]
        result = (
            outcome
            if subset.all()
            else scoring.match_images(boxes[subset], own, *truth, overlaps[:1], matching)
        )
        owners = (
            own[result[:, 0] == scoring.RIGHT],
            own[result[:, 0] == scoring.WRONG],
            true_cell[~ignored],
        )
        sums = [np.bincount(owner, minlength=examined.size) for owner in owners]
        return np.stack(sums, axis=1).reshape(examined.shape[1], images, 3)

    kept, accepted = (
        counts(found["keep"].to_numpy()),
        counts(found["state"].eq_missing(ACCEPTED).to_numpy()),
    )
    scores = found["score"].fill_null(1).to_numpy()
    starts, ends = (
        np.searchsorted(cell, edge * images).tolist() for edge in (columns, columns + 1)
    )
    return {
        column: Judged(scores[start:end], outcome[start:end], kept[column], accepted[column])
        for column, start, end in zip(columns.tolist(), starts, ends, strict=True)
    }
