"""Detection's trainer: select, compile, fit, score on gold, and register.

`train`, `train --compare` and `loop` all go through it. What differs between the students for
photos and for pages is in their `StudentModel`.
"""

import secrets
import shutil
import time
from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
import polars as pl

from labelwright.active.loop.metrics import Metrics
from labelwright.active.loop.trainer import AP50, TrainedModel, TrainingPlan, Untrainable
from labelwright.annotations.answers import gold_items
from labelwright.annotations.classes import review_classes
from labelwright.core.arrays import Floats, Ints
from labelwright.core.batch import BY_MACHINE, Batch
from labelwright.core.errors import LabelwrightError, listed
from labelwright.core.files import as_text
from labelwright.core.ontology import Ontology, class_names
from labelwright.core.policy import Policy
from labelwright.core.progress import Progress
from labelwright.core.requests import only_for
from labelwright.detection.export.gaps import labeller_job
from labelwright.detection.export.paint import paint
from labelwright.detection.export.training_set import Compiled, compile_set
from labelwright.detection.labels.batches import run_batch, translator
from labelwright.detection.labels.current import Scope
from labelwright.detection.labels.selection import NothingToSelect, Selection, select
from labelwright.detection.labels.truth import gold_truth, human_truth
from labelwright.detection.synthetic.training_set import real_scope
from labelwright.detection.training.eval_sets import RECALL_AT, EvalSet, ap50
from labelwright.detection.training.labellers import describe
from labelwright.detection.training.options import TrainOptions, TrainResult, check_options
from labelwright.detection.training.pages import PageModel, is_for_pages
from labelwright.detection.training.photos import PhotoModel
from labelwright.detection.training.student_model import (
    FitOptions,
    StudentModel,
    TrainingData,
    Tuning,
    without_test_split,
)
from labelwright.detection.training.student_runs import save_student, student_run
from labelwright.ingest import scanning
from labelwright.methods.comparison import Comparison, compare, group_numbers, narrowed
from labelwright.store.labellers import Labeller
from labelwright.store.loops import Plan, StudentRecord
from labelwright.store.runs import Run
from labelwright.store.workspace import Workspace
from labelwright.training.settings import STUDENT_FAMILY, write_threshold

if TYPE_CHECKING:
    from labelwright.training import Student
    from labelwright.training.base import BaseStudent

_CAUSES = {"no_picture": "missing or unreadable"}
_BRIEFLY = {"epochs": 1, "min_steps": 100}
# Noise slows learning, and in 100 steps a rare class is not learnt at all.
_UNDER_NOISE = {"epochs": 2, "min_steps": 200}
_NOISE = 1.5
LEAST_AP50 = 0.05
"""Below this a student has not learned a class, and its silence would pass for background."""
MOST_IMAGES = 2_000  # That a loop compares or trains on at last, beside people's.
_MOST_IN_A_ROUND = 500  # Images that only a machine has labelled.


def train(
    workspace: Workspace, scope: Scope, options: TrainOptions, progress: Progress
) -> TrainResult:
    """Train a student for boxes, of the model that suits the project and the scope."""
    model: StudentModel
    if is_for_pages(workspace, scope, options.model):
        only_for("--model photos", backbone=options.backbone)
        model = PageModel(workspace, options, progress)
    else:
        only_for("synthetic pages", synthetic_share=options.synthetic_share)
        model = PhotoModel(workspace, options, progress)
    return BoxTrainer(workspace, model, options, progress).train(scope)


