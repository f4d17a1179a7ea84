"""Rows as `pick` and the review page see them. No gold label is ever among these."""

from pathlib import Path
from typing import Any

import polars as pl

from labelwright.annotations.consensus import of_row_classes
from labelwright.classification.contents import (
    all_rows,
    row_state,
    run_keys,
    tables,
    with_ids,
)
from labelwright.classification.former_classes import EveryClass
from labelwright.classification.labels import CurrentLabels, probability_columns, run_classes
from labelwright.classification.layout import Layout, TableOptions, lay_out
from labelwright.classification.listed_labels import judged_classes
from labelwright.classification.matching import comparable, content_columns, content_of, match
from labelwright.classification.presence import is_multi_label
from labelwright.classification.remembered_options import read_as_usual
from labelwright.classification.spellings import (
    MAYBE_SILENT,
    SILENT,
    adopt,
    has_declared_classes,
    known_keys,
    renamed,
    spell,
)
from labelwright.core.class_names import label_key, named
from labelwright.core.errors import LabelwrightError, listed
from labelwright.core.evidence import ABSTAINED, ANSWERED
from labelwright.core.files import as_path
from labelwright.formats.tables.reading import Table, as_text_column
from labelwright.sources.rows.protocol import GROUP, IMAGE, TEXT
from labelwright.store.answers import Opinion
from labelwright.store.runs import Run
from labelwright.store.workspace import Workspace

_MOST_VOTES_NAMED = 8


def row_pool(workspace: Workspace) -> pl.DataFrame:
    """Every row, in order, with the latest run's view of it.

    Columns: `item` (its key), `id`, `group`, `label` (the best guess), `score`,
    `probabilities` (a list, in the ontology's order), `state`, `gold`, `human` (whether a
    person has labelled all of it) and `class_removed` (whether their label has lost its class).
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
        human="judged",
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

    A worker or added rule that gave no vote on the row is left out. On a multi-label row, `labels`
    has all of a source's votes, such as `cat` and `not dog`, and `label` lists them.
    """
    run = run or workspace.runs.latest()
    if run is None:
        return []
    place = (run_keys(workspace, run) == item).arg_true()
    if place.is_empty():
        return []
    claims = run.scan("claims").filter(row=place[0]).collect().rows_by_key("source")
    looks = {row[1]: row[2:] for row in run.scan("looks").filter(row=place[0]).collect().rows()}
    votes, names = [], run_classes(workspace, run)
    for number, source in enumerate(run.row_manifest["sources"]):
        labels = [names[vote] for _, vote in sorted(claims.get(number, ()))]
        label = listed(labels, _MOST_VOTES_NAMED) or None
        status, detail = looks.get(number, (ANSWERED if label else ABSTAINED, None))
        if label or source["kind"] != "votes":
            told = {key: source[key] for key in ("kind", "accuracy", "fingerprint")}
            told |= {"labels": labels} if run.row_manifest.get("multi_label") else {}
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
    Multi-label rows have a row for each class that is known, which says if it is `present`.
    """
    stored = tables(workspace).all()
    used = [table.record.options for table in stored]
    table, layout = _as_answers(workspace, path)
    classes = EveryClass(workspace)
    renames = {old: new for options in used for old, new in renamed(options.get("mapping")).items()}
    rows = layout.rows.unique("id", keep="first", maintain_order=True)
    keys = pl.DataFrame({"id": rows["id"], "item": _keys_of(workspace, rows)})
    written = layout.labels["label"].drop_nulls()
    labels = written.replace({one: renames.get(label_key(one), one) for one in written.unique()})
    known = [label for label in labels.unique() if strict or classes.find(label) is not None]
    is_kept = labels.is_in(known)
    names = named(classes.numbers(labels.filter(is_kept), str(path)), classes.names)
    given = layout.labels.with_columns(id=layout.rows["id"].gather(layout.labels["row"]))
    if "present" in given:
        # A class that the project lacks doesn't make a list any less complete.
        own = (one for one in written.unique() if label_key(one) not in SILENT | MAYBE_SILENT)
        spelled = {one: f"\0{one}" for one in own}
        found = pl.DataFrame({"written": written.filter(is_kept), "name": names}).drop_nulls()
        spelled |= dict(found.unique().rows())
        labelled = judged_classes(table, given, spelled, None, by_source=False).drop("source")
        labelled = labelled.filter(pl.col("label").is_in(classes.names))
    else:
        labelled = given.filter(is_kept).select("id", label=names).unique(maintain_order=True)
        labelled = labelled.filter(pl.col("id").is_unique()).drop_nulls("label")
    labelled = labelled.join(keys, "id", maintain_order="left")
    labelled = labelled.select("item", "label", *{"present"} & set(labelled.columns))
    return labelled if strict else labelled.drop_nulls("item")


def read_opinions(workspace: Workspace, path: Path, items: list[str]) -> dict[str, Opinion]:
    """The answer that a table of labels gives on each of these rows, if it gives one."""
    labels = read_label_table(workspace, path).filter(pl.col("item").is_in(items))
    if "present" not in labels:
        return {item: Opinion(label=label) for item, label in labels.iter_rows()}
    return {item: of_row_classes(dict(own)) for item, own in labels.rows_by_key("item").items()}


def _as_answers(workspace: Workspace, path: Path) -> tuple[Table, Layout]:
    table, options = read_as_usual(tables(workspace).all(), path, TableOptions(kind="human"))
    known = known_keys(workspace, None)
    return table, lay_out(table, options, known, multi_label=is_multi_label(workspace))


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
    table, layout = _as_answers(workspace, path)
    new = spell(workspace, table, layout.labels.drop_nulls("label"), None, None).new
    adopt(workspace, new)
    return new


def _row(workspace: Workspace, item: str) -> pl.DataFrame:
    row = all_rows(workspace, only=item)
    if row.is_empty():
        raise LabelwrightError("This row has changed or gone since it was queued. Reload the page.")
    return row
