"""Review items: the questions that the app is given to show, and what it is told of an item."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field, JsonValue

from labelwright.browse.extras import Extras
from labelwright.detection.tracks.edits import Box
from labelwright.review.messages import Message, Reviewer, Ticket, View


class ItemBox(Extras):
    """A box on an image, as it is put to a reviewer."""

    name: str | None
    """None only on an ignore region that holds for every class."""
    box: Box
    ignore: bool = False
    text: str | None = None
    verdict: bool | None = None
    """True on a box that people have given; None on one that waits to be judged."""
    origin: Literal["person", "model", "disputed", "suspect", "mask"] = "person"
    """With `mask`, the box is a person's and only its mask is in doubt."""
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
    boxes: list[ItemBox]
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
    extras: list[Extras] = Field(default_factory=list)
    """The mask and the like of each crop in turn."""


class RowItem(_Question):
    """A table's row, or an image that is classified as a whole."""

    type: Literal["row"] = "row"
    ticket: Ticket
    """Its `name` is the suggested class, if there is one."""
    fields: list[tuple[str, str]]
    has_image: bool
    label: str | None = None
    """The class that people have given it."""
    multi_label: bool = False
    present: list[str] = Field(default_factory=list)
    absent: list[str] = Field(default_factory=list)
    """The classes that people have said it has, and lacks."""
    probabilities: list[tuple[str, float]] = Field(default_factory=list)
    votes: list[tuple[str, str]] = Field(default_factory=list)
    """Who or what voted, and for which class. `not cat` is a vote that a class is absent."""


class Tile(Message):
    """One row in a grid: its image, its text or both."""

    ticket: Ticket
    text: str | None
    has_image: bool


class GridItem(_Question):
    """A page of rows that the machine gives one class, the likeliest first."""

    type: Literal["grid"] = "grid"
    name: str | None
    """None where it says that they are of none of the classes."""
    tiles: list[Tile]
    multi_label: bool
    left: list[tuple[str, int]]
    """How many rows of each class nobody has checked. "None of these" has an empty name."""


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


ReviewItem = Annotated[
    ImageItem | CropsItem | GridItem | RowItem | TrackItem, Field(discriminator="type")
]


class Dealt(Message):
    """A review item, with the reviewer's unfinished work on it."""

    item: ReviewItem
    draft: JsonValue = None
    """The editor's own state, which the server keeps and never reads."""


class Draft(Dealt):
    """A reviewer's unfinished work, with the item as they were shown it. None discards it."""

    reviewer: Reviewer
    view: View
    """Where it is offered again."""


class Opened(Dealt):
    """An item that was asked for by its id."""

    excluded: bool
    has_tracks: bool
    """It is a frame of a clip whose tracks can be opened."""
    locked: str | None = None
    """Why it can't be answered here, if it can't."""


class QueueViews(Message):
    """The views that the queue offers, and the one to start in."""

    views: list[View]
    first: View
    budget: int
    """How many items a pick adds."""


class QueueProgress(Message):
    """How far a view has got, and what waits in the others."""

    done: int
    total: int
    is_estimate: bool = False
    waiting: int
    """Answers that the queue of whole items still needs, from anyone."""
    disputes: int
    later: int


class Labels(Message):
    """What people's answers on an item come to."""

    boxes: list[ItemBox]
    complete: list[str]
    label: str | None


class Change(Message):
    """One entry in an item's history."""

    id: int
    request: str
    reviewer: str
    when: datetime
    origin: str
    state: Literal["standing", "withdrawn", "in conflict", "not used"]
    gold: bool = False
    summary: list[str]
    """What it changed, in words."""
    labels: Labels | None = None
    """The item's labels as it left them, if they can be restored."""
    can_undo: bool = False


class History(Message):
    """What people have done to an item, newest first."""

    version: int
    changes: list[Change]
    hidden: int
    """Entries that are kept from this reviewer, so that their own answer stays independent."""


class Subject(Message):
    """Enough of an item to know it by."""

    item: str
    title: str
    width: int | None = None
    height: int | None = None
    text: str | None = None
    """The start of a row's fields. An image has none."""


class Conflict(Message):
    """An answer that is stored but not applied, because it would overturn one given meanwhile."""

    id: int
    subject: Subject
    version: int
    """The version that `theirs` shows, which a resolution names."""
    mine: Labels
    theirs: Labels
    differences: list[str]
    """What using `mine` would change, in words."""
    changes: list[Change]
    """What was answered meanwhile. None, if the item was a honeypot."""
    can_merge: bool


class Receipt(Message):
    """The reply to a request, once all of it is on disk."""

    conflicts: int = 0
    """How many of the reviewer's answers wait in a conflict."""


class Part(Message):
    """What one source said."""

    source: str
    said: str
    score: float | None = None


class Reasoning(Message):
    """One of a machine's labels, with what decided it."""

    name: str | None
    box: Box | None = None
    score: float | None
    state: str
    rule: str
    reasons: list[str]
    parts: list[Part]


class Evidence(Message):
    """What `explain` says of an item."""

    withheld: str | None = None
    """Why nothing is shown, if nothing is."""
    run: int | None = None
    paths: list[str] = Field(default_factory=list)
    sources: list[Part] = Field(default_factory=list)
    """What each source and dataset did with the item as a whole."""
    labels: list[Reasoning] = Field(default_factory=list)
    text: str | None = None
    """The words that were read on a page."""
