"""A page's lines of text as the tagger takes them, and an endless supply of labelled ones."""

import re
import string
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from labelwright.core import pictures
from labelwright.core.arrays import Bools, Floats
from labelwright.core.dataset import BoxDataset
from labelwright.core.progress import Progress
from labelwright.methods.pages.page import Page, upright
from labelwright.training.dataset import image_path
from labelwright.training.losses import background_mask
from labelwright.training.targets import Target, Targets

Reader = Callable[[Path], Page]
_LONGEST_CAPTION, _LONGEST_EXAMPLE = 20, 200
_REACH = 30  # To a caption, in text heights.
# A page that nobody has read yet takes seconds, and this many show every way a field is printed.
_MOST_PAGES = 500
# What strange words are made of, with the most characters in a row.
_ALPHABETS = (
    *((string.digits, 3), (string.digits, 7), (string.ascii_uppercase, 3)),
    *((string.ascii_lowercase + "aeiouetnrs", 9),) * 2,
)
_SIGNS = ("", " ", " ", ", ", ". ", *"-/.:'\"()#")
_CONFUSED = dict(zip("0O1lI5S8Bec,.", "O0l11S5B8ce.,", strict=True))


@dataclass(frozen=True)
class Line:
    """A line of a page's text, with its captions and its place."""

    start: int
    """In the page's text."""
    text: str
    captions: str
    """What stands above it and to its left."""
    place: tuple[float, float, float]
    """Its start across and down the page's text, from 0 to 1, and its log relative height."""


@dataclass(frozen=True)
class LineExample:
    """A line whose characters are labelled, to train the tagger on."""

    line: Line
    inside: Bools
    """(characters, K) in a field of the class."""
    outside: Bools
    """Known not to be. A character may be neither."""


def lines_of(page: Page) -> list[Line]:
    """A page's lines, as the tagger takes them."""
    spans = [page.span(start, start + len(text)) for start, text in page.lines()]
    if not spans:
        return []
    heights = np.array([page.height(span) for span in spans]).clip(1)
    corners = upright(np.array([page.box(span) for span in spans]), page.angle)[:, :2]
    corners = (corners - corners.min(0)) / np.ptp(corners, axis=0).clip(1)
    lines = []
    for span, (x, y), height in zip(spans, corners, heights / np.median(heights), strict=True):
        near = (page.beside(span, [side], _REACH) for side in ("above", "left"))
        above, left = (own[0].text[-_LONGEST_CAPTION:] if own else "" for own in near)
        lines.append(Line(span.start, span.text, f"{above}\n{left}\t", (x, y, np.log(height))))
    return lines


class LineExamples:
    """An endless supply of labelled lines.

    Half of the lines that it gives hold a field, and each is misread anew.
    """

    def __init__(
        self, dataset: BoxDataset, read: Reader, random: np.random.Generator, progress: Progress
    ) -> None:
        targets, self._random = Targets(dataset), random
        rows = np.flatnonzero((targets.known | targets.boxed).any(1))
        self.rows = random.permutation(rows)[:_MOST_PAGES]
        self._all: list[LineExample] = []
        for done, row in enumerate(self.rows.tolist(), start=1):
            with image_path(dataset, row) as path:
                header, page = pictures.read_header(path), read(path)
            self._all += _examples(page, targets.get(row, (header.width, header.height)))
            progress("Reading pages", done, len(self.rows))
        self._with_field = [example for example in self._all if example.inside.any()] or self._all

    def __len__(self) -> int:
        return len(self._all)

    def draw(self) -> LineExample:
        """A random line, with OCR's usual mistakes added."""
        examples = self._with_field if self._random.random() < 0.5 else self._all
        return _misread(examples[self._random.integers(len(examples))], self._random)


def _examples(page: Page, target: Target) -> list[LineExample]:
    centres: Floats = (page.boxes[:, :2] + page.boxes[:, 2:]) / 2
    # A space goes with the character before it.
    centres = np.where(np.isnan(centres), np.roll(centres, 1, axis=0), centres)
    inside = np.zeros((len(page.text), len(target["known"])), bool)
    for box, label in zip(target["boxes"].numpy(), target["labels"].tolist(), strict=True):
        for span in page.within(box):
            inside[span.start : span.end, label] = True
    outside = background_mask(target, torch.from_numpy(centres)).numpy() & ~inside
    examples = []
    for line in lines_of(page):
        text = line.text[:_LONGEST_EXAMPLE]
        own = slice(line.start, line.start + len(text))
        if (inside[own] | outside[own]).any():
            examples.append(LineExample(replace(line, text=text), inside[own], outside[own]))
    return examples


def _misread(example: LineExample, random: np.random.Generator) -> LineExample:
    """With OCR's usual slips, and with strange words around the fields: a corpus has few."""
    text, captions = example.line.text, example.line.captions
    strange, crowded, capitals, bare = random.random(4) < (0.6, 0.25, 0.15, 0.2)
    is_free = np.asarray(example.outside.all(1))
    pieces: list[str] = []
    origins: list[int] = []
    for word in re.finditer(r"\S+|\s", text):
        own, places = word[0], list(range(*word.span()))
        if own.isspace():
            own *= not (crowded and random.random() < 0.5)
        elif strange and is_free[places].all() and random.random() < 0.35:
            own = _strange_word(random)
            places = [word.start()] * len(own)
        elif random.random() < 0.05:
            at = random.integers(len(own))
            own = own[:at] + _CONFUSED.get(own[at], own[at]) + own[at + 1 :]
        pieces.append(own)
        origins += places[: len(own)]
    text = "".join(pieces)
    if capitals and len(text.upper()) == len(text):
        text = text.upper()
    line = replace(example.line, text=text, captions="\n\t" if bare else captions)
    return LineExample(line, example.inside[origins], example.outside[origins])


def _strange_word(random: np.random.Generator) -> str:
    """A word, a number, or a code of several parts such as a range, a postcode or a size."""
    parts = []
    for _ in range(random.choice(3, p=(0.5, 0.3, 0.2)) + 1):
        letters, longest = _ALPHABETS[random.integers(len(_ALPHABETS))]
        places = random.integers(len(letters), size=random.integers(longest) + 1)
        part = "".join(letters[place] for place in places)
        parts += [part[0].upper() + part[1:] if random.random() < 0.5 else part]
        parts += [_SIGNS[random.integers(len(_SIGNS))]]
    return "".join(parts if random.random() < 0.3 else parts[:-1])
