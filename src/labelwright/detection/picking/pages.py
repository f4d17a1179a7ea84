"""The default strategy for documents."""

import numpy as np
import polars as pl

from labelwright.active.picking.pool import NothingToRankBy, Pool, as_picks
from labelwright.core.labels import REJECTED
from labelwright.store.current_run import current_run

# What one field with each reason counts for. Its score's own variance adds at most 0.25.
_WORTH = {
    "unlocated": 1.0,
    # Nothing of such a page is exported until someone has looked.
    "unreadable": 5.0,
    "rules_silent": 1.0,
    "student_disagrees": 1.0,
    "unclear_text": 0.75,
    "rule_objects": 0.5,
}


def doubtful_pages(pool: Pool, budget: int, generator: np.random.Generator) -> pl.DataFrame:
    """The pages that were badly read, or where the student and the rules disagree."""
    run = current_run(pool.workspace)
    if run is None or not run.has_role("reader"):
        raise NothingToRankBy("a run of `label` with region rules")
    score, reasons = pl.col("score"), pl.col("reasons").list
    worth = pl.sum_horizontal(reasons.contains(name) * value for name, value in _WORTH.items())
    pages = (
        run.scan("labels")
        .filter(pl.col("state") != REJECTED, pl.col("item").is_in(pool.items["item"].implode()))
        .group_by("item")
        .agg(doubt=(worth + score * (1 - score)).sum())
        .sort("item")
        .collect()
    )
    pages = pages[generator.permutation(pages.height)]
    ranked = pages.sort("doubt", descending=True, maintain_order=True)
    return as_picks(ranked["item"].head(budget), "doubt")
