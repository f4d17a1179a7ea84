"""The route that serves an item's pixels."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import FiniteFloat

from labelwright.review import pixels
from labelwright.review.routes.review import Service

router = APIRouter(prefix="/api")
Window = Annotated[list[FiniteFloat] | None, Query(min_length=4, max_length=4)]
Side = Annotated[int, Query(ge=1, le=pixels.LARGEST_SIDE)]


@router.get("/picture")
def image(
    service: Service, item: str, window: Window = None, side: Side = pixels.CROP_SIDE
) -> Response:
    """An item's image, or a window of it that is at most `side` wide and high."""
    path = service.image_file(item)
    if window:
        x1, y1, x2, y2 = window
        content, media_type = pixels.crop(path, item, (x1, y1, x2, y2), side)
    else:
        content, media_type = pixels.whole(path, item)
    # The page loads images ahead, and shows the browser's copy.
    headers = {"Cache-Control": "private, max-age=86400, immutable"}
    return Response(content, media_type=media_type, headers=headers)
