"""What is known of the images: by people, and by the newest model."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from labelwright.active.picking.pool import Pool
from labelwright.core.arrays import Floats
from labelwright.core.batch import Batch, positions
from labelwright.detection.labels.gold_copies import gold_or_copy
from labelwright.detection.labels.truth import human_truth
from labelwright.detection.picking import predictions
from labelwright.methods.comparison import narrowed
from labelwright.store.current_run import current_run

if TYPE_CHECKING:
    from labelwright.methods.selection.prospects import Prospects

_USUAL_SAMPLE, _CANDIDATES_A_PICK = 400, 4
_MOST_SEEN = 400
# The run's boxes are read for no more images than this, which bounds time and memory.
_MOST_RANKED = 100_000


class Survey:
    """What one pick knows of the images: people's labels, and the newest predictions."""

    def __init__(self, pool: Pool, budget: int) -> None:
        self.pool, self._budget = pool, budget
        self.run, student = current_run(pool.workspace), predictions.newest_student(pool)
        can_run = student and pool.has_pixels and predictions.is_newer(pool, student, self.run)
        self.student = student if can_run else None
        """The student to predict with, if it is newer than the run's detector."""

    @cached_property
    def truth(self) -> Batch:
        """People's labels, without gold."""
        return human_truth(self.pool.workspace, self.pool.classes, self.pool.progress)

    @cached_property
    def seen(self) -> pl.Series:
        """The latest of the seen images, without copies of gold ones."""
        latest = self.pool.seen.tail(_MOST_SEEN)
        return latest.filter(~gold_or_copy(self.pool.workspace, latest, self.pool.progress))

    @cached_property
    def ranked(self) -> pl.Series:
        """The free images; or of very many, the lowest ids, which are a random sample."""
        free = self.pool.items["item"]
        most = max(_MOST_RANKED, self.pool.options.sample or 0, _CANDIDATES_A_PICK * self._budget)
        if len(free) > most:
            self.pool.notes.append(f"Ranked a random {most:,} of {len(free):,} images.")
        return free.head(most)

    @cached_property
    def shortlist(self) -> pl.Series:
        """The free images that a model may be run on: the run's best, and a random sample.

        Ids are hashes, so the lowest are a random sample, and much the same one each round.
        """
        free = self.pool.items["item"]
        most = self.pool.options.sample or max(_USUAL_SAMPLE, _CANDIDATES_A_PICK * self._budget)
        if len(free) <= most:
            return free
        self.pool.notes.append(
            f"Examined {most:,} of {len(free):,} images; --sample sets how many."
        )
        merit = self.prospects(self.ranked, self._from_labels(self.ranked)).merit()
        best = self.ranked.gather(np.argsort(-merit, kind="stable")[: most // 2])
        return pl.concat([best, free.head(most)]).unique(maintain_order=True).head(most)

    @property
    def candidates(self) -> pl.Series:
        """The free images whose boxes are cheap to see."""
        limited = self.student or self.pool.options.sample
        return self.shortlist if limited else self.ranked

    def boxes(self, items: pl.Series) -> pl.DataFrame:
        """PREDICTIONS by the newest student, or else the current ones, recalibrated by answers."""
        if self.student:
            return predictions.by_student(self.pool, self.student, items)
        return self._from_labels(items)

    def outcomes(self, boxes: pl.DataFrame) -> Floats:
        """(B,) people's verdict on each box: 1, 0, or NaN for none."""
        return predictions.outcomes(self.pool, boxes, narrowed(self.truth, self.seen))

    def prospects(self, items: pl.Series, boxes: pl.DataFrame) -> "Prospects":
        """What these images would teach and cost, going by those of the `boxes` that they hold."""
        from labelwright.methods.selection.prospects import Prospects

        boxes = predictions.with_rivals(self.pool, None if self.student else self.run, boxes)
        boxes = boxes.filter(pl.col("item").is_in(items.implode()))
        chances, discord, classes = (boxes[n].to_numpy() for n in ("score", "discord", "class"))
        known, rates = predictions.class_counts(self.truth), self.pool.workspace.file.settings.rates
        images = positions(boxes["item"], items)
        return Prospects.of(chances, discord, classes, images, len(items), 1.0 * known, rates)

    def _from_labels(self, items: pl.Series) -> pl.DataFrame:
        boxes = predictions.by_machines(self.pool, pl.concat([items, self.seen]))
        # A student has trained on the answered images, so they do not show its errors elsewhere.
        if not (self.run and predictions.by_a_student(self.run)):
            scores = predictions.corrected(boxes, self.outcomes(boxes), len(self.pool.classes))
            boxes = boxes.with_columns(score=pl.Series(scores, dtype=pl.Float32))
        return boxes.filter(pl.col("item").is_in(items.implode()))
