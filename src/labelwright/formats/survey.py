"""One walk over a folder, shared by every format that looks for its files there."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from labelwright.core.errors import LabelwrightError
from labelwright.core.files import EXPORT_MANIFEST
from labelwright.formats.encoding import text_encoding

_GLIMPSE_BYTES = 16_384
_SAMPLE = 40
_SAMPLES_IN_ALL = 2_000

T = TypeVar("T")


def walk(root: Path) -> Iterator[tuple[str, list[str]]]:
    """Each folder with its file names, in order, without hidden files or nested exports."""
    seen: set[str] = set()
    for folder, folders, files in os.walk(root, followlinks=True):
        real = os.path.realpath(folder)
        if real in seen or (seen and EXPORT_MANIFEST in files):
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        yield folder, sorted(name for name in files if not name.startswith("."))


def suffix_of(name: str) -> str:
    """A file name's last suffix, in lower case."""
    return name[name.rfind(".") :].lower() if "." in name else ""


def glimpse(file: Path) -> str:
    """The start and the end of a file: enough to tell its format."""
    try:
        with file.open("rb") as stream:
            start = stream.read(_GLIMPSE_BYTES)
            stream.seek(max(len(start), file.stat().st_size - _GLIMPSE_BYTES))
            text = (start + stream.read()).decode(text_encoding(), "replace")
    except OSError:
        return ""
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _spread(values: list[T], most: int) -> list[T]:
    return values[:: len(values) // most + 1]


class Survey:
    """A listing of the files at `path`: that file alone, or all below that folder."""

    def __init__(self, path: Path) -> None:
        if not path.exists():
            raise LabelwrightError(f"{path} does not exist. Check the path.")
        self.path = Path(os.path.abspath(path))  # noqa: PTH100 (resolving would follow links)
        self.is_folder = path.is_dir()
        self.root = self.path if self.is_folder else self.path.parent
        self._samples: dict[str, dict[Path, str]] = {}

    @cached_property
    def _listing(self) -> dict[str, dict[str, list[str]]]:
        """Suffix -> folder -> file names."""
        listing: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        folders = walk(self.root) if self.is_folder else [(str(self.root), [self.path.name])]
        for folder, files in folders:
            for name in (name for name in files if name != EXPORT_MANIFEST):
                # Shards are named like train.record-00000-of-00010.
                listing[suffix_of(name).partition("-")[0]][folder].append(name)
        return listing

    def files(self, *suffixes: str, most: int | None = None) -> list[Path]:
        """The files with these suffixes. `most` takes an even sample of each folder's."""
        return [
            Path(folder, name)
            for suffix in suffixes
            for folder, names in self._listing[suffix].items()
            for name in (_spread(names, most) if most else names)
        ]

    def sample(self, suffix: str, pattern: str) -> list[Path]:
        """The files that show `pattern`, among a sample of those with this suffix."""
        if suffix not in self._samples:
            files = self.files(suffix, most=_SAMPLE)
            self._samples[suffix] = {
                file: glimpse(file) for file in _spread(files, _SAMPLES_IN_ALL)
            }
        return [file for file, text in self._samples[suffix].items() if re.search(pattern, text)]

    def matching(self, suffix: str, pattern: str) -> list[Path]:
        """Every file with this suffix that shows `pattern`, or the one that the user named."""
        if not self.is_folder:
            return [self.path]
        return [file for file in self.files(suffix) if re.search(pattern, glimpse(file))]

    def in_folder(self, name: str, suffix: str) -> list[Path]:
        """One file from each folder of this name."""
        return [file for file in self.files(suffix, most=1) if file.parent.name == name]
