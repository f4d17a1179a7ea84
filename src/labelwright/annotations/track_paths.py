"""A reviewed track's boxes: how they are stored, and how they follow a corrected key frame."""

import base64
import io

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from labelwright.core.arrays import Bools, Floats, Ints
from labelwright.core.boxes import CORNER_SCHEMA, CORNERS, corner_columns, corners
from labelwright.core.tables import conformed

ANCHORS = tuple(f"was_{corner}" for corner in CORNERS)
PATH = pl.Schema(
    {
        "frame": pl.Int32(),
        "class": pl.String(),
        **CORNER_SCHEMA,
        "box3d": pl.List(pl.Float32()),
        "observed": pl.Boolean(),
        # The person's verdict. Null where they only said which track the box is in.
        "right": pl.Boolean(),
        # Whether the person placed this very box.
        "key": pl.Boolean(),
        # The machine's box and class, by which any run's is known again. Null where it had none.
        **dict.fromkeys(ANCHORS, pl.Float32()),
        "was_class": pl.String(),
        # The frame's item, which ties the box to what the person saw. Null in format 6.
        "item": pl.String(),
        # The open boxes that overlapped it, which are other objects. Null in format 6.
        "neighbours": pl.List(pl.Array(pl.Float32(), 4)),
    }
)
HAS_AREA = (pl.col("x2") > pl.col("x1")) & (pl.col("y2") > pl.col("y1"))
# A correction fades out over this many seconds, unless the next is within the longer time.
_REACH, _BRIDGED = 1.0, 4.0


def packed(path: pl.DataFrame) -> str:
    """The text that stores a track's boxes: its PATH columns as Parquet, in base64."""
    buffer = io.BytesIO()
    conformed(path, PATH).write_parquet(buffer, statistics=False)
    return base64.b64encode(buffer.getvalue()).decode()


def unpacked(text: str) -> pl.DataFrame:
    """The PATH table that `packed` stored."""
    return conformed(pl.read_parquet(base64.b64decode(text)), PATH)


def anchors(path: pl.DataFrame) -> Floats:
    """The machine's boxes that the person was shown, or NaN where it had none. -> (N, 4)."""
    return path.select(ANCHORS).to_numpy().reshape(-1, 4)


def following_keys(path: pl.DataFrame, rate: float) -> pl.DataFrame:
    """One track in order of frame, with its other boxes moved to follow the key frames.

    The machine's boxes keep their own motion, and take a share of the corrections near them. A
    box that the machine never had lies on the line between its neighbours.
    """
    frames, keys = path["frame"].to_numpy(), path["key"].to_numpy()
    boxes, before = corners(path).astype(np.float64), anchors(path)
    anchored = ~np.isnan(before[:, 0])
    in_view = anchored & (before[:, 2] > before[:, 0])
    if (pinned := keys & in_view).any():
        shifts = _spread(frames, frames[pinned], (boxes - before)[pinned], rate)
        follows = in_view & ~keys
        boxes[follows] = (before + shifts)[follows]
        boxes[follows, 2:] = np.maximum(boxes[follows, 2:], boxes[follows, :2] + 1)
    if (loose := ~anchored & ~keys).any() and (known := in_view | keys).any():
        boxes[loose] = _between(frames[loose], frames[known], boxes[known])
    return _with_solids(path.with_columns(**corner_columns(boxes)), frames, loose | ~anchored)


def without_gaps(path: pl.DataFrame, frames: pl.DataFrame) -> pl.DataFrame:
    """One track with a row for each of `frames` between its ends. The added rows are unobserved.

    They have no box until `following_keys` or `interpolated` gives them one.
    """
    span = frames.filter(pl.col("frame").is_between(path["frame"].min(), path["frame"].max()))
    whole = span.select("frame").join(path, on="frame", how="left", maintain_order="left")
    return whole.with_columns(pl.col("observed", "key").fill_null(False))


def interpolated(path: pl.DataFrame) -> pl.DataFrame:
    """One track in order of frame, with each missing box on the line between its neighbours."""
    frames, missing = path["frame"].to_numpy(), path["x1"].is_null().to_numpy()
    boxes = corners(path)
    boxes = _between(frames, frames[~missing], boxes[~missing])
    return _with_solids(path.with_columns(**corner_columns(boxes)), frames, missing)


def _spread(frames: Ints, keys: Ints, shifts: Floats, rate: float) -> Floats:
    """Each frame's share of the `shifts` (K, 4) at `keys`. -> (N, 4)."""
    reach, apart = max(_REACH * rate, 2), np.diff(keys) > _BRIDGED * max(rate, 2)
    ends = np.concatenate([keys[np.r_[True, apart]] - reach, keys[np.r_[apart, True]] + reach])
    knots = np.concatenate([keys, ends])
    order = np.argsort(knots)
    return _between(frames, knots[order], np.vstack([shifts, np.zeros((len(ends), 4))])[order])


def _between(wanted: Ints, frames: ArrayLike, values: Floats) -> Floats:
    return np.stack([np.interp(wanted, np.asarray(frames), column) for column in values.T], axis=1)


def _with_solids(path: pl.DataFrame, frames: Ints, added: Bools) -> pl.DataFrame:
    """Frames that were added between two 3D boxes get one too."""
    has = path["box3d"].is_not_null().to_numpy()
    if not (has.any() and (added & ~has).any()):
        return path
    solids = np.array(path["box3d"].drop_nulls().to_list())
    solids[:, 6] = np.unwrap(solids[:, 6])
    filled = _between(frames, frames[has], solids)
    filled[:, 6] = (filled[:, 6] + np.pi) % (2 * np.pi) - np.pi
    inside = pl.col("frame").is_between(frames[has][0], frames[has][-1])
    column = pl.Series(filled).cast(PATH["box3d"])
    return path.with_columns(pl.coalesce("box3d", pl.when(inside).then(column)))
