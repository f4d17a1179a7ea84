"""What detection's trainer needs of a student model, and the data that it hands one."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from labelwright.core.arrays import Bools
from labelwright.core.batch import FULL, UNKNOWN, Batch
from labelwright.core.dataset import BoxDataset
from labelwright.core.errors import ImageError, LabelwrightError, listed
from labelwright.core.files import as_path
from labelwright.core.parts import reading_order
from labelwright.core.progress import Progress
from labelwright.detection.export.training_set import (
    Compiled,
)
from labelwright.detection.labels.current import Scope
from labelwright.detection.labels.selection import Selection
from labelwright.detection.labels.truth import human_truth
from labelwright.detection.synthetic.training_set import Synthetic
from labelwright.detection.training.eval_sets import EvalSet
from labelwright.detection.training.options import TrainResult
from labelwright.methods.comparison import Comparison, compare
from labelwright.store.workspace import Workspace

if TYPE_CHECKING:
    from labelwright.training.base import BaseStudent


@dataclass(frozen=True)
class Tuning:
    """The images on which a student's threshold is set. They are never gold."""

    eval_set: EvalSet
    name: str
    """What the registry calls them, such as `training images`."""
    is_validation: bool = False
    """Whether they are people's labels that were held out, and so can stand in for gold."""


@dataclass(frozen=True)
class TrainingData:
    """What one student is trained on, and what it is scored on."""

    real: Compiled | None
    synthetic: Synthetic | None = None
    tuning: Tuning | None = None
    """Of the real images."""
    gold: Batch | None = None

    @property
    def datasets(self) -> list[BoxDataset]:
        """The datasets to train on, the synthetic one first."""
        both = (self.synthetic and self.synthetic.training, self.real and self.real.dataset)
        return [dataset for dataset in both if dataset]

    def record_on(self, student: "BaseStudent", noun: str) -> None:
        """Write on the student where its labels came from, and whose human labels it has seen."""
        parts = []
        if fake := self.synthetic:
            parts.append(f"{len(fake.training.images)} synthetic pages ({listed(fake.names, 6)})")
        if real := self.real:
            sources = listed((batch.name for batch in real.batches), 6)
            parts.append(f"{len(real.items)} {noun}s labelled by {sources}")
        student.trained_on = " and ".join(parts)
        student.trained_ids = real.labelled_by_people if real else ()


@dataclass(frozen=True)
class FitOptions:
    """How one student is fitted. Only the model for photos reads any but `seed`."""

    seed: int
    title: str = "Training"
    """What the progress bar calls it."""
    settings: Mapping[str, float] = field(default_factory=dict)
    """Changes to the model's settings, such as fewer epochs."""
    masks: bool = False
    """Whether it gets a mask head too."""


class StudentModel(ABC):
    """An architecture of student: the one for photos, or the one for pages."""

    noun: str
    """What messages call its images."""
    _reading: str
    """What the progress bar calls `_read`."""

    def __init__(self, workspace: Workspace, progress: Progress) -> None:
        self.workspace, self.progress = workspace, progress
        self.notes: list[str] = []
        self._is_readable: dict[str | None, bool] = {None: False}

    def synthetic(self, scope: Scope) -> Synthetic | None:
        """The synthetic pages within `scope` that this model trains on, if any."""
        return None

    @abstractmethod
    def split(
        self, selection: Selection, compiled: Compiled, *, has_gold: bool
    ) -> tuple[Compiled, Tuning | None]:
        """The real images to train on, and those to set the threshold on."""

    @abstractmethod
    def fit(self, data: TrainingData, options: FitOptions, scratch: Path) -> "BaseStudent":
        """A new student. `scratch` lasts until `finish` has run."""

    @abstractmethod
    def predict(self, student: Any, eval_set: EvalSet) -> Batch:
        """The student's boxes on these images."""

    def finish(self, result: TrainResult, data: TrainingData, f1: float | None) -> TrainResult:
        """The result of `train`, with any figures and files of this model's own."""
        return result

    def score(self, student: Any, eval_set: EvalSet | None) -> Comparison | None:
        """The student's boxes matched to the truth. A class that it never learned is missed."""
        return compare(self.predict(student, eval_set), eval_set.truth) if eval_set else None

    def eval_set(self, truth: Batch | None, most: int | None = None) -> EvalSet | None:
        """An evaluation set of up to `most` of the images in `truth` that this model can read."""
        return EvalSet.of_project(self.workspace, truth, self.readable, most) if truth else None

    def with_images(self, compiled: Compiled) -> Compiled:
        """The set without the images that were never found or cannot be read."""
        usable = self.readable(compiled.dataset.images["path"].to_list())
        if not usable.any():
            raise LabelwrightError(
                "Training needs images, and none of the labelled ones was found. "
                "Add their folder with `labelwright add`."
            )
        return compiled.without(~usable, "no_picture")

    def readable(self, paths: Sequence[str | None]) -> Bools:
        """Which of these files can be read, so that a damaged one cannot end training midway."""
        new = [path for path in paths if path and path not in self._is_readable]
        for done, path in enumerate((new[row] for row in reading_order(new)), start=1):
            try:
                self._read(as_path(path))
                self._is_readable[path] = True
            except ImageError:
                self._is_readable[path] = False
            self.progress(self._reading, done, len(new))
        return np.array([self._is_readable[path] for path in paths], bool)

    @abstractmethod
    def _read(self, path: Path) -> None:
        """Raise ImageError for a file that this model cannot use."""


def without_test_split(compiled: Compiled) -> Compiled:
    """The set without the images of an imported `test` split, unless it has no others."""
    is_test = compiled.dataset.images["split"].eq_missing("test").to_numpy()
    return compiled if is_test.all() else compiled.without(is_test, "held_out")


def hold_out(
    workspace: Workspace,
    selection: Selection,
    compiled: Compiled,
    progress: Progress,
    *,
    has_gold: bool,
) -> tuple[Compiled, Batch | None]:
    """What to train on, and the truth to validate on, which holds only people's labels.

    An imported split is held out only if that leaves something to train on.
    """
    splits = compiled.dataset.images["split"]
    is_test, is_val = (splits.eq_missing(name).to_numpy() for name in ("test", "val"))
    if not has_gold and is_val.any() and not (is_test | is_val).all():
        truth = human_truth(workspace, selection.classes, progress, selection.mapping)
        coverage = truth.coverage.copy()
        coverage[~truth.items.is_in(compiled.items.filter(is_val).implode()).to_numpy()] = UNKNOWN
        if (coverage == FULL).any():
            return compiled.without(is_test | is_val, "held_out"), replace(truth, coverage=coverage)
    return without_test_split(compiled), None
