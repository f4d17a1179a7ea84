"""What people have said of rows, in added tables and on the review page."""

import polars as pl

from labelwright.core.class_names import ClassNames, named
from labelwright.store.workspace import Workspace
from labelwright.workflows.answering import answers
from labelwright.workflows.rows.contents import tables

REVIEW = "review"
_LABELS = pl.Schema({"id": pl.String(), "label": pl.String(), "by": pl.String()})


def with_people(workspace: Workspace, rows: pl.DataFrame) -> pl.DataFrame:
    """`rows["id"]`, in order, with these columns:

    - `gold`, and `truth`: its gold class, null while reviewers dispute it;
    - `human`: a person's class for a row that is not gold, and `by`: their table, or `review`;
    - `disputed`: reviewers disagree.

    An answer on the page outranks a table, and a later table an earlier one.
    """
    answered = answers.row_labels(workspace).rename({"item": "id"}).with_columns(by=pl.lit(REVIEW))
    gold = _latest(workspace, "gold", answered.filter("gold"))
    human = _latest(workspace, "human", answered.filter(~pl.col("gold")))
    human = human.join(gold, on="id", how="anti")
    return (
        rows.select("id")
        .join(gold.select("id", truth="label", gold=True), "id", "left", maintain_order="left")
        .join(human.rename({"label": "human"}), "id", "left", maintain_order="left")
        .with_columns(
            pl.col("gold").fill_null(False),
            disputed=pl.col("by").is_not_null() & pl.col("human").is_null(),
        )
    )


def _latest(workspace: Workspace, kind: str, answered: pl.DataFrame) -> pl.DataFrame:
    classes = ClassNames(workspace.ontology())
    parts = {
        f"The table {table.record.name}": table.scan("labels")
        .select("id", "label", by=pl.lit(table.record.name))
        .collect()
        for table in tables(workspace).all(kind)
    }
    parts["A reviewer's answer"] = answered.select(_LABELS.names())
    spelled = (
        part.with_columns(label=named(classes.numbers(part["label"], where), classes.names))
        for where, part in parts.items()
    )
    return pl.concat(spelled).unique("id", keep="last", maintain_order=True)
