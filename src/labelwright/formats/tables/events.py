"""A table of moments in clips, such as the times at which an operator took over."""

import re
from pathlib import Path

import polars as pl

from labelwright.core.errors import LabelwrightError, listed
from labelwright.formats.parsing import BadInput, number, whole_number
from labelwright.formats.tables.reading import Table, read_table

EVENTS = pl.Schema(
    {
        # The file and line.
        "place": pl.String(),
        # Null where the table names no clip.
        "clip": pl.String(),
        # Seconds from the clip's start, or a frame's number.
        "start": pl.Float64(),
        "end": pl.Float64(),
        "in_frames": pl.Boolean(),
    }
)
_CLIP = ("sequence", "clip", "video", "drive", "file", "filename")
_TIME = ("time", "seconds", "time_s", "timestamp", "event_time", "t", "start", "start_time")
_FRAME = ("frame", "frame_number", "start_frame")
_CLOCK = re.compile(r"(?:(\d+):)?(\d+):([0-5]?\d(?:[.,]\d+)?)")
_SECONDS = re.compile(r"(\d+(?:[.,]\d+)?) ?s?")


def read_events(path: Path) -> pl.DataFrame:
    """A file's events as EVENTS, from a `time` or `frame` column and any `end` and `clip`."""
    table = read_table(path, (*_CLIP, *_TIME, *_FRAME))
    time, frame = table.find(*_TIME), table.find(*_FRAME)
    start = time or frame
    if start is None:
        raise LabelwrightError(
            f"{path} needs a column `time` (seconds or mm:ss from the clip's start) or `frame`. "
            f"It has: {listed(table.cells.columns)}."
        )
    end = table.find("end", "end_time" if time else "end_frame")
    starts, ends, clips = (_texts(table, name) for name in (start, end, table.find(*_CLIP)))
    read, rows = _seconds if time else whole_number, []
    for row, (first, last, clip) in enumerate(zip(starts, ends, clips, strict=True)):
        try:
            span = read(first or ""), read(last or first or "")
        except BadInput as error:
            raise LabelwrightError(f"{table.place(row)}: {error}") from error
        if span[1] < span[0]:
            raise LabelwrightError(f"{table.place(row)}: it ends before it starts. Correct it.")
        rows.append((table.place(row), clip, *span, not time))
    return pl.DataFrame(rows, EVENTS, orient="row")


def _texts(table: Table, column: str | None) -> list[str | None]:
    return table.text(column).to_list() if column else [None] * table.cells.height


def _seconds(text: str) -> float:
    if clock := _CLOCK.fullmatch(text):
        return 3600 * int(clock[1] or 0) + 60 * int(clock[2]) + float(clock[3].replace(",", "."))
    if plain := _SECONDS.fullmatch(text):
        return number(plain[1])
    raise BadInput(
        f"{text!r} is not a time from the clip's start. Write it as 75.5, 1:15.5 or 0:01:15.5."
    )
