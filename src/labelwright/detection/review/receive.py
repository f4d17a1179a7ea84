"""`review --receive`: bring back the answers that people gave in CVAT or Label Studio.

A suggestion that comes back untouched is nobody's confirmation unless the file shows that its
image was submitted, or the user says so.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import polars as pl

from labelwright import formats
from labelwright.annotations.classes import review_classes
from labelwright.annotations.consensus import by_item, matched, partners
from labelwright.annotations.recording import AnswersResult, recorded
from labelwright.core import geometry
from labelwright.core.batch import BY_MACHINE
from labelwright.core.class_history import Renaming
from labelwright.core.dataset import BoxDataset
from labelwright.core.details import NO_DETAILS
from labelwright.core.errors import LabelwrightError, listed
from labelwright.core.items import fingerprint
from labelwright.core.ontology import Ontology
from labelwright.detection.labels.batches import translator
from labelwright.detection.labels.narrowing import renamed
from labelwright.detection.review.answer_files import read_opinions
from labelwright.detection.review.returned_shapes import ROUNDING, as_objects, with_details
from labelwright.detection.review.send import CVAT, LABEL_STUDIO
from labelwright.formats.intake import Imported
from labelwright.methods.merging import SAME_OBJECT_IOU
from labelwright.store.answers import NO_QUEUE, Answer, Mark, Opinion
from labelwright.store.sent_images import KEY_LENGTH, SentImage, sent_images
from labelwright.store.workspace import Workspace

# A sent image's name starts with its key, which outlasts the tools' renaming on upload.
_SENT_NAME = re.compile(rf"lw([0-9a-f]{{{KEY_LENGTH}}})")


@dataclass(frozen=True)
class _Returned:
    """What a file has from one annotator on one sent image, in the project's present classes."""

    sent: SentImage
    annotator: str | None
    opinion: Opinion
    by_model: tuple[Mark, ...]
    """Those of its boxes that the file says a model made."""
    crowd_classes: frozenset[str] | None
    """The classes that had a checkbox for crowds; None where the tool has a label for them."""


class _BoxIndex:
    """Finds the boxes that equal a given one, but for a tool's rounding."""

    def __init__(self, marks: Iterable[Mark]) -> None:
        self._cells: dict[tuple[int, int], list[Mark]] = defaultdict(list)
        for mark in marks:
            self._cells[int(mark.box[0]), int(mark.box[1])].append(mark)

    def find(self, mark: Mark) -> Mark | None:
        """Label Studio has one label for the ignore regions of every class."""
        near = ({int(value - ROUNDING), int(value + ROUNDING)} for value in mark.box[:2])
        for across, down in product(*near):
            for other in reversed(self._cells.get((across, down), ())):
                shift = max(abs(a - b) for a, b in zip(mark.box, other.box, strict=True))
                unnamed = mark.ignore and other.ignore and None in (mark.name, other.name)
                if shift <= ROUNDING and (mark.name == other.name or unnamed):
                    return other
        return None


