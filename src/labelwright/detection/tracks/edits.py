"""What a person can do to a clip's tracks, and the answers that store it.

Each edit names its track by one of its boxes, and by the version of it that the person saw.
"""

import secrets
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Literal

import numpy as np
import polars as pl
from pydantic import BaseModel, Field

from labelwright.annotations.track_paths import following_keys, packed, without_gaps
from labelwright.core.boxes import CORNERS, corners, iou, paired_iou
from labelwright.core.errors import LabelwrightError, listed
from labelwright.core.ontology import Ontology
from labelwright.core.tables import conformed, table
from labelwright.detection.tracks.clip_tracks import IS_OPEN, TRACK_BOXES, ClipTracks
from labelwright.detection.tracks.matching import with_neighbours
from labelwright.methods.merging import SAME_OBJECT_IOU
from labelwright.store.answers import NO_QUEUE, Answer, Opinion, TrackAnswer
from labelwright.store.queues import Task
from labelwright.store.workspace import Workspace

Box = tuple[float, float, float, float]
# Two tracks that overlap less than this on the frames that they share are two objects.
_ONE_OBJECT_IOU = 0.2
# A box that the page was shown differs from the stored one only by rounding.
_SHOWN_BOX_IOU = 0.9


class TrackChanged(LabelwrightError):
    """The error for an edit of a track that was answered after the person saw it."""


class Spot(BaseModel, frozen=True, allow_inf_nan=False, defer_build=True):
    """A box on one frame, which names the track that has it."""

    frame: int = Field(ge=0, lt=2**31)
    box: Box
    track: int | None = None
    """Only tells apart tracks whose boxes are the same here."""
    version: str | None = None
    """The track's `version_of` when it was shown. None takes the track as it is."""


class Judge(BaseModel, frozen=True, defer_build=True):
    """An edit that confirms or rejects a track, and may give it another class."""

    do: Literal["judge"] = "judge"
    track: Spot
    right: bool
    name: str | None = None


class Split(BaseModel, frozen=True, defer_build=True):
    """An edit that cuts a track in two. The first part keeps its id."""

    do: Literal["split"] = "split"
    track: Spot
    frame: int
    """The first frame of the second part."""


class Join(BaseModel, frozen=True, defer_build=True):
    """An edit that makes two tracks one, and confirms it."""

    do: Literal["join"] = "join"
    track: Spot
    other: Spot


class Place(BaseModel, frozen=True, defer_build=True):
    """An edit that sets a key frame. It can extend a track, or with none start one."""

    do: Literal["place"] = "place"
    track: Spot | None = None
    at: Spot
    name: str | None = None
    observed: bool | None = None
    """None leaves a box as observed or unobserved as it was."""


Edit = Annotated[Judge | Split | Join | Place, Field(discriminator="do")]


@dataclass(frozen=True)
class Clash:
    """An edit that would overturn an answer which its maker had not seen."""

    edit: int
    """Its position among the edits."""
    message: str
    redone: Edit | None
    """The same edit over that answer; None if its track has gone."""


def version_of(clip: ClipTracks, answers: Iterable[int | None]) -> str:
    """The version of a track whose boxes have these values of `answer`. The machine's is empty."""
    return ",".join(sorted(clip.answers[at].track.id for at in set(answers) if at is not None))


def reviewers_of(clip: ClipTracks, answers: Iterable[int | None]) -> list[str]:
    """Who gave the answers on a track whose boxes have these values of `answer`."""
    return sorted({clip.answers[at].reviewer for at in answers if at is not None})


def previewed(
    clip: ClipTracks, edits: Iterable[Edit], ontology: Ontology
) -> tuple[ClipTracks, list[Clash]]:
    """The clip as `edits` leave it, without those that clash with other answers; and those."""
    clashes = []
    for position, edit in enumerate(edits):
        try:
            clip = edited(clip, [edit], ontology)
        except TrackChanged as error:
            clashes.append(Clash(position, str(error), _redone(clip, edit)))
    return clip, clashes


def edited(clip: ClipTracks, edits: Iterable[Edit], ontology: Ontology) -> ClipTracks:
    """The clip as `edits` leave it, with each changed track marked `edited`.

    Raises TrackChanged if an edit would overturn an answer that its maker had not seen.
    """
    for edit in edits:
        _check_versions(clip, edit)
        own = _path(clip, edit.track) if edit.track else clip.boxes.clear()
        gone = own["track"]
        if isinstance(edit, Judge):
            name = pl.lit(ontology.get(edit.name).name) if edit.name else _class_of(own)
            own = own.with_columns(name.alias("class"), right=edit.right)
            if edit.right:  # A track that the model dropped has gaps, which are not background.
                own = _filled(clip, own, own["track"][0], name)
        elif isinstance(edit, Split):
            own = _split(own, edit.frame, clip.spare_id)
        elif isinstance(edit, Join):
            other = _path(clip, edit.other)
            own, gone = _joined(clip, own, other), pl.concat([gone, other["track"]])
        else:
            own = _placed(clip, own, edit, ontology)
        rest = clip.boxes.filter(~pl.col("track").is_in(gone.unique().implode()).fill_null(False))
        own = conformed(own.with_columns(edited=True, implied=False), TRACK_BOXES)
        retired = clip.retired | (set(gone) - set(own["track"]))
        clip = replace(clip, boxes=pl.concat([rest, own]), retired=retired)
    return clip


