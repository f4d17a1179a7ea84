"""The labelled images that a student is scored on, and its AP50 on them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np
import polars as pl

from labelwright.active.loop.metrics import FOLDS, Metrics, standard_error
from labelwright.core.arrays import Bools, Ints
from labelwright.core.batch import FULL, Batch
from labelwright.core.dataset import BoxDataset
from labelwright.detection.labels.batches import dataset_batch
from labelwright.methods import scoring
from labelwright.methods.comparison import compare, group_numbers, narrowed
from labelwright.methods.splitting import folds_in_order
from labelwright.store.loops import Score
from labelwright.store.workspace import Workspace

RECALL_AT = 0.4
"""The score from which a student's box counts as found."""
Readable = Callable[[Sequence[str | None]], Bools]
"""Tells which of these image files a model can read."""


@dataclass(frozen=True)
class EvalSet:
    """A fixed set of images with the truth on them."""

    images: BoxDataset
    items: pl.Series
    groups: Ints
    truth: Batch

    @classmethod
    def of_project(
        cls, workspace: Workspace, truth: Batch, readable: Readable, most: int | None = None
    ) -> "EvalSet | None":
        """An evaluation set of up to `most` readable images that `truth` covers for some class."""
        examined = truth.items.filter((truth.coverage == FULL).any(axis=1)).implode()
        items = workspace.items.table()
        # Ids are hashes, so the lowest are a random sample.
        table = items.filter(pl.col("item").is_in(examined)).sort("item").slice(0, most)
        table = table.filter(readable(table["path"].to_list()))
        if not table.height:
            return None
        images = BoxDataset.build(
            truth.classes, table["name", "path", "width", "height"].to_dict(), {}
        )
        return cls(images, table["item"], group_numbers(items, table["item"]), truth)

    @classmethod
    def of_synthetic(cls, pages: BoxDataset) -> "EvalSet | None":
        """Synthetic pages, which carry their own truth. None if there are none."""
        if not pages.images.height:
            return None
        items = pages.images["path"].alias("item")
        return cls(pages, items, np.arange(len(items)), as_truth(pages, items))

    def as_predictions(self, boxes: pl.DataFrame) -> Batch:
        """A student's boxes on these images, with those from `RECALL_AT` up as its best guesses."""
        found = replace(self.images, boxes=boxes)
        batch = dataset_batch(
            "student", "machine", found, self.items, found.classes, lambda c: [c], {}
        )
        return replace(batch, boxes=batch.boxes.with_columns(keep=pl.col("score") >= RECALL_AT))


def as_truth(dataset: BoxDataset, items: pl.Series) -> Batch:
    """A dataset's labels as the truth on its `items`, whoever made them."""
    return dataset_batch("truth", "human", dataset, items, dataset.classes, lambda c: [c], {})


def ap50(found: Batch | None, truth: Batch, units: Callable[[Batch], Ints]) -> Metrics | None:
    """The mean AP50 over the classes that have an object. `units` numbers a batch's groups."""
    from scipy.special import stdtrit

    truth = narrowed(truth, truth.items.filter((truth.coverage == FULL).any(axis=1)))
    if found is None or truth.items.is_empty():
        return None
    fold = folds_in_order(units(truth), FOLDS)
    parts = [
        compare(found, narrowed(truth, truth.items.filter(fold == n))) for n in np.unique(fold)
    ]

    def without(skipped: int | None) -> float | None:
        by_class = []
        for name in truth.classes:
            own = [p.by_class.get(name) for n, p in enumerate(parts) if n != skipped]
            judged = [one for one in own if one]
            if objects := sum(one.objects for one in judged):
                scores = np.concatenate([one.scores for one in judged])
                outcome = np.concatenate([one.outcome[:, 0] for one in judged])
                by_class.append(scoring.average_precision(scores, outcome, objects))
        return fmean(by_class) if by_class else None

    if (value := without(None)) is None:
        return None
    left_out = np.array([value if v is None else v for v in map(without, range(len(parts)))])
    low = high = None
    if 0 < (error := standard_error(left_out)) < np.inf:
        reach = float(stdtrit(len(parts) - 1, 0.975)) * error
        low, high = round(max(value - reach, 0), 4), round(min(value + reach, 1), 4)
    items = sum(len(part.items) for part in parts)
    return Metrics(Score(value=round(value, 4), low=low, high=high, items=items), left_out)
