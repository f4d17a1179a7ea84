"""Locks that the operating system releases when their holder dies."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from labelwright.core.errors import LabelwrightError


@contextmanager
def only_writer(file: Path, when_busy: str) -> Iterator[None]:
    lock = FileLock(file)
    try:
        lock.acquire(timeout=0)
    except Timeout as error:
        raise LabelwrightError(f"{when_busy}. Wait for it to finish.") from error
    try:
        yield
    finally:
        lock.release()
