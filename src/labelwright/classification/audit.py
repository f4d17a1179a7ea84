"""`audit` for rows: the machine labels' error rates, suspect labels, and reviewers' agreement."""

from dataclasses import dataclass, field
from typing import Any

import polars as pl

from labelwright.annotations import answers
from labelwright.classification.contents import (
    all_rows,
    run_keys,
    run_labels,
    with_ids,
    with_image_ids,
)
from labelwright.classification.features import FeatureChoice
from labelwright.classification.labels import HUMAN, machine_labels, overlaid
from labelwright.classification.presence import classes_in
from labelwright.classification.scoring import RowScores, scorable, score
from labelwright.classification.suspects import find_suspects, find_suspects_by_propagation
from labelwright.classification.training_rows import TrainingRows, training_rows
from labelwright.core.display import Displayable
from labelwright.core.errors import LabelwrightError, check_choice
from labelwright.core.progress import Progress, silent
from labelwright.core.row_sources import PROPAGATION
from labelwright.methods.agreement import answer_counts, fleiss_kappa
from labelwright.store.runs import Run
from labelwright.store.workspace import Workspace

_FEWEST_TO_CHECK = 20
_CLASSIFIER = "classifier"


@dataclass(frozen=True)
class RowsAudited(RowScores, Displayable):
    """The result of `audit` for rows: error rates, suspect labels, agreement and drift."""

    run: int | None
    sample: str | None
    """`audit`, `imported gold` where that stands in for it, or None: not measured."""
    classes: list[str]
    checked: int
    """The labels that confident learning checked."""
    suspects: list[dict[str, Any]]
    """`id`, `label`, `origin`, `suggested` and `score`; likeliest error first."""
    transition: list[list[float]] | None
    predictions: str | None
    shared_rows: int
    """Those that several reviewers answered."""
    kappa: float | None
    """Fleiss' kappa. For multi-label rows, the mean of `kappa_by_class`."""
    drift: dict[str, int] | None
    """Against the run `before`: the rows whose label is the `same`, `changed`, `added`, `lost`."""
    notes: list[str]
    kappa_kind: str = "Fleiss' kappa"
    kappa_by_class: dict[str, float] = field(default_factory=dict)


def audit_rows(
    workspace: Workspace,
    progress: Progress = silent,
    *,
    run: int | None = None,
    against: int | None = None,
    judge: str | None = None,
) -> RowsAudited:
    """Measure the machine's labels and people's agreement, and list drift and suspect labels."""
    check_choice("judge", judge or _CLASSIFIER, (_CLASSIFIER, PROPAGATION))
    chosen = workspace.runs.latest() if run is None else workspace.runs.get(run)
    names, notes = workspace.ontology().names, list[str]()
    if len(names) < 2:
        raise LabelwrightError("There is nothing to audit yet. Add labels, or run `label`.")
    fields = with_image_ids(workspace, all_rows(workspace), progress)
    labels = machine_labels(workspace, chosen, fields)
    rows = training_rows(fields, overlaid(labels, names), notes).without_student_labels()
    if judge == PROPAGATION and classes_in(labels):
        raise LabelwrightError("Propagation judges rows with one class. Leave out --judge.")
    if chosen and judge == PROPAGATION:
        # Its own guesses would only vouch for the labels that they came from.
        rows = rows.where(
            (pl.col("origin") == HUMAN) | ~pl.col("id").is_in(_spread_alone(workspace, chosen))
        )
    found = None
    if rows.labels.height < _FEWEST_TO_CHECK:
        notes.append(f"Finding suspect labels needs {_FEWEST_TO_CHECK} labelled rows or more.")
    else:
        try:
            if judge == PROPAGATION:
                everything = TrainingRows(fields, labels)
                found = find_suspects_by_propagation(workspace, everything, rows, progress)
            else:
                found = find_suspects(workspace, rows, FeatureChoice(), 0, progress)
        except LabelwrightError as error:  # The error rates need no features, and still stand.
            notes.append(f"No search for suspect labels was made. {error}")
    shared = answers.reviewer_labels(workspace)
    kappa = fleiss_kappa(answer_counts(shared["item"], shared["label"])) if shared.height else None
    kind, by_class = RowsAudited.kappa_kind, {}
    if classes_in(labels):
        kind, by_class = f"{kind}, averaged over the classes", _kappa_by_class(workspace)
        kappa = round(sum(by_class.values()) / len(by_class), 4) if by_class else None
    gold = scorable(labels, notes)
    # Only the blind sample is known to be drawn from the rows that are exported.
    blind = gold.filter(pl.col("id").is_in(workspace.answers.items(only_gold=True).implode()))
    return RowsAudited(
        **vars(score(blind if blind.height else gold, names)),
        sample="audit" if blind.height else "imported gold" if gold.height else None,
        drift=_drift(workspace, chosen, against) if chosen else None,
        run=chosen.id if chosen else None,
        classes=names,
        checked=found.checked if found else 0,
        suspects=with_ids(workspace, found.flagged).to_dicts() if found else [],
        transition=found.transition if found else None,
        predictions=found.predictions if found else None,
        shared_rows=shared["item"].n_unique(),
        kappa=kappa,
        kappa_kind=kind,
        kappa_by_class=by_class,
        notes=notes,
    )


def _kappa_by_class(workspace: Workspace) -> dict[str, float]:
    """Pooling the classes would count their different frequencies as agreement."""
    said: dict[str, list[tuple[str, bool]]] = {name: [] for name in workspace.ontology().names}
    for opinions in answers.shared_opinions(workspace).values():
        for item, opinion in opinions.items():
            for name, has in opinion.row_classes.items():
                said.get(name, []).append((item, has))
    kappas = {
        n: fleiss_kappa(answer_counts(*zip(*own, strict=True))) for n, own in said.items() if own
    }
    return {name: kappa for name, kappa in kappas.items() if kappa is not None}


def _spread_alone(workspace: Workspace, run: Run) -> pl.Series:
    """One list, of the rows on which only propagation voted."""
    kinds = pl.Series([source["kind"] for source in run.row_manifest["sources"]], dtype=pl.String)
    claims = run.scan("claims").collect()
    by_row = claims.select("row", own=kinds.gather(claims["source"]) == PROPAGATION).group_by("row")
    ids = run_keys(workspace, run)
    return ids.gather(by_row.agg(pl.col("own").all()).filter("own")["row"]).implode()


def _drift(workspace: Workspace, run: Run, against: int | None) -> dict[str, int] | None:
    earlier = [other.id for other in workspace.runs.all("label") if other.id < run.id]
    if against is None and not earlier:
        return None
    before = workspace.runs.get(earlier[-1] if against is None else against)
    both = run_labels(workspace, before, "label").rename({"label": "old"})
    both = both.join(run_labels(workspace, run, "label"), "id")
    old, new = pl.col("old"), pl.col("label")
    counts = both.select(
        same=old == new,
        changed=old != new,
        added=old.is_null() & new.is_not_null(),
        lost=old.is_not_null() & new.is_null(),
    )
    return {"before": before.id, **counts.sum().row(0, named=True)}
