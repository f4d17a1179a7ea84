"""People's answers in the project's present classes, after renames, merges and removals."""

import base64
import io
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from labelwright.core.class_history import UNCHANGED, Renaming, is_removed
from labelwright.methods.merging import SAME_OBJECT_IOU
from labelwright.methods.overlaps import close_pairs

if TYPE_CHECKING:
    from labelwright.store.answers import Answer, Mark, Opinion, TrackAnswer


def in_present_classes(answers: list["Answer"], renamings: Sequence[Renaming]) -> list["Answer"]:
    """`answers` are oldest first, and each has the renaming for the time that it was given."""
    if all(renaming is UNCHANGED for renaming in renamings):
        return answers
    by_item = defaultdict(list)
    for place, answer in enumerate(answers):
        by_item[answer.item].append(place)
    result = list(answers)
    for places in by_item.values():
        own, names = [answers[p] for p in places], [renamings[p] for p in places]
        for place, opinion in zip(places, _merged(own, names), strict=True):
            result[place] = replace(answers[place], opinion=_renamed(opinion, renamings[place]))
    return result


def _merged(answers: list["Answer"], renamings: list[Renaming]) -> list["Opinion"]:
    """One item's opinions. A merged class is complete only if all of its former classes are."""
    opinions = [answer.opinion for answer in answers]
    in_part = [r.incomplete(o.complete) for o, r in zip(opinions, renamings, strict=True)]
    if not any(in_part):
        return opinions
    covered: set[int] = set()
    whole: set[str] = set()
    for opinion, names, partial in zip(opinions, renamings, in_part, strict=True):
        covered = covered.union(*map(names.parts, opinion.complete))
        whole |= {names.present(name) for name in opinion.complete if name not in partial}
    for place, (answer, names) in enumerate(zip(answers, renamings, strict=True)):
        for name in in_part[place]:
            _overrule(answers, opinions, renamings, place, names.parts(name))
        # Where several answers together cover the class, the first carries that and the rest add.
        first = [n for n in in_part[place] if names.needed(n) <= covered]
        first = [name for name in first if names.present(name) not in whole]
        whole |= set(map(names.present, first))
        complete = [n for n in answer.opinion.complete if n in first or n not in in_part[place]]
        opinions[place] = opinions[place].model_copy(update={"complete": tuple(complete)})
    return opinions


def _overrule(
    answers: list["Answer"],
    opinions: list["Opinion"],
    renamings: list[Renaming],
    place: int,
    parts: frozenset[int],
) -> None:
    """Keep the force of an answer that was complete for only these parts of a merged class."""
    answer = answers[place]
    for other_place, (other, names) in enumerate(zip(answers, renamings, strict=True)):
        marks = opinions[other_place].boxes
        covered = [m for m in marks if m.name and (own := names.parts(m.name)) and own <= parts]
        is_peer = other.queue == answer.queue and other.reviewer != answer.reviewer
        if is_peer and answer.kind != "ruling":
            denied = _unmatched([mark for mark in covered if not mark.ignore], answer.opinion.boxes)
            rejected = (*opinions[place].rejected, *denied)
            opinions[place] = opinions[place].model_copy(update={"rejected": rejected})
        elif (other.queue, other_place) < (answer.queue, place):
            replaced = set(covered)
            kept = tuple(mark for mark in marks if mark not in replaced)
            opinions[other_place] = opinions[other_place].model_copy(update={"boxes": kept})


def _unmatched(marks: Sequence["Mark"], others: Sequence["Mark"]) -> list["Mark"]:
    ours, theirs = (
        np.array([m.box for m in own], np.float32).reshape(-1, 4) for own in (marks, others)
    )
    found = set(close_pairs(ours, theirs, SAME_OBJECT_IOU).first.tolist())
    return [mark for row, mark in enumerate(marks) if row not in found]


def _renamed(opinion: "Opinion", names: Renaming) -> "Opinion":
    boxed = {mark.name for mark in opinion.boxes}
    # With none of a merged class in the image, there is none of any class that it consisted of.
    absent = [
        own for name in opinion.complete if name not in boxed for own in names.split_off(name)
    ]
    complete = dict.fromkeys([*map(names.present, opinion.complete), *absent])
    return opinion.model_copy(
        update={
            "boxes": _renamed_marks(opinion.boxes, names),
            "rejected": _renamed_marks(opinion.rejected, names),
            "complete": tuple(name for name in complete if not is_removed(name)),
            "label": opinion.label and names.present(opinion.label),
            "tracks": tuple(_renamed_track(track, names) for track in opinion.tracks),
        }
    )


def _renamed_marks(marks: Sequence["Mark"], names: Renaming) -> tuple["Mark", ...]:
    changes = names.changes({mark.name for mark in marks if mark.name})
    return tuple(
        mark.model_copy(update={"name": new}) if new else mark
        for mark in marks
        if not is_removed(new := changes.get(mark.name or "", ""))
    )


def _renamed_track(track: "TrackAnswer", names: Renaming) -> "TrackAnswer":
    path = pl.read_parquet(base64.b64decode(track.path))
    columns = pl.selectors.by_name("class", "was_class", require_all=False)
    changes = names.changes({name for column in path.select(columns) for name in column if name})
    if not changes:
        return track
    buffer = io.BytesIO()
    path.with_columns(columns.replace(changes)).write_parquet(buffer, statistics=False)
    return track.model_copy(update={"path": base64.b64encode(buffer.getvalue()).decode()})
