"""Train a student on whatever a dataset knows."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
import torch

from labelwright.core import pictures
from labelwright.core.dataset import BoxDataset
from labelwright.core.progress import Progress, silent
from labelwright.training.backbone import Features
from labelwright.training.batches import Example, batches
from labelwright.training.dataset import image_path
from labelwright.training.features import FeatureCache
from labelwright.training.head import Head
from labelwright.training.objective import student_loss
from labelwright.training.optimiser import Optimiser
from labelwright.training.precision import fast_autocast, fast_dtype
from labelwright.training.settings import StudentSettings
from labelwright.training.student import Student
from labelwright.training.targets import Target, Targets, learnable_classes, with_classes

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
