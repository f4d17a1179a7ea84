"""Paths as table text, and writes that are either whole or absent."""

import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from labelwright.core.errors import LabelwrightError

# A folder with this file in it is an export, and is never scanned for images to label.
EXPORT_MANIFEST = "labelwright-export.json"

# Python holds the bytes of a name that is not UTF-8 as lone surrogates, which SQLite, Arrow and
# JSON all refuse. Private-use characters stand in for them, reversibly.
_TO_TEXT = {0xDC00 + byte: 0x10FE00 + byte for byte in range(0x80, 0x100)}
_TO_PATH = {text: surrogate for surrogate, text in _TO_TEXT.items()}
# A `Path` holds a URL with one of its two slashes. One letter would be a Windows drive.
_SCHEME = re.compile(r"([a-zA-Z][a-zA-Z0-9+]+):[/\\]+")
# A colon in the host that starts no port. Amazon's secret keys have slashes in them.
_PASSWORD = re.compile(r"[^/]*:(?!\d{1,5}/).*@")
# The folders of an absolute path, where one starts a word. A name may hold spaces.
_FOLDERS = re.compile(
    r"""(?<![^\s'"(=])(?:[A-Za-z]:|~)?[/\\]+(?=\S)"""
    r"""(?:(?:(?! /|: |', )[^/\\\n])+[/\\]+(?=\S))*"""
)


def is_url(path: Path | str) -> bool:
    """Whether a path starts with a scheme, such as `s3://`."""
    return _SCHEME.match(str(path)) is not None


def resolved(path: Path) -> Path:
    """The absolute path, without links. A URL stays as it is, unless it names a local file."""
    if not (scheme := _SCHEME.match(str(path))):
        return path.resolve()
    protocol, rest = scheme[1].lower(), path.parts[1:]
    if protocol == "file":
        return Path("/", *rest).resolve()
    if not rest or _PASSWORD.match("/".join(rest)) or re.search(r"\?.*=", str(path)):
        raise LabelwrightError(
            f"Give this {protocol} URL without a password or a query, as the project would store "
            "them. Put credentials in the environment, or in the store's own settings file."
        )
    return Path(f"{protocol}:", *rest)


def on_disk(path: Path, what: str) -> Path:
    """The absolute path of something to write. A URL is refused."""
    if is_url(path := resolved(path)):
        raise LabelwrightError(
            f"{as_text(path)} is a URL, and {what} is written to disk. Give a local path, and "
            "upload it afterwards."
        )
    return path


def as_text(path: Path | str) -> str:
    """A path as text that SQLite, Arrow and JSON accept, even if its name is not UTF-8."""
    text = str(path)
    if isinstance(path, Path) and is_url(text):
        text = path.as_posix().replace(":/", "://", 1)
    return text if text.isascii() else text.translate(_TO_TEXT)


def as_path(text: str) -> Path:
    """The path that `as_text` gave this text for."""
    return Path(text.translate(_TO_PATH))


def without_folders(text: str) -> str:
    """The text with each absolute path cut to its last name, for files that leave the project."""
    return _FOLDERS.sub("", text)


def flush_to_disk(path: Path) -> None:
    """Wait until a file's bytes are on the disk."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def _flush_folder(folder: Path) -> None:
    """A rename survives a power cut only once its folder is on disk."""
    with suppress(OSError):  # Windows and some network drives cannot flush a folder.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yield a path to write; it takes the place of `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{secrets.token_hex(6)}.draft{path.suffix}")
    try:
        yield draft
        if durable:
            flush_to_disk(draft)
        draft.replace(path)
        if durable:
            _flush_folder(path.parent)
    finally:
        draft.unlink(missing_ok=True)
