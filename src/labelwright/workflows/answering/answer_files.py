"""Read a label file as opinions on the project's items."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from labelwright import formats
from labelwright.core.batch import FULL, Batch
from labelwright.core.boxes import CORNERS
from labelwright.core.dataset import BoxDataset
from labelwright.core.errors import LabelwrightError, listed
from labelwright.core.files import as_path
from labelwright.core.items import content_id
from labelwright.store.answers import Mark, Opinion
from labelwright.store.items import NAMED
from labelwright.store.workspace import Workspace
from labelwright.workflows.adding.name_index import NameIndex
from labelwright.workflows.adding.narrowing import as_people
from labelwright.workflows.batches import dataset_batch, in_pixels, translator
from labelwright.workflows.exporting.track_sets import UNOBSERVED


def picture_opinions(
    workspace: Workspace, path: Path, classes: Sequence[str], among: Sequence[str] | None = None
) -> dict[str, Opinion]:
    """By item. Other classes are ignored, and a class that the file doesn't cover is unknown.

    With `among`, of those items alone, whose pictures need not have been found.
    """
    read = formats.read(path)
    dataset = read.dataset
    if people := as_people(read.format, dataset.classes, classes):
        boxes = dataset.boxes.with_columns(pl.col("class").replace(people))
        dataset = replace(dataset, classes=tuple(people.values()), boxes=boxes)
    translate = translator(workspace.ontology(), classes)
    if not any(map(translate, dataset.classes)):
        raise LabelwrightError(
            f"{path} covers {listed(dataset.classes, 5)}, and none of the project's classes "
            f"({listed(classes, 5)}). Give those its names as aliases."
        )
    index = NameIndex(workspace.items)
    rows = dataset.images["name", "path", "width", "height"].iter_rows()
    members = pl.Series(
        [index.find(n, w, h) or (content_id(as_path(p)) if p else n) for n, p, w, h in rows],
        dtype=pl.String,
    )
    members = _frames(workspace, dataset.images).fill_null(members)
    if among is not None:
        members = _never_found(workspace, dataset.images, among).fill_null(members)
        wanted = members.is_in(among).arg_true()
        dataset, members = dataset.take(wanted.to_list()), members[wanted]
    return read_opinions(workspace, dataset, members, classes)


def _never_found(workspace: Workspace, images: pl.DataFrame, among: Sequence[str]) -> pl.Series:
    """Each picture's item, where just one that has no file agrees in name and size; else null."""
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
    """Each picture's item, where it is a frame of a clip of the same name; else null."""
    frames = workspace.sequences.table()
    return images.join(frames, on=["sequence", "frame"], how="left", maintain_order="left")["item"]


def read_opinions(
    workspace: Workspace, dataset: BoxDataset, members: pl.Series, classes: Sequence[str]
) -> dict[str, Opinion]:
    """`members` is the item of each of the dataset's pictures."""
    dataset = in_pixels(dataset, members, workspace.items.table())
    translate = translator(workspace.ontology(), classes)
    return batch_opinions(dataset_batch("file", "human", dataset, members, classes, translate, {}))


def batch_opinions(batch: Batch) -> dict[str, Opinion]:
    """Of the pictures that it examined for some class. What a frame doesn't show is ignored."""
    marks: list[list[Mark]] = [[] for _ in batch.items]
    columns = batch.boxes.filter("keep").select(
        "image", "class", pl.col("ignore") | UNOBSERVED, "mask", "text", *CORNERS
    )
    for image, name, ignore, mask, text, *box in columns.iter_rows():
        marks[image].append(Mark(name=name, box=tuple(box), ignore=ignore, mask=mask, text=text))
    return {
        item: Opinion(
            boxes=tuple(boxes),
            complete=tuple(n for n, at in zip(batch.classes, levels, strict=True) if at == FULL),
        )
        for item, boxes, levels in zip(batch.items, marks, batch.coverage, strict=True)
        if levels.any()
    }
