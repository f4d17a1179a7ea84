"""A trained detector for photos."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl
import torch
from PIL import Image
from safetensors.torch import load_file
from torch import Tensor

from labelwright.core import pictures
from labelwright.core.arrays import Floats
from labelwright.core.dataset import BoxDataset
from labelwright.core.progress import Progress, silent
from labelwright.training.backbone import CELL, WEIGHTS_FILE, Backbone, Features, reading_weights
from labelwright.training.base import BaseStudent, Found, suppress
from labelwright.training.features import FeatureCache
from labelwright.training.head import Head
from labelwright.training.settings import StudentConfig, StudentSettings

_LEAST_SCORE = 0.02
_MOST_CANDIDATES = 1000
_MOST_BOXES = 300
_SAME_OBJECT_IOU = 0.45


class Student(BaseStudent):
    """A trained detector for photos: a frozen backbone and a small head."""

    settings: StudentSettings

    def __init__(
        self,
        classes: Sequence[str],
        settings: StudentSettings,
        backbone: Backbone,
        head: Head,
        trained_on: str = "",
    ) -> None:
        super().__init__(classes, trained_on)
        self.settings = settings
        self.backbone = backbone
        self.head = head
        self.eval()

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """The boxes (A, 4) and scores (A, K) of every cell."""
        return self._score_cells(self.backbone(pixels))

    def candidates(self, image: Image.Image) -> tuple[Floats, Floats]:
        """The likeliest boxes and their scores in an RGB image, best first."""
        return self.candidates_in(self.backbone.describe(image, self.settings.picture_size))

    def candidates_in(self, features: Features) -> tuple[Floats, Floats]:
        """The candidate boxes of an image whose features are already computed."""
        boxes, scores = self._likeliest(features)
        return boxes.numpy(), scores.numpy()

    def predict(
        self,
        dataset: BoxDataset,
        *,
        features: FeatureCache | None = None,
        progress: Progress = silent,
    ) -> pl.DataFrame:
        """Scored boxes for every image, in the BOXES schema and in the dataset's own units."""
        if features and features.backbone.fingerprint != self.backbone.fingerprint:
            raise ValueError("The feature cache belongs to another backbone than this student's.")
        size = self.settings.picture_size

        def find(path: Path) -> Found:
            described = (
                features.read(features.ensure(path, size))
                if features
                else self.backbone.describe(pictures.load(path), size)
            )
            boxes, scores = self._likeliest(described)
            cells, labels = torch.where(scores >= _LEAST_SCORE)
            return suppress(
                boxes[cells], labels, scores[cells, labels], _SAME_OBJECT_IOU, _MOST_BOXES
            )

        return self._predict(dataset, find, progress)

    @classmethod
    def load(cls, folder: Path, device: str = "cpu") -> "Student":
        """Read a folder that `save` wrote."""
        config = StudentConfig.read(folder)
        with reading_weights(folder, "a student as `Student.save` writes it"):
            if not isinstance(config.settings, StudentSettings):
                raise TypeError("it is a student for pages, which `load_student` reads")
            backbone = Backbone(**config.backbone)
            head = Head(backbone.channels, config.settings.channels, len(config.classes))
            student = cls(config.classes, config.settings, backbone, head, config.trained_on)
            student.load_state_dict(load_file(folder / WEIGHTS_FILE), assign=True)
        return student.to(device)

    def _backbone_shape(self) -> dict[str, int]:
        return self.backbone.shape

    def _score_cells(self, features: Features) -> tuple[Tensor, Tensor]:
        logits, boxes, _ = self.head(features)
        rows, columns = features.coarse.shape[1:3]
        across, down = boxes[0, :, 0::2] / (CELL * columns), boxes[0, :, 1::2] / (CELL * rows)
        return torch.stack([across, down], 2).flatten(1).clamp(0, 1), logits[0].sigmoid()

    @torch.no_grad()
    def _likeliest(self, features: Features) -> tuple[Tensor, Tensor]:
        floats = Features(*(level.to(self.backbone.device, torch.float32) for level in features))
        boxes, scores = self._score_cells(floats)
        best, cells = scores.amax(1).topk(min(_MOST_CANDIDATES, len(scores)))
        cells = cells[(best >= _LEAST_SCORE) & (boxes[cells, 2:] > boxes[cells, :2]).all(1)]
        return boxes[cells].cpu(), scores[cells].cpu()
