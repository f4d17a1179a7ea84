"""Routes that deal review items and record the answers."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Response
from pydantic_core import to_json

from labelwright.review.context import AppContext, Context
from labelwright.review.messages import Next, Preview, Submission, Undo
from labelwright.review.service import ReviewService

router = APIRouter(prefix="/api")


def _new_service(context: AppContext) -> ReviewService:
    return ReviewService(context.root, blind=context.blind)


def service_of(context: Context) -> ReviewService:
    """The server's review service."""
    return context.shared(_new_service)


Service = Annotated[ReviewService, Depends(service_of)]


@router.get("/project")
def project(service: Service) -> dict[str, Any]:
    """The project's name, and the views to offer."""
    return service.describe()


@router.get("/progress")
def progress(service: Service) -> dict[str, int]:
    """How many queued items are done, of how many, and how many are in dispute."""
    return service.progress()


@router.post("/next")
def next_item(asked: Next, service: Service) -> Response:
    """A reviewer's next item in a view."""
    return Response(to_json({"card": service.next_item(asked)}), media_type="application/json")


@router.post("/tracks")
def tracks(asked: Preview, service: Service) -> Response:
    """A stretch of a clip, with its tracks as the page's edits would leave them."""
    return Response(to_json(service.preview(asked)), media_type="application/json")


@router.post("/answers")
def answer(submission: Submission, service: Service) -> dict[str, bool]:
    """Store a submission's answers."""
    service.record(submission)
    return {"saved": True}


@router.post("/undo")
def undo(asked: Undo, service: Service) -> dict[str, bool]:
    """Take back an earlier submission."""
    service.undo(asked)
    return {"saved": True}


@router.post("/pick")
def pick_more(service: Service) -> dict[str, int]:
    """Queue more items."""
    return {"queued": service.pick_more()}