def receive(
    workspace: Workspace, path: Path, reviewer: str | None, finished: bool
) -> AnswersResult:
    """Record the answers in a tool's export, each for the queue that its image was sent from.

    `finished` is the user's word that people went through every image of a CVAT file.
    """
    format, imported = _read_export(path)
    # Images are known by their key, so they need not lie beside the file.
    notes = [note for note in imported.notes if " not found: " not in note]
    returned = _returned(workspace, path, imported, notes)
    if format == LABEL_STUDIO:
        returned = [one for one in returned if one.annotator is not None]
    misplaced = _misplaced(returned) if format == CVAT else {}
    # If no suggestion came back at all, they were never loaded, and so never turned down.
    were_loaded = any(_has_suggestions(one) for one in returned)
    base, several = reviewer or format, len({one.annotator for one in returned}) > 1
    earlier = by_item(a for a in workspace.answers.standing() if a.origin == format)
    given, new, claimed = [], [], set[str]()
    for one in returned:
        item, queue = one.sent.item, one.sent.queue or NO_QUEUE
        past = [answer for answer in earlier.get(item, ()) if answer.queue == queue]
        name = f"{base}-{one.annotator}" if one.annotator and (several or not reviewer) else base
        # While the export had one annotator, it may have been received under the bare name.
        if all(answer.reviewer != name for answer in past) and _gave(one, past, base, claimed):
            name = base
        own = [answer for answer in past if answer.reviewer == name]
        whole = (finished or format == LABEL_STUDIO) and item not in misplaced
        shown = one.sent.boxes if were_loaded and item not in misplaced else ()
        opinion = _opinion(one, _as_returned(one, misplaced.get(item, ())), shown, own, whole)
        if whole or (opinion != Opinion() and not workspace.queues.is_gold(queue)):
            answer = Answer(name, format, "item" if whole else "box", queue, item, None, opinion)
            given.append((name, queue, item, whole, one.opinion.model_dump()))
            new += [] if _is_recorded(answer, own) else [answer]
    if misplaced:
        notes.append(
            "Images whose suggestions CVAT put on other images, so that only newly drawn boxes "
            f"count and they stay in the queue (send it again): {len(misplaced)}."
        )
    if format == CVAT and not finished:
        notes.append(
            "CVAT's file does not show which images anyone opened, so only boxes that were "
            "drawn, changed or deleted count. If every image was checked, add --finished."
        )
    if repeats := len(given) - len(new):
        notes.append(f"Answers that were already in the project: {repeats}.")
    if len(people := sorted({answer.reviewer for answer in new})) > 1:
        notes.append(f"Each annotator is a reviewer: {listed(people)}.")
    return recorded(workspace, fingerprint(given), base, format, new, notes)


def _read_export(path: Path) -> tuple[str, Imported]:
    """The tool that wrote the file, and its labels."""
    if not path.exists():
        raise LabelwrightError(f"{path} does not exist. Check the path.")
    # An export whose first tasks have no boxes does not show its format at the start.
    format = formats.detect(path) or (LABEL_STUDIO if path.suffix.lower() == ".json" else "")
    if format != CVAT and not format.startswith(LABEL_STUDIO):
        raise LabelwrightError(
            f"{path} is neither `CVAT for images` XML nor Label Studio JSON. Export it as one."
        )
    return CVAT if format == CVAT else LABEL_STUDIO, formats.read(
        path, format, finished=True, masks_apart=True
    )


def _returned(
    workspace: Workspace, path: Path, imported: Imported, notes: list[str]
) -> list[_Returned]:
    """The file's entries for sent images. Only classes that were asked about can be complete."""
    dataset, classes = imported.dataset, review_classes(workspace)
    keys = [m[1] if (m := _SENT_NAME.search(name)) else "" for name in dataset.images["name"]]
    sent = sent_images(workspace.data)
    sent = _completed(workspace, {key: sent[key] for key in keys if key in sent}, imported)
    if not sent:
        raise LabelwrightError(
            f"{path} has no image that `review --send` wrote. Use `labelwright add` for it."
        )
    if strangers := sum(key not in sent for key in keys):
        notes.append(f"Images that this project did not send, left out: {strangers}.")
    # One reading takes an image once, and one list of the classes that were asked about.
    readings: dict[tuple[tuple[str, ...], int, int], list[int]] = defaultdict(list)
    times: Counter[str] = Counter()
    for row, key in enumerate(keys):
        if image := sent.get(key):
            _check_size(workspace, path, image, *dataset.images["name", "width", "height"].row(row))
            readings[image.classes, image.ontology, times[image.item]].append(row)
            times[image.item] += 1
    translate, returned = translator(workspace.ontology(), classes), []
    others: Counter[str] = Counter()
    held, ontology = geometry.filled(dataset.boxes, geometry.DESCRIBING), workspace.ontology()
    # With no turned box left in the file, the people turned them upright.
    held.append("obb")
    for (asked, version, _), rows in readings.items():
        images, names = (
            [sent[keys[row]] for row in rows],
            workspace.ontologies.renaming_since(version),
        )
        members = pl.Series([image.item for image in images])
        part = _as_asked(dataset.take(rows), asked, names, imported.format == CVAT)
        others.update(name for name in part.boxes["class"] if name and not translate(name))
        every, by_model = (
            read_opinions(workspace, _unscored(part, chosen), members, classes)
            for chosen in (pl.lit(True), BY_MACHINE)
        )
        ticked = (new for old in imported.crowd_classes for new in translate(names.present(old)))
        crowds = frozenset(ticked) if imported.format == CVAT else None
        for row, image in zip(rows, images, strict=True):
            marks = (
                mark.model_copy(update={"name": name})
                for mark in image.boxes
                for name in (translate(names.present(mark.name))[:1] if mark.name else [None])
            )
            if opinion := every.get(image.item):
                shown = image.model_copy(update={"boxes": tuple(marks)})
                guesses = by_model.get(image.item, Opinion()).boxes
                objects = _described(
                    as_objects(opinion.boxes, shown.boxes, guesses), shown.boxes, held, ontology
                )
                opinion = opinion.model_copy(update={"boxes": objects})
                returned.append(
                    _Returned(shown, imported.annotators[row], opinion, guesses, crowds)
                )
    if others:
        notes.append(
            f"Boxes of classes that are not reviewed here ({listed(others, 5)}): {others.total()}. "
            "To keep them, add those classes and receive the file again."
        )
    return returned


