"""The review page for boxes: which view deals next, and what its replies mean."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from labelwright.annotations.classes import review_classes
from labelwright.core.errors import LabelwrightError
from labelwright.detection.review.proposals import Proposals
from labelwright.detection.tracks.clip_tracks import ClipCache, tracked_sequences
from labelwright.detection.tracks.edits import takes_tracks
from labelwright.review.box_dealing import BoxDealing
from labelwright.review.crop_items import crop_progress, next_grid
from labelwright.review.dealing import Dealer, Dealing
from labelwright.review.evidence import image_evidence
from labelwright.review.honeypots import kept_planted_box, objection_to
from labelwright.review.image_items import (
    gold_image,
    image_dispute,
    image_item,
    image_subject,
    next_image,
)
from labelwright.review.items import Evidence, ReviewItem, Subject
from labelwright.review.marks import marks_of
from labelwright.review.messages import DrawnBox, Preview, Reply, Ticket, View
from labelwright.review.pixels import image_file, is_missing
from labelwright.review.stretch import Stretch
from labelwright.review.track_items import (
    chosen_tracks,
    next_open_tracks,
    next_queued_tracks,
    stretch,
    track_progress,
    track_reply,
    tracked_clip,
)
from labelwright.store.answers import Answer, Mark, Opinion
from labelwright.store.moments import as_of, now
from labelwright.store.workspace import Workspace


class BoxDealer(Dealer):
    """The dealer of whole images, grids of crops and tracks."""

    def __init__(self, workspace: Workspace) -> None:
        self._proposals = Proposals(workspace, review_classes(workspace))
        self._clip_cache = ClipCache()
        self._earlier: tuple[object, Proposals] | None = None

    @staticmethod
    def views(workspace: Workspace, blind: bool) -> tuple[list[View], View]:
        """Whole images; unless blind, also crops, and tracks where there are any."""
        if blind:
            return ["images"], "images"
        tracked = tracked_sequences(workspace.runs.latest())
        of_tracks: list[View] = ["tracks", "clips"] if tracked else []
        return [*of_tracks, "images", "crops"], _first_view(workspace, tracked)

    @staticmethod
    def image_file(workspace: Workspace, item: str) -> Path:
        """A file that still holds the image."""
        return image_file(workspace, item)

    def next_item(self, dealing: Dealing, view: View) -> ReviewItem | None:
        """The next image, grid of crops or frame of a clip."""
        dealing = self._with_boxes(dealing)
        if view in ("tracks", "clips") and not dealing.blind:
            return next_queued_tracks(dealing) if view == "tracks" else next_open_tracks(dealing)
        return next_grid(dealing) if view == "crops" else next_image(dealing)

    def progress(self, dealing: Dealing, view: View) -> tuple[int, int, bool] | None:
        """Crops and tracks are counted one by one."""
        if view == "crops" and not dealing.blind:
            return crop_progress(self._with_boxes(dealing))
        if view == "clips" and not dealing.blind:
            return *track_progress(self._with_boxes(dealing)), False
        return None

    def subject(self, dealing: Dealing, ticket: Ticket) -> Subject:
        """The image's name and size."""
        return image_subject(self._with_boxes(dealing), ticket)

    def item(self, dealing: Dealing, ticket: Ticket) -> ReviewItem:
        """The image with its boxes."""
        return image_item(self._with_boxes(dealing), ticket)

    def known(self, dealing: Dealing, ticket: Ticket) -> Opinion:
        """The boxes of people's answers, datasets and tracks."""
        return self._with_boxes(dealing).known(ticket)

    def imported_gold(self, dealing: Dealing, item: str) -> ReviewItem | None:
        """The image with its gold boxes."""
        return gold_image(self._with_boxes(dealing), item)

    def evidence(self, workspace: Workspace, item: str) -> Evidence:
        """Each source's look at the image, and its part in each box."""
        return image_evidence(workspace, item)

    def has_tracks(self, dealing: Dealing, item: str) -> bool:
        """Whether the latest run tracked a clip that has this frame."""
        clips = {name for name, _ in dealing.workspace.sequences.of_item(item)}
        return bool(
            clips and clips.intersection(tracked_sequences(dealing.workspace.runs.latest()))
        )

    def tracks(self, dealing: Dealing, item: str, track: int | None) -> ReviewItem:
        """The clip's tracks, opened on this frame."""
        return chosen_tracks(self._with_boxes(dealing), item, track)

    def dispute(self, dealing: Dealing, ticket: Ticket, answers: Sequence[Answer]) -> ReviewItem:
        """The image, with the boxes that reviewers disagree on left open."""
        return image_dispute(self._with_boxes(dealing), ticket, answers)

    def preview(self, workspace: Workspace, asked: Preview) -> Stretch:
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
        # A file that went after it was shown must not cost the answer.
        if reply.ticket.was_missing and is_missing(dealing.workspace, reply.ticket.item):
            raise LabelwrightError(
                "This image's file is missing, so it can't be answered. Put it back, or skip it."
            )
        with self._as_shown(dealing, reply.ticket) as shown:
            return _opinion(shown, reply)

    def caught(self, dealing: Dealing, ticket: Ticket, opinion: Opinion) -> bool:
        """Whether the planted crop or box was rejected."""
        if ticket.box:
            return not opinion.boxes
        with self._as_shown(dealing, ticket) as shown:
            return not kept_planted_box(shown, ticket.item, opinion)

    def objection(self, dealing: Dealing, ticket: Ticket, opinion: Opinion) -> Opinion | None:
        """The real boxes that the reviewer added or rejected. A planted crop has none."""
        if ticket.box:
            return None
        with self._as_shown(dealing, ticket) as shown:
            return objection_to(shown, ticket.item, opinion)

    @contextmanager
    def _as_shown(self, dealing: Dealing, ticket: Ticket) -> Iterator[BoxDealing]:
        """With the run and datasets that the reviewer was shown, whatever has come since."""
        present, shown = self._with_boxes(dealing), (ticket.run, ticket.dataset)
        if shown == (dealing.run, dealing.dataset):
            yield present
            return
        moment = now(dealing.workspace)
        datasets = tuple(number for number in moment.datasets if number <= ticket.dataset)
        with as_of(
            dealing.workspace, replace(moment, run=ticket.run, datasets=datasets)
        ) as earlier:
            if self._earlier is None or self._earlier[0] != shown:
                self._earlier = shown, Proposals(earlier, self._proposals.classes)
            self._earlier[1].workspace = earlier
            yield replace(present, proposals=self._earlier[1])

    def _with_boxes(self, dealing: Dealing) -> BoxDealing:
        self._proposals.workspace = dealing.workspace
        return BoxDealing(**vars(dealing), proposals=self._proposals, clip_cache=self._clip_cache)


