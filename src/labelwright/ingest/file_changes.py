"""Compare a listing with the project's record, and read only the files that differ."""

import os
import re
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path, PurePosixPath

from labelwright.core import parts, pictures, storage
from labelwright.core.batching import batched
from labelwright.core.errors import LabelwrightError
from labelwright.core.files import as_path, as_text, is_url
from labelwright.core.items import Failure, Item
from labelwright.core.progress import Progress
from labelwright.core.storage import Stamp
from labelwright.ingest import clips, register
from labelwright.ingest.identity import Recogniser, identify_stored_items
from labelwright.ingest.listing import UNREADABLE, Folder, Listing
from labelwright.ingest.set_aside import set_aside_notes
from labelwright.store.containers import Container
from labelwright.store.items import Watch
from labelwright.store.workspace import Workspace

_FILES_A_COMMIT = 500
_DOWNLOADS_AT_ONCE = 8
_REMARKS_SHOWN = 10
_NEIGHBOURS_READ = 1000


@dataclass
class Scan:
    """What a pass over the project's files found."""

    files: int = 0
    """Images, frames and pages, and files that cannot be read."""
    other_files: int = 0
    failures: list[Failure] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    matched: int = 0
    """Images that labels, added earlier without them, were waiting for."""
    set_aside: list[str] = field(default_factory=list)
    """The names of the project's changed images whose labels are not used."""

    def notes(self, *, counts: bool = True) -> list[str]:
        """The notes to show. `counts` includes the count of files that are not images."""
        counted = {
            "Files passed over, as they are not images": counts and self.other_files,
            "Images matched by name to labels that were added without them": self.matched,
            "Further notes on files, not shown": max(0, len(self.remarks) - _REMARKS_SHOWN),
        }
        totals = [f"{text}: {count}." for text, count in counted.items() if count]
        return [*self.remarks[:_REMARKS_SHOWN], *totals, *set_aside_notes(self.set_aside)]


@dataclass(frozen=True, slots=True)
class _Changed:
    path: str
    name: str
    stamp: Stamp


def group_of(name: str, group_by: str | None) -> str | None:
    """The group that `--group-by` gives a file, if any.

    `folder` groups by subfolder; anything else is a pattern whose match names the group.
    """
    if group_by is None:
        return None
    if group_by == "folder":
        folder = PurePosixPath(name).parent
        return str(folder) if folder.parts else None
    try:
        match = re.search(group_by, name)
    except re.error as error:
        raise LabelwrightError(
            f"--group-by {group_by!r} is neither `folder` nor a regular expression: {error}."
        ) from error
    return match and match[1 if match.re.groups else 0]


