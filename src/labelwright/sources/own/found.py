"""What a user's own model finds on one image, and what every such model offers."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from PIL import Image

from labelwright.core import masks
from labelwright.core.arrays import Bools, Floats, Ints

_ROWS_AT_ONCE = 512


@dataclass(frozen=True)
class Found:
    """The objects on one image, in its pixels."""

    boxes: Floats
    scores: Floats
    """(N, names)."""
    names: Sequence[str]
    """The class of each column of scores."""
    columns: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    """Optional columns such as `mask` and `obb` (see `core.geometry`), with a value a box."""

    @classmethod
    def labelled(
        cls,
        boxes: Floats,
        scores: Floats,
        labels: Ints,
        names: Sequence[str],
        columns: Mapping[str, Sequence[Any]] | None = None,
    ) -> "Found":
        """Objects of one class each, which `labels` gives as a place in `names`."""
        table = np.zeros((len(scores), len(names)), np.float32)
        table[np.arange(len(scores)), labels] = scores
        return cls(boxes, table, names, columns or {})

    def take(self, rows: Ints) -> "Found":
        """The objects in these rows."""
        columns = {name: [own[row] for row in rows] for name, own in self.columns.items()}
        return Found(self.boxes[rows], self.scores[rows], self.names, columns)


class OwnModel(Protocol):
    """A user's model. Making one checks what can be checked; it loads on first use."""

    names: Sequence[str]
    """Its classes by number, with "" for a number that has none. Empty if it doesn't say."""
    family: str
    threshold: float
    """The lowest score of its final boxes."""
    most_boxes: int | None
    """The most final boxes that its makers' own code gives on an image."""

    def find(self, image: Image.Image, least: float, most: int | None) -> Found:
        """The objects in an RGB image that score at least `least`, and at `most` so many."""


def likeliest(scores: Floats, least: float, most: int | None) -> Ints:
    """The rows of the highest scores from `least` up, best first."""
    rows = np.flatnonzero((scores >= least) & (scores > 0))
    return rows[np.argsort(-scores[rows], kind="stable")][:most]


def positive(logits: Floats, across: Floats, down: Floats) -> Bools:
    """Where a grid of logits is above 0, at places that are given in fractions of it."""
    left, right, share = neighbours(across * logits.shape[1] - 0.5, logits.shape[1])
    rows = logits[:, left] * (1 - share) + logits[:, right] * share
    parts = []
    for some in np.array_split(down, 1 + len(down) // _ROWS_AT_ONCE):
        top, bottom, share = neighbours(some * len(logits) - 0.5, len(logits))
        parts.append(rows[top] * (1 - share[:, None]) + rows[bottom] * share[:, None] > 0)
    return np.vstack(parts)


def neighbours(places: Floats, length: int) -> tuple[Ints, Ints, Floats]:
    """The two samples around each place on an axis, and the second's share in between them."""
    first = np.floor(places).astype(np.intp)
    share = (places - first).astype(np.float32)
    return first.clip(0, length - 1), (first + 1).clip(0, length - 1), share


def mask_within(logits: Floats, covers: Floats, box: Floats, size: tuple[int, int]) -> str | None:
    """The mask in a box, from a grid of logits that `covers` an `xyxy` region. None if empty."""
    x1, y1, x2, y2 = (math.ceil(edge - 0.5) for edge in box.tolist())
    across = (np.arange(x1, x2) + 0.5 - covers[0]) / (covers[2] - covers[0])
    down = (np.arange(y1, y2) + 0.5 - covers[1]) / (covers[3] - covers[1])
    patch = positive(logits, across, down)
    return masks.encode(patch, x1, y1, *size) if patch.any() else None
