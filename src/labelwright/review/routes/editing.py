"""Routes that help the editors: text under a box, and edited tracks."""

from fastapi import APIRouter

from labelwright.detection.documents.text import read_page, text_after_edit
from labelwright.detection.tracks.edits import Box
from labelwright.review import pixels
from labelwright.review.context import Context
from labelwright.review.messages import Message, Preview
from labelwright.review.routes.review import Service
from labelwright.review.stretch import Stretch

router = APIRouter(prefix="/api")


class TextBox(Message):
    """A box on a page, with its text."""

    box: Box
    text: str | None = None


class EditedBox(Message):
    """A box that was drawn on a page, or reshaped from the box that it `was`."""

    item: str
    box: Box
    was: TextBox | None = None


@router.post("/page-text")
def page_text(edited: EditedBox, context: Context) -> TextBox:
    """An edited box, with the text that it holds."""
    with context.opened() as workspace:
        pixels.image_file(workspace, edited.item)  # It refuses an item that is not here.
        page = read_page(workspace, edited.item)
    was = (edited.was.box, edited.was.text) if edited.was else (None, None)
    return TextBox(box=edited.box, text=text_after_edit(page, edited.box, *was))


@router.post("/tracks/preview")
def preview_tracks(asked: Preview, service: Service) -> Stretch:
    """A stretch of a clip, with its tracks as the page's edits would leave them."""
    return service.preview(asked)
