"""Give each object of a segmentation export a mask, by segmenting the boxes that lack one."""

from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, replace

import polars as pl

from labelwright.core import masks
from labelwright.core.arrays import Floats, Ints
from labelwright.core.batch import BY_MACHINE
from labelwright.core.boxes import corners, paired_iou
from labelwright.core.errors import LabelwrightError, counted, listed
from labelwright.core.geometry import MASK_BY, MASK_BY_MACHINE
from labelwright.core.items import Item
from labelwright.core.parts import reading_order
from labelwright.core.progress import Progress
from labelwright.core.settings import NO_MODEL
from labelwright.detection.export.training_set import Compiled
from labelwright.detection.steps.presets import SEGMENTER, choose
from labelwright.detection.steps.segment import SegmentBoxes
from labelwright.pipeline.executor import InferenceRunner
from labelwright.pipeline.item_steps import Outcome, StepOutput
from labelwright.pipeline.placement import Placement
from labelwright.pipeline.worker import WorkerSpec
from labelwright.sources.checkpoint import is_downloaded, locate
from labelwright.store.cache import CacheWriter
from labelwright.store.items import as_items
from labelwright.store.workspace import Workspace

# A mask whose extent overlaps its box less than this is of a part, or of something else.
_FITS = 0.4


@dataclass(frozen=True)
class MaskCounts:
    """Where the masks of an export's objects came from. Ignore regions are not counted."""

    existing: int
    """Masks that the labels already had."""
    made: int = 0
    cached: int = 0
    failed: int = 0
    """Objects that got no mask, and are written as their box's rectangle."""
    on_human_boxes: int = 0
    """How many of the made and cached masks are a model's, for a box that a person gave."""
    images: int = 0
    """The images that were segmented, or in a dry run would be."""
    model: str | None = None
    revision: str | None = None

    @property
    def sentence(self) -> str:
        """The counts of a finished export, in words."""
        return (
            f"Masks: {self.existing:,} from the labels, {self.made:,} made, {self.cached:,} "
            f"cached and {self.failed:,} written as rectangles."
        )


def with_masks(
    workspace: Workspace, compiled: Compiled, progress: Progress, *, dry_run: bool = False
) -> tuple[Compiled, MaskCounts]:
    """The set with a mask for each object that the segmenter finds in its box, and the counts.

    The new masks are marked in the column MASK_BY. A dry run only counts what the cache holds.
    """
    boxes = compiled.dataset.boxes
    lacking = boxes.with_row_index("row").filter(~pl.col("ignore"), pl.col("mask").is_null())
    counts = MaskCounts(existing=int((~boxes["ignore"]).sum()) - lacking.height)
    notes = []
    if dry_run and compiled.jobs:
        notes.append("The boxes that fill the gaps will need masks too, and are not counted.")
    if lacking.is_empty():
        return _noting(compiled, notes), counts
    if (workspace.file.settings.refiner or "").lower() == NO_MODEL:
        notes.append(f"No box was segmented, as the settings have `refiner: {NO_MODEL}`.")
        return _noting(compiled, notes), replace(counts, failed=lacking.height)

    items, rows = _images(workspace, compiled, lacking)
    every_box = corners(boxes)
    prompts = {item.id: every_box[rows[item.id]] for item in items}
    _, models, placement = choose(workspace.file.settings)
    model, step = models.refiner or SEGMENTER, None
    if is_downloaded(model, workspace.root) or (not dry_run and any(item.path for item in items)):
        step = _step(workspace, model, models.refiner_size, prompts)

    found = _Found(every_box, rows)
    waiting: list[Item] = []
    gone: list[Item] = []
    for done, item in enumerate(items, start=1):
        recalled = step and step.recall(workspace.cache.get(step.cache_key, item.id), item)
        if recalled:
            found.add(item, recalled[0])
        if not (recalled and recalled[1]):
            (waiting if item.path else gone).append(item)
        progress("Reading masks", done, len(items))
    counts = replace(counts, cached=len(found.masks), images=len(waiting), model=model)
    if dry_run:
        return _noting(compiled, notes), counts

    faults = [f"{item.name} (its file is missing)" for item in gone]
    if step and waiting:
        for outcome in _segmented(workspace, step, placement, waiting, progress):
            faults += [f"{outcome.item.name} ({fault})" for fault in outcome.faults.values()]
            for output in outcome.outputs.values():
                found.add(outcome.item, output)
    if faults:
        notes.append(
            f"{counted(len(faults), 'image')} could not be segmented: {listed(faults, 3)}."
        )
    if found.misfits:
        notes.append(f"Boxes whose mask was empty or did not fit them: {len(found.misfits)}.")
    boxes = found.put_into(boxes)
    counts = replace(
        counts,
        made=len(found.masks) - counts.cached,
        failed=lacking.height - len(found.masks),
        on_human_boxes=boxes.select((pl.col(MASK_BY).is_not_null() & ~BY_MACHINE).sum()).item(),
        revision=step.checkpoint.revision if step else None,
    )
    compiled = replace(compiled, dataset=replace(compiled.dataset, boxes=boxes))
    return _noting(compiled, notes), counts


