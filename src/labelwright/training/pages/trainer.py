"""Train a student on synthetic pages, real ones, or a mix that turns from one to the other."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from labelwright.core.dataset import BoxDataset
from labelwright.core.progress import Progress, silent
from labelwright.training.optimiser import Optimiser
from labelwright.training.pages.crops import CROP_HEIGHT, CROP_WIDTH, Crops
from labelwright.training.pages.network import Network
from labelwright.training.pages.objective import page_loss
from labelwright.training.pages.student import PageStudent
from labelwright.training.precision import fast_autocast
from labelwright.training.settings import PageSettings
from labelwright.training.targets import learnable_classes, on_device, with_classes


@dataclass(frozen=True)
class Checkpoint:
    student: PageStudent
    """It goes on training once the callback returns."""
    step: int
    synthetic_share: float
    """Of the crops since the last checkpoint."""


def train_page_student(
    synthetic: BoxDataset | None,
    real: BoxDataset | None = None,
    settings: PageSettings | None = None,
    *,
    seed: int = 0,
    device: str = "cpu",
    on_checkpoint: Callable[[Checkpoint], None] | None = None,
    progress: Progress = silent,
) -> PageStudent:
    """With the partial loss. A class that one dataset lacks is unknown on its pages.

    The student is the last checkpoint: nothing that `on_checkpoint` sees can change it.
    """
    settings, random = settings or PageSettings(), np.random.default_rng(seed)
    classes = learnable_classes(*filter(None, (synthetic, real)))
    fake, true = (
        dataset and Crops(with_classes(dataset, classes), settings.picture_size, random)
        for dataset in (synthetic, real)
    )
    supplies = [crops for crops in (fake, true) if crops and len(crops.rows)]
    crops_a_page = settings.picture_size**2 / (CROP_WIDTH * CROP_HEIGHT)
    steps_an_epoch = sum(len(crops.rows) for crops in supplies) * crops_a_page / settings.batch_size
    steps = max(settings.min_steps, round(settings.epochs * steps_an_epoch))
    stops = np.ceil(np.linspace(0, steps, settings.checkpoints + 1)[1:])

    generator = torch.Generator().manual_seed(int(random.integers(2**63)))
    network = Network(settings.channels, len(classes)).initialise(generator)
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    student = PageStudent(classes, settings, network)
    optimiser, drawn = Optimiser(network, settings.learning_rate, steps), []
    for step, share in enumerate(np.linspace(*settings.synthetic_share, steps), start=1):
        sources = [supplies[0 if x < share else -1] for x in random.random(settings.batch_size)]
        drawn += [source is fake for source in sources]
        crops, targets = zip(*(source.cut() for source in sources), strict=True)
        grey = torch.stack(crops).to(device) / 255
        with fast_autocast(grey.device):
            cells = network.train()(grey)
        optimiser.step(page_loss(cells, [on_device(target, device) for target in targets]))
        progress("Training", step, steps)
        if on_checkpoint and step in stops:
            on_checkpoint(Checkpoint(student.eval(), step, float(np.mean(drawn))))
            drawn = []
    return student.eval()
