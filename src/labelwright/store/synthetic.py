"""Sets of synthetic pages.

They are not items and not in the database, so no step that reads the project's images can take
one for a real page. Only `train` looks here.
"""

import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import polars as pl
from pydantic import BaseModel

from labelwright.core.dataset import BOXES, IMAGES, BoxDataset
from labelwright.core.display import Displayable
from labelwright.core.errors import LabelwrightError
from labelwright.core.files import as_text, replacing
from labelwright.core.tables import conformed
from labelwright.store.folders import new_folder, write_tables

PAGES = "images"
_RECORD = "record.json"


class SyntheticRecord(BaseModel, Displayable, frozen=True, defer_build=True):
    """The summary of one set of synthetic pages."""

    name: str
    classes: tuple[str, ...]
    pages: int
    boxes: int
    origin: str | None = None
    """The folder that it was added from; None if it was rendered into the project."""


@dataclass(frozen=True)
class SyntheticSets:
    """The project's sets of synthetic pages, each in a folder of its own."""

    folder: Path

    def all(self) -> list[SyntheticRecord]:
        """Every set, in order of name."""
        files = sorted(self.folder.glob(f"*/{_RECORD}"))
        return [SyntheticRecord.model_validate_json(file.read_bytes()) for file in files]

    def find(self, name: str) -> SyntheticRecord | None:
        """The set of this name, in any letter case, if there is one."""
        return next((one for one in self.all() if one.name.lower() == name.lower()), None)

    def add(self, record: SyntheticRecord, dataset: BoxDataset, pages: Path) -> Path:
        """Move in the folder `pages`, in which each image lies under its name.

        A set exists once its record does, so a killed command leaves the old set or none.
        """
        draft = new_folder(pages.parent)
        pages.rename(draft / PAGES)
        images = dataset.images.drop("path", "source_path")
        write_tables(draft, (("images", images), ("boxes", dataset.boxes)))
        with replacing(draft / _RECORD) as file:
            file.write_text(record.model_dump_json(indent=2), "utf-8")
        self.remove(record.name)
        self.folder.mkdir(exist_ok=True)
        return draft.rename(self._place(record.name))

    def read(self, record: SyntheticRecord) -> BoxDataset:
        """A set's pages and boxes."""
        place = self._place(record.name)
        images, boxes = (
            conformed(pl.read_parquet(place / f"{name}.parquet", glob=False), schema)
            for name, schema in (("images", IMAGES), ("boxes", BOXES))
        )
        images = images.with_columns(path=f"{as_text(place / PAGES)}/" + pl.col("name"))
        return BoxDataset(record.classes, images, boxes)

    def remove(self, name: str) -> None:
        """Delete the set of this name, if there is one."""
        place = self._place(name)
        if place.exists():
            (place / _RECORD).unlink(missing_ok=True)
            shutil.rmtree(place)

    def _place(self, name: str) -> Path:
        check_name(name)
        return self.folder / name.lower()


def check_name(name: str) -> None:
    """Refuse a name that a set's folder could not have."""
    if not re.fullmatch(r"\w[\w.-]{0,79}", name):
        raise LabelwrightError(
            f"{name!r} cannot name a synthetic set. Give --name letters, digits, dots and hyphens."
        )
