"""More like these: the nearest neighbours of examples, to mine a rare or unseen class."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from labelwright.active.embeddings import picture_embeddings, row_embeddings
from labelwright.active.picking.choosers import refuse_boxes_of_rows
from labelwright.active.picking.pool import Pool, Units, as_picks
from labelwright.annotations.answers import gold_items
from labelwright.classification.contents import is_table_project, row_key
from labelwright.classification.human_labels import with_people
from labelwright.classification.pool import RowUnits
from labelwright.core.arrays import Floats, any_along
from labelwright.core.boxes import CORNERS
from labelwright.core.errors import ImageError, LabelwrightError
from labelwright.core.files import as_text
from labelwright.detection.picking.survey import Survey
from labelwright.detection.picking.units import BoxUnits, Crops, ImageUnits
from labelwright.ingest.identity import Recogniser
from labelwright.sources.rows.protocol import IMAGE, PICTURE

_ONE_BOX = re.compile(r"(?P<picture>.+):(?P<label>\d{1,9})")
_MOST_OF_A_CLASS = 200


def like_the_examples(pool: Pool, budget: int, generator: np.random.Generator) -> pl.DataFrame:
    from labelwright.methods.selection import highest, similarity_to

    if not (examples := pool.options.examples):
        raise LabelwrightError(
            "`similar` needs --examples: row ids, images, or a class that people have labelled."
        )
    units: Units
    if is_table_project(pool.workspace):
        refuse_boxes_of_rows(pool)
        units = RowUnits(pool, 0, generator)
        rows = _example_rows(pool, units.every_row, examples)
        vectors, own = units.space.placed(rows), rows["id"]
    else:
        survey = Survey(pool, pool.items.height)
        found = [_example_images(survey, example) for example in examples]
        vectors, own = np.vstack([v for v, _ in found]), pl.concat([i for _, i in found])
        if pool.options.boxes:
            units = BoxUnits(survey, with_features=True, everywhere=True)
        else:
            units = ImageUnits(pool, survey.shortlist, survey.seen[:0])
    scores = similarity_to(units.features, vectors)
    # The user knows the examples already, so they come last.
    scores[units.items.is_in(own.implode()).to_numpy()] = -np.inf
    chosen = units.in_order(lambda count: highest(scores, count, units.seen, generator), budget)
    return as_picks(chosen, "similar")


def _example_rows(pool: Pool, rows: pl.DataFrame, examples: Sequence[str]) -> pl.DataFrame:
    people, wanted = with_people(pool.workspace, rows), []
    for example in examples:
        own = people.filter(pl.col("id") == pl.lit(row_key(pool.workspace, example), pl.String))
        if entry := pool.workspace.ontology().find(example):
            labelled = people.filter(human=entry.name).head(_MOST_OF_A_CLASS)
            own = own if own.height else labelled
        if own.is_empty():
            raise LabelwrightError(
                f"The example {example!r} is neither a row's id nor a class that people have "
                "given a row. Give ids from the table."
            )
        _refuse_gold(example, own["gold"].any())
        wanted += own["id"].to_list()
    return rows.filter(pl.col("id").is_in(wanted))


def _example_images(survey: Survey, example: str) -> tuple[Floats, pl.Series]:
    """(E, D) embeddings, and the project's items that they are from."""
    pool, workspace = survey.pool, survey.pool.workspace
    path = Path(example).expanduser()
    if (entry := workspace.ontology().find(example)) and not path.is_file():
        boxes = survey.truth.boxes.filter(~pl.col("ignore"), pl.col("class") == entry.name)
        boxes = boxes.filter(any_along(survey.truth.coverage, 1)[boxes["image"].to_numpy()])
        boxes = boxes.with_columns(item=survey.truth.items.gather(boxes["image"]))
        if boxes.is_empty():
            raise LabelwrightError(f"Nobody has boxed a {entry.name} yet. Give a picture of one.")
        return _embedded(pool, example, boxes.head(_MOST_OF_A_CLASS))
    if path.is_file():
        item = Recogniser(workspace).item_at(path.absolute())
        _refuse_gold(example, item in gold_items(workspace))
        return _readable(example, _of_file(pool, path, item)), pl.Series("item", [item])
    one_box = _ONE_BOX.fullmatch(example)
    name = one_box["picture"] if one_box else example
    found = workspace.items.with_path_ending(as_text(Path(name).as_posix()))
    if len(found) != 1:
        raise LabelwrightError(
            f"The example {example!r} names {len(found)} of the project's images, and no file or "
            "class. Give an image's path, or its name with `:N` for one label."
        )
    _refuse_gold(example, found[0].id in gold_items(workspace))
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
    return _readable(example, picture_embeddings(pool.workspace, items, pool.progress)), items


def _of_file(pool: Pool, path: Path, item: str) -> Floats:
    if not pool.options.boxes:
        return row_embeddings(pool.workspace, pl.DataFrame({IMAGE: as_text(path), PICTURE: item}))
    try:
        return Crops(pool).of_file(path)
    except ImageError:
        return np.full((1, 1), np.nan)


def _readable(example: str, vectors: Floats) -> Floats:
    if np.isnan(vectors).all():
        raise LabelwrightError(f"The example {example!r} cannot be read as an image. Give another.")
    return vectors[~np.isnan(vectors[:, 0])]


def _refuse_gold(example: str, is_gold: bool) -> None:
    if is_gold:
        raise LabelwrightError(
            f"The example {example!r} is gold, which must not steer training. Give another."
        )
