"""`eval` for rows: score a run against the project's gold, or a file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from labelwright.classification.access import read_label_table
from labelwright.classification.labels import machine_labels, merged_classes
from labelwright.classification.report import overview, sources_on_gold
from labelwright.classification.scoring import RowScores, scorable, score
from labelwright.core.errors import LabelwrightError
from labelwright.core.requests import ClassMap
from labelwright.store.workspace import Workspace


@dataclass(frozen=True)
class RowsScored(RowScores):
    """The result of `eval` for rows: the run's scores, and each source's."""

    accuracy: float | None
    """Over all the gold rows: the estimate of `recall`."""
    run: int
    sources: list[dict[str, Any]]
    notes: list[str]


def evaluate_rows(
    workspace: Workspace, gold: Path | None, mapping: ClassMap | None, run_id: int | None
) -> RowsScored:
    """Score a run against the project's gold rows, or against the table `gold`."""
    run, notes = workspace.runs.get(run_id), list[str]()
    labels = machine_labels(workspace, run)
    if gold is not None:
        truths = read_label_table(workspace, gold, strict=True).select(id="item", truth="label")
        labels = labels.drop("truth").join(truths, "id", "left")
        if strangers := truths.height - labels["truth"].count():
            notes.append(f"Rows of {gold} that are not in the project: {strangers:,}.")
    rows = scorable(labels, notes)
    if rows.is_empty():
        raise LabelwrightError(
            " ".join(["No row has a gold label to score against.", *notes])
            + " Add some with `labelwright add FILE --as gold`, or give --gold FILE."
        )
    merged, names = merged_classes(rows, workspace.ontology().names, mapping)
    scores = score(merged, names)
    if gold is None and run == workspace.runs.latest():
        overview(workspace, run)
    return RowsScored(
        **vars(scores),
        accuracy=scores.recall.estimate,
        run=run.id,
        sources=sources_on_gold(workspace, run, rows),
        notes=notes,
    )