def track_answers(clip: ClipTracks) -> tuple[TrackAnswer, ...]:
    """The tracks that were edited, to be stored."""
    answers = []
    others = clip.boxes.filter("keep", ~pl.col("edited"), pl.col("answer").is_null())
    changed = with_neighbours(clip.boxes.filter("edited"), others)
    changed = changed.join(clip.frames, on="frame")
    for path in changed.sort("track", "frame").partition_by("track"):
        sources = [clip.answers[number].track for number in path["answer"].drop_nulls().unique()]
        replaces = sorted({one for source in sources for one in (source.id, *source.replaces)})
        answers.append(
            TrackAnswer(
                id=secrets.token_hex(8),
                sequence=clip.sequence,
                path=packed(path),
                replaces=tuple(replaces),
                track=path["track"][0],
                retired=tuple(sorted(clip.retired)),
            )
        )
    return tuple(answers)


def takes_tracks(task: Task) -> bool:
    """Whether answers on tracks can finish a task.

    Gold is answered blind, overlap unseen by others, and a suspect box on its own image.
    """
    return not (task.gold or task.focus) and task.overlap == 1


def as_answers(
    workspace: Workspace,
    clip: ClipTracks,
    reviewer: str,
    origin: str,
    asked: tuple[int, str] | None = None,
    seconds: float | None = None,
) -> list[Answer]:
    """The answers that store an edited clip, and that finish the queued frames which it answers.

    `asked` is the queue and item that the person was shown.
    """
    tracks, changed = track_answers(clip), clip.boxes.filter("edited")
    judged = changed.filter(~IS_OPEN)["track"].n_unique()
    queue, item = asked or (NO_QUEUE, clip.frames["item"][0])
    opinion = Opinion(tracks=tracks, verified=judged)
    finished = [task for task in _finished(workspace, clip) if (task.queue, task.item) != asked]
    return [
        Answer(reviewer, origin, "track", queue, item, seconds, opinion),
        *(Answer(reviewer, origin, "track", t.queue, t.item, None, Opinion()) for t in finished),
    ]


def _spots(edit: Edit) -> dict[str, Spot]:
    """The spots by which an edit names tracks, by field."""
    named = {"track": edit.track, "other": edit.other if isinstance(edit, Join) else None}
    return {name: spot for name, spot in named.items() if spot}


def _check_versions(clip: ClipTracks, edit: Edit) -> None:
    for spot in _spots(edit).values():
        if spot.version is None:
            continue
        path = _path(clip, spot)
        answers, right, name = path["answer"].unique(), path["right"][0], path["class"][0]
        if version_of(clip, answers) == spot.version:
            # The track may have been moved away from a neighbour, which has the same version.
            box = np.array([spot.box], np.float32)
            if iou(box, corners(path.filter(frame=spot.frame))).max() < _SHOWN_BOX_IOU:
                raise _gone(clip, spot)
        elif not (isinstance(edit, Judge) and edit.right == right and edit.name in (None, name)):
            who = listed(reviewers_of(clip, answers)) or "Someone"
            did = {True: "confirmed", False: "rejected"}.get(right, "changed")
            raise TrackChanged(
                f"{who} {did} track {path['track'][0]} ({name}) while you were editing it."
            )


def _redone(clip: ClipTracks, edit: Edit) -> Edit | None:
    """The edit, naming its tracks as they are now; None if one of them has gone."""
    try:
        versions = {
            name: spot.model_copy(update={"version": version_of(clip, _path(clip, spot)["answer"])})
            for name, spot in _spots(edit).items()
        }
    except TrackChanged:
        return None
    redone = edit.model_copy(update=versions)
    return None if redone == edit else redone


def _gone(clip: ClipTracks, spot: Spot) -> TrackChanged:
    return TrackChanged(
        f"No track of {clip.sequence} has the box {spot.box} on frame {spot.frame} any more. "
        "Someone may have changed it; leave this edit out, and look again."
    )


