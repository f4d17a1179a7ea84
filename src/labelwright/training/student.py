"""A trained detector for photos."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl
import torch
from PIL import Image
from safetensors.torch import load, load_file, save
from torch import Tensor
from torchvision.ops import batched_nms, box_iou, nms

from labelwright.core import pictures
from labelwright.core.arrays import Floats
from labelwright.core.boxes import corners
from labelwright.core.dataset import BoxDataset
from labelwright.core.progress import Progress, silent
from labelwright.methods.masks.fields import to_mask
from labelwright.training.backbone import (
    WEIGHTS_FILE,
    Backbone,
    as_pixels,
    input_size,
    reading_weights,
    resized,
    scaled_size,
)
from labelwright.training.base import (
    VOTER_IOU,
    BaseStudent,
    Found,
    by_class,
    in_fractions,
    suppress,
)
from labelwright.training.dataset import image_path
from labelwright.training.head import Head, class_scores
from labelwright.training.mask_head import MaskHead, crop_features, crops_of
from labelwright.training.precision import fast_autocast
from labelwright.training.settings import (
    CONFIG_FILE,
    TRAINED_IDS_FILE,
    StudentConfig,
    StudentSettings,
)

_LEAST_SCORE, _LEAST_MASKED = 0.02, 0.15
_MOST_CELLS, _MOST_BOXES = 6000, 600  # In a tile.
_MOST_CELLS_OF_LAYOUT_1 = 1000
_SAME_OBJECT_IOU = 0.45
_SAME_OBJECT_OF_ANY_CLASS_IOU = 0.6


class Student(BaseStudent):
    """A trained detector for photos: a fine-tuned backbone and a small head."""

    settings: StudentSettings
    layout: Literal[1, 2] = 2
    tile, margin = 1024, 128

    def __init__(
        self,
        classes: Sequence[str],
        settings: StudentSettings,
        backbone: Backbone,
        trained_on: str = "",
    ) -> None:
        """Its head waits for `Head.initialise` or for saved weights."""
        super().__init__(classes, trained_on)
        self.settings = settings
        self.backbone = backbone
        self.head = Head(backbone.channels, settings.channels, len(classes) + (self.layout > 1))
        self.mask_head: MaskHead | None = None
        self.eval()

    def add_mask_head(self, head: MaskHead | None) -> None:
        """Give it a mask head over its own backbone, or none."""
        self.mask_head, self.has_masks = head, head is not None

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """The boxes (A, 4) and scores (A, K) of every cell."""
        logits, boxes, _ = self.head(self.backbone(pixels))
        return in_fractions(boxes[0], pixels), self._scores(logits[0])

    def candidates(self, image: Image.Image) -> tuple[Floats, Floats]:
        """One box for each likely object in an RGB image, and its scores, best first."""
        image = self._scaled(image)
        boxes, scores = self.distinct(*map(torch.cat, zip(*self._by_tile(image), strict=True)))
        return (boxes / torch.tensor(image.size * 2)).numpy(), scores.numpy()

    def masks(self, image: Image.Image, boxes: Floats, scores: Floats) -> list[str | None]:
        """The mask of each of an image's `candidates` as run lengths; None for a faint one."""
        pixels = as_pixels(self._scaled(image))
        given = (
            torch.as_tensor(one, device=self.backbone.device) for one in (pixels, boxes, scores)
        )
        with torch.no_grad():
            logits = self.mask_logits(*given).cpu().numpy()
        pairs = zip(logits, boxes * (image.size * 2), strict=True)
        return [to_mask(own, box, image.size) if own.max() > 0 else None for own, box in pairs]

    def mask_logits(self, pixels: Tensor, boxes: Tensor, scores: Tensor) -> Tensor:
        """For boxes in fractions of an image, the logits of their masks on a grid over each.

        -> (N, GRID, GRID). They are all negative for a box too faint to be worth the time.
        """
        assert self.mask_head is not None
        is_chosen = (scores.amax(1) >= min(_LEAST_MASKED, self.threshold)).long()
        rows = is_chosen.nonzero()[:, 0]
        # The first row is a blank for the faint boxes, and spares the layers an empty batch.
        chosen = torch.cat([boxes.new_zeros(1, 4), boxes[rows]])
        labels = torch.cat([scores.new_zeros(1, len(self.classes)), scores[rows]]).argmax(1)
        height, width = pixels.shape[2:]
        x1, y1, x2, y2 = chosen.unbind(1)
        crops = crops_of(pixels, torch.stack([x1 * width, y1 * height, x2 * width, y2 * height], 1))
        logits = self.mask_head(crop_features(self.backbone, crops), labels)
        return torch.cat([0 * logits[:1] - 1, logits[1:]])[is_chosen.cumsum(0) * is_chosen]

    def input_size(self, size: Tensor) -> Tensor:
        """The width and height at which it sees an image of this width and height."""
        return scaled_size(size, self.settings)

    def objects(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """Like `forward`, with one row for each likely object."""
        return self._objects(*self(pixels))

    def distinct(self, boxes: Tensor, scores: Tensor) -> tuple[Tensor, Tensor]:
        """The objects of all tiles, each of them once."""
        kept = _distinct(boxes, scores)
        return boxes[kept], scores[kept]

    def predict(self, dataset: BoxDataset, *, progress: Progress = silent) -> pl.DataFrame:
        """Scored boxes for every image, in the BOXES schema and in the dataset's own units.

        With a mask head, those that are not faint have a `mask`.
        """

        def find(path: Path) -> Found:
            return _of_each_class(*map(torch.from_numpy, self.candidates(pictures.load(path))))

        found = self._predict(dataset, find, progress)
        if not self.has_masks:
            return found
        masks: list[str | None] = []
        for (row,), own in found.group_by("image", maintain_order=True):
            with image_path(dataset, row) as path:
                image = pictures.load(path)
            scale = 1 if dataset.images["normalised"][row] else np.array(image.size * 2, np.float32)
            is_class = own["class"].to_numpy()[:, None] == np.array(self.classes)
            masks += self.masks(
                image, corners(own) / scale, is_class * own["score"].to_numpy()[:, None]
            )
        return found.with_columns(mask=pl.Series(masks, dtype=pl.String))

    @classmethod
    def load(cls, folder: Path, device: str = "cpu") -> "Student":
        """Read a folder that `save` wrote."""
        config = StudentConfig.read(folder)
        with reading_weights(folder, "a student as `Student.save` writes it"):
            student = cls._from_weights(config, load_file(folder / WEIGHTS_FILE), device)
        return student._with_notes(folder)

    def to_bytes(self) -> bytes:
        """The student as one safetensors file, in which its config and ids are tensors too."""
        texts = {
            CONFIG_FILE: self.config.model_dump_json(),
            TRAINED_IDS_FILE: " ".join(self.trained_ids),
        }
        tensors = {
            name: torch.tensor(list(t.encode()), dtype=torch.uint8) for name, t in texts.items()
        }
        return save(tensors | {name: one.contiguous() for name, one in self.state_dict().items()})

    @classmethod
    def from_bytes(cls, content: bytes, device: str = "cpu") -> "Student":
        """The student that `to_bytes` gave this for."""
        weights = load(content)
        config, ids = (
            weights.pop(name).numpy().tobytes() for name in (CONFIG_FILE, TRAINED_IDS_FILE)
        )
        student = cls._from_weights(StudentConfig.model_validate_json(config), weights, device)
        student.trained_ids = ids.decode().split()
        return student

    @staticmethod
    def _from_weights(
        config: StudentConfig, weights: Mapping[str, Tensor], device: str
    ) -> "Student":
        if not isinstance(config.settings, StudentSettings):
            raise TypeError("it is a student for pages, which `load_student` reads")
        kind = Student if config.layout == Student.layout else _Layout1Student
        student = kind(
            config.classes, config.settings, Backbone(**config.backbone), config.trained_on
        )
        if config.masks:
            with torch.device("meta"):
                student.add_mask_head(MaskHead(student.backbone, len(config.classes)).eval())
        student.load_state_dict(weights, assign=True)
        return student.on(device)

    def on(self, device: str | torch.device) -> "Student":
        """Move it to a device, in the memory layout in which convolutions are fastest."""
        self.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        return self

    def _backbone_shape(self) -> dict[str, int]:
        return self.backbone.shape

    def _scores(self, logits: Tensor) -> Tensor:
        return class_scores(logits)

    def _scaled(self, image: Image.Image) -> Image.Image:
        """As its ONNX file scales it: without the shortcut that `resized` takes on large images."""
        return image.resize(input_size(image.size, self.settings), Image.Resampling.BICUBIC)

    def _by_tile(self, image: Image.Image) -> Iterator[tuple[Tensor, Tensor]]:
        """The objects whose centres lie in each tile, in the image's pixels."""
        margin = self.margin
        for (left, right), (top, bottom) in product(*map(self._tiles, image.size)):
            start = (max(left - margin, 0), max(top - margin, 0))
            end = (min(right + margin, image.width), min(bottom + margin, image.height))
            boxes, scores = self._objects(*self._cells(image.crop((*start, *end))))
            boxes = boxes + torch.tensor(start * 2)
            own = self.in_core(boxes, torch.tensor([left, top]), torch.tensor([right, bottom]))
            yield boxes[own], scores[own]

    def _tiles(self, length: int) -> list[tuple[int, int]]:
        if length <= self.tile + 2 * self.margin:
            return [(0, length)]
        return [(start, min(start + self.tile, length)) for start in range(0, length, self.tile)]

    def _cells(self, tile: Image.Image) -> tuple[Tensor, Tensor]:
        device = self.backbone.device
        with torch.no_grad(), fast_autocast(device):
            boxes, scores = self(as_pixels(tile).to(device))
        return boxes.cpu() * torch.tensor(tile.size * 2), scores.cpu()

    def _objects(self, boxes: Tensor, scores: Tensor) -> tuple[Tensor, Tensor]:
        """Each object's box and class shares are the mean of the cells that agree on it."""
        cells = _likeliest(boxes, scores, _MOST_CELLS)
        boxes, scores = boxes[cells], scores[cells]
        kept, totals = _distinct(boxes, scores)[:_MOST_BOXES], scores.sum(1)
        votes = (box_iou(boxes[kept], boxes) >= VOTER_IOU).float() * totals**2
        votes = votes / votes.sum(1, keepdim=True)
        return votes @ boxes, votes @ (scores / totals[:, None]) * totals[kept][:, None]


class _Layout1Student(Student):
    """A stored student whose head has one sigmoid for each class, and no objectness."""

    layout = 1
    tile, margin = BaseStudent.tile, BaseStudent.margin
    distinct = BaseStudent.distinct

    def _scores(self, logits: Tensor) -> Tensor:
        return logits.sigmoid()

    def candidates(self, image: Image.Image) -> tuple[Floats, Floats]:
        """The likeliest cells' boxes and scores. Its DINOv2 must see the image whole."""
        image = resized(image, input_size(image.size, self.settings))
        boxes, scores = self._cells(image)
        cells = _likeliest(boxes, scores, _MOST_CELLS_OF_LAYOUT_1)
        return (boxes[cells] / torch.tensor(image.size * 2)).numpy(), scores[cells].numpy()

    def _objects(self, boxes: Tensor, scores: Tensor) -> tuple[Tensor, Tensor]:
        cells = _likeliest(boxes, scores, _MOST_CELLS_OF_LAYOUT_1)
        return by_class(_of_each_class(boxes[cells], scores[cells]), len(self.classes))


def _of_each_class(boxes: Tensor, scores: Tensor) -> Found:
    """One row for each object and each class that it may be of."""
    rows, labels = torch.where(scores >= _LEAST_SCORE)
    return suppress(boxes[rows], labels, scores[rows, labels], _SAME_OBJECT_IOU, sys.maxsize)


def _likeliest(boxes: Tensor, scores: Tensor, most: int) -> Tensor:
    best, has_area = scores.amax(1), (boxes[:, 2] > boxes[:, 0]) & (boxes[:, 3] > boxes[:, 1])
    cells = ((best >= _LEAST_SCORE) & has_area).nonzero()[:, 0]
    return cells[best[cells].argsort(descending=True)[:most]]


def _distinct(boxes: Tensor, scores: Tensor) -> Tensor:
    """The rows that non-maximum suppression keeps, best first."""
    totals = scores.sum(1)
    kept = batched_nms(boxes, totals, scores.argmax(1), _SAME_OBJECT_IOU)
    return kept[nms(boxes[kept], totals[kept], _SAME_OBJECT_OF_ANY_CLASS_IOU)]
