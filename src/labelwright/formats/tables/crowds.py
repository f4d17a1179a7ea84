"""The results that Mechanical Turk and Toloka give for a batch: a line for each assignment."""

from dataclasses import dataclass, replace

import polars as pl

from labelwright.core.errors import LabelwrightError, listed
from labelwright.core.ontology import name_key
from labelwright.formats.tables.reading import Table


@dataclass(frozen=True)
class _Platform:
    task: str
    worker: str
    status: str
    shown: str
    """Starts the name of each column that workers were shown."""
    answer: str


_PLATFORMS = (
    _Platform("HITId", "WorkerId", "AssignmentStatus", "Input.", "Answer."),
    _Platform(
        "ASSIGNMENT:task_id", "ASSIGNMENT:worker_id", "ASSIGNMENT:status", "INPUT:", "OUTPUT:"
    ),
)


@dataclass(frozen=True)
class Batch:
    """A table of assignments, of which only the accepted ones have a label."""

    table: Table
    task: str
    worker: str
    label: str | None
    shown: list[str]
    """The columns that workers were shown, without the platform's prefix."""
    rejected: pl.Series


def as_batch(table: Table, label: str | None, named: list[str], *, labelled: bool) -> Batch | None:
    """The table as a batch, if it is one. The columns that the user `named` keep their names."""
    platform = next((p for p in _PLATFORMS if table.find(p.worker) and table.find(p.task)), None)
    if platform is None:
        return None
    columns = table.cells.columns
    answers = [name for name in columns if name.startswith(platform.answer)]
    label = table.column(label, "label")
    if label is None and labelled:
        classes = [name for name in answers if name.endswith(".label")] or answers
        if len(classes) != 1:
            raise LabelwrightError(
                f"{table.origin} does not say which answer is the label. Name its column with "
                f"--label-column, from: {listed(answers or columns)}."
            )
        label = classes[0]
    rejected = pl.repeat(False, table.cells.height, eager=True)
    if status := table.find(platform.status):
        rejected = table.text(status).str.to_lowercase().eq_missing("rejected")
    if reason := table.find("Reject"):  # Filled in by the requester, before it is uploaded again.
        rejected |= table.cells[reason].is_not_null()
    taken, shown = set(map(name_key, named)), {}
    for name in (name for name in columns if name.startswith(platform.shown)):
        bare = name.removeprefix(platform.shown)
        keeps_name = not bare or name_key(name) in taken or table.find(bare)
        shown[name] = name if keeps_name else bare
    cells = table.cells.rename(shown)
    if label:
        label = shown.get(label, label)
        cells = cells.with_columns(table.text(label).set(rejected, None))
    notes = [f"Rejected assignments, left out: {rejected.sum():,}."] if rejected.any() else []
    return Batch(
        replace(table, cells=cells, notes=(*table.notes, *notes)),
        *(str(table.find(platform.task)), str(table.find(platform.worker)), label),
        *(list(shown.values()), rejected),
    )
