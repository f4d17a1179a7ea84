"""The `suspects` strategy for boxes: images whose human labels a model disagrees with."""

from typing import Any

import polars as pl
from numpy.random import Generator

from labelwright.active.picking.pool import Pool
from labelwright.active.picking.strategies import suspect_picks
from labelwright.core.errors import LabelwrightError
from labelwright.detection.audit.held_out import held_out_run
from labelwright.detection.audit.suspects import rank_suspects

_MOST_AN_IMAGE = 5


def suspect_images(pool: Pool, budget: int, generator: Generator) -> pl.DataFrame:
    """The images whose human boxes are likeliest to be missed, misplaced or misnamed."""
    if not (run := held_out_run(pool.workspace, pool.progress, pool.notes)):
        raise LabelwrightError(
            "`suspects` checks people's boxes against a model, and no image that was found has "
            "any; reviewed tracks don't count. Review some images, or use `labelwright add` for a "
            "labelled dataset with its images or with a model's detections."
        )
    ranked = rank_suspects(pool.workspace, pool.progress, run)
    # Every box has some score; an image is queued for those that come near its worst.
    serious = (pl.col("score") > 0) & (pl.col("score") >= pl.max("score").over("item") / 2)
    worst = ranked.filter(serious, pl.int_range(pl.len()).over("item") < _MOST_AN_IMAGE)
    found: dict[str, list[dict[str, Any]]] = {}
    for row in worst.iter_rows(named=True):
        why = f"it may be {row['kind']}"
        if row["suggested_class"] not in (None, row["class"]):
            why += f": the model sees {row['suggested_class']}"
        found.setdefault(row["item"], []).append(
            {"class": row["class"], "box": row["box"], "why": why}
        )
    return suspect_picks(pool, found, budget)
