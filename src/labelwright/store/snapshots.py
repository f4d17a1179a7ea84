"""Snapshots: named copies of all that the current labels are worked out from.

A `Moment` names the runs, datasets and answers, but images, classes and settings change in place.
So a snapshot keeps a copy of the database, the settings, the machine masks and the drawn splits.
Runs and datasets are shared with the project, which never deletes them. Its folder is complete
before it is named.
"""

import shutil
import sqlite3
import unicodedata
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl
from pydantic import BaseModel

from labelwright.core.boxes import CORNER_SCHEMA
from labelwright.core.display import Displayable
from labelwright.core.errors import LabelwrightError, listed
from labelwright.core.files import flush_to_disk
from labelwright.core.items import fingerprint
from labelwright.store.database import connect
from labelwright.store.folders import write_tables
from labelwright.store.moments import Moment
from labelwright.store.settings_file import SettingsFile
from labelwright.store.workspace import SETTINGS_NAME, Frozen, Workspace

REVIEWER, DATASET, RUN = "reviewer", "dataset", "run"
_WHO = {"by_kind": pl.String(), "by": pl.String()}
HELD_ITEMS = pl.Schema(
    {
        "item": pl.String(),
        # The image's file or name, or a row's id.
        "path": pl.String(),
        "width": pl.Int32(),
        "height": pl.Int32(),
        # The start of a row's text.
        "text": pl.String(),
        "split": pl.String(),
        # The classes that it is fully labelled for.
        "covered": pl.List(pl.String()),
        # The dataset or run that counts most on it.
        **_WHO,
    }
)
# A row's label has the box (0, 0, 1, 1).
HELD_LABELS = pl.Schema(
    {
        "item": pl.String(),
        "class": pl.String(),
        **CORNER_SCHEMA,
        **_WHO,
        # Fingerprints of its mask, and of its angle, keypoints, attributes and text; "" for none.
        "mask": pl.String(),
        "details": pl.String(),
        # Whether its mask is the segmenter's.
        "segmented": pl.Boolean(),
    }
)

NOW = "now"
"""The name that stands for the dataset as it is."""
_LONGEST_NAME = 100
_DATABASE, _RECORD = "project.db", "snapshot.json"
# What an export reads or records of the disk as it is, whichever labels it writes.
_SHARED_TABLES = ("aliases", "folders", "row_exports")


@dataclass(frozen=True)
class Contents:
    """The dataset at one moment, as `diff` compares it. Gold and excluded items are not in it."""

    items: pl.DataFrame
    """HELD_ITEMS."""
    labels: pl.DataFrame
    """HELD_LABELS: those of a default export, before any gap is filled."""
    classes: list[str]
    settled: Mapping[str, pl.DataFrame] = field(default_factory=dict)
    """What an export would work out from the image files, which may change or go."""


class Snapshot(BaseModel, Displayable, frozen=True, defer_build=True):
    """A named state of the dataset."""

    name: str
    created: str
    """In UTC, as ISO 8601."""
    unit: str
    """`image` or `row`."""
    items: int
    labels: int
    classes: list[str]
    splits: dict[str, int]
    ontology_version: int
    moment: Moment


