"""`MaskMaker`: learn each class's style from people's masks, and give any boxes their masks."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import polars as pl

from labelwright.core.batch import BY_MACHINE, UNKNOWN
from labelwright.core.boxes import CORNERS, corners
from labelwright.core.errors import LabelwrightError, counted, listed
from labelwright.core.geometry import MASK_BY, MASK_BY_MACHINE
from labelwright.core.items import Item, fingerprint
from labelwright.core.parts import reading_order
from labelwright.core.progress import Progress
from labelwright.core.settings import NO_MODEL, Settings
from labelwright.detection.labels.truth import human_truth
from labelwright.detection.masks.step import Finish, Prompts, ReadBoxes, as_example, drawn
from labelwright.detection.steps.presets import SEGMENTER, choose
from labelwright.formats.export import HUMAN_MASK
from labelwright.methods.masks import styles
from labelwright.methods.masks.styles import DEFAULT, Learned, Style
from labelwright.pipeline.executor import InferenceRunner
from labelwright.pipeline.item_steps import Outcome
from labelwright.pipeline.placement import Placement
from labelwright.pipeline.worker import Worker, WorkerSpec
from labelwright.sources.checkpoint import is_downloaded, locate
from labelwright.store.cache import CacheWriter
from labelwright.store.items import as_items
from labelwright.store.masks import BOX_KEY
from labelwright.store.workspace import Workspace

# The tiny model is as good here as at 1024 px, in a quarter of the time.
_LEAST_SIDE = 640
# For each class. Each image costs a pass of the model, and a style is a few numbers.
_MOST_IMAGES, _MOST_EXAMPLES = 16, 120
_STYLES = "mask-styles"


@dataclass(frozen=True)
class MaskCounts:
    """Where the masks of a set of objects came from. Ignore regions are not counted."""

    existing: int
    """Masks that the labels already had."""
    made: int = 0
    cached: int = 0
    failed: int = 0
    """Objects that got no mask, and are exported as their box's rectangle."""
    on_human_boxes: int = 0
    """How many of the made and cached masks are a model's, for a box that a person gave."""
    images: int = 0
    """The images that were segmented, or in a dry run would be."""
    model: str | None = None
    revision: str | None = None
    doubtful: int = 0
    """How many of the objects without a mask of their own got a poor one, or none."""
    learned: dict[str, Learned] = field(default_factory=dict)
    """What people's masks taught, by class."""

    @property
    def sentence(self) -> str:
        """The counts, in words."""
        return (
            f"Masks: {self.existing:,} from the labels, {self.made + self.cached:,} by the "
            f"segmenter ({self.cached:,} cached) and {self.failed:,} written as rectangles."
        )


def chosen_segmenter(settings: Settings) -> tuple[str, int, Placement]:
    """The model that makes a project's masks, its input side, and where it runs."""
    _, models, placement = choose(settings)
    side = settings.refiner_size or max(models.refiner_size, _LEAST_SIDE)
    return models.refiner or SEGMENTER, side, placement


