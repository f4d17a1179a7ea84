"""File locks that keep writers apart. The operating system releases one if its holder dies."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from labelwright.core.errors import LabelwrightError

# Background work holds the first beside the project's lock. A command that waits holds the second.
_BACKGROUND, _WANTED = "background.lock", "wanted.lock"
_SECONDS_TO_GIVE_WAY = 120


class GaveWay(Exception):
    """Raised when background work has stopped, so that a command can have the project."""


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
def giving_way(data: Path) -> Iterator[None]:
    """A block of the main thread that ends in `GaveWay` if a command has or wants the project."""
    over, interrupted = threading.Event(), threading.Event()

    def watch() -> None:
        while not over.wait(0.1):
            if _is_held(data / _WANTED):
                interrupted.set()
                signal.raise_signal(signal.SIGINT)
                return

    try:
        with FileLock(data / _BACKGROUND, timeout=0):
            if _is_held(data / "lock"):
                raise GaveWay
            watcher = threading.Thread(target=watch, daemon=True)
            watcher.start()
            try:
                yield
            finally:
                over.set()
                watcher.join()
    except Timeout as error:
        raise GaveWay from error
    except KeyboardInterrupt as error:
        if interrupted.is_set():
            raise GaveWay from error
        raise


def _is_held(file: Path) -> bool:
    with suppress(Timeout), FileLock(file, timeout=0):
        return False
    return True
