"""Made-up values for fields, and the captions that stand beside them."""

import datetime
import re
from collections.abc import Callable
from dataclasses import dataclass

from labelwright.synth.chance import RandomDraws

_MONTHS = (
    *("January", "February", "March", "April", "May", "June", "July", "August", "September"),
    *("October", "November", "December"),
)
_DATE_FORMS = (
    *("{m}/{d}/{yy}", "{m:02}/{d:02}/{yy}", "{m}/{d}/{y}", "{d:02}/{m:02}/{y}", "{m}-{d}-{yy}"),
    *("{d:02}.{m:02}.{y}", "{d}.{m}.{yy}", "{y}-{m:02}-{d:02}", "{y}/{m:02}/{d:02}"),
    *("{d:02}-{m:02}-{y}", "{month} {d}, {y}", "{month} {d}, {y}", "{d} {month} {y}"),
    *("{mon}. {d}, {y}", "{mon} {d:02} {y}", "{d:02}-{mon}-{yy}", "{d} {mon} {y}"),
    *("{month} {d}{th}, {y}", "{mon} {d} '{yy}", "{month} {y}"),
)
_DAYS = (datetime.date(1965, 1, 1).toordinal(), datetime.date(2035, 12, 31).toordinal())
_PHONE_FORMS = (
    *("(###) ###-####", "###-###-####", "###/###-####", "###.###.####", "+## ## #### ####"),
    "0### ### ####",
)
_SERVICES = ("info", "sales", "orders", "accounts", "office", "help", "mail", "billing")
_REFERENCE_FORMS = ("######", "??-#####", "####-###", "?###-##?", "#########", "###-??-####")
_FIELD_LIKE = re.compile(rf"[\d@$€£¥]|^\W*({'|'.join(m[:3] for m in _MONTHS)})", re.IGNORECASE)


@dataclass(frozen=True)
class Field:
    """A kind of field: how its values are made up, and the captions that stand beside it."""

    captions: tuple[str, ...]
    value: Callable[[RandomDraws], str]


def _date(chance: RandomDraws) -> str:
    day = datetime.date.fromordinal(chance.whole(*_DAYS))
    month = _MONTHS[day.month - 1]
    ending = "th" if 10 < day.day < 14 else {1: "st", 2: "nd", 3: "rd"}.get(day.day % 10, "th")
    text = chance.pick(_DATE_FORMS).format(
        d=day.day, m=day.month, y=day.year, yy=f"{day:%y}", month=month, mon=month[:3], th=ending
    )
    return text.upper() if chance.happens(0.2) else text


def _amount(chance: RandomDraws) -> str:
    number = f"{10 ** chance.between(-0.3, 4.3):,.2f}"
    if chance.happens(0.1):
        return number.translate(str.maketrans(",.", ".,")) + " EUR"
    return chance.pick(("$", "$", "$ ", "", "")) + number


def _email(chance: RandomDraws) -> str:
    return f"{chance.pick(_SERVICES)}@example.{chance.pick(('com', 'org', 'net'))}"


def _phone(chance: RandomDraws) -> str:
    return chance.fill(chance.pick(_PHONE_FORMS))


FIELDS = {
    "date": Field(("Date", "Date", "Due date", "Received", "Date of issue", "Effective"), _date),
    "amount": Field(("Total", "Amount", "Balance due", "Cost", "Price", "Budget"), _amount),
    "phone": Field(("Phone", "Tel.", "Fax", "Fax No.", "Telephone number"), _phone),
    "email": Field(("Email", "E-mail", "Reply to"), _email),
}
OTHER_CAPTIONS = (
    *("To", "From", "Name", "Company", "Subject", "Re", "cc", "Address", "City", "Department"),
    *("Title", "Project", "Description", "Approved by", "Prepared by", "Purpose", "Comments"),
    *("Account No.", "Order #", "Reference", "Code", "No. of pages", "Quantity", "Type", "Region"),
)


def other_number(chance: RandomDraws) -> str:
    """Digits that are no field, so that a student can't take all digits for one."""
    forms = (*_REFERENCE_FORMS, "#", "#", "##", "##", "###", "##%", "#.#", "1#:3#", "(#)", "#/#")
    return chance.fill(chance.pick(forms))


def could_be_field(word: str) -> bool:
    """Whether a word of a corpus might be part of a date, an amount or another field."""
    return bool(_FIELD_LIKE.search(word))
