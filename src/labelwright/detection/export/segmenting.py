"""Give each object of an export a mask, by segmenting the boxes that lack one."""

from dataclasses import replace

import polars as pl

from labelwright.core.batch import BY_MACHINE
from labelwright.core.geometry import CLEARED, MASK_BY, MASK_BY_MACHINE
from labelwright.core.progress import Progress
from labelwright.detection.export.training_set import Compiled
from labelwright.detection.labels.machine_masks import taking
from labelwright.detection.masks.maker import MaskCounts, MaskMaker
from labelwright.store.workspace import Workspace


def with_masks(
    workspace: Workspace,
    compiled: Compiled,
    progress: Progress,
    *,
    dry_run: bool = False,
    among: pl.Expr | None = None,
) -> tuple[Compiled, MaskCounts]:
    """The set with a mask for each object, or each `among` them, and the counts.

    The new masks are marked as the machine's. A dry run only counts what the cache holds.
    """
    boxes = compiled.dataset.boxes.with_row_index("place")
    objects = boxes.filter(~pl.col("ignore"), True if among is None else among)
    objects, cleared = objects.filter(~CLEARED), objects.filter(CLEARED).height
    lacking = objects.filter(pl.col("mask").is_null())
    maker = MaskMaker(workspace, progress, dry_run=dry_run)
    maker.learn(lacking["class"].unique().sort().to_list())
    lacking = lacking.with_columns(item=compiled.items.gather(lacking["image"]))
    made, counts = maker.make(lacking, objects.height - lacking.height, cleared)
    # Masks that `segment` made earlier are no more the labels' own than those that are made now.
    earlier = objects.filter(pl.col(MASK_BY) == MASK_BY_MACHINE)
    counts = replace(
        counts,
        existing=counts.existing - earlier.height,
        cached=counts.cached + earlier.height,
        on_human_boxes=counts.on_human_boxes + earlier.filter(~BY_MACHINE).height,
    )
    if dry_run and compiled.jobs:
        maker.notes.append("The boxes that fill the gaps will need masks too, and are not counted.")
    found = boxes.select("place").join(made, "place", "left", maintain_order="left")["mask"]
    dataset = replace(compiled.dataset, boxes=taking(compiled.dataset.boxes, found))
    return replace(compiled, dataset=dataset, notes=[*compiled.notes, *maker.notes]), counts
