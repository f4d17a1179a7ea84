"""People's answers. Rows are only ever appended, and only here: an undo is one more row."""

import base64
import io
import sqlite3
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import polars as pl
from pydantic import BaseModel, create_model

from labelwright.core import attributes, geometry
from labelwright.core.boxes import iou
from labelwright.core.class_history import UNCHANGED, Renaming, is_removed
from labelwright.methods.merging import SAME_OBJECT_IOU
from labelwright.methods.overlaps import close_pairs
from labelwright.store.ontologies import Ontologies
from labelwright.store.reviewers import register, stored_name

Kind = Literal["item", "box", "ruling", "correction", "skip", "check", "track", "held", "dismissed"]
"""A whole image or row; one box; an adjudication; a change made with the earlier answers in view;
a pass; a reply to a honeypot; tracks, which finish a frame's task and say nothing of the frame as
a whole; an answer that waits in a conflict; and the choice to leave such an answer unused."""
OPINIONS: tuple[Kind, ...] = ("item", "box", "ruling", "correction")
_IS_OPINION = f"kind IN {OPINIONS}"
_IS_GOLD = "coalesce((SELECT gold FROM queues WHERE queues.id = queue), 0)"
PAGE, SIMULATED = "page", "simulated"
_BY_PERSON = "person"
NO_QUEUE = 0
"""The queue of an answer that nobody had asked for."""


class _Box(BaseModel, frozen=True, defer_build=True):
    name: str | None
    """None only on an ignore region that holds for every class."""
    box: tuple[float, float, float, float]
    ignore: bool = False
    drawn: bool = False
    """Drawn or reshaped by the person, as opposed to confirmed as it was shown."""


MARK_COLUMNS = geometry.schema(of_track=False)
"""The optional columns of a box that a mark stores, each as a field of its own."""

if TYPE_CHECKING:

    class _BoxWithColumns(_Box, frozen=True):
        mask: str | None = None
        text: str | None = None
        obb: tuple[float, ...] | None = None
        keypoints: str | None = None
        attributes: str | None = None
        mask_by: str | None = None

else:
    _BoxWithColumns = create_model(
        "_BoxWithColumns",
        __base__=_Box,
        **{name: (geometry.value_type(kind) | None, None) for name, kind in MARK_COLUMNS.items()},
    )


class Mark(_BoxWithColumns, frozen=True):
    """A box that a person confirmed, drew or rejected."""

    @property
    def has_own_mask(self) -> bool:
        """Whether it has a mask that a person drew."""
        return bool(self.mask and not self.mask_by)

    def columns(self, **rules: object) -> dict[str, Any]:
        """Its optional columns that have a value, chosen by `rules` as in `geometry.names`."""
        values = {name: getattr(self, name) for name in geometry.names(of_track=False, **rules)}
        return {name: value for name, value in values.items() if value is not None}

    def without_shape(self) -> "Mark":
        """A copy without its mask, oriented box and keypoints."""
        return self.model_copy(update=dict.fromkeys(self.columns(on_edit="follow")))

    def moved(self, box: tuple[float, float, float, float]) -> "Mark":
        """A copy with another box, which its shape has followed.

        A person's mask marks pixels, so it stays where it is while the box is only corrected.
        """
        columns = self.columns()
        if self.has_own_mask and iou(np.array([self.box]), np.array([box])) >= SAME_OBJECT_IOU:
            del columns["mask"]
        return self.model_copy(update={"box": box, **geometry.moved(columns, self.box, box)})

    def filled_from(self, other: "Mark", among: Collection[str] = geometry.DESCRIBING) -> "Mark":
        """A copy that takes those of these columns which it lacks from a box of the same object.

        A machine's mask gives way to a person's.
        """
        # Corners are rounded on their way through a file, which is no reason to stretch a mask.
        is_moved = not np.allclose(self.box, other.box, rtol=0, atol=0.51)
        given = (other.moved(self.box) if is_moved else other).columns()
        changes = {name: given.get(name) for name in among if getattr(self, name) is None}
        if "mask" in among and not self.has_own_mask:
            if other.has_own_mask or not (self.mask or self.mask_by):
                changes |= {"mask": given.get("mask"), "mask_by": other.mask_by}
            else:
                changes.pop("mask", None)
        if "attributes" in among:
            changes["attributes"] = attributes.joined(self.attributes, other.attributes)
        return self.model_copy(update=changes)

    def suggested(self) -> "Mark":
        """A copy of a machine's box, whose mask stays the machine's when a person confirms it."""
        by_machine = {"mask_by": geometry.MASK_BY_MACHINE}
        return self.model_copy(update=by_machine) if self.mask else self


