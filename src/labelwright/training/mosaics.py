"""Training batches: mosaics of augmented crops, cut around objects at the objects' own scale.

Crops spend the work on objects and not on empty space, whatever an image's size. Joining them
gives the coarse levels the surroundings that they will have in a whole image.
"""

import math
from collections.abc import Sequence
from itertools import pairwise, product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from labelwright.core.arrays import Floats, Ints
from labelwright.core.batch import FULL
from labelwright.core.boxes import box_sizes
from labelwright.methods.human_boxes import EVERY_CLASS, OBJECT, REFUSED, REGION
from labelwright.training.backbone import input_size, resized
from labelwright.training.examples import Example
from labelwright.training.settings import StudentSettings
from labelwright.training.targets import Target

_CROP = 128  # The side of an average crop.
_MOST_CROPS_AN_IMAGE = 8
_SIDES = np.array([2, 3, 4, 6]) * _CROP // 2
_NARROWEST = 48
_BACKGROUND_SHARE, _REFUSED_SHARE = 0.25, 0.1
_CLASS_BALANCE = 0.6  # At 1 every class is drawn equally often, and at 0 every object.
_LEAST_VISIBLE = 0.55  # Of an object's area. A smaller remnant is ignored.
_ZOOM_JITTER, _STRETCH_JITTER = 1.35, 1.15
# Upright crops prevail, so classes that differ only by direction can still be told apart.
_UPRIGHT_SHARE, _MIRRORED_SHARE = 0.4, 0.2
_PASTES, _FEATHER = 4, 4


class Batch(NamedTuple):
    """One step's mosaics and their labels."""

    pixels: Tensor
    """(mosaics, 3, side, side), RGB from 0 to 1."""
    targets: list[Target]
    refused: list[tuple[Tensor, Tensor]]
    """The boxes that people rejected on each mosaic, and their classes."""


class _Marks(NamedTuple):
    boxes: Floats
    classes: Ints
    kinds: Ints
    weights: Floats


class _Spot(NamedTuple):
    """A box to cut a crop around, in its image's pixels."""

    image: int
    box: Floats
    zoom: Floats
    """From the image's pixels to the crop's, across and down."""

    @property
    def size(self) -> Floats:
        return np.asarray(box_sizes(self.box) * self.zoom)


class ScaledImages:
    """Images at about the network's scale, on disk, so that a crop reads only its own pixels."""

    def __init__(self, folder: Path, settings: StudentSettings) -> None:
        self._folder, self._settings = folder, settings
        self._files: dict[object, Path] = {}

    def get(self, example: Example) -> Ints:
        """An example's pixels, (height, width, 3). The first call decodes its image."""
        if example.load not in self._files:
            image = example.load()
            size = np.multiply(input_size(example.size, self._settings), _ZOOM_JITTER)
            width, height = np.minimum(size.astype(int), image.size).tolist()
            file = self._folder / f"{len(self._files)}.npy"
            np.save(file, np.asarray(resized(image, (width, height))))
            self._files[example.load] = file
        return np.asarray(np.load(self._files[example.load], mmap_mode="r"))


