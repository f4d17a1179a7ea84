"""`status`: what the project holds, what it has cost, and what to do next."""

from dataclasses import dataclass
from typing import Any

from labelwright.annotations.answers import disputed_items
from labelwright.annotations.review_status import (
    Cost,
    ReviewStatus,
    cost,
    review_status,
)
from labelwright.core.display import Displayable
from labelwright.core.files import as_text
from labelwright.core.labels import ACCEPTED
from labelwright.detection.export.counts import ExportCounts, export_counts
from labelwright.detection.labels.batches import not_understood
from labelwright.detection.labels.coverage import Coverage, DatasetStatus, without
from labelwright.detection.labels.current import CurrentLabels
from labelwright.detection.labels.selection import removal_notes
from labelwright.detection.labels.tasks import task_classes
from labelwright.detection.next_steps import BoxSteps
from labelwright.detection.tracks.review import track_counts
from labelwright.ingest.set_aside import set_aside
from labelwright.store import census
from labelwright.store.items import GONE
from labelwright.store.runs import Run
from labelwright.store.synthetic import SyntheticRecord
from labelwright.store.workspace import Workspace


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
    coverage = Coverage(workspace, latest)
    files, images, datasets = coverage.files, coverage.images, coverage.datasets
    gone = census.gone(workspace.connection, GONE).unique()
    counts = {
        "pictures": len(images),
        "duplicates": len(files) - len(images),
        "missing": len(without(gone, images)),
        "excluded": len(workspace.actions.excluded()),
    }
    review = review_status(workspace, len(disputed_items(workspace)), track_counts(workspace))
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
        set_aside=set_aside(workspace, check_files=True),
        unlabelled=len(coverage.unlabelled),
        labels=labels,
        datasets=datasets,
        synthetic=workspace.synthetic.all(),
        tasks=task_classes(workspace, ontology),
        labellers=coverage.labellers,
        runs=len(runs),
        latest_run=_run_summary(latest) if latest else None,
        quality=quality,
        review=review,
        cost=cost(workspace, machine_seconds, *_cost_counts(labels, latest)),
        machine_seconds=machine_seconds,
        cache_bytes=workspace.cache.rough_size(),
        next_step=BoxSteps(workspace, coverage=coverage).first().command,
        notes=removal_notes(latest),
        not_understood=not_understood(latest),
    )


def _cost_counts(labels: ExportCounts | None, latest: Run | None) -> tuple[int, int]:
    """The accepted labels that the project paid for, and the run's that reviewers could verify."""
    sealed = latest.manifest["labels"]["by_class"].values() if latest else []
    accepted, kept = (sum(row[key] for row in sealed) for key in (ACCEPTED, "kept"))
    return labels.accepted if labels else accepted, kept


def _run_summary(run: Run) -> dict[str, Any]:
    manifest = run.manifest
    return {
        **{key: manifest[key] for key in ("run", "sealed", "preset", "seconds", "thresholds")},
        **{key: manifest["coverage"][key] for key in ("classes", "answered", "failed")},
        "by_class": manifest["labels"]["by_class"],
    }
