"""Review by track from Python, and what `explain` and `status` say of it."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from labelwright.annotations.recording import record
from labelwright.annotations.review_status import TrackCounts
from labelwright.annotations.track_paths import HAS_AREA
from labelwright.core.boxes import CORNERS
from labelwright.core.errors import LabelwrightError, check_choice, listed
from labelwright.detection.tracks.answers import TrackAnswers
from labelwright.detection.tracks.clip_tracks import (
    ClipTracks,
    answered_clips,
    current_tracks,
    track_table,
    tracked_sequences,
)
from labelwright.detection.tracks.edits import (
    Edit,
    Join,
    Judge,
    Place,
    Split,
    Spot,
    as_answers,
    edited,
)
from labelwright.store.current_run import current_run
from labelwright.store.runs import Run
from labelwright.store.workspace import Workspace

PYTHON = "python"
_DROPPED = "It runs on past a reviewed track, so it is unknown until someone confirms it."


@dataclass(frozen=True)
class TrackChanges:
    """Edits to one track, made in this order. A verdict or name is for the part before a split."""

    join: int | None = None
    boxes: Mapping[int, Sequence[float]] | None = None
    split: int | None = None
    right: bool | None = None
    name: str | None = None


def tracks(workspace: Workspace, sequence: str | None) -> pl.DataFrame:
    """A table with a row for each track of one clip, or of all, as people have left it."""
    stored, run = TrackAnswers(workspace), current_run(workspace)
    names = _sequences(workspace, stored, sequence)
    return pl.concat(_listed(current_tracks(workspace, run, name, stored)) for name in names)


def review_track(
    workspace: Workspace, sequence: str | None, track: int, changes: TrackChanges, reviewer: str
) -> pl.DataFrame:
    """Store a person's changes to one track, and return its clip's `tracks`."""
    stored = TrackAnswers(workspace)
    names = _sequences(workspace, stored, sequence)
    if len(names) > 1:
        raise LabelwrightError(f"Say which clip the track is in: `sequence` is {listed(names, 5)}.")
    if changes == TrackChanges():
        raise LabelwrightError("Say what to do: give `right`, `name`, `split`, `join` or `boxes`.")
    clip = current_tracks(workspace, current_run(workspace), names[0], stored)

    def make(edit: Edit) -> ClipTracks:
        return edited(clip, [edit], workspace.ontology())

    if changes.join is not None:
        clip = make(Join(track=_spot(clip, track), other=_spot(clip, changes.join)))
        track = clip.boxes.filter("edited", "right")["track"][0]
    for frame, box in (changes.boxes or {}).items():
        clip = make(Place(track=_spot(clip, track), at=_given(frame, box)))
    if changes.split is not None:
        clip = make(Split(track=_spot(clip, track), frame=changes.split))
    if changes.right is not None or changes.name:
        right = changes.right is None or bool(changes.right)
        clip = make(Judge(track=_spot(clip, track), right=right, name=changes.name))
    record(workspace, secrets.token_hex(16), as_answers(workspace, clip, reviewer, PYTHON))
    return tracks(workspace, clip.sequence)


def track_counts(workspace: Workspace) -> TrackCounts:
    """The counts that `status` shows."""
    stored = TrackAnswers(workspace)
    verdicts: dict[str, tuple[bool | None, int]] = {}
    for name in stored.sequences():
        clip = stored.on(workspace, name)
        sums = clip.boxes.group_by("answer").agg(pl.col("right").first(), pl.len())
        verdicts |= {clip.tracks[at].track.id: (right, boxes) for at, right, boxes in sums.rows()}
    return TrackCounts(
        confirmed=sum(right is True for right, _ in verdicts.values()),
        rejected=sum(right is False for right, _ in verdicts.values()),
        boxes=sum(boxes for right, boxes in verdicts.values() if right),
        set_aside=stored.set_aside(verdicts),
    )


class FrameTracks:
    """What people's tracks come to on one frame, as `explain` shows it."""

    def __init__(self, workspace: Workspace, run: Run | None, item: str) -> None:
        names = [name for name, _ in workspace.sequences.of_item(item)]
        self.answered: list[dict[str, Any]] = []
        """The boxes of people's tracks, each with the run's `label` that it displaced."""
        self._changes: dict[int, tuple[dict[str, Any], str]] = {}
        for clip in answered_clips(workspace, run, names)[:1] if names else []:
            self._read(clip, clip.frames.filter(item=item)["frame"][0])

    def applied_to(self, label: dict[str, Any]) -> dict[str, Any]:
        """A label of `explain`, with its track's present id and what became of it."""
        changes, outcome = self._changes.get(int(label["id"].rpartition(":")[2]), ({}, ""))
        return label | changes | {"rule": f"{label['rule']} {outcome}".rstrip()}

    def _read(self, clip: ClipTracks, frame: int) -> None:
        here = clip.boxes.filter(frame=frame).sort("track")
        self.answered = [
            {
                **{k: row[k] for k in ("track", "class", "right", "observed", "key", "label")},
                "box": [round(row[corner], 2) for corner in CORNERS],
                "reviewer": clip.answers[row["answer"]].reviewer,
            }
            for row in here.drop_nulls("answer").iter_rows(named=True)
        ]
        kept = set(clip.machine.filter("keep", frame=frame)["label"])
        for label, track, keep in here.drop_nulls("label")["label", "track", "keep"].rows():
            is_dropped = label in kept and not keep
            self._changes[label] = {"track": track}, _DROPPED if is_dropped else ""
        taken = clip.displaced.filter(frame=frame)["label", "answer", "track", "class", "right"]
        for label, answer, track, name, right in taken.rows():
            outcome = f"put it in track {track}"
            if right:
                outcome = f"confirmed its track as {name}, and that box is in track {track}"
            elif right is False:
                outcome = "rejected its track, so it is not exported"
            verdict = {True: "confirmed", False: "rejected"}.get(right)
            sentence = f"Then {clip.answers[answer].reviewer} {outcome}."
            self._changes[label] = {"track": track, "review": verdict}, sentence


def _sequences(workspace: Workspace, stored: TrackAnswers, sequence: str | None) -> list[str]:
    names = list(dict.fromkeys([*tracked_sequences(workspace.runs.get(None)), *stored.sequences()]))
    if not names:
        raise LabelwrightError("The last run has no tracks. Run `labelwright label` on a clip.")
    if sequence is None:
        return names
    check_choice("sequence", sequence, names)
    return [sequence]


def _listed(clip: ClipTracks) -> pl.DataFrame:
    return track_table(clip.boxes).select(pl.lit(clip.sequence).alias("sequence"), pl.all())


def _spot(clip: ClipTracks, track: int) -> Spot:
    own = clip.boxes.filter(HAS_AREA, track=track).sort("frame")
    if own.is_empty():
        raise LabelwrightError(
            f"{clip.sequence} has no track {track}. `Project.tracks()` lists them."
        )
    return Spot(frame=own["frame"][0], box=own[CORNERS].row(0), track=track)


def _given(frame: int, box: Sequence[float]) -> Spot:
    try:
        return Spot.model_validate({"frame": frame, "box": tuple(box)})
    except (TypeError, ValueError) as error:
        raise LabelwrightError(
            f"`boxes` has {frame!r}: {box!r}. Give a frame's number, and x1, y1, x2, y2 in pixels."
        ) from error
