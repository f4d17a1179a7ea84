"""Train a student for photos on whatever a dataset knows.

Batches are cropped in feature space, so that the backbone never reruns. They are not mirrored:
mirrored features are not those of the mirrored image, and gain nothing.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import torch

from labelwright.core import pictures
from labelwright.core.dataset import BoxDataset
from labelwright.core.progress import Progress, silent
from labelwright.training.backbone import CELL, Features
from labelwright.training.dataset import image_path
from labelwright.training.features import FeatureCache
from labelwright.training.head import Head
from labelwright.training.objective import student_loss
from labelwright.training.optimiser import Optimiser
from labelwright.training.precision import fast_autocast, fast_dtype
from labelwright.training.settings import StudentSettings
from labelwright.training.student import Student
from labelwright.training.targets import (
    Target,
    Targets,
    clipped,
    learnable_classes,
    moved,
    on_device,
    with_classes,
)

_SMALLEST_CROP = 0.7  # Of each side.


@dataclass(frozen=True, slots=True)
class Example:
    """A training image whose features are cached."""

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
    """An endless stream of training batches.

    Epoch after epoch without end, on the cache's device. Only one batch is in memory.
    """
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


_SAMPLED_IMAGES = 16


def train_student(
    dataset: BoxDataset,
    settings: StudentSettings | None = None,
    *,
    features: FeatureCache,
    seed: int = 0,
    progress: Progress = silent,
) -> Student:
    """Train on every image of `dataset`, whatever its split, with the partial loss.

    A class without a single box is not among the student's classes: its silence there would
    pass for "absent".
    """
    settings = settings or StudentSettings()
    dataset = with_classes(dataset, learnable_classes(dataset))
    targets = Targets(dataset)
    rows = np.flatnonzero((targets.known | targets.boxed).any(1)).tolist()
    examples = []
    for done, row in enumerate(rows, start=1):
        with image_path(dataset, row) as path:
            header = pictures.read_header(path)
            entry = features.ensure(path, settings.picture_size)
        examples.append(Example(row, (header.width, header.height), entry))
        progress("Computing features", done, len(rows))

    random = np.random.default_rng(seed)
    head = Head(features.backbone.channels, settings.channels, len(dataset.classes))
    generator = torch.Generator().manual_seed(int(random.integers(2**63)))
    head.initialise(_sample(examples, features), generator)
    head.to(features.backbone.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    steps = max(settings.min_steps, settings.epochs * math.ceil(len(rows) / settings.batch_size))
    stream = batches(examples, targets, features, settings.batch_size, random)
    _fit(head, stream, steps, settings.learning_rate, progress)
    return Student(dataset.classes, settings, features.backbone, head)


def _fit(
    head: Head,
    stream: Iterator[tuple[Features, list[Target]]],
    steps: int,
    learning_rate: float,
    progress: Progress,
) -> None:
    optimiser = Optimiser(head, learning_rate, steps)
    for step, (batch, targets) in enumerate(islice(stream, steps), start=1):
        device = batch.fine.device
        with fast_autocast(device):
            predictions = head(Features(*(level.to(fast_dtype(device)) for level in batch)))
        optimiser.step(student_loss(predictions, targets))
        progress("Training", step, steps)


def _sample(examples: Sequence[Example], cache: FeatureCache) -> Features:
    """Cells from images across the dataset. Each level is (cells, channels)."""
    chosen = examples[:: math.ceil(len(examples) / _SAMPLED_IMAGES)]
    levels = zip(*(cache.read(example.entry) for example in chosen), strict=True)
    return Features(*(torch.cat([one.flatten(0, 2)[::7] for one in level]) for level in levels))
