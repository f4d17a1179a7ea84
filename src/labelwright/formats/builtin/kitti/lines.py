"""The lines of a drive's file, in the layout of KITTI's labels or of detections."""

import re
from pathlib import Path

import polars as pl

from labelwright.core.boxes import CORNERS
from labelwright.formats.parsing import CELL, NEXT_CELL, NUMBER, read_text

DONT_CARE = "DontCare"
UNOBSERVED = 3
"""KITTI's level of occlusion for "unknown"."""
SOLID = ("h", "w", "l", "x", "y", "z", "heading")
_LABEL = ("frame", "track", "type", "truncated", "occluded", "alpha", *CORNERS, *SOLID, "score")
_DETECTION = ("frame", "type", *CORNERS, "score", *SOLID, "alpha")
# A header, or a title and a header, may come first.
_TOP = r"\A[\s,;]*(?:[^\d\s,;].*\n[\s,;]*){0,2}"
LABELS = rf"{_TOP}\d+[ \t]+-?\d+[ \t]+[^\d\s]\S*(?:[ \t]+{NUMBER}){{14,15}}[ \t]*(?:\n|\Z)"
DETECTIONS = rf"{_TOP}{CELL}(?:{NEXT_CELL}){{14}}[,;\t ]*(?:\n|\Z)"
_MOST_FRAMES = 2**31 - 1


def word(name: str) -> str:
    """A class name as one word, since spaces separate KITTI's values."""
    return "_".join(name.split())


def parse(file: Path) -> pl.DataFrame:
    """A drive's file as a table: `line`, the columns of a label line, and any `fault`.

    `type` is a name in label files and a number in detection files. What is absent is null.
    """
    text = read_text(file)
    lines = pl.DataFrame({"text": [text]}).select(pl.col("text").str.split("\n").explode())
    lines = lines.with_row_index("line", 1).with_columns(pl.col("text").str.strip_chars(" \t,;"))
    lines = lines.filter(pl.col("text") != "")
    if (first := lines["text"].head(3).str.contains(r'^"?\d').arg_true().first()) is not None:
        lines = lines[int(str(first)) :]
    sample = "\n".join(lines["text"].head(20))
    worded = re.search(r"(?m)^\S+[ \t]+\S+[ \t]+[^\W\d]\S*[ \t]", sample)
    mark = next((mark for mark in ";\t," if mark in sample), None)
    if worded or mark is None:
        return _typed(lines, pl.col("text").str.extract_all(r"\S+"), _LABEL, (17, 18))
    return _typed(lines, pl.col("text").str.split(mark), _DETECTION, (15,))


def _typed(
    lines: pl.DataFrame, split: pl.Expr, names: tuple[str, ...], lengths: tuple[int, ...]
) -> pl.DataFrame:
    cells = pl.col("cells")
    texts = {
        name: cells.list.get(at, null_on_oob=True).str.strip_chars(' "')
        for at, name in enumerate(names)
    }
    numeric = [name for name in names if name != "type"]
    rows = pl.concat(
        part.select("line", cells=split)
        .select("line", count=cells.list.len(), **texts)
        .with_columns(
            pl.col(numeric).str.replace(",", ".", literal=True).cast(pl.Float64, strict=False),
            fault=pl.coalesce(
                pl.when(~pl.col("count").is_in(lengths)).then(
                    pl.format(
                        f"expected {' or '.join(map(str, lengths))} values, found {{}}", "count"
                    )
                ),
                *map(_not_a_number, numeric),
            ),
        )
        for part in (list(lines.iter_slices(200_000)) or [lines])
    )
    absent = {name: pl.lit(None, pl.Float64) for name in _LABEL if name not in names}
    frame, track = pl.col("frame"), pl.col("track")
    return (
        rows.with_columns(**absent)
        .select("line", *_LABEL, "fault")
        .with_columns(
            fault=pl.coalesce(
                "fault",
                pl.when((frame % 1 != 0) | ~frame.is_between(0, _MOST_FRAMES)).then(
                    pl.format("the frame {} is not a whole number from 0", frame)
                ),
                pl.when((track % 1 != 0) | (track > _MOST_FRAMES)).then(
                    pl.format("the track {} is not a whole number", track)
                ),
                pl.when((pl.col("x2") < pl.col("x1")) | (pl.col("y2") < pl.col("y1"))).then(
                    pl.lit("the box has a negative width or height")
                ),
            )
        )
    )


def _not_a_number(name: str) -> pl.Expr:
    value = pl.col(name).str.replace(",", ".", literal=True).cast(pl.Float32, strict=False)
    return pl.when(~value.is_finite().fill_null(False)).then(
        pl.format(f"expected a number for {name}, found '{{}}'", name)
    )
