"""`status`: what the project holds, what it has cost, and what to do next."""

import shlex
from dataclasses import dataclass
from itertools import compress
from typing import Any

import polars as pl

from labelwright.annotations.answers import disputed_items
from labelwright.annotations.review_status import (
    Cost,
    ReviewStatus,
    cost,
    review_status,
    review_step,
)
from labelwright.core.display import Displayable
from labelwright.core.evidence import ANSWERED, FAILED
from labelwright.core.files import as_text
from labelwright.core.labels import ACCEPTED
from labelwright.core.ontology import Ontology
from labelwright.detection.export.counts import ExportCounts, export_counts
from labelwright.detection.imports.plan import raw_detections
from labelwright.detection.labels.batches import not_understood, translator
from labelwright.detection.labels.current import CurrentLabels
from labelwright.detection.labels.raw_imports import is_outdated, resolved_in
from labelwright.detection.labels.selection import removal_notes
from labelwright.detection.labels.tasks import best_labellers, task_classes, task_of
from labelwright.detection.tracks.review import track_counts
from labelwright.ingest.set_aside import set_aside
from labelwright.store import census
from labelwright.store.current_run import CurrentRun
from labelwright.store.datasets import StoredDataset
from labelwright.store.items import GONE
from labelwright.store.runs import ADDED, Run
from labelwright.store.synthetic import SyntheticRecord
from labelwright.store.workspace import Workspace

UNKNOWN = "unknown"


@dataclass(frozen=True)
class DatasetStatus:
    """One added dataset, and who has labelled each class on its images."""

    name: str
    kind: str
    task: str
    pictures: int
    boxes: int
    classes: dict[str, str]
    """Who labelled each class on its images: `human`, `machine` or `unknown`."""


@dataclass(frozen=True)
class Status(Displayable):
    """What a project of boxes holds, what it has cost, and the next step."""

    project: str
    classes: list[str]
    ontology_version: int
    pictures: int
    duplicates: int
    missing: int
    excluded: int
    """Images that a person took out of the dataset. They are among `pictures`."""
    set_aside: list[str]
    """The changed images whose answers or imported labels are kept, and not used."""
    unlabelled: int
    """Images that neither the latest run nor any dataset has."""
    labels: ExportCounts | None
    """What a default export would write. None without labels, or if counting would be slow."""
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
    """Estimated, where the cache has many thousands of entries."""
    next_step: str
    notes: list[str]
    not_understood: list[str]
    """The classes that no model shows a sign of knowing. They are unknown where nobody looked."""


def status(workspace: Workspace) -> Status:
    """What a project of boxes holds, what it has cost, and the next step."""
    current = CurrentLabels(workspace)
    ontology, runs, latest = workspace.ontology(), workspace.runs.all(), current.run
    labels = export_counts(current, quick=True)
    stored = workspace.datasets.all()
    datasets = [_dataset_status(workspace, one, ontology, _filling(runs, latest)) for one in stored]
    files = census.images(workspace.connection)
    images = files.unique()
    gone = census.gone(workspace.connection, GONE).unique()
    counts = {
        "pictures": len(images),
        "duplicates": len(files) - len(images),
        "missing": len(_without(gone, images)),
        "excluded": len(excluded := workspace.actions.excluded()),
    }
    unlabelled = _unlabelled(workspace, _without(images, excluded), latest)
    untried = _count_untried(unlabelled, latest)
    best = best_labellers(workspace, ontology)
    labellers = {name: best[name].name if name in best else None for name in ontology.names}
    tasks, synthetic = task_classes(workspace, ontology), workspace.synthetic.all()
    review = review_status(workspace, len(disputed_items(workspace)), track_counts(workspace))
    machine_seconds = round(sum(run.manifest["seconds"] for run in runs), 1)
    quality = "not measured: no gold labels (see `labelwright pick --strategy audit`)"
    if review.gold:
        quality = "`labelwright audit` estimates it from the blind sample"
    elif any(dataset.kind == "gold" for dataset in datasets):
        quality = "`labelwright eval` scores it on gold"
    unknown = not_understood(latest)
    untaught = [name for name in unknown if name in labellers and not labellers[name]]
    return Status(
        project=as_text(workspace.root),
        classes=ontology.names,
        ontology_version=ontology.version if ontology.classes else 0,
        **counts,
        set_aside=set_aside(workspace, check_files=True),
        unlabelled=len(unlabelled),
        labels=labels,
        datasets=datasets,
        synthetic=synthetic,
        tasks=tasks,
        labellers=labellers,
        runs=len(runs),
        latest_run=_run_summary(latest) if latest else None,
        quality=quality,
        review=review,
        cost=cost(workspace, machine_seconds, *_cost_counts(labels, latest)),
        machine_seconds=machine_seconds,
        cache_bytes=workspace.cache.rough_size(),
        next_step=review_step(workspace, review)
        or ("labelwright train" if synthetic and not workspace.labellers.ranked() else None)
        or ("labelwright label" if _awaits_resolving(workspace, latest) else None)
        or (_teaching_step(workspace, latest) if latest and untaught and not untried else None)
        or _next_step(ontology, counts["pictures"], untried, latest, datasets, labellers, tasks),
        notes=removal_notes(latest),
        not_understood=unknown,
    )


