"""Train students on compiled sets and test them, paying for each image's features once."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import polars as pl
from pydantic import ValidationError

from labelwright.core.arrays import Bools
from labelwright.core.batch import FULL, Batch
from labelwright.core.dataset import BoxDataset
from labelwright.core.errors import ImageError, LabelwrightError
from labelwright.core.files import as_path
from labelwright.core.parts import reading_order
from labelwright.core.progress import Progress
from labelwright.detection.export.training_set import Compiled
from labelwright.detection.labels.batches import dataset_batch
from labelwright.methods.comparison import Comparison, compare
from labelwright.pipeline.devices import choose_device, usable_cores
from labelwright.sources.checkpoint import locate
from labelwright.store.workspace import Workspace
from labelwright.training.settings import (
    DETAIL_BACKBONE,
    SEMANTIC_BACKBONE,
    PageSettings,
    StudentSettings,
)

if TYPE_CHECKING:
    from labelwright.training import FeatureCache, Student

RECALL_AT = 0.4
Settings = TypeVar("Settings", StudentSettings, PageSettings)


def student_settings(kind: type[Settings], **chosen: object) -> Settings:
    """Epochs that the user gives are taken as they are, with no floor on the steps."""
    values = {key: value for key, value in chosen.items() if value is not None}
    try:
        return kind.model_validate(values | ({"min_steps": 1} if "epochs" in values else {}))
    except ValidationError as error:
        problem = error.errors()[0]
        flag = str(problem["loc"][0]).replace("_", "-")
        raise LabelwrightError(
            f"--{flag} cannot be {problem['input']}. {problem['msg']}."
        ) from error


def as_truth(compiled: Compiled) -> Batch:
    classes = compiled.dataset.classes
    return dataset_batch(
        "truth", "human", compiled.dataset, compiled.items, classes, lambda c: [c], {}
    )


def as_answers(found: BoxDataset, items: pl.Series) -> Batch:
    """A student's boxes on these items, with its best guesses from `RECALL_AT` up."""
    answers = dataset_batch("student", "machine", found, items, found.classes, lambda c: [c], {})
    return replace(answers, boxes=answers.boxes.with_columns(keep=pl.col("score") >= RECALL_AT))


class Classroom:
    def __init__(
        self,
        workspace: Workspace,
        settings: StudentSettings,
        backbone: str | None,
        progress: Progress,
    ) -> None:
        self._workspace, self.settings, self._progress = workspace, settings, progress
        self._folders = [
            locate(name, workspace.root).folder
            for name in (backbone or SEMANTIC_BACKBONE, DETAIL_BACKBONE)
        ]
        self._is_readable: dict[str | None, bool] = {None: False}

    @cached_property
    def features(self) -> "FeatureCache":
        from labelwright.training import Backbone, FeatureCache

        return FeatureCache(
            self._workspace.cache.folder / "student" / "features",
            Backbone.from_folders(*self._folders),
            choose_device(self._workspace.file.settings.device),
        )

    def with_images(self, compiled: Compiled) -> Compiled:
        """Without the images that were never found or can't be read."""
        import torch

        # A labeller that has just run gave each of its workers only a share of the cores.
        torch.set_num_threads(usable_cores())
        usable = self.readable(compiled.dataset.images["path"].to_list())
        if not usable.any():
            raise LabelwrightError(
                "Training needs images, and none of the labelled ones was found. "
                "Add their folder with `labelwright add`."
            )
        return compiled.without(~usable, "no_picture")

    def train(
        self,
        compiled: Compiled,
        seed: int,
        title: str = "Training",
        *,
        settings: StudentSettings | None = None,
        noisy: bool = False,
    ) -> "Student":
        """`settings` may differ from the classroom's in anything but the image size."""
        from labelwright.training import train_student
        from labelwright.training.noisy_student import NoisyFeatures

        def step(name: str, done: int, total: int) -> None:
            if name == "Training":
                self._progress(title, done, total)

        features = NoisyFeatures(self.features, seed) if noisy else self.features
        student = train_student(
            compiled.dataset, settings or self.settings, features=features, seed=seed, progress=step
        )
        student.taught = compiled.labelled_by_people
        return student

    def test(self, student: "Student", truth: Batch, most: int | None = None) -> Comparison | None:
        """A class of the truth that the student never learned counts as missed."""
        answers = self.examine(student, truth, most)
        return compare(answers, truth) if answers else None

    def examine(self, student: "Student", truth: Batch, most: int | None = None) -> Batch | None:
        """The student's boxes on the readable images that `truth` has in full for some class."""
        examined = truth.items.filter((truth.coverage == FULL).any(axis=1)).implode()
        table = self._workspace.items.table().filter(pl.col("item").is_in(examined))
        table = table.sort("item").slice(0, most)
        table = table.filter(self.readable(table["path"].to_list()))
        if not table.height:
            return None
        blank = BoxDataset.build(
            truth.classes, table["name", "path", "width", "height"].to_dict(), {}
        )
        found = student.predict(blank, features=self.features, progress=self._progress)
        return as_answers(replace(blank, boxes=found), table["item"])

    def readable(self, paths: Sequence[str | None]) -> Bools:
        """Which of these images have features, which are computed now if need be."""
        new = [path for path in paths if path and path not in self._is_readable]
        for done, path in enumerate((new[row] for row in reading_order(new)), start=1):
            try:
                self.features.ensure(as_path(path), self.settings.picture_size)
                self._is_readable[path] = True
            except ImageError:
                self._is_readable[path] = False
            self._progress("Computing features", done, len(new))
        return np.array([self._is_readable[path] for path in paths], bool)