class TrackAnswer(BaseModel, frozen=True, defer_build=True):
    """One track as a person left it. It holds every box, so no later run can change it."""

    id: str
    sequence: str
    path: str
    """Its boxes, as `annotations.track_paths.packed` writes them."""
    replaces: tuple[str, ...] = ()
    """Every earlier answer that it was made from, however long ago."""
    track: int | None = None
    """The id that the person saw, which it keeps. Format 6 stored none."""
    retired: tuple[int, ...] = ()
    """The clip's ids that joins have used up, so that no other object gets one."""


class Held(BaseModel, frozen=True, defer_build=True):
    """What an answer that waits in a conflict was given as."""

    kind: Kind
    version: int
    """The version of the log that its reviewer had seen."""


class Opinion(BaseModel, frozen=True, defer_build=True):
    """The content of an answer: its boxes, tracks or label, and the classes that it completes."""

    boxes: tuple[Mark, ...] = ()
    rejected: tuple[Mark, ...] = ()
    complete: tuple[str, ...] = ()
    """The classes of which there is nothing else in the image."""
    tracks: tuple[TrackAnswer, ...] = ()
    label: str | None = None
    """A row's class."""
    present: tuple[str, ...] = ()
    """The classes that a multi-label row has."""
    absent: tuple[str, ...] = ()
    """The classes that a row doesn't have. "None of these" lists all that there were."""
    caught: bool | None = None
    """Whether a honeypot was turned down."""
    verified: int = 0
    """How many of the machine's suggestions the person judged to give this answer."""
    afresh: bool = False
    """On a correction: it stands in place of all earlier answers, and not on top of them."""
    held: Held | None = None
    resolves: int | None = None
    """The id of the held answer whose conflict this one ends."""

    @property
    def row_classes(self) -> dict[str, bool]:
        """Each class that it judges on a row, with whether the row has it."""
        given = (*self.present, *([self.label] if self.label else []))
        return dict.fromkeys(self.absent, False) | dict.fromkeys(given, True)


@dataclass(frozen=True, slots=True)
class Answer:
    """One reviewer's reply about one item."""

    reviewer: str
    origin: str
    """`page`, `simulated`, or the format of the file that brought it back."""
    kind: Kind
    queue: int
    item: str
    seconds: float | None
    """Measured on the page alone."""
    opinion: Opinion
    gold: bool = field(default=False, compare=False)
    """It was given blind, in an audit's queue. The store sets this and the rest as it reads."""
    id: int = field(default=0, compare=False)
    request: str = field(default="", compare=False)
    created: str = field(default="", compare=False)
    """In UTC, as SQLite writes it."""

    def held_at(self, version: int) -> "Answer":
        """The answer as it waits in a conflict, having been made on this version of the log."""
        held = Held(kind=self.kind, version=version)
        return replace(self, kind="held", opinion=self.opinion.model_copy(update={"held": held}))


