"""A trained detector of words, which it sees, and of fields, which it reads."""

from collections.abc import Sequence
from functools import cached_property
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
from labelwright.core.errors import LabelwrightError, listed
from labelwright.core.progress import Progress, silent
from labelwright.core.region_rules import OcrSettings
from labelwright.methods.pages.page import Page
from labelwright.ocr.paddle import Ocr
from labelwright.training.backbone import WEIGHTS_FILE, in_cells, reading_weights
from labelwright.training.base import BaseStudent, Found, by_class, in_fractions, suppress
from labelwright.training.pages.lines import Reader
from labelwright.training.pages.network import STRIDE, Network, boxes_from
from labelwright.training.pages.tagger import Tagger
from labelwright.training.settings import PageSettings, StudentConfig

_LUMA = (0.299, 0.587, 0.114)
_LEAST_SCORE = 0.1
_MOST_CANDIDATES = 12_000
_MOST_BOXES = 2_500
_SAME_WORD_IOU = 0.25
_NEAR_THE_PEAK = 0.85
# A small image is more likely a cutting of a page than a whole page in a few pixels.
_MOST_ENLARGEMENT = 1.5
_LONGEST_SIDE = 6  # In image sizes. It bounds the work on a long strip.


class PageStudent(BaseStudent):
    """A trained detector for pages: a network that sees words, and a tagger that reads fields."""

    settings: PageSettings

    def __init__(
        self,
        classes: Sequence[str],
        settings: PageSettings,
        network: Network | None,
        trained_on: str = "",
        tagger: Tagger | None = None,
    ) -> None:
        """The network has the classes that the tagger lacks, in order."""
        super().__init__(classes, trained_on)
        self.settings, self.network, self.tagger = settings, network, tagger
        self.fields = [classes[column] for column in tagger.columns.tolist()] if tagger else []
        """The classes that it finds in OCR's text."""
        self._seen = [column for column, name in enumerate(classes) if name not in self.fields]
        self.eval()

    @classmethod
    def load(cls, folder: Path, device: str = "cpu") -> "PageStudent":
        """Read a folder that `save` wrote."""
        config = StudentConfig.read(folder)
        with reading_weights(folder, "a student for pages as `train` writes it"):
            if not isinstance(config.settings, PageSettings):
                raise TypeError("it is a student for photos")
            weights = load_file(folder / WEIGHTS_FILE)
            read = weights["tagger.columns"].tolist() if "tagger.columns" in weights else []
            seen = len(config.classes) - len(read)
            network = Network(config.settings.channels, seen) if seen else None
            tagger = Tagger(read) if read else None
            student = cls(config.classes, config.settings, network, config.trained_on, tagger)
            student.load_state_dict(weights, assign=True)
        student = student._with_notes(folder)
        return student.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """The boxes and scores of every cell.

        Each cell has a row for each class, in which the other classes score 0.
        """
        cells = self._pixel_network()(_luma(pixels))
        boxes = boxes_from(cells.log_reach[0], cells.points[:, None]).flatten(0, 1)
        own = torch.eye(len(self.classes), device=pixels.device)
        scores = (cells.logits[0, ..., None].sigmoid() * own).flatten(0, 1)
        return in_fractions(boxes, pixels), scores

    def input_size(self, size: Tensor) -> Tensor:
        """The width and height at which it sees a page of this width and height."""
        return _scaled_size(size, self.settings.picture_size)

    def objects(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """Like `forward`, with one row for each likely word or field."""
        return by_class(_on_ridges(self._pixel_network(), _luma(pixels)), len(self.classes))

    def _pixel_network(self) -> Network:
        if self.tagger or not self.network:
            raise LabelwrightError(
                f"This student finds {listed(self.fields)} in OCR's text, so it is no function of "
                "pixels alone. Use `predict`, or train one that is with `train --onnx FILE`."
            )
        return self.network

    def candidates(
        self, image: Image.Image, page: Page | None = None, *, fields: bool = True
    ) -> tuple[Floats, Floats]:
        """The likeliest boxes and their scores, best first.

        `page` is the image's text, if that has been read. Without `fields`, no OCR runs.
        """
        if fields and self.tagger and page is None:
            page = self.read(image)
        boxes, scores = by_class(self._find(image, page if fields else None), len(self.classes))
        return boxes.numpy(), scores.numpy()

    def predict(
        self,
        dataset: BoxDataset,
        *,
        progress: Progress = silent,
        read: Reader | None = None,
        fields: bool = True,
    ) -> pl.DataFrame:
        """Scored boxes for every image, in the BOXES schema and in the dataset's own units."""

        def find(path: Path) -> Found:
            image = pictures.load(path)
            if not (fields and self.tagger):
                return self._find(image, None)
            return self._find(image, read(path) if read else self.read(image))

        return self._predict(dataset, find, progress)

    def read(self, image: Image.Image) -> Page:
        """A page's text, by OCR."""
        return self._ocr.page(image)

    @cached_property
    def _ocr(self) -> Ocr:
        return Ocr(OcrSettings(), Path(), torch.get_num_threads())

    def _find(self, image: Image.Image, page: Page | None) -> Found:
        parts = [(torch.zeros(0, 4), torch.zeros(0, dtype=torch.long), torch.zeros(0))]
        if self.network:
            boxes, labels, scores = self._see(self.network, image)
            parts.append((boxes, torch.tensor(self._seen)[labels], scores))
        if page and self.tagger and (found := self.tagger.find(page)):
            spans, columns, chances = zip(*found, strict=True)
            places = page.roomy_boxes(spans, OcrSettings().margin) / (image.size * 2)
            boxes = torch.from_numpy(places).float().clamp(0, 1)
            parts.append((boxes, torch.tensor(columns), torch.tensor(chances)))
        boxes, labels, scores = map(torch.cat, zip(*parts, strict=True))
        order = scores.argsort(descending=True, stable=True)
        return boxes[order], labels[order], scores[order]

    @torch.no_grad()
    def _see(self, network: Network, image: Image.Image) -> Found:
        page = as_grey(image, self.settings.picture_size)
        grey = torch.from_numpy(np.array(page))[None, None].to(network.output.weight.device)
        boxes, labels, scores = _on_ridges(network, grey / 255)
        return boxes.cpu(), labels.cpu(), scores.cpu()


def _luma(pixels: Tensor) -> Tensor:
    return (pixels * pixels.new_tensor(_LUMA).view(3, 1, 1)).sum(1, keepdim=True)


def _on_ridges(network: Network, grey: Tensor) -> Found:
    """What the cells on a ridge of the score find, since a page has too many to compare all."""
    cells = network(grey)
    scores = cells.logits[0].sigmoid()
    grid = scores.T.reshape(1, -1, grey.shape[2] // STRIDE, grey.shape[3] // STRIDE)
    on_ridge = scores >= _NEAR_THE_PEAK * F.max_pool2d(grid, 3, 1, 1)[0].flatten(1).T
    places, labels = torch.where(on_ridge & (scores >= _LEAST_SCORE))
    best = scores[places, labels].argsort(descending=True)[:_MOST_CANDIDATES]
    places, labels = places[best], labels[best]
    boxes = in_fractions(boxes_from(cells.log_reach[0][places, labels], cells.points[places]), grey)
    return suppress(boxes, labels, scores[places, labels], _SAME_WORD_IOU, _MOST_BOXES)


def as_grey(image: Image.Image, picture_size: int) -> Image.Image:
    """What the student sees: whole cells, in about the area of a `picture_size` square."""
    width, height = _scaled_size(torch.tensor(image.size), picture_size).tolist()
    return image.convert("L").resize((width, height), Image.Resampling.BICUBIC, reducing_gap=3)


def _scaled_size(size: Tensor, picture_size: int) -> Tensor:
    size = size.double()
    side, width, height = size.new_tensor([picture_size]), size[:1], size[1:]
    by_area, by_length = (
        side / (width * height).sqrt(),
        _LONGEST_SIDE * side / width.maximum(height),
    )
    return in_cells(size * by_area.minimum(by_length).clamp(max=_MOST_ENLARGEMENT))
