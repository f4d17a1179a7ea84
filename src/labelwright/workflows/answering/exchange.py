"""Send the queue to CVAT or Label Studio as a file, and bring the answers back.

A suggestion that comes back untouched is nobody's confirmation unless the file shows that its
picture was submitted, or the user says so.
"""

import json
import re
from dataclasses import dataclass
from pathlib import Path

import polars as pl
from pydantic import TypeAdapter

from labelwright import formats
from labelwright.core.dataset import BoxDataset
from labelwright.core.errors import LabelwrightError, check_choice
from labelwright.core.files import EXPORT_MANIFEST, as_text, on_disk, replacing
from labelwright.core.items import fingerprint
from labelwright.core.progress import Progress
from labelwright.store.answers import Answer, Kind, Mark, Opinion
from labelwright.store.workspace import Workspace
from labelwright.workflows.answering.answer_files import read_opinions
from labelwright.workflows.answering.answers import mark_columns
from labelwright.workflows.answering.proposals import Proposals
from labelwright.workflows.answering.settling import amended, settle
from labelwright.workflows.answering.simulate import AnswersResult, recorded
from labelwright.workflows.exporting.destination import check_destination, replacing_folder
from labelwright.workflows.picking.pick import review_classes
from labelwright.workflows.rows.access import is_table_project
from labelwright.workflows.track_review.shelf import Reels

CVAT, LABEL_STUDIO = "cvat", "label-studio"
# A sent picture's name starts with its item's id, which outlasts the tools' renaming on upload.
_ID_LENGTH = 16
_SENT_NAME = re.compile(rf"lw([0-9a-f]{{{_ID_LENGTH}}})")
# The tools round coordinates; a person's edit moves one by more than this many pixels.
_ROUNDING = 0.1
_SENT = TypeAdapter(dict[str, list[Mark]])


@dataclass(frozen=True)
class SendResult:
    out: str
    format: str
    pictures: int
    boxes: int
    blind: int
    """Pictures sent with no suggestion on them."""


def send(
    workspace: Workspace, out: Path, format: str, blind: bool, progress: Progress
) -> SendResult:
    check_choice("format", format, (CVAT, LABEL_STUDIO))
    if is_table_project(workspace):
        raise LabelwrightError("Only pictures can be sent. Review rows with `labelwright review`.")
    out = on_disk(out, "an export")
    check_destination(workspace, out, overwrite=False)
    tasks = {task.item: task for task in workspace.queues.waiting()}
    pictures = [item for item in map(workspace.items.get, tasks) if item.path]
    if tasks and not pictures:
        raise LabelwrightError(
            f"Sending needs pixels, and none of the {len(tasks)} queued pictures was found. Add "
            "their folder, or label them elsewhere and give the file to `review --answers`."
        )
    if not pictures:
        raise LabelwrightError("No picture is waiting. Queue some with `labelwright pick`.")
    proposals, reels = Proposals(workspace, review_classes(workspace)), Reels()
    shown = [item.id for item in pictures if not (blind or tasks[item.id].gold)]
    proposals.load(shown)
    sent: dict[str, list[Mark]] = {item.id: [] for item in pictures}
    for item in shown:
        # Reviewers who share an item must not see each other's answers.
        answers = workspace.answers.standing(item=item) if tasks[item].overlap == 1 else []
        by_track = reels.opinion_on(workspace, item) if tasks[item].overlap == 1 else Opinion()
        known = amended(
            proposals.in_current_names(by_track), proposals.labelled.get(item, Opinion())
        )
        known = amended(known, proposals.in_current_names(settle(answers).opinion))
        guesses = [c.mark for c in proposals.open_candidates(item, known) if c.keep]
        sent[item] = [mark.model_copy(update={"mask": None}) for mark in (*known.boxes, *guesses)]
    images = {
        "name": [f"lw{item.id[:_ID_LENGTH]}-{Path(item.name).name}" for item in pictures],
        "path": [as_text(item.path or "") for item in pictures],
        "width": [item.width for item in pictures],
        "height": [item.height for item in pictures],
    }
    dataset = BoxDataset.build(proposals.classes, images, mark_columns(list(sent.values())))
    result = SendResult(
        as_text(out), format, len(pictures), dataset.boxes.height, len(pictures) - len(shown)
    )
    with replacing_folder(out) as draft:
        formats.write(dataset, draft, format, progress=progress)
        if format == LABEL_STUDIO:
            _as_predictions(draft / "tasks.json")
        (draft / EXPORT_MANIFEST).write_text(json.dumps(vars(result), indent=1), "utf-8")
        _remember(workspace, sent)
    return result


