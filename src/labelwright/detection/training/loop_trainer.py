"""The loop's students for boxes."""

import json
import secrets
import shutil
from contextlib import suppress
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from labelwright.active.loop import metrics
from labelwright.active.loop.trainer import TrainedModel, TrainingPlan, Untrainable
from labelwright.annotations.answers import gold_items
from labelwright.annotations.classes import review_classes
from labelwright.core.arrays import Floats, Ints
from labelwright.core.batch import BY_MACHINE, Batch
from labelwright.core.errors import LabelwrightError
from labelwright.core.files import replacing
from labelwright.core.progress import Progress
from labelwright.detection.export.training_set import Compiled, compile_set
from labelwright.detection.label import label
from labelwright.detection.labels.batches import run_batch, translator
from labelwright.detection.labels.current import Scope
from labelwright.detection.labels.selection import select
from labelwright.detection.labels.truth import gold_truth, human_truth
from labelwright.detection.report import write_report
from labelwright.detection.training.pages import is_for_pages
from labelwright.detection.training.photos import RECALL_AT, Classroom, student_settings
from labelwright.detection.training.student_runs import MOST_IMAGES, keep, register, student_run
from labelwright.methods.comparison import compare, group_numbers, narrowed
from labelwright.store.loops import Plan, StudentRecord
from labelwright.store.runs import Run
from labelwright.store.workspace import Workspace
from labelwright.training.settings import STUDENT_FAMILY, StudentSettings

if TYPE_CHECKING:
    from labelwright.training import Student

_BRIEFLY = {"epochs": 2, "min_steps": 100}
# Noise slows learning, and in 100 steps a rare class is not learnt at all.
_UNDER_NOISE = {"epochs": 4, "min_steps": 200}
_MOST_IN_A_ROUND = 500  # Images that only a machine has labelled.


