"""The classes that a student for pages learns from text, and the text of each page."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import polars as pl

from labelwright.core.dataset import BoxDataset
from labelwright.core.files import as_text
from labelwright.core.items import Item, content_id
from labelwright.core.ontology import Ontology
from labelwright.detection.steps.detect import TiledDetector
from labelwright.detection.synthetic.names import rendered_as
from labelwright.methods.pages.layout import assemble
from labelwright.methods.pages.page import Page
from labelwright.pipeline.devices import usable_cores
from labelwright.sources.documents.reader import PageReader
from labelwright.sources.documents.text_layer import as_pieces
from labelwright.sources.protocol import Runtime
from labelwright.store.workspace import Workspace
from labelwright.synth import WORD
from labelwright.synth.printing import printed_words

# A class with more boxes than this on a page is all of its text, and no field in it.
_MOST_A_PAGE = 50


def field_classes(datasets: Sequence[BoxDataset], ontology: Ontology) -> list[str]:
    """The classes whose boxes mostly carry text, other than words. A logo has none."""
    has_text = pl.col("text").is_not_null().mean() >= 0.5
    is_sparse = pl.len() <= _MOST_A_PAGE * pl.col("image").n_unique()
    names: set[str] = set()
    for dataset in datasets:
        classes = dataset.boxes.filter(~pl.col("ignore")).group_by("class")
        names.update(classes.agg(is_field=has_text & is_sparse).filter("is_field")["class"])
    return sorted(name for name in names if not rendered_as(name, [WORD], ontology))


class Transcripts:
    """A reader of each page's text.

    A synthetic page records what was printed on it. OCR reads any other once, as for `label`.
    """

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._items = dict(workspace.items.table().select("path", "item").iter_rows())

    def __call__(self, path: Path) -> Page:
        """The text of the page in this file."""
        if (item := self._items.get(as_text(path))) is None:
            if words := printed_words(path):
                return assemble(as_pieces(*words))
            item = content_id(path)
        reader, cache = self._reader, self._workspace.cache
        tiling = self._workspace.file.settings.tiling
        key = TiledDetector("reader", reader.checkpoint, reader, tiling).cache_key
        if (observed := cache.get(key, item)) is None:
            page = Item(item, path.name, path, None, None, content=content_id(path))
            observed = reader.observe(reader.load(page))
            cache.put(key, item, observed)
        return Page.from_arrays(observed)

    @cached_property
    def _reader(self) -> PageReader:
        runtime = Runtime(threads=usable_cores())
        return PageReader(self._workspace.file.settings.ocr, self._workspace.root, (), runtime)
