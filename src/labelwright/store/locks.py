"""File locks that keep writers apart. The operating system releases one if its holder dies."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from labelwright.core.errors import LabelwrightError

# Background work holds the first beside the project's lock. A command that waits holds the second.
_BACKGROUND, _WANTED = "background.lock", "wanted.lock"
_SECONDS_TO_GIVE_WAY = 30


@contextmanager
def only_writer(file: Path, when_busy: str) -> Iterator[None]:
    """A block that holds a file lock, or an error that starts with `when_busy`."""
    lock = FileLock(file)
    try:
        lock.acquire(timeout=0)
    except Timeout as error:
        raise LabelwrightError(f"{when_busy}. Wait for it to finish.") from error
    try:
        yield
    finally:
        lock.release()


@contextmanager
def project_writer(data: Path, when_busy: str) -> Iterator[None]:
    """A block that holds a project's lock, which background work is first asked to give up."""
    with ExitStack() as held:
        try:
            held.enter_context(only_writer(data / "lock", when_busy))
        except LabelwrightError:
            with ExitStack() as asking:
                with suppress(Timeout):
                    for name in (_WANTED, _BACKGROUND):
                        asking.enter_context(FileLock(data / name, timeout=_SECONDS_TO_GIVE_WAY))
                held.enter_context(only_writer(data / "lock", when_busy))
        yield


@contextmanager
def in_background(data: Path) -> Iterator[bool]:
    """A block for work that commands wait for, as it stops once the project `is_wanted`.

    It yields whether the project is free.
    """
    is_free = False
    with ExitStack() as held:
        with suppress(Timeout):
            held.enter_context(FileLock(data / _BACKGROUND, timeout=0))
            is_free = not _is_held(data / "lock")
        yield is_free


def is_wanted(data: Path) -> bool:
    """Whether a command is waiting for background work to stop."""
    return _is_held(data / _WANTED)


def _is_held(file: Path) -> bool:
    with suppress(Timeout), FileLock(file, timeout=0):
        return False
    return True
