"""How far people agree on the images that several of them labelled."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np
import polars as pl

from labelwright.core.arrays import Floats
from labelwright.core.batch import FULL
from labelwright.core.boxes import paired_iou
from labelwright.detection.audit.results import Agreement, PairAgreement
from labelwright.detection.labels.answers import VERDICTS, reviewer_batches
from labelwright.detection.labels.batches import Translate, stored_batch
from labelwright.detection.steps.supervision import HumanLabels
from labelwright.methods.agreement import answer_counts, cohen_kappa, fleiss_kappa
from labelwright.methods.human_boxes import OBJECT, REGION, HumanBoxes
from labelwright.methods.matching import greedy_partners
from labelwright.methods.merging import SAME_OBJECT_IOU
from labelwright.methods.overlaps import close_pairs
from labelwright.methods.overlay import Reviewed
from labelwright.store.workspace import Workspace

_NOTHING = -1
_MOST_IMAGES = 2_000
Subject = dict[str, tuple[int, Floats | None]]
"""By person: the class that they gave or _NOTHING, and their box if they drew one."""


def agreement(
    workspace: Workspace, classes: Sequence[str], translate: Translate
) -> Agreement | None:
    """The agreement between people, or None where no two answered the same thing.

    An added human dataset counts as one person.
    """
    items = workspace.items.table()
    batches = reviewer_batches(workspace, classes, translate)
    names = [batch.name for batch in batches]
    for stored in workspace.datasets.all("human"):
        batches.append(stored_batch(workspace, stored, classes, translate))
        names.append(f"dataset {stored.record.name}")
    every = pl.concat([items["item"].clear(), *(batch.items.alias("item") for batch in batches)])
    shared = every.filter(every.is_duplicated()).unique().bottom_k(_MOST_IMAGES)
    by_image: dict[str, dict[str, HumanBoxes]] = defaultdict(dict)
    for name, batch in zip(names, batches, strict=True):
        refused = None
        if isinstance(batch, Reviewed):
            owners = batch.items.gather(batch.rejected["image"])
            refused = batch.rejected.with_columns(item=owners, right=False).select(VERDICTS.names())
        own = items.filter(
            pl.col("item").is_in(shared.implode()), pl.col("item").is_in(batch.items.implode())
        )
        for one in HumanLabels(batch, refused).marked(own):
            by_image[one.item.id][name] = one.marks
    found = [[s for s in _subjects(people) if len(s) > 1] for people in by_image.values()]
    subjects = [subject for own in found for subject in own]
    if not subjects:
        return None
    numbers, answers = zip(
        *((n, a) for n, s in enumerate(subjects) for a, _ in s.values()), strict=True
    )
    kappa = fleiss_kappa(answer_counts(numbers, answers))
    return Agreement(
        sum(map(bool, found)), len(subjects), kappa, _pairs(subjects), _spread(subjects)
    )


def _subjects(people: dict[str, HumanBoxes]) -> Iterator[Subject]:
    """Silence is an answer only from someone who labelled the class in full."""
    places: list[Floats] = []
    claimed: list[set[int]] = []
    subjects: list[Subject] = []
    for name, marks in people.items():
        rows = np.flatnonzero(marks.kinds != REGION)
        pairs = close_pairs(marks.boxes[rows], np.reshape(places, (-1, 4)), SAME_OBJECT_IOU)
        found = zip(rows.tolist(), greedy_partners(pairs, len(rows)).tolist(), strict=True)
        partner = {row: place for row, place in found if place >= 0}
        for row in rows.tolist():
            if row not in partner:
                partner[row] = len(places)
                places.append(marks.boxes[row])
                claimed.append(set())
                subjects.append({})
            column, is_object = int(marks.classes[row]), marks.kinds[row] == OBJECT
            claimed[partner[row]].add(column)
            subjects[partner[row]][name] = (
                (column, marks.boxes[row]) if is_object else (_NOTHING, None)
            )
    complete = {
        name: set(np.flatnonzero(m.coverage == FULL).tolist()) for name, m in people.items()
    }
    unclaimed = set[int]().union(*complete.values()).difference(*claimed)
    absent: list[tuple[Subject, set[int]]] = [({}, {column}) for column in unclaimed]
    for subject, columns in [*zip(subjects, claimed, strict=True), *absent]:
        silent: Subject = {name: (_NOTHING, None) for name in people if columns <= complete[name]}
        yield silent | subject


def _pairs(subjects: Sequence[Subject]) -> list[PairAgreement]:
    answers = defaultdict(list)
    for subject in subjects:
        for pair in combinations(sorted(subject), 2):
            answers[pair].append([subject[name][0] for name in pair])
    pairs = []
    for pair, rows in sorted(answers.items()):
        first, second = np.transpose(rows)
        same = round(float((first == second).mean()), 4)
        pairs.append(PairAgreement(list(pair), len(rows), same, cohen_kappa(first, second)))
    return pairs


def _spread(subjects: Sequence[Subject]) -> dict[str, float] | None:
    drawn = ([box for _, box in subject.values() if box is not None] for subject in subjects)
    pairs = np.array([pair for boxes in drawn for pair in combinations(boxes, 2)])
    if not len(pairs):
        return None
    levels = np.quantile(paired_iou(pairs[:, 0], pairs[:, 1]).astype(float), [0.1, 0.5, 0.9]).round(
        4
    )
    return dict(zip(("low", "median", "high"), levels.tolist(), strict=True))
