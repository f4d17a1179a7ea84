"""The ways that dates are printed, and how much each match looks like one where it stands.

`full` has a day, a month and a year, in a form that little else takes. `likely` shares its form
with some codes. `partial` lacks the day or the year. `possible` is a date only if its surroundings
say so.
"""

import re
from collections.abc import Callable, Iterable

# ruff: noqa: RUF001  (Greek and Cyrillic letters are meant)
from difflib import get_close_matches
from functools import cache

FULL, LIKELY, PARTIAL, POSSIBLE = FORMS = ("full", "likely", "partial", "possible")
_DAYS = (31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)
_LOOKALIKES = {"o": "[o0]", "l": "[l1i]", "i": "[il1]", "m": "(?:m|rn)", "s": "[s5]"}
_CODE_BEFORE = re.compile(
    r"(?:\b(?:v|ver|version|rev|release|build|fw|firmware|tel|phone|ph|fax|no|nr|num|number|part|"
    r"p/n|pn|sku|item|model|serial|s/n|ref|code|id|acct|account|invoice|order|section|sec|art|"
    r"clause|ip|(?<!date.)(?<!date...)time|zeit|size|sizes|ratio|page|pg|qty)|[#$€£§])[ .:#]*$",
    re.IGNORECASE,
)
_SERIES_BEFORE = re.compile(r"\b(?:sizes?|ratio|mix|jalan|jln|sections?)\W*$", re.IGNORECASE)
_UNIT_AFTER = re.compile(
    r"g\b| ?(?:%|\"|(?:mm|cm|kg|mg|ml|lbs?|oz|inch|pcs|pk|uhr|months"
    r"|street|road|lane|ave|avenue)\b)",
    re.IGNORECASE,
)
_TIME_BEFORE, _TIME_AFTER = re.compile(r"\d:\d\d ?[-/.,]?$"), re.compile(r",? ?\d\d?:\d\d")
_DATE_WORD_BEFORE = re.compile(r"(?:dat[eauo]\w?|fecha|dt|on|le|am|vom|due|exp)\W?$", re.IGNORECASE)
_DAY, _MONTH = r"(?:3[01]|[12]\d|0?[1-9])", r"(?:1[0-2]|0?[1-9])"
YEAR, _ORDINAL = r"(?:1[89]|20)\d\d", r"(?: ?(?:st|nd|rd|th|er|o|°)|e)?"
# A time may stand before or after, with its space lost.
_AFTER_TIME = r"(?<=\d:[0-5]\d)"
_THAI_YEAR = r"25[4-8]\d"
_END = r"(?:(?=[0-2]?\d:[0-5]\d)|(?!\d))"
_SHORT_YEAR = r"\d\d(?:(?=[0-2]\d:[0-5]\d)|(?![\d%]|[:.,']\d))"
_GAP = r"(?:\. -| ?[-/.,]{0,2} ?)"
_HAN = "[\\d\u3007零一二三四五六七八九十元]"
_HAN_YEAR = f"(?:令和|平成|昭和|民國|民国)?{_HAN}{{1,4}} ?年"
_HAN_MONTH, _HAN_DAY = f"{_HAN}{{1,2}} ?月", f"{_HAN}{{1,3}} ?[日号]"
Judge = Callable[[re.Match[str]], str | None]
_BY_MONTH = (
    "january jan januar janner janvier janv enero ene gennaio gen janeiro januari gener ianuarie "
    "ocak stycznia sty ledna tammikuuta января ιανουαριου",
    "february feb febr februar fevrier fevr fev febrero febbraio fevereiro februari febrer "
    "februarie subat lutego lut unora helmikuuta февраля φεβρουαριου",
    "march mar marz maerz mrz mars marzo marco maart mrt marc marts martie marcius mart maret "
    "marca brezna maaliskuuta марта μαρτιου",
    "april apr avril avr abril abr aprile aprilie aprilis nisan kwietnia kwi dubna huhtikuuta "
    "апреля απριλιου",
    "may mai mayo maggio mag maio mei maig maj majus mayis maja kvetna toukokuuta мая μαιου",
    "june jun juni juin junio giugno giu junho juny iunie junius haziran czerwca cze cervna "
    "kesakuuta июня ιουνιου",
    "july jul juli juillet juil juill julio luglio lug julho juliol iulie julius temmuz lipca lip "
    "cervence heinakuuta июля ιουλιου",
    "august aug aout aou agosto ago augustus agost augusti augusztus agustos agustus sierpnia sie "
    "srpna elokuuta августа αυγουστου",
    "september sep sept septembre septiembre setiembre settembre set setembro setembre septembrie "
    "szeptember eylul wrzesnia wrz zari syyskuuta сентября σεπτεμβριου",
    "october oct oktober okt octobre octubre ottobre ott outubro out octombrie ekim pazdziernika "
    "paz rijna lokakuuta октября οκτωβριου",
    "november nov novembre noviembre novembro noiembrie kasim listopada lis listopadu marraskuuta "
    "ноября νοεμβριου",
    "december dec dezember dez decembre diciembre dic dicembre dezembro desembre desember des "
    "decembrie aralik grudnia gru prosince joulukuuta декабря δεκεμβριου",
)
# Malay, Indonesian, Turkish and Russian short forms.
_RARER = (
    *("oca янв", "sub peb фев февр", "mac мар", "nis апр", "маи", "haz июн", "julai tem июл"),
    *("ogos ogo agu agt ags авг", "eyl сен сент", "eki окт", "nop kas ноя нояб"),
    "disember dis ara дек",
)
MONTHS = {
    name: month
    for table in (_BY_MONTH, _RARER)
    for month, names in enumerate(table, 1)
    for name in names.split()
}
# These are also everyday words or names, so they count only between a day and a year.
DOUBTFUL = frozenset(
    {"ene", "ago", "set", "out", "gen", "mag", "giu", "lug", "ott", "des", "sty", "lut", "kwi"}
    | {"cze", "lip", "sie", "wrz", "paz", "lis", "gru", "marc", "marco", "marca", "maja", "mart"}
    | {"maj", "julius", "augustus", "ocak", *" ".join(_RARER).split()}
)
# Days, as deeds and contracts spell them out.
ORDINALS = (
    *("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth"),
    *("tenth", "eleventh", "twelfth", "thirteenth", "fourteenth", "fifteenth", "sixteenth"),
    *("seventeenth", "eighteenth", "nineteenth", "twentieth", "thirtieth"),
)


