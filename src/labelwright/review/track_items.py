"""Review items that are tracks: those through a queued frame, any unjudged, or a chosen one."""

from collections.abc import Sequence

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
from labelwright.detection.tracks.edits import (
    Edit,
    as_answers,
    edited,
    previewed,
    reviewers_of,
    takes_tracks,
    version_of,
)
from labelwright.review.box_dealing import BoxDealing
from labelwright.review.items import TrackItem
from labelwright.review.messages import Reply, Ticket
from labelwright.review.stretch import Stretch, StretchTrack
from labelwright.store.answers import NO_QUEUE, PAGE, Answer
from labelwright.store.queues import Task
from labelwright.store.workspace import Workspace

# The page holds this many frames either side of the one in view, and asks again beyond them.
_FRAMES_AROUND = 600


def tracked_clip(workspace: Workspace, task: Task, tracked: Sequence[str]) -> str | None:
    """The name of the first of the `tracked` clips that has a task's frame, if any does."""
    return _clip_of(workspace, task.item, tracked)


def next_queued_tracks(dealing: BoxDealing) -> TrackItem | None:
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


def next_open_tracks(dealing: BoxDealing) -> TrackItem | None:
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


def chosen_tracks(dealing: BoxDealing, item: str, track: int | None = None) -> TrackItem:
    """The tracks through any frame, judged or not. With `track`, the nearest frame that has it."""
    workspace, run = dealing.workspace, dealing.workspace.runs.latest()
    if dealing.blind:
        raise LabelwrightError("Tracks are the machine's suggestions, which --blind hides.")
    sequence = _clip_of(workspace, item, tracked_sequences(run))
    if not (run and sequence):
        raise LabelwrightError("This image is not a frame of a tracked clip. Open it as an image.")
    clip = dealing.clip_cache.get(workspace, run.id, sequence)
    if track is not None:
        own = clip.boxes.filter(HAS_AREA, track=track).join(clip.frames, on="frame")
        if own.is_empty():
            raise LabelwrightError(f"{sequence} has no track {track}. It may have been joined.")
        frame = clip.frames.filter(item=item)["frame"][0]
        item = own.sort((pl.col("frame") - frame).abs(), "frame")["item"][0]
    return _item(dealing, clip, run.id, NO_QUEUE, item, track)


def track_progress(dealing: BoxDealing) -> tuple[int, int]:
    """How many tracks are judged, of those and the kept ones that are still open."""
    run = dealing.workspace.runs.latest()
    return dealing.clip_cache.progress(dealing.workspace, run) if run else (0, 0)


def stretch(
    workspace: Workspace, clip_cache: ClipCache, ticket: Ticket, edits: Sequence[Edit], place: int
) -> Stretch:
    """The frames around the clip's `place`th, and their tracks as `edits` would leave them."""
    clip, clashes = previewed(_clip(workspace, clip_cache, ticket), edits, workspace.ontology())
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
    tracks = tracks.rename({"class": "name"}).with_columns(
        start=numbers.search_sorted(tracks["first"]), end=numbers.search_sorted(tracks["last"])
    )
    answers = dict(near.group_by("track").agg(pl.col("answer").unique()).rows())
    return Stretch(
        start=start,
        **frames["frame", "item", "blind"].to_dict(as_series=False),
        tracks=[
            StretchTrack(
                **row,
                version=version_of(clip, answers[row["track"]]),
                reviewers=reviewers_of(clip, answers[row["track"]]),
            )
            for row in tracks.iter_rows(named=True)
        ],
        clashes=clashes,
    )


def track_reply(dealing: BoxDealing, reply: Reply, reviewer: str, seconds: float) -> list[Answer]:
    """The answers that store a reviewer's edits on one review item. It may raise TrackChanged."""
    workspace, ticket = dealing.workspace, reply.ticket
    clip = edited(_clip(workspace, dealing.clip_cache, ticket), reply.edits, workspace.ontology())
    return as_answers(workspace, clip, reviewer, PAGE, (ticket.queue, ticket.item), seconds)


def _clip_of(workspace: Workspace, item: str, tracked: Sequence[str]) -> str | None:
    return next((s for s, _ in workspace.sequences.of_item(item) if s in tracked), None)


def _clip(workspace: Workspace, clip_cache: ClipCache, ticket: Ticket) -> ClipTracks:
    """Over the run that the person was shown, though another may have been sealed since."""
    if ticket.run is None or ticket.name is None:
        raise LabelwrightError("That question is not about tracks. Reload the page.")
    return clip_cache.get(workspace, ticket.run, ticket.name)


def _blind_items(workspace: Workspace) -> list[str]:
    return list(workspace.queues.hidden_items())


def _item(
    dealing: BoxDealing, clip: ClipTracks, run: int, queue: int, item: str, track: int | None = None
) -> TrackItem:
    ticket = dealing.ticket("track", queue, item, name=clip.sequence, run=run)
    extent = clip.boxes.select(pl.col("x2", "y2").max().fill_null(1)).row(0)
    width, height = clip.size or np.ceil(extent).clip(1).tolist()
    frames = clip.frames["frame"]
    return TrackItem(
        key=dealing.draft_key("track", ticket),
        ticket=dealing.seals.sealed(ticket),
        title=clip.sequence,
        width=width,
        height=height,
        has_images=bool(dealing.workspace.items.paths_of(item)),
        classes=dealing.proposals.classes,
        place=clip.frames["item"].index_of(item) or 0,
        length=len(frames),
        # A clip that was sampled has fewer frames a second than its rate.
        pace=clip.rate * max(len(frames) - 1, 1) / max(frames[-1] - frames[0], 1),
        track=track,
    )
