"""What the formats of tracks share: which frames a file covers, and sequences to write."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from labelwright.core.arrays import Ints
from labelwright.core.errors import LabelwrightError
from labelwright.formats.export import Export
from labelwright.formats.naming import safe_stems

_LONGEST_SILENCE = 600
"""Frames. A longer hole in a file is taken as never examined, rather than as empty."""
_FEWEST_TO_SHOW_A_STRIDE = 10


def examined_frames(boxed: Ints) -> Ints:
    """The frames that a file covers: from its first box to its last, at the same stride."""
    boxed = np.unique(boxed)
    steps = np.diff(boxed)
    stride = np.gcd.reduce(steps) if len(boxed) >= _FEWEST_TO_SHOW_A_STRIDE else 1
    holes = np.flatnonzero((steps > stride) & (steps <= _LONGEST_SILENCE))
    return np.unique(
        np.concatenate([boxed, *(np.arange(boxed[h], boxed[h + 1], stride) for h in holes)])
    )


@dataclass(frozen=True)
class SequenceToWrite:
    """One sequence, ready for a writer of tracks."""

    folder: str
    frames: pl.DataFrame
    """Rows of `export.images`, in order, with `frame` counted from 1."""
    boxes: pl.DataFrame
    """With `frame`, and a `track` from 1 on every box; sorted by both."""
    rate: float | None

    @property
    def length(self) -> int:
        """The number of its last frame."""
        return int(self.frames["frame"][-1])


def require_sequences(export: Export) -> None:
    """Refuse an export in which some images are not frames of a sequence."""
    if len(loose := export.images.filter(pl.col("sequence").is_null())["name"]):
        raise LabelwrightError(
            f"{export.format} holds only frames of clips, and {len(loose)} images are not frames, "
            f"such as {loose[0]}. Export as coco or kitti, choose --datasets, or add a folder of "
            "frames with --sequence."
        )


def sequences(export: Export, folder_name: str, stem: pl.Expr) -> Iterator[SequenceToWrite]:
    """Each sequence of an export. Its frames are copied to the folder `folder_name`, as `stem`."""
    images = export.images
    require_sequences(export)
    names = images["sequence"].unique().sort()
    folders = dict(zip(names, safe_stems(name.replace("/", "-") for name in names), strict=True))
    from_zero = pl.col("frame").min().over("sequence") == 0
    if images.select(from_zero.any()).item():
        export.notes.append("Frames that were counted from 0 are taken as counted from 1.")
    export.images = images = images.with_columns(
        frame=pl.col("frame") + from_zero, folder=pl.col("sequence").replace(folders)
    ).with_columns(file=stem + pl.col("file").str.strip_prefix(pl.col("stem")))
    if export.with_images and images["path"].is_not_null().any():
        export.copy_pictures(pl.col("folder") + f"/{folder_name}")

    track = pl.col("track")
    export.note("Boxes in no track, each written as a track of its own", track.is_null())
    track = track + (track.min() == 0)
    track = track.fill_null(track.max().fill_null(0) + track.is_null().cum_sum())
    boxes = export.boxes.hstack(images["sequence", "frame"][export.boxes["image"]])
    by_sequence = boxes.partition_by("sequence", as_dict=True) if len(names) > 1 else {}
    for (name,), frames in images.sort("frame").group_by("sequence"):
        own = by_sequence.get((name,), boxes.clear() if len(names) > 1 else boxes)
        own = own.with_columns(track=track).sort("frame", "track")
        yield SequenceToWrite(folders[name], frames, own, export.rates.get(str(name)))