def _teaching_step(workspace: Workspace, latest: Run) -> str:
    """The next step for a class that no model understands: box it, then learn from the boxes."""
    learned = latest.manifest.get("learned") or {}
    seen = sum(learned.get(key, 0) for key in ("pictures", "held_out", "unused"))
    answered = len(workspace.answers.items()) - len(workspace.answers.items(only_gold=True))
    return "labelwright label" if answered > seen else "labelwright review"


def _cost_counts(labels: ExportCounts | None, latest: Run | None) -> tuple[int, int]:
    """The accepted labels that the project paid for, and the run's that reviewers could verify."""
    sealed = latest.manifest["labels"]["by_class"].values() if latest else []
    accepted, kept = (sum(row[key] for row in sealed) for key in (ACCEPTED, "kept"))
    return labels.accepted if labels else accepted, kept


def _without(items: pl.Series, others: pl.Series) -> pl.Series:
    return items.filter(~items.is_in(others.implode())) if len(items) else items


def _looks(run: Run) -> pl.LazyFrame:
    """Those that count as labelling an image."""
    source = pl.col("source")
    labels = source.is_in(["detector", "tracker"]) | source.str.starts_with(ADDED)
    return run.scan("looks").filter(labels, status=ANSWERED)


def _unlabelled(workspace: Workspace, images: pl.Series, latest: Run | None) -> pl.Series:
    if latest and len(images):
        images = _without(images, _looks(latest).select("item").collect()["item"])
    for stored in workspace.datasets.all():
        if len(images):
            images = _without(images, workspace.datasets.members(stored))
    return _without(images, workspace.answers.items())


def _count_untried(unlabelled: pl.Series, latest: Run | None) -> int:
    """Images that have just failed would only fail again."""
    if latest is None or unlabelled.is_empty():
        return len(unlabelled)
    failed = latest.scan("looks").filter(status=FAILED).select("item").collect()["item"]
    return len(_without(unlabelled, failed))


def _awaits_resolving(workspace: Workspace, latest: CurrentRun | None) -> bool:
    raw = raw_detections(workspace)
    if latest is None or latest.removed:
        return bool(raw or (latest and latest.withdrawn != latest.removed))
    resolved = resolved_in(latest, raw)
    newer = (one for one in raw if one.record.added >= latest.manifest["sealed"])
    return any(one not in resolved for one in newer) or any(
        is_outdated(workspace, latest, one) for one in resolved
    )


def _filling(runs: list[Run], latest: Run | None) -> list[Run]:
    """The runs whose labels stand: the last of `label`, and each labeller's last."""
    fills = {run.manifest["labeller"]: run for run in runs if run.manifest["purpose"] == "fill"}
    return [*fills.values(), *([latest] if latest else [])]


def _dataset_status(
    workspace: Workspace, stored: StoredDataset, ontology: Ontology, runs: list[Run]
) -> DatasetStatus:
    record, translate = stored.record, translator(ontology, ontology.names)
    classes = dict.fromkeys(ontology.names, UNKNOWN)
    author = "machine" if record.kind == "machine" else "human"
    classes |= dict.fromkeys((c for own in record.covers for c in translate(own)), author)
    for run in runs:
        unknown = not_understood(run)
        looked_for = [own for own in run.manifest["coverage"]["classes"] if own not in unknown]
        gaps = [own for own in looked_for if any(classes[c] == UNKNOWN for c in translate(own))]
        for own in _examined_on_all(run, workspace.datasets.members(stored), gaps) if gaps else ():
            classes |= dict.fromkeys(translate(own), "machine")
    return DatasetStatus(
        record.name, record.kind, record.task, record.pictures, record.boxes, classes
    )


def _examined_on_all(run: Run, members: pl.Series, classes: list[str]) -> list[str]:
    looks = _looks(run).filter(pl.col("item").is_in(members.implode()))
    counts = (pl.col("item").filter(pl.col("classes").list.contains(c)).n_unique() for c in classes)
    seen = looks.select(count.alias(str(n)) for n, count in enumerate(counts)).collect().row(0)
    return list(compress(classes, (count == members.n_unique() for count in seen)))


def _run_summary(run: Run) -> dict[str, Any]:
    manifest = run.manifest
    return {
        **{key: manifest[key] for key in ("run", "sealed", "preset", "seconds", "thresholds")},
        **{key: manifest["coverage"][key] for key in ("classes", "answered", "failed")},
        "by_class": manifest["labels"]["by_class"],
    }


def _next_step(
    ontology: Ontology,
    images: int,
    untried: int,
    latest: Run | None,
    datasets: list[DatasetStatus],
    labellers: dict[str, str | None],
    tasks: dict[str, list[str]],
) -> str:
    if not images and not datasets:
        return "labelwright label PHOTOS" + ("" if ontology.classes else " --classes a,b")
    if not ontology.classes:
        return "labelwright label --classes a,b"
    if untried or (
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