def _path(clip: ClipTracks, spot: Spot) -> pl.DataFrame:
    here = clip.boxes.filter(pl.col("track").is_not_null(), frame=spot.frame)
    overlap = iou(np.array([spot.box], np.float32), corners(here))[0]
    named = here["track"].eq_missing(spot.track).to_numpy()
    if not (overlap >= SAME_OBJECT_IOU).any():
        raise _gone(clip, spot)
    return clip.boxes.filter(track=here["track"][int((overlap + 0.02 * named).argmax())]).sort(
        "frame"
    )


def _class_of(path: pl.DataFrame) -> pl.Expr:
    """A person's name for any part of a track is its name."""
    return pl.lit(path.sort(pl.col("right").is_null(), "frame")["class"][0])


def _split(path: pl.DataFrame, frame: int, spare: int) -> pl.DataFrame:
    first, last = path["frame"][0], path["frame"][-1]
    if not first < frame <= last:
        raise LabelwrightError(
            f"Track {path['track'][0]} runs from frame {first} to {last}, so no second part can "
            f"start on frame {frame}. Choose a frame inside it, after its first."
        )
    later = pl.when(pl.col("frame") >= frame).then(pl.lit(spare, pl.Int32))
    return path.with_columns(track=later.otherwise("track"))


def _joined(clip: ClipTracks, path: pl.DataFrame, other: pl.DataFrame) -> pl.DataFrame:
    """Two tracks as one, confirmed, with the first's class. A frame's second box is rejected.

    It has the id of the one that was confirmed already, or else the lower id.
    """
    ranked = sorted((not one["right"].any(), one["track"][0]) for one in (path, other))
    ours, theirs = (track for _, track in ranked)
    if ours == theirs:
        raise LabelwrightError(f"Track {ours} cannot be joined to itself. Choose another.")
    shared = [
        a.join(b, on="frame", how="semi").sort("frame") for a, b in ((path, other), (other, path))
    ]
    seen = (shared[0]["observed"] & shared[1]["observed"]).to_numpy()
    if seen.any() and paired_iou(*map(corners, shared))[seen].mean() < _ONE_OBJECT_IOU:
        frames = shared[0]["frame"]
        raise LabelwrightError(
            f"Tracks {ours} and {theirs} are in different places on frames {frames[0]} to "
            f"{frames[-1]}, so they are two objects. Split off the part that strays, and then join."
        )
    both = pl.concat([path, other]).sort("frame", ~pl.col("observed"), maintain_order=True)
    is_first = pl.col("frame").is_first_distinct()
    doubles = both.filter(~is_first).with_columns(track=pl.lit(theirs, pl.Int32), right=False)
    return pl.concat([_filled(clip, both.filter(is_first), ours, _class_of(path)), doubles])


def _placed(clip: ClipTracks, path: pl.DataFrame, edit: Place, ontology: Ontology) -> pl.DataFrame:
    frame, (x1, y1, x2, y2) = edit.at.frame, edit.at.box
    if frame not in clip.frames["frame"]:
        raise LabelwrightError(f"The project has no frame {frame} of {clip.sequence}.")
    width, height = clip.size or (np.inf, np.inf)
    if min(x2, width) <= max(x1, 0) or min(y2, height) <= max(y1, 0):
        raise LabelwrightError(
            f"The box {edit.at.box} covers nothing of frame {frame}. Give x1, y1, x2, y2 in pixels."
        )
    is_new = path.is_empty()
    name = pl.lit(ontology.get(edit.name or "").name) if edit.name or is_new else _class_of(path)
    row = path.filter(frame=frame)
    if row.is_empty():
        row = table(TRACK_BOXES, {"frame": [frame]}, {"observed": True})
    row = row.with_columns(
        **{corner: pl.lit(at, pl.Float32) for corner, at in zip(CORNERS, edit.at.box, strict=True)},
        observed=pl.col("observed") if edit.observed is None else pl.lit(edit.observed),
        key=True,
    )
    track = clip.spare_id if is_new else path["track"][0]
    return _filled(clip, pl.concat([path.filter(pl.col("frame") != frame), row]), track, name)


def _filled(clip: ClipTracks, path: pl.DataFrame, track: int, name: pl.Expr) -> pl.DataFrame:
    """A confirmed track with no gap. Nobody saw the boxes that fill one, so they are unobserved."""
    whole = without_gaps(path, clip.frames).with_columns(
        name.alias("class"), track=pl.lit(track, pl.Int32), right=True
    )
    return conformed(following_keys(whole, clip.rate), TRACK_BOXES)


def _finished(workspace: Workspace, clip: ClipTracks) -> Sequence[Task]:
    states = clip.boxes.group_by("frame").agg(
        done=pl.col("edited").any() & ~(IS_OPEN & pl.col("keep")).any()
    )
    items = set(clip.frames.join(states.filter("done"), on="frame")["item"])
    return [
        task for task in workspace.queues.waiting() if task.item in items and takes_tracks(task)
    ]
