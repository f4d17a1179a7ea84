"""A student's head: a small feature pyramid that scores and boxes each cell."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from labelwright.training.backbone import CELL, Features

_STRIDES = (CELL // 2, CELL, CELL * 2)
_PRIOR_SCORE = 0.01
_PRIOR_REACH = 2.5  # In strides, from a cell's centre to its box's sides.


class Predictions(NamedTuple):
    """The head's outputs for the A cells of all three levels, in the backbone's pixels."""

    logits: Tensor
    """(images, A, 1 + K): objectness, and then the classes, which share a softmax."""
    boxes: Tensor
    """(images, A, 4)"""
    points: Tensor
    """(A, 2) the cells' centres."""


def class_scores(logits: Tensor) -> Tensor:
    """Each class's score, (..., K), from the head's logits, (..., 1 + K)."""
    return logits[..., :1].sigmoid() * logits[..., 1:].softmax(-1)


class Head(nn.Module):
    """The feature pyramid that scores and boxes each cell of the backbone's features."""

    def __init__(self, feature_channels: tuple[int, int], channels: int, logits: int) -> None:
        """The layers, waiting for `initialise` or for saved weights."""
        super().__init__()
        fine, coarse = feature_channels
        narrow = channels // 2
        with torch.device("meta"):
            self.read_fine, self.read_coarse = _Reader(fine, narrow), _Reader(coarse, channels)
            self.mix = conv(channels, channels)
            # Two halvings let a cell see both ends of an object that fills the image.
            self.down = nn.ModuleList(
                nn.Sequential(conv(channels, channels, stride=2), conv(channels, channels))
                for _ in range(2)
            )
            self.up = nn.ModuleList(conv(channels, channels) for _ in range(2))
            self.narrow = conv(channels, narrow, side=1)
            self.refine = conv(narrow, narrow)
            self.outputs = nn.ModuleList(
                nn.Sequential(conv(width, width), nn.Conv2d(width, 4 + logits, 1))
                for width in (narrow, channels, channels)
            )

    def initialise(self, sample: Features, generator: torch.Generator) -> "Head":
        """Draw weights on the CPU, for features like `sample`'s, whose last axis is channels."""
        self.to_empty(device="cpu")
        for layer in self.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.reset_parameters()
            elif isinstance(layer, nn.Conv2d | nn.Linear):
                nn.init.kaiming_uniform_(layer.weight, a=math.sqrt(5), generator=generator)
            if isinstance(layer, nn.Conv2d) and layer.bias is not None:
                nn.init.normal_(layer.weight, std=0.01, generator=generator)
                nn.init.zeros_(layer.bias)
                nn.init.constant_(layer.bias[:4], math.log(_PRIOR_REACH))
                nn.init.constant_(layer.bias[4], math.log(_PRIOR_SCORE / (1 - _PRIOR_SCORE)))
        for reader, level in zip((self.read_fine, self.read_coarse), sample, strict=True):
            spread = level.flatten(0, -2).float().std(0, correction=0)
            reader.scale.copy_(1 / (spread + 0.1 * spread.mean() + 1e-6))
        return self

    def forward(self, features: Features) -> Predictions:
        """The logits and the box of every cell."""
        coarse = self.read_coarse(features.coarse)
        at_16 = coarse + self.mix(coarse)
        at_32 = self.down[0](at_16)
        at_32 = self.up[0](at_32 + _enlarged(self.down[1](at_32), at_32))
        at_16 = self.up[1](at_16 + _enlarged(at_32, at_16))
        fine = self.read_fine(features.fine)
        at_8 = self.refine(fine + _enlarged(self.narrow(at_16), fine))
        levels = zip(self.outputs, (at_8, at_16, at_32), _STRIDES, strict=True)
        logits, boxes, points = zip(
            *(_decode(output(level).float(), stride) for output, level, stride in levels),
            strict=True,
        )
        return Predictions(torch.cat(logits, 1), torch.cat(boxes, 1), torch.cat(points))


class _Reader(nn.Module):
    """Projects the backbone's features, evening out channels whose spreads differ a hundredfold."""

    scale: Tensor

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.register_buffer("scale", torch.empty(inputs))
        self.project = nn.Linear(inputs, outputs, bias=False)
        self.norm = nn.BatchNorm2d(outputs)

    def forward(self, features: Tensor) -> Tensor:
        projected = F.linear(features, self.project.weight * self.scale)
        return F.relu(self.norm(projected.permute(0, 3, 1, 2)))


def conv(
    inputs: int, outputs: int, *, side: int | tuple[int, int] = 3, stride: int = 1
) -> nn.Module:
    """A convolution with batch normalisation and ReLU."""
    high, wide = (side, side) if isinstance(side, int) else side
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, (high, wide), stride, (high // 2, wide // 2), bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


def _enlarged(level: Tensor, like: Tensor) -> Tensor:
    return F.interpolate(level, scale_factor=2.0)[:, :, : like.shape[2], : like.shape[3]]


def cell_centres(level: Tensor, stride: int) -> Tensor:
    """The centre of each cell, row by row. (images, channels, h, w) -> (h w, 2) pixel `xy`."""
    down, across = (torch.arange(side, device=level.device) for side in level.shape[2:])
    return (torch.stack(torch.meshgrid(across, down, indexing="xy"), 2).view(-1, 2) + 0.5) * stride


def _decode(output: Tensor, stride: int) -> Predictions:
    """(images, 5 + K, h, w): log distances to the four sides, then the logits."""
    points = cell_centres(output, stride)
    cells = output.flatten(2).transpose(1, 2)
    reach = cells[..., :4].clamp(max=8).exp() * stride
    boxes = torch.cat([points - reach[..., :2], points + reach[..., 2:]], 2)
    return Predictions(cells[..., 4:], boxes, points)
