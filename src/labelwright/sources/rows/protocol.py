"""What a source of votes on rows must offer."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from labelwright.core.arrays import Bools, Floats, Ints
from labelwright.core.class_names import ClassNames
from labelwright.core.errors import LabelwrightError, listed
from labelwright.core.ontology import name_key
from labelwright.core.progress import Progress

TEXT, IMAGE, GROUP = "text", "image", "group"
TELLTALE_COLUMNS = (GROUP, "folder")
"""An image's folder is often named after its class, so a blind reviewer is not shown these."""
IMAGE_ID = "\0picture"
"""The id of the bytes of the row's image."""
ABSTAINED, FAILED = -1, -2
"""As the label models number them."""


@dataclass(frozen=True)
class SourceCard:
    """What a run records of a source of votes."""

    name: str
    kind: str
    fingerprint: str
    """Changes with anything that changes the votes."""
    family: str | None = None
    model: str | None = None


@dataclass
class Answers:
    """One source's answers on N rows."""

    votes: Ints
    """(N,) class numbers, `ABSTAINED` or `FAILED`. (N, K) with a vote on each class."""
    details: dict[int, str] = field(default_factory=dict)
    """By row: why it failed, or what a language model replied."""
    computed: Bools | None = None
    """(N,) the rows that were not answered from storage; None for all."""
    findings: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    shares: Floats | None = None
    """(N, K) probabilities, from a source that has calibrated its own on people's labels."""

    @classmethod
    def abstaining(cls, rows: int, *shape: int) -> "Answers":
        """Answers that abstain on each of this many rows."""
        return cls(np.full((rows, *shape), ABSTAINED, np.int32))

    @property
    def outcomes(self) -> Ints:
        """(N,) one of each row's votes, or `ABSTAINED` or `FAILED` if it has none."""
        return self.votes if self.votes.ndim == 1 else self.votes.max(axis=1)

    def fail(self, row: int, reason: str) -> None:
        """Record that the source failed on a row."""
        self.votes[row], self.details[row] = FAILED, reason


@dataclass(frozen=True)
class RowSource:
    """A source of votes on rows.

    Making one is quick and checks its settings; a model loads on first use.
    """

    card: SourceCard
    answer: Callable[[pl.DataFrame, Progress], Answers]
    columns: tuple[str, ...]
    """All that it reads. A row's vote is cached until one of these changes."""
    rows_at_once: int | None
    """None for a source that takes all rows at once and keeps its own answers."""
    shape: tuple[int, ...] = ()
    """Of its votes on one row: (K,) if it votes on each class of multi-label rows."""
    exhaustive: bool = False
    """Its votes that a class is absent say only that it did not find it."""


def vote_shape(classes: ClassNames) -> tuple[int, ...]:
    """The shape of one row's votes, from a source that can vote on several classes at once."""
    return (len(classes.names),) * classes.multi_label


def find_columns(wanted: Iterable[str], columns: Iterable[str], source: str) -> tuple[str, ...]:
    """The table's own spelling of each wanted column."""
    by_key = {name_key(column): column for column in columns if column != IMAGE_ID}
    for name in wanted:
        if name_key(name) not in by_key:
            raise LabelwrightError(
                f"{source} reads the column {name!r}, and the rows have: {listed(by_key.values())}."
                " Name one of those, or add the table again with --text-column."
            )
    return tuple(by_key[name_key(name)] for name in wanted)
