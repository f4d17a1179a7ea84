"""The frozen part of a student: DINOv2 for what things are, and a ResNet for where they end."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.models import resnet18

from labelwright.core.errors import LabelwrightError, one_line
from labelwright.core.memory import too_large_to_load
from labelwright.training.dinov2 import PATCH, Dinov2
from labelwright.training.precision import fast_autocast
from labelwright.training.settings import DETAIL_BACKBONE, SEMANTIC_BACKBONE

CELL = 16
"""The pixels a side of one cell of the coarse features. Fine cells are half that."""

WEIGHTS_FILE = "model.safetensors"
_RESNET_STAGES = ("conv1", "bn1", "relu", "maxpool", "layer1", "layer2", "layer3")
_FINE_CHANNELS, _RESNET_COARSE_CHANNELS = 128, 256
_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_LONGEST_SIDE = 4  # In image sizes. It bounds the work on a strip one pixel high.


class Features(NamedTuple):
    """The backbone's feature maps, at strides of 8 and 16 pixels."""

    fine: Tensor
    """(images, 2 h, 2 w, channels)"""
    coarse: Tensor
    """(images, h, w, channels)"""


class Backbone(nn.Module):
    """The frozen feature extractor of a student for photos: a DINOv2 and a ResNet-18."""

    def __init__(self, width: int, depth: int, positions: int) -> None:
        """The layers of a DINOv2 of this shape and of a ResNet-18, waiting for their weights."""
        super().__init__()
        self.shape = {"width": width, "depth": depth, "positions": positions}
        with torch.device("meta"):
            self.semantic = Dinov2(width, depth, positions)
            resnet = resnet18()
        self.detail = nn.ModuleDict({name: getattr(resnet, name) for name in _RESNET_STAGES})
        self.channels = (_FINE_CHANNELS, len(self.semantic.taps) * width + _RESNET_COARSE_CHANNELS)
        self.eval()

    @classmethod
    def from_folders(cls, semantic: Path, detail: Path) -> "Backbone":
        """The backbone in the files of a DINOv2 (small, base or large) and a ResNet-18."""
        with reading_weights(semantic, f"a DINOv2 such as {SEMANTIC_BACKBONE}"):
            dinov2 = Dinov2.from_published(load_file(semantic / WEIGHTS_FILE))
        _, positions, width = dinov2.positions.shape
        backbone = cls(width, len(dinov2.blocks), positions)
        backbone.semantic = dinov2
        with reading_weights(detail, f"a ResNet-18 such as {DETAIL_BACKBONE}"):
            weights = load_file(detail / WEIGHTS_FILE)
            used = {name: weights[name] for name in backbone.detail.state_dict()}
            backbone.detail.load_state_dict(used, assign=True)
        return backbone.float().eval()

    @property
    def device(self) -> torch.device:
        """The device that its weights are on."""
        return self.semantic.positions.device

    @cached_property
    def fingerprint(self) -> str:
        """A hash of its weights."""
        digest = hashlib.sha256()
        for weight in self.state_dict().values():
            digest.update(weight.cpu().contiguous().numpy())
        return digest.hexdigest()

    def forward(self, pixels: Tensor) -> Features:
        """The features of an RGB image from 0 to 1, (1, 3, 16 h, 16 w)."""
        mean, deviation = (
            pixels.new_tensor(values).view(3, 1, 1) for values in (_MEAN, _DEVIATION)
        )
        pixels = (pixels - mean) / deviation
        # Shrunk so that one of DINOv2's patches covers one cell.
        size = [side // CELL * PATCH for side in pixels.shape[2:]]
        semantic = self.semantic(F.interpolate(pixels, size=size, mode="bilinear"))
        stages = []
        for stage in self.detail.values():
            pixels = stage(pixels)
            stages.append(pixels.permute(0, 2, 3, 1))
        return Features(stages[-2], torch.cat([semantic.to(pixels.dtype), stages[-1]], dim=3))

    def describe(self, image: Image.Image, picture_size: int) -> Features:
        """One image's features, in bfloat16 whether or not they pass through a cache."""
        with torch.no_grad(), fast_autocast(self.device):
            features = self(as_pixels(image, picture_size).to(self.device))
        return Features(*(level.to(torch.bfloat16).contiguous() for level in features))


def as_pixels(image: Image.Image, picture_size: int) -> Tensor:
    """What a student sees: whole cells, in about the area of a `picture_size` square."""
    scale = picture_size / (image.width * image.height) ** 0.5
    width, height = (
        CELL * max(1, round(min(side * scale, _LONGEST_SIDE * picture_size) / CELL))
        for side in image.size
    )
    resized = image.resize((width, height), Image.Resampling.BICUBIC, reducing_gap=3)
    return torch.from_numpy(np.array(resized))[None].permute(0, 3, 1, 2) / 255


@contextmanager
def reading_weights(folder: Path, expected: str) -> Iterator[None]:
    """A block in which a failure to load weights names the folder and what was `expected` there."""
    try:
        yield
    except (OSError, SafetensorError, LookupError, RuntimeError, TypeError, ValueError) as error:
        cause = f"no {error}" if isinstance(error, KeyError) else one_line(error).rstrip(".:")
        raise LabelwrightError(
            too_large_to_load(folder, error)
            or f"Cannot load {folder} ({cause}). It should hold {expected}, with a {WEIGHTS_FILE}."
        ) from error