class BoxTrainer:
    """The trainer of a detection project. It implements the loop's `Trainer` protocol."""

    metric, noun = AP50, "image"
    usual_batch, enough_to_choose, enough_to_stop = 20, 4, 20
    usual_confidence, sources_compete = RECALL_AT, True

    def __init__(
        self, workspace: Workspace, model: StudentModel, options: TrainOptions, progress: Progress
    ) -> None:
        self.workspace, self.model = workspace, model
        self._options, self._progress = options, progress

    @classmethod
    def for_photos(
        cls, workspace: Workspace, options: TrainOptions, progress: Progress, verb: str, remedy: str
    ) -> Self:
        """A trainer for a `verb` that trains many students, which only those for photos allow."""
        if is_for_pages(workspace, Scope(), None):
            raise LabelwrightError(
                f"{verb} trains the student for photos, and this project's is the one for pages. "
                f"{remedy}"
            )
        return cls(workspace, PhotoModel(workspace, options, progress), options, progress)

    @classmethod
    def for_loop(cls, workspace: Workspace, plan: Plan, progress: Progress) -> Self:
        """A trainer with the options of a loop."""
        options = TrainOptions(
            epochs=plan.epochs, picture_size=plan.picture_size, backbone=plan.backbone
        )
        remedy = "Run `label`, `pick`, `review` and `train` in turn."
        return cls.for_photos(workspace, options, progress, "`loop`", remedy)

    def train(self, scope: Scope) -> TrainResult:
        """Train one student on the labels within `scope`, score it, and register it."""
        started, options, model = time.monotonic(), self._options, self.model
        check_options(self.workspace, options)
        scanning.refresh(self.workspace, self._progress)
        data = self._training_data(scope)
        with self.workspace.scratch_folder() as scratch:
            if data.real:
                data = replace(data, real=self.prepare(data.real, options.unresolved, scratch))
            student = model.fit(
                data, FitOptions(options.seed, masks=self.workspace.file.settings.masks), scratch
            )
            tuning = data.tuning or _synthetic_tuning(data)
            labeller, on_gold, tuned = self._measure(
                student, self._save(student), tuning, data.gold, scope
            )
            # With --map its `car` could include vans, and would be taken for the ontology's own.
            is_registered = bool(labeller.classes) and not scope.mapping
            if is_registered:
                self.workspace.labellers.put(labeller)
            if options.onnx:
                student.export_onnx(options.onnx)
            self.workspace.cache.trim(self.workspace.cache_limit)

            tested = on_gold or (tuned if tuning and tuning.is_validation else None)
            scores = tested.scores(self._groups(tested)) if tested else None
            by_class = tested.ap50_by_class() if tested else {}
            result = TrainResult(
                labeller=labeller.name,
                registered=is_registered,
                folder=as_text(self.workspace.root / labeller.model),
                onnx=as_text(options.onnx) if options.onnx else None,
                classes=list(student.classes),
                pictures=sum(len(one.images) for one in data.datasets),
                boxes=sum(one.boxes.filter(~pl.col("ignore")).height for one in data.datasets),
                scored_on="gold" if on_gold else "validation" if tested else None,
                scored_pictures=len(tested.items) if tested else 0,
                ap50=scores.ap50 if scores else None,
                recall=scores.recall.estimate if scores else None,
                recall_interval=scores.recall if scores else None,
                ap50_by_class={name: round(ap, 4) for name, ap in by_class.items()},
                threshold=labeller.tuned_threshold,
                seed=options.seed,
                seconds=round(time.monotonic() - started, 1),
                notes=self._notes(data, student, scope) + _unlearned_note(student, labeller),
            )
            return model.finish(result, data, scores.f1.estimate if scores else None)

    def compile(self, selection: Selection, gaps: str, unresolved: str) -> Compiled:
        """The selection as one training set, without any imported test split."""
        compiled = compile_set(self.workspace, selection, gaps, unresolved, self._progress)
        return without_test_split(compiled)

    def prepare(self, compiled: Compiled, unresolved: str, scratch: Path) -> Compiled:
        """The set as a model reads it: painted if `unresolved` says so, and all of it readable."""
        if unresolved == "paint":
            compiled = paint(compiled, pl.col("ignore") & BY_MACHINE, scratch, self._progress)
        return self.model.with_images(compiled)

    def on(self, workspace: Workspace) -> Self:
        """The same trainer on a trial's copy of the project, sharing its model."""
        other = copy(self)
        other.workspace = workspace
        return other

    def items(self) -> pl.DataFrame:
        """Every found image but gold and excluded ones. Columns: item, group, and human."""
        images = self.workspace.items.table().drop_nulls("path")
        barred = pl.concat([gold_items(self.workspace), self.workspace.actions.excluded()])
        images = images.filter(~pl.col("item").is_in(barred.implode()))
        labelled = self._people().examined.implode()
        return images.select("item", "group", human=pl.col("item").is_in(labelled))

    def is_student_run(self, run: Run) -> bool:
        """Whether a student was the run's detector."""
        return bool(run.sources[0].family == STUDENT_FAMILY)

    def fit_round(self, plan: TrainingPlan) -> TrainedModel:
        """Train one student of the loop, on people's labels and the teacher's."""
        teacher = plan.teacher
        pseudo = teacher is not None and self.is_student_run(teacher)
        changes: dict[str, float] = {"augmentation": _NOISE} if pseudo and plan.noisy else {}
        if not (plan.final or self._options.epochs):
            changes |= _UNDER_NOISE if changes else _BRIEFLY
        gaps, unresolved = self._options.gaps, self._options.unresolved
        compiled = self.compile(self._round_selection(plan, pseudo), gaps, unresolved)
        with self.workspace.scratch_folder() as scratch:
            compiled = self.prepare(compiled, unresolved, scratch)
            masks = plan.final and self.workspace.file.settings.masks
            options = FitOptions(plan.seed, settings=changes, masks=masks)
            try:
                student = self.model.fit(TrainingData(compiled), options, scratch)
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

    def evaluate(self, model: "Student | Run", items: pl.Series | None) -> Metrics | None:
        """The AP50 of a student or a run against people's labels on `items`; on gold for None."""
        if items is None:
            truth = gold_truth(self.workspace, self._classes)
        else:
            truth = narrowed(self._people(), items)
        if isinstance(model, Run):
            return ap50(self._batch(model, truth.items, rejected=True), truth, self._groups)
        return ap50(self._predict(model, truth), truth, self._groups)

    def differences(self, model: "Student", run: Run) -> pl.DataFrame:
        """For each unlabelled image, the number of boxes that only the student or the run has."""
        current = self._batch(run, self._unlabelled().sort().head(MOST_IMAGES))
        current = replace(current, boxes=current.boxes.filter("keep"))
        new = self._predict(model, current)
        if new is None:
            return pl.DataFrame(schema={"item": pl.String, "difference": pl.Float64})
        both = compare(new, current)
        shared, extra, theirs = np.sum([j.kept_counts for j in both.by_class.values()], axis=0).T
        return pl.DataFrame({"item": both.items, "difference": extra + theirs - shared})

    def scores(self, run: Run) -> Floats:
        """The scores of the run's boxes on images that nobody has labelled."""
        return self._batch(run, self._unlabelled()).boxes["score"].to_numpy()

    def save(self, model: "Student", path: Path) -> None:
        """Write a round's student."""
        self._photos.save_round(model, path)

    def load(self, path: Path) -> "Student | None":
        """A round's student, or None if its file is gone."""
        return self._photos.load_round(path)

    def promote(self, model: "Student", items: pl.Series, folder: Path) -> Run | None:
        """Seal the student's boxes as the latest run, unless that would lose tracks or a class."""
        latest = self.workspace.runs.latest()
        # A student's run would lose the tracks that the sources' has.
        if (latest and latest.is_tracked) or set(model.classes) < set(self._classes):
            return None
        earlier = list(folder.glob("source-*"))
        kept = save_student(self.workspace, model, folder / f"source-{secrets.token_hex(4)}")
        run = student_run(self.workspace, model, kept, self._progress)
        for superseded in earlier:
            with suppress(OSError):
                shutil.rmtree(superseded)
        return run

    def register_final(self, trained: TrainedModel, *, promote: bool) -> str | None:
        """Register the loop's last student as a labeller and give its name, if it learned any."""
        workspace, student, people = self.workspace, trained.model, self._people()
        saved = self._save(student)
        if promote:
            student_run(workspace, student, saved, self._progress)
        tuning, gold = self._photos.tuning_on(people), gold_truth(workspace, people.classes)
        labeller, _, _ = self._measure(student, saved, tuning, gold, Scope())
        if not labeller.classes:
            return None
        workspace.labellers.put(labeller)
        return labeller.name

    def _training_data(self, scope: Scope) -> TrainingData:
        workspace, options = self.workspace, self._options
        synthetic = self.model.synthetic(scope)
        selection = self._select(scope, optional=synthetic is not None)
        classes = list(synthetic.training.classes) if synthetic else []
        if selection is None:
            return TrainingData(None, synthetic, None, gold_truth(workspace, classes))
        classes = list(dict.fromkeys([*classes, *selection.classes]))
        gold = gold_truth(workspace, classes, selection.mapping)
        compiled = self.compile(selection, options.gaps, options.unresolved)
        real, tuning = self.model.split(selection, compiled, has_gold=bool(gold.coverage.any()))
        return TrainingData(real, synthetic, tuning, gold)

    def _select(self, scope: Scope, *, optional: bool) -> Selection | None:
        """The real images within `scope`. None if they are `optional` and it leaves none."""
        if not optional:
            return select(self.workspace, scope, self._progress)
        with suppress(NothingToSelect):
            if own := real_scope(self.workspace, scope):
                return select(self.workspace, own, self._progress)
        return None

    def _round_selection(self, plan: TrainingPlan, pseudo: bool) -> Selection:
        teacher, pool = plan.teacher, self.items()
        if teacher is None and not pool["human"].any():
            raise Untrainable("Nobody has labelled an image yet.")
        scope = (
            Scope(self._classes, run=teacher.id) if teacher else Scope(self._classes, only="human")
        )
        selection = select(self.workspace, scope, self._progress)
        most = MOST_IMAGES if plan.final else _MOST_IN_A_ROUND
        # Ids are hashes, so the lowest are a random sample.
        surplus = pool.filter(~pl.col("human"))["item"].sort().slice(most)
        left_out = pl.col("item").is_in(pl.concat([plan.held_out, surplus]).implode())
        selection = replace(selection, items=selection.items.filter(~left_out))
        if selection.items.is_empty():
            raise Untrainable("Every labelled image is held out for validation.")
        if pseudo:
            *others, predictions = selection.batches
            selection = replace(
                selection, batches=[*others, _pseudo_labels(predictions, plan.confidence)]
            )
        return selection

    def _save(self, student: "BaseStudent") -> str:
        folder = self.workspace.data / "students" / secrets.token_hex(4)
        return save_student(self.workspace, student, folder)

    def _measure(
        self,
        student: "BaseStudent",
        saved: str,
        tuning: Tuning | None,
        gold: Batch | None,
        scope: Scope,
    ) -> tuple[Labeller, Comparison | None, Comparison | None]:
        """A saved student's entry for the registry, with its matches on gold and on `tuning`.

        The entry has only the classes that it learned. The student is given its tuned threshold.
        """
        workspace, classes = self.workspace, list(student.classes)
        on_gold = self.model.score(student, self.model.eval_set(gold))
        tuned = self.model.score(student, tuning.eval_set if tuning else None)
        tuned_on = f"{len(tuned.items)} {tuning.name}" if tuned and tuning else None
        job = labeller_job(workspace, Ontology.from_names(classes), saved, classes, Policy())
        name = self._options.name or _free_name(workspace)
        task = "+".join(class_names(scope.tasks) if scope.tasks else classes)
        labeller = describe(workspace, job, name, task, tuned, tuned_on, on_gold)
        learned = _learned(labeller.classes, tuned, on_gold)
        if learned and labeller.tuned_threshold:
            student.threshold = labeller.tuned_threshold
            write_threshold(workspace.root / saved, student.threshold)
        return labeller.model_copy(update={"classes": learned}), on_gold, tuned

    def _notes(self, data: TrainingData, student: "BaseStudent", scope: Scope) -> list[str]:
        notes = list(data.real.notes) if data.real else []
        if data.real and (left_out := data.real.left_out):
            causes = (
                f"{count} {_CAUSES.get(cause, cause.replace('_', ' '))}"
                for cause, count in left_out.items()
            )
            notes.append(f"Images not trained on: {listed(causes)}.")
        notes += self.model.notes
        if scope.mapping:
            notes.append("Not registered as a labeller, since --map changed what its classes mean.")
        given = (name for dataset in data.datasets for name in dataset.classes)
        if unlearned := [name for name in dict.fromkeys(given) if name not in student.classes]:
            notes.append(f"Not learned, as no image has a box of them: {listed(unlearned)}.")
        return notes

    @cached_property
    def _classes(self) -> list[str]:
        return review_classes(self.workspace)

    @property
    def _photos(self) -> PhotoModel:
        assert isinstance(self.model, PhotoModel), "The loop trains only students for photos."
        return self.model

    def _predict(self, student: "Student", truth: Batch) -> Batch | None:
        eval_set = self.model.eval_set(truth)
        return self.model.predict(student, eval_set) if eval_set else None

    def _batch(self, run: Run, items: pl.Series, *, rejected: bool = False) -> Batch:
        translate = translator(self.workspace.ontology(), self._classes)
        return run_batch(run, self._classes, translate, rejected=rejected, among=items)

    def _people(self) -> Batch:
        return human_truth(self.workspace, self._classes, self._progress)

    def _unlabelled(self) -> pl.Series:
        return self.items().filter(~pl.col("human"))["item"]

    def _groups(self, scored: Batch | Comparison) -> Ints:
        return group_numbers(self.workspace.items.table(), scored.items)


