"""Mask styles: how a class turns a segmenter's readings of a box into its mask.

A style is learned from people's masks. It names a reading, or has a small head that corrects them.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress, product
from typing import Any, Literal

import numpy as np
from PIL import Image

from labelwright.core.arrays import Bools, Floats, Ints
from labelwright.core.boxes import area
from labelwright.methods.masks import fields
from labelwright.methods.masks.fields import Readings, Size

VERSION = 1
"""Raise it when a change here changes any mask."""
DOUBTFUL = 0.65
"""A mask of lower quality than this is worth a person's look."""
_FEWEST_CELLS, _MOST_CELLS, _EXAMPLE_CELLS = 16, 192, 40
# In the blend, a reading counts e times less for each step of this in its estimated IoU.
_TEMPERATURE = 0.1
# A mask that spans less of its box than this is of a part, or of something else.
_FITS = 0.4
_MARGINS = (-2.0, -1.0, 0.0, 1.0, 2.0, 3.0, 5.0)
_FEWEST_EXAMPLES, _FEWEST_FOR_A_HEAD = 3, 6
_LEAST_GAIN = 0.005
# Above this held-out IoU, what is left is mostly the noise of people's outlines.
_RIGHT_ENOUGH = 0.88
_HEAD_PIXELS, _HEAD_WIDTH, _HEAD_EPOCHS = 24_000, 32, 12


@dataclass(frozen=True)
class Sample:
    """What is known of one box, on a grid over that box."""

    logits: Floats
    """(readings, rows, columns)"""
    qualities: Floats
    colours: Floats | None = None
    """(3, rows, columns) from 0 to 1. Only a head needs them."""

    @classmethod
    def of(
        cls, readings: Readings, box: Floats, image: Image.Image | None, most: int = _MOST_CELLS
    ) -> "Sample":
        """The sample of a box that lies in its image, with at `most` so many cells a side."""
        across, down = np.ceil(2 * readings.cells_in(box)).clip(_FEWEST_CELLS, most).astype(int)
        grid = int(across), int(down)
        logits = fields.sampled(readings.logits, readings.window, *fields.centres(box, grid))
        if image is None:
            return cls(logits, readings.qualities)
        x1, y1, x2, y2 = box.tolist()
        crop = image.resize(grid, Image.Resampling.BILINEAR, (x1, y1, x2, y2))
        colours = np.asarray(crop, np.float32).transpose(2, 0, 1) / 255
        return cls(logits, readings.qualities, colours)

    @property
    def weights(self) -> Floats:
        """Each reading's share in the blend."""
        weights = np.exp((self.qualities - self.qualities.max()) / _TEMPERATURE)
        return np.asarray(weights / weights.sum())

    def reading(self, number: int | None) -> Floats:
        """One reading's logits, or for None the blend of them all."""
        return np.tensordot(self.weights, self.logits, 1) if number is None else self.logits[number]


@dataclass(frozen=True)
class Example:
    """A person's mask, on the grid of its box's sample."""

    sample: Sample
    truth: Bools

    @classmethod
    def of(cls, readings: Readings, box: Floats, image: Image.Image, mask: str) -> "Example":
        """The example of a box that has a person's mask."""
        sample = Sample.of(readings, box, image, _EXAMPLE_CELLS)
        _, down, across = sample.logits.shape
        return cls(sample, fields.coverage(mask, image.size, box, (across, down)) > 0.5)


@dataclass(frozen=True)
class Style:
    """How one class's masks are drawn. The default suits most things."""

    reading: int | None = None
    """Which of the segmenter's readings; None blends them by their estimated IoU."""
    margin: float = 1.0
    """What is added to the logits. People's outlines run a little outside SAM's."""
    filled: bool = False
    """Whether holes belong to the object."""
    head: list[Any] | None = None
    """The weights and biases of a mask head, which takes the place of the reading."""

    def logits(self, sample: Sample) -> Floats:
        """The logits of the mask, on the sample's grid."""
        if self.head is None:
            return fields.tidied(sample.reading(self.reading) + self.margin, filled=self.filled)
        inner, shift, outer, bias = (np.array(one, np.float32) for one in self.head)
        logits = np.maximum(_features(sample) @ inner + shift, 0) @ outer + bias
        return fields.tidied(logits.reshape(sample.logits.shape[1:]), filled=self.filled)

    def draw(self, sample: Sample, box: Floats, size: Size) -> tuple[str | None, float]:
        """A box's mask, or None if nothing fits the box, and its quality from 0 to 1.

        Where its own reading doesn't fit, the one that does stands in.
        """
        order = np.argsort(-sample.qualities).tolist()
        others = (Style(n, margin, self.filled) for margin in (1.0, 3.0) for n in order)
        for style in (self, *others):
            logits = style.logits(sample)
            if (fit := float(area(fields.extent_of(logits > 0)[None])[0])) >= _FITS:
                # A sure mask hardly changes with the threshold.
                stability = (logits > 1).sum() / (logits > -1).sum()
                estimate = (
                    float(stability) if style.head else float(sample.weights @ sample.qualities)
                )
                quality = fit * estimate * float(stability) ** 0.25
                return fields.to_mask(logits, box, size), quality * (1 if style is self else 0.5)
        return None, 0.0


