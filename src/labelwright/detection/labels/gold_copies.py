"""Gold images, and the copies that would leak them into training."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from labelwright.annotations.answers import gold_items
from labelwright.core import pictures
from labelwright.core.arrays import Bools, any_along
from labelwright.core.errors import ImageError
from labelwright.core.files import as_path
from labelwright.core.items import fingerprint
from labelwright.core.parts import reading_order
from labelwright.core.progress import Progress
from labelwright.ingest.name_index import namesakes
from labelwright.ingest.near_duplicates import count_uncompared, near_duplicates
from labelwright.methods.colour_sketches import SKETCH_SIDE, copies_of, sketch
from labelwright.store import census
from labelwright.store.code_stamp import code_stamp
from labelwright.store.workspace import Workspace

_AT_ONCE = 256
# An image is decoded once. When gold changes, its cached sketch is compared again.
_QUICK_IMAGES, _QUICK_SKETCHES = 300, 10_000
COPIES_OF_GOLD = "copies_of_gold"
"""The name under which a snapshot keeps them."""
_SKETCH, _COMPARED = "sketch", "gold-copies"


def gold_or_copy(workspace: Workspace, items: pl.Series, progress: Progress) -> Bools:
    """Which of these items are gold or a copy of gold, so that nothing may train on them."""
    gold = gold_items(workspace)
    if not (len(gold) and len(items)):
        return np.zeros(len(items), bool)
    originals, table = workspace.items.table(gold), workspace.items.table(items)
    pool = items.to_frame("item").join(table, on="item", how="left", maintain_order="left")
    known = (items.is_in(gold.implode()) | namesakes(pool, originals)).to_numpy()
    return known | copies_of_gold(workspace, pool, originals, progress)


def may_train(workspace: Workspace, items: pl.Series, progress: Progress) -> Bools:
    """Which of these items may be learned from: those that are not excluded, gold or its copy."""
    excluded = items.is_in(workspace.actions.excluded().implode()).to_numpy()
    return ~(excluded | gold_or_copy(workspace, items, progress))


def copies_of_gold(
    workspace: Workspace, pool: pl.DataFrame, gold: pl.DataFrame, progress: Progress
) -> Bools:
    """Which of `pool` show one of the `gold` images. Both are rows of the project's item table."""
    if workspace.frozen:
        copies = workspace.frozen.table(COPIES_OF_GOLD)["item"]
        return pool["item"].is_in(copies.implode()).to_numpy()
    found = _alike_in_colour(workspace, pool, gold, progress)
    if not gold["path"].count():
        return found
    both = pl.concat(one.select("item", "path") for one in (gold, pool))
    groups = near_duplicates(workspace, both, progress)
    with_gold = groups.filter(pl.col("item").is_in(gold["item"].implode()).any().over("copy"))
    return found | pool["item"].is_in(with_gold["item"].implode()).to_numpy()


def _alike_in_colour(
    workspace: Workspace, pool: pl.DataFrame, gold: pl.DataFrame, progress: Progress
) -> Bools:
    """A coarser test than for near-duplicates, which also takes the frames next to a gold one."""
    if not gold["path"].count() and not any(workspace.cache.has(_SKETCH, i) for i in gold["item"]):
        return np.zeros(pool.height, bool)
    compared = _compared(workspace, gold)
    waiting = pool.join(compared, on="item", how="anti", maintain_order="left")
    if waiting.height and (originals := _sketches(workspace, gold)).any():
        parts = [compared]
        for start in range(0, waiting.height, _AT_ONCE):
            part = waiting.slice(start, _AT_ONCE)
            sketches = _sketches(workspace, part)
            verdicts = part.select("item", copy=copies_of(sketches, originals))
            parts.append(verdicts.filter(any_along(sketches > 0, 1)))
            progress("Looking for copies of gold images", start + part.height, waiting.height)
        earlier, compared = compared, pl.concat(parts)
        all_read = any_along(originals > 0, 1)[gold["path"].is_not_null().to_numpy()].all()
        if all_read and compared.height > earlier.height:
            items = np.array(compared["item"].to_list(), "S")
            arrays = {"item": items, "copy": compared["copy"].to_numpy()}
            workspace.cache.put(_COMPARED, _key(gold), arrays)
    return pool["item"].is_in(compared.filter("copy")["item"].implode()).to_numpy()


def is_quick_to_compare(workspace: Workspace) -> bool:
    """Whether the copies of gold can be found within a few seconds."""
    gold = workspace.items.table(gold_items(workspace))
    if not gold["path"].count():
        return True
    images = census.images(workspace.connection).unique()
    if count_uncompared(workspace, images) > _QUICK_IMAGES:
        return False
    others = pl.concat([_compared(workspace, gold)["item"], gold["item"]])
    waiting = images.filter(~images.is_in(others.implode()))
    if waiting.is_empty():
        return True
    if len(waiting) + gold.height > _QUICK_SKETCHES:
        return False
    unread = sum(not workspace.cache.has(_SKETCH, item) for item in (*waiting, *gold["item"]))
    return unread <= _QUICK_IMAGES


def _key(gold: pl.DataFrame) -> str:
    return fingerprint(gold["item"].to_list(), gold["path"].is_null().to_list(), code_stamp())


def _compared(workspace: Workspace, gold: pl.DataFrame) -> pl.DataFrame:
    """Each `item` that has been compared with these gold images, and whether it is a `copy`."""
    stored = workspace.cache.get(_COMPARED, _key(gold))
    columns = {"item": stored["item"].astype(str), "copy": stored["copy"]} if stored else None
    return pl.DataFrame(columns, {"item": pl.String, "copy": pl.Boolean})


def _sketches(workspace: Workspace, items: pl.DataFrame) -> NDArray[np.uint8]:
    """An image that can't be read has a blank sketch, which matches nothing."""
    sketches = np.zeros((items.height, 3 * SKETCH_SIDE**2), np.uint8)
    ids, paths = items["item"].to_list(), items["path"].to_list()
    for row in reading_order(paths):
        item, path = ids[row], paths[row]
        if cached := workspace.cache.get(_SKETCH, item):
            sketches[row] = cached["sketch"]
        elif path:
            try:
                sketches[row] = sketch(pictures.load(as_path(path), at_least=8 * SKETCH_SIDE))
            except ImageError:
                continue
            workspace.cache.put(_SKETCH, item, {"sketch": sketches[row]})
    return sketches
