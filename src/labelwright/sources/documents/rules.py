"""Region rules: each finds spans of a page's text. They are quick, so nothing of them is cached."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from labelwright.core.errors import LabelwrightError
from labelwright.core.evidence import SourceInfo
from labelwright.core.items import Item, content_id, fingerprint
from labelwright.core.ontology import Ontology
from labelwright.core.region_rules import RegionRule
from labelwright.core.row_sources import Rule
from labelwright.methods.pages.page import Page, Span
from labelwright.methods.pages.values import date_spans, find_value
from labelwright.sources.documents.known_values import KnownValues
from labelwright.sources.documents.reader import OCR_FAMILY
from labelwright.sources.rows.code_fingerprint import code_fingerprint
from labelwright.sources.rows.functions import UserCode, describe_error

Finder = Callable[[Page, Item], list[Span] | None]
"""None abstains: the rule has nothing to go by on this page."""
_NO = {"0", "no", "n", "false", "none", "-"}
_WHOLE_PAGE = Span(0, 0, "")


class RuleFailed(Exception):
    """The failure of a user's function on one page."""


@dataclass(frozen=True)
class RegionSource:
    """A region rule that is ready to search pages."""

    info: SourceInfo
    rule: RegionRule
    """Its `label` is the class's own name."""
    find: Finder
    expects: Callable[[Item], bool] = lambda item: False
    """Whether it knows that the page has the field, even if it can't find it there."""


def region_sources(
    rules: Sequence[RegionRule], ontology: Ontology, root: Path, items: Callable[[], Iterable[Item]]
) -> list[RegionSource]:
    """The sources for the rules under `regions`.

    This reads the tables and runs the Python files, so that a fault shows before any OCR.
    """
    code, sources = UserCode(root), []
    for given in rules:
        if (entry := ontology.find(given.label)) is None:
            raise LabelwrightError(
                f"The region rule {given.name or given.python!r} has the label {given.label!r}, "
                "which is not a class. Add it under `classes`, or correct it."
            )
        rule = given.model_copy(update={"label": entry.name})
        if rule.python:
            functions, folder = code.rules(rule.python)
            for one in functions:
                name = rule.name if rule.name and len(functions) == 1 else one.name
                own = rule.model_copy(update={"name": name, "family": rule.family or one.family})
                sources.append(_source(own, _by_function(one), code_fingerprint(one, folder)))
        elif rule.known:
            values = KnownValues(root / rule.known, rule.key, rule.column, given.label, items())
            sources.append(_known_source(rule, values, content_id(root / rule.known)))
        else:
            sources.append(_source(rule, _by_text(rule), None))
    names = [source.rule.name for source in sources]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise LabelwrightError(f"Two region rules are named {repeated[0]!r}. Rename one.")
    return sources


def _source(rule: RegionRule, find: Finder | None, content: str | None) -> RegionSource:
    settings = rule.model_dump(mode="json", exclude_defaults=True)
    settings |= {"against": rule.against, "hint": rule.hint}
    identity = fingerprint(settings, content)
    info = SourceInfo(
        name=f"rule {rule.name}",
        role="rule",
        model=f"against, by {rule.kind}" if rule.against else f"by {rule.kind}",
        revision=identity,
        fingerprint=identity,
        family=rule.family or OCR_FAMILY,
        trained_on="nothing",
        settings=settings,
    )
    if rule.anchor:
        find = _near_anchor(rule, rule.anchor, find)
    return RegionSource(info, rule, find or (lambda page, item: [_WHOLE_PAGE]))


def _by_text(rule: RegionRule) -> Finder | None:
    if forms := rule.dates:
        return lambda page, item: date_spans(page, forms)
    if pattern := rule.pattern:
        return lambda page, item: page.find(pattern)
    return None


def _known_source(rule: RegionRule, values: KnownValues, content: str) -> RegionSource:
    def has_one(item: Item) -> bool:
        return bool({value.lower() for value in values.of(item)} - _NO)

    def find(page: Page, item: Item) -> list[Span] | None:
        if not (known := values.of(item)):
            return None
        if rule.hint:
            return [_WHOLE_PAGE] * has_one(item)
        return list(dict.fromkeys(span for value in known for span in find_value(page, value)))

    source = _source(rule, find, content)
    if rule.hint or rule.against:
        return source
    return replace(source, expects=lambda item: has_one(item) and values.is_about_page(item))


def _by_function(function: Rule) -> Finder:
    def find(page: Page, item: Item) -> list[Span] | None:
        try:
            given = function(page)
            if given is None or isinstance(given, bool):
                return None if given is None else [_WHOLE_PAGE] * given
            spans: list[Any] = list(given) if isinstance(given, Iterable) else [given]
        except Exception as error:  # Whatever the user's code raises.
            raise RuleFailed(describe_error(error, function.function)) from error
        for span in spans:
            if not isinstance(span, Span) or not page.text[span.start : span.end].strip():
                raise RuleFailed(f"gave {span!r:.40}, not a span such as `page.find` gives")
        return spans

    return find


def _near_anchor(rule: RegionRule, anchor: str, inner: Finder | None) -> Finder:
    """For each anchor, the nearest find on the first of its sides that has one."""

    def find(page: Page, item: Item) -> list[Span] | None:
        allowed = inner(page, item) if inner else []
        if allowed is None:
            return None

        def finds_in(phrase: Span) -> list[Span]:
            return [s for s in allowed if s.start < phrase.end and s.end > phrase.start]

        def column_under(last: Span) -> Iterator[Span]:
            while below := page.beside(last, ["below"], rule.reach):
                own = finds_in(below[0])
                if not (own and last.start < own[0].start <= below[0].start):
                    return
                yield (last := own[0])

        found: list[Span] = []
        for word in page.find(anchor):
            for phrase in page.beside(word, rule.side, rule.reach):
                if (own := finds_in(phrase)) or not inner:
                    found.append(own[-1 if phrase.end <= word.start else 0] if own else phrase)
                    # A caption such as "Date" may head a whole column of them.
                    if rule.dates and [phrase] == page.beside(word, ["below"], rule.reach):
                        found += column_under(found[-1])
                    break
        return list(dict.fromkeys(found))

    return find
