"""`label` for rows: gather the votes, resolve them, and seal a run."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import numpy as np
import polars as pl

from labelwright.core.errors import LabelwrightError
from labelwright.core.progress import Progress
from labelwright.store.runs import Run
from labelwright.store.workspace import Workspace
from labelwright.workflows.classes import Names, look_for
from labelwright.workflows.rows import diagnostics
from labelwright.workflows.rows.add import add_table, changed_files
from labelwright.workflows.rows.contents import all_rows, tables, with_ids, with_picture_ids
from labelwright.workflows.rows.labels import UNLABELLED, VOTES
from labelwright.workflows.rows.layout import TableOptions
from labelwright.workflows.rows.lineup import Given, line_up
from labelwright.workflows.rows.people import with_people
from labelwright.workflows.rows.reporting import Overview, overview
from labelwright.workflows.rows.resolving import certificate_note, filled, resolve
from labelwright.workflows.rows.roles import assign_roles
from labelwright.workflows.rows.set_aside import set_aside
from labelwright.workflows.rows.spreading import ask_for_propagation, propagation_sources
from labelwright.workflows.rows.student import RowStudent
from labelwright.workflows.rows.voting import Poll, take_poll

_MOST_FAILURES_LISTED = 1_000


@dataclass(frozen=True)
class RowsLabelled(Overview):
    computed: int
    """Rows on which a source did new work. With `cached` and `failed`, it sums to all of them."""
    cached: int
    failed: int
    """Rows on which a source failed. The other sources' votes on them still count."""
    set_aside: list[str]
    """The last ids of the rows that people labelled, and that have since changed or gone."""
    seconds: float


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
    """`table` is added first, unless it is None. `changes` are settings, and are saved."""
    started = time.monotonic()
    if classes is not None:
        look_for(workspace, classes)
    workspace.file.change(changes)
    ask_for_propagation(workspace, propagate, adapt)
    notes = [] if table is None else add_table(workspace, table, TableOptions(), progress).notes
    aside = set_aside(workspace)
    notes = [note for note in notes if note not in aside.notes]
    run = make_run(workspace, given, progress, notes)
    result = overview(workspace, run)
    if not result.sources and result.states[UNLABELLED]:
        result.notes.append("To spread people's labels to similar rows, add `--propagate auto`.")
    result.notes.extend(aside.notes)
    return RowsLabelled(
        **vars(result),
        **run.manifest["coverage"],
        set_aside=aside.names,
        seconds=round(time.monotonic() - started, 2),
    )


def make_run(
    workspace: Workspace,
    given: Given,
    progress: Progress,
    notes: list[str],
    *,
    with_last_student: bool = True,
) -> Run:
    started = time.monotonic()
    names, stored = workspace.ontology().names, tables(workspace).all()
    if not stored:
        raise LabelwrightError("No rows yet. Give their table: `labelwright label FILE`.")
    if len(names) < 2:
        raise LabelwrightError("Name at least two classes, such as --classes ham,spam.")
    rows = with_picture_ids(workspace, all_rows(workspace), progress)
    sources, people = line_up(workspace, rows.columns, given), with_people(workspace, rows)
    roles = assign_roles(workspace, rows, people)
    sources += propagation_sources(workspace, rows, people, roles.teaching)
    workspace.save_settings()
    last = workspace.runs.latest()
    counted = set(last.manifest["tables"].values()) if last else set()
    poll = take_poll(workspace, rows, sources, counted, progress)
    if not (poll.cards or people["human"].count() or people["class_removed"].any()):
        raise LabelwrightError(
            "Nothing can label these rows yet. Write rules under `sources` in "
            f"{workspace.file.path}, add votes with `labelwright add FILE --as votes`, or label "
            "some yourself with `labelwright pick`."
        )
    if poll.cards and poll.failures.height == rows.height * len(poll.cards):
        first = _failures(poll, rows)[0]
        raise LabelwrightError(f"{first['source']} failed on every row: {first['reason']}.")

    resolved = resolve(workspace, rows, people, roles, poll, progress)
    found = diagnostics.diagnose(poll, resolved.model, names)
    notes = [*notes, *_edited_files(workspace), *poll.notes, *resolved.notes]
    notes += diagnostics.source_notes(found)
    if resolved.certificate:
        notes.append(certificate_note(resolved.certificate))
    labels, student = resolved.labels, RowStudent.latest(workspace) if with_last_student else None
    if student and not student.fits(names, rows):
        notes.append(
            "The student is not used, as its classes or columns have changed. Train again."
        )
        student = None
    if student:
        labels = with_student(workspace, labels, rows, student, progress)
        notes += diagnostics.kinship_notes(found["sources"], student.features.models)
    failed = poll.rows_in(poll.failures)
    manifest = {
        "ontology": {
            "version": workspace.ontology().version,
            "classes": [entry.model_dump() for entry in workspace.ontology().classes],
        },
        "classes": names,
        "policy": workspace.file.settings.policy.model_dump(
            include={"accept", "precision", "learn"}
        ),
        "tables": {table.record.name: table.record.digest for table in stored},
        "coverage": {
            "computed": int((poll.computed & ~failed).sum()),
            "cached": int((~poll.computed & ~failed).sum()),
            "failed": int(failed.sum()),
        },
        "failures": _failures(poll, with_ids(workspace, rows)),
        **found,
        "features": resolved.features,
        "certificate": resolved.certificate,
        "student": student and student.card,
        "notes": notes,
        "seconds": round(time.monotonic() - started, 2),
    }
    return seal(workspace, labels, poll.claims, poll.looks, manifest)


def with_student(
    workspace: Workspace,
    labels: pl.DataFrame,
    rows: pl.DataFrame,
    student: RowStudent,
    progress: Progress,
) -> pl.DataFrame:
    """`rows` are those of `labels`, in the same order."""
    gaps = labels["origin"].ne_missing(VOTES).to_numpy()
    shares = np.full((labels.height, len(student.classes)), np.nan)
    shares[gaps] = student.predict(workspace, rows.filter(gaps), progress)
    taught = labels["id"].is_in(student.taught).to_numpy()
    return filled(labels, shares, taught, student.classes, workspace.file.settings.policy)


def seal(
    workspace: Workspace,
    labels: pl.DataFrame,
    claims: pl.DataFrame,
    looks: pl.DataFrame,
    manifest: dict[str, Any],
) -> Run:
    with workspace.runs.draft() as draft:
        draft.append("labels", labels)
        draft.append("claims", claims)
        draft.append("looks", looks)
        sealed = datetime.now(UTC).isoformat(timespec="seconds")
        return workspace.runs.seal(draft, "label", manifest | {"sealed": sealed})


def _failures(poll: Poll, rows: pl.DataFrame) -> list[dict[str, str]]:
    """The first of them. The run's looks hold them all."""
    return [
        {"id": rows["id"][row], "source": poll.cards[source].name, "reason": reason}
        for row, source, _, reason in poll.failures.sort("row").head(_MOST_FAILURES_LISTED).rows()
    ]


def _edited_files(workspace: Workspace) -> list[str]:
    store = tables(workspace)
    return [
        f"{store.get(name).record.origin} has changed. Add it again to use the changes."
        for name, _ in changed_files(store.all())
    ]
