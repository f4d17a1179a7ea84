"""A project folder, opened: its settings, database, runs and cache."""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

import polars as pl

from labelwright.core.errors import LabelwrightError
from labelwright.core.ontology import Ontology
from labelwright.store.actions import Actions
from labelwright.store.answers import Answers
from labelwright.store.cache import ArrayCache
from labelwright.store.containers import Containers
from labelwright.store.database import connect
from labelwright.store.datasets import Datasets
from labelwright.store.drawn_splits import DrawnSplits
from labelwright.store.items import Items
from labelwright.store.labellers import Labellers
from labelwright.store.locks import project_writer
from labelwright.store.masks import MachineMasks
from labelwright.store.ontologies import Ontologies
from labelwright.store.places import Places
from labelwright.store.queues import Queues
from labelwright.store.runs import Runs
from labelwright.store.sequences import Sequences
from labelwright.store.settings_file import SettingsFile
from labelwright.store.synthetic import SyntheticSets

SETTINGS_NAME = "labelwright.yaml"
DATA_FOLDER = ".labelwright"
Access = Literal["read", "write", "create"]


@dataclass(frozen=True)
class Frozen:
    """The snapshot that a workspace shows. See `store.snapshots`."""

    name: str
    folder: Path
    live: "Workspace"
    """The project as it is."""

    def table(self, name: str) -> pl.DataFrame:
        """One of the tables that were stored with the snapshot."""
        return pl.read_parquet(self.folder / f"{name}.parquet", glob=False)


class Workspace:
    """An open project, with an attribute for each kind of thing that it stores."""

    def __init__(
        self, root: Path, connection: sqlite3.Connection, file: SettingsFile | None = None
    ) -> None:
        self.root = root
        self.data = root / DATA_FOLDER
        self.file = file or SettingsFile(root / SETTINGS_NAME)
        self.frozen: Frozen | None = None
        self.ontologies = Ontologies(connection, lambda: self.file.settings.classes)
        self.places = Places(connection, root)
        self.items = Items(connection, self.places)
        self.containers = Containers(connection, self.places)
        self.sequences = Sequences(connection, self.places)
        self.runs = Runs(connection, self.data / "runs", self.ontologies)
        self.datasets = Datasets(connection, self.data / "datasets", self.ontologies)
        self.synthetic = SyntheticSets(self.data / "synthetic")
        self.labellers = Labellers(connection, self.ontologies)
        self.queues = Queues(connection)
        self.answers = Answers(connection, self.ontologies)
        self.actions = Actions(connection)
        self.cache = ArrayCache(self.data / "cache")
        self.scratch = self.data / "scratch"
        self.connection = connection

    @property
    def masks(self) -> MachineMasks:
        """The masks that the segmenter made for the current boxes."""
        return MachineMasks(self.frozen.folder if self.frozen else self.data)

    @property
    def drawn_splits(self) -> DrawnSplits:
        """The splits that earlier exports drew."""
        return DrawnSplits(self.data, self.frozen.folder if self.frozen else self.data)

    @property
    def cache_limit(self) -> int:
        """The most bytes that the cache may take."""
        return int(self.file.settings.cache_gb * 10**9)

    def transaction(self) -> AbstractContextManager[object]:
        """A block whose changes to the database are committed together, or not at all."""
        return self.connection

    @contextmanager
    def scratch_folder(self) -> Iterator[Path]:
        """A temporary folder inside the project, so that `gc` can clear it after a kill."""
        self.scratch.mkdir(exist_ok=True)
        with TemporaryDirectory(dir=self.scratch) as folder:
            yield Path(folder)

    def ontology(self) -> Ontology:
        """The classes in the settings as they now stand, with their ids and version."""
        return self.ontologies.current()

    def save_settings(self) -> None:
        """Write `labelwright.yaml`, and record the ontology if it changed."""
        ontology = self.ontology()
        self.file.save()
        with self.connection:
            self.ontologies.record(ontology)


@contextmanager
def open_workspace(root: Path, access: Access) -> Iterator[Workspace]:
    """Open the project in `root`.

    Only one command at a time may write. A `create` that fails early leaves nothing behind.
    """
    data = root / DATA_FOLDER
    if access != "create" and not (root / SETTINGS_NAME).is_file():
        raise LabelwrightError(
            f"There is no project in {root}. Start one with `labelwright label PHOTOS --classes "
            "a,b`, or point to one with --project."
        )
    made = [folder for folder in (data, *data.parents) if not folder.exists()]
    try:
        data.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise LabelwrightError(
            f"Cannot make a project in {root}: {error.strerror}. Choose a folder with --project."
        ) from error
    try:
        with ExitStack() as stack:
            if access != "read":
                busy = f"Another command is changing the project in {root}"
                stack.enter_context(project_writer(data, busy))
            workspace = Workspace(root, stack.enter_context(closing(connect(data / "project.db"))))
            workspace.places.follow_project()
            yield workspace
    finally:
        if made and not (root / SETTINGS_NAME).exists():
            shutil.rmtree(data, ignore_errors=True)
            with suppress(OSError):
                for folder in made[1:]:
                    folder.rmdir()
