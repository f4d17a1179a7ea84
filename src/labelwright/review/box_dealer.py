"""The review page for boxes: which view deals next, and what its replies mean."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from labelwright.annotations.classes import review_classes
from labelwright.annotations.consensus import close_marks
from labelwright.core.errors import LabelwrightError
from labelwright.detection.review.proposals import Proposals
from labelwright.detection.tracks.clip_tracks import ClipCache, tracked_sequences
from labelwright.detection.tracks.edits import takes_tracks
from labelwright.methods.matching import greedy_partners
from labelwright.methods.merging import SAME_OBJECT_IOU
from labelwright.review.box_dealing import BoxDealing
from labelwright.review.crop_items import next_grid
from labelwright.review.dealing import Dealer, Dealing, ReviewItem
from labelwright.review.honeypots import kept_planted_box, truth_of
from labelwright.review.image_items import image_dispute, next_image
from labelwright.review.messages import DrawnBox, Preview, Reply, Ticket, View
from labelwright.review.pixels import image_file
from labelwright.review.track_items import (
    next_open_tracks,
    next_queued_tracks,
    stretch,
    track_reply,
    tracked_clip,
)
from labelwright.store.answers import Answer, Mark, Opinion
from labelwright.store.workspace import Workspace


class BoxDealer(Dealer):
    """The dealer of whole images, grids of crops and tracks."""

    def __init__(self, workspace: Workspace) -> None:
        self._proposals = Proposals(workspace, review_classes(workspace))
        self._clip_cache = ClipCache()

    @staticmethod
    def views(workspace: Workspace, blind: bool) -> tuple[list[View], View]:
        """Whole images; unless blind, also crops, and tracks where there are any."""
        if blind:
            return ["pictures"], "pictures"
        tracked = tracked_sequences(workspace.runs.latest())
        of_tracks: list[View] = ["tracks", "clips"] if tracked else []
        return [*of_tracks, "pictures", "grid"], _first_view(workspace, tracked)

    @staticmethod
    def image_file(workspace: Workspace, item: str) -> Path:
        """A file that still holds the image."""
        return image_file(workspace, item)

    def next_item(self, dealing: Dealing, view: View) -> ReviewItem | None:
        """The next image, grid of crops or frame of a clip."""
        dealing = self._with_boxes(dealing)
        if view in ("tracks", "clips") and not dealing.blind:
            return next_queued_tracks(dealing) if view == "tracks" else next_open_tracks(dealing)
        return next_grid(dealing) if view == "grid" else next_image(dealing)

    def dispute(self, dealing: Dealing, ticket: Ticket, answers: Sequence[Answer]) -> ReviewItem:
        """The image, with the boxes that reviewers disagree on left open."""
        return image_dispute(self._with_boxes(dealing), ticket, answers)

    def preview(self, workspace: Workspace, asked: Preview) -> dict[str, Any]:
        """A stretch of a clip, with its tracks as the page's edits would leave them."""
        return stretch(workspace, self._clip_cache, asked.ticket, asked.edits, asked.place)

    def answers(self, dealing: Dealing, reply: Reply, seconds: float) -> list[Answer]:
        """The answers that store a reply. Edits of tracks may take several."""
        if reply.ticket.kind != "track" or reply.skip:
            return super().answers(dealing, reply, seconds)
        dealing.seals.is_honeypot(reply.ticket)  # It refuses a ticket that was never dealt.
        return track_reply(self._with_boxes(dealing), reply, dealing.lease.reviewer, seconds)

    def opinion(self, dealing: Dealing, reply: Reply) -> Opinion:
        """The boxes that a reply confirms, draws and rejects."""
        return _opinion(self._with_boxes(dealing), reply)

    def caught(self, dealing: Dealing, ticket: Ticket, opinion: Opinion) -> bool:
        """Whether the planted crop or box was rejected."""
        if ticket.box:
            return not opinion.boxes
        return not kept_planted_box(self._with_boxes(dealing), ticket.item, opinion)

    def _with_boxes(self, dealing: Dealing) -> BoxDealing:
        self._proposals.workspace = dealing.workspace
        return BoxDealing(**vars(dealing), proposals=self._proposals, clip_cache=self._clip_cache)


def _first_view(workspace: Workspace, tracked: list[str]) -> View:
    """An audit comes before tracks, which show the machine's boxes on the frames beside it."""
    if not tracked:
        return "pictures"
    tasks = workspace.queues.waiting()
    if not tasks:
        return "clips"
    if any(task.gold for task in tasks):
        return "pictures"
    return (
        "tracks"
        if takes_tracks(tasks[0]) and tracked_clip(workspace, tasks[0], tracked)
        else "pictures"
    )


def _opinion(dealing: BoxDealing, reply: Reply) -> Opinion:
    ticket = reply.ticket
    if ticket.box:
        if reply.right is None:
            raise LabelwrightError("A crop's reply must say whether it is right.")
        marks = _marks(dealing, ticket, (DrawnBox(name=ticket.name, box=ticket.box),))
        if reply.right:
            return Opinion(boxes=marks, verified=1)
        return Opinion(rejected=_without_shapes(marks), verified=1)
    return Opinion(
        boxes=_marks(dealing, ticket, reply.boxes),
        rejected=_without_shapes(_marks(dealing, ticket, reply.rejected)),
        complete=tuple(reply.complete),
        verified=reply.verified,
    )


def _marks(dealing: BoxDealing, ticket: Ticket, boxes: tuple[DrawnBox, ...]) -> tuple[Mark, ...]:
    """A box that was confirmed as it stood keeps its columns; an edited one follows `on_edit`."""
    shown = [candidate.mark for candidate in dealing.proposals.candidates(ticket.item)]
    earlier = {mark.box: mark for mark in (*shown, *truth_of(dealing, ticket.item).boxes)}
    marks = [Mark(name=b.name, box=b.box, ignore=b.ignore, drawn=b.drawn) for b in boxes]
    unchanged = {mark.box for mark in marks} & earlier.keys()
    moved = [m for m in earlier.values() if m.box not in unchanged and m.columns(on_edit="keep")]
    pairs = close_marks(marks, moved, SAME_OBJECT_IOU)
    is_edited = np.array([mark.box not in unchanged for mark in marks], bool)
    origins = greedy_partners(pairs.where(is_edited[pairs.first]), len(marks))
    for row, (given, origin) in enumerate(zip(boxes, origins, strict=True)):
        columns = earlier[given.box].columns() if given.box in unchanged else {}
        if origin >= 0:
            columns = moved[origin].columns(on_edit="keep")
        if given.text is not None:
            columns["text"] = given.text or None
        marks[row] = marks[row].model_copy(update=columns)
    return tuple(marks)


def _without_shapes(marks: tuple[Mark, ...]) -> tuple[Mark, ...]:
    return tuple(mark.without_shape() for mark in marks)