def _described(
    marks: Sequence[Mark], sent: Sequence[Mark], held: Collection[str], ontology: Ontology
) -> tuple[Mark, ...]:
    """The marks, each with what the tool lost or rounded of the suggestion that it was."""
    in_place = _BoxIndex(mark.model_copy(update={"name": None}) for mark in sent)
    described = []
    for mark, partner in zip(marks, partners(marks, sent), strict=True):
        before = partner or in_place.find(mark.model_copy(update={"name": None}))
        entry = ontology.find(mark.name or "")
        described.append(with_details(mark, before, held, entry or NO_DETAILS))
    return tuple(described)


def _completed(
    workspace: Workspace, sent: dict[str, SentImage], imported: Imported
) -> dict[str, SentImage]:
    """Give a record of format 6 its queue, and the classes that were surely asked about."""
    if all(image.queue for image in sent.values()):
        return sent
    picks = workspace.queues.table().partition_by("item", as_dict=True)
    waiting = {task.item: task.queue for task in workspace.queues.waiting()}
    coverage = {run.id: run.manifest["coverage"] for run in workspace.runs.all()}
    run_classes = {id: set(c["classes"]) - set(c.get("in_part", ())) for id, c in coverage.items()}
    suggested = {m.name for one in sent.values() if not one.queue for m in one.boxes if m.name}
    for key, image in sent.items():
        if not image.queue:
            own = picks[(image.item,)]
            # Gold is sent blind, so an image with suggestions came from another queue.
            queues = own.filter(~pl.col("gold") | (not image.boxes))["queue"].to_list()
            queue = waiting[image.item] if waiting.get(image.item) in queues else queues[-1]
            known = (*imported.dataset.classes, *suggested, *run_classes.get(own["run"][0], ()))
            sent[key] = image.model_copy(
                update={"queue": queue, "classes": tuple(sorted(set(known)))}
            )
    return sent


def _check_size(
    workspace: Workspace, path: Path, sent: SentImage, name: str, width: int, height: int
) -> None:
    item = workspace.items.get(sent.item)
    if width and (width, height) != (item.width, item.height):
        raise LabelwrightError(
            f"{path}: {name} is {width} x {height} there, but was sent as {item.width} x "
            f"{item.height}. Annotate the images as they were sent."
        )


def _as_asked(
    dataset: BoxDataset, asked: Sequence[str], names: Renaming, lists_labels: bool
) -> BoxDataset:
    """In the present names, covering `asked` in full and any class that the tool gained in part.

    If the file `lists_labels`, a class that it lacks was not on offer, and stays unknown.
    """
    classes = dataset.classes if lists_labels else tuple(dict.fromkeys((*asked, *dataset.classes)))
    whole = set(classes).intersection(asked)
    whole.difference_update(names.incomplete(whole))
    in_part = pl.lit(sorted(set(classes) - whole), pl.List(pl.String))
    images = dataset.images.with_columns(partial=pl.col("partial").list.set_union(in_part))
    return renamed(BoxDataset(classes, images, dataset.boxes), names.changes(classes))


def _unscored(dataset: BoxDataset, chosen: pl.Expr) -> BoxDataset:
    """The chosen boxes as a person's. Whether anyone confirmed them is decided afterwards."""
    boxes = dataset.boxes.filter(chosen)
    blank = {name: pl.lit(None, boxes.schema[name]) for name in ("score", "state")}
    return replace(dataset, boxes=boxes.with_columns(**blank))


def _has_suggestions(one: _Returned) -> bool:
    return any(map(_BoxIndex(one.sent.boxes).find, one.opinion.boxes))