class Mosaics:
    """An endless source of training batches. Only one is in memory."""

    def __init__(
        self,
        examples: Sequence[Example],
        images: ScaledImages,
        settings: StudentSettings,
        random: np.random.Generator,
    ) -> None:
        self._examples, self._images, self._random = examples, images, random
        self._strength = settings.augmentation
        sizes = np.array([one.size for one in examples])
        self._zooms = np.array([input_size(one.size, settings) for one in examples]) / sizes
        marks = _joined([_marks(one) for one in examples])
        self._boxes = marks.boxes
        self._owners = np.repeat(np.arange(len(examples)), [len(e.weights) for e in examples])
        emphasis = np.array([one.emphasis for one in examples])
        is_object = marks.kinds == OBJECT
        classes = marks.classes.clip(0)
        rarity = np.bincount(classes, is_object).clip(1)[classes] ** -_CLASS_BALANCE
        # Running totals, so that a draw is a binary search.
        self._objects = np.cumsum(is_object * rarity * emphasis[self._owners])
        self._refused = np.cumsum(marks.kinds == REFUSED)
        self._backgrounds = np.cumsum(emphasis * [FULL in one.marks.coverage for one in examples])
        lengths = (box_sizes(marks.boxes) * self._zooms[self._owners])[is_object].max(1)
        # Large enough for nearly every object, and for crops of the usual size if images have them.
        crop = min(np.median((sizes * self._zooms).min(1)), _CROP)
        least = max(np.quantile(lengths, 0.9) / 0.8, 1.6 * crop)
        self._side = int(_SIDES[_SIDES[:-1].searchsorted(least)])
        self._count = max(1, round(settings.batch_size * min(_CROP / self._side, 0.5) ** 2))

    def draw(self) -> Batch:
        """The next batch."""
        pixels, marks = zip(*(self._mosaic() for _ in range(self._count)), strict=True)
        classes = len(self._examples[0].marks.coverage)
        refused = [_of_kind(one, REFUSED) for one in marks]
        return Batch(
            torch.from_numpy(np.stack(pixels)).permute(0, 3, 1, 2),
            [_target(one, classes) for one in marks],
            [
                (torch.tensor(r.boxes, dtype=torch.float32), torch.tensor(r.classes))
                for r in refused
            ],
        )

    def _mosaic(self) -> tuple[Floats, _Marks]:
        side, random = self._side, self._random
        pixels = np.empty((side, side, 3), np.float32)
        spots = [self._spot() for _ in range(4)]
        spots.sort(key=lambda spot: -spot.size.max())
        # The first crop grows to hold the largest object, at the cost of the others.
        cuts = np.maximum(random.uniform(0.35, 0.65, 2) * side, 1.1 * spots[0].size).astype(int)
        across, down = ([0, cut, side] if cut <= side - _NARROWEST else [0, side] for cut in cuts)
        parts = []
        for spot, (rows, columns) in zip(
            spots, product(pairwise(down), pairwise(across)), strict=False
        ):
            size = np.array([columns[1] - columns[0], rows[1] - rows[0]])
            pixels[slice(*rows), slice(*columns)], marks = self._crop(spot, size)
            parts.append(_shifted(marks, (columns[0], rows[0])))
        marks = _joined(parts)
        for _ in range(_PASTES):
            marks = self._paste(pixels, marks)
        return pixels, marks

    def _paste(self, pixels: Floats, marks: _Marks) -> _Marks:
        """Blend a patch into a free place. Some hold no object, so a seam is no sign of one."""
        random, spot = self._random, self._object()
        size = (spot.size + spot.size.min() * random.uniform(0.3, 0.8) + 4 * _FEATHER).astype(int)
        if size.max() > self._side / 2:
            return marks
        starts = random.integers(self._side - size + 1, size=(8, 2))
        taken = marks.boxes
        apart = (starts[:, None] >= taken[:, 2:]) | (starts[:, None] + size <= taken[:, :2])
        if not len(free := starts[apart.any(2).all(1)]):
            return marks
        if random.random() < _BACKGROUND_SHARE:
            spot = self._background()
        patch, own = self._crop(spot, size, centred=True)
        (left, top), (width, height) = free[0], size
        across, down = (np.minimum(np.arange(n) + 1, np.arange(n, 0, -1)) / _FEATHER for n in size)
        under = pixels[top : top + height, left : left + width]
        under += (patch - under) * np.minimum(down[:, None], across).clip(max=1)[..., None]
        return _joined([marks, _shifted(own, (left, top))])

    def _spot(self) -> _Spot:
        chance = self._random.random()
        if chance < _BACKGROUND_SHARE:
            return self._background()
        if chance < _BACKGROUND_SHARE + _REFUSED_SHARE and self._refused[-1]:
            return self._around(self._choose(self._refused))
        return self._object()

    def _object(self) -> _Spot:
        return self._around(self._choose(self._objects))

    def _around(self, row: int) -> _Spot:
        image = self._owners[row]
        return _Spot(image, self._boxes[row], self._zoom(image))

    def _background(self) -> _Spot:
        image = self._choose(self._backgrounds)
        point = self._random.random(2) * self._examples[image].size
        return _Spot(image, np.tile(point, 2), self._zoom(image))

    def _choose(self, totals: Floats | Ints) -> int:
        return int(totals.searchsorted(self._random.random() * totals[-1], side="right"))

    def _zoom(self, image: int) -> Floats:
        both, stretch = self._random.uniform(-1, 1, 2) * self._strength
        stretches = _STRETCH_JITTER ** (np.array([stretch, -stretch]) / 2)
        return np.asarray(self._zooms[image] * _ZOOM_JITTER**both * stretches)

    def _crop(self, spot: _Spot, size: Ints, *, centred: bool = False) -> tuple[Floats, _Marks]:
        """Augmented pixels of this (width, height) around a spot, and their labels."""
        random, example, chance = self._random, self._examples[spot.image], self._random.random()
        turned, flipped = False, np.array([chance >= _UPRIGHT_SHARE, False])
        if chance >= _UPRIGHT_SHARE + _MIRRORED_SHARE:
            # A turn must not cut a long object that would have fitted.
            turned = random.random() < 0.6 and all(spot.size <= size[::-1])
            flipped = np.array([random.random() < 0.5, not turned or random.random() < 0.5])
        size = size[::-1] if turned else size

        whole = np.maximum(example.size * spot.zoom, 1).astype(int)
        zoom = whole / example.size
        start = spot.box[:2] * zoom - (size - spot.size) * (0.5 if centred else random.random(2))
        start = start.clip(np.minimum(whole - size, 0), np.maximum(whole - size, 0)).astype(int)
        pixels = self._recoloured(self._window(example, whole, start, size))
        marks = _marks(example)
        boxes = marks.boxes * np.tile(zoom, 2) - np.tile(start, 2)
        marks = _clipped(marks._replace(boxes=boxes), size)
        marks = _joined([marks, _unknown(example, size)])
        for axis in np.flatnonzero(flipped).tolist():
            pixels = np.flip(pixels, 1 - axis)
            marks.boxes[:, [axis, axis + 2]] = size[axis] - marks.boxes[:, [axis + 2, axis]]
        if turned:
            return pixels.swapaxes(0, 1), marks._replace(boxes=marks.boxes[:, [1, 0, 3, 2]])
        return pixels, marks

    def _window(self, example: Example, whole: Ints, start: Ints, size: Ints) -> Ints:
        """Part of the image as it would be at the size `whole`. Beyond it is its mean colour."""
        stored = self._images.get(example)
        inside = np.stack([start.clip(0), np.minimum(start + size, whole)])
        source = inside * np.array(stored.shape[1::-1]) / whole
        (left, top), (right, bottom) = map(math.floor, source[0]), map(math.ceil, source[1])
        part = Image.fromarray(stored[top:bottom, left:right]).resize(
            tuple(inside[1] - inside[0]),
            Image.Resampling.BICUBIC,
            tuple((source - (left, top)).ravel()),
        )
        if part.size == tuple(size):
            return np.asarray(part)
        window = part.resize((1, 1), Image.Resampling.BOX).resize(tuple(size))
        window.paste(part, tuple(inside[0] - start))
        return np.asarray(window)

    def _recoloured(self, window: Ints) -> Floats:
        """Hue changes little, as it may be all that tells two classes apart."""
        light, contrast, colour, *tint = self._random.uniform(-1, 1, 6) * self._strength
        saturation = 1.3**colour
        mixing = saturation * np.eye(3) + (1 - saturation) / 3
        gains = 1.25**light * 1.06 ** np.array(tint) / 255
        shift = window[::4, ::4].mean() * (1 - 1.4**contrast) * gains
        matrix = (mixing * gains * 1.4**contrast).astype(np.float32)
        return np.asarray(
            (window.astype(np.float32) @ matrix + shift.astype(np.float32)).clip(0, 1)
        )


