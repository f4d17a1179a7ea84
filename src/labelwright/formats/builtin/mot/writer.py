"""Write MOTChallenge sequences."""

import numpy as np
import polars as pl

from labelwright.core.boxes import HEIGHT, WIDTH
from labelwright.formats.builtin.mot.reader import UNLABELLED
from labelwright.formats.common.tracks import SequenceToWrite, sequences
from labelwright.formats.export import Export
from labelwright.formats.naming import stem_and_suffix


def write(export: Export) -> None:
    """Write a folder for each sequence, with `gt/`, `seqinfo.ini` and `img1/`."""
    for sequence in sequences(export, "img1", pl.col("frame").cast(pl.String).str.zfill(6)):
        export.write_lines(f"{sequence.folder}/gt/labels.txt", export.classes)
        export.write_lines(f"{sequence.folder}/seqinfo.ini", _info(sequence))
        _lines(sequence.boxes, export.classes).write_csv(
            export.out / sequence.folder / "gt" / "gt.txt", include_header=False, float_precision=2
        )


def _lines(boxes: pl.DataFrame, classes: tuple[str, ...]) -> pl.DataFrame:
    number = pl.col("class").cast(pl.Enum(classes)).to_physical().cast(pl.Int32) + 1
    lines = boxes.select(
        *("frame", "track", "x1", "y1"),
        width=WIDTH,
        height=HEIGHT,
        counts=(~pl.col("ignore")).cast(pl.Int8),
        number=number,
        visibility=pl.col("observed").fill_null(True).cast(pl.Int8),
    )
    if lines["number"].has_nulls():
        # A region that holds for every class is written once for each.
        own = pl.col("number")
        every = pl.int_ranges(own.fill_null(1), own.fill_null(len(classes)) + 1)
        lines = lines.with_columns(number=every).explode("number")
    # A 3D box that is out of the camera's view has no image box.
    return lines.filter(pl.col("width") > 0, pl.col("height") > 0)


def _info(sequence: SequenceToWrite) -> list[str]:
    first, frames = sequence.frames.row(0, named=True), sequence.frames["frame"].to_numpy()
    before = np.append(0, frames[:-1])
    gaps = np.flatnonzero(frames - before > 1)
    stated = {
        "name": sequence.folder,
        "imDir": "img1",
        "frameRate": sequence.rate and f"{sequence.rate:g}",
        "seqLength": sequence.length,
        "imWidth": first["width"],
        "imHeight": first["height"],
        "imExt": stem_and_suffix(first["file"])[1] or ".jpg",
        UNLABELLED: ",".join(f"{before[at] + 1}-{frames[at] - 1}" for at in gaps),
    }
    return ["[Sequence]", *(f"{key}={value}" for key, value in stated.items() if value)]
