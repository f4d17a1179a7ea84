"""Items: the things that get labels."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from labelwright.core import parts, storage
from labelwright.core.recent import RecentFiles

ID_LENGTH = 32


@dataclass(frozen=True)
class Failure:
    """A file that could not be read, and why."""

    path: str
    reason: str


@dataclass(frozen=True, slots=True)
class Item:
    """An image, frame or page. Its id is that of the bytes of the first file that showed it."""

    id: str
    name: str
    """The path below the folder that was added, or the name that a label file gave."""
    path: Path | None
    """None when labels were added without their image, or the file has gone."""
    width: int | None
    height: int | None
    group: str | None = None
    """Items of one group (a video, a site) stay in one split."""
    content: str | None = None
    """The id of the bytes at `path`, if the file was edited without a change to its pixels."""


def content_id(path: Path) -> str:
    """The id of a file's bytes, or of a frame or page of it."""
    file, number = parts.split(path)
    return _hash(file) if number is None else part_id(file, file_id(file), number)


def part_id(file: Path, whole: str, number: int) -> str:
    """The id of a frame or page, given the id of the `whole` file."""
    # A label file that names a TIFF means its first page, so the two are one item.
    if number == 1 and file.suffix.lower() in parts.TIFF_SUFFIXES:
        return whole
    return hashlib.sha256(f"{whole}#{number}".encode()).hexdigest()[:ID_LENGTH]


def file_id(file: Path) -> str:
    """The id of a video's or document's bytes. It is hashed once while it is unchanged."""
    return _recent_hashes.get(file)


def _hash(file: Path) -> str:
    with storage.open_file(file) as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:ID_LENGTH]


_recent_hashes = RecentFiles(_hash, 4096)


def fingerprint(*parts: object) -> str:
    """A stable id for anything that JSON can spell."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:ID_LENGTH]