def count_crops(examples: Sequence[Example], settings: StudentSettings) -> float:
    """How many crops would cover the images. A large one counts for no more than a few."""
    areas = np.array([math.prod(input_size(one.size, settings)) for one in examples])
    return float((areas / _CROP**2).clip(1, _MOST_CROPS_AN_IMAGE).sum())


def _marks(example: Example) -> _Marks:
    return _Marks(example.marks.boxes, example.marks.classes, example.marks.kinds, example.weights)


def _joined(parts: Sequence[_Marks]) -> _Marks:
    return _Marks(*map(np.concatenate, zip(*parts, strict=True)))


def _of_kind(marks: _Marks, kind: int) -> _Marks:
    return _Marks(*(column[marks.kinds == kind] for column in marks))


def _shifted(marks: _Marks, shift: tuple[int, int]) -> _Marks:
    return marks._replace(boxes=marks.boxes + shift * 2)


def _clipped(marks: _Marks, size: Ints) -> _Marks:
    """The marks that show in a crop whose top left is the origin."""
    boxes = marks.boxes.clip(0, np.tile(size, 2))
    shows = ((marks.boxes[:, 2:] > 0) & (marks.boxes[:, :2] < size)).all(1)
    is_cut = box_sizes(boxes).prod(1) <= _LEAST_VISIBLE * box_sizes(marks.boxes).prod(1)
    kept = shows & ~(is_cut & (marks.kinds == REFUSED))
    marks = marks._replace(boxes=boxes, kinds=np.where(is_cut, REGION, marks.kinds))
    return _Marks(*(column[kept] for column in marks))


def _unknown(example: Example, size: Ints) -> _Marks:
    """A region over the whole crop for each class that its image is not fully labelled for."""
    classes = np.flatnonzero(example.marks.coverage != FULL)
    count = len(classes)
    boxes = np.tile([0.0, 0.0, *size], (count, 1))
    return _Marks(boxes, classes, np.full(count, REGION), np.ones(count))


def _target(marks: _Marks, classes: int) -> Target:
    objects, regions = _of_kind(marks, OBJECT), _of_kind(marks, REGION)
    hidden = regions.classes[:, None]
    return Target(
        boxes=torch.tensor(objects.boxes, dtype=torch.float32),
        labels=torch.tensor(objects.classes, dtype=torch.int64),
        weights=torch.tensor(objects.weights, dtype=torch.float32),
        known=torch.ones(classes, dtype=torch.bool),
        ignore_boxes=torch.tensor(regions.boxes, dtype=torch.float32),
        ignore_classes=torch.tensor((hidden == np.arange(classes)) | (hidden == EVERY_CLASS)),
    )
