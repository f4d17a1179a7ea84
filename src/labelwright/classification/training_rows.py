"""The rows that may be trained on or exported: never gold, nor a copy of a gold image."""

from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

from labelwright.classification.labels import HUMAN, STUDENT, settled
from labelwright.classification.presence import classes_in
from labelwright.classification.roles import gold_or_copy
from labelwright.core.errors import check_choice
from labelwright.core.labels import UNRESOLVED

BEST_GUESS, MASK, WITHHOLD = "best-guess", "mask", "withhold"


@dataclass(frozen=True)
class TrainingRows:
    """Some rows' fields, with their labels."""

    fields: pl.DataFrame
    labels: pl.DataFrame
    """For the same rows, in the same order."""

    def where(self, condition: pl.Expr | pl.Series) -> "TrainingRows":
        """The rows whose labels meet the condition."""
        chosen = self.labels.select(condition).to_series().fill_null(False)
        return TrainingRows(self.fields.filter(chosen), self.labels.filter(chosen))

    def without_student_labels(self) -> "TrainingRows":
        """The labelled rows, without a student's: it must not train or be checked on those."""
        rows = self.forgetting(lambda name: pl.col(f"guessed_{name}"))
        return rows.where(pl.col("label").is_not_null() & (pl.col("origin") != STUDENT))

    def forgetting(self, where: Callable[[str], pl.Expr]) -> "TrainingRows":
        """The rows, with each class unknown where its condition holds, if they are multi-label."""
        if not (names := classes_in(self.labels)):
            return self
        blanked = (
            pl.when(~where(name).fill_null(False)).then(pl.col(column)).alias(column)
            for name in names
            for column in (f"p_{name}", f"is_{name}")
        )
        labels = settled(self.labels.with_columns(blanked), names, with_people=True)
        return TrainingRows(self.fields, labels)


def training_rows(
    fields: pl.DataFrame,
    labels: pl.DataFrame,
    notes: list[str],
    only: str | None = None,
    unresolved: str = BEST_GUESS,
) -> TrainingRows:
    """The rows less excluded ones, gold and its copies, narrowed by `--only` and `--unresolved`.

    Multi-label rows are narrowed class by class, and `labels` must have people's laid over them.
    """
    check_choice("value for --unresolved", unresolved, (BEST_GUESS, MASK, WITHHOLD))
    gold = gold_or_copy(fields, labels["gold"])
    if copies := (gold & ~labels["gold"]).sum():
        notes.append(f"Rows left out, as their image is a gold row's: {copies:,}.")
    if excluded := (labels["excluded"] & ~gold).sum():
        notes.append(f"Rows left out, as they are excluded: {excluded:,}.")
    rows = TrainingRows(fields, labels).where(~gold & ~labels["excluded"])
    if only is not None:
        check_choice("value for --only", only, (HUMAN, "machine"))
        rows = rows.forgetting(lambda name: pl.col(f"human_{name}").is_null() == (only == HUMAN))
        rows = rows.where(pl.col("origin").eq_missing(HUMAN) == (only == HUMAN))
        if classes_in(labels):
            rows = rows.where(pl.col("origin").is_not_null() | ~pl.col("judged"))
    doubtful = pl.col("state") == UNRESOLVED
    if unresolved == MASK and classes_in(labels):
        return rows.forgetting(lambda name: pl.col(f"is_{name}").is_null())
    if unresolved == MASK:
        blank = pl.when(~doubtful).then(pl.col("label", "origin")).name.keep()
        return TrainingRows(rows.fields, rows.labels.with_columns(blank))
    return rows.where(~doubtful) if unresolved == WITHHOLD else rows