def _misplaced(returned: Sequence[_Returned]) -> dict[str, list[Mark]]:
    """The images that lost their suggestions to others or got those, each with what it got.

    CVAT does this when it finds no image of the uploaded name, and its numbers differ from ours.
    """
    # A suggestion that several images share, as on a fixed camera, does not show where it is from.
    uses = Counter(mark for one in returned for mark in one.sent.boxes)
    lost, owners = [], {}
    for one in returned:
        telling = [mark for mark in one.sent.boxes if uses[mark] == 1]
        if not any(map(_BoxIndex(telling).find, one.opinion.boxes)):
            lost.append(one)
            owners.update(dict.fromkeys(telling, one.sent.item))
    strays = _BoxIndex(owners)
    misplaced: dict[str, list[Mark]] = {}
    for one in lost:
        for mark in one.opinion.boxes:
            if stray := strays.find(mark):
                misplaced.setdefault(one.sent.item, []).append(mark)
                misplaced.setdefault(owners[stray], [])
    return misplaced


def _as_returned(one: _Returned, strays: Sequence[Mark]) -> tuple[Mark, ...]:
    """Its boxes, with what the tool could not hold: a suggestion's text, and that it is a crowd."""
    suggested, guessed = _BoxIndex(one.sent.boxes), _BoxIndex(one.by_model)
    crowds, foreign = [mark for mark in one.sent.boxes if mark.ignore], set(strays)
    marks, restored = [mark for mark in one.opinion.boxes if mark not in foreign], []
    for mark, on_crowd in zip(marks, matched(marks, crowds, SAME_OBJECT_IOU), strict=True):
        same = suggested.find(mark)
        no_checkbox = one.crowd_classes is not None and mark.name not in one.crowd_classes
        ignore = mark.ignore or (no_checkbox and (same.ignore if same else bool(on_crowd)))
        changes = {
            "name": mark.name or (same.name if same else None),
            "text": same.text if same else None,
            **{name: value for name, value in mark.columns().items() if value != ""},
            "ignore": ignore,
            "drawn": _was_changed(mark, same, ignore) if same else not guessed.find(mark),
        }
        restored.append(mark.model_copy(update=changes))
    return tuple(restored)


def _was_changed(mark: Mark, sent: Mark, ignore: bool) -> bool:
    differs = (getattr(mark, name) != getattr(sent, name) for name in geometry.DESCRIBING)
    return sent.ignore != ignore or any(differs)


def _opinion(
    one: _Returned,
    boxes: tuple[Mark, ...],
    shown: Sequence[Mark],
    earlier: Sequence[Answer],
    whole: bool,
) -> Opinion:
    """Of the whole image, or else of only the boxes that were drawn, changed or deleted."""
    # What this person drew for an earlier export may have been deleted since, too.
    drawn = (mark for answer in earlier for mark in answer.opinion.boxes if mark.drawn)
    kept = _BoxIndex(boxes)
    gone = (m.without_shape() for m in (*shown, *drawn) if not (m.ignore or kept.find(m)))
    rejected = tuple(dict.fromkeys(gone))
    if whole:
        return Opinion(boxes=boxes, rejected=rejected, complete=one.opinion.complete)
    return Opinion(boxes=tuple(mark for mark in boxes if mark.drawn), rejected=rejected)


def _gave(one: _Returned, past: Sequence[Answer], reviewer: str, claimed: set[str]) -> bool:
    """Whether the reviewer's last answer is this one. It can be that of one annotator alone."""
    boxes = [answer.opinion.boxes for answer in past if answer.reviewer == reviewer]
    if not boxes or one.sent.item in claimed or len(boxes[-1]) != len(one.opinion.boxes):
        return False
    if is_same := all(map(_BoxIndex(boxes[-1]).find, one.opinion.boxes)):
        claimed.add(one.sent.item)
    return is_same


def _is_recorded(answer: Answer, own: Sequence[Answer]) -> bool:
    """Whether it says what the last of `own`, the same person's earlier answers, does."""
    if not own or own[-1].kind != answer.kind:
        return False
    then, now = own[-1].opinion, answer.opinion
    is_same = set(then.boxes) == set(now.boxes) and set(then.complete) == set(now.complete)
    return is_same and set(now.rejected).issubset(then.rejected)
