"""Predictions on the labelled images, each by models that never trained on it."""

from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING

import polars as pl

from labelwright.annotations.classes import review_classes
from labelwright.core.errors import LabelwrightError
from labelwright.core.policy import Policy
from labelwright.core.progress import Progress
from labelwright.detection.imports.plan import ImportedDetections, find_imports
from labelwright.detection.labels.truth import human_truth
from labelwright.detection.steps.supervision import Supervision, gather
from labelwright.store.current_run import current_run
from labelwright.store.items import as_items
from labelwright.store.runs import Run
from labelwright.store.workspace import Workspace
from labelwright.training.settings import StudentConfig

if TYPE_CHECKING:
    from labelwright.detection.steps.decide import BoxStep
    from labelwright.detection.steps.job import Job

_MOST_FOR_A_SUMMARY = 1_000
_PRESET = "suspects"
_STUDENT = StudentConfig.model_fields["model_type"].default


def held_out_run(
    workspace: Workspace, progress: Progress, notes: list[str], most: int | None = None
) -> Run | None:
    """A run to check people's labels against, or None if there is nothing to check.

    It is the latest run, if that has learned from the labels as they are. Otherwise the models
    learn as in `label`, with its caches, and examine at `most` so many images. No label changes.
    """
    if not (workspace.datasets.all("human") or workspace.answers.version()):
        return None
    classes = review_classes(workspace)
    labelled = human_truth(workspace, classes, progress).examined
    if labelled.is_empty():
        return None
    run: Run | None = current_run(workspace)
    # A project that labels with rules, imports or tracks may have no model that knows its classes.
    if not run or (run.has_role("detector") and not run.has_role("reader")):
        run = _up_to_date(workspace, run, classes, labelled, most, progress)
    if run and (lacking := (~labelled.is_in(run.answered().implode())).sum()):
        is_cut = most is not None and len(labelled) > most
        remedy = " `labelwright pick --strategy suspects` examines them all." * is_cut
        notes.append(
            f"Labelled images not checked, as no model examined them: {lacking:,}.{remedy}"
        )
    return run


def run_for_a_summary(
    workspace: Workspace, progress: Progress, notes: list[str], *, learn: bool = True
) -> Run | None:
    """A `held_out_run` of bounded size, for a verb that has other results if the models fail.

    Without `learn` no model is run, and the newest predictions serve however old they are.
    """
    if not learn:
        newest = _stored(workspace, current_run(workspace))
        if run := next((one for one in newest if _is_out_of_fold(one)), None):
            return run
        notes.append("Suspect labels were not sought. Run `labelwright label`, and check again.")
        return None
    try:
        return held_out_run(workspace, progress, notes, _MOST_FOR_A_SUMMARY)
    except LabelwrightError as error:
        notes.append(f"Suspect labels were not sought. {error}")
        return None


def _stored(workspace: Workspace, latest: Run | None) -> list[Run]:
    """The last run made for suspects, if it is newer than the `latest` of `label`, then that."""
    own = [run for run in workspace.runs.all("score") if run.manifest.get("preset") == _PRESET]
    own = [run for run in own[-1:] if not latest or run.id > latest.id]
    return [*own, *([latest] if latest else [])]


def _is_out_of_fold(run: Run) -> bool:
    """A student has trained on people's labels. As a specialist, it abstains on those in use."""
    students = [one.role for one in run.sources if one.family == _STUDENT]
    uses_all = (run.manifest.get("learned") or {}).get("unused") == 0
    return "detector" not in students and ("specialist" not in students or uses_all)


def _up_to_date(
    workspace: Workspace,
    latest: Run | None,
    classes: list[str],
    labelled: pl.Series,
    most: int | None,
    progress: Progress,
) -> Run | None:
    ontology, policy = workspace.ontology(), workspace.file.settings.policy
    # No score depends on a threshold.
    policy = policy.model_copy(update={"threshold": None})
    imports, people = find_imports(workspace, ontology), Supervision()
    images = workspace.items.table(labelled).drop_nulls(["path", "width"])
    if imports:
        is_imported = pl.col("item").is_in(imports.in_full(classes).implode())
        images = images.filter(~is_imported & (latest is not None))
    if images.height:
        people = gather(workspace, ontology, classes, policy, progress)
        trains = pl.col("item").is_in([one.item.id for one in people.training])
        images = images.sort(~trains, "item").slice(0, most)
    for run in _stored(workspace, latest):
        if _is_current(workspace, run, classes, images["item"], people, imports):
            return run
    if not (images.height or imports):
        return latest

    # Most commands that load this module need no model.
    from labelwright.detection.imports.step import ImportDetections
    from labelwright.detection.steps.decide import run_box_steps
    from labelwright.detection.steps.inference import Inference

    steps: list[BoxStep] = []
    if images.height:
        job = _job(workspace, classes, policy)
        if job.classes != classes:
            people = gather(workspace, ontology, job.classes, policy, progress)
        people = job.within_limit(people)
        # A student abstains only on the images that this run trains or is tested on.
        if len(people.training) + len(people.test) < len(labelled):
            others = (s for s in job.spec.steps if s.needs is None or s.info.family != _STUDENT)
            job = replace(job, spec=replace(job.spec, steps=tuple(others)))
        steps.append(Inference(job, as_items(images.sort("item")), images.height, people))
    steps += [ImportDetections(imports)] if imports else []
    return run_box_steps(workspace, ontology, policy, steps, "score", progress, {"preset": _PRESET})


def _job(workspace: Workspace, classes: list[str], policy: Policy) -> "Job":
    """The job of `label`. The preset's detector stands in for one that `train` made here."""
    from labelwright.detection.pipelines import document_job, photo_job
    from labelwright.detection.steps.presets import PRESETS, choose

    settings, ontology = workspace.file.settings, workspace.ontology()
    registered = {labeller.name: labeller.model for labeller in workspace.labellers.ranked()}
    preset, models, placement = choose(settings, registered)
    if (workspace.root / models.detector).is_relative_to(workspace.data) and not settings.regions:
        models = replace(models, detector=PRESETS[preset].detector)
    make_job = document_job if settings.regions else photo_job
    return make_job(
        workspace, models, placement, ontology, list(map(ontology.get, classes)), policy
    )


def _is_current(
    workspace: Workspace,
    run: Run,
    classes: list[str],
    items: pl.Series,
    people: Supervision,
    imports: ImportedDetections,
) -> bool:
    """Whether a run examined these items out of fold, having learned from the present labels."""
    manifest, learned = run.manifest, run.manifest.get("learned") or {}
    learned_from = sum(learned.get(key, 0) for key in ("pictures", "held_out", "unused"))
    changes = [datetime.fromisoformat(one.record.added) for one in workspace.datasets.all()]
    is_learning = workspace.file.settings.policy.learn and people.training
    if is_learning:
        changes += filter(None, [workspace.answers.newest_to_learn_from()])
    examined = run.scan("looks").select("item").unique().collect()["item"]
    sealed = datetime.fromisoformat(manifest["sealed"])
    return (
        set(classes) <= set(manifest["coverage"]["asked"])
        and _is_out_of_fold(run)
        and (not is_learning or learned_from == people.counts["labelled"])
        and all(time.replace(microsecond=0) <= sealed for time in changes)
        and bool(imports) == run.has_role("dataset")
        and items.is_in(examined.implode()).all()
    )
