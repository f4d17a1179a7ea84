"""A table's labels where a cell may list several, or where each class has a column of its own.

A list says that the table's other classes are absent. It says nothing of a class that the table
never mentions, and a blank says nothing at all.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

import polars as pl

from labelwright.classification.presence import NO_CLASSES, NOT
from labelwright.core.class_names import label_key, tidy_label
from labelwright.core.errors import LabelwrightError, listed
from labelwright.core.ontology import name_key
from labelwright.formats.tables.label_lists import MAY_HOLD_SEVERAL, Listed, read_list, split_cells
from labelwright.formats.tables.reading import Table

_NOTHING = {label_key(words) for words in ("none", "none of these", NO_CLASSES)}
_ANSWERS = {
    **dict.fromkeys(("1", "true", "yes", "y", "x", "present"), True),
    **dict.fromkeys(("0", "false", "no", "n", "absent"), False),
    **dict.fromkeys(("-1", "?", "unknown", "nan", "na", "n/a", "null"), None),
}
_ROWS_TO_JUDGE_BY = 1000
# How a verdict was given: as the only name in its cell, in a list, or with its own yes or no.
_ALONE, _IN_LIST, _STATED, _IN_COLUMN = range(4)
_VERDICTS = pl.Schema({"label": pl.String(), "present": pl.Boolean(), "form": pl.Int8()})


@dataclass(frozen=True)
class ClassColumns:
    """A multi-label table without the columns that each hold one class, and what those said."""

    table: Table
    label: str | None
    """The column of labels, which is made up if there was none."""
    names: list[str]
    verdicts: pl.DataFrame
    """`row`, `label`, `present` (null where a class is said to be unknown) and `form`."""
    is_export: bool
    by_machine: bool


def class_columns(
    table: Table, asked: str | None, known: Collection[str], *, search: bool
) -> ClassColumns:
    """Take out the columns of yes and no that are named after classes, and `unknown`.

    `asked` is the column of labels, or several such columns with commas between them. With
    `search`, they are looked for in a table that has no column of labels.
    """
    several = asked.split(",") if asked and "," in asked and not table.find(asked) else []
    label = None if several else table.column(asked, "label", "labels")
    is_export = bool(label and table.find("state") and table.find("unknown"))
    columns, scores = table.cells.columns, list[str]()
    if several:
        found = [str(table.column(name.strip())) for name in several]
    elif is_export:
        found = [column for column in columns if column.startswith("is_")]
    elif label or not search:
        found = []
    elif scores := [c for c in columns if c.startswith("p_") and label_key(c[2:]) in known]:
        found, table = _as_answers(table, scores)
    elif known:
        found = [c for c in columns if {label_key(c), label_key(_class_of(c))} & {*known}]
    else:
        found = [c for c in columns if name_key(c) not in ("id", "item") and _is_yes_no(table, c)]
        found = found if len(found) > 1 else []
    parts = [
        _answers(table, column).select(
            "row",
            label=pl.lit(column if label_key(column) in known else _class_of(column)),
            present="present",
            form=pl.lit(_IN_COLUMN, pl.Int8),
        )
        for column in found
    ]
    spent = [*found, *(c for c in columns if is_export and (c == "state" or c.startswith("p_")))]
    if label and (unknown := table.find("unknown")):
        cells = table.text(unknown).to_frame("label").with_row_index("row").drop_nulls()
        own = _verdicts(table, cells, known).drop_nulls("label")
        parts.append(own.with_columns(present=pl.lit(None, pl.Boolean), form=pl.lit(_IN_LIST)))
        spent.append(unknown)
    empty = pl.DataFrame(schema={"row": pl.UInt32, **_VERDICTS})
    verdicts = pl.concat([empty, *(part.cast(empty.schema) for part in parts)])
    kept = table.cells.drop(spent)
    if found and not label:
        rows = pl.int_range(table.cells.height, dtype=pl.UInt32, eager=True)
        said = rows.is_in(verdicts.drop_nulls("present")["row"].implode())
        label = "label"
        kept = kept.with_columns(label=pl.when(said).then(pl.lit('{"": null}')))
    by_machine = is_export or bool(scores)
    return ClassColumns(
        replace(table, cells=kept), label, scores or found, verdicts, is_export, by_machine
    )


def _as_answers(table: Table, columns: list[str]) -> tuple[list[str], Table]:
    """A model's probabilities, as columns of yes and no under the names of their classes."""
    answers = []
    for column in columns:
        text = table.text(column)
        shares = text.str.replace(",", ".").cast(pl.Float64, strict=False)
        if (odd := text.is_not_null() & ~shares.is_between(0, 1).fill_null(False)).any():
            row = odd.arg_true()[0]
            raise LabelwrightError(
                f"{table.place(row)}: {column} is {text[row][:40]!r}, which is not a probability. "
                "Give a number from 0 to 1, or nothing."
            )
        answers.append((shares > 0.5).alias(f"is_{column[2:]}"))
    cells = table.cells.drop(columns).with_columns(answers)
    return [one.name for one in answers], replace(table, cells=cells)


