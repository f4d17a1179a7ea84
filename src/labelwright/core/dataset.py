"""A labelled set of images in memory: what formats read and write, and what students train on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from labelwright.core import geometry
from labelwright.core.arrays import Ints
from labelwright.core.boxes import CORNER_SCHEMA
from labelwright.core.columns import gathered, starts_of
from labelwright.core.display import Displayable
from labelwright.core.ontology import ClassDetails
from labelwright.core.tables import table

SPLITS = ("train", "val", "test")

IMAGES = pl.Schema(
    {
        # The image's name in the label file, with `/` between folders.
        "name": pl.String(),
        # Where the image is (see `files.as_path`); null when it was not found.
        "path": pl.String(),
        # Where the user's original is, when `path` is a copy.
        "source_path": pl.String(),
        "width": pl.Int32(),
        "height": pl.Int32(),
        # The size is unknown, so this image's boxes and masks are in fractions of it.
        "normalised": pl.Boolean(),
        # One of SPLITS, or null.
        "split": pl.String(),
        "group": pl.String(),
        # Classes that nobody examined here. An image never labelled lists every class.
        "unknown": pl.List(pl.String()),
        # Classes that are boxed only in part, so that the rest of the image is not background.
        "partial": pl.List(pl.String()),
        # The clip that it is a frame of, and its number as the user's files count them.
        "sequence": pl.String(),
        "frame": pl.Int32(),
    }
)

BOXES = pl.Schema(
    {
        # The row of `images`.
        "image": pl.Int32(),
        # Null only on an ignore region that holds for every class.
        "class": pl.String(),
        **CORNER_SCHEMA,
        # A crowd, an ignore region or a masked box: neither an object to learn nor background.
        "ignore": pl.Boolean(),
        # Score and state are null on a person's box.
        "score": pl.Float32(),
        "state": pl.String(),
        "weight": pl.Float32(),
        **geometry.schema(),
    }
)


class RowDataset(Displayable, pl.DataFrame):  # type: ignore[misc]
    """A Polars frame of labelled rows, which shows its labels and images in a notebook."""

    image_paths: pl.Series | None = None
    """Each row's image, whether or not it is a column. A frame made from this one has none."""

    @classmethod
    def of(cls, rows: pl.DataFrame, image_paths: pl.Series | None) -> "RowDataset":
        """The rows, with their images to show."""
        dataset = cls(rows)
        dataset.image_paths = image_paths
        return dataset


@dataclass(frozen=True)
class BoxDataset(Displayable):
    """A table of images (IMAGES) and a table of their boxes (BOXES).

    On each image, a class that is neither `unknown` nor `partial` is boxed exhaustively.
    """

    classes: tuple[str, ...]
    images: pl.DataFrame
    boxes: pl.DataFrame
    class_ids: tuple[int, ...] | None = None
    """The ids that a file gives, or should give, to `classes`. They are names, not positions."""
    details: Mapping[str, ClassDetails] = field(default_factory=dict)
    """The attributes and keypoints that classes declare, by class."""

    @classmethod
    def build(
        cls,
        classes: Sequence[str],
        images: Mapping[str, Any],
        boxes: Mapping[str, Any],
        class_ids: Sequence[int] | None = None,
    ) -> "BoxDataset":
        """A dataset from the given columns. The rest default to "fully labelled by a person"."""
        return cls(
            tuple(classes),
            table(IMAGES, images, {"normalised": False, "unknown": [], "partial": []}),
            table(BOXES, boxes, {"ignore": False, "weight": 1.0}),
            None if class_ids is None else tuple(class_ids),
        )

    def take(self, rows: Sequence[int] | Ints) -> "BoxDataset":
        """The dataset with only these images, in this order, and their boxes."""
        chosen = np.asarray(rows, np.int64)
        starts = starts_of(self.boxes, self.images.height)
        counts = np.diff(starts)[chosen]
        shifts = starts[chosen] - (np.cumsum(counts) - counts)
        order = np.argsort(self.boxes["image"].to_numpy(), kind="stable").astype(np.uint32)
        boxes = gathered(self.boxes, order[np.repeat(shifts, counts) + np.arange(counts.sum())])
        boxes = boxes.with_columns(image=np.repeat(np.arange(len(chosen), dtype=np.int32), counts))
        return replace(self, images=self.images[chosen], boxes=boxes)
