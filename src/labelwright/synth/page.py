"""A rendered page and its labels."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
from PIL import Image

from labelwright.core.arrays import Bools, Floats
from labelwright.core.boxes import clip

WORD = "word"
USUAL_MARGIN = 0.15
"""Of the font size, on each side of the ink."""


@dataclass(frozen=True)
class Page:
    """A rendered page with its labels.

    N labels: a word, a field of one or more words, or a region that is unknown for a class.
    """

    picture: Image.Image
    """8-bit grey."""
    outlines: Floats
    """(N, 4, 2) the corners of each label's ink. A warp moves these and not their bounding box,
    which would grow with every warp."""
    font_sizes: Floats
    """(N,) in pixels."""
    classes: list[str]
    texts: list[str]
    ignore: Bools
    spread: float = 0.0
    """How many pixels the degradations have carried ink past the outlines."""
    left_out: Counter[str] = field(default_factory=Counter)
    """For each character that no font has, the words that were not drawn because of it."""
    borrowed: Counter[str] = field(default_factory=Counter)
    """For each font, the words that another drew because it lacks one of their glyphs."""

    def boxes(self, margin: float = USUAL_MARGIN) -> Floats:
        """Each label's pixel `xyxy`: `margin` font sizes around the ink, or its spread."""
        room = np.maximum(margin * self.font_sizes, self.spread)[:, None]
        corners = np.hstack([self.outlines.min(1) - room, self.outlines.max(1) + room])
        return clip(corners.astype(np.float32), *self.picture.size)
