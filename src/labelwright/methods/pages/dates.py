"""Find printed dates in a line of text, and say how much each looks like one.

`full` has a day, a month and a year, in a form that little else takes. `likely` shares its form
with some codes. `partial` lacks the day or the year. `possible` is a date only if its surroundings
say so.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, lru_cache

from labelwright.methods.pages.month_names import DOUBTFUL, MONTHS

FULL, LIKELY, PARTIAL, POSSIBLE = FORMS = ("full", "likely", "partial", "possible")
_DAYS = (31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)
_SIGNS = str.maketrans(
    "\u2010\u2011\u2012\u2013\u2014\u2212\u2018\u2019`\u2044\u2215\u0131\u00b7_", "------'''//i. "
)
_AS_DIGITS = str.maketrans("OoQDIl|SBZ", "0000111582")
_MISREAD = re.compile(
    r"(?<![A-Za-z])[OoIl]{1,2}(?=\d|[/.-]\d)|(?<=\d)[OoQDIl|SBZ]{1,2}(?![A-Za-z])"
    r"|(?<=\d[/.-])[OoIlSB]{1,2}(?![A-Za-z])"
)
_LOOKALIKES = {"o": "[o0]", "l": "[l1i]", "i": "[il1]", "m": "(?:m|rn)", "s": "[s5]"}
_CODE_BEFORE = re.compile(
    r"(?:\b(?:v|ver|version|rev|release|build|fw|firmware|tel|phone|ph|fax|no|nr|num|number|part|"
    r"p/n|pn|sku|item|model|serial|s/n|ref|code|id|acct|account|invoice|order|section|sec|art|"
    r"clause|ip|time|zeit|size|sizes|ratio|page|pg|qty)|[#$€£§])[ .:#]*$",
    re.IGNORECASE,
)
_UNIT_AFTER = re.compile(r" ?(?:%|\"|(?:mm|cm|kg|mg|ml|lbs?|oz|inch|pcs|uhr)\b)", re.IGNORECASE)
_DATE_WORD_BEFORE = re.compile(r"(?:dat[eauo]\w?|fecha|dt|on|le|am|vom|due|exp)\W?$", re.IGNORECASE)

_DAY, _MONTH = r"(?:3[01]|[12]\d|0?[1-9])", r"(?:1[0-2]|0?[1-9])"
_YEAR, _ORDINAL = r"(?:1[89]|20)\d\d", r"(?: ?(?:st|nd|rd|th|er|o|°)|e)?"
# A time may follow with its space lost.
_END = r"(?:(?=[0-2]?\d:[0-5]\d)|(?!\d))"
_SHORT_YEAR = r"\d\d(?:(?=[0-2]\d:[0-5]\d)|(?![\d%]|[:.,]\d))"
_GAP = r" ?[-/.,]{0,2} ?"
_HAN = "[\\d\u3007零一二三四五六七八九十元]"
_HAN_YEAR = f"(?:令和|平成|昭和|民國|民国)?{_HAN}{{1,4}} ?年"
_HAN_MONTH, _HAN_DAY = f"{_HAN}{{1,2}} ?月", f"{_HAN}{{1,3}} ?[日号]"

Judge = Callable[[re.Match[str]], str | None]


@dataclass(frozen=True, slots=True)
class Date:
    start: int
    end: int
    text: str
    """As printed: letters that OCR read in place of digits are put right."""
    form: str


@lru_cache(maxsize=4096)
def find_dates(line: str) -> tuple[Date, ...]:
    """They do not overlap. A weekday before a date, and a time after it, are not part of it."""
    if not re.search(r"[\d月]", line):
        return ()
    plain = "".join(map(_plain, line))
    mended = _MISREAD.sub(lambda match: match[0].translate(_AS_DIGITS), plain)
    found = []
    for text in dict.fromkeys((plain, mended)):
        shown = "".join(own if p == t else t for own, p, t in zip(line, plain, text, strict=True))
        for pattern, judge in _patterns():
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
        cut = (4, 6) if re.match(_YEAR, digits) and int(digits[4:6]) <= 12 else (2, 4)
        numbers = [digits[: cut[0]], digits[cut[0] : cut[1]], digits[cut[1] :]]
    named = [MONTHS[word] for word in re.findall(r"[^\W\d]+", plain) if word in MONTHS]
    if named and len(numbers) == 2:
        day, year = sorted(numbers, key=lambda number: len(number) == 4)
        return {(int(year) % 100, named[0], int(day))}
    if len(numbers) != 3:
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
    return unicodedata.normalize("NFKD", character.translate(_SIGNS))[0]


def _any_of(names: Iterable[str]) -> str:
    spelled = ("".join(_LOOKALIKES.get(c, c) for c in name) for name in names)
    return f"(?:{'|'.join(sorted(spelled, key=len, reverse=True))})"


@cache
def _patterns() -> list[tuple[re.Pattern[str], Judge]]:
    month, sure = _any_of(MONTHS), _any_of(MONTHS.keys() - DOUBTFUL)
    days = rf"{_DAY}{_ORDINAL}(?: ?(?:-|&|and|to) ?{_DAY}{_ORDINAL})?"
    day_first = rf"(?<!\d)(?<!\d[.,:/]){days}{_GAP}(?:(?:day )?of ?|de ?|d')?"
    year = rf"(?:(?:of|del?) ?)?(?:{_YEAR}{_END}|'?{_SHORT_YEAR})"
    # A capital after a small letter starts a word whose space was lost.
    start, stop = r"(?:(?<![^\W\d])|(?-i:(?<=[a-z])(?=[A-Z]))|(?<=date))", r"(?![^\W\d])"
    roman = "(?-i:I{1,3}|IV|VI{0,3}|IX|XI{0,2})"
    table: list[tuple[str, Judge]] = [
        (r"(?<!\d)(\d{1,4})( ?[-/.,\\] ?| )(\d\d?)( ?[-/.,\\] ?| ?'| )"
         rf"({_YEAR}(?!:\d)|\d\d?){_END}", _numeric),
        (rf"{day_first}{month}{_GAP}{year}", _named),
        (rf"{start}{month}{_GAP}(?:the )?{days}(?:{_GAP}(?=\d{{4}}|')|(?!\d){_GAP}){year}", _named),
        # A date stamp's wheels set the day's digits apart.
        (rf"{start}{sure}{_GAP}[0-3] \d{_GAP}(?<!\d){year}", _named),
        (rf"(?<!\d){_YEAR}{_GAP}{month}{_GAP}{_DAY}{_END}(?![:.,]\d)", _named),
        (rf"(?<![\w.]){_DAY}[-/. ] ?{roman}[-/. ] ?{_YEAR}{_END}", lambda _: FULL),
        (f"{_HAN_YEAR} ?{_HAN_MONTH} ?{_HAN_DAY}", lambda _: FULL),
        (f"{_HAN_YEAR} ?{_HAN_MONTH}|{_HAN_MONTH} ?{_HAN_DAY}", lambda _: PARTIAL),
        (rf"{start}{sure}{_GAP}(?:(?:of|del?) )?{_YEAR}{_END}", _partial),
        (rf"{start}{sure}{_GAP}(?:'|(?<=-)|(?=[5-9])){_SHORT_YEAR}", _partial),
        (rf"{start}{sure}\.? ?{days}{stop}(?![\d%]|[:.,/]\d)", _partial),
        (rf"{day_first}{sure}{stop}", _partial),
        (rf"(?<![\w/.,-]){_MONTH}/{_YEAR}(?![\w/]|[.,-]\d)", lambda m: _unless_code(m, PARTIAL)),
        (r"(?<![\d/.,-])(?:\d{8}|\d{6})(?:(?=T\d{4})|(?![\w/-]|[.,]\d))", _compact),
        (r"(?<![\d/.,$-])(\d\d?) ?[/-] ?(\d\d?)(?![\d/-]|[.,]\d)", _pair),
        # A slash that was read as a stroke or a digit, or not at all.
        (rf"(?<![\d/]){_DAY}(?:/{_DAY}[17Il|]?|[17Il|]?{_DAY}/)(?:{_YEAR}|\d\d)(?![\d/])",
         lambda _: POSSIBLE),
    ]  # fmt: skip
    return [(re.compile(pattern, re.IGNORECASE), judge) for pattern, judge in table]


def _is_day(day: str, month: str) -> bool:
    return 1 <= int(month) <= 12 and 1 <= int(day) <= _DAYS[int(month) - 1]


def _is_date(first: str, second: str, third: str) -> bool:
    if len(first) > 2:
        return bool(re.fullmatch(_YEAR, first)) and len(third) < 3 and _is_day(third, second)
    either_order = _is_day(first, second) or _is_day(second, first)
    year_first = len(first + second + third) == 6 and len(third) == 2 and _is_day(third, second)
    return (len(third) > 1 and either_order) or year_first


def _around(match: re.Match[str]) -> tuple[str, str]:
    return match.string[max(match.start() - 24, 0) : match.start()], match.string[match.end() :]


def _unless_code(match: re.Match[str], form: str = LIKELY) -> str | None:
    before, after = _around(match)
    return None if _CODE_BEFORE.search(before) or _UNIT_AFTER.match(after) else form


def _numeric(match: re.Match[str]) -> str | None:
    first, one, second, other, third = (part.strip() for part in match.groups())
    before, after = _around(match)
    signs = {one, other}
    # More numbers with the same sign between them make a phone, part or network number.
    chain = "[/]" if signs == {"/"} else "[-/]" if "-" in signs else "[.,/]"
    is_range = re.search(r"\d[-/.]\d\d?[-/.]\d{2,4}-$", before) or re.match(
        r"-\d{1,4}[-/.]\d\d?[-/.]\d\d", after
    )
    chained = re.search(rf"\d{chain}$", before) or re.match(rf"{chain}\d(?!\d?:)", after)
    if not _is_date(first, second, third) or (chained and not is_range):
        return None
    has_century = 4 in (len(first), len(third))
    padded = len(first) > 1 and len(second) > 1 and len(third) > 1
    if signs == {"/"}:
        return POSSIBLE if not has_century and _UNIT_AFTER.match(after) else FULL
    if re.search(r"[A-Za-z]-?$", before) and not _DATE_WORD_BEFORE.search(before):
        return _unless_code(match) if has_century and before[-1] != "-" else POSSIBLE
    if not one or not other:
        alone = not re.search(r"[\d)] ?$", before) and not re.match(r" \d+(?![\d:])", after)
        if signs == {""} and alone and padded:
            return _unless_code(match) if has_century else POSSIBLE
        return POSSIBLE if alone and has_century else None
    if has_century:
        if signs == {","}:
            return POSSIBLE
        return FULL if one == other else _unless_code(match)
    if other == "'":
        return FULL
    if re.match(r"-?[A-Za-z]", after) or signs - {"-"} not in ({"."}, {"\\"}, {"/"}, set()):
        return POSSIBLE
    # On a receipt, a time settles it, whatever stands before.
    if re.match(r",? ?\d\d?:\d\d", after):
        return FULL
    # 2.4.10 is a version or a section, and 2.4.97 is not.
    plausible = padded or "." not in signs or int(third) >= 50
    return _unless_code(match, LIKELY if plausible else POSSIBLE)


def _named(match: re.Match[str]) -> str | None:
    before, after = _around(match)
    if re.search(_YEAR, match[0]):
        return FULL
    # With a short year, "2 set 12" and "may 5, 10" are also prose.
    if re.search(r" [a-z]{3} |^[a-z]", match[0]) or _UNIT_AFTER.match(after):
        return POSSIBLE
    if re.search(r"\b(?:set|out|gen|mag|des|lip|marco?) ", match[0], re.IGNORECASE):
        return POSSIBLE
    return POSSIBLE if re.search(r"\b[A-Z]{1,3}-$", before) or re.match(r"-\d{3}", after) else FULL


def _partial(match: re.Match[str]) -> str | None:
    if re.search(r"\b(?:may|march|mar|dec|sep|sept)\b", match[0]):
        return POSSIBLE
    return POSSIBLE if _UNIT_AFTER.match(_around(match)[1]) else PARTIAL


def _compact(match: re.Match[str]) -> str | None:
    digits, (before, _) = match[0], _around(match)
    if re.match(r"19[5-9]\d|20[0-4]\d", digits) and len(digits) == 8:  # noqa: SIM102
        if _is_day(digits[6:], digits[4:6]):
            joined = before[-1:].isalpha() and not _DATE_WORD_BEFORE.search(before)
            return POSSIBLE if joined else _unless_code(match)
    has_year = len(digits) == 6 or re.fullmatch(_YEAR, digits[4:])
    fits = has_year and _is_date(digits[:2], digits[2:4], digits[4:])
    return _unless_code(match, POSSIBLE) if fits else None


def _pair(match: re.Match[str]) -> str | None:
    """A day and a month, or a month and a year; or a fraction."""
    first, second = match.groups()
    fits = _is_day(first, second) or (_is_day("1", first) and (len(second) == 2 or int(second)))
    return _unless_code(match, POSSIBLE) if fits else None
