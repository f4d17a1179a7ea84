"""Labelled datasets that were added to the project, kept as they were read."""

import json
import sqlite3
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import polars as pl
from pydantic import BaseModel

from labelwright.core.class_history import UNCHANGED, Renaming
from labelwright.core.columns import collected
from labelwright.core.dataset import BOXES, IMAGES, BoxDataset
from labelwright.core.display import Displayable
from labelwright.core.errors import LabelwrightError, listed
from labelwright.core.tables import conformed
from labelwright.store.folders import new_folder, remove_others, write_tables
from labelwright.store.ontologies import Ontologies

Kind = Literal["human", "machine", "gold"]
_MEMBERS_AT_ONCE = 100_000


class DatasetRecord(BaseModel, Displayable, frozen=True, defer_build=True):
    """What the database records of an added dataset."""

    name: str
    kind: Kind
    task: str
    covers: tuple[str, ...]
    """The classes that it was labelled for, as it spells them."""
    format: str
    origin: str
    digest: str
    pictures: int
    boxes: int
    added: str
    raw: bool = False
    """A detector's scored boxes as it gave them, which `label` resolves."""
    answer: int = 0
    """The id of the last answer that was given before it was added."""

    @property
    def lineage(self) -> dict[str, Any]:
        """What an export's manifest says of it."""
        return {"dataset": self.name, **self.model_dump(exclude={"name", "answer"})}


@dataclass(frozen=True)
class StoredDataset:
    """An added dataset: its record, and the folder of its tables."""

    id: int
    folder: Path
    record: DatasetRecord
    respelled: dict[str, str] = field(default_factory=dict, compare=False)
    """The names in its files that have come to mean another class or none, with their own."""
    in_part: tuple[str, ...] = ()
    """The classes that were merged with one that it was not labelled for."""

    def declared(self, classes: Iterable[str]) -> bool:
        """Whether its file had these classes, whatever they have been renamed to since."""
        renamed = dict.fromkeys(self.respelled.get(name, name) for name in classes)
        return tuple(renamed) == self.record.covers


