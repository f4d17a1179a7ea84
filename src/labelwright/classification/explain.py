"""`explain` for rows: the votes on one row, and what decided its label."""

from dataclasses import dataclass, field
from typing import Any

from labelwright.classification.access import row_fields, row_image, row_votes
from labelwright.classification.contents import all_rows, row_key
from labelwright.classification.labels import HUMAN, REASONS, STUDENT, VOTES, CurrentLabels
from labelwright.classification.presence import classes_in
from labelwright.core.display import Displayable
from labelwright.core.errors import LabelwrightError
from labelwright.core.files import as_text
from labelwright.store.workspace import Workspace


@dataclass(frozen=True)
class RowExplanation(Displayable):
    """The votes on one row, and the label that it has now."""

    id: str
    fields: dict[str, str]
    picture: str | None
    run: int | None
    votes: list[dict[str, Any]]
    features: list[str]
    """The kinds by which the label model also weighed the votes on similar rows."""
    label: str | None
    state: str
    origin: str | None
    """`votes`, `student` or `human`."""
    by: str | None
    """The table that holds the human label, or `review`."""
    student: dict[str, Any] | None
    reason: str
    probabilities: dict[str, float]
    gold: bool
    """The gold label itself is not shown, so that no rule gets written to fit it."""
    classes: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Of a multi-label row: each class's `state`, `probability` and `origin`. The state is
    `present`, `absent`, `unsure`, `disputed` or `unknown`."""


def explain_row(workspace: Workspace, id: str, run_id: int | None) -> RowExplanation:
    """Explain the label of the row that has this id now."""
    if (item := row_key(workspace, id)) is None:
        raise LabelwrightError(f"There is no row {id!r}. Give an id from one of the tables.")
    fields, image = row_fields(workspace, item), row_image(workspace, item)
    run = workspace.runs.latest() if run_id is None else workspace.runs.get(run_id)
    labels = CurrentLabels(workspace, run, all_rows(workspace, only=item)).table
    row = labels.row(0, named=True)
    shares = {name: row[f"p_{name}"] for name in workspace.ontology().names}
    return RowExplanation(
        id=id,
        fields=fields,
        picture=as_text(image) if image else None,
        run=run.id if run else None,
        votes=row_votes(workspace, item, run),
        features=run.row_manifest.get("features", []) if run and row["origin"] == VOTES else [],
        label=row["label"],
        state=row["state"],
        origin=row["origin"],
        by=row["by"],
        student=run.row_manifest["student"] if run and row["origin"] == STUDENT else None,
        reason=REASONS[row["reason"]],
        probabilities={name: round(p, 4) for name, p in shares.items() if p is not None},
        gold=row["gold"],
        classes={name: _standing(row, name) for name in classes_in(labels)},
    )


def _standing(row: dict[str, Any], name: str) -> dict[str, Any]:
    share, has = row[f"p_{name}"], row[f"is_{name}"]
    state = "unknown" if share is None else {True: "present", False: "absent", None: "unsure"}[has]
    machine = None if share is None else STUDENT if row[f"guessed_{name}"] else VOTES
    return {
        "state": "disputed" if row[f"disputed_{name}"] else state,
        "probability": share and round(share, 4),
        "origin": machine if row[f"human_{name}"] is None else HUMAN,
    }
