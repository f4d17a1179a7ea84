"""The index as people may see it at one moment. This is where blind items lose their labels."""

import secrets
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from labelwright.browse.tables import Tables, as_choice, has_choice, with_rows
from labelwright.core.arrays import Bools, Ints
from labelwright.store.workspace import Workspace


@dataclass(frozen=True)
class Marks:
    """What queues and bulk actions say of items, which no label depends on."""

    queued: frozenset[str]
    blind: frozenset[str]
    actions: int
    excluded: pl.Series
    splits: pl.DataFrame

    @classmethod
    def of(cls, workspace: Workspace, last: "Marks | None") -> "Marks":
        """The project's marks, with those of `last` that cannot have changed."""
        queues, actions, version = workspace.queues, workspace.actions, workspace.actions.version()
        queued = frozenset(task.item for task in queues.waiting())
        if last and last.actions == version:
            return cls(queued, frozenset(queues.blind_items()), version, last.excluded, last.splits)
        return cls(queued, frozenset(queues.blind_items()), version, actions.excluded(), actions.splits())


class Visible:
    """The items and boxes that queries read. Nothing in it ever changes.

    With `blind`, every item that people have not reviewed is treated as waiting for a blind answer.
    """

    def __init__(self, tables: Tables, marks: Marks, blind: bool, last: "Visible | None") -> None:
        self.tables, self.marks, self.record, self.boxes = tables, marks, tables.record, tables.boxes
        self.hidden = self._flags(list(marks.blind))
        if blind:
            self.hidden |= ~has_choice(tables.labels["status"], "reviewed")
        self.version = secrets.token_hex(6)
        if last and last.tables is tables and _same(last.marks, marks):
            self.version = last.version

    @cached_property
    def image(self) -> Ints:
        """Each box's row in `items`."""
        return self.boxes["image"].to_numpy()

    @cached_property
    def live(self) -> Bools:
        """Whether each box stands, and may be shown."""
        live = self.tables.live.copy()
        live[self.tables.boxes_on(np.flatnonzero(self.hidden))] = False
        return live

    @cached_property
    def items(self) -> pl.DataFrame:
        """Every item with its labels and marks."""
        items, labels, marks = self.tables.items, self.tables.labels, self.marks
        if len(hidden := np.flatnonzero(self.hidden)):
            blank = labels.clear(1).with_columns(
                pl.selectors.boolean().fill_null(False), status=as_choice(pl.Series(["blind"]))
            )
            labels = with_rows(labels, hidden, blank[np.zeros_like(hidden)])
            if not self.record.of_rows:  # A folder is often named after a class.
                bare = items["name"][hidden].str.replace(r"^.*[/\\]", "")
                items = items.with_columns(items["name"].clone().scatter(hidden, bare))
        if (is_known := (rows := self.tables.rows_of(marks.splits["item"])) >= 0).any():
            chosen = as_choice(marks.splits["split"].filter(is_known)).to_frame()
            items = items.with_columns(with_rows(items.select("split"), rows[is_known], chosen))
        return items.hstack(labels).with_columns(
            excluded=self._flags(marks.excluded), queued=self._flags(list(marks.queued))
        )

    def boxes_on(self, items: Ints) -> Ints:
        """The rows of these items' boxes."""
        rows = self.tables.boxes_on(items)
        return rows[self.live[rows]]

    def _flags(self, ids: list[str] | pl.Series) -> Bools:
        flags, rows = np.zeros(self.tables.items.height, bool), self.tables.rows_of(ids)
        flags[rows[rows >= 0]] = True
        return flags


def _same(one: Marks, other: Marks) -> bool:
    return (one.queued, one.blind, one.actions) == (other.queued, other.blind, other.actions)
