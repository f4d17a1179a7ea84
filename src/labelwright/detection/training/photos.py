"""The student model for photos: a small head on frozen features, computed once an image."""

import json
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from labelwright.core.arrays import Bools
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
from labelwright.sources.checkpoint import locate
from labelwright.store.workspace import Workspace
from labelwright.training.settings import DETAIL_BACKBONE, SEMANTIC_BACKBONE, StudentSettings

if TYPE_CHECKING:
    from labelwright.training import FeatureCache, Student

MOST_TO_TUNE_ON = 100


class PhotoModel(StudentModel):
    """The student model for photos. All its students share one cache of backbone features."""

    noun, _reading = "image", "Computing features"

    def __init__(self, workspace: Workspace, options: TrainOptions, progress: Progress) -> None:
        super().__init__(workspace, progress)
        self.settings = student_settings(
            StudentSettings, epochs=options.epochs, picture_size=options.picture_size
        )
        self._folders = [
            locate(name, workspace.root).folder
            for name in (options.backbone or SEMANTIC_BACKBONE, DETAIL_BACKBONE)
        ]

    @cached_property
    def features(self) -> "FeatureCache":
        """The cache of each image's backbone features."""
        from labelwright.training import Backbone, FeatureCache

        return FeatureCache(
            self.workspace.cache.folder / "student" / "features",
            Backbone.from_folders(*self._folders),
            choose_device(self.workspace.file.settings.device),
        )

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

    def readable(self, paths: Sequence[str | None]) -> Bools:
        """Which of these images have features, which are computed if they are not cached."""
        import torch

        # A labeller that has just run gave each of its workers only a share of the cores.
        torch.set_num_threads(usable_cores())
        return super().readable(paths)

    def fit(self, data: TrainingData, options: FitOptions, scratch: Path) -> "Student":
        """A new head, trained on the cached features of the real images."""
        from labelwright.training import train_student
        from labelwright.training.noisy_student import NoisyFeatures

        def step(name: str, done: int, total: int) -> None:
            if name == "Training":
                self.progress(options.title, done, total)

        (dataset,), seed = data.datasets, options.seed
        settings = self.settings.model_copy(update=options.settings)
        features = NoisyFeatures(self.features, seed) if options.noisy else self.features
        student = train_student(dataset, settings, features=features, seed=seed, progress=step)
        data.record_on(student, self.noun)
        return student

    def predict(self, student: "Student", eval_set: EvalSet) -> Batch:
        """The student's boxes on these images, from their cached features."""
        boxes = student.predict(eval_set.images, features=self.features, progress=self.progress)
        return eval_set.as_predictions(boxes)

    def save_head(self, student: "Student", path: Path) -> None:
        """Write only a student's head, which is a thirtieth of its size."""
        from safetensors.torch import save_file

        weights = {name: one.contiguous() for name, one in student.head.state_dict().items()}
        about = {"classes": json.dumps(student.classes), "trained_on": student.trained_on}
        about["taught"] = " ".join(student.trained_ids)
        with replacing(path) as draft:
            save_file(weights, draft, about)

    def load_head(self, path: Path) -> "Student | None":
        """The student whose head `save_head` wrote, or None if the file is gone."""
        from safetensors import safe_open
        from safetensors.torch import load_file

        from labelwright.training import Student
        from labelwright.training.head import Head

        if not path.is_file():
            return None
        with safe_open(path, "pt") as file:
            about = file.metadata()
        classes, settings = json.loads(about["classes"]), self.settings
        backbone = self.features.backbone
        head = Head(backbone.channels, settings.channels, len(classes))
        head.load_state_dict(load_file(path), assign=True)
        student = Student(
            classes, settings, backbone, head.to(backbone.device), about["trained_on"]
        )
        student.trained_ids = about["taught"].split()
        return student

    def _read(self, path: Path) -> None:
        self.features.ensure(path, self.settings.picture_size)
