"""Training crops, cut from a bounded shelf of decoded pages."""

from collections import deque
from collections.abc import Iterator
from itertools import islice

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from labelwright.core import pictures
from labelwright.core.arrays import Floats
from labelwright.core.dataset import BoxDataset
from labelwright.training.dataset import image_path
from labelwright.training.pages.student import as_grey
from labelwright.training.targets import Target, Targets, clipped, moved

CROP_WIDTH, CROP_HEIGHT = 224, 96
_PAGES_ON_THE_SHELF = 256
_CROPS_BETWEEN_SWAPS = 16
_ZOOM, _STRETCH = 0.25, 0.15  # The largest natural logarithm of each.
_AT_AN_OBJECT = 0.85


class Crops:
    """Endless crops of a dataset. Memory holds a few hundred pages, however many there are."""

    def __init__(self, dataset: BoxDataset, picture_size: int, random: np.random.Generator) -> None:
        self._dataset, self._size, self._random = dataset, picture_size, random
        self._targets = Targets(dataset)
        self.rows = np.flatnonzero((self._targets.known | self._targets.boxed).any(1))
        """The images of which anything is known."""
        self._waiting = self._pages()
        self._shelf = deque(islice(self._waiting, min(len(self.rows), _PAGES_ON_THE_SHELF)))
        self._cut = 0

    def cut(self) -> tuple[Tensor, Target]:
        """Grey bytes (1, CROP_HEIGHT, CROP_WIDTH), and their labels."""
        self._cut += 1
        if len(self.rows) > len(self._shelf) and self._cut % _CROPS_BETWEEN_SWAPS == 0:
            self._shelf.popleft()
            self._shelf.append(next(self._waiting))
        random = self._random
        page, target = self._shelf[random.integers(len(self._shelf))]
        zoom = np.exp(
            random.uniform(-_ZOOM, _ZOOM) + random.uniform(-_STRETCH, _STRETCH) * np.array([1, 0])
        )
        window = np.ceil((CROP_WIDTH, CROP_HEIGHT) / zoom)
        corner = self._aim(page, target) - window * random.uniform(0.15, 0.85, 2)
        corner = corner.clip(0, np.maximum(page.size - window, 0)).round()
        paper = Image.new("L", window.astype(int).tolist(), 255)
        paper.paste(page, (-corner).astype(int).tolist())
        crop = paper.resize((CROP_WIDTH, CROP_HEIGHT), Image.Resampling.BICUBIC)
        scale = (CROP_WIDTH, CROP_HEIGHT) / window
        target = moved(target, tuple(scale), tuple(-corner * scale))
        return torch.from_numpy(np.array(crop))[None], clipped(target, CROP_HEIGHT, CROP_WIDTH)

    def _aim(self, page: Image.Image, target: Target) -> Floats:
        """Usually at an object, as a page is mostly blank; at rare classes beyond their share."""
        if not len(target["boxes"]) or self._random.random() > _AT_AN_OBJECT:
            return self._random.random(2) * page.size
        labels = target["labels"].numpy()
        odds = np.bincount(labels)[labels] ** -0.5
        box = target["boxes"][self._random.choice(len(odds), p=odds / odds.sum())].numpy()
        return (box[:2] + box[2:]) / 2

    def _pages(self) -> Iterator[tuple[Image.Image, Target]]:
        while True:
            for row in self._random.permutation(self.rows).tolist():
                with image_path(self._dataset, row) as path:
                    image = pictures.load(path)
                page = as_grey(image, self._size)
                scale = (page.width / image.width, page.height / image.height)
                yield page, moved(self._targets.get(row, image.size), scale)
