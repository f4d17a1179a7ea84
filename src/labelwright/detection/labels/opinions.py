"""Datasets as opinions, and what they add to the opinions that reviewers gave before them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import polars as pl

from labelwright.annotations.consensus import partners
from labelwright.core import geometry
from labelwright.core.batch import BY_MACHINE, FULL, Batch
from labelwright.core.boxes import CORNERS
from labelwright.detection.labels.batches import stored_batch, translator
from labelwright.detection.labels.track_sets import UNOBSERVED
from labelwright.store.answers import MARK_COLUMNS, Answer, Mark, Opinion
from labelwright.store.workspace import Workspace


def batch_opinions(batch: Batch) -> dict[str, Opinion]:
    """A batch as opinions, for the images that it examined. Unobserved boxes are ignored."""
    marks: list[list[Mark]] = [[] for _ in batch.items]
    optional = geometry.filled(batch.boxes, MARK_COLUMNS)
    columns = batch.boxes.filter("keep").select(
        "image", "class", pl.col("ignore") | UNOBSERVED, *CORNERS, *optional
    )
    for image, name, ignore, x1, y1, x2, y2, *values in columns.iter_rows():
        more = dict(zip(optional, values, strict=True))
        marks[image].append(Mark(name=name, box=(x1, y1, x2, y2), ignore=ignore, **more))
    return {
        item: Opinion(
            boxes=tuple(boxes),
            complete=tuple(n for n, at in zip(batch.classes, levels, strict=True) if at == FULL),
        )
        for item, boxes, levels in zip(batch.items, marks, batch.coverage, strict=True)
        if levels.any()
    }


def with_later_details(
    workspace: Workspace, opinions: Mapping[str, Opinion], answers: Sequence[Answer]
) -> dict[str, Opinion]:
    """The opinions of these answers, with what people's later datasets add to their objects.

    That is masks, angles, keypoints and attributes. A reviewer saw those of an earlier dataset, and
    may have taken them off on purpose.
    """
    opinions = dict(opinions)
    given = {(one.item, mark.box): one.id for one in answers for mark in one.opinion.boxes}
    if not given or any(one.gold for one in answers):
        return opinions
    for stored in sorted(workspace.datasets.all("human"), key=lambda entry: -entry.id):
        earlier = {key for key, answer in given.items() if answer <= stored.record.answer}
        if not earlier:
            continue
        ontology, items = workspace.ontology(), pl.Series("item", sorted({k[0] for k in earlier}))
        translate = translator(ontology, ontology.names)
        batch = stored_batch(workspace, stored, ontology.names, translate, items)
        if not geometry.filled(batch.boxes, geometry.DESCRIBING):
            continue
        batch = replace(batch, boxes=batch.boxes.filter(~BY_MACHINE, ~pl.col("ignore")))
        for item, theirs in batch_opinions(batch).items():
            marks = opinions[item].boxes
            boxes = tuple(
                mark.filled_from(other) if other and (item, mark.box) in earlier else mark
                for mark, other in zip(marks, partners(marks, theirs.boxes), strict=True)
            )
            opinions[item] = opinions[item].model_copy(update={"boxes": boxes})
    return opinions
