"""The text that a box holds on a page."""

from contextlib import suppress
from itertools import compress

import numpy as np

from labelwright.core.arrays import Floats
from labelwright.core.boxes import inside
from labelwright.core.errors import LabelwrightError
from labelwright.detection.documents.steps import ReadText
from labelwright.methods.pages.page import Box, Page
from labelwright.store.workspace import Workspace

_NEARLY_AS_FAR_IN = 0.85


def text_in(page: Page, box: Box | Floats) -> str | None:
    """The text in a box, without a neighbouring line that only reaches into it."""
    spans = page.within(box)
    shares = inside(page.roomy_boxes(spans, 0), np.array([box], float))[:, 0]
    own = compress(spans, shares >= _NEARLY_AS_FAR_IN * shares.max(initial=0))
    return " ".join(span.text for span in own) or None


def text_after_edit(
    page: Page | None, box: Box, old_box: Box | None = None, old_text: str | None = None
) -> str | None:
    """The text of a box that was drawn, or that was reshaped from `old_box`.

    While the box holds the same characters it keeps its text, which a person may have corrected.
    """
    if page is None:
        return old_text
    text = text_in(page, box)
    return old_text if old_box and old_text and text == text_in(page, old_box) else text


def read_page(workspace: Workspace, item: str) -> Page | None:
    """A page's characters, from the cache or else by OCR. None without OCR, or without its file."""
    settings = workspace.file.settings
    try:
        step = ReadText(ocr=settings.ocr, root=workspace.root, classes=(), tiling=settings.tiling)
        observed = workspace.cache.get(step.cache_key, item)
        if observed is None:
            observed = step.reader.observe(step.load(workspace.items.get(item)))
            with suppress(OSError):
                workspace.cache.put(step.cache_key, item, observed)
    except LabelwrightError:
        return None
    return Page.from_arrays(observed)
