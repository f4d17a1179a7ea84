"""`labellers`: register a model for a task, tune it on human labels, and score it on gold."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from labelwright.annotations.classes import adopt_classes, chosen_targets
from labelwright.core.batch import FULL, Batch
from labelwright.core.display import Displayable
from labelwright.core.errors import LabelwrightError, listed
from labelwright.core.ontology import Ontology, class_names
from labelwright.core.policy import Policy
from labelwright.core.progress import Progress
from labelwright.core.requests import Names
from labelwright.detection.export.gaps import labeller_job
from labelwright.detection.labels.batches import run_batch, translator
from labelwright.detection.labels.tasks import task_classes
from labelwright.detection.labels.truth import gold_truth, human_truth
from labelwright.detection.pipelines import take_classes
from labelwright.detection.scoring.leakage import NoUnseenGold, unseen_by_students
from labelwright.detection.steps.inference import run_alone
from labelwright.detection.steps.job import Job
from labelwright.ingest import scanning
from labelwright.methods import scoring
from labelwright.methods.comparison import Comparison, compare
from labelwright.store.items import as_items
from labelwright.store.labellers import Labeller
from labelwright.store.workspace import Workspace

Thresholds = float | Mapping[str, float]
_MOST_TO_TUNE_ON = 100
_IMAGES_TO_TIME = 3


@dataclass(frozen=True)
class Registry(Displayable):
    """The project's labellers, by task."""

    tasks: dict[str, list[Labeller]]
    """For each task, the labellers that know any of its classes, best first."""


def registry(workspace: Workspace) -> Registry:
    """The labellers that can serve each task, ranked by their AP50 on gold."""
    ontology, ranked = workspace.ontology(), workspace.labellers.ranked()

    def score(labeller: Labeller, classes: list[str]) -> float:
        scores = [labeller.gold_ap50[name] for name in classes if name in labeller.gold_ap50]
        return -float(np.mean(scores)) if scores else 1

    def serving(classes: list[str]) -> list[Labeller]:
        translate = translator(ontology, classes)
        able = [labeller for labeller in ranked if any(map(translate, labeller.classes))]
        return sorted(able, key=lambda labeller: score(labeller, classes))

    return Registry(
        {t: serving(classes) for t, classes in task_classes(workspace, ontology).items()}
    )


def add_labeller(
    workspace: Workspace,
    model: str,
    task: str | None,
    classes: Names | None,
    name: str | None,
    threshold: Thresholds | None,
    progress: Progress,
) -> Labeller:
    """Register a model, with its threshold tuned on human labels and its score on gold.

    Registering a name again measures it afresh, and keeps the user's thresholds.
    """
    if classes is not None:
        adopt_classes(workspace, class_names(classes), None)
    elif task is None and not workspace.file.settings.classes:
        take_classes(workspace, model)
    ontology = workspace.ontology()
    tasks = task_classes(workspace, ontology)
    if classes is None and task is not None and task not in tasks and not ontology.find(task):
        raise LabelwrightError(
            f"There is no task {task!r}; the tasks are {listed(tasks) or 'none'}. "
            "Give a new one's classes with --classes."
        )
    asked = classes if classes is not None or task is None else tasks.get(task, [task])
    wanted = [entry.name for entry in chosen_targets(ontology, asked)]
    if not wanted:
        raise LabelwrightError("Say what the labeller is for, with --task or --classes.")
    job = labeller_job(workspace, ontology, model, wanted, Policy())
    overrides = _by_class(threshold, job.classes, ontology)
    workspace.save_settings()
    scanning.refresh(workspace, progress)

    human = _judge(
        workspace, job, human_truth(workspace, job.classes, progress), _MOST_TO_TUNE_ON, progress
    )
    gold = None
    with suppress(NoUnseenGold):
        truth = unseen_by_students(workspace, gold_truth(workspace, job.classes), job.sources, [])
        gold = _judge(workspace, job, truth, None, progress)
    task = task or "+".join(job.classes)
    name = name or f"{Path(model).name}-{task}"
    earlier = {labeller.name: labeller.overrides for labeller in workspace.labellers.ranked()}
    tuned_on = f"{len(human.items)} images with human labels" if human else None
    labeller = describe(workspace, job, name, task, human, tuned_on, gold)
    labeller = labeller.model_copy(update={"overrides": earlier.get(name, {}) | overrides})
    workspace.labellers.put(labeller)
    return labeller


def describe(
    workspace: Workspace,
    job: Job,
    name: str,
    task: str,
    tuning: Comparison | None,
    tuned_on: str | None,
    gold: Comparison | None,
) -> Labeller:
    """A model's entry for the registry: its tuned threshold, its speed and its score on gold.

    Gold gives the score and nothing else. One threshold serves all classes, as with so few images
    one for each class would fit noise.
    """
    threshold = None
    if tuning:
        judged = tuning.by_class.values()
        threshold = scoring.best_threshold(
            np.concatenate([one.scores for one in judged]),
            np.concatenate([one.outcome[:, 0] for one in judged]),
            sum(one.objects for one in judged),
        )
    source = job.sources[0]
    timed = [
        item for item, _ in zip(workspace.items.images(), range(_IMAGES_TO_TIME), strict=False)
    ]
    pace = job.seconds_per_image(timed)
    return Labeller(
        name=name,
        task=task,
        classes=tuple(job.classes),
        model=source.model,
        revision=source.revision,
        trained_on=source.trained_on,
        seconds_a_picture=pace and round(pace, 3),
        # Down, since the threshold may be the very score of the last right box.
        tuned_threshold=threshold and math.floor(threshold * 1e4) / 1e4,
        tuned_on=tuned_on if threshold else None,
        gold_ap50={n: round(ap, 4) for n, ap in gold.ap50_by_class().items()} if gold else {},
        gold_pictures=len(gold.items) if gold else 0,
    )


def set_threshold(workspace: Workspace, name: str, threshold: Thresholds | None) -> Labeller:
    """Set a labeller's thresholds by hand. None goes back to the tuned one."""
    labeller = workspace.labellers.get(name)
    given = _by_class(threshold, list(labeller.classes), workspace.ontology())
    labeller = labeller.model_copy(
        update={"overrides": labeller.overrides | given if given else {}}
    )
    workspace.labellers.put(labeller)
    return labeller


def _by_class(
    threshold: Thresholds | None, classes: list[str], ontology: Ontology
) -> dict[str, float]:
    if threshold is None:
        return {}
    if isinstance(threshold, Mapping):
        own = Ontology(
            [ontology.find(name) or Ontology.from_names([name]).get(name) for name in classes]
        )
        values = {own.get(name).name: value for name, value in threshold.items()}
    else:
        values = dict.fromkeys(classes, threshold)
    if wrong := [value for value in values.values() if not 0 <= value <= 1]:
        raise LabelwrightError(f"A threshold must be from 0 to 1, not {wrong[0]}.")
    return values


def _judge(
    workspace: Workspace, job: Job, truth: Batch, most: int | None, progress: Progress
) -> Comparison | None:
    examined = truth.items.filter((truth.coverage == FULL).any(axis=1)).implode()
    table = workspace.items.table().filter(
        pl.col("item").is_in(examined), pl.col("path").is_not_null()
    )
    # Ids are hashes, so the lowest are a random sample.
    items = as_items(table.sort("item").slice(0, most))
    if not items:
        return None
    run = run_alone(job, items, len(items), "score", progress, {})
    same = translator(workspace.ontology(), truth.classes)
    return compare(run_batch(run, truth.classes, same, rejected=True), truth)
