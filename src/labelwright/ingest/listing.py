"""List the files that may hold images, on disk or in a store, looking at each once."""

import os
import stat
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from labelwright.core import parts, pictures, remote
from labelwright.core.files import EXPORT_MANIFEST, as_text, is_url
from labelwright.core.storage import Stamp

UNREADABLE: Stamp = (-1, -1)
SEQUENCE_INFO = "seqinfo.ini"
_SUFFIXES = pictures.SUFFIXES | parts.SUFFIXES
# Operating systems and network drives keep thumbnails and deleted files in these.
_SYSTEM_FOLDERS = frozenset({"__MACOSX", "@eaDir", "$RECYCLE.BIN", "#recycle"})


@dataclass
class Folder:
    """One folder of a listing, with the files in it that may hold images."""

    start: str
    """Its absolute text, ending in a separator."""
    below: str
    """Its path from where the listing began, ending in `/`; empty for that folder itself."""
    files: dict[str, Stamp] = field(default_factory=dict)
    """By name, in order."""
    has_sequence_info: bool = False


@dataclass
class Listing:
    """The files at or below `root`, with counts of what was passed over."""

    root: Path
    other_files: int = 0
    closed_folders: list[str] = field(default_factory=list)
    is_one_file: bool = False

    def folders(self) -> Iterator[Folder]:
        """The folders, each before those inside it. A store that fails raises `OSError`."""
        return self._in_store() if is_url(self.root) else self._on_disk()

    def _on_disk(self) -> Iterator[Folder]:
        if not self.root.is_dir():
            if (stamp := _stamp(self.root)) and os.path.lexists(self.root):
                yield self._only_file(stamp)
            return
        visited, waiting = set(), [(str(self.root), "")]
        while waiting:
            path, below = waiting.pop()
            try:
                with os.scandir(path) as found:
                    entries = {entry.name: entry for entry in found if entry.name[0] != "."}
            except OSError as error:
                self.closed_folders.append(f"{as_text(path)} ({error.strerror})")
                continue
            real = os.path.realpath(path)
            if real in visited or (below and EXPORT_MANIFEST in entries):
                continue
            visited.add(real)
            stamps, inside = {}, []
            for name in sorted(entries):
                if not _is_folder(entry := entries[name]):
                    wanted = parts.suffix_of(name) in _SUFFIXES
                    stamps[as_text(name)] = _stamp(entry) if wanted else None
                elif name not in _SYSTEM_FOLDERS:
                    inside.append((entry.path, f"{below}{as_text(name)}/"))
            waiting += reversed(inside)
            yield self._folder(as_text(path).rstrip(os.sep) + os.sep, below, stamps)

    def _in_store(self) -> Iterator[Folder]:
        found = remote.listing(self.root)
        if "" in found:
            yield self._only_file(found[""])
            return
        by_folder: dict[tuple[str, ...], dict[str, Stamp | None]] = defaultdict(dict)
        for key in sorted(found):
            *folders, name = steps = key.split("/")
            if "" in steps:  # No path can spell `a//b`.
                self.other_files += 1
            elif not any(step[0] == "." or step in _SYSTEM_FOLDERS for step in steps):
                wanted = parts.suffix_of(name) in _SUFFIXES
                by_folder[tuple(folders)][name] = found[key] if wanted else None
        exports = {place for place, names in by_folder.items() if EXPORT_MANIFEST in names}
        for place in sorted(by_folder):
            if not any(place[:depth] in exports for depth in range(1, len(place) + 1)):
                below = "".join(f"{step}/" for step in place)
                yield self._folder(f"{as_text(self.root)}/{below}", below, by_folder[place])

    def _only_file(self, stamp: Stamp) -> Folder:
        self.is_one_file, name = True, as_text(self.root.name)
        wanted = parts.suffix_of(name) in _SUFFIXES
        return Folder(as_text(self.root).removesuffix(name), "", {name: stamp} if wanted else {})

    def _folder(self, start: str, below: str, stamps: dict[str, Stamp | None]) -> Folder:
        files = {
            name: stamp for name, stamp in stamps.items() if stamp and not _is_live(name, stamps)
        }
        self.other_files += len(stamps) - len(files)
        return Folder(start, below, files, SEQUENCE_INFO in stamps)


def _is_live(name: str, beside: dict[str, Stamp | None]) -> bool:
    """A phone keeps the moments around a photo as a clip, which would add 90 near copies."""
    photos = (".HEIC", ".heic", ".JPG", ".jpg", ".JPEG", ".jpeg")
    is_clip = name.startswith("IMG_") and name.endswith((".MOV", ".mov"))
    return is_clip and any(name[:-4] + suffix in beside for suffix in photos)


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:
        return False


def _stamp(entry: os.DirEntry[str] | Path) -> Stamp | None:
    """None for a pipe or a device, as opening one could block for ever."""
    try:
        status = entry.stat()
    except OSError:
        return UNREADABLE
    return (status.st_size, status.st_mtime_ns) if stat.S_ISREG(status.st_mode) else None