class Answers:
    """The log of people's answers, read in the project's present classes."""

    def __init__(self, connection: sqlite3.Connection, ontologies: Ontologies) -> None:
        self._db = connection
        self._ontologies = ontologies

    def append(self, request: str, answers: Sequence[Answer]) -> None:
        """Store a request's answers, all or none. A request that is repeated counts once.

        They are on disk when it returns.
        """
        with self._db:
            self._db.execute("BEGIN IMMEDIATE")
            if self.has(request):
                return
            self._ontologies.record()  # The settings may have been edited by hand.
            given = dict.fromkeys(answer.reviewer for answer in answers)
            names = {name: register(self._db, name) for name in given}
            self._db.executemany(
                """INSERT INTO answers
                (request, part, reviewer, origin, kind, queue, item, seconds, body)
                VALUES (?, ?, ?, ?, ?, nullif(?, 0), ?, ?, ?)""",
                (
                    (
                        *(request, part, names[a.reviewer], a.origin, a.kind, a.queue, a.item),
                        *(a.seconds, _body(a.opinion)),
                    )
                    for part, a in enumerate(answers)
                ),
            )

    def undo(self, request: str, reviewer: str, undone: str) -> None:
        """Take back one of the reviewer's own requests."""
        with self._db:
            self._db.execute(
                """INSERT OR IGNORE INTO answers (request, part, reviewer, origin, kind, undoes)
                SELECT ?, 0, reviewer, origin, 'undo', request FROM standing
                WHERE request = ? AND reviewer = ? LIMIT 1""",
                (request, undone, stored_name(self._db, reviewer)),
            )

    def has(self, request: str) -> bool:
        """Whether this request was already stored."""
        query = "SELECT 1 FROM answers WHERE request = ?"
        return self._db.execute(query, (request,)).fetchone() is not None

    def is_on_one_item(self, request: str) -> bool:
        """Whether all of a request's answers are on the same item."""
        query = """SELECT count(*) FROM
            (SELECT DISTINCT item FROM answers WHERE request = ? LIMIT 2)"""
        return bool(self._db.execute(query, (request,)).fetchone()[0] == 1)

    def standing(self, kinds: Iterable[Kind] = OPINIONS, item: str | None = None) -> list[Answer]:
        """The answers of these kinds that were not undone, oldest first."""
        kinds = list(kinds)
        where = f"kind IN ({', '.join('?' * len(kinds))}){' AND item = ?' if item else ''}"
        return self._read(where, [*kinds, *([item] if item else [])])

    def since_ontology(self, version: int, kinds: Iterable[Kind]) -> list[Answer]:
        """Those of `standing` that were given under this version of the ontology or a later one."""
        kinds, renaming = list(kinds), self._ontologies.renaming
        first = bisect_left(
            range(self.version() + 1), version, key=lambda n: renaming("answers", n).version
        )
        return self._read(f"kind IN ({', '.join('?' * len(kinds))}) AND id >= {first}", kinds)

    def on_shared_items(self) -> list[Answer]:
        """The standing opinions on items that more than one reviewer answered."""
        shared = "SELECT item FROM answers GROUP BY item HAVING count(DISTINCT reviewer) > 1"
        return self._read(f"{_IS_OPINION} AND item IN ({shared})", ())

    def history(self, item: str) -> list[tuple[Answer, bool]]:
        """Every answer that was ever given on an item, oldest first, and whether it stands."""
        rows = self._db.execute("SELECT id FROM standing WHERE item = ?", (item,))
        standing = {number for (number,) in rows}
        answers = self._read("item = ?", (item,), "answers")
        return [(answer, answer.id in standing) for answer in answers]

    def held(self, reviewer: str) -> list[Answer]:
        """A reviewer's answers that wait in a conflict, oldest first."""
        where = """kind = 'held' AND reviewer = ? AND NOT EXISTS (SELECT 1 FROM standing AS later
            WHERE later.item = own.item AND json_extract(later.body, '$.resolves') = own.id)"""
        return self._read(where, (stored_name(self._db, reviewer),))

    def resolutions(self, request: str) -> list[str]:
        """The standing requests that ended the conflicts of this one."""
        rows = self._db.execute(
            """SELECT later.request FROM answers AS own JOIN standing AS later USING (item)
            WHERE own.request = ? AND own.kind = 'held'
            AND json_extract(later.body, '$.resolves') = own.id""",
            (request,),
        )
        return [later for (later,) in rows]

    def changed_since(self, version: int, kinds: Iterable[Kind] = (*OPINIONS, "track")) -> set[str]:
        """The items on which an answer of these kinds was given or undone after a `version`."""
        rows = self._db.execute(
            """SELECT item, kind FROM answers WHERE id > ?1
            UNION SELECT undone.item, undone.kind FROM answers AS undo
            JOIN answers AS undone ON undone.request = undo.undoes WHERE undo.id > ?1""",
            (version,),
        )
        wanted = set(kinds)
        return {item for item, kind in rows if kind in wanted}

    def count(self, kind: Kind) -> int:
        """How many answers of a kind stand, in the queues that are not withdrawn."""
        query = """SELECT count(*) FROM standing JOIN queues ON queues.id = queue
            WHERE kind = ? AND NOT withdrawn"""
        return int(self._db.execute(query, (kind,)).fetchone()[0])

    def partial(self, reviewer: str) -> list[str]:
        """The images that a reviewer saved as partial, and that nobody has finished since."""
        rows = self._db.execute(
            f"""SELECT item FROM standing AS own WHERE reviewer = ? AND kind = 'item'
            AND origin = '{PAGE}' AND json_extract(body, '$.label', '$.present', '$.absent')
                = json_array(NULL, NULL, NULL)
            AND NOT EXISTS (SELECT 1 FROM standing AS later
                WHERE later.item = own.item AND later.id >= own.id AND later.{_IS_OPINION}
                AND json_extract(later.body, '$.complete') IS NOT NULL)
            GROUP BY item ORDER BY min(id)""",
            (stored_name(self._db, reviewer),),
        )
        return [item for (item,) in rows]

    def items(self, *, only_gold: bool = False) -> pl.Series:
        """The items that have an opinion which was not undone."""
        rows = self._db.execute(
            f"SELECT DISTINCT item FROM standing WHERE {_IS_OPINION} AND {_IS_GOLD} >= ?",
            (only_gold,),
        )
        return pl.Series("item", [item for (item,) in rows], pl.String)

    def reviewed_by(self, reviewer: str) -> set[str]:
        """Every item that this reviewer has ever replied to."""
        query = "SELECT item FROM answers WHERE reviewer = ?"
        rows = self._db.execute(query, (stored_name(self._db, reviewer),))
        return {item for (item,) in rows}

    def newest_to_learn_from(self) -> datetime | None:
        """The time of the newest answer that may be trained on, which gold may not."""
        (created,) = self._db.execute(
            f"SELECT max(created) FROM standing WHERE {_IS_OPINION} AND NOT {_IS_GOLD}"
        ).fetchone()
        return datetime.fromisoformat(f"{created}Z") if created else None

    def version(self) -> int:
        """A number that grows with every answer and every undo."""
        return int(self._db.execute("SELECT coalesce(max(id), 0) FROM answers").fetchone()[0])

    def _read(self, where: str, values: Sequence[str], table: str = "standing") -> list[Answer]:
        rows = self._db.execute(
            f"""SELECT reviewer, origin, kind, coalesce(queue, 0), item, seconds, body,
            {_IS_GOLD}, id, request, created FROM {table} AS own WHERE {where} ORDER BY id""",
            values,
        ).fetchall()
        answers = [_answer(*row) for row in rows]
        renamings = [self._ontologies.renaming("answers", answer.id) for answer in answers]
        return _in_present_classes(answers, renamings)


