"""A sheet of paper that records where each word's ink falls."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from labelwright.synth.fonts import Font, FontBook
from labelwright.synth.page import WORD, Page

Box = tuple[float, float, float, float]
PAPER = 255


@dataclass(frozen=True)
class Style:
    """A font, size and ink to set words in."""

    font: Font
    size: float
    """In pixels."""
    spacing: float = 1.0
    """The gap between words, in the font's own spaces."""
    ink: int = 0


class Run(NamedTuple):
    """Words that stay on one line."""

    text: str
    field: str | None = None
    """The class of the run as a whole."""
    unknown_for: tuple[str, ...] = ()
    """The field classes that it may or may not belong to."""


class _Label(NamedTuple):
    box: Box
    size: float
    name: str
    text: str
    ignore: bool = False


class _Word(NamedTuple):
    text: str
    mask: Image.Image
    """Cut to the ink."""
    left: float
    top: int
    """From the start of the run's baseline."""


class SetRun(NamedTuple):
    """A run that is ready to print."""

    run: Run
    style: Style
    words: list[_Word]
    width: float
    advance: float
    """Its width with the space that follows."""


class Sheet:
    """A sheet of paper that records where each word's ink falls."""

    def __init__(self, width: int, height: int, fonts: FontBook) -> None:
        self.picture = Image.new("L", (width, height), PAPER)
        self.pen = ImageDraw.Draw(self.picture)
        """For marks that are not text."""
        self._fonts = fonts
        self._labels: list[_Label] = []
        self._left_out: Counter[str] = Counter()
        self._borrowed: Counter[str] = Counter()

    def set(self, run: Run, style: Style) -> SetRun:
        """Shape a run's words in a style.

        A run with a word that can't be drawn comes out empty, so that no field is cut short.
        """
        space = max(style.font.face(style.size).getlength("i"), 0.27 * style.size) * style.spacing
        words, pen = [], 0.0
        for text in run.text.split():
            if not (drawn := self._draw(text, style)):
                return SetRun(run, style, [], 0, 0)
            mask, top = drawn
            words.append(_Word(text, mask, pen, top))
            pen += mask.width + space + 0.08 * style.size
        return SetRun(run, style, words, words[-1].left + words[-1].mask.width if words else 0, pen)

    def print(self, ready: SetRun, x: float, baseline: float, *, turn: int = 0) -> None:
        """Print a run that `set` gave.

        `turn` is 0, or 90 or -90 degrees anticlockwise about the start of the baseline.

        A run that would cross the sheet's edge or another word is not printed.
        """
        run, style = ready.run, ready.style
        boxes = [_placed(word, round(x), round(baseline), turn) for word in ready.words]
        if not boxes or not self.is_free(whole := _around(boxes)):
            return
        for word, box in zip(ready.words, boxes, strict=True):
            self.picture.paste(style.ink, box, word.mask.rotate(turn, expand=True))
            self._labels.append(_Label(box, style.size, WORD, word.text))
        text = " ".join(word.text for word in ready.words)
        if run.field:
            self._labels.append(_Label(whole, style.size, run.field, text))
        self._labels += [_Label(whole, style.size, name, text, True) for name in run.unknown_for]

    def is_free(self, box: Box) -> bool:
        """Whether the box lies on the sheet and touches no word."""
        x1, y1, x2, y2 = box
        if min(x1, y1) < 0 or x2 > self.picture.width or y2 > self.picture.height:
            return False
        taken = (label.box for label in self._labels)
        return not any(d > y1 and b < y2 and c > x1 and a < x2 for a, b, c, d in taken)

    def page(self) -> Page:
        """The sheet as a page, with its labels."""
        labels = self._labels
        boxes = np.array([label.box for label in labels], np.float32).reshape(-1, 4)
        return Page(
            self.picture,
            outlines=boxes[:, [[0, 1], [2, 1], [2, 3], [0, 3]]],
            font_sizes=np.array([label.size for label in labels], np.float32),
            classes=[label.name for label in labels],
            texts=[label.text for label in labels],
            ignore=np.array([label.ignore for label in labels], bool),
            left_out=self._left_out,
            borrowed=self._borrowed,
        )

    def _draw(self, text: str, style: Style) -> tuple[Image.Image, int] | None:
        """The word's ink, and its top's distance from the baseline."""
        font = style.font if style.font.draws(text) else self._fonts.stand_in(style.font, text)
        if font:
            face = font.face(style.size, shaped=not text.isascii())
            core, (_, top) = face.getmask2(text, "L", anchor="ls")
            if ink := core.getbbox():
                if font is not style.font:
                    self._borrowed[style.font.name] += 1
                return Image.frombytes("L", core.size, bytes(core)).crop(ink), top + ink[1]
        # Failing one character to blame, no single font has them all, or their glyphs are blank.
        self._left_out.update(self._fonts.lacking(text) or {text})
        return None


def _placed(word: _Word, x: int, y: int, turn: int) -> tuple[int, int, int, int]:
    left, top = round(word.left), word.top
    right, bottom = left + word.mask.width, top + word.mask.height
    if turn > 0:
        return x + top, y - right, x + bottom, y - left
    if turn < 0:
        return x - bottom, y + left, x - top, y + right
    return x + left, y + top, x + right, y + bottom


def _around(boxes: Sequence[Box]) -> Box:
    x1, y1, x2, y2 = zip(*boxes, strict=True)
    return min(x1), min(y1), max(x2), max(y2)
