"""A fully convolutional network that scores and boxes every fourth pixel of a grey page."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from labelwright.training.head import cell_centres, conv

STRIDE = 4
_PRIOR_SCORE = 0.02
_PRIOR_REACH = (16.0, 6.0, 16.0, 6.0)  # In pixels, from a cell's centre to a word's sides.


class Cells(NamedTuple):
    """The network's outputs.

    For the A cells, row by row. A word and its field differ, so each class has its own box.
    """

    logits: Tensor
    """(images, A, K)"""
    log_reach: Tensor
    """(images, A, K, 4), which `boxes_from` decodes."""
    points: Tensor
    """(A, 2) the cells' centres."""


class Network(nn.Module):
    """The fully convolutional network of a student for pages."""

    def __init__(self, channels: int, classes: int) -> None:
        """The layers, waiting for `initialise` or for saved weights."""
        super().__init__()
        fine, middle, coarse = channels, channels * 3 // 2, channels * 2
        with torch.device("meta"):
            self.to_4 = nn.Sequential(
                conv(1, fine // 2, side=5, stride=2), conv(fine // 2, fine, stride=2)
            )
            self.at_4 = conv(fine, fine)
            self.to_8 = nn.Sequential(conv(fine, middle, stride=2), conv(middle, middle))
            self.to_16 = conv(middle, coarse, stride=2)
            # Text runs across, so a cell must see far to its sides and little above and below.
            self.at_16 = nn.ModuleList(conv(coarse, coarse, side=s) for s in ((1, 7), 3, (1, 7)))
            self.from_16, self.up_8 = conv(coarse, middle, side=1), conv(middle, middle)
            self.from_8, self.up_4 = conv(middle, fine, side=1), conv(fine, fine)
            self.output = nn.Conv2d(fine, 5 * classes, 1)

    def initialise(self, generator: torch.Generator) -> "Network":
        """Draw random weights."""
        self.to_empty(device="cpu")
        for layer in self.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.reset_parameters()
            elif isinstance(layer, nn.Conv2d):
                nn.init.kaiming_uniform_(layer.weight, a=math.sqrt(5), generator=generator)
        nn.init.normal_(self.output.weight, std=0.02, generator=generator)
        prior = torch.tensor([_PRIOR_SCORE / (1 - _PRIOR_SCORE), *_PRIOR_REACH]).log()
        self.output.bias = nn.Parameter(prior.repeat(self.output.out_channels // 5))
        return self

    def forward(self, grey: Tensor) -> Cells:
        """The cells of grey pages, from 0 (black) to 1, (images, 1, 16 h, 16 w)."""
        at_4 = self.to_4(1 - grey)
        at_4 = at_4 + self.at_4(at_4)
        at_8 = self.to_8(at_4)
        at_16 = self.to_16(at_8)
        for layer in self.at_16:
            at_16 = at_16 + layer(at_16)
        at_8 = self.up_8(at_8 + F.interpolate(self.from_16(at_16), scale_factor=2.0))
        at_4 = self.up_4(at_4 + F.interpolate(self.from_8(at_8), scale_factor=2.0))
        output = self.output(at_4).float()
        cells = output.permute(0, 2, 3, 1).reshape(
            output.shape[0], -1, self.output.out_channels // 5, 5
        )
        return Cells(cells[..., 0], cells[..., 1:], cell_centres(output, STRIDE))


def boxes_from(log_reach: Tensor, points: Tensor) -> Tensor:
    """The boxes that cells' log distances give. (..., 4), (..., 2) -> (..., 4) pixel `xyxy`."""
    reach = log_reach.clamp(max=8).exp()
    return torch.cat([points - reach[..., :2], points + reach[..., 2:]], -1)