def _any_of(names: Iterable[str]) -> str:
    spelled = ("".join(_LOOKALIKES.get(c, c) for c in name) for name in names)
    return f"(?:{'|'.join(sorted(spelled, key=len, reverse=True))})"


@cache
def patterns() -> list[tuple[re.Pattern[str], Judge]]:
    """Each pattern of a date, with the function that gives a match its form or refuses it."""
    month, sure = _any_of(MONTHS), _any_of(MONTHS.keys() - DOUBTFUL)
    days = rf"{_DAY}{_ORDINAL}(?: ?(?:-|&|and|to) ?{_DAY}{_ORDINAL})?"
    spelled = f"(?<![a-z])(?:(?:twenty|thirty)[- ]?)?(?:{'|'.join(ORDINALS)})"
    day_first = rf"(?:(?:(?<!\d)(?<!\d[.,:/])|{_AFTER_TIME}){days}|{spelled})"
    day_first += rf"{_GAP}(?:(?:day )?of ?|de ?|d')?"
    # A form may print the century and leave a gap for the rest.
    year = rf"(?:(?:of|del?) ?)?(?:{YEAR}{_END}|(?:' ?|19 (?=[5-9]))?{_SHORT_YEAR})"
    # A capital after a small letter starts a word whose space was lost.
    start, stop = r"(?:(?<![^\W\d])|(?-i:(?<=[a-z])(?=[A-Z]))|(?<=date))", r"(?![^\W\d])"
    sign, word = r" ?[-/.,\\|] ?", "(?P<word>(?-i:[A-Z])[a-z]{3,9})"
    roman = "(?-i:I{1,3}|IV|VI{0,3}|IX|XI{0,2})"
    table: list[tuple[str, Judge]] = [
        (rf"(?:(?<!\d)|{_AFTER_TIME})(\d{{1,4}})({sign}| )(\d\d?)({sign}|[-/. ]?'| )"
         rf"((?:{YEAR}|{_THAI_YEAR})(?!:\d)|\d\d?){_END}", _numeric),
        (rf"{day_first}{month}{_GAP}{year}", _named),
        (rf"{start}{month}{_GAP}(?:the )?{days}(?:{_GAP}(?=\d{{4}}|')|(?!\d){_GAP}){year}", _named),
        (rf"{start}{sure} (?:the )?{spelled}{_GAP}{YEAR}{_END}", _named),
        (rf"{start}{word}\.? ?{_DAY}{_ORDINAL}[,.] ?{YEAR}{_END}", _misspelt),
        (rf"(?<![\d.,:/]){_DAY}{_ORDINAL}[- ]{word},?[- ]{YEAR}{_END}", _misspelt),
        # As a computer's clock prints it, with the time inside.
        (rf"{start}{sure} {_DAY} \d\d:\d\d:\d\d (?:[a-z]{{3,4}} )?{YEAR}{_END}", lambda _: FULL),
        # A time stamp, and a fax's header.
        (rf"(?:'|(?<![\w.,]))[4-9]\d {sure} {_DAY}(?= [AP]M? ?\d\d?:)", lambda _: FULL),
        (rf"(?:'\d\d|(?<!\d){YEAR}) {_MONTH}/{_DAY}(?= (?:[a-z]{{3}} )?\d\d?:)", lambda _: FULL),
        (rf"(?<!\d){_DAY} ?thang ?{_MONTH},? ?nam ?{YEAR}{_END}", lambda _: FULL),
        # A date stamp's wheels set the day's digits apart.
        (rf"{start}{sure}{_GAP}[0-3] \d{_GAP}(?<!\d){year}", _named),
        (rf"(?<!\d){YEAR}{_GAP}{month}{_GAP}{_DAY}{_END}(?![:.,]\d)", _named),
        (rf"(?<![\w.]){_DAY}[-/. ] ?{roman}[-/. ] ?{YEAR}{_END}", lambda _: FULL),
        (f"{_HAN_YEAR} ?{_HAN_MONTH} ?{_HAN_DAY}", lambda _: FULL),
        (f"{_HAN_YEAR} ?{_HAN_MONTH}|{_HAN_MONTH} ?{_HAN_DAY}", lambda _: PARTIAL),
        (rf"{start}{sure}{_GAP}(?:(?:of|del?) )?{YEAR}{_END}", _partial),
        (rf"{start}{sure}{_GAP}(?:'|(?<=-)|(?=[5-9])){_SHORT_YEAR}", _partial),
        (rf"{start}{sure}\.? ?{days}{stop}(?![\d%]|[:.,/]\d)", _partial),
        (rf"{day_first}{sure}{stop}", _partial),
        (rf"(?<![\w/.,-]){_MONTH}/{YEAR}(?![\w/]|[.,-]\d)", lambda m: _unless_code(m, PARTIAL)),
        (rf"(?<![\w/.,-])(?:{_MONTH}[-.]{YEAR}|{YEAR}[-/.]{_MONTH})(?![\w/]|[.,-]\d)",
         lambda m: _unless_code(m, POSSIBLE)),
        (r"(?<![\d/.,-])(?:\d{8}|\d{6})(?:(?=T\d{4})|(?![\w/-]|[.,]\d))", _compact),
        (r"(?<![\d/.,$-])(\d\d?) ?[/-] ?(\d\d?)(?![\d/-]|[.,]\d)", _pair),
        # A slash that was read as a stroke or a digit, or not at all.
        (rf"(?<![\d/]){_DAY}(?:/{_DAY}[17Il|]?|[17Il|]?{_DAY}/)(?:{YEAR}|\d\d)(?![\d/])",
         lambda _: POSSIBLE),
    ]  # fmt: skip
    return [(re.compile(pattern, re.IGNORECASE), judge) for pattern, judge in table]