def _class_of(column: str) -> str:
    return column.removeprefix("is_")


def _is_yes_no(table: Table, column: str) -> bool:
    """Most of it is enough, so that a mistyped cell is an error and doesn't hide its class."""
    values = _keys(table.text(column).drop_nulls().head(_ROWS_TO_JUDGE_BY))
    return 3 * values.is_in(list(_ANSWERS)).sum() >= 2 * len(values) > 0


def _keys(cells: pl.Series) -> pl.Series:
    keys = {cell: tidy_label(cell).casefold() for cell in cells.unique().drop_nulls()}
    return cells.replace(keys).str.normalize("NFKC")


def _answers(table: Table, column: str) -> pl.DataFrame:
    values = _keys(table.text(column))
    if (odd := ~values.is_in(list(_ANSWERS))).any():
        row = odd.arg_true()[0]
        raise LabelwrightError(
            f"{table.place(row)}: {column} is {table.text(column)[row][:40]!r}. Write 1 where the "
            "class is present, 0 where it is absent, and nothing where that is unknown. If it is "
            "no class, name the classes' columns with --label-column a,b."
        )
    present = values.replace_strict(_ANSWERS, default=None, return_dtype=pl.Boolean)
    return present.to_frame("present").with_row_index("row")


def members(cell: str) -> tuple[str, ...]:
    """The labels that a cell seems to hold, judged without the rest of its column."""
    try:
        found = read_list(cell)
    except ValueError:
        found = None
    names = found.names if found else cell.replace("#", "|").replace(";", "|").split("|")
    return tuple(name.strip().removeprefix(NOT) for name in names if name.strip())


def single_labels(table: Table, labels: pl.DataFrame, known: Collection[str]) -> pl.DataFrame:
    """The labels, in which a list of one is its label and an empty list none. Several are refused.

    `labels` has `row` and `label`, and `known` the keys of the labels that stand for a class.
    """
    lists = _read_cells(table, labels, known, expected=False)
    if not lists:
        return labels
    if several := [cell for cell, own in lists.items() if len(set(own.names)) > 1]:
        row, cell = labels.filter(pl.col("label").is_in(several))["row", "label"].row(0)
        raise LabelwrightError(
            f"{table.place(row)}: {cell[:60]!r} holds several labels, and this project gives each "
            "row one. Add --multi-label to allow several. If it is one class, declare the classes "
            "first, with `labelwright init` or in labelwright.yaml."
        )
    first = {cell: next(iter(own.names), None) for cell, own in lists.items()}
    return labels.with_columns(pl.col("label").replace(first)).drop_nulls("label")


def listed_verdicts(
    table: Table, labels: pl.DataFrame, known: Collection[str], columns: ClassColumns
) -> pl.DataFrame:
    """A row for each class that a cell or a column names: `row`, `source`, `label` as written,
    `present` and `form`. An empty list has one row, without a label."""
    beside = labels.drop("label").join(columns.verdicts, "row", maintain_order="left")
    return pl.concat([_verdicts(table, labels, known), beside])


def _verdicts(table: Table, labels: pl.DataFrame, known: Collection[str]) -> pl.DataFrame:
    lists, cells = _read_cells(table, labels, known, expected=True), labels["label"].unique()
    held = {cell: lists.get(cell, Listed((cell,))) for cell in cells}
    named = {label_key(name) for own in held.values() for name in own.names}.union(known)

    @cache
    def verdict(name: str) -> tuple[str | None, bool]:
        if label_key(name) in known:
            return name, True
        if name.casefold().startswith(NOT) and label_key(name[len(NOT) :]) in named:
            return name[len(NOT) :], False
        return None if label_key(name) in _NOTHING else name, True

    rows = []
    for cell, own in held.items():
        said = [*map(verdict, own.names), *((name, False) for name in own.absent or ())]
        is_stated = own.absent is not None or not all(has for _, has in said)
        is_list = cell in lists or said[0][0] is None
        form = _STATED if is_stated else _IN_LIST if is_list else _ALONE
        rows += [(cell, name, has, form) for name, has in said or [(None, True)]]
    meanings = pl.DataFrame(rows, {"cell": pl.String, **_VERDICTS}, orient="row")
    written = labels.rename({"label": "cell"})
    return written.join(meanings, "cell", maintain_order="left_right").drop("cell")


