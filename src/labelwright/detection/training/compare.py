"""`train --compare`: measure what each label set is worth by training on it."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

import numpy as np
import polars as pl

from labelwright.core.arrays import any_along
from labelwright.core.batch import FULL, UNKNOWN, Batch
from labelwright.core.display import Displayable
from labelwright.core.errors import LabelwrightError, check_choice
from labelwright.core.files import as_text
from labelwright.core.ontology import class_names
from labelwright.core.progress import Progress
from labelwright.core.requests import Names
from labelwright.detection.export.training_set import Compiled
from labelwright.detection.labels.current import Scope
from labelwright.detection.labels.selection import Selection, select
from labelwright.detection.labels.tasks import best_labellers
from labelwright.detection.labels.truth import gold_truth, human_truth
from labelwright.detection.training.eval_sets import RECALL_AT
from labelwright.detection.training.options import TrainOptions
from labelwright.detection.training.student_model import FitOptions, TrainingData
from labelwright.detection.training.trainer import BoxTrainer
from labelwright.ingest import scanning
from labelwright.methods.comparison import group_numbers
from labelwright.methods.overlay import overlay
from labelwright.methods.splitting import USUAL_VAL, split_groups
from labelwright.report.pages import write_page
from labelwright.store.workspace import Workspace

REPORT_NAME = "labelwright-comparison.html"


@dataclass(frozen=True)
class LabelSetScore:
    """The scores of the students trained on one label set."""

    name: str
    pictures: int
    boxes: int
    ap50: float
    """The mean over seeds, like `recall`."""
    ap50_by_seed: list[float]
    spread: float
    """The highest seed's AP50 minus the lowest's."""
    recall: float
    share_of_human: float | None
    validation_ap50: float | None


@dataclass(frozen=True)
class CompareResult(Displayable):
    """The result of `train --compare`."""

    sets: list[LabelSetScore]
    scored_on: str
    scored_pictures: int
    seeds: list[int]
    picked_threshold: float | None
    report: str
    seconds: float
    notes: list[str]


@dataclass(frozen=True)
class _LabelSet:
    only: str | None
    gaps: str = "partial"
    unresolved: str = "best-guess"
    threshold: float | None = None
    gaps_as_background: bool = False


# `concatenated` and `drop` take unknowns as background. They exist only to show what that costs.
LABEL_SETS = {
    "human": _LabelSet("human"),
    "partial": _LabelSet("human"),
    "concatenated": _LabelSet("human", gaps_as_background=True),
    "hard": _LabelSet("human", gaps="hard"),
    "soft": _LabelSet("human", gaps="soft"),
    "automatic": _LabelSet("machine"),
    **{
        name: _LabelSet("machine", unresolved=name)
        for name in ("drop", "mask", "paint", "withhold")
    },
    "all": _LabelSet(None),
}


@dataclass(frozen=True)
class CompareOptions:
    """The label sets and thresholds to compare, and the seeds to train each with."""

    sets: Names | None = None
    thresholds: Sequence[float] = ()
    seeds: Sequence[int] = (0, 1, 2)
    pick_threshold: bool = False


def compare_sets(
    workspace: Workspace,
    scope: Scope,
    training: TrainOptions,
    options: CompareOptions,
    progress: Progress,
) -> CompareResult:
    """Train students on each label set, score them on gold or validation, and write a report."""
    started = time.monotonic()
    _check(options)
    remedy = "Run `train` with --only or --datasets for each set of labels."
    trainer = BoxTrainer.for_photos(workspace, training, progress, "--compare", remedy)
    scanning.refresh(workspace, progress)
    everything = select(workspace, replace(scope, only=None), progress)
    scope = replace(scope, classes=everything.classes, tasks=None)
    gold = gold_truth(workspace, everything.classes, everything.mapping)
    has_gold = bool((gold.coverage == FULL).any())
    validation = None
    if options.pick_threshold or not has_gold:
        validation = _validation(workspace, everything, progress)
    names = (
        _usual_sets(workspace, everything) if options.sets is None else class_names(options.sets)
    )
    for name in names:
        check_choice("label set", name, LABEL_SETS)
    label_sets = {name: LABEL_SETS[name] for name in names}
    label_sets |= {
        f"threshold {t:g}": _LabelSet("machine", threshold=t) for t in options.thresholds
    }

    # All are compiled first, so that a set that can't be made is refused before any training.
    compiled = {
        label_set: _compile(trainer, scope, label_set, validation, progress)
        for label_set in dict.fromkeys(label_sets.values())
    }
    truths = (gold if has_gold else None, validation)
    scored: dict[_LabelSet, tuple[LabelSetScore, int]] = {}
    for name, label_set in label_sets.items():
        if label_set not in scored:
            with workspace.scratch_folder() as scratch:
                ready = trainer.prepare(compiled[label_set], label_set.unresolved, scratch)
                scored[label_set] = _score(trainer, name, ready, truths, options.seeds, scratch)
    human = scored.get(LABEL_SETS["human"])
    sets = [
        replace(score, name=name, share_of_human=_share(score, human and human[0]))
        for name, (score, _) in (
            (name, scored[label_set]) for name, label_set in label_sets.items()
        )
    ]

    picked, notes = None, []
    if options.pick_threshold:
        tried = [label_set for label_set in scored if label_set.threshold is not None]
        picked = max(
            tried, key=lambda label_set: scored[label_set][0].validation_ap50 or 0
        ).threshold
        workspace.file.change({"policy.threshold": picked})
        workspace.save_settings()
        notes.append(f"Saved threshold {picked:g}. Run `labelwright label` to apply it.")
    workspace.cache.trim(workspace.cache_limit)
    result = CompareResult(
        sets=sets,
        scored_on="gold" if has_gold else "validation",
        scored_pictures=next(iter(scored.values()))[1],
        seeds=list(options.seeds),
        picked_threshold=picked,
        report=as_text(workspace.root / REPORT_NAME),
        seconds=round(time.monotonic() - started, 1),
        notes=notes,
    )
    write_page("comparison.html", workspace.root / REPORT_NAME, result=result, recall_at=RECALL_AT)
    return result


def _check(options: CompareOptions) -> None:
    if not options.seeds or min(options.seeds) < 0:
        raise LabelwrightError("--seeds must be 1 or more, and --seed 0 or more.")
    if wrong := [value for value in options.thresholds if not 0 < value <= 1]:
        raise LabelwrightError(f"A threshold must be above 0 and at most 1, not {wrong[0]}.")
    if options.pick_threshold and len(set(options.thresholds)) < 2:
        raise LabelwrightError(
            "--pick-threshold needs some to try, such as --thresholds 0.1,0.2,0.4."
        )


def _usual_sets(workspace: Workspace, everything: Selection) -> list[str]:
    """Those that the project's labels and labellers allow."""
    kinds = {batch.kind for batch in everything.batches}
    names = ["human"] if "human" in kinds else []
    people = [batch for batch in everything.batches if batch.kind == "human"]
    if people:
        labelled = pl.concat([batch.examined for batch in people]).unique()
        gaps = any_along(overlay(people, labelled, everything.classes).merged.coverage < FULL, 0)
        open_classes = [
            name for name, is_open in zip(everything.classes, gaps, strict=True) if is_open
        ]
        if open_classes:
            names.append("concatenated")
            if best_labellers(workspace, everything.ontology).keys() >= set(open_classes):
                names += ["hard", "soft"]
    return names + (["automatic"] if "machine" in kinds else [])