class BoxSchool:
    metric, noun = "AP50", "image"
    usual_batch, enough_to_choose, enough_to_stop = 20, 4, 20
    sources_compete = True

    def __init__(self, workspace: Workspace, plan: Plan, progress: Progress) -> None:
        if is_for_pages(workspace, Scope(), None):
            raise LabelwrightError(
                "`loop` trains the student for photos, and this project's is the one for pages. "
                "Run `label`, `pick`, `review` and `train` in turn."
            )
        self.workspace, self._plan, self._progress = workspace, plan, progress
        self.confidence = plan.confidence or RECALL_AT
        settings = student_settings(
            StudentSettings, epochs=plan.epochs, picture_size=plan.picture_size
        )
        self._classroom = Classroom(workspace, settings, plan.backbone, progress)
        self._classes = review_classes(workspace)

    def on(self, workspace: Workspace) -> "BoxSchool":
        other = copy(self)
        other.workspace = workspace
        return other

    def relabel(self) -> Run | None:
        label(self.workspace, None, None, {}, None, self._progress, with_report=False)
        return self.workspace.runs.latest()

    def pool(self) -> pl.DataFrame:
        images = self.workspace.items.table().drop_nulls("path")
        images = images.filter(~pl.col("item").is_in(gold_items(self.workspace).implode()))
        labelled = self._people().examined.implode()
        return images.select("item", "group", human=pl.col("item").is_in(labelled))

    def is_students(self, run: Run) -> bool:
        return bool(run.sources[0].family == STUDENT_FAMILY)

    def train(self, syllabus: TrainingPlan) -> TrainedModel:
        teacher = syllabus.teacher
        pseudo = teacher is not None and self.is_students(teacher)
        compiled = self._classroom.with_images(self._compiled(syllabus, pseudo))
        settings, noisy = self._classroom.settings, pseudo and self._plan.self_training == "noisy"
        if not (syllabus.final or self._plan.epochs):
            settings = settings.model_copy(update=_UNDER_NOISE if noisy else _BRIEFLY)
        try:
            student = self._classroom.train(compiled, syllabus.seed, settings=settings, noisy=noisy)
        except LabelwrightError as error:
            raise Untrainable(str(error)) from error
        by = "people" + (f" and run {teacher.id}" if teacher else "")
        student.trained_on = f"{len(compiled.items)} images labelled by {by}"
        record = StudentRecord(
            items=len(compiled.items),
            machine_labels=compiled.dataset.boxes.filter(BY_MACHINE, ~pl.col("ignore")).height,
            teacher=teacher.id if teacher else None,
            pseudo_labels=pseudo,
        )
        return TrainedModel(student, record, compiled.items)

    def grade(self, model: "Student | Run", items: pl.Series | None) -> metrics.Metrics | None:
        if items is None:
            truth = gold_truth(self.workspace, self._classes)
        else:
            truth = narrowed(self._people(), items)
        if isinstance(model, Run):
            found: Batch | None = self._batch(model, truth.items, rejected=True)
        else:
            found = self._classroom.examine(model, truth)
        return metrics.ap50(found, truth, self._units)

    def differences(self, model: "Student", run: Run) -> pl.DataFrame:
        """An image's difference is the count of boxes that only one of them has."""
        current = self._batch(run, self._unlabelled().sort().head(MOST_IMAGES))
        current = replace(current, boxes=current.boxes.filter("keep"))
        new = self._classroom.examine(model, current)
        if new is None:
            return pl.DataFrame(schema={"item": pl.String, "difference": pl.Float64})
        both = compare(new, current)
        shared, extra, theirs = np.sum([j.kept_counts for j in both.by_class.values()], axis=0).T
        return pl.DataFrame({"item": both.items, "difference": extra + theirs - shared})

    def scores(self, run: Run) -> Floats:
        return self._batch(run, self._unlabelled()).boxes["score"].to_numpy()

    def save(self, model: "Student", path: Path) -> None:
        """Only the head, which is a thirtieth of a student."""
        from safetensors.torch import save_file

        weights = {name: one.contiguous() for name, one in model.head.state_dict().items()}
        about = {"classes": json.dumps(model.classes), "trained_on": model.trained_on}
        about["taught"] = " ".join(model.taught)
        with replacing(path) as draft:
            save_file(weights, draft, about)

    def load(self, path: Path) -> "Student | None":
        from safetensors import safe_open
        from safetensors.torch import load_file

        from labelwright.training import Student
        from labelwright.training.head import Head

        if not path.is_file():
            return None
        with safe_open(path, "pt") as file:
            about = file.metadata()
        classes, settings = json.loads(about["classes"]), self._classroom.settings
        backbone = self._classroom.features.backbone
        head = Head(backbone.channels, settings.channels, len(classes))
        head.load_state_dict(load_file(path), assign=True)
        model = Student(classes, settings, backbone, head.to(backbone.device), about["trained_on"])
        model.taught = about["taught"].split()
        return model

    def promote(self, model: "Student", taught: pl.Series, folder: Path) -> Run | None:
        latest = self.workspace.runs.latest()
        # A student's run would lose the tracks that the sources' has.
        is_tracked = latest and latest.manifest.get("tracking")
        if is_tracked or set(model.classes) < set(self._classes):
            return None
        earlier = list(folder.glob("source-*"))
        kept = keep(self.workspace, model, folder / f"source-{secrets.token_hex(4)}")
        run = student_run(self.workspace, self._classroom, model, kept, self._progress)
        for superseded in earlier:
            with suppress(OSError):
                shutil.rmtree(superseded)
        return run

    def graduate(self, pupil: TrainedModel, *, promote: bool) -> str:
        workspace, student = self.workspace, pupil.model
        kept = keep(workspace, student, workspace.data / "students" / secrets.token_hex(4))
        if promote:
            student_run(workspace, self._classroom, student, kept, self._progress)
        return register(workspace, self._classroom, student, kept, self._people())

    def write_report(self) -> None:
        write_report(self.workspace, self.workspace.runs.get(None), self._progress)

    def _compiled(self, syllabus: TrainingPlan, pseudo: bool) -> Compiled:
        teacher, pool = syllabus.teacher, self.pool()
        if teacher is None and not pool["human"].any():
            raise Untrainable("Nobody has labelled an image yet.")
        scope = (
            Scope(self._classes, run=teacher.id) if teacher else Scope(self._classes, only="human")
        )
        selection = select(self.workspace, scope, self._progress)
        most = MOST_IMAGES if syllabus.final else _MOST_IN_A_ROUND
        # Ids are hashes, so the lowest are a random sample.
        surplus = pool.filter(~pl.col("human"))["item"].sort().slice(most)
        left_out = pl.col("item").is_in(pl.concat([syllabus.held_out, surplus]).implode())
        selection = replace(selection, items=selection.items.filter(~left_out))
        if selection.items.is_empty():
            raise Untrainable("Every labelled image is held out for validation.")
        if pseudo:
            *others, predictions = selection.batches
            selection = replace(selection, batches=[*others, self._confident(predictions)])
        compiled = compile_set(self.workspace, selection, "partial", "best-guess", self._progress)
        is_test = compiled.dataset.images["split"].eq_missing("test").to_numpy()
        return compiled if is_test.all() else compiled.without(is_test, "held_out")

    def _confident(self, predictions: Batch) -> Batch:
        """A box with half the confidence is no object to learn, but no background either."""
        score = pl.col("score")
        boxes = predictions.boxes.filter(score >= self.confidence / 2)
        return replace(
            predictions, boxes=boxes.with_columns(keep=True, ignore=score < self.confidence)
        )

    def _batch(self, run: Run, items: pl.Series, *, rejected: bool = False) -> Batch:
        translate = translator(self.workspace.ontology(), self._classes)
        return run_batch(run, self._classes, translate, rejected=rejected, among=items)

    def _people(self) -> Batch:
        return human_truth(self.workspace, self._classes, self._progress)

    def _unlabelled(self) -> pl.Series:
        return self.pool().filter(~pl.col("human"))["item"]

    def _units(self, batch: Batch) -> Ints:
        return group_numbers(self.workspace.items.table(), batch.items)
