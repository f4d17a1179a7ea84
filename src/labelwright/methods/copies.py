"""Pool the labels that copies of one image were given. No box is lost, and none becomes absent."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from labelwright.core.arrays import Ints
from labelwright.core.batch import BY_MACHINE, DISPUTED, FULL, PARTIAL, Batch, class_columns
from labelwright.core.boxes import corners
from labelwright.core.columns import starts_of
from labelwright.core.labels import UNRESOLVED
from labelwright.methods.matching import greedy_partners
from labelwright.methods.merging import SAME_OBJECT_IOU
from labelwright.methods.naming import SAME_BOX_IOU
from labelwright.methods.overlaps import close_pairs
from labelwright.methods.overlay import inheriting


@dataclass(frozen=True)
class Pooled:
    """The labels of several entries of one image, as one entry."""

    coverage: Ints
    """For every entry, that of its image. (entries, classes)."""
    boxes: pl.DataFrame
    """Each object once. `image` is the first entry of its image."""
    disagreements: list[list[int]]
    """The entries of each image whose copies contradict one another."""


def pool(firsts: Ints, coverage: Ints, boxes: pl.DataFrame, classes: Sequence[str]) -> Pooled:
    """Merge the labels of entries that show the same image.

    `firsts` gives each entry the one that stands for its image, and whose boxes lead.

    `boxes` are BATCH_BOXES. A person's box that a fully labelled copy lacks is kept as unresolved.
    """
    boxes = boxes.sort("image", maintain_order=True)
    columns = class_columns(boxes, classes)
    starts, coverage = starts_of(boxes, len(firsts)), coverage.copy()
    repeated, disputed, contested = np.zeros((3, boxes.height), bool)
    places, is_region = corners(boxes), boxes["ignore"].to_numpy()
    is_object = boxes["keep"].to_numpy() & ~is_region
    kinds = 3 * columns + is_region + 2 * is_object
    by_person = is_object & ~boxes.select(BY_MACHINE).to_series().to_numpy()
    disagreements = []
    for entries in _groups(firsts) if classes else ():
        rows, support = np.empty(0, int), np.empty(0, int)
        for entry in entries:
            own = np.arange(starts[entry], starts[entry + 1])
            pairs = close_pairs(places[own], places[rows], SAME_OBJECT_IOU)
            ours, theirs = own[pairs.first], rows[pairs.second]
            alike = kinds[ours] == kinds[theirs]
            partner = greedy_partners(pairs.where(alike), len(own))
            is_full, is_new = coverage[entry, columns[own]] == FULL, partner < 0
            support[partner[~is_new]] += is_full[~is_new]
            repeated[own[~is_new]] = True
            rivals = (pairs.iou >= SAME_BOX_IOU) & ~alike & is_new[pairs.first]
            rivals &= is_object[ours] & is_object[theirs]
            contested[ours[rivals]] = contested[theirs[rivals]] = True
            rows, support = np.r_[rows, own[is_new]], np.r_[support, is_full[is_new]]
        in_full = (coverage[entries] == FULL).sum(axis=0)
        denied = rows[is_object[rows] & (support < in_full[columns[rows]])]
        disputed[denied] = by_person[denied]
        # One copy says that the class is there without boxing it, and the others show none.
        unboxed = (coverage[entries] == PARTIAL).any(axis=0) & (in_full > 0)
        unboxed[columns[rows[is_object[rows]]]] = False
        coverage[entries] = np.where(unboxed, PARTIAL, coverage[entries].max(axis=0))
        if len(denied) or unboxed.any():
            disagreements.append(entries.tolist())
    is_open = pl.lit(pl.Series(disputed))
    boxes = boxes.with_columns(
        image=pl.Series(firsts[boxes["image"].to_numpy()], dtype=pl.Int32),
        state=pl.when(is_open).then(pl.lit(UNRESOLVED)).otherwise("state"),
        contested=pl.col("contested") | (is_open & pl.Series(contested)),
    )
    kept = inheriting(boxes.filter(~repeated), pl.lit(True), boxes.filter(repeated))
    return Pooled(coverage, kept, disagreements)


def as_truth(batch: Batch) -> Batch:
    """The batch with each class only partly known on the images where it has a disputed box."""
    if (boxes := batch.boxes.filter(DISPUTED, pl.col("class").is_not_null())).is_empty():
        return batch
    coverage = batch.coverage.copy()
    np.minimum.at(coverage, (boxes["image"].to_numpy(), batch.columns_of(boxes)), PARTIAL)
    return replace(batch, coverage=coverage)


def _groups(firsts: Ints) -> list[Ints]:
    """The entries of each image that has several, its first one first."""
    shared = np.flatnonzero(np.bincount(firsts)[firsts] > 1)
    shared = shared[np.lexsort((shared != firsts[shared], firsts[shared]))]
    return np.split(shared, np.flatnonzero(np.diff(firsts[shared])) + 1) if len(shared) else []
