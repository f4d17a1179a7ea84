"""Turn a selection into one training set: fill its gaps and decide its unresolved boxes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from labelwright.core import details
from labelwright.core.arrays import Bools, any_along
from labelwright.core.batch import BY_MACHINE, FULL, PARTIAL, UNKNOWN, Batch, positions
from labelwright.core.columns import lists_of, only, renaming
from labelwright.core.dataset import BOXES, IMAGES, BoxDataset
from labelwright.core.labels import UNRESOLVED
from labelwright.core.progress import Progress
from labelwright.core.tables import table
from labelwright.detection.export.gaps import FillJob, plan_fills, run_fill
from labelwright.detection.export.not_understood import left_out_classes, without_classes
from labelwright.detection.labels import track_sets
from labelwright.detection.labels.batches import joint_coverage
from labelwright.detection.labels.selection import Selection
from labelwright.methods.overlay import overlay
from labelwright.store.workspace import Workspace

GAP_METHODS = ("partial", "hard", "soft")
UNRESOLVED_METHODS = ("best-guess", "mask", "paint", "withhold")


@dataclass(frozen=True)
class Compiled:
    """A training set in memory, with where it came from and what was left out."""

    dataset: BoxDataset
    items: pl.Series
    """The item of each of the dataset's images."""
    batches: list[Batch]
    jobs: list[FillJob]
    unresolved: dict[str, int]
    left_out: dict[str, int]
    notes: list[str] = field(default_factory=list)
    moved: pl.DataFrame | None = None
    """Each `item` that a person moved to a `split`."""
    not_understood: Sequence[str] = ()
    """The classes that are left out, because no model understands them."""

    @property
    def labelled_by_people(self) -> list[str]:
        """The items that a person examined for some class."""
        examined = [batch.examined for batch in self.batches if batch.kind == "human"]
        by_people = pl.concat([self.items.clear(), *examined]).implode()
        return self.items.filter(self.items.is_in(by_people)).to_list()

    def without(self, rows: Bools, cause: str) -> "Compiled":
        """The set without these images, which are counted under `cause`."""
        if not rows.any():
            return self
        kept = np.flatnonzero(~rows)
        left_out = {**self.left_out, cause: self.left_out.get(cause, 0) + int(rows.sum())}
        dataset = self.dataset.take(kept)
        return replace(self, dataset=dataset, items=self.items[kept], left_out=left_out)


def compile_set(
    workspace: Workspace,
    selection: Selection,
    gaps: str,
    unresolved: str,
    progress: Progress,
    *,
    dry_run: bool = False,
) -> Compiled:
    """The training set of a selection, with `gaps` and `unresolved` boxes treated as asked.

    Besides the public methods, `unresolved` takes `all` and `drop`, which serve scoring. `paint`
    leaves its boxes as ignore regions, for `paint.paint` to fill in.
    """
    batches, items, classes = list(selection.batches), selection.items["item"], selection.classes
    layers = overlay(batches, items, classes)
    fills = [] if gaps == "partial" else plan_fills(workspace, selection, layers.merged)
    jobs = [fill.summary for fill in fills]
    if fills and not dry_run:
        filled, jobs = map(
            list, zip(*(run_fill(f, selection, progress) for f in fills), strict=True)
        )
        batches += filled
        layers = overlay(batches, items, classes)
    notes = [*selection.notes, *(note for batch in batches for note in batch.notes)]
    for batch, count in zip(selection.batches, layers.overruled, strict=False):
        if count:
            notes.append(
                f"Boxes of {batch.name} left out, as more trusted labels replace them: {count}."
            )

    unknown = []
    if gaps != "partial":
        # A labeller may prove not to understand a class either.
        failed = {name for one in batches[len(selection.batches) :] for name in one.not_understood}
        served = {name for job in jobs for name in job.classes} - failed
        unknown = left_out_classes(selection, batches, layers.merged, served)
    merged = without_classes(layers.merged, unknown, notes)
    boxes = merged.boxes
    if gaps == "soft":
        confidence = pl.col("score") / pl.col("score").max().over("batch", "class")
        boxes = boxes.with_columns(weight=confidence.fill_nan(None).fill_null(1).clip(0, 1))
    boxes = track_sets.with_track_ids(
        boxes, batches, selection.items, selection.whole_tracks, notes
    )
    boxes, fates, withheld, guessless = _decided(boxes, selection, batches, unresolved, notes)
    merged = replace(merged, boxes=boxes)
    chosen = workspace.actions.splits()
    splits = chosen_splits(chosen, items).fill_null(_declared_splits(batches, items))
    dataset = _as_dataset(selection, merged, splits)
    left_out = selection.left_out
    compiled = Compiled(dataset, items, batches, jobs, fates, left_out, notes, chosen, unknown)
    unfilled = any_along(merged.coverage < FULL, 1) & (gaps != "partial" and not dry_run)
    compiled = compiled.without(unfilled, "failed").without(withheld[~unfilled], "withheld")
    compiled = compiled.without(guessless[~unfilled & ~withheld], "with_an_unlocated_field")
    if selection.whole_tracks:
        frames = workspace.sequences.table()
        dataset, items = track_sets.on_every_frame(compiled.dataset, compiled.items, frames)
        compiled = replace(compiled, dataset=dataset, items=items)
    return compiled


