"""Write KITTI's lines, which its object and tracking formats share but for how they begin."""

import numpy as np
import polars as pl

from labelwright.core.boxes import CORNERS
from labelwright.core.errors import LabelwrightError
from labelwright.formats.builtin.kitti.lines import (
    DONT_CARE,
    SOLID,
    UNOBSERVED,
    word,
)
from labelwright.formats.common.tracks import examined_frames, require_sequences
from labelwright.formats.export import Export
from labelwright.formats.naming import safe_stems

# KITTI's values for a size, place and heading that are not known.
_NO_SOLID = (-1, -1, -1, -1000, -1000, -1000, -10)
_OUT_OF_VIEW = 2
_BEYOND_ANY_IMAGE = 100_000


def values(export: Export) -> pl.DataFrame:
    """The values of each box's line, in order: `type`, `alpha`, its corners and its 3D box."""
    words = {name: word(name) for name in export.classes}
    if len(set(words.values())) < len(words):
        raise LabelwrightError(
            f"{export.format} writes spaces as `_`, so two classes would merge. Rename one."
        )
    # A region outside the image covers nothing, and DontCare can't hold its 3D box.
    export.boxes = export.boxes.filter(~pl.col("ignore") | (pl.col("x2") > pl.col("x1")))
    export.merge_regions(DONT_CARE)
    solid = pl.when(~pl.col("ignore")).then("box3d")
    parts = {name: solid.list.get(at).cast(pl.Float64) for at, name in enumerate(SOLID)}
    alpha = (parts["heading"] - pl.arctan2(parts["x"], parts["z"]) + np.pi) % (2 * np.pi) - np.pi
    return export.boxes.select(
        pl.col("class").replace(words).alias("type"),
        alpha.fill_null(_NO_SOLID[-1]).alias("alpha"),
        pl.col(CORNERS).cast(pl.Float64),
        *(parts[n].fill_null(none).alias(n) for n, none in zip(SOLID, _NO_SOLID, strict=True)),
    )


def drive_stems(sequences: pl.Series) -> dict[str, str]:
    """A safe file name for each sequence."""
    names = sequences.drop_nulls().unique().sort()
    return dict(zip(names, safe_stems(word(n.replace("/", "-")) for n in names), strict=True))


def write(export: Export) -> None:
    """Write a file for each drive in `label_02/`, its frames in `image_02/`, and seqmaps."""
    images = export.images
    require_sequences(export)
    images = images.with_columns(drive=pl.col("sequence").replace(drive_stems(images["sequence"])))
    suffix = pl.col("file").str.strip_prefix(pl.col("stem"))
    export.images = images.with_columns(file=pl.col("frame").cast(pl.String).str.zfill(6) + suffix)
    if export.with_images and images["path"].is_not_null().any():
        export.copy_pictures(pl.lit("image_02/") + pl.col("drive"))
    export.write_lines("classes.txt", export.classes)
    lines = _lines(export).partition_by("drive", as_dict=True, include_key=False)
    (export.out / "label_02").mkdir()
    for (drive,), frames in images.group_by("drive"):
        file = export.out / "label_02" / f"{drive}.txt"
        own = lines.get((drive,))
        if own is None:
            file.touch()
            continue
        own = pl.concat([own, _unexamined(frames, own)]).sort("frame", maintain_order=True)
        own.write_csv(
            file, include_header=False, separator=" ", float_precision=6, quote_style="never"
        )
    _write_seqmaps(export)


def _lines(export: Export) -> pl.DataFrame:
    shared, boxes = values(export), export.boxes
    region, unseen = pl.col("ignore"), pl.col("observed").eq_missing(False)
    # A box that is in no track is an object of its own.
    after_last = pl.col("track").max().fill_null(-1) + pl.col("track").is_null().cum_sum()
    lines = boxes.hstack(export.images["drive", "frame"][boxes["image"]]).select(
        "drive",
        "frame",
        pl.when(region)
        .then(-1)
        .otherwise(pl.coalesce("track", after_last.over("drive")))
        .alias("track"),
        shared["type"],
        pl.when(region)
        .then(-1)
        .otherwise((pl.col("x2") <= pl.col("x1")) * _OUT_OF_VIEW)
        .alias("truncated"),
        pl.when(region).then(-1).otherwise(unseen * UNOBSERVED).alias("occluded"),
        *shared.drop("type"),
    )
    if boxes["score"].is_not_null().any():
        return lines.with_columns(boxes["score"].fill_null(1))
    return lines


def _unexamined(frames: pl.DataFrame, lines: pl.DataFrame) -> pl.DataFrame:
    """A frame that the export leaves out would read as empty, so all of it is marked DontCare."""
    left_out = np.setdiff1d(examined_frames(lines["frame"].to_numpy()), frames["frame"])
    width, height = (frames[side].max() or _BEYOND_ANY_IMAGE for side in ("width", "height"))
    line = (-1, DONT_CARE, -1, -1, _NO_SOLID[-1], 0, 0, width, height, *_NO_SOLID, 1)
    rest = (pl.lit(value).alias(name) for name, value in zip(lines.columns[1:], line, strict=False))
    return pl.DataFrame({"frame": left_out}).with_columns(rest).cast(lines.schema)


def _write_seqmaps(export: Export) -> None:
    """The drives of each split, as KITTI's development kit and TrackEval list them."""
    drives = export.images.group_by(pl.col("split").fill_null("train"), "drive")
    spans = drives.agg(pl.col("frame").max() + 1).sort("drive")
    for (split,), own in spans.group_by("split"):
        lines = [f"{drive} empty 000000 {length:06d}" for _, drive, length in own.iter_rows()]
        export.write_lines(f"evaluate_tracking.seqmap.{split}", lines)
