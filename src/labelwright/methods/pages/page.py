"""A page's text with the place of every character. Region rules search it."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import regex

from labelwright.core.arrays import Arrays, Floats
from labelwright.core.boxes import box_centres, box_sizes
from labelwright.core.errors import check_choice

Box = tuple[float, float, float, float]
SIDES = ("right", "below", "left", "above")
# Words further apart than this many text heights are separate phrases.
_PHRASE_GAP = 1.5
# Of processor time on one line. Only a pattern that backtracks without end comes near it.
_MOST_SECONDS = 10.0
_WORD = re.compile(r"[^\s_]*[^\W_][^\s_]*")


@dataclass(frozen=True, slots=True)
class Span:
    """The characters `start` to `end` of a page's text."""

    start: int
    end: int
    text: str


@dataclass(frozen=True, eq=False)
class Page:
    """A page's text, with the box and the OCR confidence of every character."""

    text: str
    """Words are parted by a space, and lines or distant columns by a newline."""
    boxes: Floats
    """(len(text), 4): the ink of each character, NaN for white space."""
    confidences: Floats
    """(len(text),), from 0 to 1."""
    angle: float = 0.0
    """Of the writing, in radians clockwise."""
    name: str = ""
    """The file's path below the folder that was added."""
    unread: float = 0.0
    """The share of the page's writing that is missing from `text`, or garbled there."""

    def as_arrays(self) -> Arrays:
        """The page as named arrays, for a cache."""
        codes = np.array([ord(character) for character in self.text], np.int32)
        numbers = {"angle": np.array(self.angle), "unread": np.array(self.unread)}
        return {"codes": codes, "boxes": self.boxes, "sure": self.confidences, **numbers}

    @classmethod
    def from_arrays(cls, arrays: Arrays, name: str = "") -> "Page":
        """The page that `as_arrays` gave these for."""
        text = "".join(map(chr, arrays["codes"].tolist()))
        angle, unread = float(arrays["angle"]), float(arrays["unread"])
        return cls(text, arrays["boxes"], arrays["sure"], angle, name, unread)

    def find(self, pattern: str | re.Pattern[str]) -> list[Span]:
        """The matches within each line, in any case. A group named `box` limits what is boxed.

        Raises TimeoutError for a pattern that would never finish.
        """
        compiled = _compiled(pattern)
        group = compiled.groupindex.get("box", 0)
        spans = (
            self.span(start + match.start(group), start + match.end(group))
            for start, line in self.lines()
            for match in compiled.finditer(line, timeout=_MOST_SECONDS)
            if match[group]
        )
        return [span for span in spans if span.text]

    def lines(self) -> Iterator[tuple[int, str]]:
        """Each line, with where it starts in `text`."""
        return ((match.start(), match[0]) for match in re.finditer(r".+", self.text))

    def span(self, start: int, end: int) -> Span:
        """The characters from `start` to `end`, without white space at either end."""
        text = self.text[start:end]
        start += len(text) - len(text.lstrip())
        return Span(start, start + len(text.strip()), text.strip())

    @cached_property
    def words(self) -> list[Span]:
        """Every run of characters that are not white space."""
        return self.find(r"\S+")

    def box(self, span: Span) -> Box:
        """The box around a span's characters."""
        return _around(self.boxes[span.start : span.end])

    def roomy_boxes(self, spans: Iterable[Span], margin: float) -> Floats:
        """The spans' boxes, with `margin` text heights on each side. -> (N, 4).

        A margin above 0 is at least a pixel.
        """
        sides = np.array([-1, -1, 1, 1])
        boxes = [self.box(s) + sides * max(margin * self.height(s), bool(margin)) for s in spans]
        return np.array(boxes).reshape(-1, 4)

    def height(self, span: Span) -> float:
        """The height of a span's tallest character, which skew does not inflate."""
        own = self._upright[span.start : span.end]
        return float(np.nanmax(own[:, 3] - own[:, 1]))

    def confidence(self, span: Span) -> float:
        """The confidence of a span's least sure character."""
        own = slice(span.start, span.end)
        return float(self.confidences[own][~np.isnan(self.boxes[own, 0])].min())

    def within(self, box: Box | Floats) -> list[Span]:
        """The runs of characters whose centres lie in a box, one a line."""
        centres = box_centres(self.boxes)
        rows = np.flatnonzero(((centres >= box[:2]) & (centres <= box[2:])).all(axis=1))
        runs = np.split(rows, np.flatnonzero(np.diff(self._line_of[rows])) + 1)
        return [self.span(int(run[0]), int(run[-1]) + 1) for run in runs if len(run)]

    def beside(
        self, anchor: Span, sides: Iterable[str] = ("right", "below"), reach: float = 12
    ) -> list[Span]:
        """The nearest phrase on each side that has one, in the order of `sides`.

        `reach` is the widest gap in text heights; above and below, it is a quarter of that.
        """
        found = (self._phrase_on(side, anchor, reach) for side in sides)
        return [phrase for phrase in found if phrase]

    def _phrase_on(self, side: str, anchor: Span, reach: float) -> Span | None:
        check_choice("side", side, SIDES)
        # An anchor may share a word with its value, as in "Date:12/03/18".
        rest = _WORD.match(self.text, _skip_punctuation(self.text, anchor.end))
        starts, ends, boxes = self._real_words
        others = (ends <= anchor.start) | (starts >= anchor.end)
        starts, ends, boxes = starts[others], ends[others], boxes[others]
        if rest and rest.start() not in starts:
            at = int(np.searchsorted(starts, rest.start()))
            starts, ends = np.insert(starts, at, rest.start()), np.insert(ends, at, rest.end())
            boxes = np.insert(boxes, at, _around(self._upright[slice(*rest.span())]), axis=0)
        own, height = (
            np.array(_around(self._upright[anchor.start : anchor.end])),
            self.height(anchor),
        )
        along = 0 if side in ("right", "left") else 1
        across, forward = 1 - along, side in ("right", "below")
        gap = boxes[:, along] - own[along + 2] if forward else own[along] - boxes[:, along + 2]
        shared = np.minimum(boxes[:, across + 2], own[across + 2])
        shared -= np.maximum(boxes[:, across], own[across])
        # A value is often typed a little off its line, or off the middle of its column.
        near = (shared > -height * (1.0 if along else 0.2)) & (gap > -height / 2)
        near &= gap <= reach * height / (4 if along else 1)
        if not near.any():
            return None
        first = last = int(np.where(near, gap - shared.clip(max=0), np.inf).argmin())
        joined = (boxes[1:, 0] - boxes[:-1, 2] <= _PHRASE_GAP * height) & (
            self._line_of[starts[1:]] == self._line_of[starts[:-1]]
        )
        joined &= (starts[:-1] >= anchor.end) | (ends[1:] <= anchor.start)
        while side != "left" and last < len(joined) and joined[last]:
            last += 1
        while side != "right" and first > 0 and joined[first - 1]:
            first -= 1
        return self.span(int(starts[first]), int(ends[last]))

    @cached_property
    def _real_words(self) -> tuple[np.ndarray, np.ndarray, Floats]:
        """Starts, ends and upright boxes of the words with a letter or digit."""
        places = np.array([m.span() for m in _WORD.finditer(self.text)], np.intp).reshape(-1, 2)
        boxes = np.array([_around(self._upright[start:end]) for start, end in places])
        return places[:, 0], places[:, 1], boxes.reshape(-1, 4)

    @cached_property
    def _line_of(self) -> np.ndarray:
        return np.cumsum([character == "\n" for character in self.text], dtype=np.intp)

    @cached_property
    def _upright(self) -> Floats:
        return upright(self.boxes, self.angle)


def upright(boxes: Floats, angle: float) -> Floats:
    """Small boxes where they would be if the page were turned to read level. (N, 4) -> (N, 4)."""
    cos, sin = np.cos(angle), np.sin(angle)
    centres = box_centres(boxes) @ np.array([[cos, -sin], [sin, cos]])
    half = box_sizes(boxes)[:, :: 1 if abs(cos) >= abs(sin) else -1] / 2
    return np.hstack([centres - half, centres + half])


@lru_cache(maxsize=512)
def _compiled(pattern: str | re.Pattern[str]) -> Any:
    """By `regex`, since `re` has no time limit."""
    if isinstance(pattern, str):
        return regex.compile(pattern, regex.IGNORECASE)
    flags = (regex.RegexFlag[str(flag.name)] for flag in re.RegexFlag(pattern.flags))
    return regex.compile(pattern.pattern, sum(flags))


def _around(boxes: Floats) -> Box:
    low, high = np.fmin.reduce(boxes), np.fmax.reduce(boxes)
    return float(low[0]), float(low[1]), float(high[2]), float(high[3])


def _skip_punctuation(text: str, at: int) -> int:
    while at < len(text) and text[at] in ":.;,-=#_)\uff1a":
        at += 1
    return at
