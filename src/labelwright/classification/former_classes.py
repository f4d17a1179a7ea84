"""Read class names that were stored, or written in a rule, before the classes changed."""

import numpy as np
import polars as pl

from labelwright.classification.presence import NOT
from labelwright.core.arrays import Ints
from labelwright.core.class_names import NO_CLASS, ClassNames, label_key
from labelwright.store.workspace import Workspace


class EveryClass(ClassNames):
    """The classes, also by their former names. All that were removed share the last number."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace.ontology())
        self.removed = len(self.names)
        self._former: dict[str, int] = {}
        for version in workspace.ontologies.history().versions[:-1]:
            names = workspace.ontologies.renaming_since(version.version)
            for entry in version.targets:
                number = super().find(names.present(entry.name))
                for spelling in (entry.name, *entry.aliases):
                    if super().find(spelling) is None:
                        self._former[label_key(spelling)] = (
                            self.removed if number is None else number
                        )

    @property
    def spellings(self) -> list[tuple[str, int]]:
        """Each spelling of a class, present or former, with its number."""
        return sorted([*super().spellings, *self._former.items()])

    def find(self, label: str) -> int | None:
        """The number of the class that a label names or once named, if any."""
        number = super().find(label)
        return self._former.get(label_key(label)) if number is None else number


class SignedClasses(EveryClass):
    """The votes of a multi-label project. `not cat` is numbered after the removed classes."""

    multi_label = True

    @property
    def spellings(self) -> list[tuple[str, int]]:
        """Each spelling of a class, with its number, and the mark of an absent one."""
        return [*super().spellings, (NOT, self.absent(0))]

    def find(self, label: str) -> int | None:
        """The number of the vote that a class is present or, after `not`, absent."""
        number = super().find(label)
        if number is None and label.casefold().startswith(NOT):
            number = super().find(label[len(NOT) :])
            return number if number in (None, self.removed) else self.absent(number or 0)
        return number


def stored_votes(classes: ClassNames, labels: pl.DataFrame) -> Ints:
    """The number of each of a table's votes, as `SignedClasses` gives it. -> (N,)."""
    numbers, removed = stored_numbers(classes, labels["label"]), len(classes.names)
    if "present" in labels:
        numbers[~labels["present"].to_numpy() & (numbers != removed)] += classes.absent(0)
    return numbers


def stored_numbers(classes: ClassNames, labels: pl.Series) -> Ints:
    """The class number of each stored label. -> (N,).

    A null is `NO_CLASS`, and a removed class is the number after the last."""
    found = {label: classes.find(label) for label in labels.unique().drop_nulls()}
    known = {label: len(classes.names) if one is None else one for label, one in found.items()}
    numbers = labels.replace_strict(known, default=NO_CLASS, return_dtype=pl.Int32)
    return np.array(numbers.fill_null(NO_CLASS))
