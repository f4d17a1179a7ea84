"""Unpack the ZIP files given to `add` or `label` into the project, which keeps their images."""

import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from glob import escape
from pathlib import Path
from typing import Any

from labelwright import formats
from labelwright.core.errors import LabelwrightError, listed
from labelwright.core.files import as_path, as_text
from labelwright.core.items import Failure
from labelwright.core.progress import Progress
from labelwright.formats.archives import Unzipped, unzipped
from labelwright.formats.survey import walk
from labelwright.formats.tables.reading import is_table
from labelwright.ingest.listing import Listing
from labelwright.store.folders import remove_others
from labelwright.store.row_tables import RowTables, StoredTable
from labelwright.store.workspace import DATA_FOLDER, Workspace

_HOME = "unpacked"
_INSIDE = re.compile(rf"{re.escape(DATA_FOLDER)}[/\\]{_HOME}[/\\]([^/\\]+)")


@dataclass(frozen=True)
class Sources:
    """What `add` or `label` reads, with each ZIP file replaced by what it holds."""

    source: Any
    """A path, or a data frame."""
    images: Path | None
    zipped: Unzipped | None = None

    def earlier_table(self, stored: Iterable[StoredTable]) -> str | None:
        """The table that came from this place in an earlier version of the ZIP."""
        if not (self.zipped and self.zipped.folder):
            return None
        # Only the folder that is named for the contents differs.
        pattern = (
            f"{_HOME}/*/{escape(self.source.relative_to(self.zipped.folder.parent).as_posix())}"
        )
        names = [
            table.record.name
            for table in stored
            if as_path(table.record.origin or "").match(pattern)
        ]
        return names[0] if len(names) == 1 else None

    def reword(self, failures: list[Failure], *messages: list[str]) -> None:
        """Edit a result's lists in place, so that they name files by their place in the ZIP."""
        if self.zipped:
            reworded = self.zipped.reworded
            failures[:] = [replace(one, path=reworded(one.path)) for one in failures]
            for texts in messages:
                texts[:] = map(reworded, texts)


@contextmanager
def unzipping(
    workspace: Workspace, source: Any, images: Path | None, progress: Progress, *, as_rows: bool
) -> Iterator[Sources]:
    """A block in which the ZIPs are unpacked. A refusal leaves none of their files behind."""
    home = workspace.data / _HOME
    before = {folder.name for folder in home.glob("*")}
    try:
        images = images and unzipped(images, home, progress).path
        found = unzipped(source, home, progress) if isinstance(source, Path) else None
        if found and found.archive:
            with found.rewording():
                yield Sources(_table_in(found.path, as_rows) or found.path, images, found)
        else:
            yield Sources(source, images)
    except LabelwrightError:
        remove_unused(workspace, apart_from=before)
        raise


def remove_unused(workspace: Workspace, apart_from: Collection[str] = ()) -> int:
    """Delete the unpacked folders that hold none of the project's images or tables.

    A dataset keeps its own copy of its labels, so a ZIP of labels alone is not needed again.
    Returns how many were deleted.
    """
    home = workspace.data / _HOME
    if not home.is_dir():
        return 0
    paths = [*workspace.items.stamps(), *workspace.containers.all()]
    paths += map(as_text, workspace.items.watched())
    tables = RowTables(workspace.connection, workspace.data, workspace.ontologies)
    for table in tables.all(removed_too=True):
        paths += filter(None, (table.record.origin, table.record.options.get("images")))
    # By the folder's name alone, since a path may have been stored through a link to the project.
    used = {found[1] for found in map(_INSIDE.search, paths) if found}
    return remove_others(home, used.union(apart_from))


def _table_in(folder: Path, as_rows: bool) -> Path | None:
    """The table, where that is what is meant and not labelled boxes or plain images."""
    files = (Path(place, name) for place, names in walk(folder) for name in names)
    if not (tables := list(filter(is_table, files))):
        return None
    has_images = any(one.files for one in Listing(folder).folders())
    if not as_rows and (has_images or formats.detect(folder)):
        return None
    if len(tables) > 1:
        names = listed(table.relative_to(folder) for table in tables)
        raise LabelwrightError(f"{folder} holds several tables: {names}. Give one, as {tables[0]}.")
    return tables[0]
