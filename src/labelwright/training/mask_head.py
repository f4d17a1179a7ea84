"""A student's mask head, which segments the object in each box, and its training."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.ops import roi_align

from labelwright.core import pictures
from labelwright.core.arrays import Floats
from labelwright.core.boxes import box_sizes, corners
from labelwright.core.dataset import BoxDataset
from labelwright.core.progress import Progress
from labelwright.methods.masks.fields import centres, coverage
from labelwright.training.backbone import Backbone, as_pixels, input_size, resized
from labelwright.training.dataset import image_path
from labelwright.training.settings import StudentSettings

GRID = 32
"""A mask is this many cells across and down its box."""
# A crop shows an eighth of the box more on each side, and a cell is two of its pixels.
_BORDER = 4
_CROP = 2 * (GRID + 2 * _BORDER)
_WIDTH = 32
# The backbone is frozen, so each crop's features are computed once and kept.
_MOST_CROPS, _MOST_VIEWS, _CROPS_AT_ONCE = 2000, 8, 32
_JITTER, _RATE = 0.05, 0.01


class MaskHead(nn.Module):
    """A small decoder from the features of a box's crop to the logits of its object's mask."""

    def __init__(self, backbone: Backbone, classes: int) -> None:
        super().__init__()
        fine = backbone.channels[0]
        self.lateral = nn.ModuleList(nn.Conv2d(n, _WIDTH, 1) for n in (fine // 2, fine, 2 * fine))
        self.places = nn.Parameter(torch.zeros(1, _WIDTH, _CROP // 4, _CROP // 4))
        self.kinds = nn.Parameter(torch.zeros(classes, _WIDTH))
        self.middle = nn.Sequential(*(_layer(_WIDTH, _WIDTH, reach) for reach in (1, 2, 4)))
        self.narrow = nn.Conv2d(_WIDTH, _WIDTH // 2, 1)
        self.last = nn.Sequential(
            _layer(_WIDTH // 2 + 3, _WIDTH // 2), nn.Conv2d(_WIDTH // 2, 1, 1)
        )

    def forward(self, features: list[Tensor], labels: Tensor) -> Tensor:
        """The logits (N, GRID, GRID) for the `crop_features` of boxes of these classes."""
        colours, *levels = features
        x = self.places + self.kinds[labels][:, :, None, None]
        for step, (lateral, level) in enumerate(zip(self.lateral, levels, strict=True)):
            x = x + F.interpolate(lateral(level), scale_factor=2.0**step, mode="bilinear")
        x = F.interpolate(self.narrow(x + self.middle(x)), scale_factor=2.0, mode="bilinear")
        logits: Tensor = self.last(torch.cat([x, colours], 1))
        return logits[:, 0, _BORDER:-_BORDER, _BORDER:-_BORDER]


def _layer(inputs: int, outputs: int, reach: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, 3, padding=reach, dilation=reach, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


def crops_of(pixels: Tensor, boxes: Tensor) -> Tensor:
    """The crops around (N, 4) boxes of one image (1, 3, H, W), in its pixels."""
    border = (boxes[:, 2:] - boxes[:, :2]) * (_BORDER / GRID)
    windows = torch.cat([0 * boxes[:, :1], boxes[:, :2] - border, boxes[:, 2:] + border], 1)
    crops: Tensor = roi_align(pixels, windows, _CROP, sampling_ratio=2, aligned=True)
    return crops


def crop_features(backbone: Backbone, crops: Tensor) -> list[Tensor]:
    """What the head reads of some crops: their colours, and three levels of the backbone."""
    return [4 * F.avg_pool2d(crops, 2) - 2, *backbone.levels(crops)]


class _Crops(NamedTuple):
    """Training crops. `weights` (N, GRID, GRID) is 0 wherever the truth is unknown."""

    pixels: Tensor
    labels: Tensor
    truth: Tensor
    weights: Tensor


def train_mask_head(
    dataset: BoxDataset,
    backbone: Backbone,
    settings: StudentSettings,
    seed: int,
    progress: Progress,
) -> MaskHead | None:
    """A head fitted to the dataset's masks, over a backbone that stays as it is. None if no masks.

    The loss is partial. An object without a mask adds nothing to it, and neither does a pixel of
    an ignore region that lies outside the mask.
    """
    random, device = np.random.default_rng(seed), backbone.device
    parts = []
    with torch.no_grad():
        for crops in _training_crops(dataset, settings, random, progress):
            features = crop_features(backbone, crops.pixels.to(device))
            parts.append(
                [*(level.half() for level in features), *(t.to(device) for t in crops[1:])]
            )
    if not parts:
        return None
    *levels, labels, truth, weights = map(torch.cat, zip(*parts, strict=True))
    del parts
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        head = MaskHead(backbone, len(dataset.classes)).to(device).train()
    steps = max(settings.min_steps, settings.epochs * len(labels) // _CROPS_AT_ONCE)
    optimiser = torch.optim.AdamW(head.parameters(), _RATE, weight_decay=0.05)
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = _RATE * min((step + 1) / 10, 1 - step / steps)
        rows = torch.from_numpy(random.integers(len(labels), size=_CROPS_AT_ONCE)).to(device)
        logits = head([level[rows].float() for level in levels], labels[rows])
        optimiser.zero_grad()
        F.binary_cross_entropy_with_logits(logits, truth[rows], weights[rows]).backward()
        optimiser.step()
        progress("Training the mask head", step + 1, steps)
    return head.eval()


def _training_crops(
    dataset: BoxDataset, settings: StudentSettings, random: np.random.Generator, progress: Progress
) -> Iterator[_Crops]:
    """Views of a sample of the masked objects, a few at a time. Rare classes are taken first."""
    is_masked = ~pl.col("ignore") & pl.col("mask").is_not_null()
    objects = dataset.boxes.filter(is_masked, pl.col("class").is_in(list(dataset.classes)))
    objects = objects[random.permutation(objects.height)]
    turn = pl.int_range(pl.len()).over("class")
    objects = objects.sort(turn, maintain_order=True).head(_MOST_CROPS)
    views = min(_MOST_CROPS // max(objects.height, 1), _MOST_VIEWS)
    regions = dataset.boxes.filter("ignore").partition_by("image", as_dict=True)
    by_image = objects.sort("image", maintain_order=True).partition_by("image", as_dict=True)
    for done, ((row,), own) in enumerate(by_image.items(), 1):
        if not dataset.images["normalised"][row]:
            with image_path(dataset, row) as path:
                image = pictures.load(path)
            pixels = as_pixels(resized(image, input_size(image.size, settings)))
            unknown = corners(regions.get((row,), own.clear()))
            for some in pl.concat([own] * views).iter_slices(_CROPS_AT_ONCE):
                yield _views(dataset, image, pixels, some, unknown, random)
        progress("Reading masks", done, len(by_image))


def _views(
    dataset: BoxDataset,
    image: Image.Image,
    pixels: Tensor,
    objects: pl.DataFrame,
    unknown: Floats,
    random: np.random.Generator,
) -> _Crops:
    """A crop of each object, in a box as far off as a detector's, and half of them mirrored."""
    boxes = corners(objects).astype(float)
    boxes += random.normal(0, _JITTER, boxes.shape) * np.tile(box_sizes(boxes), 2)
    grid = GRID, GRID
    truth = np.stack(
        [coverage(m, image.size, box, grid) for m, box in zip(objects["mask"], boxes, strict=True)]
    )
    weights = np.ones_like(truth) * objects["weight"].fill_null(1).to_numpy()[:, None, None]
    for box, own, inside in zip(boxes, weights, truth, strict=True):
        xs, ys = centres(box, grid)
        for x1, y1, x2, y2 in unknown:
            own[np.outer((ys >= y1) & (ys <= y2), (xs >= x1) & (xs <= x2)) & (inside < 0.5)] = 0
    scale = np.tile(np.divide(pixels.shape[:1:-1], image.size), 2)
    crops = crops_of(pixels, torch.from_numpy(boxes * scale).float())
    mirrored = torch.from_numpy(random.random(len(boxes)) < 0.5)
    planes = [crops, torch.from_numpy(truth), torch.from_numpy(weights).float()]
    for plane in planes:
        plane[mirrored] = plane[mirrored].flip(-1)
    labels = torch.tensor([dataset.classes.index(name) for name in objects["class"]])
    return _Crops(planes[0], labels, *planes[1:])