def _validation(workspace: Workspace, everything: Selection, progress: Progress) -> Batch:
    """A seeded share of the images with human labels, which no student then trains on."""
    truth = human_truth(workspace, everything.classes, progress, everything.mapping)
    rows = np.flatnonzero((truth.coverage == FULL).any(axis=1))
    groups = group_numbers(workspace.items.table(), truth.items[rows]).astype(str).tolist()
    is_val = np.array(split_groups(groups, {"val": USUAL_VAL}, seed=0)) == "val"
    if not is_val.any():
        raise LabelwrightError(
            "This needs human labels to score on, in two or more groups and apart from any gold "
            "when a threshold is picked. Add some with `labelwright add`."
        )
    coverage = np.full_like(truth.coverage, UNKNOWN)
    coverage[rows[is_val]] = truth.coverage[rows[is_val]]
    return replace(truth, coverage=coverage)


def _compile(
    trainer: BoxTrainer,
    scope: Scope,
    label_set: _LabelSet,
    validation: Batch | None,
    progress: Progress,
) -> Compiled:
    cut = label_set.threshold
    selection = select(
        trainer.workspace, replace(scope, only=label_set.only, rejected=cut is not None), progress
    )
    if cut is not None:
        keep = (pl.col("score") >= cut).fill_null(True)
        batches = [replace(b, boxes=b.boxes.with_columns(keep=keep)) for b in selection.batches]
        selection = replace(selection, batches=batches)
    compiled = trainer.compile(selection, label_set.gaps, label_set.unresolved)
    if validation:
        held = validation.items.filter(any_along(validation.coverage, 1)).implode()
        compiled = compiled.without(compiled.items.is_in(held).to_numpy(), "held_out")
    if label_set.gaps_as_background:
        nothing = pl.lit([], pl.List(pl.String))
        images = compiled.dataset.images.with_columns(unknown=nothing, partial=nothing)
        compiled = replace(compiled, dataset=replace(compiled.dataset, images=images))
    return compiled


def _score(
    trainer: BoxTrainer,
    name: str,
    compiled: Compiled,
    truths: tuple[Batch | None, Batch | None],
    seeds: Sequence[int],
    scratch: Path,
) -> tuple[LabelSetScore, int]:
    """The set's scores, and the number of images behind them."""
    model, items = trainer.model, trainer.workspace.items.table()
    eval_sets = [model.eval_set(truth) for truth in truths]
    ap50, recall, on_validation = [], [], []
    for seed in seeds:
        options = FitOptions(seed, f"Training on {name}, seed {seed}")
        student = model.fit(TrainingData(compiled), options, scratch)
        on_gold, validated = (model.score(student, eval_set) for eval_set in eval_sets)
        tested = on_gold if truths[0] else validated
        if not tested or not tested.ap50_by_class():
            raise LabelwrightError(
                "The images to score on were not found, or hold no object. Add their folder."
            )
        scores = tested.scores(group_numbers(items, tested.items))
        ap50.append(scores.ap50 or 0.0)
        recall.append(scores.recall.estimate or 0.0)
        if validated and (by_class := validated.ap50_by_class()):
            on_validation.append(fmean(by_class.values()))
    score = LabelSetScore(
        name=name,
        pictures=len(compiled.items),
        boxes=compiled.dataset.boxes.filter(~pl.col("ignore")).height,
        ap50=round(fmean(ap50), 4),
        ap50_by_seed=ap50,
        spread=round(max(ap50) - min(ap50), 4),
        recall=round(fmean(recall), 4),
        share_of_human=None,
        validation_ap50=round(fmean(on_validation), 4) if on_validation else None,
    )
    return score, len(tested.items) if tested else 0


def _share(score: LabelSetScore, human: LabelSetScore | None) -> float | None:
    return round(score.ap50 / human.ap50, 3) if human and human.ap50 else None
