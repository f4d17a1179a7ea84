"""`review --answers`: answer the queue from existing labels, as a simulated reviewer."""

import secrets
from dataclasses import dataclass
from pathlib import Path

from labelwright.annotations.classes import review_classes
from labelwright.annotations.recording import record
from labelwright.classification.access import (
    adopt_answers_classes,
    awaits_classes,
    is_table_project,
    read_label_table,
)
from labelwright.classification.contents import row_state
from labelwright.core.errors import LabelwrightError, listed
from labelwright.detection.review.answer_files import image_opinions
from labelwright.store.answers import SIMULATED, Answer, Opinion
from labelwright.store.workspace import Workspace, open_workspace


@dataclass(frozen=True)
class AnswersResult:
    reviewer: str
    origin: str
    answered: int
    boxes: int
    gold: int
    """How many of the answered items are gold."""
    waiting: int
    """Queued items that still need an answer from someone."""
    notes: list[str]


def simulate(workspace: Workspace, path: Path, reviewer: str | None) -> AnswersResult:
    reviewer = reviewer or SIMULATED
    if not path.exists():
        raise LabelwrightError(f"{path} does not exist. Check the path.")
    if not workspace.queues.count():
        raise LabelwrightError("Nothing is queued. Run `labelwright pick` first.")
    if not awaits_classes(workspace):
        return _answer_queue(workspace, path, reviewer)
    # Answers need no lock, but a change to the settings does.
    with open_workspace(workspace.root, "write") as writer:
        new = adopt_answers_classes(writer, path)
        result = _answer_queue(writer, path, reviewer)
        writer.save_settings()
    result.notes.extend([f"Classes taken from {path.name}: {listed(new)}."] if new else [])
    return result


def _answer_queue(workspace: Workspace, path: Path, reviewer: str) -> AnswersResult:
    row_state(workspace)  # Rows that have changed leave the queue, and those that are back return.
    tasks, ignored = workspace.queues.waiting(reviewer), ""
    notes: list[str] = []
    if is_table_project(workspace):
        ignored = f" Only the project's classes count: {listed(workspace.ontology().names)}."
        ignored += " A line must agree with its row in the columns that both have."
        labels = read_label_table(workspace, path)
        queued = labels.filter(labels["item"].is_in([task.item for task in tasks]))
        opinions = {item: Opinion(label=label) for item, label in queued.iter_rows()}
    else:
        opinions = image_opinions(
            workspace, path, review_classes(workspace), [task.item for task in tasks], notes
        )
    found = [task for task in tasks if task.item in opinions]
    if tasks and not found:
        raise LabelwrightError(
            f"{path} has labels for none of the {len(tasks)} queued items. They are matched by "
            f"file name or id, and frames by their clip's name and their number.{ignored}"
        )
    answers = [
        Answer(reviewer, SIMULATED, "item", task.queue, task.item, None, opinions[task.item])
        for task in found
    ]
    lacking = len(tasks) - len(found)
    note = f"Queued items that {path.name} has no labels for: {lacking}.{ignored}"
    notes += [note] if lacking else []
    return recorded(workspace, secrets.token_hex(16), reviewer, SIMULATED, answers, notes)


def recorded(
    workspace: Workspace,
    request: str,
    reviewer: str,
    origin: str,
    answers: list[Answer],
    notes: list[str],
) -> AnswersResult:
    if workspace.answers.has(request):
        answers, notes = [], ["These answers were already in the project, and are unchanged."]
    record(workspace, request, answers)
    return AnswersResult(
        reviewer=reviewer,
        origin=origin,
        answered=len(answers),
        boxes=sum(len(answer.opinion.boxes) for answer in answers),
        gold=sum(workspace.queues.is_gold(answer.queue) for answer in answers),
        waiting=len(workspace.queues.waiting()),
        notes=notes,
    )
