"""Routes that list, count and search the dataset, and serve its thumbnails."""

import threading
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Depends, Response
from fastapi import Query as InAddress
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field

from labelwright.browse.browser import Browser
from labelwright.browse.extras import Extras
from labelwright.browse.language import FilterError
from labelwright.browse.listings import corners_of
from labelwright.browse.messages import Facets, FilterProblem, Neighbours, Overview, Page, Query
from labelwright.browse.thumbnails import Thumbnails
from labelwright.classification.kind import Classification
from labelwright.core.errors import ImageError, LabelwrightError
from labelwright.core.files import as_path
from labelwright.core.progress import Progress
from labelwright.review import pixels
from labelwright.review.context import AppContext, Context
from labelwright.review.jobs import Job, JobStatus, Priority
from labelwright.store.items import NAMED
from labelwright.store.workspace import DATA_FOLDER

router = APIRouter(prefix="/api")
# Embedding that nobody has asked for leaves the cores alone while the app is first looked at.
SECONDS_BEFORE_EMBEDDING = 60
_LARGE_DATABASE = 5 * 10**6


class BadFilter(BaseModel):
    """The reply to a filter that cannot be read."""

    error: str
    problem: FilterProblem


class FacetsRequest(BaseModel):
    """A request for a query's counts."""

    query: Query


class PageRequest(FacetsRequest):
    """A request for a stretch of a query's results."""

    offset: int = Field(0, ge=0, le=2**31)
    limit: int = Field(100, ge=0, le=500)
    order: str | None = None


class NeighboursRequest(FacetsRequest):
    """A request for the entries around one."""

    id: str
    order: str | None = None


class ShapesRequest(BaseModel):
    """A request for the shapes of some boxes, or of all boxes on some items."""

    ids: list[str] = Field(max_length=500)


def new_browser(context: AppContext) -> Browser:
    """The server's browser. Ask for it with `context.shared(new_browser)`."""
    return Browser(context.root, blind=context.blind, live=True)


def _shared_browser(context: Context) -> Browser:
    return context.shared(new_browser)


SharedBrowser = Annotated[Browser, Depends(_shared_browser)]
_REFUSAL: dict[int | str, dict[str, Any]] = {400: {"model": BadFilter}}


class Embedder:
    """The starter of the jobs that make a server's embeddings."""

    def __init__(self, context: AppContext) -> None:
        self._context, self._lock = context, threading.Lock()
        self._tried: set[str] = set()
        self._among = Query()
        self.timer = threading.Timer(SECONDS_BEFORE_EMBEDDING, self.start_unasked)
        self.timer.daemon = True

    def follow(self, query: Query) -> str | None:
        """See that a search's missing embeddings are being made, or say why they are not."""
        jobs, search = self._context.jobs, query.model_dump_json(exclude={"sort"})
        with self._lock:
            last, is_new = jobs.latest("embed"), search not in self._tried
            self._tried.add(search)
            among = query.model_copy(update={"text": "", "like": "", "sort": ""})
            if last and not last.has_ended:
                if not is_new or among == self._among:
                    return None
                jobs.cancel(last.id)  # What the newest search needs comes first.
            elif last and not is_new and last.state != "done":
                return last.error or "Indexing was cancelled. Search for something else to go on."
            self._start(among)
        return None

    def _start(self, among: Query) -> None:
        context, self._among = self._context, among
        work = partial(_embed, context.root, context.blind, among)
        context.jobs.submit(Job("embed", "Indexing for search", work, Priority.IDLE, self._ended))

    def start_unasked(self) -> None:
        """Embed the images if the model is on this machine, and no search has asked yet."""
        context = self._context
        if context.jobs.latest("embed") or not context.has_project:
            return
        with suppress(LabelwrightError), self._lock:
            if context.shared(new_browser).lacks_embeddings():
                self._start(Query())

    def _ended(self, status: JobStatus) -> None:
        search = self._context.shared(new_browser).search
        keys = np.array(status.result or (), np.uint64)
        search.unreadable = np.union1d(search.unreadable, keys)