def exported_boxes(selection: Selection) -> tuple[pl.DataFrame, pl.Series]:
    """The objects of a default export before its gaps are filled, and the items that it has.

    Each box has its `item`, the name of its `layer`, and whether that is `imported` or
    `by_reviewer`.
    """
    batches, items = selection.batches, selection.items["item"]
    boxes = overlay(batches, items, selection.classes).merged.boxes
    boxes, _, _, guessless = _decided(boxes, selection, batches, "best-guess", [])
    boxes = only(boxes, ~boxes["ignore"].to_numpy() & ~guessless[boxes["image"].to_numpy()])
    schema = {"layer": pl.String, "imported": pl.Boolean, "by_reviewer": pl.Boolean}
    rows = [(one.name, "dataset" in one.lineage, "reviewers" in one.lineage) for one in batches]
    layers = pl.DataFrame(rows, schema, orient="row")[boxes["batch"]]
    return boxes.with_columns(*layers, item=items.gather(boxes["image"])), items.filter(~guessless)


def machine_share(dataset: BoxDataset) -> dict[str, float | None]:
    """For each class, the share of its boxes that a machine made; None where it has none."""
    objects = dataset.boxes.lazy().filter(~pl.col("ignore")).group_by("class")
    shares = objects.agg(BY_MACHINE.mean()).collect(engine="streaming")
    return {**dict.fromkeys(dataset.classes), **{n: round(share, 4) for n, share in shares.rows()}}


def _decided(
    boxes: pl.DataFrame, selection: Selection, batches: list[Batch], method: str, notes: list[str]
) -> tuple[pl.DataFrame, dict[str, int], Bools, Bools]:
    """What `_treat_unresolved` and `_guessless` give, once unobserved boxes are made unknown."""
    items = selection.items["item"]
    if not selection.whole_tracks and method != "all":
        boxes = track_sets.as_unknown(boxes, notes)
    guessless = _guessless(boxes, batches, items) & (method in ("best-guess", "drop"))
    return *_treat_unresolved(boxes, method, len(items)), guessless


def _guessless(boxes: pl.DataFrame, batches: list[Batch], items: pl.Series) -> Bools:
    """Pages that would show a field as background, since nobody has even a guess at its place."""
    rows = np.zeros(len(items), bool)
    for pages in (batch.unlocated for batch in batches if batch.unlocated is not None):
        # People's answers have replaced the mark on those that were reviewed.
        still_open = only(boxes, pl.col("state").eq_missing(UNRESOLVED) & ~pl.col("keep"))["image"]
        rows[still_open.filter(items.gather(still_open).is_in(pages.implode()))] = True
    return rows


