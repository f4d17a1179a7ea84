"""The student model for photos: a detector that is fine-tuned end to end."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from labelwright.core import pictures
from labelwright.core.batch import Batch
from labelwright.core.files import replacing
from labelwright.core.progress import Progress
from labelwright.detection.export.training_set import Compiled
from labelwright.detection.labels.selection import Selection
from labelwright.detection.training.eval_sets import EvalSet, as_truth
from labelwright.detection.training.options import TrainOptions, student_settings
from labelwright.detection.training.student_model import (
    FitOptions,
    StudentModel,
    TrainingData,
    Tuning,
    hold_out,
)
from labelwright.pipeline.devices import choose_device, usable_cores
from labelwright.sources.student import locate_backbone
from labelwright.store.workspace import Workspace
from labelwright.training.settings import StudentConfig, StudentSettings

if TYPE_CHECKING:
    from labelwright.training import Backbone, Student

MOST_TO_TUNE_ON = 100


class PhotoModel(StudentModel):
    """The student model for photos."""

    noun, _reading = "image", "Reading images"

    def __init__(self, workspace: Workspace, options: TrainOptions, progress: Progress) -> None:
        super().__init__(workspace, progress)
        self.settings = student_settings(
            StudentSettings, epochs=options.epochs, picture_size=options.picture_size
        )
        self._folders = [one.folder for one in locate_backbone(options.backbone, workspace.root)]

    @cached_property
    def _backbone(self) -> "Backbone":
        from labelwright.training import Backbone

        device = choose_device(self.workspace.file.settings.device)
        return Backbone.from_folders(*self._folders).to(device)

    def split(
        self, selection: Selection, compiled: Compiled, *, has_gold: bool
    ) -> tuple[Compiled, Tuning | None]:
        """The training set, and what sets the threshold: a validation split, or training images."""
        training, validation = hold_out(
            self.workspace, selection, compiled, self.progress, has_gold=has_gold
        )
        if validation:
            held = self.eval_set(validation)
            return training, Tuning(held, "validation images", is_validation=True) if held else None
        return training, self.tuning_on(as_truth(training.dataset, training.items))

    def tuning_on(self, truth: Batch) -> Tuning | None:
        """A sample of the training images, to set the threshold on where none is held out."""
        sample = self.eval_set(truth, MOST_TO_TUNE_ON)
        return Tuning(sample, "training images") if sample else None

    def fit(self, data: TrainingData, options: FitOptions, scratch: Path) -> "Student":
        """A new student, fine-tuned on the real images."""
        import torch

        from labelwright.training import train_student

        # A labeller that has just run gave each of its workers only a share of the cores.
        torch.set_num_threads(usable_cores())
        (dataset,) = data.datasets
        student = train_student(
            dataset,
            self.settings.model_copy(update=options.settings),
            backbone=self._backbone,
            seed=options.seed,
            masks=options.masks,
            scratch=scratch,
            progress=lambda _, done, total: self.progress(options.title, done, total),
        )
        if options.masks:
            count = dataset.boxes.filter(~pl.col("ignore"))["mask"].count()
            self.notes.append(
                f"The student also predicts masks, from the {count:,} in its labels."
                if student.has_masks
                else "The student has no mask head, as its labels have no masks. Run "
                "`labelwright segment` first."
            )
        data.record_on(student, self.noun)
        return student

    def predict(self, student: "Student", eval_set: EvalSet) -> Batch:
        """The student's boxes on these images."""
        return eval_set.as_predictions(student.predict(eval_set.images, progress=self.progress))

    def save_round(self, student: "Student", path: Path) -> None:
        """Write a student of the loop as one file."""
        with replacing(path) as draft:
            draft.write_bytes(student.to_bytes())

    def load_round(self, path: Path) -> "Student | None":
        """The student that `save_round` wrote, or None if the file is gone or holds only a head."""
        from labelwright.training import Student

        content = path.read_bytes() if path.is_file() else b""
        if StudentConfig.within(content) is None:
            return None
        return Student.from_bytes(content, str(self._backbone.device))

    def _read(self, path: Path) -> None:
        pictures.load(path, at_least=1)
