"""Store edits as answers, and finish the queued frames on which they leave no track open."""

from collections.abc import Sequence

import polars as pl

from labelwright.store.answers import NO_QUEUE, Answer, Opinion
from labelwright.store.queues import Task
from labelwright.store.workspace import Workspace
from labelwright.workflows.track_review.clip_tracks import IS_OPEN, ClipTracks
from labelwright.workflows.track_review.edits import track_answers


def takes_tracks(task: Task) -> bool:
    """Gold is answered blind, overlap unseen by others, and a suspect box on its own picture."""
    return not (task.gold or task.focus) and task.overlap == 1


def as_answers(
    workspace: Workspace,
    clip: ClipTracks,
    reviewer: str,
    origin: str,
    asked: tuple[int, str] | None = None,
    seconds: float | None = None,
) -> list[Answer]:
    """`clip` has been edited. `asked` is the queue and item that the person was shown."""
    tracks, changed = track_answers(clip), clip.boxes.filter("edited")
    judged = changed.filter(~IS_OPEN)["track"].n_unique()
    queue, item = asked or (NO_QUEUE, clip.frames["item"][0])
    opinion = Opinion(tracks=tracks, verified=judged)
    finished = [task for task in _finished(workspace, clip) if (task.queue, task.item) != asked]
    return [
        Answer(reviewer, origin, "track", queue, item, seconds, opinion),
        *(Answer(reviewer, origin, "track", t.queue, t.item, None, Opinion()) for t in finished),
    ]


def _finished(workspace: Workspace, clip: ClipTracks) -> Sequence[Task]:
    states = clip.boxes.group_by("frame").agg(
        done=pl.col("edited").any() & ~(IS_OPEN & pl.col("keep")).any()
    )
    items = set(clip.frames.join(states.filter("done"), on="frame")["item"])
    return [
        task for task in workspace.queues.waiting() if task.item in items and takes_tracks(task)
    ]
