"""`train`: fit a student on the project's labels, score it on gold, and register it."""

import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from labelwright.core.batch import BY_MACHINE, FULL, UNKNOWN, Batch
from labelwright.core.dataset import BoxDataset
from labelwright.core.errors import LabelwrightError, check_choice, listed
from labelwright.core.files import as_text
from labelwright.core.ontology import Ontology, class_names
from labelwright.core.policy import Policy
from labelwright.core.progress import Progress
from labelwright.detection.export.gaps import labeller_job
from labelwright.detection.export.paint import paint
from labelwright.detection.export.training_set import (
    GAP_METHODS,
    UNRESOLVED_METHODS,
    Compiled,
    compile_set,
)
from labelwright.detection.labels.current import Scope
from labelwright.detection.labels.selection import Selection, select
from labelwright.detection.labels.truth import gold_truth, human_truth
from labelwright.detection.training.labellers import describe
from labelwright.detection.training.photos import Classroom, as_truth
from labelwright.ingest import scanning
from labelwright.methods.comparison import Comparison, group_numbers
from labelwright.methods.intervals import Estimate
from labelwright.store.workspace import Workspace

if TYPE_CHECKING:
    from labelwright.training.base import BaseStudent

MOST_TO_TUNE_ON = 100


@dataclass(frozen=True)
class TrainResult:
    labeller: str
    """Its name in the registry."""
    folder: str
    onnx: str | None
    classes: list[str]
    pictures: int
    boxes: int
    scored_on: str | None
    """`gold`, `validation`, or None where there is nothing to measure it on."""
    scored_pictures: int
    ap50: float | None
    recall: float | None
    """At score 0.4, like `recall_interval`."""
    recall_interval: Estimate | None
    ap50_by_class: dict[str, float]
    threshold: float | None
    seed: int
    seconds: float
    notes: list[str]


@dataclass(frozen=True)
class TrainOptions:
    gaps: str = "partial"
    unresolved: str = "best-guess"
    seed: int = 0
    name: str | None = None
    onnx: Path | None = None


@dataclass(frozen=True)
class Tests:
    on_gold: Comparison | None
    tuned: Comparison | None
    """What the threshold is set on, which is never gold."""
    tuned_on: str
    is_validation: bool
    """Whether `tuned` is people's labels that were held out, and so stands in for gold."""


def train(
    workspace: Workspace,
    classroom: Classroom,
    scope: Scope,
    options: TrainOptions,
    progress: Progress,
) -> TrainResult:
    started = time.monotonic()
    check(workspace, options)
    scanning.refresh(workspace, progress)
    selection = select(workspace, scope, progress)
    gold = gold_truth(workspace, selection.classes, selection.mapping)
    compiled = compile_set(workspace, selection, options.gaps, options.unresolved, progress)
    with workspace.scratch_folder() as scratch:
        has_gold = gold.coverage.any().item()
        training, held_out = hold_out(workspace, selection, compiled, progress, has_gold=has_gold)
        tuning = held_out or as_truth(training)
        if options.unresolved == "paint":
            training = paint(training, pl.col("ignore") & BY_MACHINE, scratch, progress)
        training = classroom.with_images(training)
        student = classroom.train(training, options.seed)

    on_gold = classroom.test(student, gold)
    tuned = classroom.test(student, tuning, None if held_out else MOST_TO_TUNE_ON)
    sources = listed((batch.name for batch in training.batches), 6)
    student.trained_on = f"{len(training.items)} images labelled by {sources}"
    tuned_on = f"{'validation' if held_out else 'training'} images"
    tests = Tests(on_gold, tuned, tuned_on, held_out is not None)
    notes = [*training.notes, *left_out_notes(training)]
    return graduate(workspace, student, [training.dataset], tests, scope, options, notes, started)


def graduate(
    workspace: Workspace,
    student: "BaseStudent",
    taught: Sequence[BoxDataset],
    tests: Tests,
    scope: Scope,
    options: TrainOptions,
    notes: list[str],
    started: float,
) -> TrainResult:
    """Save a trained student, and register it as a labeller."""
    on_gold, tuned = tests.on_gold, tests.tuned
    tested = on_gold or (tuned if tests.is_validation else None)
    folder = workspace.data / "students" / secrets.token_hex(4)
    student.save(folder)

    classes = list(student.classes)
    task = "+".join(class_names(scope.tasks) if scope.tasks else classes)
    model = as_text(folder.relative_to(workspace.root).as_posix())
    job = labeller_job(workspace, Ontology.from_names(classes), model, classes, Policy())
    name = options.name or free_name(workspace)
    tuned_on = f"{len(tuned.items)} {tests.tuned_on}" if tuned else None
    labeller = describe(workspace, job, name, task, tuned, tuned_on, on_gold)
    if scope.mapping:
        # Its `car` would include vans, and would be taken for the ontology's own.
        notes.append("Not registered as a labeller, since --map changed what its classes mean.")
    else:
        workspace.labellers.put(labeller)
    if options.onnx:
        student.export_onnx(options.onnx)
    workspace.cache.trim(workspace.cache_limit)

    if unlearned := [name for one in taught for name in one.classes if name not in classes]:
        notes.append(f"Not learned, as no image has a box of them: {listed(unlearned)}.")
    scores = tested.scores(group_numbers(workspace.items.table(), tested.items)) if tested else None
    return TrainResult(
        labeller=name,
        folder=as_text(folder),
        onnx=as_text(options.onnx) if options.onnx else None,
        classes=classes,
        pictures=sum(len(one.images) for one in taught),
        boxes=sum(one.boxes.filter(~pl.col("ignore")).height for one in taught),
        scored_on="gold" if on_gold else "validation" if tested else None,
        scored_pictures=len(tested.items) if tested else 0,
        ap50=scores.ap50 if scores else None,
        recall=scores.recall.estimate if scores else None,
        recall_interval=scores.recall if scores else None,
        ap50_by_class={n: round(ap, 4) for n, ap in tested.ap50_by_class().items()}
        if tested
        else {},
        threshold=labeller.tuned_threshold,
        seed=options.seed,
        seconds=round(time.monotonic() - started, 1),
        notes=notes,
    )


def left_out_notes(compiled: Compiled) -> list[str]:
    causes = [f"{count} {cause.replace('_', ' ')}" for cause, count in compiled.left_out.items()]
    return [f"Images not trained on: {listed(causes)}."] if causes else []


def check(workspace: Workspace, options: TrainOptions) -> None:
    check_choice("value for --gaps", options.gaps, GAP_METHODS)
    check_choice("value for --unresolved", options.unresolved, UNRESOLVED_METHODS)
    if options.seed < 0:
        raise LabelwrightError(f"--seed must be 0 or more, not {options.seed}.")
    if options.name in [labeller.name for labeller in workspace.labellers.ranked()]:
        raise LabelwrightError(
            f"There is a labeller named {options.name!r}. Choose another --name."
        )
    if options.onnx and (options.onnx.suffix.lower() != ".onnx" or options.onnx.is_dir()):
        raise LabelwrightError(f"--onnx takes a file name that ends in .onnx, not {options.onnx}.")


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
    return (compiled if is_test.all() else compiled.without(is_test, "held_out")), None


def free_name(workspace: Workspace) -> str:
    taken = {labeller.name for labeller in workspace.labellers.ranked()}
    return next(name for n in range(1, len(taken) + 2) if (name := f"student-{n}") not in taken)
