"""`label` for rows: gather the votes, resolve them, and seal a run."""

import time
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import polars as pl

from labelwright.annotations.classes import look_for
from labelwright.classification.add import add_table, changed_files, follow_folders
from labelwright.classification.contents import all_rows, tables, units, with_image_ids
from labelwright.classification.human_labels import with_people
from labelwright.classification.labels import NONE_OF_THESE, UNLABELLED, CurrentLabels
from labelwright.classification.layout import TableOptions
from labelwright.classification.multi_label import FillUnknown, PerClassDecider, PerClassSupervision
from labelwright.classification.presence import is_multi_label
from labelwright.classification.propagation import ask_for_propagation, propagation_sources
from labelwright.classification.report import Overview, overview
from labelwright.classification.roles import assign_roles
from labelwright.classification.set_aside import set_aside
from labelwright.classification.sources import Given, row_sources
from labelwright.classification.steps import FillGaps, ReuseVotes, RowDecider, WeakSupervision
from labelwright.classification.student import RowStudent
from labelwright.core.display import Displayable
from labelwright.core.errors import LabelwrightError
from labelwright.core.manifest import ClassificationManifest, ZeroShotSection
from labelwright.core.policy import Policy
from labelwright.core.progress import Progress
from labelwright.core.requests import Names
from labelwright.pipeline.runner import RunStep, run_steps
from labelwright.store.runs import Run
from labelwright.store.workspace import Workspace

_TABLES_WITH_LABELS = ("votes", "machine", "human")
# How votes are combined, gaps filled and labels decided: for single labels, and for multi-label.
_PARTS: dict[bool, tuple[type[WeakSupervision], type[FillGaps], type[RowDecider]]] = {
    False: (WeakSupervision, FillGaps, RowDecider),
    True: (PerClassSupervision, FillUnknown, PerClassDecider),
}


@dataclass(frozen=True)
class RowsLabelled(Overview, Displayable):
    """The result of `label` on rows."""

    computed: int
    """Rows on which a source did new work. With `cached` and `failed`, it sums to all of them."""
    cached: int
    failed: int
    """Rows on which a source failed. The other sources' votes on them still count."""
    set_aside: list[str]
    """The last ids of the rows that people labelled, and that have since changed or gone."""
    seconds: float
    none_of_these: int
    """The rows that are of none of the classes, by a model or by people."""
    zero_shot: ZeroShotSection | None
    """The sources' weights and the held-out quality, where zero-shot models ran."""


def label_rows(
    workspace: Workspace,
    table: Any,
    classes: Names | None,
    changes: Mapping[str, object],
    given: Given,
    progress: Progress,
    *,
    propagate: Names | None = None,
    adapt: bool | None = None,
) -> RowsLabelled:
    """Label the project's rows.

    `table` is added first, unless it is None. `changes` are settings, and are saved.
    """
    started = time.monotonic()
    if classes is not None:
        look_for(workspace, classes)
    workspace.file.change(changes)
    ask_for_propagation(workspace, propagate, adapt)
    notes = [] if table is None else add_table(workspace, table, TableOptions(), progress).notes
    if table is None and workspace.file.settings.has_zero_shot:
        follow_folders(workspace, progress)
    asks_only_for_several = changes.get("multi_label") and "classify" not in changes
    if asks_only_for_several and not (given or _has_sources(workspace)):
        workspace.file.change({"classify": True})
    aside = set_aside(workspace)
    notes = [note for note in notes if note not in aside.notes]
    run = make_run(workspace, given, progress, notes)
    result = overview(workspace, run)
    if not result.sources and result.states[UNLABELLED]:
        how = "run `labelwright train`" if is_multi_label(workspace) else "add `--propagate auto`"
        result.notes.append(f"To spread people's labels to similar rows, {how}.")
    result.notes.extend(aside.notes)
    zero_shot = run.row_manifest.get("zero_shot")
    reasons = CurrentLabels(workspace, run).exported["reason"] if zero_shot else pl.Series([""])
    return RowsLabelled(
        **vars(result),
        **run.row_manifest["coverage"],
        set_aside=aside.names,
        seconds=round(time.monotonic() - started, 2),
        none_of_these=int(reasons.eq(NONE_OF_THESE).sum()),
        zero_shot=zero_shot,
    )


