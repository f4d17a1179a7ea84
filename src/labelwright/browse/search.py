"""Search by file name, by text, by a phrase's meaning and by likeness."""

import re
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from threading import Thread

import numpy as np
import polars as pl

from labelwright.browse.embeddings import Embeddings, ImageEmbeddings, model_for
from labelwright.browse.filters import containing
from labelwright.browse.listings import Items, Listing, box_of
from labelwright.browse.messages import Query
from labelwright.browse.tables import OWN
from labelwright.browse.visible import Visible
from labelwright.core.arrays import Bools, Floats, Ints
from labelwright.core.errors import LabelwrightError
from labelwright.core.progress import Progress
from labelwright.sources.rows.protocol import TEXT
from labelwright.store.vectors import Keys, Vectors

_SECONDS_FOR_THE_MODEL = 1.0
_MOST_WORDS, _MOST_VECTORS = 20, 100
_FILE_NAME = re.compile(r"\S*[\d_./\\]\S*|.*\.[a-zA-Z][a-zA-Z0-9]{1,3}")


@dataclass(frozen=True)
class Found:
    """What a search makes of each entry."""

    scores: Floats
    """A cosine, plus 1 where a name or text has the words. NaN for no match."""
    possible: Bools | None = None
    """Whether it can be embedded. None if the search needs no model."""
    embedded: Bools | None = None
    is_loading: bool = False
    """Whether the model has yet to embed the phrase or the example."""


class Search:
    """A project's searches. With `patient`, each waits for the model, however long that takes."""

    def __init__(self, root: Path, *, patient: bool) -> None:
        self._patience = None if patient else _SECONDS_FOR_THE_MODEL
        self.unreadable: Keys = np.zeros(0, np.uint64)
        """The keys of the images that could not be embedded."""
        self._embeddings = lru_cache(1)(lambda kind, model: kind(root, model))
        self._keys = lru_cache(2)(lambda embeddings, listing: embeddings.keys(listing))
        self._places = lru_cache(2)(self._find_places)
        self._cosines = lru_cache(4)(self._compare)
        self._vectors: dict[object, Future[Floats]] = {}

    def embeddings(self, visible: Visible) -> Embeddings | None:
        """The embeddings that the project is searched with, if it can have any."""
        return self._embeddings(*model) if (model := model_for(visible)) else None

    def needs_model(self, listing: Listing, query: Query, example: Path | None = None) -> bool:
        """Whether a query compares embeddings."""
        return bool(query.like or example) or self._is_phrase(listing, query.text.strip())

    def make(self, listing: Listing, numbers: Ints, progress: Progress) -> Keys:
        """Embed those of these entries that are not yet, and give the keys of the unreadable."""
        embeddings = self.embeddings(listing.visible)
        return embeddings.make(listing, numbers, progress) if embeddings else self.unreadable[:0]

    def run(self, listing: Listing, query: Query, example: Path | None = None) -> Found:
        """Search for a query's `text` and `like`, or for what is like an image file."""
        text, count = query.text.strip(), len(listing.item)
        by_words = _by_words(listing, text) if text else np.zeros(count, np.float32)
        if not self.needs_model(listing, query, example):
            return Found(by_words)
        embeddings = self.embeddings(listing.visible)
        if embeddings is None or (example and not isinstance(embeddings, ImageEmbeddings)):
            raise LabelwrightError(
                "Nothing can be compared by likeness here. That needs images and a `search_model`, "
                "or rows with a text and one of them as the example."
            )
        asked: dict[object, Callable[[], Floats]] = {}
        is_phrase = self._is_phrase(listing, text)
        if isinstance(embeddings, ImageEmbeddings):
            if is_phrase:
                asked["phrase", text] = partial(embeddings.of_phrase, text)
            if example:
                asked["file", example] = partial(embeddings.of_file, example)
        if query.like:
            asked["like", query.like] = self._example(embeddings, listing, query.like)
        possible, cosines = embeddings.can_embed(listing), np.full(count, np.nan, np.float32)
        embedded, is_loading = np.zeros(count, bool), bool(possible.any())
        if is_loading and embeddings.is_ready:
            store = embeddings.store(listing)
            places = self._places(embeddings, listing, stored := len(store))
            embedded = places >= 0
            vectors = [self._vector((embeddings, key), make) for key, make in asked.items()]
            if not (is_loading := not all(one.done() for one in vectors)):
                each = [self._cosines(store, vector, stored) for vector in vectors]
                cosines[embedded] = np.mean([one[places[embedded]] for one in each], axis=0)
            if len(self.unreadable):
                possible = possible & ~np.isin(self._keys(embeddings, listing), self.unreadable)
        scores = np.nansum([by_words, cosines], axis=0)
        scores[
            np.isnan(by_words) & np.isnan(cosines) if is_phrase else np.isnan(by_words + cosines)
        ] = np.nan
        return Found(scores, possible | embedded, embedded, is_loading)

    def _is_phrase(self, listing: Listing, text: str) -> bool:
        """Whether a text describes an image, as opposed to naming its file or quoting a row."""
        visible = listing.visible
        if not text or OWN + TEXT in visible.items:
            return False
        has_images = visible.items["path"].null_count() < visible.items.height
        return has_images and bool(self.embeddings(visible)) and not _names_a_file(visible, text)

    def _example(self, embeddings: Embeddings, listing: Listing, like: str) -> Callable[[], Floats]:
        visible, box = listing.visible, None
        (number,) = listing.numbers([like])
        if number >= 0 and listing.of_boxes:
            row = listing.item[number]
            box = visible.boxes.select("x1", "y1", "x2", "y2").row(
                listing.shown_by(np.array([number]))[0]
            )
        else:
            item, box = (None if visible.record.of_rows else box_of(like)) or (like, None)
            (row,) = Items(visible).numbers([item])
        if row < 0:
            raise LabelwrightError(
                f"The example {like[:80]} is not in the project. Choose another."
            )

        def vector() -> Floats:
            store = embeddings.store(listing)
            if number >= 0 and (at := self._places(embeddings, listing, len(store))[number]) >= 0:
                return store.at(int(at))
            return embeddings.of_item(visible, int(row), box)

        return vector

    def _vector(self, key: object, make: Callable[[], Floats]) -> Future[Floats]:
        """The model may take seconds to load, so it works in a thread of its own."""

        def work(future: Future[Floats]) -> None:
            try:
                future.set_result(make())
            except Exception as error:
                future.set_exception(error)

        if not (future := self._vectors.get(key)):
            for old in list(self._vectors)[:-_MOST_VECTORS]:
                self._vectors.pop(old, None)
            future = self._vectors[key] = Future()
            if self._patience is None:
                work(future)
            else:
                Thread(target=work, args=[future], daemon=True).start()
                wait([future], self._patience)
        if future.done() and (error := future.exception()):
            self._vectors.pop(key, None)
            raise error
        return future

    def _find_places(self, embeddings: Embeddings, listing: Listing, stored: int) -> Ints:
        places = embeddings.store(listing).places(self._keys(embeddings, listing))
        return np.where(places < stored, places, -1)

    def _compare(self, store: Vectors, vector: Future[Floats], stored: int) -> Floats:
        return store.similarities(vector.result().astype(np.float32)).clip(max=1)


