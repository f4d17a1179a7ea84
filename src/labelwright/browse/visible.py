"""The index as people may see it at one moment. This is where blind items lose their labels."""

import secrets
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl

from labelwright.browse.tables import (
    STATUS,
    LabelReader,
    Record,
    Tables,
    as_choice,
    has_choice,
    joined,
    with_rows,
)
from labelwright.core.arrays import Bools, Ints
from labelwright.core.boxes import CORNERS
from labelwright.store import census
from labelwright.store.findings import Findings


@dataclass(frozen=True)
class Marks:
    """What queues, bulk actions, settings and the last check say, apart from the labels."""

    queued: frozenset[str]
    blind: frozenset[str]
    search_model: str | None
    versions: tuple[object, ...]
    """Of the items, the queues, the bulk actions and the last check."""
    answers: int = field(compare=False)
    excluded: pl.Series = field(compare=False)
    splits: pl.DataFrame = field(compare=False)
    findings: pl.DataFrame = field(compare=False)

    @classmethod
    def of(cls, reader: LabelReader, record: Record, last: "Marks | None") -> "Marks":
        """The project's marks, with those of `last` that cannot have changed."""
        workspace, model = reader.workspace, reader.workspace.file.settings.search_model
        queues, actions, findings = workspace.queues, workspace.actions, Findings(workspace)
        picks, answers = census.queues_stamp(workspace.connection), workspace.answers.version()
        versions = record.items_key, picks, actions.version(), findings.stamp()
        blind = frozenset(reader.with_copies(queues.hidden_items()))
        if last and last.versions == versions:
            answered = workspace.answers.changed_since(last.answers)
            queued = (last.queued - answered).union(filter(queues.waiting_on, answered))
            return replace(last, queued=queued, blind=blind, search_model=model, answers=answers)
        queued = frozenset(task.item for task in queues.waiting())
        marked = actions.excluded(), actions.splits(), findings.flagged()
        return cls(queued, blind, model, versions, answers, *marked)


class Visible:
    """The items and boxes that queries read. Nothing in it ever changes.

    With `blind`, every item that people have not reviewed is treated as waiting for a blind answer.
    """

    def __init__(self, tables: Tables, marks: Marks, blind: bool) -> None:
        self.tables, self.marks, self.record, self.boxes = (
            tables,
            marks,
            tables.record,
            tables.boxes,
        )
        self.hidden = self._flags(list(marks.blind))
        if blind:
            self.hidden |= ~has_choice(tables.labels["status"], "reviewed")
        self.version = secrets.token_hex(6)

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
                pl.selectors.boolean().fill_null(False), status=pl.lit("blind", STATUS)
            )
            labels = with_rows(labels, hidden, blank[np.zeros_like(hidden)])
            if not self.record.of_rows:  # A folder is often named after a class.
                bare = items["name"][hidden].str.replace(r"^.*[/\\]", "")
                items = items.with_columns(items["name"].clone().scatter(hidden, bare))
        if (is_known := (rows := self.tables.rows_of(marks.splits["item"])) >= 0).any():
            chosen = as_choice(marks.splits["split"].filter(is_known)).to_frame()
            items = items.with_columns(with_rows(items.select("split"), rows[is_known], chosen))
        found = self.findings.select(pl.col("finding").cast(pl.String), item="image")
        return items.hstack(labels).with_columns(
            joined(pl.int_range(items.height, dtype=pl.Int32, eager=True), found),
            excluded=self._flags(marks.excluded),
            queued=self._flags(list(marks.queued)),
        )

    @cached_property
    def findings(self) -> pl.DataFrame:
        """What the last check found: `image`, `finding`, and a box's corners or nulls."""
        found = self.marks.findings
        rows = self.tables.rows_of(found["item"])
        image = pl.Series("image", rows, pl.Int32)
        shown = np.append(~self.hidden, False)[rows]
        return found.select(image, as_choice(found["finding"]), *CORNERS).filter(shown)

    def boxes_on(self, items: Ints) -> Ints:
        """The rows of these items' boxes."""
        rows = self.tables.boxes_on(items)
        return rows[self.live[rows]]

    def _flags(self, ids: list[str] | pl.Series) -> Bools:
        flags, rows = np.zeros(self.tables.items.height, bool), self.tables.rows_of(ids)
        flags[rows[rows >= 0]] = True
        return flags
