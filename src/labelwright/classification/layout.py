"""Tell a table's columns apart: ids, fields, labels, votes and probabilities."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from labelwright.classification.labels import STATES
from labelwright.classification.listed_labels import (
    class_columns,
    listed_verdicts,
    members,
    single_labels,
)
from labelwright.classification.spellings import MAYBE_SILENT, SILENT
from labelwright.core import pictures
from labelwright.core.class_names import label_key
from labelwright.core.errors import LabelwrightError, listed
from labelwright.core.ontology import name_key
from labelwright.core.requests import ClassMap, Names
from labelwright.formats.tables.crowds import Batch, as_batch
from labelwright.formats.tables.ids import made_up_ids, read_ids, required
from labelwright.formats.tables.numbers import as_numbers, doubtful_cell
from labelwright.formats.tables.reading import Table
from labelwright.formats.tables.writing import unguarded
from labelwright.sources.rows.protocol import GROUP, IMAGE, TEXT

_ID_NAMES = ("id", "item")
_SOURCE_NAMES = ("source", "worker", "annotator")
_IMAGE_NAMES = (IMAGE, "image_path", "file_name", "filename", "file", "path")
_PROBABILITY = re.compile(r"(?i)^p(_|(?=\d+$))")
_TRUTH_NAMES = (
    *("label", "gold", "gold label", "truth", "ground truth", "true label", "true class"),
    "y true",
)
_REMARK_NAMES = ("note", "remark", "comment", "reason", "explanation")


@dataclass(frozen=True)
class TableOptions:
    """How to read a table: the options of `add`, which are also remembered with it."""

    name: str | None = None
    kind: str | None = None
    id_column: str | None = None
    text_column: str | None = None
    label_column: str | None = None
    image_column: str | None = None
    source_column: str | None = None
    group_column: str | None = None
    images: Path | None = None
    sheet: str | None = None
    mapping: ClassMap | None = None
    abstain: Names | None = None
    covers: Names | None = None
    replace: bool = False

    @property
    def named_columns(self) -> list[str]:
        """The columns that these options name."""
        return [value for key, value in vars(self).items() if key.endswith("_column") and value]


@dataclass
class Layout:
    """A table split by the roles of its columns: fields, labels or votes, and probabilities."""

    kind: str
    rows: pl.DataFrame
    """`id` and the fields, for each row of the table."""
    labels: pl.DataFrame
    """`row`, `source` and `label`, as written. Blank labels are left out. Multi-label ones are as
    `listed_verdicts` gives them."""
    label_columns: list[str] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)
    probabilities: pl.DataFrame | None = None
    """One column for each class, for each row of the table."""
    long: bool = False
    made_up_ids: bool = False
    notes: list[str] = field(default_factory=list)


def lay_out(
    table: Table, options: TableOptions, known: Collection[str] = (), *, multi_label: bool = False
) -> Layout:
    """Give each column its role. `known` holds the keys of the labels that stand for a class."""
    if not multi_label:
        table, layout = _with_roles(table, options, known)
        layout.labels = single_labels(table, layout.labels, known)
        return layout
    is_wide = options.kind == "votes" and not table.column(options.source_column, *_SOURCE_NAMES)
    columns = class_columns(table, options.label_column, known, search=not is_wide)
    kind = options.kind or ("machine" if columns.by_machine else None)
    options = replace(options, label_column=columns.label, kind=kind)
    table, layout = _with_roles(columns.table, options, known, multi_label=True)
    layout.labels = listed_verdicts(table, layout.labels, known, columns)
    if columns.names and not columns.is_export:
        layout.label_columns = columns.names
        layout.notes = [note for note in layout.notes if repr(columns.label) not in note]
        read = "left out" if layout.kind == "rows" else f"read as {layout.kind} labels"
        layout.notes.append(f"Columns that each hold a class, {read}: {listed(columns.names)}.")
    return layout


def _with_roles(
    table: Table, options: TableOptions, known: Collection[str], *, multi_label: bool = False
) -> tuple[Table, Layout]:
    labelled = options.kind != "rows"
    if batch := as_batch(table, options.label_column, options.named_columns, labelled=labelled):
        table, layout = batch.table, _of_batch(batch, options)
    else:
        layout = _of_table(_without_guards(table), options, known, multi_label)
    layout.notes[:0] = table.notes
    return table, layout


def _without_guards(table: Table) -> Table:
    """An export's text as it was before it was made safe for spreadsheets."""
    state = table.find("state")
    if not (state and table.find("label") and table.text(state).is_in(STATES).all()):
        return table
    cells = pl.DataFrame(unguarded(c) if c.dtype == pl.String else c for c in table.cells)
    # Ids and labels lose their guard in any table, and must not lose two.
    cells = cells.with_columns(table.cells[c] for c in ("id", "label") if c in cells)
    cells.columns = unguarded(pl.Series(cells.columns)).to_list()
    return replace(table, cells=cells)