def _treat_unresolved(
    boxes: pl.DataFrame, method: str, images: int
) -> tuple[pl.DataFrame, dict[str, int], Bools]:
    """The boxes to write, what became of the unresolved ones, and the images to withhold."""
    is_open = pl.col("state").eq_missing(UNRESOLVED) & ~pl.col("ignore")
    doubts = boxes.select("image", "keep", "contested", open=is_open).filter("open")
    fates = {"total": doubts.height}
    withheld = np.zeros(images, bool)
    if method == "all":
        return boxes, {**fates, "kept": doubts.height}, withheld
    if method == "best-guess":
        kept = doubts.filter("keep")
        fates |= {"kept": kept.height, "class_guessed": int(kept["contested"].sum())}
        fates["dropped"] = doubts.height - kept.height
        return only(boxes, pl.col("keep")), fates, withheld
    boxes = only(boxes, pl.col("keep") | is_open)
    if method == "drop":
        return only(boxes, ~is_open), {**fates, "dropped": doubts.height}, withheld
    if method == "withhold":
        withheld[doubts["image"]] = True
        return boxes, {**fates, "withheld": doubts.height}, withheld
    # A box of unsure class could be any class, so it is masked for all.
    masked = boxes.with_columns(
        pl.when(~(is_open & pl.col("contested"))).then("class").alias("class"),
        ignore=pl.col("ignore") | is_open,
    )
    return masked, {**fates, "masked" if method == "mask" else "painted": doubts.height}, withheld


def chosen_splits(chosen: pl.DataFrame | None, items: pl.Series) -> pl.Series:
    """The split that a person moved each item to, or null. `chosen` is `Actions.splits`."""
    if chosen is None or chosen.is_empty():
        return pl.repeat(None, len(items), dtype=pl.String, eager=True)
    return items.to_frame("item").join(chosen, "item", "left", maintain_order="left")["split"]


def _declared_splits(batches: list[Batch], items: pl.Series) -> pl.Series:
    splits = pl.repeat(None, len(items), dtype=pl.String, eager=True)
    for batch in batches:
        if batch.splits is not None and batch.splits.count():
            rows = pl.Series(positions(items, batch.items)).replace(-1, None)
            splits = splits.fill_null(batch.splits.gather(rows))
    return splits


def _as_dataset(selection: Selection, merged: Batch, splits: pl.Series) -> BoxDataset:
    mapping = selection.mapping
    columns: dict[str, list[int]] = {}
    for column, name in enumerate(merged.classes):
        columns.setdefault(mapping.get(name, name), []).append(column)
    classes = list(columns)
    coverage = np.stack([joint_coverage(merged.coverage[:, own]) for own in columns.values()], 1)
    items = selection.items
    images = {
        **items["name", "path", "width", "height", "group", "sequence", "frame"].to_dict(),
        "normalised": items["item"].is_in(_in_fractions(selection.batches, items)),
        "split": splits,
        "unknown": lists_of(coverage == UNKNOWN, classes, pl.String()),
        "partial": lists_of(coverage == PARTIAL, classes, pl.String()),
    }
    boxes = merged.boxes.with_columns(renaming("class", mapping))
    ids = _class_ids(selection, classes)
    entries = ((mapping.get(name, name), selection.ontology.find(name)) for name in merged.classes)
    declared = details.merged((name, entry) for name, entry in entries if entry)
    boxes = boxes.select(BOXES.names())
    return BoxDataset(tuple(classes), table(IMAGES, images), boxes, ids, declared)


def _in_fractions(batches: list[Batch], items: pl.DataFrame) -> pl.Series:
    """Images of unknown size, whose label files gave boxes as fractions of them."""
    sizeless = items.filter(pl.col("width").is_null())["item"]
    marked = [batch.fractional for batch in batches if batch.fractional is not None]
    return sizeless.filter(
        sizeless.is_in(pl.concat([sizeless.clear(), *marked]).implode())
    ).implode()


def _class_ids(selection: Selection, classes: list[str]) -> tuple[int, ...]:
    """A name that only the mapping gives takes an id that no class of the ontology has."""
    spare = max(entry.id or 0 for entry in selection.ontology.classes) + 1
    entries = map(selection.ontology.find, classes)
    return tuple((entry and entry.id) or spare + n for n, entry in enumerate(entries))