class MaskMaker:
    """The segmenter of one command. It fetches its model only when some box needs it."""

    def __init__(self, workspace: Workspace, progress: Progress, *, dry_run: bool = False) -> None:
        self._workspace, self._progress, self._dry_run = workspace, progress, dry_run
        self._model, self._side, self._placement = chosen_segmenter(workspace.file.settings)
        self.is_off = (workspace.file.settings.refiner or "").lower() == NO_MODEL
        """Whether the settings allow no segmenter."""
        self._computed: set[str] = set()
        self._faults: dict[str, str] = {}
        self._learned: dict[str, Learned] = {}
        self.styles: dict[str, Style] = {}
        """The styles that `learn` found to be better than the default, by class."""
        self.notes: list[str] = []

    def learn(self, classes: Sequence[str]) -> None:
        """Find the style of each of these classes that people have masked. Gold plays no part."""
        workspace = self._workspace
        if self.is_off or not (classes and workspace.file.settings.policy.learn):
            return
        by_class = _examples(workspace, classes, self._progress).partition_by("class", as_dict=True)
        if not by_class or not self._is_at_hand(fetch=True):
            return
        keys = {
            name: fingerprint(self._reader.cache_key, styles.VERSION, own.drop("class").rows())
            for (name,), own in by_class.items()
        }
        new = [name for name, key in keys.items() if not workspace.cache.has(_STYLES, key)]
        if self._dry_run:
            keys = {name: key for name, key in keys.items() if name not in new}
        elif new:
            # One pass for all the classes, which share images.
            boxes = pl.concat(by_class[name,] for name in new)
            self._results(None, boxes, [None] * boxes.height, "Reading people's masks")
        for done, (name, key) in enumerate(keys.items(), 1):
            found = workspace.cache.remembered(_STYLES, key, partial(self._fit, by_class[name,]))
            if found:
                self._learned[name] = Learned(**found["learned"])
                if (style := Style(**found["style"])) != DEFAULT:
                    self.styles[name] = style
            if name in new:
                self._progress("Learning from masks", done, len(keys))

    def make(
        self, boxes: pl.DataFrame, existing: int = 0, cleared: int = 0
    ) -> tuple[pl.DataFrame, MaskCounts]:
        """Boxes, each with its `item`, and the `mask`, `quality` and `maker` that it is given.

        The maker is null where the image could not be segmented. The counts include the other
        objects: those with an `existing` mask, and those whose mask a person `cleared`.
        """
        counts = MaskCounts(existing, failed=cleared, learned=self._learned)
        if cleared:
            self.notes.append(f"Objects whose mask a reviewer took off: {cleared}.")
        self._computed, self._faults = set(), {}
        blank = {"mask": pl.String, "quality": pl.Float32, "maker": pl.String}
        boxes = boxes.with_columns(pl.lit(None, kind).alias(name) for name, kind in blank.items())
        if boxes.is_empty():
            return boxes, counts
        if self.is_off:
            self.notes.append(f"No box was segmented, as the settings have `refiner: {NO_MODEL}`.")
            return boxes, replace(counts, failed=cleared + boxes.height)
        items = self._workspace.items.table(boxes["item"].unique())
        is_ready = self._is_at_hand(fetch=bool(items["path"].count()))
        if is_ready:
            boxes = self._drawn(self._recalled(boxes.drop(*blank)))
        else:
            boxes = boxes.with_columns(is_new=False)
            self._computed |= set(items.drop_nulls("path")["item"])
            self._faults |= dict.fromkeys(items["name"], "its file is missing")
        has_mask, is_new = pl.col("mask").is_not_null(), pl.col("is_new")
        sums = boxes.select(
            made=(has_mask & is_new).sum(),
            cached=(has_mask & ~is_new).sum(),
            failed=(~has_mask & (not self._dry_run)).sum() + cleared,
            on_human_boxes=(has_mask & ~BY_MACHINE).sum(),
            doubtful=(pl.col("quality") < styles.DOUBTFUL).sum(),
        )
        if not self._dry_run:
            self._add_notes(boxes)
        revision = self._reader.checkpoint.revision if is_ready else None
        details: dict[str, Any] = {
            "images": len(self._computed),
            "model": self._model,
            "revision": revision,
        }
        return boxes.drop("is_new"), replace(counts, **sums.row(0, named=True) | details)

    def _is_at_hand(self, *, fetch: bool) -> bool:
        return is_downloaded(self._model, self._workspace.root) or (fetch and not self._dry_run)

    @cached_property
    def _reader(self) -> ReadBoxes:
        try:
            checkpoint = locate(self._model, self._workspace.root)
        except LabelwrightError as error:
            if self._workspace.frozen:  # Its settings can't be changed.
                raise
            raise LabelwrightError(
                f"{error} To export rectangles in place of masks, set `refiner: {NO_MODEL}`."
            ) from error
        runtime = self._placement.runtime
        return ReadBoxes(checkpoint=checkpoint, size=self._side, runtime=runtime)

    def _recalled(self, boxes: pl.DataFrame) -> pl.DataFrame:
        """The boxes with their `maker`, and the stored mask and quality of those that it made."""
        makers = {
            name: fingerprint(self._reader.cache_key, styles.VERSION, asdict(self._style(name)))
            for name in boxes["class"].unique()
        }
        boxes = boxes.with_columns(maker=pl.col("class").replace_strict(makers))
        stored = self._workspace.masks.read(boxes["item"].unique())
        return boxes.join(stored, [*BOX_KEY, "maker"], "left", maintain_order="left")

    def _style(self, name: str) -> Style:
        return self.styles.get(name, DEFAULT)

    def _drawn(self, boxes: pl.DataFrame) -> pl.DataFrame:
        lacking = boxes.with_row_index("row").filter(pl.col("quality").is_null())
        wanted = [self._style(name) for name in lacking["class"]]
        found = self._results(drawn, lacking, wanted, "Segmenting")
        rows = [(lacking["row"][place], *made, is_new) for place, (made, is_new) in found.items()]
        schema = {"row": pl.UInt32, "mask": pl.String, "quality": pl.Float32, "is_new": pl.Boolean}
        boxes = boxes.with_row_index("row").with_columns(is_new=False)
        boxes = boxes.update(pl.DataFrame(rows, schema, orient="row"), on="row").drop("row")
        return boxes.with_columns(maker=pl.when(pl.col("quality").is_not_null()).then("maker"))

    def _fit(self, boxes: pl.DataFrame) -> dict[str, Any]:
        found = self._results(as_example, boxes, boxes["mask"].to_list(), None)
        if not (places := sorted(found)):
            return {}
        images = boxes["item"].rank("dense").to_numpy()[places]
        style, learned = styles.learn([found[place][0] for place in places], images)
        return {"style": asdict(style), "learned": asdict(learned)}

    def _results(
        self, finish: Finish | None, boxes: pl.DataFrame, details: Sequence[Any], title: str | None
    ) -> dict[int, tuple[Any, bool]]:
        """By row, the result for each box that has one, and whether the model ran on that box."""
        every, by_machine = corners(boxes), boxes.select(BY_MACHINE).to_series().to_numpy()
        groups = boxes.select("item").with_row_index("place").group_by("item").agg("place")
        places = {item: np.array(own, int) for item, own in groups.iter_rows()}
        prompts = {
            item: Prompts(every[own], by_machine[own], [details[place] for place in own])
            for item, own in places.items()
        }
        step = self._reader.given(prompts=prompts, finish=finish)
        table = self._workspace.items.table(groups["item"])
        items = as_items(table[reading_order(table["path"].to_list())])
        results: dict[int, tuple[Any, bool]] = {}
        for outcome in self._outcomes(step, items, title):
            for fault in outcome.faults.values():
                self._faults[outcome.item.name] = fault
            for output in outcome.outputs.values():
                own = places[outcome.item.id][output.about].tolist()
                found = zip(output.columns["result"], output.columns["is_new"], strict=True)
                results |= zip(own, found, strict=True)
        return results

    def _outcomes(self, step: ReadBoxes, items: list[Item], title: str | None) -> Iterator[Outcome]:
        workspace, spec = self._workspace, WorkerSpec.of([step], self._placement)
        worker, waiting = Worker(spec, workspace.cache), list[Item]()
        progress: Progress = self._progress if title else lambda *_: None
        for done, item in enumerate(items, 1):
            if outcome := worker.recall(item):
                yield outcome
            elif item.path:
                waiting.append(item)
            else:
                self._faults[item.name] = "its file is missing"
            progress("Reading masks", done, len(items))
        if self._dry_run or not waiting:
            self._computed |= {item.id for item in waiting}
            return
        cache = CacheWriter(workspace.cache, workspace.cache_limit)
        with closing(InferenceRunner(spec, cache, progress)) as runner:
            yield from runner.over(waiting, len(waiting), title or "")
        self._computed |= cache.computed
        cache.trim()

    def _add_notes(self, boxes: pl.DataFrame) -> None:
        if faults := [f"{name} ({fault})" for name, fault in sorted(self._faults.items())]:
            images = counted(len(faults), "image")
            self.notes.append(f"{images} could not be segmented: {listed(faults, 3)}.")
        if misfits := boxes["quality"].count() - boxes["mask"].count():
            self.notes.append(f"Boxes whose mask was empty or did not fit them: {misfits}.")


