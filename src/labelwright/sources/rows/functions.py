"""Rules that are Python functions. One that raises has failed, and has not abstained."""

import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import polars as pl

from labelwright.core.class_names import ClassNames
from labelwright.core.errors import LabelwrightError, listed, one_line
from labelwright.core.items import fingerprint
from labelwright.core.ontology import name_key
from labelwright.core.progress import Progress
from labelwright.core.row_sources import Rule
from labelwright.sources.rows.code_fingerprint import code_fingerprint
from labelwright.sources.rows.protocol import (
    ABSTAINED,
    IMAGE_ID,
    TEXT,
    Answers,
    RowSource,
    SourceCard,
    vote_shape,
)

_ROWS_AT_ONCE = 2_000


class Row(Mapping[str, Any]):
    """A row's columns, as `row.text` or `row["unit price"]`, in any letter case."""

    __slots__ = ("_cells",)

    def __init__(self, cells: dict[str, Any]) -> None:
        self._cells = cells

    def __getitem__(self, name: str) -> Any:
        if name in self._cells:
            return self._cells[name]
        for column, value in self._cells.items():
            if name_key(column) == name_key(name):
                return value
        raise KeyError(f"no column {name!r}; the columns are {listed(self._cells)}")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        try:
            return self[name]
        except KeyError as error:
            raise AttributeError(error.args[0]) from None

    def __iter__(self) -> Iterator[str]:
        return iter(self._cells)

    def __len__(self) -> int:
        return len(self._cells)


def function_source(
    rule: Rule,
    classes: ClassNames,
    columns: list[str],
    folder: Path,
    family: str | None = None,
    exhaustive: bool = False,
) -> RowSource:
    """A source that votes by calling a Python rule on each row."""
    shape = vote_shape(classes)
    number = cache(partial(class_number, classes=classes))

    def answer(rows: pl.DataFrame, progress: Progress) -> Answers:
        answers = Answers.abstaining(rows.height, *shape)
        rows = rows.drop(IMAGE_ID, strict=False).with_columns(pl.col(f"^{TEXT}$").fill_null(""))
        numbers: dict[str, int] = {}
        for at, cells in enumerate(rows.iter_rows(named=True)):
            try:
                if (label := rule(Row(cells))) is not None and shape:
                    answers.votes[at] = _votes_by_class(label, number, classes, exhaustive)
                elif label is not None:
                    if str(label) not in numbers:
                        numbers[str(label)] = class_number(label, classes)
                    answers.votes[at] = numbers[str(label)]
            except Exception as error:  # Whatever the user's code raises.
                answers.fail(at, describe_error(error, rule.function))
        return answers

    key = fingerprint(code_fingerprint(rule, folder), classes.spellings, *[True] * exhaustive)
    card = SourceCard(rule.name, "python", key, family or rule.family)
    return RowSource(card, answer, tuple(columns), _ROWS_AT_ONCE, shape, exhaustive)


def _votes_by_class(
    given: object, number: Callable[[object], int], classes: ClassNames, exhaustive: bool
) -> list[int]:
    """A vote or an abstention for each class, from a name, several names, or a dict of them."""
    count = len(classes.names)
    several = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    verdicts = several if isinstance(several, Mapping) else dict.fromkeys(several, True)
    said = [(number(name), has) for name, has in verdicts.items()]
    if any(vote == ABSTAINED for vote, _ in said):
        return [ABSTAINED] * count
    votes = [classes.absent(place) if exhaustive else ABSTAINED for place in range(count)]
    for vote, has in said:
        if (place := vote % classes.absent(0)) < count:
            own = place if bool(has) == (vote == place) else classes.absent(place)
            votes[place] = ABSTAINED if has is None else own
    return votes


def class_number(label: object, classes: ClassNames) -> int:
    """The number of the class that a rule gave.

    As is the custom for such rules, the number -1 abstains, unless it is a class.
    """
    number = classes.find(str(label))
    if number is None and isinstance(label, int | np.integer) and label == ABSTAINED:
        return ABSTAINED
    if number is None:
        raise LabelwrightError(
            f"gave {str(label)[:40]!r}, and the classes are {listed(classes.names)}"
        )
    return number


def describe_error(error: BaseException, code: Callable[..., object] | Path | None = None) -> str:
    """The error, with the last line of the user's own file that it passed through."""
    if isinstance(error, LabelwrightError):
        return str(error)
    file = getattr(getattr(code, "__code__", None), "co_filename", str(code))
    lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == file]
    place = f" ({Path(file).name}, line {lines[-1]})" if lines else ""
    return f"{type(error).__name__}: {one_line(error)[:200]}{place}"


class UserCode:
    """The Python files that the settings name, each run once."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._modules: dict[Path, ModuleType] = {}

    def rules(self, reference: str) -> tuple[list[Rule], Path]:
        """Every rule of `rules.py`, or the function `rules.py:name`; and the file's folder."""
        if not reference.endswith(".py"):
            found, folder = self.named(reference)
            return [found if isinstance(found, Rule) else Rule(found, _name_in(reference))], folder
        path = self._root / reference
        members = vars(self._module(path)).values()
        rules = list({id(one): one for one in members if isinstance(one, Rule)}.values())
        if not rules:
            raise LabelwrightError(f"{path} has no rules. Put @labelwright.rule above each.")
        return rules, path.parent

    def named(self, reference: str) -> tuple[Any, Path]:
        """The object that `file.py:name` refers to, and the file's folder."""
        path, name = self._root / reference.rpartition(":")[0], _name_in(reference)
        if path.suffix != ".py":
            raise LabelwrightError(
                f"Cannot use {reference!r}. Write it as rules.py, or as rules.py:function."
            )
        if not hasattr(self._module(path), name):
            raise LabelwrightError(f"{path} defines no {name!r}. Correct the name.")
        return getattr(self._module(path), name), path.parent

    def _module(self, path: Path) -> ModuleType:
        if path not in self._modules:
            self._modules[path] = _run(path)
        return self._modules[path]


def _name_in(reference: str) -> str:
    return reference.rpartition(":")[2]


def _run(path: Path) -> ModuleType:
    """Compiled afresh: Python's own cache misses an edit of the same size in the same second."""
    module = ModuleType(f"labelwright_user_{path.stem}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    sys.path.insert(0, str(path.parent))
    try:
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    except Exception as error:
        raise LabelwrightError(
            f"Cannot run {path}: {describe_error(error, path)}. Mend it, or stop using it."
        ) from error
    finally:
        sys.path.remove(str(path.parent))
    return module