def _read_cells(
    table: Table, labels: pl.DataFrame, known: Collection[str], *, expected: bool
) -> dict[str, Listed]:
    """Each distinct cell that is a list, or joins several labels."""
    cells = labels["label"].unique()
    if not cells.str.contains(MAY_HOLD_SEVERAL).any():
        return {}

    def is_class(label: str) -> bool:
        return label_key(label) in known

    def place(cell: str) -> str:
        return f"{table.place(labels.filter(label=cell)['row'][0])}: {cell[:60]!r}"

    lists: dict[str, Listed] = {}
    for cell in (cell for cell in cells.sort() if not is_class(cell)):
        try:
            if found := read_list(cell):
                lists[cell] = found
        except ValueError:
            raise LabelwrightError(
                f"{place(cell)} is neither a label nor a list of labels. Write a name, or names "
                'as in ["cat", "dog"].'
            ) from None
    # Among plain labels, `[deleted]` is one more.
    if not expected and all(own.names == (cell[1:-1],) for cell, own in lists.items()):
        lists = {cell: own for cell, own in lists.items() if own.names[0].isdigit()}
    for cell, own in lists.items():
        if len(own.names) > len(set(own.names)) and {*own.names} <= {"0", "1", "0.0", "1.0"}:
            raise LabelwrightError(
                f"{place(cell)} looks like a 0 or 1 for each class, and does not name them. Give "
                "each class a column of its own, or list the names of the classes that are present."
            )
    plain = [cell for cell in cells if cell not in lists]
    split = split_cells(plain, is_class, expected=expected)
    if table.decimal_comma and not expected:
        split = {cell: own for cell, own in split.items() if not cell.replace(",", "", 1).isdigit()}
    return lists | {cell: Listed(names) for cell, names in split.items()}


def judged_classes(
    table: Table,
    verdicts: pl.DataFrame,
    classes: Mapping[str, str],
    covers: Sequence[str] | None,
    *,
    by_source: bool,
) -> pl.DataFrame:
    """The `id`, `source`, `label` and `present` of each class that a source has judged on a row.

    `verdicts` are of `listed_verdicts`, with `id`, and `classes` gives each label's class. A list
    is complete for `covers`, or else for the classes that the table names; with `by_source`, for
    those that its own source names.
    """
    cell, form, label = ("id", "source"), pl.col("form"), pl.col("label")
    verdicts = verdicts.with_columns(
        label.replace_strict(classes, default=None, return_dtype=pl.String),
        written=label,
        scope=pl.col("source") if by_source else pl.lit(""),
    )
    # Several lines for one row are a list too.
    is_list = (form == _IN_LIST) | ((form == _ALONE) & (label.n_unique().over(cell) > 1))
    abstains = pl.col("written").is_not_null() & label.is_null()
    verdicts = verdicts.with_columns(is_list=is_list | (covers is not None))
    whole = verdicts.filter(
        pl.col("is_list").any().over("scope"),
        ~(abstains | (form == _STATED)).any().over(cell),
        form <= _IN_LIST,
    ).unique(cell, keep="first", maintain_order=True)
    covered = verdicts.select("scope", "label").drop_nulls().unique(maintain_order=True)
    if covers is not None:
        covered = whole.select("scope").unique().join(pl.DataFrame({"label": covers}), how="cross")
    unlisted = (
        whole.select("row", *cell, "scope")
        .join(covered, "scope", maintain_order="left_right")
        .join(verdicts.filter(form <= _IN_LIST), [*cell, "label"], "anti", maintain_order="left")
        .with_columns(written="label", present=False)
    )
    columns = ("row", *cell, "label", "written", "present")
    said = pl.concat([verdicts.select(columns), unlisted.select(columns)]).drop_nulls()
    _check_agreement(table, said)
    # Labels that --map joins are one class, which is present if any of them is.
    merged = said.group_by(*cell, "label", maintain_order=True).agg(pl.col("present").any())
    if len(set(classes.values())) < len(set(map(label_key, classes))):
        unknown = verdicts.filter(pl.col("present").is_null())
        doubts = merged.filter(~pl.col("present")).join(unknown, [*cell, "label"], "semi")
        merged = merged.join(doubts, [*cell, "label"], "anti", maintain_order="left")
    return merged


def _check_agreement(table: Table, said: pl.DataFrame) -> None:
    keys = ("id", "source", "written")
    clashes = said.filter(~pl.col("present")).join(said.filter("present"), keys, "semi")
    if clashes.height:
        row, name = clashes.sort("row")["row", "written"].row(0)
        raise LabelwrightError(
            f"{table.place(row)}: {name!r} is given as both present and absent. Make the cells "
            "and lines of that row agree."
        )


def unknown_classes_notes(judged: pl.DataFrame, names: Sequence[str]) -> list[str]:
    """A note on the classes that a table never says are absent."""
    denied = set(judged.filter(~pl.col("present"))["label"].unique())
    given = judged.filter("present")["label"].value_counts()
    everywhere = set(given.filter(count=judged["id"].n_unique())["label"])
    if not (unsaid := [name for name in names if name not in denied | everywhere]):
        return []
    return [
        f"Classes that the table never gives as absent, and that stay unknown where it doesn't "
        f"name them: {listed(unsaid, 8)}. If each row has all of its classes, add it again with "
        f"--covers {','.join(names) if len(names) <= 8 else 'CLASSES'}."
    ]
