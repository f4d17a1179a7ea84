"""The messages that the review page sends."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from labelwright.browse.extras import Extras
from labelwright.detection.tracks.edits import Box, Edit

View = Literal["tracks", "clips", "crops", "images", "grid", "rows", "disputes", "later"]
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
    dataset: int = 0
    """The newest dataset that there was."""
    was_missing: bool = False
    """Its image's file could not be found when it was dealt."""
    seal: str = ""


class DrawnBox(Message):
    """A box as the page has it."""

    name: str | None
    box: Box
    ignore: bool = False
    drawn: bool = False
    shown: Box | None = None
    """The corners that it was dealt with, if it has been moved since."""
    text: Annotated[str, StringConstraints(strip_whitespace=True, max_length=2000)] | None = None
    """Empty says that it has none. None leaves it as shown, or has a drawn box read on its page."""
    extras: Extras | None = None
    """None leaves them as shown, and has them follow a box that was moved."""


class Reply(Message):
    """A reviewer's reply to one question."""

    ticket: Ticket
    skip: bool = False
    right: bool | None = None
    label: str | None = None
    present: tuple[str, ...] = ()
    absent: tuple[str, ...] = ()
    """Of a row. With one class a row, "none of these" lists every class that was offered."""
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
    key: str | None = None
    """The review item's key. Its draft is done with, unless the item is skipped."""


class Undo(Message):
    """A request to take back an earlier submission."""

    request: RequestId
    reviewer: Reviewer
    undoes: RequestId


class Restore(Message):
    """A request to give an item the labels that an earlier answer left it with."""

    request: RequestId
    reviewer: Reviewer
    item: str
    change: int
    """The id of an entry in the item's history."""
    version: int


class Resolution(Message):
    """A reviewer's choice in a conflict."""

    request: RequestId
    reviewer: Reviewer
    conflict: int
    keep: Literal["mine", "theirs", "both"]
    version: int


class Next(Message):
    """A request about a reviewer's pass through a view."""

    reviewer: Reviewer
    view: View
    lease: RequestId
    """The pass's own id. It is dealt nothing twice, and keeps what it is dealt from others."""
    name: str | None = None
    """The class to deal grids of first. An empty name stands for "none of these"."""


class Release(Message):
    """The end of a pass through a view, which frees what it was dealt."""

    lease: RequestId


class Preview(Message):
    """A request for a stretch of a clip, with edits that are not yet saved."""

    ticket: Ticket
    edits: tuple[Edit, ...] = ()
    place: int = Field(ge=0)
    """Which of the clip's frames is in view, counted from 0."""
