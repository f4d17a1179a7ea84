"""Routes that serve an item's pixels, and find the object under a click."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import FiniteFloat

from labelwright.review import pixels
from labelwright.review.context import AppContext, Context
from labelwright.review.messages import Click
from labelwright.review.routes.review import Service

router = APIRouter(prefix="/api")
Window = Annotated[list[FiniteFloat] | None, Query(min_length=4, max_length=4)]


def _new_segmenter(_: AppContext) -> pixels.Segmenter:
    return pixels.Segmenter()


@router.get("/picture")
def image(service: Service, item: str, window: Window = None) -> Response:
    """An item's image, or a window of it."""
    path = service.image_file(item)
    if window:
        x1, y1, x2, y2 = window
        content, media_type = pixels.crop(path, item, (x1, y1, x2, y2))
    else:
        content, media_type = pixels.whole(path, item)
    # The page loads images ahead, and shows the browser's copy.
    headers = {"Cache-Control": "private, max-age=86400, immutable"}
    return Response(content, media_type=media_type, headers=headers)


@router.post("/segment")
def segment(click: Click, context: Context) -> dict[str, list[list[float]]]:
    """Boxes for the object under a click, best first."""
    with context.opened() as workspace:
        return {"boxes": context.shared(_new_segmenter).boxes(workspace, click)}
