"""Read a label file as opinions on the project's items."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from labelwright import formats
from labelwright.core.batch import BY_MACHINE, Batch
from labelwright.core.dataset import BoxDataset
from labelwright.core.errors import LabelwrightError, listed
from labelwright.core.files import as_path
from labelwright.detection.labels.batches import Translate, dataset_batch, in_pixels, translator
from labelwright.detection.labels.dataset_layers import with_parent_regions
from labelwright.detection.labels.narrowing import as_people, with_provenance
from labelwright.detection.labels.opinions import batch_opinions
from labelwright.ingest.identity import Recogniser
from labelwright.ingest.name_index import NameIndex
from labelwright.methods.copies import as_truth
from labelwright.store.answers import Opinion
from labelwright.store.items import NAMED
from labelwright.store.workspace import Workspace


def image_opinions(
    workspace: Workspace,
    path: Path,
    classes: Sequence[str],
    among: Sequence[str] | None = None,
    notes: list[str] | None = None,
) -> dict[str, Opinion]:
    """A label file's opinions, by item. A class that the file does not cover is unknown.

    With `among`, of those items alone, whose images need not have been found. What is left out
    or in doubt is added to `notes`.
    """
    read = formats.read(path)
    dataset = _by_people(read.dataset, notes)
    if _is_scored(read.dataset) and dataset.boxes["ignore"].all():
        raise LabelwrightError(
            f"The boxes in {path} have scores, so they are a model's and cannot be a reviewer's "
            "answers. Add the file with `labelwright add`, and `--as human` if people checked it."
        )
    if people := as_people(read.format, dataset.classes, classes):
        boxes = dataset.boxes.with_columns(pl.col("class").replace(people))
        dataset = replace(dataset, classes=tuple(people.values()), boxes=boxes)
    translate = translator(workspace.ontology(), classes)
    if not any(map(translate, dataset.classes)):
        raise LabelwrightError(
            f"{path} covers {listed(dataset.classes, 5)}, and none of the project's classes "
            f"({listed(classes, 5)}). Give those its names as aliases."
        )
    members = _frames(workspace, dataset.images).fill_null(_matched(workspace, dataset.images))
    if among is not None:
        members = _never_found(workspace, dataset.images, among).fill_null(members)
        wanted = members.is_in(among).arg_true()
        dataset, members = dataset.take(wanted.to_list()), members[wanted]
    return read_opinions(workspace, dataset, members, classes, notes)


def _matched(workspace: Workspace, images: pl.DataFrame) -> pl.Series:
    """Each image's item: by what its file shows, else by name. Its name if it matches none."""
    index, recogniser, items = NameIndex(workspace.items), Recogniser(workspace), workspace.items

    def find(name: str, path: str | None, width: int | None, height: int | None) -> str:
        if path:
            file = as_path(path).absolute()
            item = recogniser.item_at(file)
            # A file of the project that has changed is not the item that bears its name.
            if items.identities.known_as(item) or items.file(file):
                return item
        return index.find(name, width, height) or name

    rows = images["name", "path", "width", "height"].iter_rows()
    return pl.Series([find(*row) for row in rows], dtype=pl.String)


def _is_scored(dataset: BoxDataset) -> bool:
    return with_provenance(dataset, None, [])[0] == "machine"


def _by_people(dataset: BoxDataset, notes: list[str] | None) -> BoxDataset:
    """What `add` would take for a person's word. In a model's file, that is no class's absence."""
    kind, dataset = with_provenance(dataset, None, [])
    if kind != "machine":
        return dataset
    boxes = dataset.boxes.filter(~BY_MACHINE)
    if notes is not None:
        notes.append(
            f"A model's boxes are left out: {dataset.boxes.height - boxes.height}. The file's "
            "other boxes count, and no class counts as absent."
        )
    boxed = boxes.drop_nulls("class").group_by("image").agg(partial=pl.col("class").unique())
    images = dataset.images.drop("partial").with_columns(
        image=pl.int_range(pl.len(), dtype=pl.Int32)
    )
    images = images.join(boxed, on="image", how="left", maintain_order="left")
    partial = pl.col("partial").fill_null([])
    unknown = pl.lit(list(dataset.classes)).list.set_difference(partial)
    images = images.with_columns(partial, unknown=unknown).select(dataset.images.columns)
    return replace(dataset, images=images, boxes=boxes)


def _never_found(workspace: Workspace, images: pl.DataFrame, among: Sequence[str]) -> pl.Series:
    """Each image's item, where just one that has no file agrees in name and size; else null."""
    items = map(workspace.items.get, dict.fromkeys(among))
    rows = [(i.id, i.name, i.width, i.height) for i in items if i.id.startswith(NAMED)]
    schema = {"item": pl.String(), **images["name", "width", "height"].schema}
    absent = pl.DataFrame(rows, schema, orient="row")
    entries = images.select("name", "width", "height").with_row_index()
    # One file may give folders that the other leaves out.
    name, other = ("/" + pl.col(column) for column in ("name", "name_right"))
    keys = [pl.col("name").str.extract("([^/]*)$"), pl.col("width"), pl.col("height")]
    pairs = entries.join(absent, on=keys, coalesce=False)
    pairs = pairs.filter(name.str.ends_with(other) | other.str.ends_with(name))
    pairs = pairs.filter(pl.col("index").is_unique() & pl.col("item").is_unique())
    return entries.join(pairs["index", "item"], "index", how="left", maintain_order="left")["item"]


def _frames(workspace: Workspace, images: pl.DataFrame) -> pl.Series:
    """Each image's item, where it is a frame of a clip of the same name; else null."""
    frames = workspace.sequences.table()
    return images.join(frames, on=["sequence", "frame"], how="left", maintain_order="left")["item"]


def read_opinions(
    workspace: Workspace,
    dataset: BoxDataset,
    members: pl.Series,
    classes: Sequence[str],
    notes: list[str] | None = None,
) -> dict[str, Opinion]:
    """A dataset as opinions by item, under the rules of `add`. `members` is each image's item.

    A box of a parent class is an ignore region of the classes below it. A model's box is left
    out. Where copies disagree, their boxes are kept and the class is not complete.
    """
    dataset = in_pixels(_by_people(dataset, notes), members, workspace.items.table())
    ontology = workspace.ontology()

    def read(wanted: Sequence[str], translate: Translate) -> Batch:
        return dataset_batch("the file", "human", dataset, members, wanted, translate, {})

    translate = translator(ontology, classes)
    batch = with_parent_regions(read, dataset.classes, ontology, classes, translate)
    if notes is not None:
        notes += batch.notes
    return batch_opinions(as_truth(batch))
