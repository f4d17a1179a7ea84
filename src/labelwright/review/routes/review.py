"""Routes that deal review items, open any item, and record the answers."""

from typing import Annotated

from fastapi import APIRouter, Depends

from labelwright.review.context import AppContext, Context
from labelwright.review.items import (
    Conflict,
    Dealt,
    Draft,
    Evidence,
    History,
    Opened,
    QueueProgress,
    QueueViews,
    Receipt,
)
from labelwright.review.messages import (
    Next,
    Release,
    Resolution,
    Restore,
    Reviewer,
    Submission,
    Undo,
)
from labelwright.review.service import ReviewService

router = APIRouter(prefix="/api/review")


def _new_service(context: AppContext) -> ReviewService:
    return ReviewService(context.root, blind=context.blind)


def service_of(context: Context) -> ReviewService:
    """The server's review service."""
    return context.shared(_new_service)


Service = Annotated[ReviewService, Depends(service_of)]


@router.get("")
def review_overview(service: Service) -> QueueViews:
    """The views that the queue offers."""
    return service.overview()


@router.post("/next")
def next_item(asked: Next, service: Service) -> Dealt | None:
    """A reviewer's next item in a view, or null if there is none."""
    return service.next_item(asked)


@router.post("/progress")
def progress(asked: Next, service: Service) -> QueueProgress:
    """How far a view has got. It also keeps the lease alive."""
    return service.progress(asked)


@router.post("/release")
def release(asked: Release, service: Service) -> None:
    """Free the items that a page was dealt."""
    service.release(asked.lease)


@router.get("/item")
def open_item(
    id: str, reviewer: Reviewer, service: Service, tracks: bool = False, track: int | None = None
) -> Opened:
    """Any item by its id or, with `tracks`, the tracks through a frame."""
    return service.open(id, reviewer, tracks, track)


@router.get("/evidence")
def evidence(id: str, service: Service) -> Evidence:
    """What each source said of an item."""
    return service.evidence(id)


@router.get("/history")
def history(id: str, reviewer: Reviewer, service: Service) -> History:
    """What people have done to an item."""
    return service.history(id, reviewer)


@router.post("/answers")
def answer(submission: Submission, service: Service) -> Receipt:
    """Store a submission's answers."""
    return service.record(submission)


@router.post("/undo")
def undo(asked: Undo, service: Service) -> None:
    """Take back one earlier submission."""
    service.undo(asked)


@router.post("/restore")
def restore(asked: Restore, service: Service) -> None:
    """Give an item the labels that an earlier answer left it with."""
    service.restore(asked)


@router.post("/draft")
def keep_draft(draft: Draft, service: Service) -> None:
    """Store or discard a reviewer's unfinished work on an item."""
    service.keep_draft(draft)


@router.get("/conflicts")
def conflicts(reviewer: Reviewer, service: Service) -> list[Conflict]:
    """A reviewer's answers that wait in a conflict."""
    return service.conflicts(reviewer)


@router.post("/resolve")
def resolve(asked: Resolution, service: Service) -> None:
    """End a conflict."""
    service.resolve(asked)