def _first_view(workspace: Workspace, tracked: list[str]) -> View:
    """An audit comes before tracks, which show the machine's boxes on the frames beside it."""
    if not tracked:
        return "images"
    tasks = workspace.queues.waiting()
    if not tasks:
        return "clips"
    if any(task.gold for task in tasks):
        return "images"
    return (
        "tracks"
        if takes_tracks(tasks[0]) and tracked_clip(workspace, tasks[0], tracked)
        else "images"
    )


def _opinion(dealing: BoxDealing, reply: Reply) -> Opinion:
    ticket = reply.ticket
    if ticket.box:
        if reply.right is None:
            raise LabelwrightError("A crop's reply must say whether it is right.")
        marks = marks_of(dealing, ticket, (DrawnBox(name=ticket.name, box=ticket.box),))
        if reply.right:
            return Opinion(boxes=marks, verified=1)
        return Opinion(rejected=_without_shapes(marks), verified=1)
    return Opinion(
        boxes=marks_of(dealing, ticket, reply.boxes),
        rejected=_without_shapes(marks_of(dealing, ticket, reply.rejected)),
        complete=tuple(reply.complete),
        verified=reply.verified,
    )


def _without_shapes(marks: tuple[Mark, ...]) -> tuple[Mark, ...]:
    return tuple(mark.without_shape() for mark in marks)