def _body(opinion: Opinion) -> str:
    return _with_makers(opinion, {None: _BY_PERSON}).model_dump_json(exclude_defaults=True)


def _with_makers(opinion: Opinion, makers: dict[str | None, str | None]) -> Opinion:
    """The opinion with the `mask_by` of its masks replaced."""
    if not any(mark.mask for mark in opinion.boxes):
        return opinion
    boxes = tuple(
        mark.model_copy(update={"mask_by": makers[mark.mask_by]})
        if mark.mask and mark.mask_by in makers
        else mark
        for mark in opinion.boxes
    )
    return opinion.model_copy(update={"boxes": boxes})


def _answer(*row: Any) -> Answer:
    reviewer, origin, kind, queue, item, seconds, body, gold, *logged = row
    # Up to format 8 no maker was stored, and the app's masks were all a segmenter's.
    unstated = geometry.MASK_BY_MACHINE if origin == PAGE else None
    opinion = _with_makers(Opinion.model_validate_json(body), {_BY_PERSON: None, None: unstated})
    return Answer(reviewer, origin, kind, queue, item, seconds, opinion, bool(gold), *logged)


def _in_present_classes(answers: list[Answer], renamings: Sequence[Renaming]) -> list[Answer]:
    """`answers` are oldest first, and each has the renaming for the time that it was given."""
    if all(renaming is UNCHANGED for renaming in renamings):
        return answers
    by_item = defaultdict(list)
    for place, answer in enumerate(answers):
        by_item[answer.item].append(place)
    result = list(answers)
    for places in by_item.values():
        own, names = [answers[p] for p in places], [renamings[p] for p in places]
        opinions = _merged_absences(own, _merged(own, names), names)
        for place, opinion in zip(places, opinions, strict=True):
            result[place] = replace(answers[place], opinion=_renamed(opinion, renamings[place]))
    return result


