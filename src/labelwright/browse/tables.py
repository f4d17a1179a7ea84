"""The index's tables, and what it asks of each label kind to fill them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl

from labelwright.core.arrays import Bools, Ints
from labelwright.core.boxes import CORNER_SCHEMA
from labelwright.core.columns import starts_of
from labelwright.store import census
from labelwright.store.workspace import Workspace

SEPARATOR = "\x1f"
"""Joins the values of a field that can have several, so that they are stored as one choice."""
OWN = "own:"
"""Starts the name under which a table's own column, or an attribute, is held."""
_CHOICE = pl.Enum([])
ORIGIN = pl.Enum(["gold", "human", "machine"])
STATUS = pl.Enum(["blind", "labelled", "reviewed", "unlabelled"])
BOXES = pl.Schema(
    {
        # The row of `items`.
        "image": pl.Int32(),
        **CORNER_SCHEMA,
        **dict.fromkeys(("confidence", "doubt"), pl.Float32()),
        **dict.fromkeys(("class", "state", "source"), _CHOICE),
        "origin": ORIGIN,
    }
)
"""`text`, `track`, `SHAPES` and the attributes are there too, if any box has one."""
SHAPES = ("mask_by", "angle", "keypoints")
"""The columns that say who made a box's mask, how it is turned, and how many keypoints it has."""


class LabelReader(ABC):
    """One label kind's side of the index, bound to an open project."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace

    @abstractmethod
    def items_key(self) -> str:
        """A fingerprint of all that `items` depends on."""

    @abstractmethod
    def items(self) -> pl.DataFrame:
        """Every item in order of id, with what no label changes.

        Columns: `item`, `name`, `path`, `width`, `height`, `split`, `rank` (its place in the
        order that people expect), and the kind's own.
        """

    @abstractmethod
    def labels(self, items: pl.Series, *, whole: bool) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The current labels of these items, which are the `whole` project or a part of it.

        The first table has a row for each, with `status`, `gold`, `reviewer`, `doubt` and the
        kind's own columns. The second is BOXES in order of `image`, a position in `items`.
        """

    @abstractmethod
    def changed_since(self, version: int) -> set[str]:
        """The items whose labels the answers after this version may have changed."""

    def with_copies(self, items: set[str]) -> set[str]:
        """These items, and the others that have the same content."""
        return items

    def reviewers(self, items: pl.Series, whole: bool) -> pl.Series:
        """Who answered each item."""
        return joined(items, census.reviewers(self.workspace.connection, None if whole else items))


@dataclass(frozen=True)
class Record:
    """What an index was made from."""

    of_rows: bool
    items_key: str
    labels_key: str
    answers: int
    classes: list[str]
    spellings: dict[str, list[str]]
    """By `name_key`, the classes that each alias or parent stands for."""


