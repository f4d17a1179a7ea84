"""What a loop asks of a kind of project. Boxes and rows each have one school."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import polars as pl

from labelwright.active.loop.metrics import Metrics
from labelwright.core.arrays import Floats
from labelwright.store.loops import StudentRecord
from labelwright.store.runs import Run
from labelwright.store.workspace import Workspace


@dataclass(frozen=True)
class TrainedModel:
    model: Any
    record: StudentRecord
    taught: pl.Series
    """The items that it learned from."""


@dataclass(frozen=True)
class TrainingPlan:
    held_out: pl.Series
    teacher: Run | None
    """Whose labels to learn where people have said nothing."""
    seed: int
    final: bool = False
    """A round's student only steers the loop, so it may be trained briefly."""


class Untrainable(Exception):
    """The labels so far can teach nothing. The message says why."""


class School(Protocol):
    workspace: Workspace
    metric: str
    noun: str
    usual_batch: int
    enough_to_choose: int
    """The validation items that it takes to prefer one student to another."""
    enough_to_stop: int
    """And to call a plateau."""
    confidence: float
    """The score from which a student's prediction is a pseudo-label."""
    sources_compete: bool
    """Its sources' labels may be left out, and a student may take their place."""

    def on(self, workspace: Workspace) -> "School":
        """For a trial's copy of the project, sharing what is already loaded."""

    def relabel(self) -> Run | None:
        """Run the project's own sources, which learn from the answers so far."""

    def pool(self) -> pl.DataFrame:
        """Every item but gold. Columns: item, group, and human (whether people labelled it)."""

    def is_students(self, run: Run) -> bool: ...

    def train(self, syllabus: TrainingPlan) -> TrainedModel:
        """Raises Untrainable."""

    def grade(self, model: Any, items: pl.Series | None) -> Metrics | None:
        """A student or a run, against people's labels on `items`; against gold for None."""

    def differences(self, model: Any, run: Run) -> pl.DataFrame:
        """Where they disagree, on items that nobody has labelled. Columns: item, difference."""

    def scores(self, run: Run) -> Floats:
        """The run's probabilities on items that nobody has labelled."""

    def save(self, model: Any, path: Path) -> None: ...

    def load(self, path: Path) -> Any:
        """None if it is gone, or no longer fits the project."""

    def promote(self, model: Any, taught: pl.Series, folder: Path) -> Run | None:
        """Seal its predictions as the latest run. None if it cannot stand in for the sources."""

    def graduate(self, pupil: TrainedModel, *, promote: bool) -> str | None:
        """Keep the last student as `train` would, and give its name."""

    def write_report(self) -> None:
        """The latest run's own report, which the rounds leave unwritten."""
