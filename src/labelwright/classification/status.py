"""`status` for rows: what the project holds, what it has cost, and the next step."""

from dataclasses import asdict, dataclass
from typing import Any

from labelwright.annotations.review_status import (
    Cost,
    ReviewStatus,
    TrackCounts,
    cost,
    review_status,
)
from labelwright.classification.contents import tables
from labelwright.classification.human_labels import open_disputes
from labelwright.classification.labels import (
    HUMAN,
    CurrentLabels,
    has_present_classes,
    state_counts,
)
from labelwright.classification.next_steps import RowSteps
from labelwright.classification.scoring import RowScores, scorable, score
from labelwright.classification.set_aside import set_aside
from labelwright.core.display import Displayable
from labelwright.core.files import as_text
from labelwright.core.labels import ACCEPTED, UNRESOLVED
from labelwright.store.replies import Replies
from labelwright.store.workspace import Workspace


@dataclass(frozen=True)
class RowsStatus(Displayable):
    """What a project of rows holds, what it has cost, and the next step."""

    project: str
    classes: list[str]
    rows: int
    gold: int
    excluded: int
    human: int
    states: dict[str, int]
    """Of the rows that are neither gold nor excluded."""
    tables: list[dict[str, Any]]
    runs: int
    latest_run: int | None
    student: dict[str, Any] | None
    scores: RowScores | None
    machine_seconds: float
    spending: dict[str, dict[str, float]]
    """Each language model's requests and cost, over all runs."""
    cache_bytes: int
    next_step: str
    set_aside: list[str]
    """The last ids of the rows that people labelled, and that have since changed or gone."""
    notes: list[str]
    review: ReviewStatus
    cost: Cost


def status(workspace: Workspace) -> RowsStatus:
    """The status of a project of rows."""
    names, stored, runs = workspace.ontology().names, tables(workspace).all(), workspace.runs.all()
    current = CurrentLabels(workspace)
    run, machine, labels = current.run, current.machine, current.exported
    usable = run if run and has_present_classes(workspace, run) else None
    gold, states = scorable(machine, []), state_counts(labels)
    human = int(((labels["origin"] == HUMAN) | labels["human"].is_not_null()).sum())
    aside = set_aside(workspace)
    review = review_status(workspace, len(open_disputes(workspace)), TrackCounts(0, 0, 0))
    seconds = round(sum(each.row_manifest["seconds"] for each in runs), 2)
    return RowsStatus(
        project=as_text(workspace.root),
        classes=names,
        rows=machine.height,
        gold=int(machine["gold"].sum()),
        excluded=int(machine["excluded"].sum()),
        human=human,
        states=states,
        tables=[t.record.model_dump(include={"name", "kind", "rows", "labels"}) for t in stored],
        runs=len(runs),
        latest_run=run.id if run else None,
        student=usable.row_manifest["student"] if usable else None,
        scores=score(gold, names) if gold.height else None,
        machine_seconds=seconds,
        spending={
            name: asdict(spent)
            for name, spent in Replies(workspace.connection).spending().items()
            if spent.requests
        },
        cache_bytes=workspace.cache.size(),
        next_step=RowSteps(workspace).first().command,
        set_aside=aside.names,
        notes=[*current.notes, *aside.notes],
        review=review,
        cost=cost(workspace, seconds, states[ACCEPTED], states[ACCEPTED] + states[UNRESOLVED]),
    )
