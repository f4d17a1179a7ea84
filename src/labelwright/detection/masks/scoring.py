"""Make labels and their truth ready to be matched by mask or by oriented box."""

from dataclasses import replace

import numpy as np
import polars as pl

from labelwright.core.batch import UNKNOWN, Batch, positions
from labelwright.core.boxes import corners
from labelwright.core.errors import LabelwrightError, listed
from labelwright.core.geometry import MASK_BY
from labelwright.core.progress import Progress
from labelwright.detection.labels.machine_masks import taking
from labelwright.detection.masks.maker import MaskMaker
from labelwright.methods.overlaps import close_pairs
from labelwright.store.workspace import Workspace

BY_SHAPE = ("mask", "obb")
"""The matchings that need more of an object than its box."""
# A rejected box that overlaps every true one less than this is wrong whatever its mask.
_MAY_MATCH = 0.3
_IS_TRUE_MASK = pl.col("mask").is_not_null() & pl.col(MASK_BY).is_null()


def shaped_truth(truth: Batch, matching: str, notes: list[str]) -> Batch:
    """The truth without a machine's masks, and unknown wherever it can't be matched that way."""
    boxes = truth.boxes.with_columns(mask=pl.when(_IS_TRUE_MASK).then("mask"))
    objects = boxes.filter(~pl.col("ignore"))
    if not objects["mask"].count() + (objects["obb"].count() if matching == "obb" else 0):
        what = "oriented box or mask" if matching == "obb" else "mask"
        raise LabelwrightError(
            f"Gold has no {what} that a person drew, which --match {matching} needs. Add gold "
            "that has them, or use --match iou."
        )
    if matching == "obb":
        return replace(truth, boxes=boxes)
    coverage, lacking = truth.coverage.copy(), objects.filter(pl.col("mask").is_null())
    masked = set(objects.drop_nulls("mask")["class"])
    if unmasked := [name for name in truth.classes if name in set(lacking["class"]) - masked]:
        coverage[:, np.isin(truth.classes, unmasked)] = UNKNOWN
        notes.append(f"Gold has boxes but no masks of: {listed(unmasked)}.")
    # Leaving out only the object would count the mistakes around it, and not its match.
    if len(images := lacking.filter(~pl.col("class").is_in(unmasked))["image"].unique()):
        coverage[images] = UNKNOWN
        notes.append(f"Gold images that are not scored, as an object has no mask: {len(images)}.")
    if not coverage.any():
        raise LabelwrightError(
            "Every gold image has an object with no mask that a person drew, so none can be "
            "matched by mask. Give those objects masks, or use --match iou."
        )
    return replace(truth, coverage=coverage, boxes=boxes)


def shaped_labels(
    workspace: Workspace,
    labels: Batch,
    truth: Batch,
    matching: str,
    progress: Progress,
    notes: list[str],
) -> Batch:
    """The labels with the masks that an export would give them, on the images that are scored."""
    boxes = labels.boxes.with_row_index("place")
    image = positions(labels.items, truth.items)[boxes["image"].to_numpy()]
    is_scored = np.append((truth.coverage != UNKNOWN).any(axis=1), False)[image]
    groups = image, truth.boxes["image"].to_numpy()
    near = close_pairs(corners(boxes), corners(truth.boxes), _MAY_MATCH, groups)
    same = boxes["class"].gather(near.first) == truth.boxes["class"].gather(near.second)
    may_match = pl.col("keep") | pl.col("place").is_in(near.first[same.fill_null(False).to_numpy()])
    has_shape = pl.col("obb").is_not_null() & (matching == "obb") | pl.col("mask").is_not_null()
    wanted = boxes.filter(is_scored).filter(may_match, ~has_shape, ~pl.col("ignore"))
    maker = MaskMaker(workspace, progress)
    maker.learn(wanted["class"].unique().sort().to_list())
    made, _ = maker.make(wanted.with_columns(item=labels.items.gather(wanted["image"])))
    notes += maker.notes
    found = boxes.select("place").join(made, "place", "left", maintain_order="left")["mask"]
    return replace(labels, boxes=taking(labels.boxes, found))
