"""Turn a parsed filter into Polars expressions, and find the items and boxes that it selects."""

import math
import operator
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
import polars as pl

from labelwright.browse.fields import Field, Fields
from labelwright.browse.language import Condition, FilterError, Node, Word, nearest
from labelwright.browse.tables import SEPARATOR, choices_of, codes_of
from labelwright.browse.visible import Visible
from labelwright.core.arrays import Bools
from labelwright.core.boxes import CORNERS
from labelwright.core.errors import listed
from labelwright.core.labels import REJECTED
from labelwright.core.ontology import name_key

_ORDERS: dict[str, Callable[[Any, Any], Any]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_VALUE = pl.col("value")


@dataclass(frozen=True)
class Truth:
    """Where a filter holds."""

    items: Bools
    """For each item, with none of its boxes."""
    boxes: Bools | None = None
    """For each box, with its item. None if the filter says nothing of single boxes."""


class Filters:
    """The evaluator of filters on one version of the index."""

    def __init__(self, visible: Visible, fields: Fields) -> None:
        self._visible, self._fields = visible, fields

    def truth(self, node: Node, *, per_box: bool) -> Truth:
        """Where a filter holds. `not` denies a box with `per_box`, and else all of an image's."""
        if isinstance(node, Condition):
            return self._condition(node)
        if node.word in ("and", "or"):
            join = np.logical_and if node.word == "and" else np.logical_or
            return self.joined([self.truth(part, per_box=per_box) for part in node.parts], join)
        inner = self.truth(node.parts[0], per_box=per_box and node.word == "not")
        if node.word == "has":
            return Truth(self.on_items(inner))
        if per_box and inner.boxes is not None:
            return Truth(~inner.items, ~inner.boxes)
        return Truth(~self.on_items(inner))

    def joined(self, parts: Sequence[Truth], join: np.ufunc = np.logical_and) -> Truth:
        """Several filters as one, which holds for a box where all or any of them do."""
        everywhere = np.full(self._visible.items.height, join is np.logical_and)
        items = reduce(join, (part.items for part in parts), everywhere)
        if not (boxes := [part.boxes for part in parts if part.boxes is not None]):
            return Truth(items)
        if of_items := [part.items for part in parts if part.boxes is None]:
            boxes.append(reduce(join, of_items)[self._visible.image])
        return Truth(items, reduce(join, boxes))

    def on_boxes(self, truth: Truth) -> Bools:
        """Which boxes a filter selects."""
        boxes = truth.items[self._visible.image] if truth.boxes is None else truth.boxes
        return boxes & self._visible.live

    def on_items(self, truth: Truth) -> Bools:
        """Which items a filter selects: by themselves, or through one of their boxes."""
        if truth.boxes is None:
            return truth.items
        items = truth.items.copy()
        items[self._visible.image[self.on_boxes(truth)]] = True
        return items

    def _condition(self, condition: Condition) -> Truth:
        field = self._fields.get(condition.field)
        if condition.operator == "is" and field.is_own and not self._fields.column(field).count():
            field = replace(field, type="flag", expression=field.expression.is_not_null())
        if condition.operator == "is" and field.type != "flag":
            example = "> 0" if field.type == "number" else "= VALUE"
            advice = f"Compare it with something, as in `{field.name} {example}`."
            raise FilterError(f"`{field.name}` is not true or false. {advice}", condition.field)
        column = self._fields.column(field)
        if field.type == "choice":
            holds = self._on_choices(field, condition, choices_of(column))[codes_of(column)]
        elif field.type == "number":
            holds = _holds(column, _number_test(field, condition, column.dtype))
        else:
            test = _flag_test if field.type == "flag" else _text_test
            holds = _holds(column, test(field, condition))
        holds = holds != condition.negated
        if field.of_boxes:
            return Truth(np.zeros(self._visible.items.height, bool), holds)
        if field.name == "finding" and not (field.is_own or condition.negated):
            return Truth(holds, self._found_boxes(field, condition, holds))
        return Truth(holds)

    def _on_choices(self, field: Field, condition: Condition, choices: list[str]) -> Bools:
        """Whether a condition holds for each choice, and then for a missing one."""
        parts = pl.Series("value", [*choices, None], pl.String).str.split(SEPARATOR).to_frame()
        parts = parts.with_row_index().explode("value", keep_nulls=True)
        test = _text_test(field, condition)
        if condition.operator == "in" and not field.is_own:
            known: dict[str, list[str]] = {}
            for name in self._fields.values(field):
                known.setdefault(name_key(name), []).append(name)
            named = (one for one in condition.values if not one.is_none)
            wanted = [name for one in named for name in self._meant(field, one, known)]
            test = _or_missing(_VALUE.is_in(wanted), condition)
        holds = np.zeros(len(choices) + 1, bool)
        holds[parts["index"].to_numpy()[_holds(parts["value"], test)]] = True
        return holds

    def _meant(self, field: Field, word: Word, by_key: dict[str, list[str]]) -> list[str]:
        """The choices that a word names. A class's alias or parent names it too."""
        alike = by_key.get(key := name_key(word.text), [])
        if len(alike) > 1 and word.text in alike:
            return [word.text]
        if field.name == "class":
            alike = [*alike, *self._visible.record.spellings.get(key, [])]
        known = [] if alike else [name for names in by_key.values() for name in names]
        close = nearest(word.text, known)
        if alike or (field.allowed is None and not close):
            return alike
        problem = f"There is no {field.name} `{word.text[:60]}`."
        if (field.name, key) == ("state", REJECTED):
            advice = "Rejected labels are not among the current ones; `explain` shows an item's."
            raise FilterError(f"{problem} {advice}", word)
        advice = f" Choose from: {listed(known, 20)}." if known and not close else ""
        raise FilterError(problem + advice, word, close)

    def _found_boxes(self, field: Field, condition: Condition, items: Bools) -> Bools:
        """A finding on one box holds for that box alone, so that a bulk action spares the rest."""
        visible, findings = self._visible, self._visible.findings
        kinds = findings["finding"]
        findings = findings.filter(
            self._on_choices(field, condition, choices_of(kinds))[codes_of(kinds)]
        )
        of_boxes, whole = findings.drop_nulls("x1"), items.copy()
        whole[of_boxes["image"].to_numpy()] = False
        whole[findings.filter(pl.col("x1").is_null())["image"].to_numpy()] = True
        rows = visible.boxes_on(of_boxes["image"].unique().to_numpy())
        own = visible.boxes.select("image", *CORNERS)[rows].with_columns(row=rows)
        boxes = whole[visible.image]
        boxes[own.join(of_boxes, ["image", *CORNERS], "semi")["row"].to_numpy()] = True
        return boxes


def containing(text: str) -> str:
    """A regular expression for this text, in any letter case and however accents are stored."""
    forms = {unicodedata.normalize(form, text) for form in ("NFC", "NFD")}
    return f"(?i:{'|'.join(map(pl.escape_regex, sorted(forms)))})"


def _holds(column: pl.Series, test: pl.Expr) -> Bools:
    return column.to_frame("value").select(test.fill_null(False)).to_series().to_numpy()


def _or_missing(test: pl.Expr, condition: Condition) -> pl.Expr:
    return test | _VALUE.is_null() if any(one.is_none for one in condition.values) else test


def _as_number(word: Word) -> float | None:
    for kind in (int, float):
        try:
            number = kind(word.text)
        except ValueError:
            continue
        if abs(number) < 2**63 or (kind is float and math.isfinite(number)):
            return number
    return None


def _number_test(field: Field, condition: Condition, dtype: pl.DataType) -> pl.Expr:
    if condition.operator == "contains":
        raise FilterError(f"`{field.name}` is a number. Use `=`, `<` or `>`.", condition.field)
    words = [one for one in condition.values if not (one.is_none and condition.operator == "in")]
    numbers = []
    for word in words:
        if (number := _as_number(word)) is None:
            raise FilterError(f"`{field.name}` is a number, and `{word.text[:60]}` is not.", word)
        numbers.append(number)
    if condition.operator in _ORDERS:
        return _ORDERS[condition.operator](_VALUE, numbers[0])
    exact = [n if dtype.is_float() else int(n) for n in numbers if dtype.is_float() or n == int(n)]
    wanted = pl.Series(exact, dtype=dtype, strict=False).drop_nulls()
    return _or_missing(_VALUE.is_in(wanted.implode()), condition)


def _flag_test(field: Field, condition: Condition) -> pl.Expr:
    if condition.operator == "is":
        return _VALUE
    words = [one.text.lower() for one in condition.values if not one.is_none]
    if condition.operator != "in" or not _TRUTHS.keys() >= set(words):
        advice = f"Write `{field.name}` or `not {field.name}`."
        raise FilterError(f"`{field.name}` is true or false. {advice}", condition.values[0])
    wanted = pl.Series([_TRUTHS[word] for word in words], dtype=pl.Boolean)
    return _or_missing(_VALUE.is_in(wanted.implode()), condition)


def _text_test(field: Field, condition: Condition) -> pl.Expr:
    first = condition.values[0]
    if condition.operator == "contains":
        return _VALUE.str.contains(containing(first.text))
    if compare := _ORDERS.get(condition.operator):
        if field.type == "choice" and not field.is_own:
            raise FilterError(f"`{field.name}` has no order. Use `=` or `in`.", condition.field)
        if first.quoted or (number := _as_number(first)) is None:
            return compare(_VALUE, pl.lit(first.text))
        return compare(_VALUE.cast(pl.Float64, strict=False).fill_nan(None), number)
    texts = {
        unicodedata.normalize(form, one.text)
        for one in condition.values
        for form in ("NFC", "NFD")
        if not one.is_none
    }
    if field.name == "id":
        return _VALUE.is_in(list(texts))
    lowered = pl.Series(list(texts), dtype=pl.String).str.to_lowercase().implode()
    test = _VALUE.str.to_lowercase().is_in(lowered)
    if field.name == "name" and not field.is_own:
        test |= _VALUE.str.split("/").list.last().str.to_lowercase().is_in(lowered)
    return _or_missing(test, condition)