def _examples(workspace: Workspace, classes: Sequence[str], progress: Progress) -> pl.DataFrame:
    """A sample of each class's masks to learn from, which stays much the same as they grow.

    People mend only the wrong masks, so those that they left as they were on the same images count
    too. Ids are hashes, so the lowest are a random sample.
    """
    truth = human_truth(workspace, classes, progress)
    boxes = truth.boxes.filter(~pl.col("ignore"), pl.col("mask").is_not_null())
    may_train = truth.coverage[boxes["image"].to_numpy(), truth.columns_of(boxes)] != UNKNOWN
    boxes = boxes.with_columns(item=truth.items.gather(boxes["image"])).filter(may_train)
    found = workspace.items.table(boxes["item"].unique()).drop_nulls("path")["item"]
    is_kept = pl.col(MASK_BY).eq_missing(MASK_BY_MACHINE) & HUMAN_MASK.any().over("item", "class")
    boxes = boxes.filter(pl.col("item").is_in(found.implode()), HUMAN_MASK | is_kept)
    boxes = boxes.filter(pl.col("item").rank("dense").over("class") <= _MOST_IMAGES)
    turn = pl.int_range(pl.len()).over("item", "class")
    boxes = boxes.sort("item", *CORNERS).with_columns(turn=turn)
    boxes = boxes.sort("turn", "item").filter(pl.int_range(pl.len()).over("class") < _MOST_EXAMPLES)
    return boxes.select("class", *BOX_KEY, "mask", "score", "state").sort("class", *BOX_KEY)


def stored_styles(workspace: Workspace) -> Mapping[str, Style]:
    """The styles in which the project's machine masks were last drawn, by class."""
    return {name: Style(**fields) for name, fields in workspace.masks.styles().items()}
