"""Give each image of a training set its split."""

from dataclasses import replace

import polars as pl

from labelwright.core.dataset import BoxDataset
from labelwright.core.errors import listed
from labelwright.core.labels import REJECTED
from labelwright.core.progress import Progress
from labelwright.detection.export.training_set import Compiled, chosen_splits
from labelwright.ingest.near_duplicates import arrivals, copy_of_each
from labelwright.methods.leaks import draw_splits, joined_groups, leak_notes
from labelwright.methods.splitting import Splitting, by_group
from labelwright.store.workspace import Workspace


def with_splits(
    workspace: Workspace,
    compiled: Compiled,
    splitting: Splitting,
    progress: Progress,
    *,
    explain: bool = True,
    keep: bool = False,
) -> Compiled:
    """The training set with a split for each image. With `explain`, notes say what splits lack.

    A group is never cut: one that imported splits do cut goes where most of it was. A split that
    a person chose wins over all that, and the rest of the image's group follows it. Near-duplicates
    are drawn together, but stay in the splits that they were imported in. With `keep`, later
    training sets draw these images into the same splits.
    """
    images, notes = compiled.dataset.images, list(compiled.notes)
    groups = images["group"].fill_null(compiled.items)
    chosen = chosen_splits(compiled.moved, compiled.items)
    imported = images.select(pl.when(chosen.is_null()).then("split")).to_series()
    declared = by_group(imported, groups)
    # Splits with no training images, such as a lone validation file's, are drawn afresh too.
    is_held_out = declared.filter(chosen.is_null()).is_in(["val", "test"]).fill_null(False)
    if splitting != Splitting() or is_held_out.all():
        declared = declared.clear(len(declared))
    if moved := (declared != imported).sum():
        notes.append(f"Images moved to another split, to keep their group whole: {moved}.")
    copies, joined = images["split"].clear(images.height), groups
    if groups.n_unique() > 1:
        copies = copy_of_each(workspace, images.select("path", item=compiled.items), progress)
    if copies.count():
        joined = joined_groups(groups, copies, arrivals(workspace, compiled.items))
        declared = declared.fill_null(by_group(declared, joined))
    if "val" not in declared:
        # Trainers need a validation split, so one is drawn from the training images.
        declared = declared.replace("train", None)
    labels = _objects(compiled.dataset)
    earlier = workspace.drawn_splits.of(splitting.key, compiled.items)
    splits, drawn, moves = draw_splits(groups, joined, labels, splitting, declared, chosen, earlier)
    if keep:
        workspace.drawn_splits.add(splitting.key, compiled.items, drawn)
    files = images.select(pl.coalesce("path", "name")).to_series()
    notes += moves + leak_notes(files, copies, splits)
    if explain:
        notes += _lacking(splits, labels, splitting)
    dataset = replace(compiled.dataset, images=images.with_columns(split=splits))
    return replace(compiled, dataset=dataset, notes=notes)


def _objects(dataset: BoxDataset) -> pl.DataFrame:
    """Each image's `row` with each `class` that it has an object of."""
    boxes = dataset.boxes.lazy().filter(~pl.col("ignore"), pl.col("state").ne_missing(REJECTED))
    number = pl.col("class").cast(pl.Categorical)
    return boxes.select(number, row="image").collect(engine="streaming")


def _lacking(splits: pl.Series, labels: pl.DataFrame, splitting: Splitting) -> list[str]:
    used = splits.unique().sort().to_list()
    if "val" not in used and splitting.shares["val"]:
        return [
            "There is no validation split, as the training images are all one clip, group or "
            "image, which is never cut. Add another to validate on."
        ]
    found = labels.select("class", split=splits.cast(pl.Enum(used)).gather(labels["row"]))
    pairs = set(found.unique().rows())
    classes = sorted({name for name, _ in pairs})
    return [
        f"Classes with no box in the {split} split: {listed(missing, 5)}."
        for split in used
        if (missing := [name for name in classes if (name, split) not in pairs])
    ]
