"""Training batches, cropped in feature space so that the backbone never reruns.

They are not mirrored: mirrored features are not those of the mirrored image, and gain nothing.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from labelwright.training.backbone import CELL, Features
from labelwright.training.features import FeatureCache
from labelwright.training.targets import Target, Targets, clipped, moved, on_device

_SMALLEST_CROP = 0.7  # Of each side.


@dataclass(frozen=True, slots=True)
class Example:
    row: int
    size: tuple[int, int]
    """The image's upright width and height."""
    entry: Path
    """Its file in the feature cache."""


def batches(
    examples: Sequence[Example],
    targets: Targets,
    cache: FeatureCache,
    batch_size: int,
    random: np.random.Generator,
) -> Iterator[tuple[Features, list[Target]]]:
    """Epoch after epoch without end, on the cache's device. Only one batch is in memory."""
    shapes = np.log([example.size[0] / example.size[1] for example in examples])
    while True:
        # Images of like shape go together, so that cropping them to one shape loses little.
        order = np.argsort(shapes + random.normal(0, 0.1, len(shapes)))
        groups = np.array_split(order, -(-len(order) // batch_size))
        for group in random.permutation(len(groups)):
            yield _batch([examples[index] for index in groups[group]], targets, cache, random)


def _batch(
    examples: Sequence[Example], targets: Targets, cache: FeatureCache, random: np.random.Generator
) -> tuple[Features, list[Target]]:
    wholes = [cache.read(example.entry) for example in examples]
    common = np.min([whole.coarse.shape[1:3] for whole in wholes], axis=0)
    # Few distinct shapes, because convolution kernels are compiled for each.
    wanted = np.ceil(common * random.uniform(_SMALLEST_CROP, 1) / 4).astype(int) * 4
    rows, columns = np.minimum(wanted, common).tolist()
    crops, cropped_targets = [], []
    for example, whole in zip(examples, wholes, strict=True):
        height, width = whole.coarse.shape[1:3]
        top, left = random.integers([height - rows + 1, width - columns + 1]).tolist()
        crop = Features(
            whole.fine[:, 2 * top : 2 * (top + rows), 2 * left : 2 * (left + columns)],
            whole.coarse[:, top : top + rows, left : left + columns],
        )
        scale = (CELL * width / example.size[0], CELL * height / example.size[1])
        target = moved(targets.get(example.row, example.size), scale, (-CELL * left, -CELL * top))
        crops.append(crop)
        target = clipped(target, CELL * rows, CELL * columns)
        cropped_targets.append(on_device(target, cache.backbone.device))
    return Features(*(torch.cat(level) for level in zip(*crops, strict=True))), cropped_targets