def receive(
    workspace: Workspace, path: Path, reviewer: str | None, finished: bool
) -> AnswersResult:
    """`finished` is the user's word that people went through every picture of a CVAT file."""
    classes = review_classes(workspace)
    if not path.exists():
        raise LabelwrightError(f"{path} does not exist. Check the path.")
    format = formats.detect(path)
    if format not in (CVAT, LABEL_STUDIO):
        raise LabelwrightError(
            f"{path} is neither `CVAT for images` XML nor Label Studio JSON. Export it as one."
        )
    reviewer, sent = reviewer or format, _sent(workspace)
    imported = formats.read(path, format, classes=classes)
    by_prefix = {item[:_ID_LENGTH]: item for item in sent}
    names = imported.dataset.images["name"]
    members = [by_prefix.get(m[1], n) if (m := _SENT_NAME.search(n)) else n for n in names]
    if not sent.keys() & set(members):
        raise LabelwrightError(
            f"{path} has no picture that `review --send` wrote. Use `labelwright add` for it."
        )
    opinions = read_opinions(workspace, imported.dataset, pl.Series(members), classes)
    tasks = [task for task in workspace.queues.waiting(reviewer) if task.item in opinions]
    tasks = [task for task in tasks if task.item in sent]
    # If no suggestion came back at all, they were never loaded, and so never turned down.
    were_loaded = any(_among(m, sent[t.item]) for t in tasks for m in opinions[t.item].boxes)
    submitted, answers = finished or format == LABEL_STUDIO, []
    for task in tasks:
        own, suggested = opinions[task.item], sent[task.item]
        boxes = [_as_returned(mark, suggested) for mark in own.boxes]
        removed = [m for m in suggested if were_loaded and not _among(m, list(own.boxes))]
        opinion = Opinion(
            boxes=tuple(mark for mark in boxes if submitted or mark.drawn),
            rejected=tuple(mark for mark in removed if not mark.ignore),
            complete=own.complete if submitted else (),
        )
        if submitted or (opinion != Opinion() and not task.gold):
            kind: Kind = "item" if submitted else "box"
            answers.append(Answer(reviewer, format, kind, task.queue, task.item, None, opinion))
    notes = list(imported.notes)
    if not submitted:
        notes.append(
            "CVAT's file does not show which pictures anyone opened, so only boxes that were "
            "drawn, changed or deleted count. If every picture was checked, add --finished."
        )
    request = fingerprint(reviewer, [(a.queue, a.item, a.opinion.model_dump()) for a in answers])
    return recorded(workspace, request, reviewer, format, answers, notes)


def _as_returned(mark: Mark, suggested: list[Mark]) -> Mark:
    """The tools' files carry no text, so a box that came back unchanged gets its own again."""
    same = [other for other in suggested if _among(mark, [other])]
    text = mark.text or (same[-1].text if same else None)
    return mark.model_copy(update={"drawn": not same, "text": text})


def _among(mark: Mark, others: list[Mark]) -> bool:
    return any(
        (mark.name == other.name or (mark.ignore and other.ignore))
        and max(abs(a - b) for a, b in zip(mark.box, other.box, strict=True)) <= _ROUNDING
        for other in others
    )


def _as_predictions(path: Path) -> None:
    """Label Studio takes `annotations` as finished work, and `predictions` as suggestions."""
    tasks = json.loads(path.read_bytes())
    for task in tasks:
        results = [entry for entry in task.pop("annotations") if entry["result"]]
        task["predictions"] = [{"model_version": "labelwright", **entry} for entry in results]
    path.write_text(json.dumps(tasks, indent=1), "utf-8")


def _sent(workspace: Workspace) -> dict[str, list[Mark]]:
    """Every box that was ever suggested on each sent picture."""
    path = workspace.data / "sent.json"
    return _SENT.validate_json(path.read_bytes()) if path.exists() else {}


def _remember(workspace: Workspace, new: dict[str, list[Mark]]) -> None:
    sent = _sent(workspace)
    for item, marks in new.items():
        sent[item] = list(dict.fromkeys([*sent.get(item, []), *marks]))
    with replacing(workspace.data / "sent.json") as draft:
        draft.write_bytes(_SENT.dump_json(sent, exclude_defaults=True))