DEFAULT = Style()
Way = Literal["default", "reading", "head"]


@dataclass(frozen=True)
class Learned:
    """What one class's masks taught, with the mean IoU on masks that were held out."""

    way: Way
    masks: int
    default_iou: float
    iou: float


def learn(examples: Sequence[Example], images: Ints) -> tuple[Style, Learned]:
    """The style that best draws these masks when they are held out. `images` numbers their images.

    A more elaborate style must win by more than chance would give it.
    """
    best = DEFAULT
    way: Way = "default"
    usual = scores = _ious(DEFAULT, examples)
    if len(examples) >= _FEWEST_EXAMPLES:
        readings = (None, *range(len(examples[0].sample.logits)))
        styles = [DEFAULT, *(Style(*one) for one in product(readings, _MARGINS, (False, True)))]
        table, held_out = np.array([_ious(style, examples) for style in styles]), usual.copy()
        for fold in _folds(images, 5):
            held_out[fold] = table[table[:, ~fold].mean(axis=1).argmax(), fold]
        if _beats(held_out, scores):
            best, way, scores = styles[table.mean(axis=1).argmax()], "reading", held_out
    if len(examples) >= _FEWEST_FOR_A_HEAD and scores.mean() < _RIGHT_ENOUGH:
        held_out = scores.copy()
        for fold in _folds(images, 2):
            seen, unseen = (list(compress(examples, part)) for part in (~fold, fold))
            held_out[fold] = _ious(_with_head(best, seen), unseen)
            if held_out[fold].mean() < scores[fold].mean():
                break
        if _beats(held_out, scores):
            best, way, scores = _with_head(best, examples), "head", held_out
    figures = (round(float(one.mean()), 3) for one in (usual, scores))
    return best, Learned(way, len(examples), *figures)


def _ious(style: Style, examples: Sequence[Example]) -> Floats:
    pairs = ((style.logits(one.sample) > 0, one.truth) for one in examples)
    return np.array([(ours & true).sum() / max((ours | true).sum(), 1) for ours, true in pairs])


def _folds(images: Ints, count: int) -> list[Bools]:
    """Whole images are held out together, unless there is only one."""
    units = np.unique(images, return_inverse=True)[1]
    units = units if units.any() else np.arange(len(images))
    return [units % count == fold for fold in range(min(count, units.max() + 1))]


def _beats(scores: Floats, others: Floats) -> bool:
    gains = scores - others
    return bool(gains.mean() > max(_LEAST_GAIN, gains.std(ddof=1) / len(gains) ** 0.5))


def _with_head(style: Style, examples: Sequence[Example]) -> Style:
    """The style with a head fitted to the examples' pixels, in which each object counts alike."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.neural_network import MLPClassifier

    random, each = np.random.default_rng(0), _HEAD_PIXELS // len(examples)
    inputs, targets = [], []
    for one in examples:
        cells = random.integers(one.truth.size, size=each)
        inputs.append(_features(one.sample)[cells])
        targets.append(one.truth.ravel()[cells])
    model = MLPClassifier(
        _HEAD_WIDTH, alpha=0.01, batch_size=400, learning_rate_init=0.01, random_state=0
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        for _ in range(_HEAD_EPOCHS):
            model.partial_fit(np.vstack(inputs), np.hstack(targets), classes=[False, True])
    (inner, outer), (shift, bias) = model.coefs_, model.intercepts_
    return replace(style, head=[one.round(5).tolist() for one in (inner, shift, outer, bias)])


def _features(sample: Sample) -> Floats:
    """For each cell: the readings, their surroundings, its place, and its colour. -> (cells, F)."""
    from scipy.ndimage import gaussian_filter

    def blurred(plane: Floats, share: float) -> Floats:
        return np.asarray(gaussian_filter(plane, np.multiply(plane.shape, share), mode="nearest"))

    assert sample.colours is not None
    blend, colours = np.tanh(sample.reading(None) / 4), sample.colours
    x, y = np.meshgrid(*fields.centres(np.array([-1.0, -1, 1, 1]), blend.shape[::-1]))
    offsets = colours - colours.mean(axis=(1, 2), keepdims=True)
    relative = offsets / (offsets.std() + 0.02)
    grey, near = relative.mean(axis=0), blurred(relative.mean(axis=0), 0.04)
    planes = [
        *(*np.tanh(sample.logits / 4), blend, blurred(blend, 0.04), blurred(blend, 0.15)),
        *(x, y, abs(x), abs(y), x * x + y * y),
        *(
            *(4 * colours - 2),
            *relative,
            near,
            blurred(grey, 0.15),
            blurred(abs(grey - near), 0.04),
        ),
    ]
    return np.stack(planes, axis=-1, dtype=np.float32).reshape(blend.size, -1)