def _learned(classes: Sequence[str], *scored: Comparison | None) -> tuple[str, ...]:
    """None if it fails every class of one set of images, else those not failed on all sets."""
    sets = [by_class for one in scored if one and (by_class := one.ap50_by_class())]
    if any(max(by_class.values()) < LEAST_AP50 for by_class in sets):
        return ()
    best = {name: max((one[name] for one in sets if name in one), default=1) for name in classes}
    return tuple(name for name in classes if best[name] >= LEAST_AP50)


def _unlearned_note(student: "BaseStudent", labeller: Labeller) -> list[str]:
    if not (failed := [name for name in student.classes if name not in labeller.classes]):
        return []
    what = (
        f"for {listed(failed)}, which it did not learn"
        if labeller.classes
        else "since it learned nothing"
    )
    return [
        f"Not registered as a labeller {what} (AP50 under {LEAST_AP50}). Check the labels, add "
        "more, or train with more --epochs."
    ]


def _synthetic_tuning(data: TrainingData) -> Tuning | None:
    pages = data.synthetic and EvalSet.of_synthetic(data.synthetic.held_out)
    return Tuning(pages, "held-out synthetic pages") if pages else None


def _pseudo_labels(predictions: Batch, confidence: float) -> Batch:
    """Boxes from `confidence` up are objects. Those from half of it are ignored, not background."""
    score = pl.col("score")
    boxes = predictions.boxes.filter(score >= confidence / 2)
    return replace(predictions, boxes=boxes.with_columns(keep=True, ignore=score < confidence))


def _free_name(workspace: Workspace) -> str:
    taken = {labeller.name for labeller in workspace.labellers.ranked()}
    return next(name for n in range(1, len(taken) + 2) if (name := f"student-{n}") not in taken)