def _has_sources(workspace: Workspace) -> bool:
    return bool(workspace.file.settings.sources or tables(workspace).all(*_TABLES_WITH_LABELS))


def make_run(
    workspace: Workspace,
    given: Given,
    progress: Progress,
    notes: list[str],
    *,
    with_last_student: bool = True,
) -> Run:
    """Run every source over the rows, and seal what their votes come to."""
    names, policy = workspace.ontology().names, workspace.file.settings.policy
    if not tables(workspace).all():
        raise LabelwrightError("No rows yet. Give their table: `labelwright label FILE`.")
    if len(names) < 2 - is_multi_label(workspace):
        raise LabelwrightError("Name at least two classes, such as --classes ham,spam.")
    rows = with_image_ids(workspace, all_rows(workspace), progress)
    sources, people = row_sources(workspace, rows.columns, given), with_people(workspace, rows)
    roles = assign_roles(workspace, rows, people)
    sources += propagation_sources(workspace, rows, people, roles.training)
    fusion: list[RunStep[ClassificationManifest]] = []
    if workspace.file.settings.has_zero_shot:
        from labelwright.classification.zero_shot import ZeroShotFusion
        from labelwright.classification.zero_shot_sources import ZeroShotModels

        models = ZeroShotModels.of(workspace, rows)
        sources += models.sources
        fusion.append(ZeroShotFusion(models, rows, people, roles))
    workspace.save_settings()
    notes = [*notes, *_edited_files(workspace)]
    is_multi = is_multi_label(workspace)
    supervision, filling, decider = _PARTS[is_multi]
    steps: list[RunStep[ClassificationManifest]] = [supervision(rows, people, roles, sources)]
    steps += fusion
    if student := with_last_student and RowStudent.latest(workspace):
        if student.fits(workspace, rows):
            steps.append(filling(student, rows))
        else:
            notes.append(
                "The student is not used, as its classes or columns have changed. Train again."
            )
    manifest: ClassificationManifest = {
        "classes": names,
        "policy": policy.model_dump(include={"accept", "precision", "learn"}),
        "tables": {},
        "coverage": {"computed": 0, "cached": 0, "failed": 0},
        "failures": [],
        "sources": [],
        "votes": None,
        "agreement": None,
        "counted_as_one": [],
        "features": [],
        "certificate": None,
        "student": None,
        "notes": notes,
    }
    if given:
        manifest["given_sources"] = True
    if is_multi:
        manifest["multi_label"] = True
    truths = (
        pl.when("gold").then(column).otherwise(column.replace("truth", "human", 1))
        for column in people.columns
        if column.startswith("truth")
    )
    held_out = people.select("id", *truths, unit=units(rows)).filter(roles.held_out)
    given_to_run = workspace, workspace.ontology(), policy, steps, decider(held_out), manifest
    return run_steps(*given_to_run, "label", progress)


def fill_gaps(
    workspace: Workspace, run: Run, fields: pl.DataFrame, student: RowStudent, progress: Progress
) -> Run:
    """A new run, with an earlier one's votes and a student's guesses where there are none."""
    manifest, ontology = deepcopy(run.row_manifest), workspace.ontology()
    _, filling, decider = _PARTS[is_multi_label(workspace)]
    steps: list[RunStep[ClassificationManifest]] = [ReuseVotes(run), filling(student, fields)]
    policy = Policy(**manifest["policy"])
    return run_steps(workspace, ontology, policy, steps, decider(), manifest, "label", progress)


def _edited_files(workspace: Workspace) -> list[str]:
    store = tables(workspace)
    return [
        f"{store.get(name).record.origin} has changed. Add it again to use the changes."
        for name, _ in changed_files(store.all())
    ]
