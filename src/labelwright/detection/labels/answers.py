"""People's answers on images, as batches of boxes and as verdicts on single boxes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
import polars as pl

from labelwright.annotations.answers import consensus_by_item, shared_opinions
from labelwright.annotations.consensus import by_item, close_marks, consensus, matched
from labelwright.core.batch import UNKNOWN, Batch
from labelwright.core.boxes import CORNER_SCHEMA, corner_columns
from labelwright.core.dataset import BoxDataset
from labelwright.core.labels import UNRESOLVED
from labelwright.core.progress import Progress, silent
from labelwright.detection.labels.batches import Translate, dataset_batch
from labelwright.detection.labels.gold_copies import may_train
from labelwright.detection.labels.opinions import with_later_details
from labelwright.methods.merging import SAME_OBJECT_IOU
from labelwright.methods.naming import SAME_BOX_IOU
from labelwright.methods.overlay import Reviewed
from labelwright.store.answers import MARK_COLUMNS, SIMULATED, Answer, Mark, Opinion
from labelwright.store.workspace import Workspace

# Up to this many items are looked up one by one, without listing all that have answers.
_FEW_ITEMS = 500
VERDICTS = pl.Schema(
    {"item": pl.String(), "class": pl.String(), **CORNER_SCHEMA, "right": pl.Boolean()}
)


def answer_batches(
    workspace: Workspace,
    kind: Literal["human", "gold"],
    classes: Sequence[str],
    translate: Translate,
    among: pl.Series | None = None,
) -> list[Batch]:
    """The reviewers' consensus as a batch: on gold, or on the rest. None without such answers."""
    answers = _standing(workspace, among)
    gold = {answer.item for answer in answers if answer.gold}
    answers = [answer for answer in answers if (answer.item in gold) == (kind == "gold")]
    if not answers:
        return []
    opinions = {item: consensus(own).opinion for item, own in by_item(answers).items()}
    opinions = with_later_details(workspace, opinions, answers)
    batch = opinion_batch("review", kind, opinions, classes, translate)
    simulated = {answer.item for answer in answers if answer.origin == SIMULATED}
    lineage = {
        "answers": workspace.answers.version(),
        "reviewers": sorted({answer.reviewer for answer in answers}),
        "pictures": len(opinions),
        "simulated_pictures": len(simulated),
    }
    return [replace(batch, lineage=lineage)]


def dispute_batches(
    workspace: Workspace,
    classes: Sequence[str],
    translate: Translate,
    among: pl.Series | None = None,
) -> list[Batch]:
    """The boxes that people disagree on, as unresolved ones. One batch, or none."""
    opinions: dict[str, Opinion] = {}
    contested: list[bool] = []
    for item, answers in by_item(_standing(workspace, among)).items():
        disputed = consensus(answers).disputed
        if marks := [mark for mark in disputed if mark.name and translate(mark.name)]:
            # One object that was given two names is one box, of unsure class.
            rivals, others, _ = close_marks(marks, marks, SAME_BOX_IOU, same_class=False)
            firsts = np.setdiff1d(np.arange(len(marks)), rivals[others < rivals])
            opinions[item] = Opinion(boxes=tuple(marks[row] for row in firsts))
            contested += np.isin(firsts, rivals).tolist()
    if not opinions:
        return []
    batch = opinion_batch("disputes", "disputed", opinions, classes, translate)
    boxes = batch.boxes.with_columns(
        state=pl.lit(UNRESOLVED), score=pl.lit(0.5, pl.Float32), contested=pl.Series(contested)
    )
    note = f"Images whose reviewers disagree, with boxes left unresolved: {len(opinions)}."
    return [replace(batch, boxes=boxes, notes=[note])]


def _standing(workspace: Workspace, among: pl.Series | None) -> list[Answer]:
    if among is None:
        return workspace.answers.standing()
    items = among
    if len(among) > _FEW_ITEMS:
        answered = workspace.answers.items()
        items = answered.filter(answered.is_in(among.implode()))
    return [answer for item in items for answer in workspace.answers.standing(item=item)]