def start_browsing(context: AppContext) -> None:
    """Begin what a new server does unasked: read a large project's index, and later embed it."""

    def read_index() -> None:
        with suppress(LabelwrightError):  # The first request will meet it too, and report it.
            context.shared(new_browser).current()

    context.shared(Embedder).timer.start()
    database = context.root / DATA_FOLDER / "project.db"
    if database.is_file() and database.stat().st_size > _LARGE_DATABASE:
        threading.Thread(target=read_index, daemon=True).start()


def stop_browsing(context: AppContext) -> None:
    """End what `start_browsing` began, and let go of the project."""
    context.shared(Embedder).timer.cancel()
    context.shared(new_browser).close()


def _embed(root: Path, blind: bool, among: Query, progress: Progress) -> list[int]:
    with closing(Browser(root, blind=blind, progress=progress)) as browser:
        return browser.embed(among)


def _answered(reply: Callable[[], BaseModel]) -> Response:
    try:
        return Response(reply().model_dump_json(), media_type="application/json")
    except FilterError as error:
        return JSONResponse(BadFilter(error=str(error), problem=error.problem).model_dump(), 400)


@router.get("/browse")
def overview(browser: SharedBrowser) -> Overview:
    """The project's views, classes and fields."""
    return browser.overview()


@router.post("/browse/page", response_model=Page, responses=_REFUSAL)
def browse_page(asked: PageRequest, context: Context, browser: SharedBrowser) -> Response:
    """A stretch of a query's results. A search starts the making of its missing embeddings."""

    def page() -> Page:
        found = browser.page(asked.query, asked.offset, asked.limit, asked.order)
        if (search := found.search) and search.embedded < search.total:
            search.problem = context.shared(Embedder).follow(asked.query)
            search.pending = search.problem is None
        return found

    return _answered(page)


@router.post("/browse/facets", response_model=Facets, responses=_REFUSAL)
def browse_facets(asked: FacetsRequest, browser: SharedBrowser) -> Response:
    """A query's counts and histograms."""
    return _answered(lambda: browser.facets(asked.query))


@router.post("/browse/neighbours", response_model=Neighbours, responses=_REFUSAL)
def browse_neighbours(asked: NeighboursRequest, browser: SharedBrowser) -> Response:
    """An entry's place in a query's results, and the entries before and after it."""
    return _answered(lambda: browser.neighbours(asked.query, asked.id, asked.order))


@router.post("/browse/shapes", response_model_exclude_none=True)
def browse_shapes(asked: ShapesRequest, browser: SharedBrowser) -> dict[str, Extras]:
    """The masks, oriented boxes and keypoints of boxes, by id. A page of results has none."""
    return browser.shapes(asked.ids)


def _new_thumbnails(context: AppContext) -> Thumbnails:
    return Thumbnails(context.root)


@router.get("/thumbnail")
def thumbnail(
    context: Context,
    item: str,
    side: Annotated[int, InAddress(ge=16, le=1024)] = 256,
    box: str | None = None,
) -> Response:
    """A small JPEG of an item, or of the box `x1,y1,x2,y2` on it. A 404 says why there is none."""
    corners = None if box is None else corners_of(box)
    try:
        content = context.shared(_new_thumbnails).get(
            item, side, corners, partial(_file, context, item)
        )
    except ImageError as error:
        raise pixels.NotServed(f"The image cannot be read: {error}.") from error
    headers = {"Cache-Control": "private, max-age=604800, immutable"}
    return Response(content, media_type="image/jpeg", headers=headers)


def _file(context: AppContext, item: str) -> Path:
    with context.opened() as workspace:
        if not Classification.holds(workspace):
            if item.startswith(NAMED):
                raise pixels.NotServed("Its labels were added without the image.")
            return pixels.image_file(workspace, item)
    tables = context.shared(new_browser).current().tables
    (row,) = tables.rows_of([item]).tolist()
    if row < 0 or (path := tables.items["path"][row]) is None:
        raise pixels.NotServed("This row has no image.")
    return as_path(path)
