"""Detection's part in `loop`: its simulated reviewer, and the setup that the loop is given."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from labelwright.active.loop.reviewer import SimulatedReviewer
from labelwright.active.loop.trainer import LoopSetup
from labelwright.annotations.classes import review_classes
from labelwright.annotations.consensus import close_marks, mark_boxes
from labelwright.core.progress import Progress
from labelwright.detection.label import label
from labelwright.detection.picking.pool import ImagePool
from labelwright.detection.report import write_report
from labelwright.detection.review.answer_files import image_opinions
from labelwright.detection.review.proposals import Proposals
from labelwright.detection.training.trainer import BoxTrainer
from labelwright.methods.matching import greedy_partners
from labelwright.methods.overlaps import Pairs, close_pairs
from labelwright.store.answers import Mark, Opinion
from labelwright.store.loops import Plan
from labelwright.store.runs import Run
from labelwright.store.workspace import Workspace

# A suggestion this near an object is moved or renamed, where a farther one is rejected.
_WORTH_CORRECTING_IOU = 0.3


class BoxReviewer(SimulatedReviewer):
    """A simulated reviewer of boxes.

    A confirmed box stays as the machine drew it. The true one costs a drawing.
    """

    def __init__(self, workspace: Workspace, path: Path) -> None:
        self._classes = review_classes(workspace)
        super().__init__(path, image_opinions(workspace, path, self._classes))

    def suggestions(self, workspace: Workspace, items: list[str]) -> dict[str, Opinion]:
        """The boxes that the review page would show on each image."""
        proposals = Proposals(workspace, self._classes)
        proposals.load(items)
        return {
            item: Opinion(boxes=tuple(c.mark for c in proposals.candidates(item) if c.keep))
            for item in items
        }

    def judge(
        self, truth: Opinion, suggested: Opinion, plan: Plan, random: np.random.Generator
    ) -> Opinion:
        """The answer to one image; see `judge_boxes`."""
        return judge_boxes(truth, suggested.boxes, plan, random)


def judge_boxes(
    truth: Opinion, suggested: Sequence[Mark], plan: Plan, random: np.random.Generator
) -> Opinion:
    """An answer that confirms, corrects or rejects each suggestion, and draws what is missing.

    A slip loses an object, or confirms a wrong suggestion.
    """
    objects = [mark for mark in truth.boxes if not mark.ignore]
    shown = [mark for mark in suggested if mark.name in truth.complete]
    confirmed = _partners(close_marks(objects, shown, plan.verify_iou), len(objects))
    near = close_pairs(mark_boxes(objects), mark_boxes(shown), _WORTH_CORRECTING_IOU)
    is_taken = np.isin(near.first, list(confirmed)) | np.isin(near.second, list(confirmed.values()))
    corrected = _partners(near.where(~is_taken), len(objects))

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
    """Each matched object's suggestion, by their positions."""
    partners = greedy_partners(pairs, count).tolist()
    return {row: column for row, column in enumerate(partners) if column >= 0}


def _relabel(workspace: Workspace, progress: Progress) -> Run | None:
    label(workspace, None, None, {}, None, progress, with_report=False)
    return workspace.runs.latest()


BOX_LOOP = LoopSetup(_relabel, ImagePool, BoxReviewer, BoxTrainer.for_loop, write_report)
