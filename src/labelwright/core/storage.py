"""Read a file, whether it is on disk or behind a URL. Every failure is an `OSError`."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from labelwright.core import parts, remote
from labelwright.core.files import is_url

Stamp = tuple[int, int]
"""A file's size, and a number that changes with its bytes: its time on disk, or its ETag."""
_check: ContextVar[Callable[[Path], None] | None] = ContextVar("check", default=None)


@contextmanager
def confined(check: Callable[[Path], None]) -> Iterator[None]:
    """A block in which `check` may refuse, by raising, each file that labels or a table name."""
    token = _check.set(check)
    try:
        yield
    finally:
        _check.reset(token)


def admitted(file: Path) -> Path:
    """A file that labels or a table name, once the check of `confined` has let it in."""
    if check := _check.get():
        check(file)
    return file


def stamp(file: Path) -> Stamp:
    """A file's `Stamp`, which changes when the file does."""
    if is_url(file):
        return remote.stamp(file)
    status = file.stat()
    return status.st_size, status.st_mtime_ns


def is_there(path: Path) -> bool:
    """Whether the file of an image, frame or page can be reached."""
    try:
        stamp(parts.split(path)[0])
    except OSError:
        return False
    return True


def open_file(file: Path) -> io.BufferedReader:
    """Open a local or remote file for reading bytes."""
    return io.BufferedReader(remote.RemoteFile(file)) if is_url(file) else file.open("rb")


def read_bytes(file: Path) -> bytes:
    """The content of a local or remote file."""
    with open_file(file) as stream:
        return stream.read()
