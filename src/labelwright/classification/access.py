"""Rows as `pick` and the review page see them. No gold label is ever among these."""

from pathlib import Path
from typing import Any

import polars as pl

from labelwright.classification.contents import (
    all_rows,
    row_state,
    run_keys,
    tables,
    with_ids,
)
from labelwright.classification.former_classes import EveryClass
from labelwright.classification.labels import CurrentLabels, probability_columns, run_classes
from labelwright.classification.layout import TableOptions, lay_out
from labelwright.classification.matching import comparable, content_columns, content_of, match
from labelwright.classification.remembered_options import read_as_usual
from labelwright.classification.spellings import adopt, has_declared_classes, renamed, spell
from labelwright.core.class_names import label_key, named
from labelwright.core.errors import LabelwrightError
from labelwright.core.evidence import ABSTAINED, ANSWERED
from labelwright.core.files import as_path
from labelwright.formats.tables.reading import as_text_column
from labelwright.sources.rows.protocol import GROUP, IMAGE, TEXT
from labelwright.store.runs import Run
from labelwright.store.workspace import Workspace


def row_pool(workspace: Workspace) -> pl.DataFrame:
    """Every row, in order, with the latest run's view of it.

    Columns: `item` (its key), `id`, `group`, `label` (the best guess), `score`,
    `probabilities` (a list, in the ontology's order), `state`, `gold`, `human` (whether a
    person has labelled it) and `class_removed` (whether their label has lost its class).
    The guess, score and probabilities are null without evidence.
    """
    current = CurrentLabels(workspace)
    rows = current.rows
    shares = pl.concat_list(probability_columns(current.classes or [""]))
    return current.standing.select(
        item="id",
        id=with_ids(workspace, rows)["id"],
        group=rows[GROUP] if GROUP in rows else pl.lit(None, pl.String),
        label="label",
        score="score",
        probabilities=pl.when(pl.col("label").is_not_null()).then(shares),
        state="state",
        gold="gold",
        human=pl.col("human").is_not_null(),
        class_removed="class_removed",
    )


def row_fields(workspace: Workspace, item: str) -> dict[str, str]:
    """A row's columns as text, with `text` first. `row_image` gives the image."""
    row = _row(workspace, item).drop("id", IMAGE, strict=False)
    fields = {column.name: as_text_column(column)[0] for column in row}
    ordered = sorted(fields.items(), key=lambda field: field[0] != TEXT)
    return {name: value for name, value in ordered if value is not None}


def row_image(workspace: Workspace, item: str) -> Path | None:
    """The path of a row's image, if it has one."""
    path = _row(workspace, item).row(0, named=True).get(IMAGE)
    return as_path(path) if path else None


def row_votes(workspace: Workspace, item: str, run: Run | None = None) -> list[dict[str, Any]]:
    """Each source's `source`, `kind`, `status`, `label`, `detail` and estimated `accuracy`.

    A worker or added rule that gave no vote on the row is left out.
    """
    run = run or workspace.runs.latest()
    if run is None:
        return []
    place = (run_keys(workspace, run) == item).arg_true()
    if place.is_empty():
        return []
    claims, looks = (
        {row[1]: row[2:] for row in part.filter(row=place[0]).collect().rows()}
        for part in (run.scan("claims"), run.scan("looks"))
    )
    votes, names = [], run_classes(workspace, run)
    for number, source in enumerate(run.row_manifest["sources"]):
        label = names[claims[number][0]] if number in claims else None
        status, detail = looks.get(number, (ANSWERED if label else ABSTAINED, None))
        if label or source["kind"] != "votes":
            told = {key: source[key] for key in ("kind", "accuracy", "fingerprint")}
            votes.append(
                {"source": source["name"], "status": status, "label": label, "detail": detail}
                | told
            )
    return votes


def read_label_table(workspace: Workspace, path: Path, *, strict: bool = False) -> pl.DataFrame:
    """A table of `item` and `label`, for the rows that the file gives a class of the project.

    It is read as `add` would read it. A line is for the row with its content, where it gives any,
    and else for the row with its id. Lines that disagree on a row give it no label.
    With `strict`, any other class is an error, and a line that is for no row has a null `item`.
    """
    stored = tables(workspace).all()
    used = [table.record.options for table in stored]
    layout = lay_out(*read_as_usual(stored, path, TableOptions(kind="human")))
    classes = EveryClass(workspace)
    renames = {old: new for options in used for old, new in renamed(options.get("mapping")).items()}
    written = layout.labels["label"]
    labels = written.replace({one: renames.get(label_key(one), one) for one in written.unique()})
    known = [label for label in labels.unique() if strict or classes.find(label) is not None]
    kept = layout.labels.with_columns(labels).filter(labels.is_in(known))
    names = named(classes.numbers(kept["label"], str(path)), classes.names)
    ids = layout.rows["id"].gather(kept["row"])
    labelled = pl.DataFrame({"id": ids, "label": names}).unique(maintain_order=True)
    labelled = labelled.filter(pl.col("id").is_unique()).drop_nulls("label")
    rows = layout.rows.unique("id", keep="first", maintain_order=True)
    keys = pl.DataFrame({"id": rows["id"], "item": _keys_of(workspace, rows)})
    labelled = labelled.join(keys, "id", maintain_order="left").select("item", "label")
    return labelled if strict else labelled.drop_nulls("item")


def _keys_of(workspace: Workspace, rows: pl.DataFrame) -> pl.Series:
    """The key of the present row that each line of a file is for."""
    known = row_state(workspace).scan("known").filter("here").collect()
    content = content_of(rows, None)
    content = content.drop(name for name in content_columns(content) if name not in known)
    # A file of labels may leave a cell blank, which says nothing against the row.
    content = content.with_columns(
        pl.selectors.string().replace("", None), pl.selectors.float().fill_nan(None)
    )
    return match(*comparable(content, known))["key"]


def awaits_classes(workspace: Workspace) -> bool:
    """Whether the rows have shown fewer than two classes, and the user has named none."""
    too_few = len(workspace.ontology().names) < 2
    return too_few and not has_declared_classes(workspace)


def adopt_answers_classes(workspace: Workspace, path: Path) -> list[str]:
    """Add the classes of a table of answers to the unsaved settings, and give the new ones."""
    table, options = read_as_usual(tables(workspace).all(), path, TableOptions(kind="human"))
    new = spell(workspace, table, lay_out(table, options).labels, None, None).new
    adopt(workspace, new)
    return new


def _row(workspace: Workspace, item: str) -> pl.DataFrame:
    row = all_rows(workspace, only=item)
    if row.is_empty():
        raise LabelwrightError("This row has changed or gone since it was queued. Reload the page.")
    return row
