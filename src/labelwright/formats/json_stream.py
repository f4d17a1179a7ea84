"""Walk a JSON file too large to hold, taking its long lists a block of records at a time."""

import codecs
import gc
import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import GenericAlias
from typing import Any, BinaryIO

import msgspec

from labelwright.core.text_limits import check_size
from labelwright.formats.encoding import text_encoding
from labelwright.formats.parsing import BadInput, not_json, undecodable, within_limits

BLOCK = 50_000
"""Characters. So few that a block's objects stay in the processor's cache."""
_SPACE = re.compile(r"[ \t\n\r]*")
_FIRST_KEY = re.compile(r'\{\s*("\w+")')
# An error this near the end of what has been read may be only a token cut short.
_LONGEST_TOKEN = 16
_MOST_FIELDS = 100
_next_value = json.JSONDecoder().raw_decode


@contextmanager
def open_json(file: Path) -> Iterator["JsonStream"]:
    """A stream over a JSON file. It accepts exactly what Python's `json` does.

    The block must consume the file's one value.
    """
    with within_limits(), _without_collection():
        check_size(file.stat().st_size, "label file")
        with file.open("rb") as binary:
            stream = JsonStream(binary)
            yield stream
            if stream.peek():
                raise stream.error("Extra data")


@contextmanager
def _without_collection() -> Iterator[None]:
    """JSON has no cycles, and looking for them among its lists takes longer than parsing."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


class JsonStream:
    """A cursor in a JSON file, which holds only the text near it in memory."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._decode = codecs.getincrementaldecoder(text_encoding())().decode
        self._text, self._at = "", 0
        # Where `_text` begins in the file.
        self._line, self._column = 1, 0

    def peek(self) -> str:
        """The next character that is not a space; empty at the end."""
        while True:
            space = _SPACE.match(self._text, self._at)
            self._at = space.end() if space else self._at
            if self._at < len(self._text) or not self._read(BLOCK):
                return self._text[self._at : self._at + 1]

    def value(self) -> Any:
        """The next value, whole."""
        self.peek()
        while True:
            safe, held = len(self._text) - _LONGEST_TOKEN, len(self._text) - self._at
            try:
                value, end = _next_value(self._text, self._at)
            except json.JSONDecodeError as error:
                cut_short = error.pos > safe or error.msg.startswith("Unterminated")
                if not (cut_short and self._read(max(held, BLOCK))):
                    raise self.error(error.msg, error.pos) from error
            else:
                if end <= safe or not self._read(max(held, BLOCK)):
                    self._at = end
                    return value

    def keys(self) -> Iterator[str]:
        """The keys of the next object. The caller consumes each key's value before going on."""
        more = self._enter("}")
        while more:
            if self.peek() != '"':
                raise self.error("Expecting property name enclosed in double quotes")
            key = self.value()
            self._pass(":", "Expecting ':' delimiter")
            yield key
            more = self._has_more("}")

    def blocks(self, record: type[Any] = dict) -> Iterator[list[Any]]:
        """The list that comes next, in runs. Objects become `record`s; anything else stays.

        A run is cut where one record seems to end and another to begin. It parses only if that
        is so, and otherwise the same stretch is read a record at a time. That also happens
        when a struct forbids a key that it meets: a subclass with the new keys then takes over.
        """
        decode = _decoder(record)
        more = self._enter("]")
        while more:
            self.peek()
            if len(self._text) - self._at < 2 * BLOCK:
                self._read(2 * BLOCK)
            # Objects nested in a record seldom begin with the record's own first key.
            key = _FIRST_KEY.match(self._text, self._at)
            seam = re.compile(r"\}\s*,\s*\{\s*" + (key[1] if key else ""))
            if cut := seam.search(self._text, self._at + BLOCK):
                try:
                    block = decode(f"[{self._text[self._at : cut.start()]}}}]")
                except msgspec.MsgspecError:
                    pass  # It also refuses NaN, which Python programs write.
                else:
                    self._at = cut.start() + 1
                    more = self._has_more("]")
                    yield block
                    continue
            block, text, stop = [], self._text, self._at + BLOCK
            while more and self._text is text and self._at < stop:
                block.append(self.value())
                more = self._has_more("]")
            if record is not dict:
                record = _widened(record, block)
                block, decode = [_as_record(value, record) for value in block], _decoder(record)
            yield block

    def skip(self) -> None:
        """Pass over the next value, checking it without holding its long lists."""
        if self.peek() == "{":
            for _ in self.keys():
                self.skip()
        elif self.peek() == "[":
            for _ in self.blocks():
                pass
        else:
            self.value()

    def error(self, cause: str, at: int | None = None) -> BadInput:
        """The fault for invalid JSON at the cursor, or at the offset `at`."""
        line, column = self._place(self._at if at is None else at)
        return not_json(cause, line, column + 1)

    def _enter(self, closer: str) -> bool:
        """Step into a list or an object. False, having left it again, if it is empty."""
        self.peek()
        self._at += 1
        is_empty = self.peek() == closer
        self._at += is_empty
        return not is_empty

    def _has_more(self, closer: str) -> bool:
        return self._pass("," + closer, "Expecting ',' delimiter") == ","

    def _pass(self, marks: str, otherwise: str) -> str:
        if not (mark := self.peek()) or mark not in marks:
            raise self.error(otherwise)
        self._at += 1
        return mark

    def _read(self, size: int) -> bool:
        """Drop what has been taken, and read on. False at the end of the file."""
        data = self._file.read(size)
        try:
            text = self._decode(data, not data)
        except UnicodeError as error:
            raise undecodable(error, self._place(len(self._text))[0]) from error
        if data:
            self._line, self._column = self._place(self._at)
            self._text, self._at = self._text[self._at :] + text, 0
        return bool(data)

    def _place(self, at: int) -> tuple[int, int]:
        if (newline := self._text.rfind("\n", 0, at)) < 0:
            return self._line, self._column + at
        return self._line + self._text.count("\n", 0, at), at - newline - 1


def _decoder(record: type[Any]) -> Callable[[str], list[Any]]:
    return msgspec.json.Decoder(GenericAlias(list, (record,))).decode


def _widened(record: type[Any], values: list[Any]) -> type[Any]:
    """The struct, or a subclass of it with a field for each new key of these objects."""
    known = record.__struct_encode_fields__
    keys = dict.fromkeys(key for value in values if isinstance(value, dict) for key in value)
    new = [key for key in keys if key not in known]
    if not (new and record.__struct_config__.forbid_unknown_fields):
        return record
    # msgspec cannot name a field with a quote, a backslash or a control character.
    usable = [key for key in new if key.isprintable() and not {'"', "\\"} & set(key)]
    fields = dict(
        zip(map("extra_{}".format, range(len(known), _MOST_FIELDS)), usable, strict=False)
    )
    if not fields:
        return record
    return msgspec.defstruct(
        record.__name__,
        [(field, Any, None) for field in fields],
        bases=(record,),
        rename=fields,
        forbid_unknown_fields=len(known) + len(fields) < _MOST_FIELDS,
    )


def _as_record(value: Any, record: type[Any]) -> Any:
    if not isinstance(value, dict):
        return value
    names = zip(record.__struct_fields__, record.__struct_encode_fields__, strict=True)
    return record(**{field: value[key] for field, key in names if key in value})
