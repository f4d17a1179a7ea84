"""Find a known value on a page, however it is spaced, punctuated or spelled there."""

import re
import unicodedata
from datetime import date, timedelta
from decimal import Decimal

from labelwright.methods.pages.date_forms import FORMS, POSSIBLE
from labelwright.methods.pages.dates import find_dates, readings
from labelwright.methods.pages.page import Page, Span

_ALIKE = str.maketrans("oilsb", "01158")
_NUMBER = re.compile(
    r"(?<![\d.,/-])\d+(?:(?:[.,']\d{3})*| \d{3}(?=[.,]\d))(?:[.,]\d\d?)?(?![\d/]|[.,-]\d)"
)
_AMOUNT = re.compile(rf"\W{{0,3}}({_NUMBER.pattern})\W{{0,3}}")
_PRICED = re.compile(r"(?:[A-Z]{1,3}\W{0,2})?(\d[\d.,' ]*[.,]\d\d)(?: ?[A-Z]{3})?")
_TIME_OF_DATE = re.compile(r"(?<=\d)(?:,? |T)\d\d?:\d\d\S*(?: [AP]M| UTC)?$", re.IGNORECASE)


def date_spans(page: Page, forms: tuple[str, ...]) -> list[Span]:
    """The page's dates that have one of these forms."""
    return [
        Span(start + one.start, start + one.end, one.text)
        for start, line in page.lines()
        for one in find_dates(line)
        if one.form in forms
    ]


def find_value(page: Page, value: str) -> list[Span]:
    """Where a value is printed: as a date or an amount in any form, or character by character."""
    value = _TIME_OF_DATE.sub("", value.strip())
    if (priced := _PRICED.fullmatch(value)) and _AMOUNT.fullmatch(priced[1]):
        value = priced[1]
    elif re.fullmatch(r"\d+\.\d\d(0{2,}|0{6,}\d+|9{6,}\d*)", value):  # As a float was written.
        value = f"{Decimal(value):.2f}"
    if re.fullmatch(r"\d(\.\d+)?[eE][+-]\d\d?", value):
        value = f"{Decimal(value).normalize():f}"
    dates = find_dates(value)
    if len(dates) == 1 and dates[0].text == value and dates[0].form != POSSIBLE:  # noqa: SIM102
        if meant := readings(value):
            printed = date_spans(page, FORMS)
            return [span for span in printed if readings(span.text) & meant]
    if (amount := _AMOUNT.fullmatch(value)) and (
        same := [s for s in page.find(_NUMBER) if _amount(s.text) == _amount(amount[1])]
    ):
        return same
    same = [] if amount and not value.isdigit() else _same_characters(page, value)
    # A spreadsheet that has lost a date's format gives its count of days.
    if not same and re.fullmatch(r"[2-5]\d{4}", value):
        return find_value(page, str(date(1899, 12, 30) + timedelta(int(value))))
    return same


def _amount(text: str) -> Decimal:
    """The last separator marks decimals unless three digits follow it."""
    parts = re.split(r"\D", text)
    if len(parts) > 1 and len(parts[-1]) < 3:
        return Decimal(f"{''.join(parts[:-1])}.{parts[-1]}")
    return Decimal("".join(parts))


def _same_characters(page: Page, value: str) -> list[Span]:
    wanted, spans = _folded(value)[0], []
    for start, line in page.lines() if wanted else ():
        text, places = _folded(line)
        for match in re.finditer(f"(?={re.escape(wanted)})", text):
            first, last = places[match.start()], places[match.start() + len(wanted) - 1]
            if not (_continues(line, first, -1) or _continues(line, last, 1)):
                spans.append(page.span(start + first, start + last + 1))
    return spans


def _continues(line: str, at: int, step: int) -> bool:
    """Whether the word or number goes on. A change from letters to digits may be a lost space."""
    beyond = line[at + step : at + step + 1] if at + step >= 0 else ""
    further = line[at + 2 * step : at + 2 * step + 1] if at + 2 * step >= 0 else ""
    if line[at].isdigit():
        return beyond.isdigit() or (beyond in tuple(".,/") and further.isdigit())
    return beyond.isupper() or beyond.islower()


def _folded(text: str) -> tuple[str, list[int]]:
    """Letters and digits alone, with those that OCR confuses made equal, and where each was."""
    places = [at for at, character in enumerate(text) if character.isalnum()]
    letters = (unicodedata.normalize("NFKD", text[at]).lower()[0] for at in places)
    return "".join(letters).translate(_ALIKE), places
