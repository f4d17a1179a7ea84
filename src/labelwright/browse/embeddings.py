"""The embeddings that search compares: SigLIP's of images and crops, and MiniLM's of rows' text."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
import polars as pl
from PIL import Image

from labelwright.browse.listings import Listing
from labelwright.browse.messages import Corners
from labelwright.browse.tables import OWN
from labelwright.browse.thumbnails import crop
from labelwright.browse.visible import Visible
from labelwright.classification.features import SENTENCE_ENCODER
from labelwright.core import parts, pictures
from labelwright.core.arrays import Bools, Floats, Ints
from labelwright.core.boxes import CORNERS
from labelwright.core.errors import ImageError, LabelwrightError
from labelwright.core.files import as_path
from labelwright.core.items import fingerprint
from labelwright.core.progress import Progress, silent
from labelwright.core.settings import NO_MODEL
from labelwright.pipeline.devices import runtime_of
from labelwright.sources.checkpoint import Checkpoint, is_downloaded, locate
from labelwright.sources.protocol import Runtime
from labelwright.sources.rows.embeddings import embed
from labelwright.sources.rows.protocol import TEXT
from labelwright.sources.siglip import DEFAULT_SIGLIP, Siglip
from labelwright.store.index_files import index_folder
from labelwright.store.vectors import Keys, Vectors
from labelwright.store.workspace import open_workspace

_IMAGES_AT_ONCE, _ENTRIES_AT_ONCE = 8, 1024
_FEWEST_TEXTS, _MOST_TEXTS = 256, 65_536
# Odd numbers that spread a box's four edges over a key. They are stored data.
_EDGE_FACTORS = np.array(
    [0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9, 0xD6E8FEB86659FD93], np.uint64
)


class Embeddings(ABC):
    """One model's embeddings of a project. Only `make` ever downloads the model."""

    def __init__(self, root: Path, model: str) -> None:
        self.root, self.model = root, model
        self._stores: dict[bool, Vectors] = {}

    @property
    def is_ready(self) -> bool:
        """Whether the model is on this machine."""
        return "checkpoint" in vars(self) or is_downloaded(self.model, self.root)

    @cached_property
    def checkpoint(self) -> Checkpoint:
        """The model's files, which are downloaded if need be."""
        return locate(self.model, self.root)

    def store(self, listing: Listing) -> Vectors:
        """The vectors of whole items, or of crops."""
        if listing.of_boxes not in self._stores:
            kind = "crops" if listing.of_boxes else "items"
            name = f"{kind}-{fingerprint(self.checkpoint.revision)}"
            file = index_folder(self.root) / "embeddings" / f"{name}.vectors"
            self._stores[listing.of_boxes] = Vectors(file, self._width())
        return self._stores[listing.of_boxes]

    def make(self, listing: Listing, numbers: Ints, progress: Progress) -> Keys:
        """Embed those of these entries that are not yet, and give the keys of the unreadable."""
        if not len(numbers := numbers[self.can_embed(listing)[numbers]]):
            return np.zeros(0, np.uint64)
        if not self.is_ready:
            progress(f"Downloading {self.model}", 0, 0)
        store, keys = self.store(listing), self.keys(listing)
        numbers = numbers[store.places(keys[numbers]) < 0]
        numbers = numbers[pl.Series(keys[numbers]).is_first_distinct().to_numpy()]
        for batch, vectors in self._embedded(listing, numbers, progress):
            store.append(keys[batch], vectors)
        return keys[numbers][store.places(keys[numbers]) < 0]

    @abstractmethod
    def can_embed(self, listing: Listing) -> Bools:
        """Whether each entry has what the model reads."""

    @abstractmethod
    def keys(self, listing: Listing) -> Keys:
        """The key of each entry's vector."""

    @abstractmethod
    def of_item(self, visible: Visible, row: int, box: Corners | None) -> Floats:
        """The vector of one item or of a box on it, worked out now."""

    @abstractmethod
    def _width(self) -> int: ...

    @abstractmethod
    def _embedded(
        self, listing: Listing, numbers: Ints, progress: Progress
    ) -> Iterator[tuple[Ints, Floats]]: ...


