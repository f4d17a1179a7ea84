"""The answers that confirm, reject or rename many boxes, rows or tracks at once.

They speak of those labels alone. None says that an image has nothing else.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl
from pydantic import BaseModel

from labelwright.annotations.consensus import matched
from labelwright.annotations.track_paths import HAS_AREA
from labelwright.browse.listings import box_id
from labelwright.browse.tables import SEPARATOR
from labelwright.classification.human_labels import REVIEW, with_people
from labelwright.classification.presence import is_multi_label
from labelwright.core.arrays import Bools
from labelwright.core.batch import BY_MACHINE
from labelwright.core.boxes import CORNERS
from labelwright.detection.labels.current import CurrentLabels, Scope
from labelwright.detection.tracks.answers import TrackAnswers
from labelwright.detection.tracks.clip_tracks import current_tracks
from labelwright.detection.tracks.edits import Judge, Spot, as_answers, edited
from labelwright.methods.merging import SAME_OBJECT_IOU
from labelwright.methods.naming import SAME_BOX_IOU
from labelwright.methods.overlay import REJECTED_IOU
from labelwright.store.answers import MARK_COLUMNS, NO_QUEUE, Answer, Mark, Opinion
from labelwright.store.current_run import current_run
from labelwright.store.workspace import Workspace


class Target(BaseModel, frozen=True):
    """An item to act on, with the labels that the person saw and chose on it."""

    item: str
    boxes: list[str] = []
    """The ids of its chosen boxes."""
    label: str | None = None
    """A row's class."""
    track: tuple[str, int] | None = None
    """The clip and the id of a chosen track, which has a box on this item."""


@dataclass(frozen=True)
class Verdict:
    """What a person says of each chosen label."""

    reviewer: str
    origin: str
    right: bool
    name: str | None = None
    """The class that it gets, if that changes."""
    keep_repeats: bool = False
    """Whether a rejection confirms the boxes that repeat the rejected one, so that one stays."""

    def on(self, item: str, opinion: Opinion) -> Answer:
        """The answer that lays this opinion over the item's earlier ones."""
        return Answer(self.reviewer, self.origin, "correction", NO_QUEUE, item, None, opinion)


@dataclass
class Corrections:
    """The answers of one action, and the targets that got one or have changed."""

    answers: list[Answer] = field(default_factory=list)
    done: list[Target] = field(default_factory=list)
    changed: list[Target] = field(default_factory=list)
    """Those whose labels are not the ones that the person saw."""
    boxes: int = 0
    repeats: int = 0
    """Machines' other boxes on the same objects, which give way to the verdict."""


@dataclass(frozen=True)
class _Standing:
    """A box of the current labels."""

    id: str
    mark: Mark
    by_machine: bool
    by_reviewer: bool


def correct_boxes(workspace: Workspace, targets: Sequence[Target], verdict: Verdict) -> Corrections:
    """The answers on the targets' boxes. There is one target an item."""
    result, standing = Corrections(), _standing(workspace, [one.item for one in targets])
    for target in targets:
        boxes, ids = standing[target.item], set(target.boxes)
        if not ids <= {box.id for box in boxes}:
            result.changed.append(target)
            continue
        is_chosen = np.array([box.id in ids and _alters(verdict, box) for box in boxes], bool)
        if is_chosen.any():
            opinion, judged, repeats = _opinion(boxes, is_chosen, verdict)
            result.answers.append(verdict.on(target.item, opinion))
            result.done.append(target)
            result.boxes, result.repeats = result.boxes + judged, result.repeats + repeats
    return result


def correct_rows(workspace: Workspace, targets: Sequence[Target], verdict: Verdict) -> Corrections:
    """The answers that give each row the verdict's class, or else the one that the person saw."""
    keys = pl.DataFrame({"id": [one.item for one in targets]}, {"id": pl.String})
    result, people = Corrections(), with_people(workspace, keys)
    if is_multi_label(workspace):
        return _correct_classes(workspace, targets, verdict, people)
    for target, (given, by) in zip(targets, people["human", "by"].rows(), strict=True):
        label = verdict.name or target.label
        if label and (given, by) != (label, REVIEW):
            opinion = Opinion(label=workspace.ontology().get(label).name)
            result.answers.append(verdict.on(target.item, opinion))
            result.done.append(target)
    return result


def _correct_classes(
    workspace: Workspace, targets: Sequence[Target], verdict: Verdict, people: pl.DataFrame
) -> Corrections:
    """Each answer says that some classes are present, and nothing of the row's others."""
    result, ontology = Corrections(), workspace.ontology()
    for target, given in zip(targets, people.iter_rows(named=True), strict=True):
        chosen = verdict.name or target.label
        names = [ontology.get(name).name for name in chosen.split(SEPARATOR)] if chosen else []
        if not all(given[f"human_{name}"] for name in names):
            result.answers.append(verdict.on(target.item, Opinion(present=tuple(names))))
            result.done.append(target)
    return result