@dataclass(frozen=True)
class Tables:
    """A project's items and labels, as `LabelReader` gives them, blind ones included.

    An update appends boxes and marks the old ones as dead, so a box keeps its row.
    """

    record: Record
    items: pl.DataFrame
    labels: pl.DataFrame
    built: pl.DataFrame
    """The boxes that it was built with, in order of `image`."""
    item_ids: pl.Series
    by_rank: Ints
    """The items' rows in order of `rank`."""
    starts: Ints
    """Where each item's boxes begin in `built`."""
    live: Bools
    added: pl.DataFrame = field(default_factory=BOXES.to_frame)

    @classmethod
    def of(
        cls, record: Record, items: pl.DataFrame, labels: pl.DataFrame, boxes: pl.DataFrame
    ) -> "Tables":
        """Tables that no update has changed."""
        starts = starts_of(boxes, items.height)
        by_rank = items["rank"].arg_sort().to_numpy()
        live = np.ones(boxes.height, bool)
        return cls(record, items, labels, boxes, items["item"], by_rank, starts, live)

    @cached_property
    def boxes(self) -> pl.DataFrame:
        """Every box, live or dead."""
        return pl.concat([self.built, self.added]) if self.added.height else self.built

    def rows_of(self, ids: Sequence[str] | pl.Series) -> Ints:
        """The row of each item, or -1."""
        wanted, known = pl.Series(ids, dtype=pl.String), self.item_ids
        if known.is_empty():
            return np.full(len(wanted), -1)
        rows = known.search_sorted(wanted).clip(upper_bound=len(known) - 1)
        return np.where((known.gather(rows) == wanted).to_numpy(), rows.cast(pl.Int64), -1)

    def boxes_on(self, items: Ints) -> Ints:
        """The rows of these items' boxes, live or dead."""
        firsts, counts = self.starts[items], self.starts[items + 1] - self.starts[items]
        built = np.arange(counts.sum()) + np.repeat(firsts - counts.cumsum() + counts, counts)
        added = np.flatnonzero(np.isin(self.added["image"].to_numpy(), items))
        return np.concatenate([built, self.built.height + added])

    def updated(
        self, answers: int, rows: Ints, labels: pl.DataFrame, boxes: pl.DataFrame
    ) -> "Tables":
        """A copy with new labels for the items in these rows."""
        live = np.concatenate([self.live, np.ones(boxes.height, bool)])
        live[self.boxes_on(rows)] = False
        boxes = boxes.with_columns(image=pl.Series(rows[boxes["image"].to_numpy()], dtype=pl.Int32))
        built, *added = _alike([self.built, self.added, boxes])
        return replace(
            self,
            record=replace(self.record, answers=answers),
            labels=with_rows(self.labels, rows, labels),
            built=built,
            added=pl.concat(added, rechunk=True),
            live=live,
        )


def as_choice(column: pl.Series) -> pl.Series:
    """A column of text as an Enum of its values, in alphabetical order."""
    return column.cast(pl.Enum(column.unique().drop_nulls().cast(pl.String).sort()))


def joined(items: pl.Series, pairs: pl.DataFrame) -> pl.Series:
    """For each item, its values in a table of `item` and one more column, as one choice."""
    (name,) = pairs.drop("item").columns
    if pairs.is_empty():
        return pl.repeat(None, len(items), dtype=_CHOICE, eager=True).alias(name)
    if pairs["item"].n_unique() < pairs.height:
        pairs = pairs.unique().sort(name).group_by("item").agg(pl.col(name).str.join(SEPARATOR))
    found = items.to_frame("item").join(pairs, "item", "left", maintain_order="left")
    return as_choice(found[name])


def stacked(tables: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """One table of several, whose choices and optional columns may differ."""
    return pl.concat(_alike(tables), rechunk=True)


def with_rows(table: pl.DataFrame, rows: Ints, new: pl.DataFrame) -> pl.DataFrame:
    """The table with `new` in the place of these rows."""
    places = np.arange(table.height)
    places[rows] = table.height + np.arange(len(rows))
    return stacked([table, new])[places]


def _alike(tables: Sequence[pl.DataFrame]) -> list[pl.DataFrame]:
    types = {name: dtype for table in tables for name, dtype in table.schema.items()}
    for name in (name for name, dtype in types.items() if isinstance(dtype, pl.Enum)):
        values = {value for one in tables if name in one for value in choices_of(one[name])}
        types[name] = pl.Enum(sorted(values))
    return [
        table.with_columns(
            (pl.col(name) if name in table else pl.lit(None)).cast(dtype).alias(name)
            for name, dtype in types.items()
            if table.schema.get(name) != dtype
        ).select(list(types))
        for table in tables
    ]


def choices_of(column: pl.Series) -> list[str]:
    """The values that an Enum column can have."""
    assert isinstance(column.dtype, pl.Enum)
    return column.dtype.categories.to_list()


def codes_of(column: pl.Series) -> Ints:
    """Each value's position in `choices_of`. A missing one comes after the last."""
    codes = column.to_physical()
    if codes.has_nulls():
        codes = codes.cast(pl.UInt32).fill_null(len(choices_of(column)))
    return codes.to_numpy()


def has_choice(column: pl.Series, value: str) -> Bools:
    """Where an Enum column has this value, which need not be among its choices."""
    if value not in choices_of(column):
        return np.zeros(len(column), bool)
    return column.eq_missing(value).to_numpy()
