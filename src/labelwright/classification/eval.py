"""`eval` for rows: score a run against the project's gold, or a file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from labelwright.classification.access import read_label_table
from labelwright.classification.labels import machine_labels, merged_classes
from labelwright.classification.presence import classes_in, joined, verdicts
from labelwright.classification.report import overview, sources_on_gold
from labelwright.classification.scoring import RowScores, scorable, score
from labelwright.core.display import Displayable
from labelwright.core.errors import LabelwrightError
from labelwright.core.requests import ClassMap
from labelwright.store.workspace import Workspace


@dataclass(frozen=True)
class RowsScored(RowScores, Displayable):
    """The result of `eval` for rows: the run's scores, and each source's."""

    accuracy: float | None
    """Over all the gold rows: the estimate of `recall`. None for multi-label rows."""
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
        given, names = read_label_table(workspace, gold, strict=True), classes_in(labels)
        truths = _by_class(given, names) if names else given.select(id="item", truth="label")
        labels = labels.drop(truths.drop("id").columns).join(truths, "id", "left")
        unmatched = given.filter(pl.col("item").is_null())
        if (
            strangers := max(unmatched["label"].unique_counts(), default=0)
            if names
            else len(unmatched)
        ):
            notes.append(f"Rows of {gold} that are not in the project: {strangers:,}.")
    rows = scorable(labels, notes)
    if rows.is_empty():
        raise LabelwrightError(
            " ".join(["No row has a gold label to score against.", *notes])
            + " Add some with `labelwright add FILE --as gold`, or give --gold FILE."
        )
    merged, names = merged_classes(rows, workspace.ontology().names, mapping, is_overlaid=False)
    scores = score(merged, names)
    if gold is None and run == workspace.runs.latest():
        overview(workspace, run)
    return RowsScored(
        **vars(scores),
        accuracy=None if classes_in(rows) else scores.recall.estimate,
        run=run.id,
        sources=sources_on_gold(workspace, run, rows),
        notes=notes,
    )


def _by_class(given: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    truths = (
        given.drop_nulls("item")
        .group_by(id="item")
        .agg(
            pl.col("present").filter(pl.col("label") == name).first().alias(f"truth_{name}")
            for name in names
        )
    )
    return truths.with_columns(truth=joined(verdicts(names, "truth")))
