"""Files in an object store, through fsspec. Credentials stay with the store's own library."""

import errno
import hashlib
import io
import math
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, TypeVar

from labelwright.core.errors import LabelwrightError, one_line
from labelwright.core.files import as_text

Result = TypeVar("Result")

_PAUSES = (0.2, 1.0, 3.0)
_FAILURES_IN_A_ROW = 10
_REST_SECONDS, _PATIENCE_SECONDS = 15, 120
_BLOCK_BYTES = 4 * 2**20
_BLOCKS_KEPT = 48
# Stores name it differently. A checksum is preferred, as a time may be rounded to seconds.
_VERSION_KEYS = (
    *("ETag", "etag", "md5Hash"),
    *("mtime", "LastModified", "Last-Modified", "last_modified", "created"),
)
_NO_CREDENTIALS = ("NoCredentialsError", "PartialCredentialsError", "ProfileNotFound")


@dataclass
class _Outage:
    """A store that keeps failing is left alone a while, or every image would wait on it.

    A job that was under way waits at first, as all its other images would fail in a moment.
    """

    failures: int = 0
    last: float = 0
    reason: str = ""
    delivered: float = -math.inf
    """When a download last succeeded."""

    def record(self, reason: str) -> OSError:
        self.failures, self.last, self.reason = self.failures + 1, time.monotonic(), reason
        return OSError(errno.EIO, reason)

    def check(self) -> None:
        now = time.monotonic()
        if self.failures >= _FAILURES_IN_A_ROW and (rest := self.last + _REST_SECONDS - now) > 0:
            if self.last > self.delivered + _PATIENCE_SECONDS:
                raise OSError(errno.EIO, self.reason)
            time.sleep(rest)


_outage = _Outage()


def stamp(file: Path) -> tuple[int, int]:
    """A remote file's size, and a number that changes with its bytes."""
    store, key = _store(file)
    info = _patiently(lambda: store.info(key))
    if info["type"] == "directory":
        raise IsADirectoryError(errno.EISDIR, "it is a folder")
    return _stamp_of(info)


def listing(root: Path) -> dict[str, tuple[int, int]]:
    """The stamp of every file below `root`, by its path from there; `""` if `root` is a file.

    It is whole or it raises, so that a file that it lacks has really gone.
    """
    store, key = _store(root)
    key = key.rstrip("/")
    found = _patiently(lambda: store.find(key, detail=True))
    if not found:
        # A store may list a missing bucket as empty.
        _patiently(lambda: store.info(_store(_bucket(root))[1]))
    stamps = {}
    for name, listed in found.items():
        if listed.get("type") in ("file", None) and not name.endswith("/"):
            # A web server's index gives only names.
            sized = listed.get("size") is not None
            info = listed if sized else _patiently(partial(store.info, name))
            stamps[name[len(key) + 1 :]] = _stamp_of(info)
    return stamps


def is_outage(error: BaseException | None) -> bool:
    """Whether the store failed or refused, which says nothing of the file."""
    return isinstance(error, OSError) and error.errno in (errno.EIO, errno.EACCES)


class RemoteFile(io.RawIOBase):
    """A remote file, read in blocks: a video is never held whole, and an image is fetched once."""

    def __init__(self, file: Path) -> None:
        self._file, self._position = file, 0
        self._size, self._version = stamp(file)

    def readable(self) -> bool:
        """Whether the file is open for reading, which it always is."""
        return True

    def seekable(self) -> bool:
        """Whether any block can be fetched, which it always can."""
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        """Move to a position, which fetches nothing."""
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError(errno.EINVAL, "the file is too short")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        """Fill the buffer from the current block, and return the number of bytes."""
        if self._position >= self._size:
            return 0
        skip = self._position % _BLOCK_BYTES
        start = self._position - skip
        block = _block(self._file, self._version, start, min(start + _BLOCK_BYTES, self._size))
        target = memoryview(buffer).cast("B")
        part = memoryview(block)[skip : skip + len(target)]
        target[: len(part)] = part
        self._position += len(part)
        return len(part)


@lru_cache(maxsize=_BLOCKS_KEPT)
def _block(file: Path, version: int, start: int, end: int) -> bytes:
    store, key = _store(file)

    def fetch() -> bytes:
        data: bytes = store.cat_file(key, start=start, end=end)
        if len(data) > end - start:  # A plain web server sends the whole file.
            data = data[start:end]
        if len(data) != end - start:
            raise ConnectionError(f"{len(data)} of {end - start} bytes arrived")
        _outage.delivered = time.monotonic()
        return data

    return _patiently(fetch)


def _store(file: Path) -> tuple[Any, str]:
    import fsspec

    url = as_text(file)
    protocol = url.partition(":")[0]
    try:
        # By the bucket alone, as fsspec takes `::` in a file's name to begin another store's URL.
        # And without its memory of listings, which would hide what changed since.
        store, _ = fsspec.url_to_fs(as_text(_bucket(file)), use_listings_cache=False)
    except ImportError as error:
        remedy = "Install labelwright[s3]" if protocol.startswith("s3") else one_line(error)
        raise LabelwrightError(f"{url} needs another package. {remedy}.") from error
    except ValueError as error:
        raise LabelwrightError(f"Cannot read {url}: {_reason(error)}. Check the URL.") from error
    return store, store._strip_protocol(url)


def _bucket(file: Path) -> Path:
    return Path(*file.parts[:2])


def _stamp_of(info: dict[str, Any]) -> tuple[int, int]:
    version = next((str(info[key]).strip('"') for key in _VERSION_KEYS if info.get(key)), "")
    return int(info["size"] or 0), int.from_bytes(hashlib.sha256(version.encode()).digest()[:7])


def _patiently(request: Callable[[], Result]) -> Result:
    """Try again after any error but a plain answer, such as "not found" or "denied"."""
    pauses = iter(_PAUSES)
    while True:
        _outage.check()
        try:
            result = request()
        except FileNotFoundError as error:
            raise FileNotFoundError(errno.ENOENT, "not found in the store") from error
        except Exception as error:  # Each store's library has errors of its own.
            if isinstance(error, PermissionError) or type(error).__name__ in _NO_CREDENTIALS:
                # The store's own words may quote the key.
                reason = "access denied; check the credentials in the environment"
                raise PermissionError(errno.EACCES, reason) from None
            if (pause := next(pauses, None)) is None:
                raise _outage.record(f"the store failed: {_reason(error)}") from None
            time.sleep(pause)
        else:
            _outage.failures = 0
            return result


def _reason(error: Exception) -> str:
    """Without the password or signed query of any URL in it."""
    text = getattr(error, "strerror", None) or one_line(error)
    return re.sub(r"(?<=//)[^/\s]*@|\?[^\s\"']+", "", text)