def _of_batch(batch: Batch, options: TableOptions) -> Layout:
    """Votes, unless another kind is asked for. The platform's bookkeeping describes no row."""
    table = batch.table
    options = replace(options, id_column=options.id_column or batch.task, label_column=batch.label)
    if options.kind in (None, "votes"):
        options = replace(options, source_column=options.source_column or batch.worker)
        layout = _votes(table, options, batch.label, (), batch.shown)
        workers = required(table, str(table.find(str(options.source_column))), "source")
        layout.sources = sorted(workers.filter(~batch.rejected).str.normalize("NFKC").unique())
        return layout
    wanted = {*batch.shown, *map(table.find, options.named_columns)}
    unread = [column for column in table.cells.columns if column not in wanted]
    layout = _of_table(replace(table, cells=table.cells.drop(unread)), options, ())
    layout.notes += _unread_notes(table, unread)
    return layout


def _unread_notes(table: Table, columns: Collection[str | None]) -> list[str]:
    held = [c for c in table.cells.columns if c in columns and table.cells[c].count()]
    return [f"Columns that were not read ({len(held)}): {listed(held)}."] if held else []


def _of_table(
    table: Table, options: TableOptions, known: Collection[str], multi_label: bool = False
) -> Layout:
    label = table.column(options.label_column, "label")
    is_long = bool(label and table.find("item") and table.find(*_SOURCE_NAMES))
    if options.kind == "votes" or (not options.kind and (is_long or options.source_column)):
        return _votes(table, options, label, known)
    shares = [] if multi_label else _probability_columns(table, label, options.kind)
    has_labels = bool(label and table.cells[label].count())
    kind = options.kind or ("human" if has_labels else "rows")
    if not options.kind and shares and table.find("state"):
        kind = "machine"  # An export of this program's.
    if kind != "rows" and not has_labels and not (kind == "machine" and shares):
        raise LabelwrightError(
            f"{table.origin} has no labels to add as {kind}. Name their column with "
            f"--label-column, from: {listed(table.cells.columns)}."
        )
    id_column = table.column(options.id_column, *_ID_NAMES)
    taken = {
        id_column,
        label,
        table.find("label"),
        *shares,
        table.find("state") if shares else None,
    }
    notes: list[str] = []
    fields = _fields(table, options, [c for c in table.cells.columns if c not in taken], notes)
    if id_column:
        ids = read_ids(table, id_column)
    elif IMAGE in fields:
        ids = read_ids(table, str(_image_column(table, options)))
    else:
        ids = made_up_ids(table, fields.select(TEXT if TEXT in fields else sorted(fields.columns)))
    layout = Layout(
        kind,
        pl.DataFrame([ids, *fields]),
        _long_labels(table, [label] if label and kind != "rows" else []),
        [label] if label else [],
        made_up_ids=not id_column and IMAGE not in fields,
        notes=notes,
    )
    if shares and kind != "rows":
        layout.probabilities = _probabilities(table, shares, label)
    read = {id_column, *((label, *shares) if kind != "rows" else ())}
    layout.notes += _unread_notes(table, taken - read)
    if not options.kind and kind != "rows":
        layout.notes.append(
            f"The column {label!r} was read as {kind} labels. If they are for scoring only, add "
            "the table again with --as gold; to ignore them, with --as rows."
        )
    return layout


