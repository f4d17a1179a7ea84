"""A trained detector of words and fields."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl
import torch
from PIL import Image
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional as F

from labelwright.core import pictures
from labelwright.core.arrays import Floats
from labelwright.core.dataset import BoxDataset
from labelwright.core.progress import Progress, silent
from labelwright.training.backbone import CELL, WEIGHTS_FILE, reading_weights
from labelwright.training.base import BaseStudent, Found, suppress
from labelwright.training.pages.network import STRIDE, Network, boxes_from
from labelwright.training.settings import PageSettings, StudentConfig

_LUMA = (0.299, 0.587, 0.114)
_LEAST_SCORE = 0.1
_MOST_CANDIDATES = 12_000
_MOST_BOXES = 2_500
_SAME_WORD_IOU = 0.25
_NEAR_THE_PEAK = 0.85
# A small picture is more likely a cutting of a page than a whole page in a few pixels.
_MOST_ENLARGEMENT = 1.5
_LONGEST_SIDE = 6  # In picture sizes. It bounds the work on a long strip.


class PageStudent(BaseStudent):
    settings: PageSettings

    def __init__(
        self, classes: Sequence[str], settings: PageSettings, network: Network, trained_on: str = ""
    ) -> None:
        super().__init__(classes, trained_on)
        self.settings, self.network = settings, network
        self.eval()

    @classmethod
    def load(cls, folder: Path, device: str = "cpu") -> "PageStudent":
        config = StudentConfig.read(folder)
        with reading_weights(folder, "a student for pages as `train` writes it"):
            if not isinstance(config.settings, PageSettings):
                raise TypeError("it is a student for photos")
            network = Network(config.settings.channels, len(config.classes))
            student = cls(config.classes, config.settings, network, config.trained_on)
            student.load_state_dict(load_file(folder / WEIGHTS_FILE), assign=True)
        return student.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """Each cell has a row for each class, in which the other classes score 0."""
        cells = self.network((pixels * pixels.new_tensor(_LUMA).view(3, 1, 1)).sum(1, keepdim=True))
        boxes = boxes_from(cells.log_reach[0], cells.points[:, None]).flatten(0, 1)
        across, down = boxes[:, 0::2] / pixels.shape[3], boxes[:, 1::2] / pixels.shape[2]
        own = torch.eye(len(self.classes), device=pixels.device)
        scores = (cells.logits[0, ..., None].sigmoid() * own).flatten(0, 1)
        return torch.stack([across, down], 2).flatten(1).clamp(0, 1), scores

    def candidates(self, picture: Image.Image) -> tuple[Floats, Floats]:
        boxes, labels, scores = self._find(picture)
        return boxes.numpy(), (F.one_hot(labels, len(self.classes)) * scores[:, None]).numpy()

    def predict(self, dataset: BoxDataset, *, progress: Progress = silent) -> pl.DataFrame:
        """Scored boxes for every picture, in the BOXES schema and in the dataset's own units."""
        return self._predict(dataset, lambda path: self._find(pictures.load(path)), progress)

    @torch.no_grad()
    def _find(self, picture: Image.Image) -> Found:
        page = as_grey(picture, self.settings.picture_size)
        grey = torch.from_numpy(np.array(page))[None, None].to(self.network.output.weight.device)
        cells = self.network(grey / 255)
        scores = cells.logits[0].sigmoid()
        # Only cells on a ridge of the score, since a page has too many to compare them all.
        grid = scores.T.reshape(-1, page.height // STRIDE, page.width // STRIDE)
        on_ridge = scores >= _NEAR_THE_PEAK * F.max_pool2d(grid, 3, 1, 1).flatten(1).T
        places, labels = torch.where(on_ridge & (scores >= _LEAST_SCORE))
        best = scores[places, labels].argsort(descending=True)[:_MOST_CANDIDATES]
        places, labels = places[best], labels[best]
        boxes = boxes_from(cells.log_reach[0, places, labels], cells.points[places])
        boxes = (boxes / boxes.new_tensor(page.size * 2)).clamp(0, 1)
        found = suppress(boxes, labels, scores[places, labels], _SAME_WORD_IOU, _MOST_BOXES)
        return found[0].cpu(), found[1].cpu(), found[2].cpu()


def as_grey(picture: Image.Image, picture_size: int) -> Image.Image:
    """What the student sees: whole cells, in about the area of a `picture_size` square."""
    scale = min(
        picture_size / (picture.width * picture.height) ** 0.5,
        _LONGEST_SIDE * picture_size / max(picture.size),
        _MOST_ENLARGEMENT,
    )
    width, height = (CELL * max(1, round(side * scale / CELL)) for side in picture.size)
    return picture.convert("L").resize((width, height), Image.Resampling.BICUBIC, reducing_gap=3)
