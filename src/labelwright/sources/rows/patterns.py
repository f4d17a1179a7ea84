"""Rules written in the YAML: keywords, regular expressions and lookup tables."""

import re
import unicodedata
from collections.abc import Callable
from pathlib import Path

import polars as pl

from labelwright.core.class_names import ClassNames
from labelwright.core.errors import LabelwrightError
from labelwright.core.items import fingerprint
from labelwright.core.progress import Progress
from labelwright.core.row_sources import SourceSettings
from labelwright.formats.tables.reading import as_text_column, read_table
from labelwright.sources.rows.protocol import (
    ABSTAINED,
    TEXT,
    Answers,
    RowSource,
    SourceCard,
    find_columns,
)

Matcher = Callable[[pl.Series], pl.Series]
"""From a column of text to class numbers, null where the rule is silent."""
_ROWS_AT_ONCE = 200_000
# Scripts that are written without spaces have no word boundaries to match.
_SPACED_LETTER = r"[^\W\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]"


def pattern_source(
    settings: SourceSettings, classes: ClassNames, columns: list[str], root: Path
) -> RowSource:
    """A source that votes by keywords, a regular expression or a lookup table.

    With several columns, the first that matches gives the vote.
    """
    where = f"The rule {settings.title}"
    read = find_columns(settings.column or (TEXT,), columns, where)
    definition: object
    if settings.lookup is not None:
        definition = table = _lookup_table(settings, classes, root, where)
        matcher = _looking_up(table)
    else:
        pattern = settings.regex or "|".join(map(_keyword_pattern, settings.keywords or ()))
        label = classes.number(str(settings.label), where)
        definition, matcher = (pattern, label), _matching(pattern, label, where)

    otherwise = ABSTAINED
    if settings.exhaustive:
        if (label := classes.number(str(settings.label), where)) > len(classes.names):
            raise LabelwrightError(f"{where} is `exhaustive`, so its `label` can't start with not.")
        otherwise = classes.absent(label) if label < len(classes.names) else ABSTAINED
        definition = definition, otherwise

    def answer(rows: pl.DataFrame, progress: Progress) -> Answers:
        found = pl.DataFrame(matcher(as_text_column(rows[name])).alias(name) for name in read)
        # A row with nothing to read was not examined.
        has_text = rows.select(pl.any_horizontal(pl.selectors.by_name(read).is_not_null()))
        silence = pl.when(has_text.to_series()).then(otherwise).otherwise(ABSTAINED)
        votes = found.select(pl.coalesce(pl.all(), silence).cast(pl.Int32))
        return Answers(votes.to_series().to_numpy(writable=True))

    key = fingerprint(settings.kind, definition, read)
    card = SourceCard(settings.title, settings.kind, key, settings.family)
    return RowSource(card, answer, read, _ROWS_AT_ONCE, exhaustive=settings.exhaustive)


def _keyword_pattern(keyword: str) -> str:
    """Whole words, so that `win` does not fire on `window`. A `*` at an end lifts that."""
    words = keyword.strip().strip("*").split() or [keyword]
    start = re.match(_SPACED_LETTER, words[0]) and not keyword.startswith("*")
    end = re.match(_SPACED_LETTER, words[-1][-1:]) and not keyword.endswith("*")
    body = r"\s+".join(pl.escape_regex(word) for word in words)
    return "".join([r"\b" if start else "", body, r"\b" if end else ""])


def _matching(pattern: str, label: int, where: str) -> Matcher:
    """Polars matches in linear time, so no pattern can hang a run."""

    def match(text: pl.Series) -> pl.Series:
        found = text.str.contains(unicodedata.normalize("NFC", f"(?i){pattern}"))
        return found.replace_strict({True: label}, default=None, return_dtype=pl.Int32)

    try:
        match(pl.Series([""]))
    except pl.exceptions.PolarsError as error:
        cause = re.search(r"(?m)^error: (.*)", str(error))
        raise LabelwrightError(
            f"{where}: cannot use the regular expression {pattern!r} "
            f"({cause[1] if cause else 'too large'}). Correct it, or write the rule in Python."
        ) from error
    return match


def _folded(text: pl.Series) -> pl.Series:
    return text.str.normalize("NFC").str.strip_chars().str.to_lowercase()


def _looking_up(table: dict[str, int]) -> Matcher:
    return lambda text: _folded(text).replace_strict(table, default=None, return_dtype=pl.Int32)


def _lookup_table(
    settings: SourceSettings, classes: ClassNames, root: Path, where: str
) -> dict[str, int]:
    lookup = settings.lookup or ()
    if isinstance(lookup, dict):
        values, labels = list(lookup), list(lookup.values())
    elif isinstance(lookup, tuple):
        values, labels = list(lookup), [str(settings.label)] * len(lookup)
    else:
        values, labels = _read_lookup(root / lookup, settings.label)
    numbers = classes.numbers(pl.Series(labels, dtype=pl.String), where).tolist()
    table: dict[str, int] = {}
    for value, number in zip(_folded(pl.Series(values, dtype=pl.String)), numbers, strict=True):
        if table.setdefault(value, number) != number:
            raise LabelwrightError(f"{where} gives {value!r} two classes. Keep one.")
    return table


def _read_lookup(path: Path, label: str | None) -> tuple[list[str], list[str]]:
    table = read_table(path, ["value"])
    values = table.text(str(table.column("value")))
    labels = label or table.text(str(table.column("label")))
    pairs = pl.DataFrame({"value": values, "label": labels}).drop_nulls()
    return pairs["value"].to_list(), pairs["label"].to_list()