class Snapshots:
    """The project's snapshots."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._home = workspace, workspace.data / "snapshots"

    def all(self) -> list[Snapshot]:
        """The snapshots, oldest first."""
        files = self._home.glob(f"*/{_RECORD}")
        found = (Snapshot.model_validate_json(file.read_bytes()) for file in files)
        return sorted(found, key=lambda snapshot: snapshot.created)

    def get(self, name: str) -> Snapshot:
        """The snapshot of this name, in any letter case."""
        if (file := self._folder(name) / _RECORD).is_file():
            return Snapshot.model_validate_json(file.read_bytes())
        names = listed(snapshot.name for snapshot in self.all()) or "none"
        raise LabelwrightError(f"There is no snapshot {name!r}. The snapshots are: {names}.")

    def check_name(self, name: str) -> str:
        """The name without the spaces around it, if a new snapshot can have it."""
        name = name.strip()
        has_codes = any(unicodedata.category(letter) in ("Cc", "Cs") for letter in name)
        if not 0 < len(name) <= _LONGEST_NAME or has_codes:
            raise LabelwrightError(
                f"A snapshot's name is one line of 1 to {_LONGEST_NAME} characters, such as v1."
            )
        if name.casefold() == NOW:
            raise LabelwrightError(f"`{NOW}` stands for the dataset as it is. Choose another name.")
        if self._folder(name).exists():
            raise LabelwrightError(
                f"There is already a snapshot {self.get(name).name!r}, and a snapshot never "
                "changes. Choose another name."
            )
        return name

    @contextmanager
    def draft(self) -> Iterator[tuple[Path, Workspace]]:
        """A folder with a copy of the database and settings, and the project as they have it."""
        live = self._workspace
        with live.scratch_folder() as scratch:
            (folder := scratch / "snapshot").mkdir()
            (folder / SETTINGS_NAME).write_text(live.file.text(), "utf-8")
            live.masks.copy_to(folder)
            live.drawn_splits.copy_to(folder)
            with closing(sqlite3.connect(folder / _DATABASE)) as copy:
                live.connection.backup(copy)
                yield folder, self._on(copy, folder)

    def add(self, draft: Path, snapshot: Snapshot, tables: Mapping[str, pl.DataFrame]) -> None:
        """Complete a draft with these tables, and give it its name."""
        write_tables(draft, tables.items())
        (draft / _RECORD).write_text(snapshot.model_dump_json(indent=1), "utf-8")
        for name in (_DATABASE, SETTINGS_NAME, _RECORD):
            flush_to_disk(draft / name)
        self._home.mkdir(exist_ok=True)
        try:
            draft.rename(self._folder(snapshot.name))
        except OSError:
            self.check_name(snapshot.name)  # Another command may have just taken it.
            raise

    def frozen(self, name: str) -> Frozen:
        """The stored tables of a snapshot."""
        return Frozen(self.get(name).name, self._folder(name), self._workspace)

    @contextmanager
    def opened(self, name: str) -> Iterator[Workspace]:
        """The project as a snapshot has it. What is written to its database is thrown away."""
        live, frozen = self._workspace, self.frozen(name)
        with live.scratch_folder() as scratch:
            database = shutil.copyfile(frozen.folder / _DATABASE, scratch / _DATABASE)
            with closing(connect(database)) as copy:
                workspace = self._on(copy, frozen.folder)
                workspace.frozen = frozen
                workspace.places.follow_project()
                # SQLite looks in an attached database for the tables that the main one lacks.
                for table in _SHARED_TABLES:
                    copy.execute(f"DROP TABLE {table}")
                copy.execute("ATTACH ? AS live", (str(live.data / _DATABASE),))
                yield workspace

    def _on(self, database: sqlite3.Connection, folder: Path) -> Workspace:
        settings = SettingsFile(folder / SETTINGS_NAME)
        settings.path = self._workspace.root / SETTINGS_NAME  # Its paths start from the project.
        return Workspace(self._workspace.root, database, settings)

    def _folder(self, name: str) -> Path:
        """Named by a hash, so that a name is never a path."""
        folded = unicodedata.normalize("NFC", name.strip()).casefold()
        return self._home / fingerprint(folded.encode(errors="replace").hex())


def follow_moved_files(workspace: Workspace) -> None:
    """Point an opened snapshot at the present place of each image that has moved."""
    present = "FROM live.files AS present WHERE present.item = files.item AND NOT present.missing"
    with workspace.transaction():
        workspace.connection.execute(
            f"""UPDATE OR IGNORE main.files SET (path, content) = (SELECT path, content {present})
            WHERE NOT missing AND EXISTS (SELECT 1 {present})
            AND NOT EXISTS (SELECT 1 {present} AND present.path = files.path)"""
        )


def people_at_work(workspace: Workspace) -> pl.DataFrame:
    """Each `item` that people have worked on, and who did so last.

    `answer` is the id of its last answer and `reviewer` gave it. `excluded_by` and `moved_by`
    excluded it, and chose its split.
    """
    # SQLite takes the other columns from the row that has the maximum.
    rows = workspace.connection.execute(
        """SELECT item, max(id), reviewer FROM standing
        WHERE kind NOT IN ('skip', 'check', 'held') GROUP BY item"""
    ).fetchall()
    schema = {"item": pl.String, "answer": pl.Int64, "reviewer": pl.String}
    people = pl.DataFrame(rows, schema, orient="row")
    actions = workspace.actions
    for name, own in (("excluded_by", actions.exclusions()), ("moved_by", actions.splits())):
        theirs = own.select("item", pl.col("reviewer").alias(name))
        people = people.join(theirs, "item", "full", coalesce=True)
    return people
