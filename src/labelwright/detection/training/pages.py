"""The student model for pages: it mixes synthetic and real ones, and scores each checkpoint."""

from dataclasses import dataclass
from functools import cached_property, partial
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from labelwright.core import pictures
from labelwright.core.batch import BY_MACHINE, FULL, Batch
from labelwright.core.dataset import BoxDataset
from labelwright.core.errors import check_choice, listed
from labelwright.core.files import as_path, as_text
from labelwright.core.progress import Progress, silent
from labelwright.detection.export.training_set import Compiled
from labelwright.detection.labels.current import Scope
from labelwright.detection.labels.selection import Selection
from labelwright.detection.synthetic.names import project_spellings
from labelwright.detection.synthetic.training_set import (
    HELD_OUT,
    MOST_PAGES,
    Synthetic,
    chosen_sets,
    synthetic_pages,
)
from labelwright.detection.synthetic.transcripts import Transcripts, field_classes
from labelwright.detection.training.checkpoints import CheckpointScores, checkpoint_scores
from labelwright.detection.training.eval_sets import RECALL_AT, EvalSet, as_truth
from labelwright.detection.training.options import TrainOptions, TrainResult, student_settings
from labelwright.detection.training.student_model import (
    FitOptions,
    StudentModel,
    TrainingData,
    Tuning,
    hold_out,
)
from labelwright.methods.comparison import compare, group_numbers
from labelwright.methods.splitting import split_groups
from labelwright.ocr.paddle import is_installed
from labelwright.pipeline.devices import choose_device, usable_cores
from labelwright.report.pages import write_page
from labelwright.store.workspace import Workspace
from labelwright.training.settings import PageSettings

if TYPE_CHECKING:
    from labelwright.training import PageStudent
    from labelwright.training.pages.trainer import Checkpoint

REPORT_NAME = "labelwright-training.html"
MODELS = ("photos", "pages")
_MOST_THREADS = 6
_FEWEST_GROUPS_TO_SPLIT = 5


@dataclass(frozen=True)
class PagesTrained(TrainResult):
    """The result of `train` for pages, with each checkpoint's scores."""

    f1: float | None
    """At score 0.4, on the same pages as `ap50`."""
    synthetic_pages: int
    real_pages: int
    real_scored_on: str | None
    compared_classes: list[str]
    """Those that the checkpoints' figures are for: the ones that all kinds of page have."""
    checkpoints: list[CheckpointScores]
    report: str


def is_for_pages(workspace: Workspace, scope: Scope, model: str | None) -> bool:
    """Whether to train the student for pages, and not the one for photos.

    Unless `model` says which, it is so in a project with region rules, or where synthetic pages
    have the project's classes.
    """
    if model:
        check_choice("--model for boxes", model, MODELS)
        return model == "pages"
    records, ontology = chosen_sets(workspace, scope), workspace.ontology()
    if workspace.file.settings.regions or (
        records and any((scope.classes, scope.datasets, scope.only))
    ):
        return True
    names = project_spellings(workspace, [name for record in records for name in record.classes])
    has_labels = workspace.datasets.all("human", "machine") or workspace.runs.latest()
    return any(not has_labels or ontology.find(name) for name in names.values())


