"""Review by track from Python, and what `explain` and `status` say of it."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from labelwright.core.boxes import CORNERS
from labelwright.core.errors import LabelwrightError, check_choice, listed
from labelwright.store.runs import Run
from labelwright.store.workspace import Workspace
from labelwright.workflows.answering.recording import record
from labelwright.workflows.track_review.edits import Edit, Join, Judge, Place, Split, Spot, edited
from labelwright.workflows.track_review.paths import HAS_AREA, unpacked
from labelwright.workflows.track_review.recording import as_answers
from labelwright.workflows.track_review.reel import (
    Reel,
    answered_reels,
    machine_reel,
    standing_tracks,
    track_table,
    tracked_sequences,
    with_answers,
)

PYTHON = "python"


@dataclass(frozen=True)
class TrackChanges:
    """They are made in this order. The verdict and name are for the part before a split."""

    join: int | None = None
    boxes: Mapping[int, Sequence[float]] | None = None
    split: int | None = None
    right: bool | None = None
    name: str | None = None


@dataclass(frozen=True)
class TrackCounts:
    confirmed: int
    rejected: int
    boxes: int
    """Of the confirmed tracks."""


def tracks(workspace: Workspace, sequence: str | None) -> pl.DataFrame:
    names = _sequences(workspace, sequence)
    return pl.concat(_listed(_reel(workspace, name)) for name in names)


def review_track(
    workspace: Workspace, sequence: str | None, track: int, changes: TrackChanges, reviewer: str
) -> pl.DataFrame:
    names = _sequences(workspace, sequence)
    if len(names) > 1:
        raise LabelwrightError(f"Say which clip the track is in: `sequence` is {listed(names, 5)}.")
    if changes == TrackChanges():
        raise LabelwrightError("Say what to do: give `right`, `name`, `split`, `join` or `boxes`.")
    reel = _reel(workspace, names[0])

    def make(edit: Edit) -> Reel:
        return edited(reel, [edit], workspace.ontology())

    if changes.join is not None:
        reel = make(Join(track=_spot(reel, track), other=_spot(reel, changes.join)))
    for frame, box in (changes.boxes or {}).items():
        reel = make(Place(track=_spot(reel, track), at=_given(frame, box)))
    if changes.split is not None:
        reel = make(Split(track=_spot(reel, track), frame=changes.split))
    if changes.right is not None or changes.name:
        right = changes.right is None or bool(changes.right)
        reel = make(Judge(track=_spot(reel, track), right=right, name=changes.name))
    record(workspace, secrets.token_hex(16), as_answers(workspace, reel, reviewer, PYTHON))
    return tracks(workspace, reel.sequence)


def track_counts(workspace: Workspace) -> TrackCounts:
    paths = (unpacked(one.track.path) for own in standing_tracks(workspace).values() for one in own)
    sums = [(path["right"].sum(), (~path["right"]).sum()) for path in paths]
    return TrackCounts(
        confirmed=sum(right > 0 for right, _ in sums),
        rejected=sum(wrong > 0 and not right for right, wrong in sums),
        boxes=int(sum(right for right, _ in sums)),
    )


def answered_on(workspace: Workspace, run: Run | None, item: str) -> list[dict[str, Any]]:
    """The boxes of people's tracks on one frame, each with the run's `label` that it displaced."""
    clips = [name for name, _ in workspace.sequences.of_item(item)]
    return [
        {
            **{key: row[key] for key in ("track", "class", "right", "observed", "key", "label")},
            "box": [round(row[corner], 2) for corner in CORNERS],
            "reviewer": reel.answers[row["answer"]].reviewer,
        }
        for reel in (answered_reels(workspace, run, clips) if run and clips else [])
        for row in reel.boxes.drop_nulls("answer")
        .join(reel.frames.filter(item=item), on="frame")
        .sort("track")
        .iter_rows(named=True)
    ]


def with_track_review(label: dict[str, Any], answered: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """A label of `explain`, with what became of its track."""
    number = int(label["id"].rpartition(":")[2])
    own = next((one for one in answered if one["label"] == number), None)
    if own is None:
        return label
    outcome = f"put it in track {own['track']}"
    if own["right"]:
        outcome = f"confirmed its track as {own['class']}, and that box is in track {own['track']}"
    elif own["right"] is False:
        outcome = "rejected its track, so it is not exported"
    verdict = {True: "confirmed", False: "rejected"}.get(own["right"])
    return label | {"review": verdict, "rule": f"{label['rule']} Then {own['reviewer']} {outcome}."}


def _sequences(workspace: Workspace, sequence: str | None) -> list[str]:
    names = tracked_sequences(workspace.runs.get(None))
    if not names:
        raise LabelwrightError("The last run has no tracks. Run `labelwright label` on a clip.")
    if sequence is None:
        return names
    check_choice("sequence", sequence, names)
    return [sequence]


def _reel(workspace: Workspace, sequence: str) -> Reel:
    reel = machine_reel(workspace, workspace.runs.get(None), sequence)
    return with_answers(reel, standing_tracks(workspace).get(sequence, []), workspace.ontology())


def _listed(reel: Reel) -> pl.DataFrame:
    return track_table(reel.boxes).select(pl.lit(reel.sequence).alias("sequence"), pl.all())


def _spot(reel: Reel, track: int) -> Spot:
    own = reel.boxes.filter(HAS_AREA, track=track).sort("frame")
    if own.is_empty():
        raise LabelwrightError(f"{reel.sequence} has no track {track} in view. See `tracks`.")
    return Spot(frame=own["frame"][0], box=own[CORNERS].row(0), track=track)


def _given(frame: int, box: Sequence[float]) -> Spot:
    try:
        return Spot.model_validate({"frame": frame, "box": tuple(box)})
    except (TypeError, ValueError) as error:
        raise LabelwrightError(
            f"`boxes` has {frame!r}: {box!r}. Give a frame's number, and x1, y1, x2, y2 in pixels."
        ) from error
