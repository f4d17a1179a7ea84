"""`status`: what the project holds, what it has cost, and what to do next."""

import shlex
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from labelwright.core.files import as_text
from labelwright.core.labels import ACCEPTED, UNRESOLVED
from labelwright.core.ontology import Ontology
from labelwright.store.datasets import StoredDataset
from labelwright.store.runs import Run
from labelwright.store.synthetic import SyntheticRecord
from labelwright.store.workspace import Workspace
from labelwright.workflows.answers import settled_answers
from labelwright.workflows.batches import translator
from labelwright.workflows.review_status import Cost, ReviewStatus, cost, review_status, review_step
from labelwright.workflows.rows.contents import is_table_project
from labelwright.workflows.rows.status import RowsStatus
from labelwright.workflows.rows.status import status as rows_status
from labelwright.workflows.tasks import best_labeller, task_classes, task_of
from labelwright.workflows.track_sets import tracked_frames

UNKNOWN = "unknown"


@dataclass(frozen=True)
class DatasetStatus:
    name: str
    kind: str
    task: str
    pictures: int
    boxes: int
    classes: dict[str, str]
    """Who labelled each class on its pictures: `human`, `machine` or `unknown`."""


@dataclass(frozen=True)
class Status:
    project: str
    classes: list[str]
    ontology_version: int
    pictures: int
    duplicates: int
    missing: int
    unlabelled: int
    """Pictures that neither the latest run nor any dataset has."""
    datasets: list[DatasetStatus]
    synthetic: list[SyntheticRecord]
    tasks: dict[str, list[str]]
    labellers: dict[str, str | None]
    """For each class, the labeller that would fill its gaps."""
    runs: int
    latest_run: dict[str, Any] | None
    quality: str
    review: ReviewStatus
    cost: Cost
    machine_seconds: float
    cache_bytes: int
    next_step: str


@dataclass(frozen=True)
class TableStatus(RowsStatus):
    review: ReviewStatus
    cost: Cost


def status(workspace: Workspace) -> Status | TableStatus:
    return _of_rows(workspace) if is_table_project(workspace) else _of_pictures(workspace)


def _of_rows(workspace: Workspace) -> TableStatus:
    rows, review = rows_status(workspace), review_status(workspace)
    labels = rows.states[ACCEPTED] + rows.states[UNRESOLVED]
    return TableStatus(
        **vars(replace(rows, next_step=review_step(workspace, review) or rows.next_step)),
        review=review,
        cost=cost(workspace, rows.machine_seconds, rows.states[ACCEPTED], labels),
    )


def _of_pictures(workspace: Workspace) -> Status:
    ontology, runs, latest = workspace.ontology(), workspace.runs.all(), workspace.runs.latest()
    seen = {run.id: {*run.answered(), *tracked_frames(run)} for run in _filling(runs, latest)}
    members = {
        stored.id: set(workspace.datasets.members(stored)) for stored in workspace.datasets.all()
    }
    datasets = [
        _dataset_status(stored, ontology, members[stored.id], _filling(runs, latest), seen)
        for stored in workspace.datasets.all()
    ]
    answered = workspace.answers.items()
    labelled = set(answered).union(*members.values(), seen[latest.id] if latest else ())
    counts = workspace.items.counts()
    unlabelled = sum(item not in labelled for item in workspace.items.picture_ids())
    best = {name: best_labeller(workspace, ontology, name) for name in ontology.names}
    labellers = {name: labeller.name if labeller else None for name, labeller in best.items()}
    tasks, synthetic = task_classes(workspace, ontology), workspace.synthetic.all()
    review = review_status(workspace)
    machine_seconds = round(sum(run.manifest["seconds"] for run in runs), 1)
    quality = "not measured: no gold labels (see `labelwright pick --strategy audit`)"
    if review.gold:
        quality = "`labelwright audit` estimates it from the blind sample"
    elif any(dataset.kind == "gold" for dataset in datasets):
        quality = "`labelwright eval` scores it on gold"
    return Status(
        project=as_text(workspace.root),
        classes=ontology.names,
        ontology_version=ontology.version if ontology.classes else 0,
        **counts,
        unlabelled=unlabelled,
        datasets=datasets,
        synthetic=synthetic,
        tasks=tasks,
        labellers=labellers,
        runs=len(runs),
        latest_run=_run_summary(latest) if latest else None,
        quality=quality,
        review=review,
        cost=cost(workspace, machine_seconds, *_label_counts(workspace, latest)),
        machine_seconds=machine_seconds,
        cache_bytes=workspace.cache.size(),
        next_step=review_step(workspace, review)
        or ("labelwright train" if synthetic and not workspace.labellers.ranked() else None)
        or _next_step(ontology, counts["pictures"], unlabelled, latest, datasets, labellers, tasks),
    )


