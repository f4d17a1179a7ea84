"""People's labels, an image at a time, in the arrays that learning and checking take."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from labelwright.core.arrays import any_along
from labelwright.core.batch import PARTIAL, UNKNOWN, Batch, positions
from labelwright.core.boxes import CORNERS, corners
from labelwright.detection.export.gaps import as_items
from labelwright.detection.labels.answers import VERDICTS
from labelwright.detection.steps.supervision import LabelledImage
from labelwright.methods.human_boxes import OBJECT, REFUSED, REGION, HumanBoxes


class HumanLabels:
    """People's word, by image: a batch, and single boxes that are right or wrong."""

    def __init__(
        self,
        truth: Batch,
        singles: pl.DataFrame | None = None,
        judged: Sequence[str] | pl.Series = (),
    ) -> None:
        self._truth, self._judged = truth, set(judged)
        boxes = truth.boxes.filter("keep").with_columns(
            kind=pl.when("ignore").then(REGION).otherwise(OBJECT)
        )
        boxes = boxes.with_columns(item=truth.items.gather(boxes["image"]))
        self._singles = VERDICTS.to_frame() if singles is None else singles
        extra = self._singles.with_columns(kind=pl.when("right").then(OBJECT).otherwise(REFUSED))
        columns = ("item", "class", *CORNERS, "kind")
        self._boxes = pl.concat([boxes.select(columns), extra.select(columns)])

    def items(self) -> pl.Series:
        known = self._truth.items.filter(any_along(self._truth.coverage != UNKNOWN, 1))
        return pl.concat([known, self._singles["item"]])

    def marked(self, images: pl.DataFrame) -> list[LabelledImage]:
        truth = self._truth
        wanted = self._boxes.filter(pl.col("item").is_in(images["item"].implode()))
        by_item = wanted.partition_by("item", as_dict=True)
        found = []
        rows = positions(images["item"], truth.items)
        for item, row in zip(as_items(images), rows, strict=True):
            own = by_item.get((item.id,), wanted.clear())
            columns, kinds = truth.columns_of(own), own["kind"].to_numpy()
            coverage = (
                truth.coverage[row].copy() if row >= 0 else np.full(len(truth.classes), UNKNOWN)
            )
            np.maximum.at(coverage, columns[kinds == OBJECT], PARTIAL)
            marks = HumanBoxes(coverage, corners(own), columns, kinds, item.id in self._judged)
            found.append(LabelledImage(item, marks))
        return found
