"""The examples of `--strategy similar` for images: a file, a name, one box or a class."""

import re
from pathlib import Path

import numpy as np
import polars as pl

from labelwright.active.picking.pool import Pool
from labelwright.active.picking.strategies import MOST_EXAMPLES_A_CLASS, refuse_gold_example
from labelwright.annotations.answers import gold_items
from labelwright.core.arrays import Floats, any_along
from labelwright.core.boxes import CORNERS
from labelwright.core.errors import ImageError, LabelwrightError
from labelwright.core.files import as_text
from labelwright.detection.picking.survey import Survey
from labelwright.detection.picking.units import (
    Crops,
    file_embeddings,
    image_embeddings,
)
from labelwright.ingest.identity import Recogniser

_ONE_BOX = re.compile(r"(?P<image>.+):(?P<label>\d{1,9})")


def embed_example(survey: Survey, example: str) -> tuple[Floats, pl.Series]:
    """One example's (E, D) embeddings, and the project's items that they are from."""
    pool, workspace = survey.pool, survey.pool.workspace
    path = Path(example).expanduser()
    if (entry := workspace.ontology().find(example)) and not path.is_file():
        boxes = survey.truth.boxes.filter(~pl.col("ignore"), pl.col("class") == entry.name)
        boxes = boxes.filter(any_along(survey.truth.coverage, 1)[boxes["image"].to_numpy()])
        boxes = boxes.with_columns(item=survey.truth.items.gather(boxes["image"]))
        if boxes.is_empty():
            raise LabelwrightError(f"Nobody has boxed a {entry.name} yet. Give an image of one.")
        return _embedded(pool, example, boxes.head(MOST_EXAMPLES_A_CLASS))
    if path.is_file():
        item = Recogniser(workspace).item_at(path.absolute())
        refuse_gold_example(example, item in gold_items(workspace))
        return _readable(example, _of_file(pool, path, item)), pl.Series("item", [item])
    one_box = _ONE_BOX.fullmatch(example)
    name = one_box["image"] if one_box else example
    found = workspace.items.with_path_ending(as_text(Path(name).as_posix()))
    if len(found) != 1:
        raise LabelwrightError(
            f"The example {example!r} names {len(found)} of the project's images, and no file or "
            "class. Give an image's path, or its name with `:N` for one label."
        )
    refuse_gold_example(example, found[0].id in gold_items(workspace))
    boxes = pl.DataFrame([(0, 0, found[0].width, found[0].height)], list(CORNERS), orient="row")
    if one_box:
        labels = workspace.runs.get(None).scan("labels")
        boxes = labels.filter(item=found[0].id, label=int(one_box["label"])).collect()
        if boxes.is_empty() or not pool.options.boxes:
            raise LabelwrightError(
                f"The example {example!r} needs --boxes, and a label that `explain {name}` lists."
            )
    return _embedded(pool, example, boxes.with_columns(item=pl.lit(found[0].id)))


def _embedded(pool: Pool, example: str, boxes: pl.DataFrame) -> tuple[Floats, pl.Series]:
    items = boxes["item"].unique(maintain_order=True)
    if pool.options.boxes:
        return _readable(example, Crops(pool).of_boxes(boxes)), items
    return _readable(example, image_embeddings(pool.workspace, items, pool.progress)), items


def _of_file(pool: Pool, path: Path, item: str) -> Floats:
    if not pool.options.boxes:
        return file_embeddings(pool.workspace, pl.DataFrame({"item": item, "path": as_text(path)}))
    try:
        return Crops(pool).of_file(path)
    except ImageError:
        return np.full((1, 1), np.nan)


def _readable(example: str, vectors: Floats) -> Floats:
    if np.isnan(vectors).all():
        raise LabelwrightError(f"The example {example!r} cannot be read as an image. Give another.")
    return vectors[~np.isnan(vectors[:, 0])]
