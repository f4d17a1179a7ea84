"""Find printed dates in a line of text, and say what each may mean."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache

from labelwright.methods.pages.date_forms import FORMS, MONTHS, YEAR, patterns

_SIGNS = str.maketrans(
    "\u2010\u2011\u2012\u2013\u2014\u2212\u2018\u2019`\u2044\u2215\u0131\u00b7_", "------'''//i. "
)
_AS_DIGITS = str.maketrans("OoQDIl|SBZ", "0000111582")
_MISREAD = re.compile(
    r"(?<![A-Za-z])[OoIl]{1,2}(?=\d|[/.-]\d)|(?<=\d)[OoQDIl|SBZ]{1,2}(?![A-Za-z])"
    r"|(?<=\d[/.-])[OoIlSB]{1,2}(?![A-Za-z])"
)


@dataclass(frozen=True, slots=True)
class Date:
    """A date in a line of text: where it is, how it reads, and its form (see `date_forms`)."""

    start: int
    end: int
    text: str
    """As printed: letters that OCR read in place of digits are put right."""
    form: str


@lru_cache(maxsize=4096)
def find_dates(line: str) -> tuple[Date, ...]:
    """The dates in a line, which do not overlap. A weekday or a time is not part of one."""
    if not re.search(r"[\d月]", line):
        return ()
    plain = "".join(map(_plain, line))
    mended = _MISREAD.sub(lambda match: match[0].translate(_AS_DIGITS), plain)
    found = []
    for text in dict.fromkeys((plain, mended)):
        shown = "".join(own if p == t else t for own, p, t in zip(line, plain, text, strict=True))
        for pattern, judge in patterns():
            for match in _overlapping(pattern, text):
                if form := judge(match):
                    found.append(Date(*match.span(), shown[slice(*match.span())], form))
    kept: list[Date] = []
    for date in sorted(found, key=lambda one: (FORMS.index(one.form), one.start - one.end)):
        if all(date.end <= other.start or date.start >= other.end for other in kept):
            kept.append(date)
    return tuple(sorted(kept, key=lambda date: date.start))


def readings(date: str) -> set[tuple[int, int, int]]:
    """What a full date may mean, as (year in its century, month, day), in each customary order."""
    plain = "".join(map(_plain, date)).lower()
    numbers = re.findall(r"\d+", plain)
    if len(numbers) == 1 and len(digits := numbers[0]) == 8:
        cut = (4, 6) if re.match(YEAR, digits) and int(digits[4:6]) <= 12 else (2, 4)
        numbers = [digits[: cut[0]], digits[cut[0] : cut[1]], digits[cut[1] :]]
    named = [MONTHS[word] for word in re.findall(r"[^\W\d]+", plain) if word in MONTHS]
    if named and len(numbers) == 3 and re.search(r"\b\d \d\b", plain):  # A stamp's "DEC 1 4 89".
        numbers = ["".join(numbers[:2]), numbers[2]]
    if named and len(numbers) == 2:
        day, year = sorted(numbers, key=lambda number: len(number) == 4)
        return {(int(year) % 100, named[0], int(day))}
    if named or len(numbers) != 3:
        return set()
    first, second, third = map(int, numbers)
    if first > 31:
        return {(first % 100, second, third)}
    return {(third % 100, second, first), (third % 100, first, second)}


def _overlapping(pattern: re.Pattern[str], text: str) -> Iterator[re.Match[str]]:
    """A match that is turned down must not hide one that starts inside it."""
    at = 0
    while match := pattern.search(text, at):
        yield match
        at = match.start() + 1


@cache
def _plain(character: str) -> str:
    """Without accent or typographic variant. One for one, so that positions hold."""
    if character in "년월일":
        return "年月日"["년월일".index(character)]
    if character.isdecimal():
        return str(int(character))
    return unicodedata.normalize("NFKD", character.translate(_SIGNS))[0]