class ImageEmbeddings(Embeddings):
    """SigLIP's embeddings, which phrases can be compared with too."""

    @cached_property
    def siglip(self) -> Siglip:
        """The model, whose towers load on first use."""
        with open_workspace(self.root, "read") as workspace:
            return _opened(self.root, self.model, self.checkpoint.revision, runtime_of(workspace))

    def can_embed(self, listing: Listing) -> Bools:
        """Whether each entry's image has a file."""
        return listing.of_items(listing.visible.items["path"].is_not_null().to_numpy())

    def keys(self, listing: Listing) -> Keys:
        """From an item's id, and a crop's edges in whole pixels."""
        visible = listing.visible
        if visible.record.of_rows:
            return _hashed(visible.items["item"] + "\n" + visible.items["path"].fill_null(""))
        ids = visible.items["item"].str.tail(15).str.to_integer(base=16, strict=False)
        keys = listing.of_items(ids.fill_null(0).cast(pl.UInt64).to_numpy())
        if listing.of_boxes:
            rows = listing.shown_by(np.arange(len(keys)))
            for edge, factor in zip(CORNERS, _EDGE_FACTORS, strict=True):
                pixels = np.rint(visible.boxes[edge].to_numpy()[rows]).astype(np.int64)
                keys = keys + pixels.astype(np.uint64) * factor
        return keys

    def of_phrase(self, phrase: str) -> Floats:
        """The vector of a phrase."""
        return self.siglip.embed_texts([f"a photo of {phrase}"])[0]

    def of_file(self, path: Path, box: Corners | None = None) -> Floats:
        """The vector of an image file, or of a box on it."""
        try:
            return self.siglip.embed_images([self._pixels(path, box)])[0]
        except ImageError as error:
            raise LabelwrightError(f"Cannot read {path}: {error}.") from error

    def of_item(self, visible: Visible, row: int, box: Corners | None) -> Floats:
        """The vector of an item's image, or of a box on it."""
        name, path = visible.items.select("name", "path").row(row)
        if path is None:
            raise LabelwrightError(f"{name} has no image file, so nothing can be compared with it.")
        return self.of_file(as_path(path), box)

    def _width(self) -> int:
        return self.siglip.dimensions

    def _pixels(self, path: Path, box: Corners | None) -> Image.Image:
        if box is None:
            return pictures.load(path, at_least=self.siglip.side)
        return crop(path, box, self.siglip.side)

    def _embedded(
        self, listing: Listing, numbers: Ints, progress: Progress
    ) -> Iterator[tuple[Ints, Floats]]:
        visible, done = listing.visible, 0
        step = f"Embedding {'crops' if listing.of_boxes else 'images'}"
        for start in range(0, len(numbers), _ENTRIES_AT_ONCE):
            # Each image, and each video, is decoded once for all of its entries among these.
            some = numbers[start : start + _ENTRIES_AT_ONCE]
            some = some[np.argsort(listing.item[some], kind="stable")]
            some = some[parts.reading_order(visible.items["path"][listing.item[some]].to_list())]
            for first in range(0, len(some), _IMAGES_AT_ONCE):
                progress(step, done, len(numbers))
                batch = some[first : first + _IMAGES_AT_ONCE]
                if images := self._readable(listing, batch):
                    yield np.array(list(images)), self.siglip.embed_images(list(images.values()))
                done += len(batch)
                progress(step, done, len(numbers))

    def _readable(self, listing: Listing, batch: Ints) -> dict[int, Image.Image]:
        visible, images = listing.visible, {}
        boxes: Sequence[Corners | None] = [None] * len(batch)
        if listing.of_boxes:
            boxes = visible.boxes.select(CORNERS)[listing.shown_by(batch)].rows()
        paths = visible.items["path"][listing.item[batch]]
        for number, path, box in zip(batch.tolist(), paths, boxes, strict=True):
            with suppress(ImageError):
                images[number] = self._pixels(as_path(path), box)
        return images


class TextEmbeddings(Embeddings):
    """The sentence embeddings of rows, which picking and training share through the cache."""

    def can_embed(self, listing: Listing) -> Bools:
        """Whether each row has a text."""
        return listing.visible.items[OWN + TEXT].is_not_null().to_numpy()

    def keys(self, listing: Listing) -> Keys:
        """From each row's text."""
        return _hashed(listing.visible.items[OWN + TEXT].cast(pl.String).fill_null(""))

    def of_item(self, visible: Visible, row: int, box: Corners | None) -> Floats:
        """The vector of a row's text."""
        if visible.items[OWN + TEXT][row] is None:
            name = visible.items["name"][row]
            raise LabelwrightError(f"Row {name} has no text, so nothing can be compared with it.")
        return self._of_rows(visible, np.array([row]), silent)[0]

    def _width(self) -> int:
        return int(self.checkpoint.config["hidden_size"])

    def _embedded(
        self, listing: Listing, numbers: Ints, progress: Progress
    ) -> Iterator[tuple[Ints, Floats]]:
        done = 0
        # Each call loads the model, so the first results come soon and later batches are large.
        while len(batch := numbers[done : done + min(max(done, _FEWEST_TEXTS), _MOST_TEXTS)]):

            def report(_: str, part: int, total: int, before: int = done) -> None:
                progress("Embedding rows", before + part, len(numbers))

            yield batch, self._of_rows(listing.visible, batch, report)
            done += len(batch)

    def _of_rows(self, visible: Visible, rows: Ints, progress: Progress) -> Floats:
        texts = visible.items[OWN + TEXT][rows].cast(pl.String).to_frame(TEXT)
        with open_workspace(self.root, "read") as workspace:
            runtime = runtime_of(workspace)
            return embed(texts, self.checkpoint, False, workspace.cache, runtime, progress)


def model_for(visible: Visible) -> tuple[type[Embeddings], str] | None:
    """The kind of embeddings that a project is searched with, and their model, if it has any."""
    if visible.record.of_rows and visible.items["path"].null_count() == visible.items.height:
        return (TextEmbeddings, SENTENCE_ENCODER) if OWN + TEXT in visible.items else None
    model = visible.marks.search_model or DEFAULT_SIGLIP
    return None if model.lower() == NO_MODEL else (ImageEmbeddings, model)


@lru_cache(maxsize=1)
def _opened(root: Path, model: str, revision: str, runtime: Runtime) -> Siglip:
    """Kept between calls of `find`, as the text tower takes seconds to load."""
    return Siglip(locate(model, root), runtime)


def _hashed(texts: pl.Series) -> Keys:
    digests = (hashlib.blake2b(text.encode(), digest_size=8).digest() for text in texts)
    return np.frombuffer(b"".join(digests), "<u8")
