"""A simulated reviewer, who knows the truth, is shown the suggestions, and may slip.

A confirmed box stays as the machine drew it: the true outline is had only at the price of drawing.
"""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from labelwright.active.loop.budget import cost_of, effort_of
from labelwright.annotations.classes import review_classes
from labelwright.annotations.consensus import close_marks, mark_boxes
from labelwright.classification.access import is_table_project, read_label_table, row_pool
from labelwright.detection.review.answer_files import image_opinions
from labelwright.detection.review.proposals import Proposals
from labelwright.methods.matching import greedy_partners
from labelwright.methods.overlaps import Pairs, close_pairs
from labelwright.store.answers import SIMULATED, Answer, Mark, Opinion
from labelwright.store.loops import Effort, Plan
from labelwright.store.queues import Task
from labelwright.store.workspace import Workspace

# A suggestion this near an object is moved or renamed, where a farther one is rejected.
_WORTH_CORRECTING_IOU = 0.3


class Reviewer:
    def __init__(self, workspace: Workspace, path: Path) -> None:
        self.path, self._has_rows = path, is_table_project(workspace)
        if self._has_rows:
            labels = read_label_table(workspace, path).iter_rows()
            self._truth = {item: Opinion(label=label) for item, label in labels}
        else:
            self._truth = image_opinions(workspace, path, review_classes(workspace))

    def knows(self, item: str) -> bool:
        return item in self._truth

    def by_hand(self, items: Sequence[str]) -> Effort:
        """What labelling those of `items` that it knows would take with no machine."""
        known = [self._truth[item] for item in items if item in self._truth]
        drawn = len(known) if self._has_rows else sum(len(one.boxes) for one in known)
        return Effort(items=len(known), drawn=drawn)

    def answer(
        self, workspace: Workspace, tasks: Sequence[Task], plan: Plan, money: float
    ) -> list[Answer]:
        """In order, up to the first that `money` would not cover. It must know every task."""
        classes, rates = review_classes(workspace), workspace.file.settings.rates
        shown = self._suggestions(workspace, [task.item for task in tasks], classes)
        answers = []
        for task in tasks:
            # By item, so that a resumed loop, and each strategy, meets the same slips.
            digest = hashlib.sha256(task.item.encode()).digest()
            random = np.random.default_rng([plan.seed, int.from_bytes(digest[:8])])
            truth, suggested = self._truth[task.item], shown[task.item]
            if self._has_rows:
                opinion = judge_row(truth, suggested.label, classes, plan.error_rate, random)
            else:
                opinion = judge_boxes(truth, suggested.boxes, plan, random)
            answer = Answer(SIMULATED, SIMULATED, "item", task.queue, task.item, None, opinion)
            money -= cost_of(effort_of([answer]), rates)
            if money < 0:
                break
            answers.append(answer)
        return answers

    def _suggestions(
        self, workspace: Workspace, items: list[str], classes: list[str]
    ) -> Mapping[str, Opinion]:
        """What the review page would show at first sight."""
        if self._has_rows:
            pool = row_pool(workspace)
            guesses = pool.filter(pool["item"].is_in(items))["item", "label"]
            return {item: Opinion(label=label) for item, label in guesses.iter_rows()}
        proposals = Proposals(workspace, classes)
        proposals.load(items)
        return {
            item: Opinion(boxes=tuple(c.mark for c in proposals.candidates(item) if c.keep))
            for item in items
        }


def judge_row(
    truth: Opinion,
    suggested: str | None,
    classes: Sequence[str],
    error_rate: float,
    random: np.random.Generator,
) -> Opinion:
    """A slip takes a wrong suggestion, as people do, or else any other class."""
    label, others = truth.label, [name for name in classes if name != truth.label]
    if others and random.random() < error_rate:
        label = suggested if suggested in others else others[random.integers(len(others))]
    return Opinion(label=label, verified=label == suggested)


def judge_boxes(
    truth: Opinion, suggested: Sequence[Mark], plan: Plan, random: np.random.Generator
) -> Opinion:
    """A slip loses an object, or confirms a wrong suggestion."""
    objects = [mark for mark in truth.boxes if not mark.ignore]
    shown = [mark for mark in suggested if mark.name in truth.complete]
    confirmed = _partners(close_marks(objects, shown, plan.verify_iou), len(objects))
    near = close_pairs(mark_boxes(objects), mark_boxes(shown), _WORTH_CORRECTING_IOU)
    used = np.isin(near.first, list(confirmed)) | np.isin(near.second, list(confirmed.values()))
    corrected = _partners(near.where(~used), len(objects))

    boxes = [mark.model_copy(update={"drawn": True}) for mark in truth.boxes if mark.ignore]
    rejected, verified = [], len(shown)
    for row, mark in enumerate(objects):
        partner = confirmed.get(row, corrected.get(row))
        if random.random() < plan.error_rate:
            rejected += [] if partner is None else [shown[partner]]
        elif row in confirmed:
            boxes.append(shown[confirmed[row]])
        else:
            boxes.append(mark.model_copy(update={"drawn": True}))
            verified -= row in corrected
    paired = {*confirmed.values(), *corrected.values()}
    for column, mark in enumerate(shown):
        if column not in paired:
            (boxes if random.random() < plan.error_rate else rejected).append(mark)
    return Opinion(
        boxes=tuple(boxes),
        rejected=tuple(mark.without_shape() for mark in rejected),
        complete=truth.complete,
        verified=verified,
    )


def _partners(pairs: Pairs, count: int) -> dict[int, int]:
    """Each matched object's suggestion."""
    return {row: at for row, at in enumerate(greedy_partners(pairs, count).tolist()) if at >= 0}
