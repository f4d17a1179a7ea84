"""Train a student on synthetic pages, real ones, or a mix that turns from one to the other."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import torch

from labelwright.core.dataset import BoxDataset
from labelwright.core.errors import LabelwrightError, listed
from labelwright.core.progress import Progress, silent
from labelwright.training.optimiser import Optimiser
from labelwright.training.pages.crops import CROP_HEIGHT, CROP_WIDTH, Crops
from labelwright.training.pages.lines import LineExamples, Reader
from labelwright.training.pages.network import Network
from labelwright.training.pages.objective import page_loss
from labelwright.training.pages.student import PageStudent
from labelwright.training.pages.tagger import LINES_A_STEP, Tagger
from labelwright.training.precision import fast_autocast
from labelwright.training.settings import PageSettings
from labelwright.training.targets import learnable_classes, on_device, with_classes

ClipImport = TypeVar("Supply", Crops, LineExamples)


@dataclass(frozen=True)
class Checkpoint:
    student: PageStudent
    """It goes on training once the callback returns."""
    step: int
    synthetic_share: float
    """Of the crops and lines since the last checkpoint."""


def train_page_student(
    synthetic: BoxDataset | None,
    real: BoxDataset | None = None,
    settings: PageSettings | None = None,
    *,
    fields: Collection[str] = (),
    read: Reader | None = None,
    seed: int = 0,
    device: str = "cpu",
    on_checkpoint: Callable[[Checkpoint], None] | None = None,
    progress: Progress = silent,
) -> PageStudent:
    """With the partial loss. A class that one dataset lacks is unknown on its pages.

    `fields` are learned from the text that `read` gives for each page, and the rest from pixels.
    The student is the last checkpoint: nothing that `on_checkpoint` sees can change it.
    """
    settings, random = settings or PageSettings(), np.random.default_rng(seed)
    datasets = [dataset for dataset in (synthetic, real) if dataset]
    classes = learnable_classes(*datasets)
    tagged = [name for name in classes if name in fields]
    seen = [name for name in classes if name not in fields]
    if tagged and read is None:
        raise LabelwrightError("`fields` are learned from the pages' text. Give `read` too.")
    crops = [Crops(with_classes(d, seen), settings.picture_size, random) for d in datasets if seen]
    lessons = [
        LineExamples(with_classes(dataset, tagged), read, random, progress)
        for dataset in datasets
        if tagged and read
    ]
    is_fake = [dataset is synthetic for dataset in datasets]
    to_see = [(one, fake) for one, fake in zip(crops, is_fake, strict=False) if len(one.rows)]
    to_tag = [(one, fake) for one, fake in zip(lessons, is_fake, strict=False) if len(one)]
    if tagged and not to_tag:
        raise LabelwrightError(f"OCR read no text on the pages labelled for {listed(tagged)}.")
    crops_a_page = settings.picture_size**2 / (CROP_WIDTH * CROP_HEIGHT)
    steps_an_epoch = max(
        sum(len(one.rows) for one in crops) * crops_a_page / settings.batch_size,
        sum(map(len, lessons)) / LINES_A_STEP,
    )
    steps = max(settings.min_steps, round(settings.epochs * steps_an_epoch))
    stops = np.ceil(np.linspace(0, steps, settings.checkpoints + 1)[1:])

    generator = torch.Generator().manual_seed(int(random.integers(2**63)))
    network = Network(settings.channels, len(seen)).initialise(generator) if seen else None
    columns = [classes.index(name) for name in tagged]
    tagger = Tagger(columns).initialise(generator) if tagged else None
    student = PageStudent(classes, settings, network, tagger=tagger)
    student.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimisers = {m: Optimiser(m, settings.learning_rate, steps) for m in (network, tagger) if m}
    drawn: list[bool] = []

    def mixed(
        supplies: list[tuple[ClipImport, bool]], share: float, count: int
    ) -> list[ClipImport]:
        chosen = [supplies[0 if x < share else -1] for x in random.random(count)]
        drawn.extend(fake for _, fake in chosen)
        return [supply for supply, _ in chosen]

    for step, share in enumerate(np.linspace(*settings.synthetic_share, steps), start=1):
        student.train()
        if network:
            cut = (supply.cut() for supply in mixed(to_see, share, settings.batch_size))
            greys, targets = zip(*cut, strict=True)
            grey = torch.stack(greys).to(device) / 255
            with fast_autocast(grey.device):
                cells = network(grey)
            optimisers[network].step(page_loss(cells, [on_device(t, device) for t in targets]))
        if tagger:
            batch = [supply.draw() for supply in mixed(to_tag, share, LINES_A_STEP)]
            optimisers[tagger].step(tagger.loss(batch))
        progress("Training", step, steps)
        if on_checkpoint and step in stops:
            on_checkpoint(Checkpoint(student.eval(), step, float(np.mean(drawn))))
            drawn.clear()
    return student.eval()
