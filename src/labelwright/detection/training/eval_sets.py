"""Fixed sets of pages on which every checkpoint is scored."""

from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from labelwright.core import pictures
from labelwright.core.arrays import Bools, Ints
from labelwright.core.batch import FULL, Batch, positions
from labelwright.core.dataset import BoxDataset
from labelwright.core.errors import ImageError
from labelwright.core.files import as_path
from labelwright.core.progress import Progress, silent
from labelwright.detection.labels.batches import dataset_batch
from labelwright.detection.training.photos import as_answers
from labelwright.methods.comparison import Comparison, compare, group_numbers
from labelwright.methods.scoring import PrecisionRecall
from labelwright.store.workspace import Workspace

if TYPE_CHECKING:
    from labelwright.training import PageStudent
    from labelwright.training.pages.lines import Reader

MOST_PAGES = 20
"""Of each kind, for one checkpoint."""


@dataclass(frozen=True)
class PageMetrics(PrecisionRecall):
    """At IoU 0.5, and all but AP50 at score 0.4."""

    pages: int
    ap50: float | None
    f1_by_class: dict[str, float | None]


@dataclass(frozen=True)
class EvalSet:
    pages: BoxDataset
    items: pl.Series
    groups: Ints
    truth: Batch

    @classmethod
    def of_project(cls, workspace: Workspace, truth: Batch, most: int | None) -> "EvalSet | None":
        """On the readable pages that `truth` has in full for some class."""
        examined = truth.items.filter((truth.coverage == FULL).any(axis=1)).implode()
        items = workspace.items.table()
        # Ids are hashes, so the lowest are a random sample.
        table = items.filter(pl.col("item").is_in(examined)).sort("item").slice(0, most)
        table = table.filter(readable(table["path"]))
        if not table.height:
            return None
        pages = BoxDataset.build(
            truth.classes, table["name", "path", "width", "height"].to_dict(), {}
        )
        return cls(pages, table["item"], group_numbers(items, table["item"]), truth)

    @classmethod
    def of_synthetic(cls, pages: BoxDataset) -> "EvalSet | None":
        if not pages.images.height:
            return None
        items = pages.images["path"].alias("item")
        truth = dataset_batch("synthetic", "human", pages, items, pages.classes, lambda c: [c], {})
        return cls(pages, items, np.arange(len(items)), truth)

    def sit(
        self, student: "PageStudent", read: "Reader", progress: Progress = silent
    ) -> Comparison:
        known = compress(self.truth.classes, (self.truth.coverage == FULL).any(axis=0))
        fields = not set(known).isdisjoint(student.fields)
        boxes = student.predict(self.pages, progress=progress, read=read, fields=fields)
        found = replace(self.pages, boxes=boxes)
        return compare(as_answers(found, self.items), self.truth)

    def grade(self, comparison: Comparison, classes: list[str] | None = None) -> PageMetrics | None:
        """Over those of `classes` that these pages are labelled for."""
        names = [name for name in comparison.by_class if classes is None or name in classes]
        if not names:
            return None
        groups = self.groups[positions(comparison.items, self.items)]
        scores = comparison.scores(groups, names)
        by_class = {name: comparison.scores(groups, [name]).f1.estimate for name in names}
        return PageMetrics(
            scores.precision, scores.recall, scores.f1, len(groups), scores.ap50, by_class
        )


def readable(paths: pl.Series) -> Bools:
    """By decoding, since a file that is cut short would otherwise end the training midway."""
    flags = np.zeros(len(paths), bool)
    for row, path in enumerate(paths):
        with suppress(ImageError):
            flags[row] = path is not None and bool(pictures.load(as_path(path), at_least=64))
    return flags
