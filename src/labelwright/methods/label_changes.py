"""Pair the labels of two versions of a dataset, and say what became of each."""

import numpy as np
import polars as pl

from labelwright.core.boxes import CORNERS, corners
from labelwright.methods.overlaps import close_pairs

ADDED, REMOVED, MOVED, RENAMED, SAME = "added", "removed", "moved", "renamed", "same"
# A box is another one moved if they overlap this much; with a new class too, it takes more.
_MOVED_IOU, _RENAMED_IOU = 0.3, 0.5
# A box that went through an editor or a file may shift by less than anyone could see.
_STILL_PIXELS = 0.1


def label_changes(before: pl.DataFrame, after: pl.DataFrame) -> pl.DataFrame:
    """A row for each label of either: its rows there as `old` and `new`, and its `change`.

    Both have `item`, `class` and corners. A label with a new class is renamed, moved or not.
    """
    keys = ["item", "class", *CORNERS]
    old, new = (
        labels.select(keys)
        .with_row_index(name)
        .with_columns(repeat=pl.int_range(pl.len()).over(keys))
        for labels, name in ((before, "old"), (after, "new"))
    )
    same = old.join(new, [*keys, "repeat"]).select("old", "new", change=pl.lit(SAME))
    old, new = old.join(same, "old", "anti"), new.join(same, "new", "anti")
    paired = _paired(old.sort("old"), new.sort("new"))
    removed = old.join(paired, "old", "anti").select("old", change=pl.lit(REMOVED))
    added = new.join(paired, "new", "anti").select("new", change=pl.lit(ADDED))
    return pl.concat([same, paired, removed, added], how="diagonal")


def _paired(old: pl.DataFrame, new: pl.DataFrame) -> pl.DataFrame:
    """The pairs that are one object, taken greedily: those of one class first, then the closest."""
    items = pl.concat([old["item"], new["item"]]).rank("dense").to_numpy().astype(np.int64)
    places = corners(old), corners(new)
    pairs = close_pairs(*places, _MOVED_IOU, (items[: old.height], items[old.height :]))
    alike = (old["class"].gather(pairs.first) == new["class"].gather(pairs.second)).to_numpy()
    order = np.argsort(-(pairs.iou + alike * _MOVED_IOU), kind="stable")
    order = order[(alike | (pairs.iou >= _RENAMED_IOU))[order]]
    taken_old, taken_new, chosen = set[int](), set[int](), list[int]()
    for at, one, other in np.stack([order, pairs.first[order], pairs.second[order]], 1).tolist():
        if one not in taken_old and other not in taken_new:
            taken_old.add(one)
            taken_new.add(other)
            chosen.append(at)
    rows = np.array(chosen, int)
    first, second = pairs.first[rows], pairs.second[rows]
    is_still = (np.abs(places[0][first] - places[1][second]) <= _STILL_PIXELS).all(axis=1)
    change = np.where(alike[rows], np.where(is_still, SAME, MOVED), RENAMED).tolist()
    columns = {"old": old["old"].gather(first), "new": new["new"].gather(second)}
    return pl.DataFrame({**columns, "change": pl.Series(change, dtype=pl.String)})
