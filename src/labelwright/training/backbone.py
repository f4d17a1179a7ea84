"""A student's pretrained part: the first three stages of a ResNet, and optionally a DINOv2."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.models import get_model

from labelwright.core.errors import LabelwrightError, one_line
from labelwright.core.memory import too_large_to_load
from labelwright.training.dinov2 import PATCH, Dinov2
from labelwright.training.settings import DETAIL_BACKBONE, SEMANTIC_BACKBONE, StudentSettings

CELL = 16
"""The pixels a side of one cell of the coarse features. Fine cells are half that."""

WEIGHTS_FILE = "model.safetensors"
_RESNET_STAGES = ("conv1", "bn1", "relu", "maxpool", "layer1", "layer2", "layer3")
# Edges and textures suit any domain, and these stages are the slowest to train.
_FROZEN_STAGES = _RESNET_STAGES[:5]
# By whether the blocks are bottlenecks, and how many the third stage has.
_RESNETS = {(False, 2): 18, (False, 6): 34, (True, 6): 50, (True, 23): 101}
_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_LONGEST_SIDE = 4  # In image sizes. It bounds the work on a strip one pixel high.
_LARGEST_PICTURE_SIZE = 8192


class Features(NamedTuple):
    """The backbone's feature maps, at strides of 8 and 16 pixels."""

    fine: Tensor
    """(images, 2 h, 2 w, channels)"""
    coarse: Tensor
    """(images, h, w, channels)"""


class Backbone(nn.Module):
    """The feature extractor of a student for photos.

    The ResNet's second and third stages are fine-tuned. A DINOv2, if there is one, stays frozen.
    """

    def __init__(
        self, width: int = 0, depth: int = 0, positions: int = 0, resnet: int = 18
    ) -> None:
        """The layers of a ResNet and of a DINOv2 of this shape, waiting for their weights."""
        super().__init__()
        self.shape = {"width": width, "depth": depth, "positions": positions, "resnet": resnet}
        with torch.device("meta"):
            self.semantic = Dinov2(width, depth, positions) if width else None
            whole = get_model(f"resnet{resnet}")
        self.detail = nn.ModuleDict({name: getattr(whole, name) for name in _RESNET_STAGES})
        coarse = whole.fc.in_features // 2
        self.channels = (
            coarse // 2,
            coarse + (len(self.semantic.taps) * width if self.semantic else 0),
        )
        self.eval()

    @classmethod
    def from_folders(cls, *folders: Path) -> "Backbone":
        """The backbone in the files of a ResNet, with any DINOv2 among the folders beside it."""
        resnets, dinov2, shape = [], None, (0, 0, 0)
        expected = f"a ResNet such as {DETAIL_BACKBONE}, or a DINOv2 such as {SEMANTIC_BACKBONE}"
        for folder in folders:
            with reading_weights(folder, expected):
                with safe_open(folder / WEIGHTS_FILE, "pt") as file:
                    is_resnet = "conv1.weight" in set(file.keys())
                if is_resnet:
                    resnets.append(folder)
                else:
                    dinov2 = Dinov2.from_published(load_file(folder / WEIGHTS_FILE))
                    _, positions, width = dinov2.positions.shape
                    shape = (width, len(dinov2.blocks), positions)
        with reading_weights([*resnets, *folders][0], f"a ResNet such as {DETAIL_BACKBONE}"):
            weights = load_file(resnets[0] / WEIGHTS_FILE)
            blocks = {name.split(".")[1] for name in weights if name.startswith("layer3.")}
            backbone = cls(*shape, _RESNETS["layer1.0.conv3.weight" in weights, len(blocks)])
            used = {name: weights[name] for name in backbone.detail.state_dict()}
            backbone.detail.load_state_dict(used, assign=True)
        backbone.semantic = dinov2
        return backbone.float().eval()

    @property
    def device(self) -> torch.device:
        """The device that its weights are on."""
        return next(self.parameters()).device

    def unfreeze(self) -> None:
        """Put the stages that are fine-tuned in training mode, and freeze all others."""
        self.eval().requires_grad_(False)
        for name, stage in self.detail.items():
            if name not in _FROZEN_STAGES:
                stage.train().requires_grad_()

    def forward(self, pixels: Tensor) -> Features:
        """The features of RGB images from 0 to 1, (images, 3, 16 h, 16 w)."""
        fine, coarse = (level.permute(0, 2, 3, 1) for level in self.levels(pixels)[1:])
        if self.semantic:
            # Shrunk so that one of DINOv2's patches covers one cell.
            size = [side // CELL * PATCH for side in pixels.shape[2:]]
            semantic = self.semantic(F.interpolate(_normalised(pixels), size=size, mode="bilinear"))
            coarse = torch.cat([semantic.to(coarse.dtype), coarse], dim=3)
        return Features(fine, coarse)

    def levels(self, pixels: Tensor) -> list[Tensor]:
        """The ResNet's features at strides of 4, 8 and 16, each (images, channels, h, w)."""
        stages = [_normalised(pixels)]
        for stage in self.detail.values():
            stages = [*stages[-2:], stage(stages[-1])]
        return stages


def _normalised(pixels: Tensor) -> Tensor:
    mean, deviation = (pixels.new_tensor(values).view(3, 1, 1) for values in (_MEAN, _DEVIATION))
    return (pixels - mean) / deviation


def input_size(size: tuple[int, int], settings: StudentSettings) -> tuple[int, int]:
    """The width and height, in whole cells, at which a student sees an image of this size."""
    width, height = scaled_size(torch.tensor(size), settings).tolist()
    return width, height


def scaled_size(size: Tensor, settings: StudentSettings) -> Tensor:
    """`input_size` on tensors, so that it can be exported. (2,) -> (2,)."""
    size = size.double()
    side = (size[:1] * size[1:]).sqrt()
    if settings.zoom:
        return in_cells((settings.zoom * side).clamp(max=_LARGEST_PICTURE_SIZE) * (size / side))
    wanted = side.new_tensor([settings.picture_size]) if settings.picture_size else side
    return in_cells(
        wanted.clamp(max=_LARGEST_PICTURE_SIZE) * (size / side).clamp(max=_LONGEST_SIDE)
    )


def in_cells(lengths: Tensor) -> Tensor:
    """The nearest lengths that are whole cells, and at least one."""
    return CELL * (lengths / CELL).round().clamp(min=1).long()


def resized(image: Image.Image, size: tuple[int, int]) -> Image.Image:
    """The image at another size, resampled as it is both in training and in prediction."""
    return image.resize(size, Image.Resampling.BICUBIC, reducing_gap=3)


def as_pixels(image: Image.Image) -> Tensor:
    """An RGB image as a student's input: (1, 3, height, width) from 0 to 1."""
    return torch.from_numpy(np.array(image))[None].permute(0, 3, 1, 2) / 255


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
