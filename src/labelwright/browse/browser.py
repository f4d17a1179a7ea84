"""`Browser`: the one way to query a project, for the app, `find` and bulk actions."""

import secrets
import threading
from collections import OrderedDict
from dataclasses import dataclass, field, replace
from pathlib import Path
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl

from labelwright.browse.box_reader import BoxReader
from labelwright.browse.counts import facets_of, groups_of
from labelwright.browse.embeddings import ImageEmbeddings
from labelwright.browse.entries import entries_of
from labelwright.browse.extras import Extras, extras_of
from labelwright.browse.fields import Fields
from labelwright.browse.index import Index
from labelwright.browse.listings import Listing, Tracks, box_id, box_of, listings_of
from labelwright.browse.messages import (
    Facets,
    Neighbours,
    Overview,
    Page,
    Query,
    SearchState,
    View,
)
from labelwright.browse.results import Results
from labelwright.browse.search import Found, Search
from labelwright.browse.visible import Visible
from labelwright.core.arrays import Ints
from labelwright.core.batch import positions
from labelwright.core.boxes import CORNERS
from labelwright.core.errors import check_choice
from labelwright.core.progress import Progress, silent
from labelwright.store.workspace import open_workspace

_MOST_RESULTS, _MOST_ORDERS, _MOST_ORDERED_ENTRIES = 4, 64, 30_000_000


@dataclass(frozen=True)
class Selected:
    """The items and boxes that a query selects."""

    items: pl.DataFrame
    """Best first: `item`, `name`, `path`, `status`, `gold`, `excluded`, `queued`, `split`,
    `doubt`, a search's `score`, and the columns of the project's kind."""
    boxes: pl.DataFrame
    """Their boxes for which the query's conditions hold, each with its `item` and `sequence`."""
    tracks: pl.DataFrame
    """In the view of tracks: `sequence`, `track`, and the `item` that shows each."""
    answers: int
    """The version of the answers that the labels include."""
    total: int
    """How many entries the query selects, whatever the limit."""


@dataclass(frozen=True)
class _Order:
    """A query's entries as they once stood, with what tells which entries those numbers mean."""

    query: Query
    numbers: Ints
    names: pl.Series | None
    build: object
    """An object that all versions of one build of the index share."""
    blind: frozenset[str]
    token: str = field(default_factory=lambda: secrets.token_hex(6))


@dataclass
class _Version:
    """One version of the index, with the last few queries that were run on it."""

    visible: Visible
    listings: dict[View, Listing]
    results: OrderedDict[str, tuple[Results, Found | None]] = field(default_factory=OrderedDict)


