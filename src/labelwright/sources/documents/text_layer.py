"""A PDF's own text, as far as its page shows it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from labelwright.core import pdf
from labelwright.core.arrays import Floats
from labelwright.core.boxes import box_centres, box_sizes
from labelwright.methods.pages.ink import long_runs
from labelwright.methods.pages.layout import Piece

# From this share under images, a text layer is someone's OCR, and may lie a little off its ink.
_SCANNED = 0.5
# In pixels: a stroke this long is a ruled line, and fewer dark ones than this make no word.
_RULED, _LEAST_INK = 40, 100
_NARROW, _WIDE = "iljtfrI1.,:;'|!/()-", "mwMW"
# In grey levels: a box with less between its lightest and darkest pixel shows no word.
_LEAST_CONTRAST = 16


@dataclass(frozen=True)
class Layer:
    """The words of a PDF page's text layer, with their boxes in pixels."""

    texts: list[str]
    boxes: Floats
    is_of_scan: bool


def layer_of(path: Path, image: Image.Image) -> Layer | None:
    """A PDF page's text layer, if it has one.

    Without the words that leave no ink: blacked out, covered, or white on white.
    """
    if (words := pdf.text_layer(path)) is None:
        return None
    grey = np.asarray(image.convert("L"))
    shown = [row for row, box in enumerate(words.boxes) if _has_ink(grey, *box.astype(int))]
    if not shown:
        return None
    is_of_scan = pdf.image_share(path) >= _SCANNED
    return Layer([words.texts[row] for row in shown], words.boxes[shown], is_of_scan)


def _has_ink(grey: np.ndarray, x1: int, y1: int, x2: int, y2: int) -> bool:
    # A dash or a stroke fills its box, so it shows only against what is around it.
    rim = 2 if min(x2 - x1, y2 - y1) <= 8 else -2
    own = grey[max(y1 - rim, 0) : y2 + rim, max(x1 - rim, 0) : x2 + rim]
    return bool(own.size and np.ptp(own) >= _LEAST_CONTRAST)


def beyond(words: Floats, image: Image.Image) -> Image.Image | None:
    """The page without these words, if it shows more: a stamp, or what was filled into a form."""
    rest = image.copy()
    for box in (words + np.array([-2, -2, 2, 2])).tolist():
        ImageDraw.Draw(rest).rectangle(box, fill="white")
    grey = np.asarray(rest.convert("L"))
    dark, light = grey < 170, grey >= 170
    # What is left of either once lines and filled areas are gone is writing, or a drawing.
    marks = sum(
        int((own & ~long_runs(own, _RULED, 0) & ~long_runs(own, _RULED, 1)).sum())
        for own in (dark, light)
    )
    return rest if marks >= _LEAST_INK else None


def as_pieces(texts: list[str], boxes: Floats) -> list[Piece]:
    """The words as pieces of text.

    Each word's box is shared out among its characters, the way that the page's text runs.
    """
    steps = np.diff(box_centres(boxes), axis=0)
    ways = np.round(np.arctan2(steps[:, 1], steps[:, 0]) / (np.pi / 2)).astype(int) % 4
    # Only a word of some length is longer than it is high.
    sides = box_sizes(boxes)[[len(text) > 2 for text in texts]].sum(axis=0)
    counts = np.bincount(ways, minlength=4)
    way = (
        (2 if counts[2] > 2 * counts[0] + 4 else 0)
        if sides[0] >= sides[1]
        else 1 + 2 * int(counts[3] > counts[1])
    )
    axis, pieces = way % 2, []
    for text, box in zip(texts, boxes, strict=True):
        widths = [0.5 if c in _NARROW else 1.5 if c in _WIDE else 1.0 for c in text]
        shares = np.cumsum([0, *widths]) / sum(widths)
        cuts = box[axis] + (shares if way < 2 else 1 - shares) * (box[axis + 2] - box[axis])
        own = np.tile(box, (len(text), 1))
        own[:, axis], own[:, axis + 2] = (
            np.minimum(cuts[:-1], cuts[1:]),
            np.maximum(cuts[:-1], cuts[1:]),
        )
        pieces.append(Piece(text, own, np.ones(len(text)), way * np.pi / 2))
    return pieces