def box_verdicts(workspace: Workspace, progress: Progress = silent) -> pl.DataFrame:
    """The reviewers' verdicts on single boxes (VERDICTS), of classes not answered in full.

    They say nothing of the rest of the image. Gold images and their copies are left out.
    """
    ontology = workspace.ontology()
    rows = [
        (item, entry.name, *mark.box, right)
        for item, agreed in consensus_by_item(workspace).items()
        for right, marks in ((True, agreed.opinion.boxes), (False, _wrong(agreed.opinion)))
        for mark in marks
        if mark.name and not mark.ignore and mark.name not in agreed.opinion.complete
        if (entry := ontology.find(mark.name))
    ]
    verdicts = pl.DataFrame(rows, VERDICTS, orient="row")
    if not rows:
        return verdicts
    items = verdicts["item"].unique()
    allowed = items.filter(may_train(workspace, items, progress))
    return verdicts.filter(pl.col("item").is_in(allowed.implode()))


def _wrong(opinion: Opinion) -> list[Mark]:
    """A box that a reviewer only nudged was turned down, but it was not wrong."""
    nudged = matched(opinion.rejected, opinion.boxes, SAME_OBJECT_IOU)
    return [mark for mark, close in zip(opinion.rejected, nudged, strict=True) if not close]


def reviewer_batches(
    workspace: Workspace, classes: Sequence[str], translate: Translate
) -> list[Batch]:
    """A batch for each reviewer, named after them, of the images that several answered."""
    return [
        opinion_batch(reviewer, "human", opinions, classes, translate)
        for reviewer, opinions in shared_opinions(workspace).items()
    ]


def opinion_batch(
    name: str,
    kind: str,
    opinions: Mapping[str, Opinion],
    classes: Sequence[str],
    translate: Translate,
) -> Reviewed:
    """Opinions as a batch. A class is full where `complete`, partial where boxed, else unknown."""
    boxed = [{mark.name for mark in o.boxes if mark.name} for o in opinions.values()]
    complete = [set(opinion.complete) for opinion in opinions.values()]
    named = sorted(set[str]().union(*boxed, *complete))
    images = {
        "partial": [sorted(some - full) for some, full in zip(boxed, complete, strict=True)],
        "unknown": [
            [name for name in named if name not in some and name not in full]
            for some, full in zip(boxed, complete, strict=True)
        ],
    }
    members = pl.Series("item", list(opinions), pl.String)
    dataset = BoxDataset.build(named, images, mark_columns([o.boxes for o in opinions.values()]))
    batch = dataset_batch(name, kind, dataset, members, classes, translate, {})
    rejected = BoxDataset.build((), {}, mark_columns([o.rejected for o in opinions.values()])).boxes
    renamed = {
        own: to[0] for own in rejected["class"].drop_nulls().unique() if (to := translate(own))
    }
    rejected = rejected.filter(pl.col("class").is_in(list(renamed)))
    untouched = members.filter((batch.coverage == UNKNOWN).all(axis=1))
    return Reviewed(
        **vars(replace(batch, untouched=untouched, splits=None)),
        rejected=rejected.with_columns(pl.col("class").replace(renamed)),
    )


def mark_columns(images: Sequence[Sequence[Mark]]) -> dict[str, object]:
    """Each image's marks as columns of BOXES."""
    marks = [mark for own in images for mark in own]
    return {
        "image": [row for row, own in enumerate(images) for _ in own],
        "class": [mark.name for mark in marks],
        **corner_columns(np.array([mark.box for mark in marks], np.float32).reshape(-1, 4)),
        "ignore": [mark.ignore for mark in marks],
        **{name: [getattr(mark, name) for mark in marks] for name in MARK_COLUMNS},
    }
