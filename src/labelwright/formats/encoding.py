"""The text encoding that files are read in: UTF-8, unless the user names another."""

import codecs
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from labelwright.core.errors import LabelwrightError

_UTF8 = "utf-8-sig"
# Held apart from the readers' arguments, so that a plug-in's `read_text(file)` follows it too.
_chosen: ContextVar[str] = ContextVar("encoding", default=_UTF8)


@contextmanager
def decoding(encoding: str | None) -> Iterator[None]:
    """A block in which text files are read in `encoding`. None changes nothing."""
    token = _chosen.set(text_encoding() if encoding is None else _codec(encoding))
    try:
        yield
    finally:
        _chosen.reset(token)


def text_encoding() -> str:
    """The name of the codec to read text files with."""
    return _chosen.get()


def is_utf8() -> bool:
    """Whether text files are being read as UTF-8."""
    return text_encoding() == _UTF8


def wrong_encoding() -> str:
    """The message for a file that does not decode, to follow its name."""
    if is_utf8():
        return (
            "not UTF-8 text. Save it as UTF-8, or name its encoding with --encoding, "
            "such as cp1252, gbk or utf-16."
        )
    return f"not {text_encoding()} text. Give --encoding the one that it was saved in."


def _codec(encoding: str) -> str:
    try:
        "a".encode(encoding)  # Refuses codecs such as `zip`, which are not for text.
    except (LookupError, ValueError) as error:
        raise LabelwrightError(
            f"Unknown encoding {encoding!r}. Give one such as cp1252, gbk, shift_jis or utf-16."
        ) from error
    name = codecs.lookup(encoding).name
    return _UTF8 if name == "utf-8" else name
