"""`review --answers` for rows: answer the queue from a table of labels."""

from pathlib import Path

from labelwright.annotations.recording import AnswersResult
from labelwright.annotations.simulate import answer_queue, check_answerable
from labelwright.classification.access import (
    adopt_answers_classes,
    awaits_classes,
    read_opinions,
)
from labelwright.classification.contents import row_state
from labelwright.core.errors import listed
from labelwright.store.answers import Opinion
from labelwright.store.workspace import Workspace, open_workspace


def simulate(workspace: Workspace, path: Path, reviewer: str | None) -> AnswersResult:
    """Answer the queued rows. A project that has no classes yet takes them from the table."""
    check_answerable(workspace, path)
    if not awaits_classes(workspace):
        return _answer_rows(workspace, path, reviewer)
    # Answers need no lock, but a change to the settings does.
    with open_workspace(workspace.root, "write") as writer:
        new = adopt_answers_classes(writer, path)
        result = _answer_rows(writer, path, reviewer)
        writer.save_settings()
    result.notes.extend([f"Classes taken from {path.name}: {listed(new)}."] if new else [])
    return result


def _answer_rows(workspace: Workspace, path: Path, reviewer: str | None) -> AnswersResult:
    def read(items: list[str], _: list[str]) -> dict[str, Opinion]:
        return read_opinions(workspace, path, items)

    row_state(workspace)  # Rows that have changed leave the queue, and those that are back return.
    hint = (
        f" Only the project's classes count: {listed(workspace.ontology().names)}."
        " A line must agree with its row in the columns that both have."
    )
    return answer_queue(workspace, path, reviewer, read, hint)
