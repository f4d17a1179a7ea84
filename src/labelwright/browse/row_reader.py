"""The current labels of a project of rows, read for the index."""

import polars as pl

from labelwright.browse.tables import BOXES, OWN, SEPARATOR, STATUS, LabelReader, as_choice
from labelwright.classification.contents import all_rows, row_state, with_ids
from labelwright.classification.human_labels import NO_CLASS_FITS
from labelwright.classification.labels import HUMAN, UNLABELLED, CurrentLabels
from labelwright.classification.presence import classes_in, listing, verdicts
from labelwright.core.items import fingerprint
from labelwright.core.labels import ACCEPTED, UNRESOLVED
from labelwright.formats.tables.reading import as_text_column
from labelwright.sources.rows.protocol import IMAGE, TEXT

_MOST_CHOICES = 50


class RowReader(LabelReader):
    """The reader of a table's rows, with gold on top of their other labels."""

    def items_key(self) -> str:
        """A fingerprint of the tables and of which row is which."""
        state = row_state(self.workspace, check_images=False)
        return fingerprint(str(self.workspace.root), state.number, state.tables)

    def items(self) -> pl.DataFrame:
        """The rows, by key. `name` is a row's id, and its other cells are under OWN."""
        rows = all_rows(self.workspace)
        cells = rows.drop("id", IMAGE, strict=False)
        splits = as_text_column(rows["split"]) if "split" in rows else pl.Series([None] * len(rows))
        return (
            rows.select(
                item="id",
                name=with_ids(self.workspace, rows.select("id"))["id"],
                path=rows[IMAGE] if IMAGE in rows else pl.lit(None, pl.String),
                width=pl.lit(None, pl.Int32),
                height=pl.lit(None, pl.Int32),
                split=as_choice(splits.cast(pl.String)),
                rank=pl.int_range(pl.len(), dtype=pl.UInt32),
            )
            .hstack(
                [_comparable(one).alias(OWN + one.name) for one in cells if one.name != "split"]
            )
            .sort("item")
        )

    def labels(self, items: pl.Series, *, whole: bool) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The labels, in the columns that a box has: `class`, `confidence`, `state` and so on."""
        table = CurrentLabels(self.workspace, rows=items.to_frame("id")).table
        is_gold, label = pl.col("gold"), pl.when("gold").then("truth").otherwise("label")
        disputed = pl.col("disputed") | (is_gold & pl.col("truth").is_null())
        by_people = is_gold | pl.col("origin").eq_missing(HUMAN)
        state = pl.when(disputed).then(pl.lit(UNRESOLVED)).when(is_gold).then(pl.lit(ACCEPTED))
        doubt = ((pl.col("state") == UNRESOLVED) + 1 - pl.col("score")) / 2
        classes: dict[str, pl.Expr] = {"class": pl.when(label != NO_CLASS_FITS).then(label)}
        if names := classes_in(table):
            classes = _class_lists(names)
            by_people = is_gold | pl.col("judged")
        labels = table.select(
            *(column.alias(name) for name, column in classes.items()),
            "gold",
            status=pl.when(by_people & ~disputed)
            .then(pl.lit("reviewed"))
            .when(label.is_not_null() | disputed)
            .then(pl.lit("labelled"))
            .otherwise(pl.lit(UNLABELLED))
            .cast(STATUS),
            confidence=pl.when(~by_people & (pl.col("origin") != HUMAN))
            .then("score")
            .cast(pl.Float32),
            doubt=pl.when(disputed)
            .then(1)
            .when(by_people)
            .then(0)
            .otherwise(doubt)
            .cast(pl.Float32),
            state=state.otherwise("state"),
            origin=pl.when(is_gold)
            .then(pl.lit("gold"))
            .when(pl.col("origin") == HUMAN)
            .then(pl.lit(HUMAN))
            .when(label.is_not_null())
            .then(pl.lit("machine")),
            source=pl.when(is_gold)
            .then(pl.lit("gold"))
            .when(pl.col("origin") == HUMAN)
            .then("by")
            .otherwise("origin"),
        )
        choices = [as_choice(column) for column in labels if column.dtype == pl.String]
        return labels.with_columns(*choices, self.reviewers(items, whole)), BOXES.to_frame()

    def changed_since(self, version: int) -> set[str]:
        """The answered rows, and their copies."""
        return self.with_copies(self.workspace.answers.changed_since(version))

    def with_copies(self, items: set[str]) -> set[str]:
        """These rows, and the others that have the same cells."""
        if not items:
            return items
        known = row_state(self.workspace, check_images=False).scan("known")
        twins = known.select("key", "twin").drop_nulls().collect()
        touched = twins.filter(pl.col("key").is_in(list(items)))["twin"]
        return items.union(twins.filter(pl.col("twin").is_in(touched.implode()))["key"])


def _class_lists(names: list[str]) -> dict[str, pl.Expr]:
    """Of multi-label rows: the classes that are or probably are there, are absent, and the rest."""
    truth, guess, decided = (verdicts(names, whose) for whose in ("truth", "p", "is"))
    has = {n: pl.when("gold").then(truth[n]).otherwise(guess[n]).fill_null(False) for n in names}
    lacks = {
        n: pl.when("gold").then(~truth[n]).otherwise(~decided[n]).fill_null(False) for n in names
    }
    lists = {"class": has, "absent": lacks, "unknown": {n: ~has[n] & ~lacks[n] for n in names}}
    return {key: listing(own).list.join(SEPARATOR).replace("", None) for key, own in lists.items()}


def _comparable(column: pl.Series) -> pl.Series:
    """A column as numbers, flags, choices or text. Dates become text that sorts as they do."""
    if column.dtype.is_decimal():
        return column.cast(pl.Float64)
    is_plain = column.dtype.is_numeric() or column.dtype == pl.Boolean
    if is_plain:
        return column
    text = as_text_column(column)
    is_choice = column.name != TEXT and text.n_unique() <= min(_MOST_CHOICES, len(text) / 2)
    return as_choice(text) if is_choice else text