class FileChanges:
    """One pass over the project's files. Paths are absolute text, since `Path` is slow."""

    def __init__(self, workspace: Workspace, progress: Progress) -> None:
        self._workspace, self._progress = workspace, progress
        identify_stored_items(workspace)
        self._recogniser = Recogniser(workspace)
        self._stamps, self._containers = workspace.items.stamps(), workspace.containers.all()
        self._watches = workspace.items.watched()
        self._seen: set[str] = set()
        self._left: list[Path] = []
        self.scan, self.has_read = Scan(), False

    def read(self, listing: Listing, folders: list[Folder], *, regroup: bool = False) -> None:
        """Record a listing's new and changed files. `regroup` also groups the others again."""
        watch, changed, touched = self._watches[listing.root], [], set()
        for folder in folders:
            for name, stamp in folder.files.items():
                path = folder.start + name
                if path in self._seen:
                    continue
                self._seen.add(path)
                if not self._is_current(path, stamp):
                    changed.append(_Changed(path, folder.below + name, stamp))
                    touched.add(folder.start)
                elif regroup:
                    self._regroup(path, group_of(folder.below + name, watch.group_by))
        self._record(changed, watch.group_by)
        with self._workspace.transaction():
            if not listing.is_one_file:
                self._record_sequences(watch, folders, touched, regroup)
        self.scan.other_files += listing.other_files
        self.scan.remarks += [f"Cannot read the folder {text}." for text in listing.closed_folders]

    def leave(self, root: Path) -> None:
        """Take the files below `root` to be unchanged."""
        self._left.append(root)

    def check_the_rest(self, within: Path | None = None) -> None:
        """Check the files that no listing had: a dataset's images, or those that have gone."""
        skipped, wanted = _starts(self._left), _starts([within]) if within else ("",)
        listed, changed, gone = _starts(self._watches), [], []
        with self._workspace.transaction():
            for path in (*self._stamps, *self._containers):
                if path in self._seen:
                    continue
                self._seen.add(path)
                if f"{path}/".startswith(skipped) or not f"{path}/".startswith(wanted):
                    continue
                # A store is not asked for a file that its listing lacks.
                unlisted = is_url(path) and f"{path}/".startswith(listed)
                if (stamp := None if unlisted else _stamp_now(path)) is None:
                    if self._stamps.get(path) and not (is_url(path) or path.startswith(listed)):
                        gone.append(path)
                    self._workspace.items.mark_gone(path)
                    self._workspace.containers.mark_gone(path)
                elif container := self._containers.get(path):
                    if not self._is_current(path, stamp):
                        changed.append(_Changed(path, container.name, stamp))
                elif stamp == UNREADABLE or stamp != self._stamps[path]:
                    known = self._workspace.items.file(as_path(path))
                    assert known, "it has a stamp"
                    self._recogniser.register(known.path, known.name)
        self._record(changed, None)
        if gone:
            self._find_renamed(gone)

    def _find_renamed(self, gone: list[str]) -> None:
        """Look for a dataset's missing images near the others, as their folders are not watched."""
        items = self._workspace.items
        files = [file for path in gone if (file := items.file(as_path(path)))]
        wanted = {file.item: file for file in files if not items.paths_of(file.item)}
        lengths = {file.size for file in wanted.values()}
        others = self._neighbours({file.path.parent for file in wanted.values()}) if wanted else {}
        # A renamed file has the same length, and an edited one is among the newest.
        likeliest = sorted(others, key=lambda at: (others[at][0] not in lengths, -others[at][1]))
        for path in likeliest[: _NEIGHBOURS_READ + len(wanted)]:
            if not wanted:
                break
            contents = register.read_file(as_path(path), others[path], as_one=True)
            (contents,) = self._recogniser.recognise([contents])
            if file := wanted.pop(contents.item, None):
                name = PurePosixPath(file.name).with_name(as_text(contents.path.name))
                with self._workspace.transaction():
                    register.record_image(self._workspace, contents, str(name), None)

    def _neighbours(self, homes: set[Path]) -> dict[str, Stamp]:
        """The unknown images in and below `homes`, and beside the project's other images."""
        folders = [folder for home in homes if home.is_dir() for folder in Listing(home).folders()]
        beside = {os.path.dirname(path) for path in self._stamps if not is_url(path)}  # noqa: PTH120
        for place in set(map(as_path, beside)) - homes:
            folders += islice(Listing(place).folders(), 1)
        return {
            folder.start + name: stamp
            for folder in folders
            for name, stamp in folder.files.items()
            if parts.suffix_of(name) in pictures.SUFFIXES
            and not self._stamps.get(folder.start + name)
            and folder.start + name not in self._containers
        }

    def _is_current(self, path: str, stamp: Stamp) -> bool:
        """Whether a file is unchanged. If it is, it is counted."""
        if stamp == UNREADABLE:
            return False
        if container := self._containers.get(path):
            if (container.stamp, container.fps) == (stamp, self._rate(path)):
                self._count(container)
                return True
            if container.pictures:
                return False
        is_current = self._stamps.get(path) == stamp
        self.scan.files += is_current
        return is_current

    def _count(self, container: Container) -> None:
        self.scan.files += container.pictures
        if container.note:
            self.scan.remarks.append(f"{container.path} {container.note}.")

    def _rate(self, path: str) -> float | None:
        """That given for the file, or for the nearest folder around it, or in the settings."""
        if parts.suffix_of(path) not in parts.VIDEO_SUFFIXES:
            return None
        file = as_path(path)
        watches = (self._watches.get(place) for place in (file, *file.parents))
        given = (watch.fps for watch in watches if watch and watch.fps is not None)
        return next(given, self._workspace.file.settings.fps) or None

    def _regroup(self, path: str, group: str | None) -> None:
        workspace = self._workspace
        if clip := path in self._containers and workspace.sequences.at(path):
            workspace.sequences.regroup(clip, group)
        elif known := workspace.items.file(as_path(path)):
            workspace.items.put([Item(known.item, known.name, None, None, None, group)])
        elif group:
            workspace.containers.regroup(path, group)

    def _record(self, files: list[_Changed], group_by: str | None) -> None:
        done = 0
        with ThreadPoolExecutor(_DOWNLOADS_AT_ONCE) as pool:
            for batch in _batches(files):
                paths = [as_path(file.path) for file in batch]
                each = pool.map if is_url(paths[0]) else map
                found = []
                # Before the transaction, so that a slow disk or store holds up nobody's review.
                for contents in each(register.read_file, paths, [f.stamp for f in batch]):
                    found.append(contents)
                    self._progress("Reading files", done := done + 1, len(files))
                found = self._recogniser.recognise(found)
                with self._workspace.transaction():
                    for file, contents in zip(batch, found, strict=True):
                        self._record_one(file, contents, group_of(file.name, group_by))

    def _record_one(self, file: _Changed, contents: register.Contents, group: str | None) -> None:
        workspace, before = self._workspace, self._containers.get(file.path)
        name = before.name if before else file.name
        self.has_read |= not contents.fault
        if contents.times is not None:
            rate = self._rate(file.path)
            self._count(register.record_video(workspace, contents, name, group, rate))
        elif contents.pages:
            self._count(register.record_pages(workspace, contents, name, group))
        else:
            if before:
                workspace.containers.mark_replaced(file.path, contents.stamp)
                workspace.containers.mark_gone(file.path)
            register.record_image(workspace, contents, name, group)
            self.scan.files += 1
            if contents.fault:
                self.scan.failures.append(Failure(file.path, contents.fault))
            elif contents.note:
                self.scan.remarks.append(f"{file.path} {contents.note}.")

    def _record_sequences(
        self, watch: Watch, folders: list[Folder], touched: set[str], regroup: bool
    ) -> None:
        with_info = {folder.below for folder in folders if folder.has_sequence_info}
        sources = {clip.source for clip in self._workspace.sequences.all()}
        called_sequences = _starts(path for path, each in self._watches.items() if each.sequence)
        for folder in folders:
            place = as_path(folder.start)
            if as_text(place) in sources and not (regroup or folder.start in touched):
                continue
            parent = folder.below[: folder.below.rfind("/", 0, -1) + 1]
            # Above the listing, a look costs a request, which is spent only on new files.
            above = not folder.below and (folder.start in touched or not is_url(place))
            near = above or not with_info.isdisjoint((folder.below, parent))
            names = [name for name in folder.files if folder.start + name not in self._containers]
            layout = names and clips.layout_of(place, near)
            if names and (layout or folder.start.startswith(called_sequences)):
                layout = layout or clips.Layout(as_text(place.name))
                group = group_of(folder.below + names[0], watch.group_by)
                clips.record_folder(self._workspace, folder.start, names, layout, group)


def _stamp_now(path: str) -> Stamp | None:
    """None if it has gone. A broken link has not: it is listed as failed."""
    file = parts.split(as_path(path))[0]
    try:
        return storage.stamp(file) if is_url(path) or file.is_file() or file.is_symlink() else None
    except OSError as error:
        return None if is_url(path) and isinstance(error, FileNotFoundError) else UNREADABLE


def _starts(roots: Iterable[Path]) -> tuple[str, ...]:
    return tuple(as_text(root).rstrip(os.sep) + end for root in roots for end in {"/", os.sep})


def _batches(files: list[_Changed]) -> Iterator[list[_Changed]]:
    """Videos a few at a time, as each is slow to read and has many frames to hold."""
    is_video = [parts.suffix_of(file.path) in parts.VIDEO_SUFFIXES for file in files]
    for videos, size in ((False, _FILES_A_COMMIT), (True, 2)):
        chosen = (file for file, kind in zip(files, is_video, strict=True) if kind == videos)
        yield from map(list, batched(chosen, size))
