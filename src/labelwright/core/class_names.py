"""Match the labels in a table or a rule to the project's classes."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from labelwright.core.arrays import Ints
from labelwright.core.errors import LabelwrightError, listed
from labelwright.core.ontology import Ontology, exact_key

NO_CLASS = -1
_WHOLE_NUMBER = re.compile(r"(-?\d+)(?:[.,]0+)?(?:[eE]\+0+)?")


def tidy_label(label: str) -> str:
    """A label with single spaces, and with 1.0 written as 1, as a spreadsheet may change it."""
    text = " ".join(label.split())
    return match[1] if (match := _WHOLE_NUMBER.fullmatch(text)) else text


def label_key(label: str) -> str:
    """The key by which labels are matched: `name_key`, ignoring a final `.0` or full stop."""
    return _exact_key(label).casefold()


def _exact_key(label: str) -> str:
    return exact_key(tidy_label(label.strip().removesuffix(".") or label))


class ClassNames:
    """A look-up from any spelling of a label to its class's number, which is its position."""

    multi_label = False
    """Whether a source may vote on each class of a row, that it is present or `absent`."""

    def __init__(self, ontology: Ontology) -> None:
        self.names = ontology.names
        by_key: dict[str, dict[str, int]] = {}
        for number, entry in enumerate(ontology.targets):
            for spelling in (entry.name, *entry.aliases):
                by_key.setdefault(label_key(spelling), {})[_exact_key(spelling)] = number
        self._numbers: dict[str, int] = {}
        self._cased: set[str] = set()
        """The keys under which letter case tells two classes apart, as with `P` and `p`."""
        for key, numbers in by_key.items():
            if len(distinct := set(numbers.values())) == 1:
                self._numbers[key] = distinct.pop()
            else:
                self._numbers |= numbers
                self._cased.add(key)

    @property
    def spellings(self) -> list[tuple[str, int]]:
        """Each spelling's key with its class number, for fingerprints."""
        return sorted(self._numbers.items())

    def find(self, label: str) -> int | None:
        """The number of the label's class, or None."""
        key = label_key(label)
        return self._numbers.get(_exact_key(label) if key in self._cased else key)

    def absent(self, number: int) -> int:
        """The number of the vote that a class is absent. They follow that of the removed ones."""
        return len(self.names) + 1 + number

    def number(self, label: str, where: str) -> int:
        """The number of the label's class. An unknown label is an error that names `where`."""
        if (number := self.find(label)) is None:
            raise LabelwrightError(
                f"{where}: {label!r} is not one of the classes ({listed(self.names)}). "
                "Correct it, or add it in labelwright.yaml: under `classes`, or to the `aliases` "
                "of the class that it has become."
            )
        return number

    def numbers(self, labels: pl.Series, where: str) -> Ints:
        """The class number of each label, and `NO_CLASS` for a null. -> (N,)."""
        known = {label: self.number(label, where) for label in labels.unique().drop_nulls()}
        found = labels.replace_strict(known, default=NO_CLASS, return_dtype=pl.Int32)
        return np.array(found.fill_null(NO_CLASS))


def named(numbers: Ints, names: Sequence[str]) -> pl.Series:
    """The name of each class number, and null for a negative one."""
    return pl.Series([*names, None], dtype=pl.String).gather(
        np.where(numbers < 0, len(names), numbers)
    )


def in_order(labels: Iterable[str]) -> list[str]:
    """The labels sorted, numbers by size and then words, whatever the order of a file's rows."""
    return sorted(
        labels, key=lambda s: (0, int(s), "") if re.fullmatch(r"-?\d+", s) else (1, 0, s.casefold())
    )