class _Found:
    """The masks that fit their boxes and the boxes that have a misfit, by row of the boxes."""

    def __init__(self, boxes: Floats, rows: Mapping[str, Ints]) -> None:
        self.masks: dict[int, str] = {}
        self.misfits: set[int] = set()
        self._boxes, self._rows = boxes, rows

    def add(self, item: Item, output: StepOutput) -> None:
        """Take an image's masks, each cut to its box."""
        rows = self._rows[item.id][output.about]
        fits = paired_iou(self._boxes[rows], output.found.boxes) >= _FITS
        for row, mask, fit in zip(rows.tolist(), output.columns["mask"], fits, strict=True):
            if mask and fit and (inside := masks.within(mask, self._boxes[row].tolist())):
                self.masks[row] = inside
            else:
                self.misfits.add(row)

    def put_into(self, boxes: pl.DataFrame) -> pl.DataFrame:
        """The boxes with these masks, marked as the machine's."""
        new = pl.repeat(None, boxes.height, dtype=pl.String, eager=True)
        if self.masks:
            new = new.scatter(list(self.masks), list(self.masks.values()))
        mark = pl.when(new.is_not_null()).then(pl.lit(MASK_BY_MACHINE)).otherwise(MASK_BY)
        return boxes.with_columns(mark.alias(MASK_BY), mask=pl.coalesce("mask", new))


def _images(
    workspace: Workspace, compiled: Compiled, lacking: pl.DataFrame
) -> tuple[list[Item], dict[str, Ints]]:
    """The images of these boxes in reading order, and the rows of each one's boxes, by item."""
    groups = lacking.group_by("image").agg("row")
    ids = compiled.items.gather(groups["image"])
    # The project's own files, since the set's may be painted copies.
    table = workspace.items.table(ids)
    has_file = compiled.items.filter(compiled.dataset.images["path"].is_not_null())
    table = table.with_columns(path=pl.when(pl.col("item").is_in(has_file.implode())).then("path"))
    items = as_items(table[reading_order(table["path"].to_list())])
    return items, {item: rows.to_numpy() for item, rows in zip(ids, groups["row"], strict=True)}


def _step(workspace: Workspace, model: str, size: int, boxes: Mapping[str, Floats]) -> SegmentBoxes:
    try:
        return SegmentBoxes(checkpoint=locate(model, workspace.root), size=size, boxes=boxes)
    except LabelwrightError as error:
        if workspace.frozen:  # Its settings can't be changed.
            raise
        raise LabelwrightError(
            f"{error} To export rectangles in place of masks, set `refiner: {NO_MODEL}`."
        ) from error


def _segmented(
    workspace: Workspace,
    step: SegmentBoxes,
    placement: Placement,
    items: list[Item],
    progress: Progress,
) -> Iterator[Outcome]:
    cache = CacheWriter(workspace.cache, workspace.cache_limit)
    with closing(InferenceRunner(WorkerSpec.of([step], placement), cache, progress)) as runner:
        yield from runner.over(items, len(items), "Segmenting")
    cache.trim()


def _noting(compiled: Compiled, notes: list[str]) -> Compiled:
    return replace(compiled, notes=[*compiled.notes, *notes])
