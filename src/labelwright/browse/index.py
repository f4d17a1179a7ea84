"""The index: built once, kept on disk, and brought up to date as the project changes."""

import threading
import time
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import polars as pl

from labelwright.browse.box_reader import BoxReader
from labelwright.browse.row_reader import RowReader
from labelwright.browse.tables import LabelReader, Record, Tables, stacked
from labelwright.browse.visible import Marks, Visible
from labelwright.classification.kind import Classification
from labelwright.core.items import fingerprint
from labelwright.core.ontology import name_key
from labelwright.core.progress import Progress, silent
from labelwright.store.index_files import Changes, IndexFiles
from labelwright.store.moments import now
from labelwright.store.workspace import Workspace, open_workspace

QUICK_TO_BUILD = 30_000
"""With more items and boxes than this, the app shows the last index while the next is built."""
_ITEMS_AT_ONCE = 200_000
# Of the answers since the index was stored, this many items are read again at each start.
_MOST_UPDATES_AT_START = 500
_SHARE_OF_TIME_FOR_CHECKS = 0.1


class Index:
    """A project's items and current labels, in memory. Any number of threads may use it."""

    def __init__(self, root: Path, *, blind: bool = False, progress: Progress = silent) -> None:
        self._root, self._blind, self._progress = root, blind, progress
        self._files, self._changes = IndexFiles(root), Changes(root)
        self._lock, self._seen = threading.Lock(), object()
        self._visible: Visible | None = None
        self._builder: threading.Thread | None = None
        self._built: Tables | Exception | None = None
        self._is_checked, self._is_behind, self._next_check = True, False, 0.0

    @property
    def updating(self) -> bool:
        """Whether `current` is behind a run, a dataset or some files, which are being indexed."""
        return self._is_behind

    def current(self, *, wait: bool = False) -> Visible:
        """The project as it stands, with every answer so far.

        Unless told to `wait`, a large project may lack its newest run, dataset or files.
        """
        with self._lock:
            if self._builder and (wait or not self._builder.is_alive()):
                self._builder.join()
                self._builder, self._seen = None, object() if self._built else self._seen
            mark = self._changes.mark()
            if self._visible is None or mark != self._seen or (wait and not self._is_checked):
                self._visible, self._seen = self._refreshed(wait), mark
            is_due = self._is_behind or time.monotonic() >= self._next_check
            if is_due and not (self._is_checked or self._builder):
                self._is_checked = True
                tables = self._visible.tables
                self._builder = threading.Thread(target=self._rebuild, args=[tables], daemon=True)
                self._builder.start()
            return self._visible

    def close(self) -> None:
        """Wait for any index that is being built, and let go of the project."""
        with self._lock:
            if self._builder:
                self._builder.join()
            self._changes.close()

    def _refreshed(self, wait: bool) -> Visible:
        last, built, self._built = self._visible, self._built, None
        # After a failure in the background, building here shows the error.
        wait = wait or isinstance(built, Exception)
        with open_workspace(self._root, "read") as workspace:
            reader = _reader_of(workspace)
            tables = (
                built
                if isinstance(built, Tables)
                else last.tables
                if last
                else self._stored(reader)
            )
            is_usable = tables and tables.record.of_rows == isinstance(reader, RowReader)
            if tables is None or not is_usable:
                tables, self._is_checked = self._fresh(reader, None), True
            elif wait or tables.items.height + tables.built.height < QUICK_TO_BUILD:
                tables, self._is_checked = self._fresh(reader, tables), True
            else:
                self._is_checked = False
            self._is_behind = tables.record.labels_key != _labels_key(workspace)
            tables = _updated(reader, tables)
            marks = Marks.of(reader, tables.record, last.marks if last else None)
        is_same = last and last.tables is tables and last.marks == marks
        return last if last and is_same else Visible(tables, marks, self._blind)

    def _stored(self, reader: LabelReader) -> Tables | None:
        if not (stored := self._files.read()):
            return None
        record, tables = Record(**stored[0]), stored[1]
        if len(reader.changed_since(record.answers)) > _MOST_UPDATES_AT_START:
            record = replace(record, labels_key="")
        return Tables.of(record, **tables)

    def _rebuild(self, last: Tables) -> None:
        started = time.monotonic()
        try:
            with open_workspace(self._root, "read") as workspace:
                tables = self._fresh(_reader_of(workspace), last)
            self._built = None if tables is last else tables
        except Exception as error:
            self._built = error
        if self._built is None:
            self._next_check = started + (time.monotonic() - started) / _SHARE_OF_TIME_FOR_CHECKS

    def _fresh(self, reader: LabelReader, last: Tables | None) -> Tables:
        """`last`, if nothing but answers has changed since, or else a new index."""
        workspace, items_key = reader.workspace, reader.items_key()
        labels_key, answers = _labels_key(workspace), workspace.answers.version()
        if last and (last.record.items_key, last.record.labels_key) == (items_key, labels_key):
            return last
        self._is_behind = True
        items = last.items if last and last.record.items_key == items_key else reader.items()
        ids, labels, boxes = items["item"], [], []
        for first in range(0, max(len(ids), 1), _ITEMS_AT_ONCE):
            self._progress("Indexing", first, len(ids))
            part = ids.slice(first, _ITEMS_AT_ONCE)
            own_labels, own_boxes = reader.labels(part, whole=len(part) == len(ids))
            labels.append(own_labels)
            boxes.append(own_boxes.with_columns(pl.col("image") + first))
        ontology = workspace.ontology()
        spellings = {
            name_key(spelling): [one.name for one in ontology.targets_under(spelling)]
            for entry in ontology.classes
            for spelling in (*ontology.lineage(entry.name), *entry.aliases)
        }
        of_rows = isinstance(reader, RowReader)
        record = Record(of_rows, items_key, labels_key, answers, list(ontology.names), spellings)
        tables = {"items": items.rechunk(), "labels": stacked(labels), "boxes": stacked(boxes)}
        del labels, boxes
        self._files.write(asdict(record), tables)
        return Tables.of(record, **tables)


def _reader_of(workspace: Workspace) -> LabelReader:
    return (RowReader if Classification.holds(workspace) else BoxReader)(workspace)


def _labels_key(workspace: Workspace) -> str:
    """A fingerprint of what the labels depend on, other than the items and the answers."""
    moment, ontology = now(workspace), workspace.ontology()
    settings = workspace.file.settings.model_dump(
        mode="json", include={"policy", "find", "classes"}
    )
    masks = [workspace.masks.stamp()] if workspace.file.settings.masks else []
    parts = moment.run, moment.datasets, moment.row_state, ontology.version, settings
    return fingerprint(*parts, *masks)


def _updated(reader: LabelReader, tables: Tables) -> Tables:
    """The tables with the answers that were given since they were read."""
    answers = reader.workspace.answers.version()
    if answers == tables.record.answers:
        return tables
    rows = tables.rows_of(sorted(reader.changed_since(tables.record.answers)))
    if not len(rows := rows[np.flatnonzero(rows >= 0)]):
        return replace(tables, record=replace(tables.record, answers=answers))
    return tables.updated(answers, rows, *reader.labels(tables.items["item"][rows], whole=False))
