"""Find the images and classes that nobody examined, and have each task's labeller fill them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import polars as pl

from labelwright.core.arrays import any_along
from labelwright.core.batch import FULL, Batch
from labelwright.core.errors import LabelwrightError, listed
from labelwright.core.items import Item
from labelwright.core.ontology import Ontology
from labelwright.core.parts import reading_order
from labelwright.core.policy import Policy
from labelwright.core.progress import Progress
from labelwright.detection.export.not_understood import left_out_classes
from labelwright.detection.labels.batches import run_batch, translator
from labelwright.detection.labels.blind_spots import blindness
from labelwright.detection.labels.selection import Selection
from labelwright.detection.labels.tasks import best_labellers, task_classes, task_of
from labelwright.store.items import as_items
from labelwright.store.labellers import Labeller
from labelwright.store.workspace import Workspace

if TYPE_CHECKING:
    from labelwright.detection.steps.job import Job


@dataclass(frozen=True)
class FillJob:
    """A summary of the gaps that one labeller fills."""

    labeller: str
    task: str
    classes: list[str]
    pictures: int
    cached: int
    expected_seconds: float | None
    """None where the labeller was registered with no image to time it on."""
    computed: int = 0
    run: int | None = None


@dataclass(frozen=True)
class Fill:
    """One labeller's job, with the images whose gaps it fills."""

    job: Job
    items: list[Item]
    summary: FillJob


def labeller_job(
    workspace: Workspace, ontology: Ontology, model: str, classes: list[str], policy: Policy
) -> Job:
    """The job of running a labeller: a detector alone, with the same cache as `label`."""
    # Imported here, since most exports have no gaps and `status` never fills any.
    from labelwright.detection.pipelines import photo_job
    from labelwright.detection.steps.presets import ModelConfig
    from labelwright.pipeline.placement import Placement

    placement, wanted = Placement.of(workspace.file.settings), list(map(ontology.get, classes))
    return photo_job(workspace, ModelConfig(model), placement, ontology, wanted, policy)


def plan_fills(workspace: Workspace, selection: Selection, merged: Batch) -> list[Fill]:
    """The jobs that fill the gaps, one a labeller. What would stop a job is refused here."""
    gaps, ontology = merged.coverage < FULL, selection.ontology
    if not gaps.any():
        return []
    tasks = task_classes(workspace, ontology)
    columns: dict[str, list[int]] = {}
    unserved: dict[str, list[int]] = {}
    best = best_labellers(workspace, ontology)
    left_out = left_out_classes(selection, selection.batches, merged, fillable=best)
    for column, name in enumerate(selection.classes):
        if name not in left_out and gaps[:, column].any():
            if labeller := best.get(name):
                columns.setdefault(labeller.name, []).append(column)
            else:
                unserved.setdefault(task_of(name, tasks), []).append(column)
    lacking = [selection.classes[column] for own in unserved.values() for column in own]
    if blind := [name for name in lacking if name in selection.blind]:
        raise LabelwrightError(
            f"{blindness(blind)}, so on the other images they would pass for background. Run "
            "`labelwright label` or `train` to learn from people's boxes, keep the gaps unknown "
            "with --gaps partial, or leave the classes out with --classes."
        )
    if unserved:
        described = (
            f"{task} ({listed((selection.classes[c] for c in own), 4)} unknown on "
            f"{gaps[:, own].any(axis=1).sum()} images)"
            for task, own in unserved.items()
        )
        raise LabelwrightError(
            f"These tasks have gaps and no labeller: {listed(described, 4)}. Fill them with "
            "`labelwright label`, give each a labeller with `train --tasks TASK` or `labellers add "
            "MODEL --task TASK`, keep them unknown with --gaps partial, or leave them out with "
            "--classes."
        )
    fills = []
    for name, own in columns.items():
        wanted = selection.items.filter(any_along(gaps[:, own], 1))
        if lost := wanted.filter(pl.col("path").is_null())["name"].to_list():
            raise LabelwrightError(
                f"Filling gaps needs images, and {len(lost)} were never found or have gone, "
                f"such as {lost[0]}. Add their folder, or use --gaps partial."
            )
        classes = [selection.classes[column] for column in own]
        fills.append(_fill(workspace, ontology, workspace.labellers.get(name), classes, wanted))
    return fills


def run_fill(fill: Fill, selection: Selection, progress: Progress) -> tuple[Batch, FillJob]:
    """Run a labeller on its gaps, and return its labels with the finished summary."""
    from labelwright.detection.steps.inference import run_alone

    summary = fill.summary

    def step(_: str, done: int, total: int) -> None:
        progress(f"Filling {listed(summary.classes, 3)}", done, total)

    run = run_alone(
        fill.job, fill.items, len(fill.items), "fill", step, {"labeller": summary.labeller}
    )
    wanted = translator(selection.ontology, summary.classes)
    batch = run_batch(run, selection.classes, wanted)
    lineage = {"labeller": summary.labeller, **batch.lineage}
    coverage = run.manifest["coverage"]
    done = replace(summary, run=run.id, cached=coverage["cached"], computed=coverage["computed"])
    return replace(batch, name=f"labeller {summary.labeller}", lineage=lineage), done


def _fill(
    workspace: Workspace,
    ontology: Ontology,
    labeller: Labeller,
    classes: list[str],
    wanted: pl.DataFrame,
) -> Fill:
    # It looks for all its classes, so that a box's class doesn't depend on which have gaps.
    known = {own: entry.name for own in labeller.classes if (entry := ontology.find(own))}
    thresholds = {known[own]: value for own, value in labeller.thresholds.items() if own in known}
    every_class = list(dict.fromkeys(known.values()))
    job = labeller_job(
        workspace, ontology, labeller.model, every_class, Policy(threshold=thresholds)
    )
    if job.sources[0].revision != labeller.revision:
        raise LabelwrightError(
            f"The weights of labeller {labeller.name} ({labeller.model}) have changed since its "
            "threshold was tuned. Register it again with `labelwright labellers add`."
        )
    items = as_items(wanted[reading_order(wanted["path"].to_list())])
    cached, pace = job.count_cached(items), labeller.seconds_a_picture
    seconds = None if pace is None else round(pace * (len(items) - cached), 1)
    return Fill(
        job, items, FillJob(labeller.name, labeller.task, classes, len(items), cached, seconds)
    )
