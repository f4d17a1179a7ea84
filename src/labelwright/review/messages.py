"""The messages that the review page sends."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from labelwright.detection.tracks.edits import Box, Edit

View = Literal["tracks", "clips", "grid", "pictures", "rows", "disputes"]
Reviewer = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=80)]
RequestId = Annotated[str, StringConstraints(min_length=8, max_length=80)]


class Message(BaseModel):
    """The base of all messages: frozen, and with finite numbers only."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)


class Ticket(Message):
    """The signed name of a question, which the page hands back with its reply."""

    kind: Literal["item", "box", "ruling", "track", "correction"]
    queue: int
    item: str
    version: int = 0
    """How far the log of answers had got when it was dealt. A later change is a conflict."""
    name: str | None = None
    """The class that was suggested for a crop or a row; for tracks, their clip."""
    box: Box | None = None
    run: int | None = None
    """The run whose labels were shown."""
    seal: str = ""


class DrawnBox(Message):
    """A box as the page has it."""

    name: str | None
    box: Box
    ignore: bool = False
    drawn: bool = False
    text: Annotated[str, StringConstraints(strip_whitespace=True, max_length=2000)] | None = None
    """None leaves the text that the box was shown with; empty says that it has none."""


class Reply(Message):
    """A reviewer's reply to one question."""

    ticket: Ticket
    skip: bool = False
    right: bool | None = None
    label: str | None = None
    boxes: tuple[DrawnBox, ...] = ()
    rejected: tuple[DrawnBox, ...] = ()
    complete: tuple[str, ...] = ()
    edits: tuple[Edit, ...] = ()
    verified: int = Field(default=0, ge=0, le=100_000)


class Submission(Message):
    """The replies to one review item, with the time that they took."""

    request: RequestId
    reviewer: Reviewer
    seconds: float = Field(ge=0, le=86_400)
    replies: tuple[Reply, ...] = Field(min_length=1)


class Undo(Message):
    """A request to take back an earlier submission."""

    request: RequestId
    reviewer: Reviewer
    undoes: RequestId


class Next(Message):
    """A request for a reviewer's next item in a view."""

    reviewer: Reviewer
    view: View
    fresh: bool = False
    """The page holds no items, so those that it was dealt before may be dealt again."""


class Preview(Message):
    """A request for a stretch of a clip, with edits that are not yet saved."""

    ticket: Ticket
    edits: tuple[Edit, ...] = ()
    place: int = Field(ge=0)
    """Which of the clip's frames is in view, counted from 0."""


class Click(Message):
    """A point at which to segment an object."""

    item: str
    point: tuple[float, float]
    window: Box
    """The part of the image that is in view."""
