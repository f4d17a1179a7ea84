"""The one way in for answers, whether they come from the page, a file, another tool or Python."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from labelwright.annotations.track_paths import unpacked
from labelwright.core.display import Displayable
from labelwright.core.errors import LabelwrightError
from labelwright.core.items import Item
from labelwright.core.ontology import Ontology
from labelwright.ingest.identity import DECODING_BUDGET, remember_pixels
from labelwright.store.answers import Answer, Mark
from labelwright.store.workspace import Workspace


@dataclass(frozen=True)
class AnswersResult(Displayable):
    """What `review --answers` or `review --receive` recorded."""

    reviewer: str
    origin: str
    answered: int
    boxes: int
    gold: int
    """How many of the answered items are gold."""
    waiting: int
    """Queued items that still need an answer from someone."""
    notes: list[str]


def recorded(
    workspace: Workspace,
    request: str,
    reviewer: str,
    origin: str,
    answers: list[Answer],
    notes: list[str],
) -> AnswersResult:
    """Record a file's answers, unless this request was recorded before, and count them."""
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


def record(
    workspace: Workspace, request: str, answers: Sequence[Answer], budget: float = math.inf
) -> None:
    """Check the answers and store all of them, or none. A repeated request counts once.

    Each class gets the project's name for it, and each box is cut to its image. The pixels that
    were answered are remembered, so that the answers follow them into another file; up to
    `budget` of them are decoded for that.
    """
    ontology = workspace.ontology()
    workspace.answers.append(request, [_checked(workspace, ontology, one) for one in answers])
    answered = list({answer.item for answer in answers if answer.kind != "skip"})
    remember_pixels(workspace, answered, budget)
    tracks = (track for answer in answers for track in answer.opinion.tracks)
    frames = {item for track in tracks for item in unpacked(track.path)["item"].drop_nulls()}
    remember_pixels(workspace, sorted(frames), DECODING_BUDGET)


def _checked(workspace: Workspace, ontology: Ontology, answer: Answer) -> Answer:
    opinion = answer.opinion
    changes: dict[str, object] = {
        "complete": tuple(ontology.get(name).name for name in opinion.complete),
        "label": opinion.label and ontology.get(opinion.label).name,
        "present": (present := tuple(ontology.get(name).name for name in opinion.present)),
        "absent": (absent := tuple(ontology.get(name).name for name in opinion.absent)),
    }
    if both := set(present) & set(absent):
        raise LabelwrightError(f"{min(both)!r} cannot be both present and absent. Choose one.")
    if opinion.boxes or opinion.rejected:
        item = workspace.items.get(answer.item)
        changes["boxes"] = tuple(_checked_mark(mark, item, ontology) for mark in opinion.boxes)
        changes["rejected"] = tuple(_checked_mark(m, item, ontology) for m in opinion.rejected)
    return replace(answer, opinion=opinion.model_copy(update=changes))


def _checked_mark(mark: Mark, item: Item, ontology: Ontology) -> Mark:
    limits = (item.width or math.inf, item.height or math.inf) * 2
    x1, y1, x2, y2 = (
        float(min(max(edge, 0), most)) for edge, most in zip(mark.box, limits, strict=True)
    )
    if not all(map(math.isfinite, mark.box)) or (mark.drawn and (x2 <= x1 or y2 <= y1)):
        raise LabelwrightError(f"The box {mark.box} covers nothing of {item.name}. Redraw it.")
    name = None if mark.ignore and mark.name is None else ontology.get(mark.name or "").name
    return mark.model_copy(update={"name": name, "box": (x1, y1, x2, y2)})
