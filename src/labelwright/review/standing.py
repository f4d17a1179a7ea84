"""Where a project stands, in the same terms for boxes and rows, and what to do next."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from labelwright.annotations.next_steps import Page
from labelwright.classification.labels import CurrentLabels, class_labels
from labelwright.classification.status import RowsStatus
from labelwright.core.files import as_text
from labelwright.review.scores import MeasuredQuality, quality_of_boxes, quality_of_rows
from labelwright.store.workspace import Workspace
from labelwright.verbs.kinds import kind_of

if TYPE_CHECKING:
    from labelwright.detection.status import Status


class ClassCount(BaseModel):
    """A class's labels in a default export."""

    name: str
    human: int
    machine: int


class AddedData(BaseModel):
    """A watched folder, a dataset or a table."""

    name: str
    kind: str
    items: int | None = None
    labels: int | None = None


class Standing(BaseModel, json_schema_serialization_defaults_required=True):
    """The counts that the home page shows, and the one next step."""

    items: int = 0
    unlabelled: int = 0
    excluded: int = 0
    missing: int = 0
    by_class: list[ClassCount] | None = []
    """None where counting would be slow."""
    data: list[AddedData] = []
    run: int | None = None
    answered: int = 0
    waiting: int = 0
    waiting_blind: int = 0
    disputed: int = 0
    has_gold: bool = False
    reviewers: list[str] = []
    quality: MeasuredQuality | None = None
    not_understood: list[str] = []
    """The classes that no model shows a sign of knowing."""
    next_step: Page = "add"
    notes: list[str] = []


def standing(workspace: Workspace) -> Standing:
    """Where a project stands."""
    kind = kind_of(workspace)
    status = kind.status()
    found = (
        _of_rows(workspace, status)
        if isinstance(status, RowsStatus)
        else _of_boxes(workspace, status)
    )
    review, run = status.review, workspace.runs.latest()
    found.excluded, found.notes, found.run = status.excluded, status.notes, run.id if run else None
    found.answered, found.waiting, found.disputed = review.answered, review.waiting, review.disputed
    found.waiting_blind = len(workspace.queues.blind_items())
    found.has_gold = bool(review.gold) or any(one.kind == "gold" for one in found.data)
    found.reviewers = [reviewer.name for reviewer in review.reviewers]
    found.next_step = next(step.page for step in kind.next_steps() if step.page)
    return found


def _of_boxes(workspace: Workspace, status: "Status") -> Standing:
    counts = status.labels.by_class if status.labels else {}
    by_class = [
        ClassCount(name=name, **counts.get(name, {"human": 0, "machine": 0}))
        for name in status.classes
    ]
    folders = [AddedData(name=as_text(path), kind="images") for path in workspace.items.watched()]
    datasets = [
        AddedData(name=one.name, kind=one.kind, items=one.pictures, labels=one.boxes)
        for one in status.datasets
    ]
    run = workspace.runs.latest()
    manifest: Mapping[str, Any] = run.manifest if run else {}
    is_slow = status.labels is None and bool(status.runs or datasets)
    return Standing(
        items=status.pictures,
        unlabelled=status.unlabelled,
        missing=status.missing,
        by_class=None if is_slow else by_class,
        data=[*folders, *datasets],
        quality=quality_of_boxes(manifest),
        not_understood=status.not_understood,
    )


def _of_rows(workspace: Workspace, status: RowsStatus) -> Standing:
    groups = class_labels(CurrentLabels(workspace).exported).group_by("label", "by_people").len()
    counts = {(name, by_human): count for name, by_human, count in groups.rows()}
    return Standing(
        items=status.rows,
        quality=quality_of_rows(status.scores) if status.scores and status.latest_run else None,
        unlabelled=status.states["unlabelled"] + status.states["failed"],
        by_class=[
            ClassCount(
                name=name, human=counts.get((name, True), 0), machine=counts.get((name, False), 0)
            )
            for name in status.classes
        ],
        data=[
            AddedData(name=one["name"], kind=one["kind"], items=one["rows"], labels=one["labels"])
            for one in status.tables
        ],
    )