def _merged(answers: list[Answer], renamings: list[Renaming]) -> list[Opinion]:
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


def _merged_absences(
    answers: list[Answer], opinions: list[Opinion], renamings: list[Renaming]
) -> list[Opinion]:
    """One row's opinions. A merged class is absent only once all of its former classes are."""
    denied: set[int] = set()
    for place, (answer, names) in enumerate(zip(answers, renamings, strict=True)):
        opinion = opinions[place]
        if not (opinion.present or opinion.absent):
            continue
        denied.difference_update(*map(names.parts, opinion.present))
        denied.update(*map(names.parts, opinion.absent))
        absent = tuple(name for name in opinion.absent if names.needed(name) <= denied)
        opinions[place] = opinion.model_copy(update={"absent": absent})
        # What it denies of a part still takes back what an earlier answer gave for that part.
        in_part = {part for name in {*opinion.absent} - {*absent} for part in names.parts(name)}
        for at in range(place if in_part else 0):
            earlier = opinions[at]
            left = tuple(n for n in earlier.present if not renamings[at].parts(n) <= in_part)
            if answer.gold == answers[at].gold:
                opinions[at] = earlier.model_copy(update={"present": left})
    return opinions


def _overrule(
    answers: list[Answer],
    opinions: list[Opinion],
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
        is_earlier = (other.queue, other_place) < (answer.queue, place)
        if "correction" in (answer.kind, other.kind):
            is_peer, is_earlier = False, other_place < place
        if is_peer and answer.kind != "ruling":
            denied = _unmatched([mark for mark in covered if not mark.ignore], answer.opinion.boxes)
            rejected = (*opinions[place].rejected, *denied)
            opinions[place] = opinions[place].model_copy(update={"rejected": rejected})
        elif is_earlier:
            replaced = set(covered)
            kept = tuple(mark for mark in marks if mark not in replaced)
            opinions[other_place] = opinions[other_place].model_copy(update={"boxes": kept})


def _unmatched(marks: Sequence[Mark], others: Sequence[Mark]) -> list[Mark]:
    ours, theirs = (
        np.array([m.box for m in own], np.float32).reshape(-1, 4) for own in (marks, others)
    )
    found = set(close_pairs(ours, theirs, SAME_OBJECT_IOU).first.tolist())
    return [mark for row, mark in enumerate(marks) if row not in found]


def _renamed(opinion: Opinion, names: Renaming) -> Opinion:
    boxed = {mark.name for mark in opinion.boxes}
    # With none of a merged class in the image, there is none of any class that it consisted of.
    absent = [
        own for name in opinion.complete if name not in boxed for own in names.split_off(name)
    ]
    complete = dict.fromkeys([*map(names.present, opinion.complete), *absent])
    present = dict.fromkeys(map(names.present, opinion.present))
    lacking = (own for n in opinion.absent for own in (names.present(n), *names.split_off(n)))
    return opinion.model_copy(
        update={
            "present": tuple(name for name in present if not is_removed(name)),
            "absent": tuple(
                name for name in dict.fromkeys(lacking) if not (is_removed(name) or name in present)
            ),
            "boxes": _renamed_marks(opinion.boxes, names),
            "rejected": _renamed_marks(opinion.rejected, names),
            "complete": tuple(name for name in complete if not is_removed(name)),
            "label": opinion.label and names.present(opinion.label),
            "tracks": tuple(_renamed_track(track, names) for track in opinion.tracks),
        }
    )


def _renamed_marks(marks: Sequence[Mark], names: Renaming) -> tuple[Mark, ...]:
    changes = names.changes({mark.name for mark in marks if mark.name})
    return tuple(
        mark.model_copy(update={"name": new}) if new else mark
        for mark in marks
        if not is_removed(new := changes.get(mark.name or "", ""))
    )


def _renamed_track(track: TrackAnswer, names: Renaming) -> TrackAnswer:
    path = pl.read_parquet(base64.b64decode(track.path))
    columns = pl.selectors.by_name("class", "was_class", require_all=False)
    changes = names.changes({name for column in path.select(columns) for name in column if name})
    if not changes:
        return track
    buffer = io.BytesIO()
    path.with_columns(columns.replace(changes)).write_parquet(buffer, statistics=False)
    return track.model_copy(update={"path": base64.b64encode(buffer.getvalue()).decode()})