class PageModel(StudentModel):
    """The student model for pages. It finds fields in the text, and other classes in the pixels."""

    noun, _reading = "page", "Reading pages"

    def __init__(self, workspace: Workspace, options: TrainOptions, progress: Progress) -> None:
        super().__init__(workspace, progress)
        self.settings = student_settings(
            PageSettings,
            epochs=options.epochs,
            picture_size=options.picture_size,
            synthetic_share=options.synthetic_share,
        )
        self._for_onnx = options.onnx is not None
        self._checkpoints: list[CheckpointScores] = []
        self._compared_classes: list[str] = []
        self._checkpoint_folder = Path()
        # The student is its last checkpoint, so that checkpoint's predictions are its own.
        self._last_predictions: dict[tuple[str, ...], Batch] = {}

    def synthetic(self, scope: Scope) -> Synthetic | None:
        """The synthetic pages within `scope`, split for training and scoring."""
        return synthetic_pages(self.workspace, scope)

    def split(
        self, selection: Selection, compiled: Compiled, *, has_gold: bool
    ) -> tuple[Compiled, Tuning | None]:
        """An imported validation split is held out, or else a share of the groups of pages.

        That holds with gold too, as the checkpoints are compared on these pages.
        """
        workspace = self.workspace
        training, validation = hold_out(
            workspace, selection, compiled, self.progress, has_gold=False
        )
        training = self.with_images(training)
        if validation:
            return training, self._tuning(validation, "validation pages", is_validation=True)
        groups = group_numbers(workspace.items.table(), training.items)
        if groups.max() + 1 < _FEWEST_GROUPS_TO_SPLIT:
            return training, self._tuning(
                as_truth(training.dataset, training.items), "training pages"
            )
        share = min(HELD_OUT, MOST_PAGES / len(groups))
        is_held = (
            np.array(split_groups(groups.astype(str).tolist(), {"val": share}, seed=0)) == "val"
        )
        held = training.without(~is_held, "training")
        by_people = not held.dataset.boxes.select(BY_MACHINE.any()).item() and all(
            batch.kind == "human" for batch in held.batches
        )
        name = "validation pages" if by_people else "held-out pages with weak labels"
        tuning = self._tuning(as_truth(held.dataset, held.items), name, is_validation=by_people)
        return training.without(is_held, "held_out"), tuning

    def fit(self, data: TrainingData, options: FitOptions, scratch: Path) -> "PageStudent":
        """A new student. Each of its checkpoints is saved in `scratch`, and scored."""
        import torch

        from labelwright.training import train_page_student

        eval_sets = {
            "synthetic": EvalSet.of_synthetic(data.synthetic.held_out) if data.synthetic else None,
            "real": data.tuning.eval_set if data.tuning else None,
            "gold": self.eval_set(data.gold, MOST_PAGES),
        }
        self._checkpoint_folder = scratch / "checkpoints"
        # Its operations are so short that threads crawl once anything else wants one of the cores.
        torch.set_num_threads(max(1, min(usable_cores() - 1, _MOST_THREADS)))
        student = train_page_student(
            data.synthetic.training if data.synthetic else None,
            data.real.dataset if data.real else None,
            self.settings,
            fields=self._fields(data.datasets),
            read=self._transcripts,
            seed=options.seed,
            device=choose_device(self.workspace.file.settings.device),
            on_checkpoint=partial(self._on_checkpoint, data, eval_sets),
            progress=self.progress,
        )
        data.record_on(student, self.noun)
        return student

    def predict(self, student: "PageStudent", eval_set: EvalSet) -> Batch:
        """The student's boxes on these pages."""
        known = self._last_predictions.get(tuple(eval_set.items))
        return known or self._predict(student, eval_set, self.progress)

    def finish(self, result: TrainResult, data: TrainingData, f1: float | None) -> PagesTrained:
        """Keep the checkpoints beside the student, and write the report on them."""
        self._checkpoint_folder.rename(as_path(result.folder) / "checkpoints")
        report = self.workspace.root / REPORT_NAME
        trained = PagesTrained(
            **vars(result),
            f1=f1,
            synthetic_pages=len(data.synthetic.training.images) if data.synthetic else 0,
            real_pages=len(data.real.items) if data.real else 0,
            real_scored_on=data.tuning.name if data.tuning else None,
            compared_classes=self._compared_classes,
            checkpoints=self._checkpoints,
            report=as_text(report),
        )
        write_page("training.html", report, result=trained, score=RECALL_AT)
        return trained

    @cached_property
    def _transcripts(self) -> Transcripts:
        return Transcripts(self.workspace)

    def _read(self, path: Path) -> None:
        pictures.load(path, at_least=64)

    def _tuning(self, truth: Batch, name: str, *, is_validation: bool = False) -> Tuning | None:
        pages = self.eval_set(truth, MOST_PAGES)
        return Tuning(pages, name, is_validation) if pages else None

    def _predict(self, student: "PageStudent", eval_set: EvalSet, progress: Progress) -> Batch:
        truth = eval_set.truth
        labelled = compress(truth.classes, (truth.coverage == FULL).any(axis=0))
        fields = not set(labelled).isdisjoint(student.fields)
        boxes = student.predict(
            eval_set.images, progress=progress, read=self._transcripts, fields=fields
        )
        return eval_set.as_predictions(boxes)

    def _on_checkpoint(
        self, data: TrainingData, eval_sets: dict[str, EvalSet | None], checkpoint: "Checkpoint"
    ) -> None:
        student, step, scored = checkpoint.student, checkpoint.step, {}
        data.record_on(student, self.noun)
        student.save(self._checkpoint_folder / f"step-{step}")
        for kind, pages in eval_sets.items():
            if pages:
                found = self._predict(student, pages, silent)
                self._last_predictions[tuple(pages.items)] = found
                scored[kind] = pages, compare(found, pages.truth)
        scores, self._compared_classes = checkpoint_scores(
            step, checkpoint.synthetic_share, student.classes, scored
        )
        self._checkpoints.append(scores)

    def _fields(self, datasets: list[BoxDataset]) -> list[str]:
        """The classes to learn from text. A note says so if some that should be cannot."""
        fields = field_classes(datasets, self.workspace.ontology())
        if not fields or (is_installed() and not self._for_onnx):
            return fields
        remedy = "Train without --onnx" if self._for_onnx else "Install `labelwright[ocr]`"
        self.notes.append(
            f"The student learned {listed(fields)} from pixels alone, which finds few real ones. "
            f"{remedy} for a student that reads them."
        )
        return []
