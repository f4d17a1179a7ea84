"""Review items: the questions that the app is given to show, and what it is told of an item."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field, JsonValue

from labelwright.detection.tracks.edits import Box
from labelwright.review.messages import Message, Ticket


class ShownBox(Message):
    """A box on an image, as it is put to a reviewer."""

    name: str | None
    """None only on an ignore region that holds for every class."""
    box: Box
    ignore: bool = False
    text: str | None = None
    verdict: bool | None = None
    """True on a box that people have given; None on one that waits to be judged."""
    origin: Literal["person", "model", "disputed", "suspect"] = "person"
    state: str = "labelled earlier"
    """Its standing, in words."""
    score: float | None = None
    faint: bool = False
    """A low-scoring candidate, which is hidden at first and needs no verdict."""
    reasons: list[str] = Field(default_factory=list)
    alternatives: list[tuple[str, float]] = Field(default_factory=list)
    """The other classes claimed for the box, each with its share."""


class _Question(Message):
    key: str
    """What a draft of its answer is kept under."""
    title: str
    classes: list[str]
    blind: bool = False
    """It shows nothing that a machine or a file's name says of it."""


class ImageItem(_Question):
    """A whole image, page or frame with its boxes."""

    type: Literal["image"] = "image"
    ticket: Ticket
    width: int | None
    height: int | None
    boxes: list[ShownBox]
    complete: list[str] = Field(default_factory=list)
    """The classes of which people have already said that there is nothing else."""
    has_text: bool = False
    hinted: list[str] = Field(default_factory=list)
    """The classes that a hint says are on the page, and that nothing found."""


class CropsItem(_Question):
    """A grid of crops of one class. Each ticket has its crop's image and box."""

    type: Literal["crops"] = "crops"
    name: str
    crops: list[Ticket]


class RowItem(_Question):
    """A table's row, or an image that is classified as a whole."""

    type: Literal["row"] = "row"
    ticket: Ticket
    """Its `name` is the suggested class, if there is one."""
    fields: list[tuple[str, str]]
    has_image: bool
    label: str | None = None
    """The class that people have given it."""
    probabilities: list[tuple[str, float]] = Field(default_factory=list)
    votes: list[tuple[str, str]] = Field(default_factory=list)
    """Who or what voted, and for which class."""


class TrackItem(_Question):
    """The tracks of a clip, opened on one frame."""

    type: Literal["track"] = "track"
    ticket: Ticket
    width: float
    height: float
    has_images: bool
    place: int
    """Which of the clip's frames it opens on, counted from 0."""
    length: int
    pace: float
    """Frames a second, for playing it."""
    track: int | None = None
    """The track that was asked for by its id."""


ReviewItem = Annotated[ImageItem | CropsItem | RowItem | TrackItem, Field(discriminator="type")]


class Dealt(Message):
    """A review item, with the reviewer's unfinished work on it."""

    item: ReviewItem
    draft: JsonValue = None
    """The editor's own state, which the server keeps and never reads."""


class Labels(Message):
    """What an answer says, or what all answers on an item come to."""

    boxes: list[ShownBox] = Field(default_factory=list)
    rejected: list[ShownBox] = Field(default_factory=list)
    complete: list[str] = Field(default_factory=list)
    label: str | None = None


class Change(Message):
    """One entry in an item's history."""

    request: str
    reviewer: str
    when: datetime
    origin: str
    kind: str
    state: Literal["standing", "withdrawn", "in conflict", "not used"]
    summary: list[str]
    """What it changed, in words."""
    labels: Labels
    """The item's labels as it left them."""
    can_restore: bool
    can_undo: bool


class Conflict(Message):
    """An answer that is stored but not applied, because its item had changed meanwhile."""

    request: str
    item: str
    title: str
    type: Literal["image", "row", "track"]
    width: int | None = None
    height: int | None = None
    text: str | None = None
    """The start of a row's text."""
    version: int
    """The version that `theirs` shows, which a resolution names."""
    mine: Labels
    my_summary: list[str]
    theirs: Labels
    changes: list[Change]
    """What was answered meanwhile."""
    can_merge: bool


class Receipt(Message):
    """The reply to a submission, once all of it is on disk."""

    conflicts: int
    """How many of its replies are held as conflicts."""
