"""Choose a page's words and type, and set them in lines from the top down."""

import string
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from labelwright.synth.chance import RandomDraws
from labelwright.synth.corpus import Corpus
from labelwright.synth.fields import FIELDS, OTHER_CAPTIONS, Field, could_be_field, other_number
from labelwright.synth.fonts import Font, FontBook
from labelwright.synth.sheet import Run, Sheet, Style

_POINTS = (7.5, 12.5)


class Composer:
    """A page that is being filled from the top down.

    Lengths are in pixels. `y` is the top of the paper that is still empty.
    """

    def __init__(
        self,
        inches: tuple[float, float],
        dpi: float,
        fonts: FontBook,
        corpus: Corpus,
        values: Mapping[str, Sequence[str]],
        chance: RandomDraws,
    ) -> None:
        self.width, self.height = (round(side * dpi) for side in inches)
        self.sheet, self.chance, self.dpi = Sheet(self.width, self.height, fonts), chance, dpi
        self._fonts, self._corpus = fonts.fonts, corpus
        self.fields = FIELDS | {name: _listed(name, texts) for name, texts in values.items()}
        self._value_words = {
            name: {_bare(word) for text in texts for word in text.split()}
            for name, texts in values.items()
        }
        self.left = self.width * chance.between(0.05, 0.14)
        self.right = self.width * chance.between(0.86, 0.95)
        self.y = self.height * chance.between(0.05, 0.1)
        self.bottom = self.height * chance.between(0.7, 0.96)
        size = chance.between(*_POINTS) * dpi / 72
        self.body = Style(self._font(0.15, 0.05), size, chance.between(0.75, 1.4))
        self.strong = replace(self.body, font=self._font(0.75, 0.1))
        self.typed = Style(self._font(0.2, 0.15), size * chance.between(0.9, 1.15))
        self.leading = chance.between(1.1, 1.55)

    @property
    def is_full(self) -> bool:
        """Whether the page has no room for another block."""
        return self.y > self.bottom

    def any_style(self, low: float, high: float) -> Style:
        """A style in another font, from `low` to `high` times the body's size."""
        size = self.body.size * self.chance.between(low, high)
        return Style(self._font(0.5, 0.15), size, self.chance.between(0.9, 1.6))

    def prose(self, count: int) -> list[Run]:
        """Running text, with a field or a number here and there."""
        runs = [self._plain(word) for word in self._corpus.run(self.chance, count)]
        for _ in range(self.chance.generator.binomial(count, 0.04)):
            is_field = self.chance.happens(0.6)
            runs[self.chance.whole(0, count - 1)] = self.value() if is_field else self.number()
        return runs

    def phrase(self, most: int, capitals: float = 0.35) -> list[Run]:
        """A few words as a heading or an entry has them."""
        cases: tuple[Callable[[str], str], ...] = (str.capitalize, str)
        case = str.upper if self.chance.happens(capitals) else self.chance.pick(cases)
        words = self._corpus.run(self.chance, self.chance.whole(1, most))
        return [self._plain(case(word.strip(".,;") or word)) for word in words]

    def value(self, name: str | None = None) -> Run:
        """A made-up value of the field `name`, or of any field."""
        name = name or self.chance.pick(list(self.fields))
        return Run(self.fields[name].value(self.chance), name)

    def number(self) -> Run:
        """A printed number that is not a field."""
        return Run(other_number(self.chance))

    def entry(self) -> tuple[str, list[Run]]:
        """A caption, and what is filled in beside it."""
        if self.chance.happens(0.5):
            name = self.chance.pick(["date", *self.fields])
            return self.chance.pick(self.fields[name].captions), [self.value(name)]
        filled = [self.number()] if self.chance.happens(0.35) else self.phrase(4)
        if self.chance.happens(0.15):
            filled = [Run(self.chance.fill(self.chance.pick(("?.", "?. ?.")))), *filled[:1]]
        return self.chance.pick(OTHER_CAPTIONS), filled

    def line(
        self, runs: Sequence[Run], style: Style, left: float, right: float, align: float = 0
    ) -> tuple[int, float]:
        """Print what fits at `y`, aligned from 0 (left) to 1 (right).

        Gives how many runs were used, and where the ink ends.
        """
        ready, pen, width = [], 0.0, 0.0
        for run in runs:
            one = self.sheet.set(run, style)
            if pen + one.width > right - left:
                break
            ready.append((one, pen))
            pen, width = pen + one.advance, pen + one.width
        start = left + align * (right - left - width)
        for one, offset in ready:
            self.sheet.print(one, start + offset, self.y + style.size)
        return len(ready), start + width

    def feed(self, style: Style, lines: float = 1) -> None:
        """Move down by this many lines."""
        self.y += style.size * self.leading * lines

    def rule(self, x1: float, y1: float, x2: float, y2: float, weight: float = 1) -> None:
        """Draw a line, or the frame of a rectangle. `weight` is in hundredths of an inch."""
        corners = (round(x1), round(y1), round(max(x1, x2)), round(max(y1, y2)))
        thickness = max(1, round(weight * self.dpi / 100))
        if x1 == x2 or y1 == y2:
            self.sheet.pen.line(corners, 0, thickness)
        else:
            self.sheet.pen.rectangle(corners, None, 0, thickness)

    def _plain(self, word: str) -> Run:
        unknown = [name for name, words in self._value_words.items() if _bare(word) in words]
        if self._corpus.may_hold_fields and could_be_field(word):
            unknown += [name for name in FIELDS if name not in unknown]
        return Run(word, None, tuple(unknown))

    def _font(self, bold: float, italic: float) -> Font:
        """Bold and italic with these probabilities, where there is such a font."""
        wanted = (self.chance.happens(bold), self.chance.happens(italic))
        alike = [font for font in self._fonts if (font.bold, font.italic) == wanted]
        return self.chance.pick(alike or self._fonts)


def _listed(name: str, texts: Sequence[str]) -> Field:
    captions = FIELDS[name].captions if name in FIELDS else (name.replace("_", " ").capitalize(),)
    return Field(captions, lambda chance: chance.pick(texts))


def _bare(word: str) -> str:
    return word.strip(string.punctuation).casefold()
