"""The default: cover what the model is unsure of, or everything while there is no model."""

from contextlib import suppress

import numpy as np
import polars as pl

from labelwright.active.picking.pool import NothingToRankBy, Pool, as_picks
from labelwright.classification.contents import is_table_project
from labelwright.classification.pool import RowUnits
from labelwright.core.arrays import Floats
from labelwright.core.batch import positions
from labelwright.core.errors import LabelwrightError
from labelwright.detection.picking.frames import by_hindsight, is_all_tracked
from labelwright.detection.picking.pages import doubtful_pages
from labelwright.detection.picking.survey import Survey
from labelwright.detection.picking.units import ImageUnits

COVERAGE, DOUBT = "coverage", "doubt"
# Embedding the candidates for a larger batch would take many minutes.
_MOST_IMAGES_TO_SPREAD = 500
# When every row is picked, only the order is at stake, and the rest follow at random.
_MOST_ROWS_TO_ORDER = 1000
# Early and late. Once a table's classes are mapped out, what is left to learn is their borders.
_LABELS_A_CLASS, _BREADTH, _SAY_OF_TREES = (15, 25), (10.0, 2.0), (0.5, 0.2)


def auto(pool: Pool, budget: int, generator: np.random.Generator) -> pl.DataFrame:
    if pool.workspace.file.settings.regions and not is_table_project(pool.workspace):
        return doubtful_pages(pool, budget, generator)
    if is_all_tracked(pool):
        with suppress(NothingToRankBy):
            return by_hindsight(pool, budget, generator)
    return (_rows if is_table_project(pool.workspace) else _images)(pool, budget, generator)


def _rows(pool: Pool, budget: int, generator: np.random.Generator) -> pl.DataFrame:
    from labelwright.methods.feature_scaling import looks_like_a_table
    from labelwright.methods.selection import coverage, doubtful_coverage, margin

    rows = RowUnits(pool, budget, generator)
    if budget >= pool.items.height:
        budget = min(budget, _MOST_ROWS_TO_ORDER)
    try:
        doubt = margin(rows.blended(lambda: _refit(rows)))
    except NothingToRankBy:
        return as_picks(rows.items[coverage(rows.features, budget, rows.seen, generator)], COVERAGE)
    try:
        features = rows.features
    except NothingToRankBy:
        return as_picks(rows.ranked(doubt, budget, generator), DOUBT)
    breadth = _by_stage(rows, _BREADTH) if looks_like_a_table(features) else _BREADTH[0]
    chosen = doubtful_coverage(features, doubt, budget, rows.seen, generator, breadth=breadth)
    return as_picks(rows.items[chosen], DOUBT)


def _refit(rows: RowUnits) -> Floats:
    """Trees see what a plane cannot in a table's columns. On words they only blur its doubt."""
    from labelwright.methods.feature_scaling import looks_like_a_table

    if not looks_like_a_table(rows.lessons()[0]):
        return rows.refitted("linear", balanced=True)
    trees = _by_stage(rows, _SAY_OF_TREES)
    return (1 - trees) * rows.refitted("linear") + trees * rows.refitted("extra-trees")


def _by_stage(rows: RowUnits, early_and_late: tuple[float, float]) -> float:
    a_class = np.count_nonzero(rows.labels >= 0) / rows.n_classes
    return float(np.interp(a_class, _LABELS_A_CLASS, early_and_late))


def _images(pool: Pool, budget: int, generator: np.random.Generator) -> pl.DataFrame:
    from labelwright.methods.selection import coverage

    survey = Survey(pool, budget)
    spreads = pool.has_pixels and budget < pool.items.height and budget <= _MOST_IMAGES_TO_SPREAD
    candidates = survey.shortlist if spreads else survey.candidates
    boxes = survey.boxes(candidates)
    merit, how = survey.merit(candidates, boxes), DOUBT if boxes.height else COVERAGE
    if spreads:
        try:
            units = ImageUnits(pool, candidates, survey.seen)
        except LabelwrightError as error:
            pool.notes.append(f"Near-duplicates were not skipped, for want of DINOv2. {error}")
        else:
            own = np.where(units.seen, 0, merit[positions(units.items, candidates)])
            chosen = coverage(units.features, budget, units.seen, generator, doubt=own, merit=own)
            return as_picks(units.items[chosen], how)
    if boxes.is_empty():
        raise NothingToRankBy("boxes from `label` or `train`")
    ranked = pool.items[positions(candidates, pool.items["item"])].with_columns(merit=merit)
    ranked = ranked[generator.permutation(ranked.height)]
    # Frames of one video say much the same, so each counts for less than the one before.
    place = pl.col("merit").rank("ordinal", descending=True).over(pl.coalesce("group", "item"))
    ranked = ranked.sort(pl.col("merit") / place, descending=True, maintain_order=True)
    return as_picks(ranked["item"].head(budget), how)
