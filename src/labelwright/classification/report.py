"""A run on rows as it now stands, for the terminal and the report."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from labelwright.classification.contents import run_keys, tables, with_ids
from labelwright.classification.diagnostics import class_counts
from labelwright.classification.labels import (
    HUMAN,
    REASONS,
    STATES,
    STUDENT,
    VOTES,
    CurrentLabels,
    class_labels,
    run_classes,
    state_counts,
)
from labelwright.classification.presence import NOT, classes_in, signed_labels, verdicts
from labelwright.classification.scoring import RowScores, scorable, score
from labelwright.core import pictures
from labelwright.core.errors import ImageError
from labelwright.core.files import as_text
from labelwright.formats.tables.reading import as_text_column
from labelwright.methods.intervals import NOT_MEASURED, ratio
from labelwright.report.pages import REPORT_NAME, shows, write_page
from labelwright.sources.rows.networks import row_image
from labelwright.sources.rows.protocol import IMAGE, TEXT
from labelwright.store.runs import Run
from labelwright.store.workspace import Workspace

_EXAMPLES_A_STATE, _EXAMPLE_CHARACTERS, _THUMBNAIL_SIDE = 12, 300, 128
_QUICK_ROWS = 200_000


@dataclass(frozen=True)
class Overview:
    """The counts, sources and scores of a run on rows, with people's labels laid over it."""

    run: int
    rows: int
    gold: int
    classes: list[str]
    states: dict[str, int]
    """Of the rows that are not gold, as are `origins` and `by_class`."""
    origins: dict[str, int]
    by_class: dict[str, dict[str, int]]
    sources: list[dict[str, Any]]
    votes: dict[str, Any] | None
    agreement: dict[str, Any] | None
    certificate: dict[str, Any] | None
    scores: RowScores | None
    """None without gold."""
    failures: list[dict[str, str]]
    notes: list[str]
    report: str


def overview(workspace: Workspace, run: Run) -> Overview:
    """The current labels over this run, summarised. It writes the report too."""
    current = CurrentLabels(workspace, run)
    manifest, names, rows = run.row_manifest, current.classes, current.rows
    machine, labels = current.machine, current.exported
    notes = [*manifest["notes"], *current.notes]
    gold = scorable(machine, notes)
    result = Overview(
        run=run.id,
        rows=machine.height,
        gold=int(machine["gold"].sum()),
        classes=names,
        states=state_counts(labels),
        origins={who: int((labels["origin"] == who).sum()) for who in (VOTES, STUDENT, HUMAN)},
        by_class=_by_class(labels, names),
        sources=sources_on_gold(workspace, run, gold),
        votes=manifest["votes"],
        agreement=manifest["agreement"],
        certificate=manifest["certificate"],
        scores=score(gold, names) if gold.height else None,
        failures=manifest["failures"],
        notes=notes,
        report=as_text(workspace.root / REPORT_NAME),
    )
    examples = _examples(workspace, run, labels, rows)
    write_page(
        "rows.html",
        workspace.root / REPORT_NAME,
        run=result,
        manifest=manifest,
        examples=examples,
        multi_label=bool(classes_in(labels)),
        labels_key=current.key,
    )
    return result


def _by_class(labels: pl.DataFrame, names: list[str]) -> dict[str, dict[str, int]]:
    """Each class's labels by state. A multi-label class also has its `absent` and `unknown`."""
    counts = class_counts(class_labels(labels), names)
    for name, flag in verdicts(classes_in(labels)).items():
        absent = int(labels.select((~flag).sum()).item())
        counts[name] |= {"absent": absent}
        counts[name]["unknown"] = labels.height - sum(counts[name].values())
    return counts


def refresh_report(workspace: Workspace) -> bool:
    """Write the report again if the labels have changed. False if that would be slow."""
    current = CurrentLabels(workspace)
    if shows(workspace.root / REPORT_NAME, current.key):
        return True
    if not current.run or sum(one.record.rows for one in tables(workspace).all()) > _QUICK_ROWS:
        return False
    overview(workspace, current.run)
    return True


def sources_on_gold(workspace: Workspace, run: Run, gold: pl.DataFrame) -> list[dict[str, Any]]:
    """Each source with `gold_votes`, and `gold_accuracy` among those."""
    hits = {}
    if gold.height:
        truths = gold.lazy().select("id", "truth")
        right = pl.col("label") == pl.col("truth")
        if names := classes_in(gold):
            has = signed_labels(gold, names, "truth")
            lacks = has.with_columns(label=NOT + pl.col("label"), present=~pl.col("present"))
            truths, right = pl.concat([has, lacks]).lazy(), pl.col("present")
        votes = _named_votes(workspace, run).join(truths, ["id", "label"] if names else "id")
        votes = votes.group_by("source").agg(right=right)
        hits = dict(votes.collect().rows())
    return [
        source
        | {
            "gold_votes": len(own := hits.get(source["name"], [])),
            "gold_accuracy": ratio(own, [1] * len(own)) if own else NOT_MEASURED,
        }
        for source in run.row_manifest["sources"]
    ]


def _named_votes(workspace: Workspace, run: Run) -> pl.LazyFrame:
    def name(column: str, names: list[str]) -> pl.Expr:
        return pl.col(column).replace_strict(dict(enumerate(names)), return_dtype=pl.String)

    ids = (
        run_keys(workspace, run)
        .to_frame()
        .lazy()
        .select("id", row=pl.int_range(pl.len(), dtype=pl.Int32))
    )
    return (
        run.scan("claims")
        .join(ids, on="row")
        .select(
            "id",
            source=name("source", [source["name"] for source in run.row_manifest["sources"]]),
            label=name("class", run_classes(workspace, run)),
        )
    )


def _examples(
    workspace: Workspace, run: Run, labels: pl.DataFrame, rows: pl.DataFrame
) -> dict[str, list[Any]]:
    """A few random rows of each state. None is gold, so that no rule gets written to fit gold."""
    drawn = labels.select("id", "label", "score", "state", "reason", "origin")
    drawn = drawn.filter(pl.int_range(pl.len()).shuffle(seed=0).over("state") < _EXAMPLES_A_STATE)
    chosen = pl.col("id").is_in(drawn["id"].implode())
    cast = _named_votes(workspace, run).filter(chosen)
    votes = cast.sort(pl.col("label").str.starts_with(NOT), "source").collect().rows_by_key("id")
    shown = pl.DataFrame(map(as_text_column, rows.filter(chosen)))
    fields = shown.rows_by_key("id", named=True, unique=True) if shown.width > 1 else {}
    examples: dict[str, list[Any]] = {state: [] for state in STATES}
    for row, id in zip(drawn.iter_rows(named=True), with_ids(workspace, drawn)["id"], strict=True):
        own = dict(fields.get(row["id"], {}))
        image = own.pop(IMAGE, None)
        text = own.get(TEXT) or "; ".join(f"{k}: {v}" for k, v in own.items() if v is not None)
        examples[row["state"]].append(
            row
            | {
                "id": id,
                "text": text[:_EXAMPLE_CHARACTERS] + "…" * (len(text) > _EXAMPLE_CHARACTERS),
                "jpeg": image and _thumbnail(image),
                "votes": votes.get(row["id"], []),
                "why": REASONS[row["reason"]],
            }
        )
    return {state: found for state, found in examples.items() if found}


def _thumbnail(path: str) -> bytes | None:
    try:
        return pictures.thumbnail(row_image(path, _THUMBNAIL_SIDE), _THUMBNAIL_SIDE)
    except ImageError:
        return None
