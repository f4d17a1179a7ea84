"""Gold images, and the resized or recompressed copies that would leak them into training."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from labelwright.annotations.answers import gold_items
from labelwright.core import pictures
from labelwright.core.arrays import Bools
from labelwright.core.errors import ImageError
from labelwright.core.files import as_path
from labelwright.core.parts import reading_order
from labelwright.core.progress import Progress
from labelwright.ingest.name_index import namesakes
from labelwright.methods.near_duplicates import SKETCH_SIDE, copies_of, sketch
from labelwright.store.workspace import Workspace

_AT_ONCE = 256


def gold_or_copy(workspace: Workspace, items: pl.Series, progress: Progress) -> Bools:
    """Which of these items nothing may learn from."""
    gold = gold_items(workspace)
    if not (len(gold) and len(items)):
        return np.zeros(len(items), bool)
    table = workspace.items.table()
    pool = items.to_frame("item").join(table, on="item", how="left", maintain_order="left")
    named_alike = namesakes(pool, table.filter(pl.col("item").is_in(gold.implode())))
    known = (items.is_in(gold.implode()) | named_alike).to_numpy()
    return known | copies_of_gold(workspace, pool, table, progress)


def copies_of_gold(
    workspace: Workspace, pool: pl.DataFrame, everything: pl.DataFrame, progress: Progress
) -> Bools:
    """Which of `pool` show a gold image. Both tables are of the project's items."""
    gold = everything.filter(pl.col("item").is_in(gold_items(workspace).implode()))
    found = np.zeros(pool.height, bool)
    originals = _sketches(workspace, gold)
    if originals.any():
        for start in range(0, pool.height, _AT_ONCE):
            part = pool.slice(start, _AT_ONCE)
            found[start : start + _AT_ONCE] = copies_of(_sketches(workspace, part), originals)
            progress("Looking for copies of gold images", start + part.height, pool.height)
    return found


def _sketches(workspace: Workspace, items: pl.DataFrame) -> NDArray[np.uint8]:
    """An image that can't be read has a blank sketch, which matches nothing."""
    sketches = np.zeros((items.height, 3 * SKETCH_SIDE**2), np.uint8)
    ids, paths = items["item"].to_list(), items["path"].to_list()
    for row in reading_order(paths):
        item, path = ids[row], paths[row]
        if cached := workspace.cache.get("sketch", item):
            sketches[row] = cached["sketch"]
        elif path:
            try:
                sketches[row] = sketch(pictures.load(as_path(path), at_least=8 * SKETCH_SIDE))
            except ImageError:
                continue
            workspace.cache.put("sketch", item, {"sketch": sketches[row]})
    return sketches
