"""Queries and their results, as the app and `find` exchange them."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, FiniteFloat

MOST_TEXT = 1000
View = Literal["images", "pages", "crops", "tracks", "rows"]
Corners = tuple[float, float, float, float]
Status = Literal["reviewed", "labelled", "unlabelled", "blind"]
"""Whether people gave all of an item's labels, a machine gave some, nobody examined it, or it
waits for a blind answer."""


class Query(BaseModel, frozen=True):
    """A choice of entries and their order. All of its conditions hold together.

    Excluded items are left out, unless it names the field `excluded` or gives `ids`.
    """

    view: View | None = None
    """By default, images or rows."""
    where: str = ""
    """An expression in the filter language."""
    facets: dict[str, list[str | None]] = Field(default={}, max_length=30)
    """For each field, the values of which it has one. `true` and `false` are spelled as text."""
    ranges: dict[str, tuple[FiniteFloat | None, FiniteFloat | None]] = Field(
        default={}, max_length=30
    )
    """For each field, its least and greatest value."""
    ids: list[str] | None = None
    """Only these items, boxes or tracks. Unless `sort` is given, they keep this order."""
    text: Annotated[str, Field(max_length=MOST_TEXT)] = ""
    """A phrase or a file name to search for."""
    like: str = ""
    """The id of an item or a box. The entries that are most like it come first."""
    sort: Annotated[str, Field(max_length=MOST_TEXT)] = ""
    """Fields, such as `class,-doubt`; a minus means descending. By default the best matches of a
    search come first, or else the most doubtful."""


class ShownBox(BaseModel):
    """One box of the current labels."""

    id: str
    name: str | None
    """Its class. None on an ignore region that holds for every class."""
    box: Corners
    confidence: float | None
    """None on a person's box."""
    doubt: float
    state: Literal["accepted", "unresolved", "ignored"]
    origin: Literal["human", "machine", "gold"]
    source: str
    text: str | None
    track: int | None
    has_shape: bool
    """Whether it has a mask, an oriented box or keypoints."""
    matches: bool
    """Whether the query's conditions on boxes hold for it."""


class ShownTrack(BaseModel):
    """One track, over the frames that have its boxes."""

    sequence: str
    track: int
    first_frame: int
    last_frame: int
    frames: int


class ShownRow(BaseModel):
    """A row's label, and the start of each of its cells."""

    label: str | None
    """As a bulk action takes it back."""
    classes: list[str]
    """Its class, or each that a multi-label row has."""
    confidence: float | None
    state: str | None
    origin: str | None
    source: str | None
    cells: list[tuple[str, str]]


class Entry(BaseModel):
    """One image, page, crop, track or row in a query's results."""

    id: str
    """The item's id in a view of items, or else the box's or track's."""
    item: str
    name: str
    width: int | None
    height: int | None
    has_image: bool
    status: Status
    doubt: float | None
    split: str | None
    excluded: bool
    queued: bool
    gold: bool
    reviewers: list[str]
    box_count: int | None
    """The item's boxes. None if nobody has examined it, or if it is blind."""
    boxes: list[ShownBox]
    """Up to 300 of an image's boxes; or a crop's own box; or a track's box on `item`."""
    track: ShownTrack | None = None
    row: ShownRow | None = None
    score: float | None = None
    """How well it matches the search."""
    gone: bool = False
    """Whether this box or track was removed or moved after its order was fixed."""


class SearchState(BaseModel):
    """How much a search by meaning could see."""

    embedded: int
    total: int
    """The entries that the filter selects and that can be embedded."""
    pending: bool
    """Whether asking again will find more, as the model is loading or embeddings are missing."""
    problem: str | None = None
    """Why the model could not run."""


class FacetValue(BaseModel):
    """One value of a field, and how many entries have it."""

    value: str | None
    count: int
    boxes: int | None
    """For a field of boxes, how many boxes have it."""


class Page(BaseModel):
    """A stretch of a query's results."""

    view: View
    total: int
    items: int
    """How many items the results lie on."""
    boxes: int
    """How many boxes match."""
    offset: int
    entries: list[Entry]
    groups: list[FacetValue]
    """In crops that are sorted by class first, each class in turn with its number of crops."""
    order: str
    """Send it back to keep these results in this order while labels change."""
    version: str
    """It changes whenever the labels do."""
    answers: int
    """The version of the answers that these labels include, for an action on them to name."""
    updating: bool
    """Whether a newer run or dataset is being indexed."""
    expression: str
    """The query's `where`, `facets` and `ranges` as one filter, for `find --where`."""
    search: SearchState | None


class Neighbours(BaseModel):
    """An entry's place in a query's results."""

    position: int | None
    """From 0. None if it is not among them."""
    total: int
    previous: Entry | None
    next: Entry | None
    order: str


class Facet(BaseModel):
    """A field's commonest values."""

    field: str
    values: list[FacetValue]


class Histogram(BaseModel):
    """A numeric field's counts between edges, which filters don't move."""

    field: str
    edges: list[float]
    counts: list[int]
    unit: Literal["boxes", "items"]


class Facets(BaseModel):
    """A query's counts. A field's own entry in `facets` or `ranges` doesn't narrow its counts."""

    facets: list[Facet]
    histograms: list[Histogram]


class FieldInfo(BaseModel):
    """A field that filters and sorts can name."""

    name: str
    """As a filter spells it, with quotes if it needs them."""
    type: Literal["choice", "text", "number", "flag"]
    of_boxes: bool
    help: str
    values: list[str]
    """Those of a choice, up to 200."""


class Overview(BaseModel):
    """What a project offers to browse."""

    views: dict[View, int]
    """The views that it has, the default first, each with its number of entries."""
    classes: list[str]
    fields: list[FieldInfo]
    version: str
    updating: bool


class FilterProblem(BaseModel):
    """What is wrong with a filter, and where."""

    message: str
    start: int
    end: int
    """Positions in the filter, in Unicode characters."""
    suggestion: str | None
    """Text to put in that place."""
