"""`review --answers`: answer the queue from existing labels, as a simulated reviewer."""

import secrets
from collections.abc import Callable, Mapping
from pathlib import Path

from labelwright.annotations.recording import AnswersResult, recorded
from labelwright.core.errors import LabelwrightError
from labelwright.store.answers import SIMULATED, Answer, Opinion
from labelwright.store.workspace import Workspace


def check_answerable(workspace: Workspace, path: Path) -> None:
    """Refuse a file of answers that does not exist, and an empty queue."""
    if not path.exists():
        raise LabelwrightError(f"{path} does not exist. Check the path.")
    if not workspace.queues.count():
        raise LabelwrightError("Nothing is queued. Run `labelwright pick` first.")


def answer_queue(
    workspace: Workspace,
    path: Path,
    reviewer: str | None,
    read: Callable[[list[str], list[str]], Mapping[str, Opinion]],
    hint: str = "",
) -> AnswersResult:
    """Record the labels in `path` as a simulated reviewer's answers to the waiting items.

    `read` gives the file's opinions on a list of items, and may add to a list of notes. `hint`
    explains why the file may seem to have no labels for an item.
    """
    reviewer, notes = reviewer or SIMULATED, list[str]()
    tasks = workspace.queues.waiting(reviewer)
    opinions = read([task.item for task in tasks], notes)
    found = [task for task in tasks if task.item in opinions]
    if tasks and not found:
        raise LabelwrightError(
            f"{path} has labels for none of the {len(tasks)} queued items. They are matched by "
            f"file name or id, and frames by their clip's name and their number.{hint}"
        )
    answers = [
        Answer(reviewer, SIMULATED, "item", task.queue, task.item, None, opinions[task.item])
        for task in found
    ]
    lacking = len(tasks) - len(found)
    note = f"Queued items that {path.name} has no labels for: {lacking}.{hint}"
    notes += [note] if lacking else []
    return recorded(workspace, secrets.token_hex(16), reviewer, SIMULATED, answers, notes)