def _names_a_file(visible: Visible, text: str) -> bool:
    if not _FILE_NAME.fullmatch(text):
        return False
    return bool(re.search(r"\.\w{2,4}$", text)) or bool(_in_names(visible, containing(text)).any())


def _in_names(visible: Visible, pattern: str) -> Bools:
    found = visible.items["name"].str.contains(pattern)
    if visible.record.of_rows:
        found |= visible.items["path"].str.extract(r"([^/\\]*)$").str.contains(pattern)
    return found.fill_null(False).to_numpy()


def _by_words(listing: Listing, text: str) -> Floats:
    """1 or more for each entry whose name or text has the words, and NaN for the rest."""
    visible, count = listing.visible, len(listing.item)
    if visible.record.of_rows:
        return _in_rows(visible, text)
    found = np.zeros(count, bool)
    # `cat` finds cat_01.jpg, and not location.jpg.
    words = r"[^\pL\pN]+".join(map(containing, text.split()))
    whole = rf"(?:^|\PL){words}(?:\PL|$)"
    if _names_a_file(visible, text) or model_for(visible) is None:
        found = listing.of_items(_in_names(visible, containing(text)))
    elif not listing.of_boxes:
        found = _in_names(visible, whole)
    if "text" in visible.boxes:
        has_text = visible.boxes["text"].str.contains(whole).fill_null(False).to_numpy()
        found = found | listing.holding(has_text & visible.live)
    return np.where(found, np.float32(1), np.float32("nan"))


def _in_rows(visible: Visible, text: str) -> Floats:
    """Rows with the phrase come before those with its words apart, and short ones before long."""
    items = visible.items
    own = [OWN + TEXT] if OWN + TEXT in items else [n for n in items.columns if n.startswith(OWN)]
    cells = [pl.lit(items[name].cast(pl.String)) for name in own] or [pl.lit("")]
    cell = pl.col("cell")
    words = pl.all_horizontal(cell.str.contains(containing(w)) for w in text.split()[:_MOST_WORDS])
    share = (len(text) / cell.str.len_chars()).clip(upper_bound=1)
    score = pl.when(words).then(1 + (cell.str.contains(containing(text)) + share) / 2)
    joined = items.select("name", cell=pl.concat_str(cells, separator="\n", ignore_nulls=True))
    scores = joined.select(
        pl.when(pl.col("name") == text).then(2).otherwise(score).cast(pl.Float32)
    )
    found = scores.to_series().to_numpy(writable=True)
    if _FILE_NAME.fullmatch(text) and items["path"].null_count() < items.height:
        found[_in_names(visible, containing(text)) & np.isnan(found)] = 1
    return found