class Datasets:
    """The project's added datasets, read in its present classes."""

    def __init__(
        self, connection: sqlite3.Connection, folder: Path, ontologies: Ontologies
    ) -> None:
        self._db = connection
        self._ontologies = ontologies
        self._folder = folder

    def add(self, record: DatasetRecord, dataset: BoxDataset, items: Sequence[str]) -> None:
        """Write the tables, and register them in the caller's transaction.

        A dataset of the same name is set aside, not deleted.
        """
        folder = new_folder(self._folder)
        with ThreadPoolExecutor(1) as disk:
            writing = disk.submit(
                write_tables, folder, (("images", dataset.images), ("boxes", dataset.boxes))
            )
            self._register(record, folder, items)
            writing.result()

    def _register(self, record: DatasetRecord, folder: Path, items: Sequence[str]) -> None:
        self.remove(record.name)
        cursor = self._db.execute(
            "INSERT INTO datasets (name, folder, record) VALUES (?, ?, ?)",
            (record.name, folder.name, record.model_dump_json()),
        )
        for start in range(0, len(items), _MEMBERS_AT_ONCE):
            self._db.execute(
                "INSERT INTO members SELECT ?, ? + key, value FROM json_each(?)",
                (cursor.lastrowid, start, json.dumps(items[start : start + _MEMBERS_AT_ONCE])),
            )

    def remove(self, name: str) -> None:
        """Set aside the dataset of this name. Its files stay."""
        self._db.execute("UPDATE datasets SET removed = 1 WHERE name = ?", (name,))

    def all(self, *kinds: Kind) -> list[StoredDataset]:
        """The datasets in the order added, of every kind unless some are named."""
        rows = self._db.execute(
            "SELECT id, folder, record FROM datasets WHERE NOT removed ORDER BY id"
        )
        stored = [
            _in_present_classes(
                StoredDataset(
                    number, self._folder / folder, DatasetRecord.model_validate_json(text)
                ),
                self._ontologies.renaming("datasets", number),
            )
            for number, folder, text in rows
        ]
        return [entry for entry in stored if not kinds or entry.record.kind in kinds]

    def get(self, name: str) -> StoredDataset:
        """The dataset of this name."""
        by_name = {entry.record.name: entry for entry in self.all()}
        if name not in by_name:
            raise LabelwrightError(
                f"There is no dataset {name!r}. The datasets are: {listed(by_name) or 'none'}."
            )
        return by_name[name]

    def members(self, stored: StoredDataset) -> pl.Series:
        """The item of each of its images, in order."""
        query = "SELECT item FROM members WHERE dataset = ? ORDER BY position"
        return pl.Series(
            "item", [row[0] for row in self._db.execute(query, (stored.id,))], pl.String
        )

    def read(self, stored: StoredDataset) -> BoxDataset:
        """All of a dataset's images and boxes."""
        images, boxes = self.scan(stored, "images").collect(), collected(self.scan(stored, "boxes"))
        return BoxDataset(stored.record.covers, images, boxes)

    def read_part(
        self, stored: StoredDataset, among: pl.Series | None, where: pl.Expr | None = None
    ) -> tuple[BoxDataset, pl.Series]:
        """Its images of these items, or all, with the boxes `where` selects; and their items."""
        images, boxes = self.scan(stored, "images"), self.scan(stored, "boxes")
        boxes = boxes if where is None else boxes.filter(where)
        if among is None:
            whole = BoxDataset(stored.record.covers, images.collect(), collected(boxes))
            return whole, self.members(stored)
        query = """SELECT position, item FROM json_each(?) CROSS JOIN members
            INDEXED BY members_by_item ON item = value WHERE dataset = ? ORDER BY position"""
        rows = self._db.execute(query, (json.dumps(among.to_list()), stored.id)).fetchall()
        found = pl.DataFrame(rows, {"position": pl.Int32, "item": pl.String}, orient="row")
        first, last = (rows[0][0], rows[-1][0]) if rows else (0, -1)
        image, places = pl.col("image"), found["position"]
        boxes = boxes.filter(image.is_between(first, last), image.is_in(places.implode()))
        part = BoxDataset(
            stored.record.covers,
            images.slice(first, last - first + 1).collect()[places - first],
            collected(boxes).with_columns(
                pl.lit(places).search_sorted(image).cast(pl.Int32).alias("image")
            ),
        )
        return part, found["item"]

    def superseded_by(self, name: str, digest: str, among: Iterable[int]) -> list[int]:
        """Of the datasets with these ids, the older ones that share an item with a removed one."""
        query = """SELECT 1 FROM datasets JOIN members AS own ON own.dataset = datasets.id
            JOIN members AS other ON other.item = own.item AND other.dataset = :other
            WHERE name = :name AND json_extract(record, '$.digest') = :digest
            AND id > :other LIMIT 1"""
        removed: dict[str, object] = {"name": name, "digest": digest}
        return [n for n in among if self._db.execute(query, removed | {"other": n}).fetchone()]

    def holding(self, item: str) -> list[tuple[StoredDataset, int]]:
        """The datasets that have this item, each with its position there."""
        by_id = {stored.id: stored for stored in self.all()}
        rows = self._db.execute("SELECT dataset, position FROM members WHERE item = ?", (item,))
        return [(by_id[dataset], position) for dataset, position in rows if dataset in by_id]

    def sharing_items(self, stored: StoredDataset) -> list[StoredDataset]:
        """The other datasets that have one of its items."""
        query = """SELECT 1 FROM members AS own JOIN members AS other USING (item)
            WHERE own.dataset = ? AND other.dataset = ? LIMIT 1"""
        others = (one for one in self.all() if one.id != stored.id)
        return [one for one in others if self._db.execute(query, (stored.id, one.id)).fetchone()]

    def read_image(
        self, stored: StoredDataset, position: int
    ) -> tuple[dict[str, Any], pl.DataFrame]:
        """The row and the boxes of the image at this position in a dataset."""
        image = self.scan(stored, "images").slice(position, 1).collect().row(0, named=True)
        return image, self.scan(stored, "boxes").filter(image=position).collect()

    def remove_unregistered(self) -> int:
        """Delete what killed commands left behind. The caller holds the project's lock."""
        known = {name for (name,) in self._db.execute("SELECT folder FROM datasets")}
        return remove_others(self._folder, known)

    def scan(self, stored: StoredDataset, table: str) -> pl.LazyFrame:
        """A dataset's `images` or `boxes` table, lazily."""
        stored_table = pl.scan_parquet(stored.folder / f"{table}.parquet", glob=False)
        if table == "images":
            return _present_coverage(conformed(stored_table, IMAGES), stored)
        boxes = conformed(stored_table, BOXES)
        changes = stored.respelled
        return boxes.with_columns(pl.col("class").replace(changes)) if changes else boxes


def _in_present_classes(stored: StoredDataset, names: Renaming) -> StoredDataset:
    if names is UNCHANGED:
        return stored
    respelled = names.changes(stored.record.covers, keep_aliases=True)
    covers = tuple(dict.fromkeys(map(names.spelling, stored.record.covers)))
    in_part = tuple(map(names.spelling, names.incomplete(stored.record.covers)))
    record = stored.record.model_copy(update={"covers": covers})
    return StoredDataset(stored.id, stored.folder, record, respelled, in_part)


def _present_coverage(images: pl.LazyFrame, stored: StoredDataset) -> pl.LazyFrame:
    unknown, partial = pl.col("unknown"), pl.col("partial")
    if stored.respelled:
        respell = pl.element().replace(stored.respelled)
        images = images.with_columns(
            column.list.eval(respell).list.unique(maintain_order=True)
            for column in (unknown, partial)
        )
    if stored.in_part:
        examined = pl.concat_list(partial, pl.lit(list(stored.in_part)))
        images = images.with_columns(partial=examined.list.set_difference(unknown))
    return images