def _is_day(day: str, month: str) -> bool:
    return 1 <= int(month) <= 12 and 1 <= int(day) <= _DAYS[int(month) - 1]


def _is_date(first: str, second: str, third: str) -> bool:
    if len(first) > 2:
        return bool(re.fullmatch(YEAR, first)) and len(third) < 3 and _is_day(third, second)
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
    signs, has_century = {one, other}, 4 in (len(first), len(third))
    before = _TIME_BEFORE.sub("", before)
    # More numbers with the same sign between them make a phone, part or network number.
    chain = "[/]" if signs == {"/"} else "[-/]" if "-" in signs else "[.,/]"
    if has_century and signs in ({"-"}, {"."}):
        chain = re.escape(one)
    is_range = re.search(r"\d[-/.]\d\d?[-/.]\d{2,4}[-/,]$", before) or re.match(
        r"[-/,]\d{1,4}[-/.]\d\d?[-/.]\d\d", after
    )
    before = re.sub(r"\d{5}/$", "", before) if has_century else before  # A bill's number.
    chained = re.search(rf"\d{chain}$", before) or re.match(rf"{chain}\d(?!\d?:)", after)
    is_amount = signs == {"."} and re.match(r",\d\d(?![\d:])", after)
    if not _is_date(first, second, third) or ((chained or is_amount) and not is_range):
        return None
    padded = len(first) > 1 and len(second) > 1 and len(third) > 1
    if signs == {"/"}:
        is_series = _UNIT_AFTER.match(after) or _SERIES_BEFORE.search(before)
        return POSSIBLE if is_series and not has_century else FULL
    if re.search(r"[A-Za-z]-?$", before) and not _DATE_WORD_BEFORE.search(before):
        in_code = before[-1] == "-" and "-" in signs
        return _unless_code(match) if has_century and not in_code else POSSIBLE
    if not one or not other:
        alone = not re.search(r"[\d)] ?$", before) and not re.match(r" \d+(?![\d:])", after)
        if signs <= {"", "/"} and alone and padded and (has_century or signs == {""}):
            return _unless_code(match) if has_century else POSSIBLE
        return POSSIBLE if alone and has_century else None
    if has_century:
        if signs == {","}:
            return POSSIBLE
        return FULL if one == other else _unless_code(match)
    if other.endswith("'"):
        return FULL
    if re.match(r"-?[A-Za-z]", after) or signs - {"-"} not in ({"."}, {"\\"}, {"/"}, set()):
        return POSSIBLE
    # On a receipt, a time settles it, whatever stands before.
    if _TIME_AFTER.match(after):
        return FULL
    # Opening hours, as in 8.30-12.30; a thread's size, as in 3/8-16; and a time of day.
    if len(signs) > 1 or (signs == {"."} and re.fullmatch(" ?[AP]M", after)):
        return POSSIBLE
    # 2.4.10 is a version or a section, and 2.4.97 is not.
    plausible = padded or "." not in signs or int(third) >= 50
    return _unless_code(match, LIKELY if plausible else POSSIBLE)


