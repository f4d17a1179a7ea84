"""Fine-tune a student for photos on whatever is known of some images."""

import math
from collections.abc import Sequence
from copy import deepcopy
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from PIL import Image

from labelwright.core import pictures
from labelwright.core.dataset import BoxDataset
from labelwright.core.progress import Progress, silent
from labelwright.training.backbone import Backbone
from labelwright.training.dataset import image_path
from labelwright.training.examples import Example, with_scale
from labelwright.training.mask_head import train_mask_head
from labelwright.training.mosaics import Mosaics, ScaledImages, count_crops
from labelwright.training.objective import student_loss
from labelwright.training.optimiser import Optimiser
from labelwright.training.precision import fast_autocast
from labelwright.training.settings import StudentSettings
from labelwright.training.student import Student
from labelwright.training.targets import Targets, learnable_classes, on_device, with_classes

_RATE_TO_GO_ON = 0.6


def train_student(
    dataset: BoxDataset,
    settings: StudentSettings | None = None,
    *,
    backbone: Backbone,
    seed: int = 0,
    masks: bool = False,
    scratch: Path | None = None,
    progress: Progress = silent,
) -> Student:
    """Train on every image of `dataset`, whatever its split, with the partial loss.

    It trains a copy of `backbone`, on that one's device. Scaled images are kept in a temporary
    folder within `scratch`. A class without a single box is not among the student's classes: its
    silence there would pass for "absent". With `masks`, a mask head is then fitted to the masks
    that the dataset has, which changes no box.
    """
    dataset = with_classes(dataset, learnable_classes(dataset))
    targets, examples = Targets(dataset), []
    for row in np.flatnonzero((targets.known | targets.boxed).any(1)).tolist():
        with image_path(dataset, row) as path:
            header = pictures.read_header(path)
        size = (header.width, header.height)
        examples.append(Example(partial(_load, dataset, row), size, *targets.marks(row, size)))
    settings = with_scale(settings or StudentSettings(), examples)
    crops = count_crops(examples, settings)
    steps = max(settings.min_steps, math.ceil(settings.epochs * crops / settings.batch_size))
    student = Student(dataset.classes, settings, deepcopy(backbone))
    with TemporaryDirectory(dir=scratch) as folder:
        fit(student, examples, ScaledImages(Path(folder), settings), steps, seed, progress)
    if masks:
        student.add_mask_head(train_mask_head(dataset, student.backbone, settings, seed, progress))
    return student


def fit(
    student: Student,
    examples: Sequence[Example],
    images: ScaledImages,
    steps: int,
    seed: int,
    progress: Progress,
) -> None:
    """Train a student, in place. One whose head has weights goes on from them, more gently.

    New students with one seed start from the same weights, so their results can be averaged.
    """
    device, rate = student.backbone.device, student.settings.learning_rate
    random = np.random.default_rng([seed, sum(len(one.weights) for one in examples)])
    mosaics = Mosaics(examples, images, student.settings, random)
    if next(student.head.parameters()).is_meta:
        with torch.no_grad():
            sample = student.backbone(mosaics.draw().pixels.to(device))
        start = int(np.random.default_rng(seed).integers(2**63))
        student.head.initialise(sample, torch.Generator().manual_seed(start))
    else:
        rate *= _RATE_TO_GO_ON
    student.on(device).train()
    student.backbone.unfreeze()
    optimiser = Optimiser(student, rate, steps, student.backbone.parameters())
    for step in range(1, steps + 1):
        pixels, targets, refused = mosaics.draw()
        with fast_autocast(device):
            predictions = student.head(student.backbone(pixels.to(device)))
        targets = [on_device(target, device) for target in targets]
        refused = [(boxes.to(device), labels.to(device)) for boxes, labels in refused]
        optimiser.step(student_loss(predictions, targets, refused))
        progress("Training", step, steps)
    student.eval()


def _load(dataset: BoxDataset, row: int) -> Image.Image:
    with image_path(dataset, row) as path:
        return pictures.load(path)