def _votes(
    table: Table,
    options: TableOptions,
    label: str | None,
    known: Collection[str],
    shown: Collection[str] = (),
) -> Layout:
    id_column = table.column(options.id_column, "item", "id", "task")
    if id_column is None:
        raise LabelwrightError(
            f"{table.origin} does not say which row each vote is on. Name that column with "
            f"--id-column, from: {listed(table.cells.columns)}."
        )
    ids = read_ids(table, id_column)
    source = table.column(options.source_column, *_SOURCE_NAMES)
    if source:
        if label is None:
            raise LabelwrightError(
                f"{table.origin} does not say what each vote is for. Name that column with "
                f"--label-column, from: {listed(table.cells.columns)}."
            )
        names = required(table, source, "source").str.normalize("NFKC")
        labels = _long_labels(table, [label])
        labels = labels.with_columns(source=names.gather(labels["row"]))
        others = [c for c in table.cells.columns if c not in (id_column, source, label)]
        fields, notes = _fields_of_votes(table, options, ids, others, shown)
        rows = pl.DataFrame([ids, *fields])
        return Layout("votes", rows, labels, sources=sorted(names.unique()), long=True, notes=notes)
    _check_wide(table, ids, label)
    described = [
        table.column(options.text_column, TEXT),
        _image_column(table, options),
        table.column(options.group_column, GROUP),
        table.find("split"),
    ]
    others = [c for c in table.cells.columns if c not in (id_column, *described)]
    truths = [column for column in others if column == label or _may_be_truth(column)]
    others = [column for column in others if column not in truths]
    remarks = _remark_columns(table, others, known)
    voters = [column for column in others if column not in remarks]
    if not voters:
        raise LabelwrightError(
            f"{table.origin} has no votes. Give the columns item, source and label, or an id "
            "and one column a source."
        )
    fields = _fields(table, options, list(filter(None, described)), [])
    layout = Layout("votes", pl.DataFrame([ids, *fields]), _long_labels(table, voters))
    layout.sources, layout.label_columns = voters, [*voters, *truths]
    layout.notes += [
        f"The column {column!r} was not read as a vote, as it may hold the truth. Add it with "
        "--as human or --as gold, or rename it."
        for column in truths
    ]
    layout.notes += [
        f"The column {column!r} was left out, as it holds what no other source votes for, such as "
        f"{str(table.text(column).drop_nulls().first())[:40]!r}. If it is a source, declare its "
        "classes or --map them, and add the table again."
        for column in remarks
    ]
    return layout


def _fields_of_votes(
    table: Table, options: TableOptions, ids: pl.Series, others: list[str], shown: Collection[str]
) -> tuple[pl.DataFrame, list[str]]:
    """The fields that long votes give their rows, and notes. One that varies is about the vote."""
    roles = table.column(options.text_column, TEXT), _image_column(table, options)
    wanted = {*shown, *roles, table.column(options.group_column, GROUP)}
    if not (options.images or options.image_column):
        wanted.discard(roles[1])  # Votes are often kept far from the images that they name.
    filled = table.cells.select(
        pl.col(name).first(ignore_nulls=True).over(pl.lit(ids)) for name in others if name in wanted
    )
    kept = [column.name for column in filled if (column == table.cells[column.name]).all()]
    notes = _unread_notes(table, set(others) - set(kept))
    if not kept:
        return pl.DataFrame(), notes
    described = replace(table, cells=filled.select(kept))
    named = {f"{role}_column": getattr(options, f"{role}_column") for role in (TEXT, IMAGE, GROUP)}
    asked: dict[str, Any] = {key: name and described.find(name) for key, name in named.items()}
    return _fields(described, TableOptions(**asked), kept, notes), notes


def _check_wide(table: Table, ids: pl.Series, label: str | None) -> None:
    """Different lines for one row are long votes, whose columns have unusual names."""
    again = ~ids.is_first_distinct()
    if again.any() and (differing := again & table.cells.to_struct().is_first_distinct()).any():
        row = differing.arg_true()[0]
        missing = "--source-column" if label else "--source-column and --label-column"
        raise LabelwrightError(
            f"{table.place(row)}: the id {ids[row]!r} is here again. Give each row one line, or "
            f"say who gave each vote with {missing}, from: {listed(table.cells.columns)}."
        )


def _long_labels(table: Table, columns: list[str]) -> pl.DataFrame:
    schema = {"row": pl.UInt32, "source": pl.String, "label": pl.String}
    parts = (
        pl.DataFrame({"label": unguarded(table.text(column))})
        .with_row_index("row")
        .drop_nulls()
        .select("row", source=pl.lit(column), label="label")
        for column in columns
    )
    return pl.concat([pl.DataFrame(schema=schema), *parts])


def _image_column(table: Table, options: TableOptions) -> str | None:
    column = table.column(options.image_column, *_IMAGE_NAMES)
    if column is None or options.image_column:
        return column
    name = table.text(column).drop_nulls().first()
    is_image = Path(str(name)).suffix.lower() in pictures.SUFFIXES and "://" not in str(name)
    return column if is_image else None


