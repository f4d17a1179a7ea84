"""What the loop needs of a label kind: its trainer, and the setup that goes with it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, Self

import polars as pl

from labelwright.active.loop.metrics import Metrics
from labelwright.active.loop.reviewer import SimulatedReviewer
from labelwright.active.picking.pool import Pool
from labelwright.core.arrays import Floats
from labelwright.core.progress import Progress
from labelwright.store.loops import Plan, StudentRecord
from labelwright.store.runs import Run
from labelwright.store.workspace import Workspace

AP50, ACCURACY = "AP50", "accuracy"


@dataclass(frozen=True)
class TrainedModel:
    """A student that a round has trained, with a record of its training data."""

    model: Any
    record: StudentRecord
    items: pl.Series
    """The items that it was trained on."""


@dataclass(frozen=True)
class TrainingPlan:
    """What one student of the loop is trained on, and how."""

    held_out: pl.Series
    teacher: Run | None
    """The run whose labels are used on items that people have not labelled."""
    seed: int
    confidence: float
    """The score from which a student's prediction is a pseudo-label."""
    noisy: bool = False
    """Whether to add noise to the inputs when the teacher is a student."""
    final: bool = False
    """False for a round's student, which only steers the loop and may be trained briefly."""


class Untrainable(Exception):
    """The labels so far are not enough to train on. The message says why."""


class Trainer(Protocol):
    """A label kind's trainer, as the loop uses it. The same class serves `train`."""

    workspace: Workspace
    metric: str
    """AP50 or ACCURACY."""
    noun: str
    """What messages call an item."""
    usual_batch: int
    usual_confidence: float
    """The default of `--confidence`."""
    enough_to_choose: int
    """The validation items that it takes to prefer one student to another."""
    enough_to_stop: int
    """The validation items that it takes to call a plateau."""
    sources_compete: bool
    """Whether a student may replace the sources. Otherwise it only fills their gaps."""

    def on(self, workspace: Workspace) -> Self:
        """The same trainer on a trial's copy of the project, sharing what is already loaded."""

    def items(self) -> pl.DataFrame:
        """Every item but gold. Columns: item, group, and human (whether people labelled it)."""

    def is_student_run(self, run: Run) -> bool:
        """Whether a student made the run's predictions."""

    def fit_round(self, plan: TrainingPlan) -> TrainedModel:
        """Train one student, or raise Untrainable."""

    def evaluate(self, model: Any, items: pl.Series | None) -> Metrics | None:
        """The score of a student or a run against people's labels on `items`; on gold for None."""

    def differences(self, model: Any, run: Run) -> pl.DataFrame:
        """Where a student and a run disagree on unlabelled items. Columns: item, difference."""

    def scores(self, run: Run) -> Floats:
        """The run's probabilities on items that nobody has labelled."""

    def save(self, model: Any, path: Path) -> None:
        """Write a round's student, for later rounds to compare with."""

    def load(self, path: Path) -> Any:
        """A saved student, or None if it is gone or does not fit the project."""

    def promote(self, model: Any, items: pl.Series, folder: Path) -> Run | None:
        """Seal a student's predictions as the latest run. None if it cannot replace the sources.

        `items` are those that it was trained on, and `folder` is the loop's.
        """

    def register_final(self, trained: TrainedModel, *, promote: bool) -> str | None:
        """Keep the loop's last student as `train` would, and give its name."""


@dataclass(frozen=True)
class LoopSetup:
    """One label kind's part in each stage of the loop: label, pick, review, train and report."""

    relabel: Callable[[Workspace, Progress], Run | None]
    """Runs the project's own sources, which learn from the answers so far."""
    pool: type[Pool]
    reviewer: Callable[[Workspace, Path], SimulatedReviewer]
    trainer: Callable[[Workspace, Plan, Progress], Trainer]
    write_report: Callable[[Workspace, Run, Progress], object]
    """Writes a run's own report, which the rounds leave unwritten."""
    adopt_classes: Callable[[Workspace, Path], None] | None = None
    """Takes classes from the file of `--answers`, if the project still lacks its own."""
