"""The `masks` strategy: images whose machine masks are likeliest to be wrong."""

from typing import Any

import polars as pl
from numpy.random import Generator

from labelwright.active.picking.pool import Pool
from labelwright.active.picking.strategies import suspect_picks
from labelwright.core.boxes import CORNERS
from labelwright.core.errors import LabelwrightError
from labelwright.core.geometry import CLEARED
from labelwright.detection.labels.current import CurrentLabels, Scope
from labelwright.formats.export import HUMAN_MASK
from labelwright.methods.masks.styles import DOUBTFUL
from labelwright.store.masks import BOX_KEY

_MOST_AN_IMAGE = 5


def doubtful_masks(pool: Pool, budget: int, generator: Generator) -> pl.DataFrame:
    """The images with the most doubtful machine masks, each of which the reviewer is shown."""
    workspace = pool.workspace
    if not (workspace.file.settings.masks and workspace.masks.stamp()):
        raise LabelwrightError("The project has no machine masks. Run `labelwright segment`.")
    poor = workspace.masks.read(pool.items["item"]).filter(pl.col("quality") < DOUBTFUL)
    found: dict[str, list[dict[str, Any]]] = {}
    if poor.height:
        boxes = CurrentLabels(workspace, Scope(items=poor["item"])).boxes()
        boxes = boxes.filter("keep", ~pl.col("ignore"), ~HUMAN_MASK, ~CLEARED)
        boxes = boxes.join(poor.select(*BOX_KEY, "quality"), BOX_KEY).sort("quality", *BOX_KEY)
        boxes = boxes.filter(pl.int_range(pl.len()).over("item") < _MOST_AN_IMAGE)
        doubt = (1 - pl.col("quality")).sum().over("item")
        for row in boxes.sort(doubt, descending=True, maintain_order=True).iter_rows(named=True):
            why = "its mask may be wrong" if row["mask"] else "no mask fitted it"
            box = [row[corner] for corner in CORNERS]
            found.setdefault(row["item"], []).append(
                {"class": row["class"], "box": box, "why": why, "origin": "mask"}
            )
    return suspect_picks(pool, found, budget)