def _fields(
    table: Table, options: TableOptions, columns: list[str], notes: list[str]
) -> pl.DataFrame:
    """The columns with a role take its name, so that tables which spell it differently agree."""
    roles = {
        TEXT: table.column(options.text_column, TEXT),
        IMAGE: _image_column(table, options),
        GROUP: table.column(options.group_column, GROUP),
    }
    fields = [table.text(column).alias(role) for role, column in roles.items() if column]
    for column in (column for column in columns if column not in roles.values()):
        name = f"{column} column" if name_key(column) in (*roles, "id") else column
        fields.append(as_numbers(table.cells[column], table.decimal_comma).alias(name))
        if doubt := doubtful_cell(table.cells[column], fields[-1]):
            row, remark = doubt
            notes.append(f"{table.place(row)}: {column} {table.cells[column][row]!r} {remark}.")
    return pl.DataFrame(fields)


def _probability_columns(table: Table, label: str | None, kind: str | None) -> list[str]:
    """`p_value` is a field. `p_cat` and `p_dog` are not, where a label is cat or dog."""
    columns = [column for column in table.cells.columns if _PROBABILITY.match(column)]
    labels = set(map(label_key, table.text(label).unique().drop_nulls())) if label else set()
    heads = {label_key(_PROBABILITY.sub("", column)) for column in columns}
    fits = kind == "machine" or bool(heads & labels)
    if columns and fits and not all("_" in column for column in columns):
        # `p0` and `p1` could as well be pixels, but those would not sum to 1.
        fits = np.isclose(_numbers(table, columns).sum_horizontal(), 1, atol=0.1).mean() > 0.5
    return columns if len(columns) > 1 and fits else []


def _numbers(table: Table, columns: list[str]) -> pl.DataFrame:
    texts = (table.text(column).str.replace(",", ".") for column in columns)
    return pl.DataFrame(text.cast(pl.Float64, strict=False) for text in texts)


def _probabilities(table: Table, columns: list[str], label: str | None) -> pl.DataFrame:
    """A row with no label may have none at all, as in an export."""
    from labelwright.methods.class_arrays import checked_probabilities

    numbers = _numbers(table, columns)
    given = table.cells.select(pl.any_horizontal(pl.col(*columns).is_not_null())).to_series()
    needed = given | (table.cells[label].is_not_null() if label else True)
    for column in numbers:
        if (bad := needed & ~column.is_finite().fill_null(False)).any():
            row = bad.arg_true()[0]
            raise LabelwrightError(
                f"{table.place(row)}: {column.name} is {table.cells[column.name][row] or 'empty'},"
                " which is not a probability. Predict that row again, or delete it."
            )
    values = numbers.to_numpy().copy()
    try:
        values[needed.to_numpy()] = checked_probabilities(numbers.filter(needed).to_numpy())
    except LabelwrightError as error:
        row = int(pl.Series(abs(abs(values).sum(axis=1) - 1)).fill_nan(0).arg_max() or 0)
        raise LabelwrightError(
            f"{table.place(row)}: {listed(numbers.row(row))} are not probabilities that sum to 1. "
            "Give probabilities, not scores, logits or percentages."
        ) from error
    names = [_PROBABILITY.sub("", column) for column in columns]
    return pl.DataFrame(values, names, orient="row").fill_nan(None)


def _may_be_truth(column: str) -> bool:
    return name_key(column) in _TRUTH_NAMES


def _remark_columns(table: Table, columns: list[str], known: Collection[str]) -> list[str]:
    """The columns of a wide table of votes that hold remarks, and are not sources.

    They mostly hold values that are not `known` label keys, nor in another column.

    A rule may be alone in giving its one class, so one such value is not enough, unless the
    column's name says so too. Where every column is like that, nothing tells them apart.
    """
    held = {column: _label_counts(table, column) for column in columns}
    named = {c for c in columns if name_key(c).removesuffix("s") in _REMARK_NAMES}
    holders = Counter(key for column in set(columns) - named for key in held[column])
    remarks = []
    for column, counts in held.items():
        own = [key for key in counts if key not in known and holders[key] == (column not in named)]
        mostly = 2 * sum(counts[key] for key in own) > counts.total()
        if mostly and (len(own) > 1 or column in named):
            remarks.append(column)
    return remarks if len(remarks) < len(columns) else [c for c in remarks if c in named]


def _label_counts(table: Table, column: str) -> Counter[str]:
    counts: Counter[str] = Counter()
    for label, count in unguarded(table.text(column)).alias("").drop_nulls().value_counts().rows():
        for key in map(label_key, members(label)):
            if key not in SILENT and key not in MAYBE_SILENT:
                counts[key] += count
    return counts