def _label_counts(workspace: Workspace, latest: Run | None) -> tuple[int, int]:
    """Accepted labels, the run's and reviewers'; and the run's in the default export."""
    settled, gold = settled_answers(workspace), set(workspace.answers.items(only_gold=True))
    opinions = [one.opinion for item, one in settled.items() if item not in gold]
    by_people = sum(not mark.ignore for opinion in opinions for mark in opinion.boxes)
    if latest is None:
        return by_people, 0
    # On an answered picture only people's boxes count, so that no object counts twice.
    stands = (pl.col("state") == ACCEPTED) & ~pl.col("item").is_in(list(settled))
    accepted, kept = latest.scan("labels").select(stands.sum(), pl.sum("keep")).collect().row(0)
    return by_people + accepted, kept


def _filling(runs: list[Run], latest: Run | None) -> list[Run]:
    """The runs whose labels stand: the last of `label`, and each labeller's last."""
    fills = {run.manifest["labeller"]: run for run in runs if run.manifest["purpose"] == "fill"}
    return [*fills.values(), *([latest] if latest else [])]


def _dataset_status(
    stored: StoredDataset,
    ontology: Ontology,
    members: set[str],
    runs: list[Run],
    seen: dict[int, set[str]],
) -> DatasetStatus:
    record, translate = stored.record, translator(ontology, ontology.names)
    classes = dict.fromkeys(ontology.names, UNKNOWN)
    for run in runs:
        if members <= seen[run.id]:
            covered = (c for own in run.manifest["coverage"]["classes"] for c in translate(own))
            classes |= dict.fromkeys(covered, "machine")
    author = "machine" if record.kind == "machine" else "human"
    classes |= dict.fromkeys((c for own in record.covers for c in translate(own)), author)
    return DatasetStatus(
        record.name, record.kind, record.task, record.pictures, record.boxes, classes
    )


def _run_summary(run: Run) -> dict[str, Any]:
    manifest = run.manifest
    return {
        **{key: manifest[key] for key in ("run", "sealed", "preset", "seconds", "thresholds")},
        **{key: manifest["coverage"][key] for key in ("classes", "answered", "failed")},
        "by_class": manifest["labels"]["by_class"],
    }


def _next_step(
    ontology: Ontology,
    pictures: int,
    unlabelled: int,
    latest: Run | None,
    datasets: list[DatasetStatus],
    labellers: dict[str, str | None],
    tasks: dict[str, list[str]],
) -> str:
    if not pictures and not datasets:
        return "labelwright label PHOTOS" + ("" if ontology.classes else " --classes a,b")
    if not ontology.classes:
        return "labelwright label --classes a,b"
    if unlabelled or (
        latest and latest.manifest["ontology"]["version"] != ontology.version and not datasets
    ):
        return "labelwright label"
    for dataset in datasets:
        for name, author in dataset.classes.items():
            if author == UNKNOWN and dataset.kind != "gold" and not labellers[name]:
                task = task_of(name, tasks)
                return (
                    f"labelwright train --tasks {shlex.quote(task)}"
                    if task in tasks
                    else "labelwright label"
                )
    return "labelwright export OUT"
