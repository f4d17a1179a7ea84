"""Classification's part in `loop`: its simulated reviewer, and the setup that the loop is given."""

from pathlib import Path

import numpy as np

from labelwright.active.loop.reviewer import SimulatedReviewer
from labelwright.active.loop.trainer import LoopSetup
from labelwright.annotations.classes import review_classes
from labelwright.classification.access import (
    adopt_answers_classes,
    awaits_classes,
    read_label_table,
    row_pool,
)
from labelwright.classification.contents import tables
from labelwright.classification.label import make_run
from labelwright.classification.pool import RowPool
from labelwright.classification.report import overview
from labelwright.classification.trainer import RowTrainer, has_run_sources
from labelwright.core.progress import Progress
from labelwright.store.answers import Opinion
from labelwright.store.loops import Plan
from labelwright.store.runs import Run
from labelwright.store.workspace import Workspace


class RowReviewer(SimulatedReviewer):
    """A simulated reviewer of rows."""

    def __init__(self, workspace: Workspace, path: Path) -> None:
        self._classes = review_classes(workspace)
        labels = read_label_table(workspace, path).iter_rows()
        super().__init__(path, {item: Opinion(label=label) for item, label in labels})

    def suggestions(self, workspace: Workspace, items: list[str]) -> dict[str, Opinion]:
        """The class that the review page would suggest for each row."""
        pool = row_pool(workspace)
        guesses = pool.filter(pool["item"].is_in(items))["item", "label"]
        return {item: Opinion(label=label) for item, label in guesses.iter_rows()}

    def judge(
        self, truth: Opinion, suggested: Opinion, plan: Plan, random: np.random.Generator
    ) -> Opinion:
        """The true class. A slip takes a wrong suggestion, as people do, or else another class."""
        label, shown = truth.label, suggested.label
        others = [name for name in self._classes if name != label]
        if others and random.random() < plan.error_rate:
            label = shown if shown in others else others[random.integers(len(others))]
        return Opinion(label=label, verified=label == shown)


def _relabel(workspace: Workspace, progress: Progress) -> Run | None:
    if not workspace.file.settings.sources:
        if has_run_sources(last := workspace.runs.latest()):
            return last  # Its sources were handed over in Python, and are not here to run.
        has_labels = row_pool(workspace).filter("human", gold=False).height
        if not (has_labels or tables(workspace).all("votes", "machine")):
            return None
    return make_run(workspace, (), progress, [], with_last_student=False)


def _write_report(workspace: Workspace, run: Run, progress: Progress) -> None:
    overview(workspace, run)


def _adopt_classes(workspace: Workspace, answers: Path) -> None:
    if awaits_classes(workspace):
        adopt_answers_classes(workspace, answers)


ROW_LOOP = LoopSetup(
    _relabel, RowPool, RowReviewer, RowTrainer.for_loop, _write_report, _adopt_classes
)