def _named(match: re.Match[str]) -> str | None:
    before, after = _around(match)
    if re.search(YEAR, match[0]):
        return FULL
    # A price follows the word, as in "MARS 1.20" or a statement's "12 May 12.50".
    if re.search(r"[A-Za-z] \d\d?\.\d\d$|(?:MARS|MAYO) \d\d?, ?\d\d$", match[0]):
        return None
    if _TIME_AFTER.match(after):
        return FULL
    # With a short year, "2 set 12" and "may 5, 10" are also prose.
    if re.search(r" [a-z]{3} |^[a-z]", match[0]) or _UNIT_AFTER.match(after):
        return POSSIBLE
    if re.search(r"\b(?:set|out|gen|mag|des|lip|sub|dis|mac|marco?) ", match[0], re.IGNORECASE):
        return POSSIBLE
    return POSSIBLE if re.search(r"\b[A-Z]{1,3}-$", before) or re.match(r"-\d{3}", after) else FULL


def _misspelt(match: re.Match[str]) -> str | None:
    return LIKELY if is_nearly_a_month(match["word"].lower()) else None


def _partial(match: re.Match[str]) -> str | None:
    if re.search(r"\b(?:may|march|mar|dec|sep|sept)\b|^\d+ (?:MARS|MAYO)$", match[0]):
        return POSSIBLE
    return POSSIBLE if _UNIT_AFTER.match(_around(match)[1]) else PARTIAL


def _compact(match: re.Match[str]) -> str | None:
    digits, (before, after) = match[0], _around(match)
    if re.match(r"19[5-9]\d|20[0-4]\d", digits) and len(digits) == 8:  # noqa: SIM102
        if _is_day(digits[6:], digits[4:6]):
            joined = before[-1:].isalpha() and not _DATE_WORD_BEFORE.search(before)
            return POSSIBLE if joined else _unless_code(match)
    has_year = len(digits) == 6 or re.fullmatch(YEAR, digits[4:])
    fits = has_year and _is_date(digits[:2], digits[2:4], digits[4:])
    is_timed = len(digits) == 8 and _TIME_AFTER.match(after)
    return _unless_code(match, LIKELY if is_timed else POSSIBLE) if fits else None


def _pair(match: re.Match[str]) -> str | None:
    """A day and a month, or a month and a year; or a fraction."""
    first, second = match.groups()
    fits = _is_day(first, second) or (_is_day("1", first) and (len(second) == 2 or int(second)))
    return _unless_code(match, POSSIBLE) if fits else None


def is_nearly_a_month(word: str) -> bool:
    """Whether a word is an English month with a letter or two misread, as "angust"."""
    names = [name for names in _BY_MONTH if (name := names.split()[0]) != "may"]
    return bool(get_close_matches(word, names, n=1, cutoff=0.75))