class Browser:
    """A project's current labels, to be filtered, sorted, counted and searched.

    With `live`, as in the app, no query waits for a large project's next index or for a model.
    """

    def __init__(
        self, root: Path, *, blind: bool = False, live: bool = False, progress: Progress = silent
    ) -> None:
        self._index, self._live = Index(root, blind=blind, progress=progress), live
        self._progress, self.search = progress, Search(root, patient=not live)
        self._root, self._lock = root, threading.Lock()
        self._version: _Version | None = None
        self._facets: WeakKeyDictionary[Results, Facets] = WeakKeyDictionary()
        self._orders: OrderedDict[str, _Order] = OrderedDict()

    def close(self) -> None:
        """Let go of the project."""
        self._index.close()

    def current(self) -> Visible:
        """The items and boxes as they stand."""
        return self._current().visible

    def overview(self) -> Overview:
        """The project's views, classes and fields."""
        version = self._current()
        visible, kept = version.visible, ~version.visible.items["excluded"].to_numpy()
        counts = {
            view: int(np.count_nonzero(listing.exists & listing.of_items(kept)))
            for view, listing in version.listings.items()
        }
        return Overview(
            views={view: n for view, n in counts.items() if n or view not in ("pages", "tracks")},
            classes=visible.record.classes,
            fields=Fields(visible, next(iter(counts))).described(),
            version=visible.version,
            updating=self._index.updating,
        )

    def page(
        self, query: Query, offset: int = 0, limit: int = 100, order: str | None = None
    ) -> Page:
        """A stretch of a query's results, in an earlier `order` if that is still known."""
        results, found = self._results(query)
        ordered, visible = self._order(results, order), results.visible
        numbers, search = ordered.numbers, None
        if found and found.possible is not None and found.embedded is not None:
            total, embedded = (
                int(np.count_nonzero(one & results.filtered))
                for one in (found.possible, found.embedded)
            )
            pending = found.is_loading or embedded < total
            search = SearchState(embedded=embedded, total=total, pending=pending)
        items = np.zeros(visible.items.height, bool)
        items[results.listing.item[results.entries]] = True
        return Page(
            view=results.view,
            total=len(numbers),
            items=int(np.count_nonzero(items)),
            boxes=int(np.count_nonzero(results.boxes)),
            offset=offset,
            entries=entries_of(results, numbers[offset : offset + limit]),
            groups=groups_of(results, numbers),
            order=ordered.token,
            version=visible.version,
            answers=visible.record.answers,
            updating=self._index.updating,
            expression=results.expression,
            search=search,
        )

    def shapes(self, ids: list[str]) -> dict[str, Extras]:
        """By id, the extras of these boxes, and of all boxes on these items.

        They are read when they are shown, since an index of every mask would fill the memory.
        """
        visible, wanted = self.current(), set(ids)
        rows = visible.tables.rows_of([box[0] if (box := box_of(id)) else id for id in wanted])
        rows = np.unique(rows[rows >= 0])
        if visible.record.of_rows or not len(rows := rows[~visible.hidden[rows]]):
            return {}
        with open_workspace(self._root, "read") as workspace:
            boxes = BoxReader(workspace).shapes(visible.tables.item_ids[rows])
        named = (
            (box_id(box["item"], [box[edge] for edge in CORNERS], box["class"]), box)
            for box in boxes.iter_rows(named=True)
        )
        return {id: extras_of(box) for id, box in named if wanted & {id, box["item"]}}

    def facets(self, query: Query) -> Facets:
        """A query's counts and histograms."""
        results, found = self._results(query)
        if found and not np.isnan(found.scores).any():
            # A search that only ranks has the counts of its filter, which are likely known.
            results, _ = self._results(query.model_copy(update={"text": "", "like": ""}))
        if results not in self._facets:
            self._facets[results] = facets_of(results)
        return self._facets[results]

    def neighbours(self, query: Query, id: str, order: str | None = None) -> Neighbours:
        """The entries before and after one. For an item among boxes, those of other items."""
        results, _ = self._results(query)
        ordered, listing = self._order(results, order), results.listing
        numbers, (number,) = ordered.numbers, listing.numbers([id])
        known = numbers
        if number < 0 and listing.of_boxes:
            numbers = numbers[pl.Series(listing.item[numbers]).arg_unique().to_numpy()]
            known, (number,) = listing.item[numbers], results.visible.tables.rows_of([id])
        position = next(iter(np.flatnonzero(known == number)[:1].tolist()), None)
        before = after = numbers[:0]
        if position is not None:
            before, after = numbers[:position][-1:], numbers[position + 1 : position + 2]
        return Neighbours(
            position=position,
            total=len(numbers),
            previous=next(iter(entries_of(results, before)), None),
            next=next(iter(entries_of(results, after)), None),
            order=ordered.token,
        )

    def select(
        self,
        query: Query,
        limit: int | None = None,
        order: str | None = None,
        *,
        example: Path | None = None,
    ) -> Selected:
        """The items and boxes of a query's first entries. `example` is an image to be like.

        With an earlier `order`, only the entries that were in it and still match.
        """
        results, _ = self._results(query, example)
        listing, visible = results.listing, results.visible
        numbers = self._order(results, order).numbers if order else results.order
        numbers = numbers[results.entries[numbers]]
        total, numbers = len(numbers), numbers[:limit]
        chosen = np.zeros(len(results.entries), bool)
        chosen[numbers] = True
        scores = None if results.scores is None else results.scores[numbers]
        rows = pl.DataFrame({"row": listing.item[numbers]}).with_columns(
            score=pl.lit(None, pl.Float32) if scores is None else pl.Series(scores)
        )
        rows = rows.unique("row", keep="first", maintain_order=True)
        boxes = visible.boxes.filter(listing.held(results.boxes, chosen))
        where = visible.items.select("item", pl.selectors.by_name("sequence", require_all=False))
        boxes = boxes.hstack(where[boxes["image"]]).drop("image")
        optional = {"text": pl.String(), "track": pl.Int32()}
        boxes = boxes.with_columns(
            pl.lit(None, t).alias(n) for n, t in optional.items() if n not in boxes
        )
        tracks = pl.DataFrame(schema={"sequence": pl.String, "track": pl.Int32, "item": pl.String})
        if isinstance(listing, Tracks):
            tracks = listing.table.select("sequence", "track")[numbers]
            tracks = tracks.with_columns(visible.items["item"][listing.item[numbers]])
        items = visible.items.drop("rank", "is_page", strict=False)[rows["row"]]
        items, boxes, tracks = (
            table.with_columns(pl.selectors.enum().cast(pl.String))
            for table in (items.with_columns(rows["score"]), boxes, tracks)
        )
        return Selected(items, boxes, tracks, visible.record.answers, total)

    def embed(self, query: Query) -> list[int]:
        """Make the embeddings that a search among a query's entries lacks.

        It gives the keys of the images that could not be read.
        """
        results, _ = self._results(query.model_copy(update={"text": "", "like": ""}))
        return self.search.make(results.listing, results.order, self._progress).tolist()

    def lacks_embeddings(self) -> bool:
        """Whether the search model is on this machine, and has images left to embed."""
        listing = _listing(self._current(), Query())[1]
        embeddings = self.search.embeddings(listing.visible)
        if not (isinstance(embeddings, ImageEmbeddings) and embeddings.is_ready):
            return False
        keys = embeddings.keys(listing)[embeddings.can_embed(listing)]
        return bool((embeddings.store(listing).places(keys) < 0).any())

    def needs_model(self, query: Query, example: Path | None = None) -> bool:
        """Whether a query compares embeddings."""
        return self.search.needs_model(_listing(self._current(), query)[1], query, example)

    def _current(self) -> _Version:
        with self._lock:
            visible = self._index.current(wait=not self._live)
            if self._version is None or self._version.visible is not visible:
                self._version = _Version(visible, listings_of(visible))
            return self._version

    def _results(self, query: Query, example: Path | None = None) -> tuple[Results, Found | None]:
        version, key = self._current(), f"{query.model_dump_json()} {example}"
        view, listing = _listing(version, query)
        with self._lock:
            if known := version.results.get(key):
                version.results.move_to_end(key)
        if known and not (known[1] and _is_partial(known[1])):
            return known
        is_search = query.text.strip() or query.like or example
        found = self.search.run(listing, query, example) if is_search else None
        if known and known[1] and found and np.array_equal(known[1].scores, found.scores, True):
            results = known[0]
        else:
            results = Results(view, listing, query, found.scores if found else None)
        with self._lock:
            version.results[key] = results, found
            if len(version.results) > _MOST_RESULTS:
                version.results.popitem(last=False)
        return results, found

    def _order(self, results: Results, token: str | None) -> _Order:
        listing, visible = results.listing, results.visible
        order = _carried_over(self._orders.get(token or ""), results)
        if order is None:
            numbers = results.order
            same = (one for one in list(self._orders.values()) if one.numbers is numbers)
            order = next(same, None) or _Order(
                results.query, numbers, listing.names, visible.tables.by_rank, visible.marks.blind
            )
        with self._lock:
            self._orders[order.token] = order
            self._orders.move_to_end(order.token)
            sizes = [len(one.numbers) for one in self._orders.values()]
            while len(sizes) > _MOST_ORDERS or sum(sizes[:-1]) > _MOST_ORDERED_ENTRIES:
                self._orders.popitem(last=False)
                del sizes[0]
        return order


def _listing(version: _Version, query: Query) -> tuple[View, Listing]:
    view = query.view or next(iter(version.listings))
    check_choice("view", view, version.listings)
    return view, version.listings[view]


def _is_partial(found: Found) -> bool:
    if found.possible is None or found.embedded is None:
        return False
    return found.is_loading or bool((found.possible & ~found.embedded).any())


def _carried_over(order: _Order | None, results: Results) -> _Order | None:
    """An earlier order in the present index, if it can be told which entries it meant."""
    visible, names = results.visible, results.listing.names
    # Where an item stood in an earlier order says something of its labels.
    if order is None or order.query != results.query or not visible.marks.blind <= order.blind:
        return None
    if names is None or order.names is None:
        if order.build is not visible.tables.by_rank:
            return None
        hidden = visible.hidden[visible.image[order.numbers]] if visible.hidden.any() else None
        return order if hidden is None else replace(order, numbers=order.numbers[~hidden])
    if order.names is names:
        return order
    numbers = positions(order.names[order.numbers], names)
    return replace(order, numbers=numbers[numbers >= 0], names=names)