def correct_tracks(
    workspace: Workspace, targets: Sequence[Target], verdict: Verdict, version: int
) -> Corrections:
    """The answers on whole tracks. A clip that was answered after `version` has changed."""
    result, stored, run = Corrections(), TrackAnswers(workspace), current_run(workspace)
    answered, by_clip = workspace.answers.changed_since(version, ["track"]), defaultdict(list)
    for target in targets:
        assert target.track
        by_clip[target.track[0]].append((target, target.track[1]))
    for name, chosen in by_clip.items():
        if (frames := workspace.sequences.table(name)["item"]).is_empty() or answered & {*frames}:
            result.changed += [target for target, _ in chosen]
            continue
        clip, edits = current_tracks(workspace, run, name, stored), []
        placed = clip.boxes.filter(HAS_AREA).join(clip.frames, "frame")
        for target, track in chosen:
            own = placed.filter(track=track, item=target.item)
            if (spot := next(_spots(own, target), None)) is None:
                result.changed.append(target)
            elif own["right"][0] != verdict.right or verdict.name not in (None, own["class"][0]):
                edits.append(Judge(track=spot, right=verdict.right, name=verdict.name))
                result.done.append(target)
        if edits:
            clip = edited(clip, edits, workspace.ontology())
            result.answers += as_answers(workspace, clip, verdict.reviewer, verdict.origin)
    return result


def _spots(boxes: pl.DataFrame, target: Target) -> Iterator[Spot]:
    """A relabel may give a track's id to another, so its box must be where the person saw it."""
    for frame, track, *corners in boxes.select("frame", "track", *CORNERS).rows():
        place = box_id(target.item, corners, None)
        if all(seen.startswith(place) for seen in target.boxes):
            yield Spot(frame=frame, box=tuple(corners), track=track)


def _standing(workspace: Workspace, items: list[str]) -> dict[str, list[_Standing]]:
    found: dict[str, list[_Standing]] = defaultdict(list)
    labels = CurrentLabels(workspace, Scope(items=items))
    answers = [n for n, layer in enumerate(labels.layers) if "reviewers" in layer.lineage]
    boxes = labels.boxes().filter(~pl.col("ignore"))
    boxes = boxes.with_columns(machine=BY_MACHINE, reviewed=pl.col("batch").is_in(answers))
    for row in boxes.iter_rows(named=True):
        x1, y1, x2, y2 = (row[corner] for corner in CORNERS)
        mark = Mark(name=row["class"], box=(x1, y1, x2, y2), **{k: row[k] for k in MARK_COLUMNS})
        mark = mark.suggested() if row["machine"] else mark
        id = box_id(row["item"], mark.box, mark.name)
        found[row["item"]].append(_Standing(id, mark, row["machine"], row["reviewed"]))
    return found


def _alters(verdict: Verdict, box: _Standing) -> bool:
    if verdict.name:
        return verdict.name != box.mark.name
    return not (verdict.right and box.by_reviewer)


def _opinion(
    boxes: list[_Standing], is_chosen: Bools, verdict: Verdict
) -> tuple[Opinion, int, int]:
    """The opinion on one image, how many boxes it judges, and how many of a machine's give way.

    An answer displaces the boxes of its class that overlap it, so people's are given again.
    """
    marks = [box.mark for box in boxes]

    def among(flags: Bools) -> list[Mark]:
        return [marks[row] for row in np.flatnonzero(flags)]

    chosen, may_stay = among(is_chosen), np.array([not box.by_machine for box in boxes], bool)
    rejected = [] if verdict.right and not verdict.name else chosen
    given = [m.model_copy(update={"name": verdict.name or m.name}) for m in chosen if verdict.right]
    is_left, judged = ~is_chosen, len(chosen)
    if verdict.keep_repeats:
        may_stay |= matched(marks, rejected, REJECTED_IOU)
        # Identical boxes share an id, so choosing one chose them all.
        ids = [box.id for box in boxes]
        given += (twins := [marks[ids.index(id)] for id in _repeated(ids, is_chosen)])
        judged -= len(twins)
    if verdict.name:
        is_left &= ~(may_stay & matched(marks, given, SAME_BOX_IOU))
    while is_left.any():
        displaced = matched(marks, given, SAME_OBJECT_IOU) | matched(marks, rejected, REJECTED_IOU)
        displaced |= ~may_stay & matched(marks, given, SAME_BOX_IOU, same_class=False)
        if not (again := is_left & displaced & may_stay).any():
            is_left &= displaced
            break
        given += among(again)
        is_left &= ~again
    without_masks = tuple(mark.without_shape() for mark in rejected)
    return Opinion(boxes=tuple(given), rejected=without_masks), judged, int(is_left.sum())


def _repeated(ids: list[str], is_chosen: Bools) -> list[str]:
    return [id for id in dict.fromkeys(np.array(ids)[is_chosen].tolist()) if ids.count(id) > 1]
