"""`train` for pages: mix synthetic and real ones, and score every checkpoint on both."""

import time
from dataclasses import dataclass

import polars as pl

from labelwright.core.batch import BY_MACHINE, FULL
from labelwright.core.dataset import BoxDataset
from labelwright.core.errors import check_choice, listed
from labelwright.core.files import as_path, as_text
from labelwright.core.progress import Progress
from labelwright.detection.export.paint import paint
from labelwright.detection.labels.current import Scope
from labelwright.detection.labels.truth import gold_truth
from labelwright.detection.synthetic import training_set
from labelwright.detection.synthetic.names import project_spellings
from labelwright.detection.synthetic.transcripts import Transcripts, field_classes
from labelwright.detection.training.checkpoints import CheckpointScorer, CheckpointScores
from labelwright.detection.training.eval_sets import MOST_PAGES, EvalSet
from labelwright.detection.training.photos import RECALL_AT
from labelwright.detection.training.trainer import (
    Tests,
    TrainOptions,
    TrainResult,
    check,
    graduate,
    left_out_notes,
)
from labelwright.ingest import scanning
from labelwright.methods.comparison import group_numbers
from labelwright.ocr.paddle import is_installed
from labelwright.pipeline.devices import choose_device, usable_cores
from labelwright.report.pages import write_page
from labelwright.store.workspace import Workspace
from labelwright.training.settings import PageSettings

REPORT_NAME = "labelwright-training.html"
MODELS = ("photos", "pages")
_MOST_THREADS = 6


@dataclass(frozen=True)
class PagesTrained(TrainResult):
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
    """Unless told: in a project with region rules, or where synthetic pages have its classes."""
    if model:
        check_choice("--model for boxes", model, MODELS)
        return model == "pages"
    records, ontology = training_set.chosen_sets(workspace, scope), workspace.ontology()
    if workspace.file.settings.regions or (
        records and any((scope.classes, scope.datasets, scope.only))
    ):
        return True
    names = project_spellings(workspace, [name for record in records for name in record.classes])
    has_labels = workspace.datasets.all("human", "machine") or workspace.runs.latest()
    return any(not has_labels or ontology.find(name) for name in names.values())


def train_pages(
    workspace: Workspace,
    settings: PageSettings,
    scope: Scope,
    options: TrainOptions,
    progress: Progress,
) -> PagesTrained:
    started = time.monotonic()
    check(workspace, options)
    scanning.refresh(workspace, progress)
    fake = training_set.synthetic_pages(workspace, scope)
    real = training_set.real_pages(workspace, scope, options, fake is not None, progress)
    taught = [one for one in (fake and fake.training, real and real.training.dataset) if one]
    classes = list(dict.fromkeys(name for dataset in taught for name in dataset.classes))
    if real and real.selection.mapping:
        gold = gold_truth(workspace, real.selection.classes, real.selection.mapping)
    else:
        gold = gold_truth(workspace, classes)
    read, (fields, field_notes) = Transcripts(workspace), _fields(workspace, taught, options)
    exams = {
        "synthetic": fake and EvalSet.of_synthetic(fake.held_out),
        "real": real and EvalSet.of_project(workspace, real.truth, MOST_PAGES),
        "gold": EvalSet.of_project(workspace, gold, MOST_PAGES),
    }
    with workspace.scratch_folder() as scratch:
        eval_sets = {kind: exam for kind, exam in exams.items() if exam}
        examiner = CheckpointScorer(
            eval_sets, scratch / "checkpoints", _trained_on(fake, real), read
        )
        pages = real and real.training
        if pages and options.unresolved == "paint":
            pages = paint(pages, pl.col("ignore") & BY_MACHINE, scratch, progress)

        import torch

        from labelwright.training import train_page_student

        # Its operations are so short that threads crawl once anything else wants one of the cores.
        torch.set_num_threads(max(1, min(usable_cores() - 1, _MOST_THREADS)))
        student = train_page_student(
            fake.training if fake else None,
            pages.dataset if pages else None,
            settings,
            fields=fields,
            read=read,
            seed=options.seed,
            device=choose_device(workspace.file.settings.device),
            on_checkpoint=examiner,
            progress=progress,
        )
        on_gold = examiner.last.get("gold")
        has_more = (gold.coverage == FULL).any(axis=1).sum() > MOST_PAGES
        if has_more and (whole := EvalSet.of_project(workspace, gold, None)):
            on_gold = whole.sit(student, read, progress)
        real_scored_on = _real_scored_on(real) if "real" in examiner.last else None
        tuned = examiner.last.get("real") or examiner.last.get("synthetic")
        tests = Tests(
            on_gold,
            tuned,
            real_scored_on or "held-out synthetic pages",
            bool(real and real.is_validation),
        )
        notes = [*real.training.notes, *left_out_notes(real.training)] if real else []
        notes += field_notes
        student.taught = real.training.labelled_by_people if real else ()
        result = graduate(workspace, student, taught, tests, scope, options, notes, started)
        examiner.folder.rename(as_path(result.folder) / "checkpoints")

    tested = on_gold or (tuned if tests.is_validation else None)
    items = workspace.items.table()
    trained = PagesTrained(
        **vars(result),
        f1=tested.scores(group_numbers(items, tested.items)).f1.estimate if tested else None,
        synthetic_pages=len(fake.training.images) if fake else 0,
        real_pages=len(real.training.items) if real else 0,
        real_scored_on=real_scored_on,
        compared_classes=examiner.classes,
        checkpoints=examiner.scores,
        report=as_text(workspace.root / REPORT_NAME),
    )
    write_page("training.html", workspace.root / REPORT_NAME, result=trained, score=RECALL_AT)
    return trained


def _fields(
    workspace: Workspace, taught: list[BoxDataset], options: TrainOptions
) -> tuple[list[str], list[str]]:
    """The classes to learn from text, and a note if some that should be cannot."""
    fields = field_classes(taught, workspace.ontology())
    if not fields or (is_installed() and not options.onnx):
        return fields, []
    remedy = "Train without --onnx" if options.onnx else "Install `labelwright[ocr]`"
    return [], [
        f"It learned {listed(fields)} from pixels alone, which finds few real ones. "
        f"{remedy} for a student that reads them."
    ]


def _trained_on(fake: training_set.Synthetic | None, real: training_set.Real | None) -> str:
    parts = []
    if fake:
        parts.append(f"{len(fake.training.images)} synthetic pages ({listed(fake.names, 6)})")
    if real:
        sources = listed((batch.name for batch in real.training.batches), 6)
        parts.append(f"{len(real.training.items)} pages labelled by {sources}")
    return " and ".join(parts)


def _real_scored_on(real: training_set.Real | None) -> str | None:
    if real and real.is_validation:
        return "validation pages"
    return "held-out pages with weak labels" if real and real.is_held_out else "training pages"
