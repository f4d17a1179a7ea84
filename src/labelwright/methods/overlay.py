"""Lay batches over one another: for each image and class, the first full look decides."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from labelwright.core import attributes, geometry
from labelwright.core.arrays import Bools, Ints, any_along
from labelwright.core.batch import BATCH_BOXES, BY_MACHINE, FULL, UNKNOWN, Batch, positions
from labelwright.core.boxes import CORNERS, corners
from labelwright.core.columns import by_image, only
from labelwright.methods.matching import greedy_partners
from labelwright.methods.merging import SAME_OBJECT_IOU
from labelwright.methods.naming import SAME_BOX_IOU
from labelwright.methods.overlaps import Pairs, close_pairs

_BOXES_AT_ONCE = 20_000
REJECTED_IOU = 0.7
"""A rejection holds for a box this close, so that it outlasts the small shifts of a relabel."""


@dataclass(frozen=True)
class Reviewed(Batch):
    """A batch that also holds the boxes that people rejected."""

    rejected: pl.DataFrame = field(default_factory=BATCH_BOXES.to_frame)
    """No less trusted batch may give these."""
    reconciled: frozenset[str] = frozenset()
    """The names of batches that have given way to it already, and lose no more boxes to it."""


@dataclass(frozen=True)
class Overlay:
    """Several batches merged into one, with which batch decided what."""

    merged: Batch
    """Its boxes have one more column, `batch`: the position of the batch that gave each."""
    provider: Ints
    """The batch whose full look decided, or -1. (items, classes)."""
    overruled: list[int]
    """For each batch, the boxes that it would have kept and an earlier batch displaced."""


def overlay(batches: Sequence[Batch], items: pl.Series, classes: Sequence[str]) -> Overlay:
    """Merge batches that share `classes`, and come most trusted first.

    Where a batch boxed a class only in part, its boxes stay and a later batch adds the rest.
    """
    coverage = np.full((len(items), len(classes)), UNKNOWN, np.int8)
    provider = np.full(coverage.shape, -1, np.int16)
    boxes = BATCH_BOXES.to_frame().with_columns(batch=pl.lit(0, pl.Int32))
    reviews: dict[int, Reviewed] = {}
    overruled = []
    for number, batch in enumerate(batches):
        rows = positions(batch.items, items)
        offered = np.zeros_like(coverage)
        offered[rows[rows >= 0]] = batch.coverage[rows >= 0]
        is_open = coverage < FULL

        new = _on_rows(batch.boxes, rows).with_columns(batch=pl.lit(number, pl.Int32))
        image, column = new["image"].to_numpy(), batch.columns_of(new)
        stays = np.where(column < 0, any_along(is_open, 1)[image], is_open[image, column])
        # Only an image that has boxes already can have one twice.
        is_boxed = np.zeros(len(items), bool)
        is_boxed[boxes["image"].to_numpy()] = True
        doubted = stays & is_boxed[image]
        apart = [at for at, review in reviews.items() if batch.name in review.reconciled]
        rivals = only(boxes, ~pl.col("batch").is_in(apart)) if apart else boxes
        stays[doubted] = ~_already_boxed(only(new, doubted), rivals)
        for turned_down in (review.rejected for at, review in reviews.items() if at not in apart):
            doubted = stays & np.isin(image, turned_down["image"].to_numpy())
            stays[doubted] = ~_was_rejected(only(new, doubted), turned_down)
        if isinstance(batch, Reviewed):
            reviews[number] = replace(batch, rejected=_on_rows(batch.rejected, rows))
        if not stays.all() and geometry.filled(new, geometry.DESCRIBING):
            # A reviewer saw what the datasets say, and may have taken it off on purpose.
            boxes = inheriting(boxes, ~pl.col("batch").is_in(list(reviews)), only(new, ~stays))
        overruled.append(int(new["keep"].filter(~stays).sum()))
        if stays.any():
            boxes = pl.concat([boxes, only(new, stays)])

        provider[is_open & (offered == FULL)] = number
        coverage = np.maximum(coverage, offered)
    return Overlay(Batch("merged", "merged", classes, items, coverage, boxes), provider, overruled)


def inheriting(boxes: pl.DataFrame, heirs: pl.Expr, displaced: pl.DataFrame) -> pl.DataFrame:
    """The boxes, where people's `heirs` take what they lack from people's displaced copies of them.

    So two datasets that describe the same objects lose no mask, angle, keypoint or attribute. A
    machine's mask gives way to a person's.
    """
    displaced = only(displaced, ~BY_MACHINE & ~pl.col("ignore"))
    columns = geometry.filled(displaced, geometry.DESCRIBING)
    if not columns:
        return boxes
    heirs &= ~BY_MACHINE & ~pl.col("ignore")
    takers = boxes.select(
        "image", "class", *CORNERS, pl.int_range(pl.len()).alias("row"), heir=heirs
    )
    takers = takers.filter("heir")
    pairs, same_class = _close(takers, displaced, REJECTED_IOU)
    partner = greedy_partners(pairs.where(same_class), len(takers))
    rows, given = takers["row"].filter(partner >= 0), displaced[partner[partner >= 0]]
    if given.is_empty():
        return boxes
    own = boxes[rows]
    new = {name: own[name].fill_null(given[name]) for name in columns}
    if "mask" in new:
        is_drawn = pl.col("mask").is_not_null() & pl.col(geometry.MASK_BY).is_null()
        ours, theirs = (one.select(is_drawn).to_series() for one in (own, given))
        takes = own["mask"].is_null() | (theirs & ~ours)
        new |= {name: given[name].zip_with(takes, own[name]) for name in ("mask", geometry.MASK_BY)}
    if "attributes" in new:
        texts = map(attributes.joined, own["attributes"], given["attributes"])
        new["attributes"] = pl.Series("attributes", list(texts), pl.String)
    return boxes.with_columns(
        geometry.replaced(boxes[name], rows.to_numpy(), new[name]) for name in new
    )


def _on_rows(boxes: pl.DataFrame, rows: Ints) -> pl.DataFrame:
    moved = pl.Series(rows[boxes["image"].to_numpy()], dtype=pl.Int32)
    return only(boxes.with_columns(image=moved), pl.col("image") >= 0)


def _close(first: pl.DataFrame, second: pl.DataFrame, least: float) -> tuple[Pairs, Bools]:
    """The pairs on one image that reach this IoU, and which of them share a class."""
    images = first["image"].to_numpy(), second["image"].to_numpy()
    pairs = close_pairs(corners(first), corners(second), least, images)
    same_class = first["class"].gather(pairs.first) == second["class"].gather(pairs.second)
    return pairs, same_class.fill_null(False).to_numpy()


def _was_rejected(new: pl.DataFrame, rejected: pl.DataFrame) -> Bools:
    pairs, same_class = _close(new, rejected, REJECTED_IOU)
    found = np.zeros(len(new), bool)
    found[pairs.first[same_class]] = True
    return found


def _already_boxed(new: pl.DataFrame, earlier: pl.DataFrame) -> Bools:
    """A box that repeats an earlier one; or a machine's, on a person's box of another class."""
    repeats = np.zeros(len(new), bool)
    if new.is_empty():
        return repeats
    columns = ("image", "class", *CORNERS, BY_MACHINE.alias("machine"))
    counts = (
        pl.col("keep") & ~pl.col("ignore") & pl.col("image").is_in(new["image"].unique().implode())
    )
    earlier = by_image(earlier.lazy().filter(counts).select(columns).collect())
    images = earlier["image"].to_numpy()
    new = only(new.with_row_index("row"), ~pl.col("ignore")).select("row", *columns)
    for part in by_image(new).iter_slices(_BOXES_AT_ONCE):
        first, last = part["image"].to_numpy()[[0, -1]]
        start, stop = np.searchsorted(images, first), np.searchsorted(images, last, "right")
        others = earlier[int(start) : int(stop)]
        pairs, same_class = _close(part, others, SAME_OBJECT_IOU)
        outranked = (
            part["machine"].to_numpy()[pairs.first] & ~others["machine"].to_numpy()[pairs.second]
        )
        same = same_class | (outranked & (pairs.iou >= SAME_BOX_IOU))
        repeats[part["row"].to_numpy()[pairs.first[same]]] = True
    return repeats
