"""Review items that are tracks: those through a queued frame, or any that nobody has judged."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from labelwright.annotations.track_paths import HAS_AREA
from labelwright.core.boxes import CORNERS
from labelwright.core.errors import LabelwrightError
from labelwright.detection.tracks.clip_tracks import (
    IS_OPEN,
    ClipCache,
    ClipTracks,
    track_table,
    tracked_sequences,
)
from labelwright.detection.tracks.edits import Edit, as_answers, edited, takes_tracks
from labelwright.review.box_dealing import BoxDealing
from labelwright.review.dealing import ReviewItem
from labelwright.review.messages import Reply, Ticket
from labelwright.store.answers import NO_QUEUE, PAGE, Answer
from labelwright.store.queues import Task
from labelwright.store.workspace import Workspace

# The page holds this many frames either side of the one in view, and asks again beyond them.
_FRAMES_AROUND = 600


def tracked_clip(workspace: Workspace, task: Task, tracked: Sequence[str]) -> str | None:
    """The name of the first of the `tracked` clips that has a task's frame, if any does."""
    return next((s for s, _ in workspace.sequences.of_item(task.item) if s in tracked), None)


def next_queued_tracks(dealing: BoxDealing) -> ReviewItem | None:
    """The review item for the reviewer's next queued frame of a tracked clip, if one is free."""
    workspace, run = dealing.workspace, dealing.workspace.runs.latest()
    tracked = tracked_sequences(run)
    for tasks in dealing.lease.tasks(workspace):
        for task in filter(takes_tracks, tasks):
            key = ("track", task.queue, task.item)
            if not (run and dealing.leases.is_free(dealing.lease, key, 1)):
                continue
            if sequence := tracked_clip(workspace, task, tracked):
                clip = dealing.clip_cache.get(workspace, run.id, sequence)
                if task.item in clip.frames["item"]:
                    dealing.lease.hold(key)
                    return _item(dealing, clip, run.id, task.queue, task.item)
    return None


def next_open_tracks(dealing: BoxDealing) -> ReviewItem | None:
    """The middle frame of the first kept track that is neither judged nor on someone's page."""
    workspace, run = dealing.workspace, dealing.workspace.runs.get(None)
    blind = _blind_items(workspace)
    for sequence in tracked_sequences(run):
        clip = dealing.clip_cache.get(workspace, run.id, sequence)
        shown = clip.frames.filter(~pl.col("item").is_in(blind))
        boxes = clip.boxes.filter(IS_OPEN, "keep", HAS_AREA).join(shown, on="frame")
        boxes = boxes.drop_nulls("track").sort("frame", "track")
        middles = boxes.group_by("track", maintain_order=True).agg(
            pl.col("item").get(pl.len() // 2)
        )
        for track, item in middles.iter_rows():
            if dealing.leases.is_free(dealing.lease, (run.id, sequence, track), 1):
                for passing in boxes.filter(item=item)["track"]:
                    dealing.lease.hold((run.id, sequence, passing))
                return _item(dealing, clip, run.id, NO_QUEUE, item)
    return None


def stretch(
    workspace: Workspace, clip_cache: ClipCache, ticket: Ticket, edits: Sequence[Edit], place: int
) -> dict[str, Any]:
    """The frames around the clip's `place`th, and their tracks as `edits` would leave them."""
    clip = _edited(workspace, clip_cache, ticket, edits)
    start = max(min(place, clip.frames.height - 1) - _FRAMES_AROUND, 0)
    frames = clip.frames.with_row_index("place").slice(start, 2 * _FRAMES_AROUND + 1)
    frames = frames.with_columns(blind=pl.col("item").is_in(_blind_items(workspace)))
    boxes = clip.boxes.filter(HAS_AREA).join(frames.filter(~pl.col("blind")), on="frame")
    paths = (
        boxes.sort("place")
        .group_by("track")
        .agg(
            "edited",
            places="place",
            corners=pl.concat_list(pl.col(CORNERS).cast(pl.Float64).round(2)),
            seen="observed",
            keys="key",
        )
        .with_columns(pl.col("edited").list.any())
    )
    numbers = clip.frames["frame"]
    near = clip.boxes.filter(pl.col("track").is_in(paths["track"].implode()))
    tracks = track_table(near).join(paths, on="track", maintain_order="left")
    tracks = tracks.with_columns(
        start=numbers.search_sorted(tracks["first"]), end=numbers.search_sorted(tracks["last"])
    )
    return {
        "start": start,
        **frames["frame", "item", "blind"].to_dict(as_series=False),
        "tracks": tracks.to_dicts(),
    }


def track_reply(dealing: BoxDealing, reply: Reply, reviewer: str, seconds: float) -> list[Answer]:
    """The answers that store a reviewer's edits on one review item."""
    ticket = reply.ticket
    clip = _edited(dealing.workspace, dealing.clip_cache, ticket, reply.edits)
    return as_answers(dealing.workspace, clip, reviewer, PAGE, (ticket.queue, ticket.item), seconds)


def _edited(
    workspace: Workspace, clip_cache: ClipCache, ticket: Ticket, edits: Sequence[Edit]
) -> ClipTracks:
    """Over the run that the person was shown, though another may have been sealed since."""
    if ticket.run is None or ticket.name is None:
        raise LabelwrightError("That question is not about tracks. Reload the page.")
    return edited(clip_cache.get(workspace, ticket.run, ticket.name), edits, workspace.ontology())


def _blind_items(workspace: Workspace) -> list[str]:
    return [task.item for task in workspace.queues.waiting() if task.gold]


def _item(dealing: BoxDealing, clip: ClipTracks, run: int, queue: int, item: str) -> ReviewItem:
    ticket = Ticket(kind="track", queue=queue, item=item, name=clip.sequence, run=run)
    extent = clip.boxes.select(pl.col("x2", "y2").max().fill_null(1)).row(0)
    width, height = clip.size or np.ceil(extent).clip(1).tolist()
    frames = clip.frames["frame"]
    return {
        "type": "track",
        "ticket": dealing.seals.sealed(ticket),
        "title": clip.sequence,
        "width": width,
        "height": height,
        "has_pictures": bool(dealing.workspace.items.paths_of(item)),
        "classes": dealing.proposals.classes,
        "place": clip.frames["item"].index_of(item),
        "length": len(frames),
        # A clip that was sampled has fewer frames a second than its rate.
        "pace": clip.rate * max(len(frames) - 1, 1) / max(frames[-1] - frames[0], 1),
        "edits": [],
    }
