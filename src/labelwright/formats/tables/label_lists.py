"""Read cells that hold several labels: as a list in any common notation, or joined by a mark."""

import ast
import json
import re
from collections import defaultdict
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass

from labelwright.core.class_names import label_key, tidy_label

MAY_HOLD_SEVERAL = r"^[\[({]|^c\(|[\n|;,#/+& ]"
"""A cell that doesn't match this is one label."""
_MARKS = ("\n", "|", ";", ",", "#")
# These are as often part of a name, so they only join labels that are known by themselves.
_WEAK_MARKS = ("/", "+", "&")
_WORD_MARKS = (" and ", " ")
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_BRACKETS = re.compile(r"(?s)\[(.*)\]|\{(.*)\}|c?\((.*)\)")
_NUMPY_SCALAR = re.compile(rf"np\.\w+\(({_QUOTED}|[\d.]+)\)")


@dataclass(frozen=True)
class Listed:
    """The labels in one cell."""

    names: tuple[str, ...]
    absent: tuple[str, ...] | None = None
    """Of a cell that gives each class a yes or a no, and so says nothing of any other."""


def read_list(cell: str) -> Listed | None:
    """The labels of a list, as JSON, Python, NumPy, R, PostgreSQL or Label Studio writes one.

    None for any other cell. It raises `ValueError` for a structure that is no list of labels.
    """
    if not (brackets := _BRACKETS.fullmatch(cell)):
        return None
    with suppress(json.JSONDecodeError, RecursionError):
        return _of_value(json.loads(cell)) if cell != "{}" else Listed(())
    inner = _NUMPY_SCALAR.sub(r"\1", brackets[brackets.lastindex or 0]).strip()
    if inner.startswith(("'", '"')) and not re.sub(rf"{_QUOTED}|[\s,]", "", inner):
        return _of_value([_literal(token) for token in re.findall(_QUOTED, inner)])
    if cell.startswith("{") and inner.startswith(("'", '"')) and ":" in inner:
        return _of_value(_literal(cell))
    if cell.endswith(")") and inner:
        return None
    is_numbers = re.fullmatch(r"[\d.\s]*", inner)
    return _of_value([part.strip('" ') for part in inner.split(None if is_numbers else ",")])


def _literal(text: str) -> object:
    try:
        return ast.literal_eval(text)
    except (SyntaxError, TypeError, RecursionError, MemoryError) as error:
        raise ValueError(text) from error


def _of_value(value: object) -> Listed:
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], dict):
        value = value[0]
    if isinstance(value, dict) and "choices" in value:
        value = value["choices"]
    if isinstance(value, dict) and all(flag in (0, 1, None) for flag in value.values()):
        has, lacks = (tuple(str(k) for k, flag in value.items() if flag == n) for n in (1, 0))
        return Listed(has, lacks)
    if not isinstance(value, list) or any(isinstance(one, list | dict) for one in value):
        raise ValueError(value)
    names = (json.dumps(one) if isinstance(one, bool) else one for one in value)
    return Listed(tuple(filter(None, (str(name).strip() for name in names if name is not None))))


def split_cells(
    cells: Collection[str], is_class: Callable[[str], bool], *, expected: bool
) -> dict[str, tuple[str, ...]]:
    """Those of a column's distinct cells that join several labels with a mark, with their labels.

    Unless several are `expected`, the column must show that its mark is not part of a name.
    """
    open_cells = [cell for cell in cells if not is_class(cell)]
    marks = (mark for mark in _MARKS if any(len(_parts(c, mark)) > 1 for c in open_cells))
    mark = next(marks, None)
    split = {cell: _parts(cell, mark) for cell in open_cells if mark and mark in cell}
    alone = {label_key(cell) for cell in cells if cell not in split}
    if not expected and not _shows_a_list(split, alone, is_class, mark):
        split = {}
    alone |= {label_key(part) for parts in split.values() for part in parts}
    others = (*_MARKS, *_WEAK_MARKS, *(_WORD_MARKS if expected else ()))

    def further(label: str) -> tuple[str, ...]:
        for parts in () if is_class(label) else (_parts(label, other) for other in others):
            if len(parts) > 1 and all(label_key(p) in alone or is_class(p) for p in parts):
                return parts
        return (label,)

    found = {c: tuple(p for part in split.get(c, (c,)) for p in further(part)) for c in open_cells}
    return {cell: parts for cell, parts in found.items() if parts != (cell,)}


def _parts(cell: str, mark: str) -> tuple[str, ...]:
    """`C#` and `A+` are names, and `1,0` is a number, while `cat;` is a list of one."""
    if (cell.endswith(mark) and mark in "#+") or mark not in tidy_label(cell) + "\n":
        return (cell,)
    return tuple(filter(None, (part.strip() for part in cell.split(mark)))) or (cell,)


def _shows_a_list(
    split: dict[str, tuple[str, ...]],
    alone: set[str],
    is_class: Callable[[str], bool],
    mark: str | None,
) -> bool:
    """`Sport|Tennis` beside `Sport|Golf` is a path, and `Yes, often` beside `Yes` a phrase."""
    places = defaultdict(set)
    for parts in (parts for parts in split.values() if len(parts) > 1):
        known = [label_key(part) in alone or is_class(part) for part in parts]
        if all(known) or (any(known) and mark != ","):
            return True
        for place, part in enumerate(parts):
            places[label_key(part)].add(place == 0)
    return any(len(own) > 1 for own in places.values())
