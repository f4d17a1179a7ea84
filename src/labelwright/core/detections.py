"""One source's claims on one image, as parallel arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from labelwright.core import oriented
from labelwright.core.arrays import Bools, Floats, Ints


@dataclass(frozen=True)
class Proposals:
    """Every box that a detector gave on a whole image or on one tile, before any is dropped."""

    view: Ints
    boxes: Floats
    scores: Floats
    """(N, classes)."""
    cut: Bools
    baselines: Floats


@dataclass(frozen=True)
class Detections:
    """One source's scored boxes on one image, with one entry a box in each array."""

    boxes: Floats
    classes: Ints
    """Positions in the list of classes that were looked for."""
    scores: Floats
    views: Ints
    """0 is the whole image; tiles count from 1."""
    cut: Bools
    """The box touches an edge of its tile that is not an edge of the image."""
    baselines: Floats
    """The box's score for a prompt that names no class; NaN where the detector has none."""
    quads: Floats | None = None
    """The corners of each box, if any of them is oriented. (N, 4, 2)."""

    @classmethod
    def on_whole_image(
        cls, boxes: Floats | Ints, scores: Floats, classes: Ints | int
    ) -> "Detections":
        """Boxes found without tiles. The class -1 is none, as for a word that was read."""
        count = len(scores)
        return cls(
            boxes=np.asarray(boxes, np.float32).reshape(-1, 4),
            classes=np.broadcast_to(classes, count).astype(np.intp),
            scores=np.asarray(scores, np.float32),
            views=np.zeros(count, np.int16),
            cut=np.zeros(count, bool),
            baselines=np.full(count, np.nan, np.float32),
        )

    @classmethod
    def none(cls) -> "Detections":
        """No boxes."""
        return cls.on_whole_image(np.zeros((0, 4)), np.zeros(0), 0)

    def __len__(self) -> int:
        return len(self.scores)

    def take(self, rows: Ints | Bools | slice) -> "Detections":
        """The detections in these rows."""
        return Detections(*(own[rows] for own in vars(self).values() if own is not None))

    @classmethod
    def concat(cls, parts: Sequence["Detections"]) -> "Detections":
        """The detections of all the parts, in order."""
        names = [column.name for column in fields(cls) if column.name != "quads"]
        columns = [np.concatenate([getattr(part, name) for part in parts]) for name in names]
        if any(part.quads is not None for part in parts):
            own = (oriented.of_upright(p.boxes) if p.quads is None else p.quads for p in parts)
            columns.append(np.concatenate(list(own)))
        return cls(*columns)
