"""Train a student on crops of synthetic pages, real ones, or a mix of both."""

from collections import deque
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from labelwright.core import pictures
from labelwright.core.arrays import Floats
from labelwright.core.dataset import BoxDataset
from labelwright.core.errors import LabelwrightError, listed
from labelwright.core.progress import Progress, silent
from labelwright.training.dataset import image_path
from labelwright.training.optimiser import Optimiser
from labelwright.training.pages.lines import LineExamples, Reader
from labelwright.training.pages.network import Network
from labelwright.training.pages.objective import page_loss
from labelwright.training.pages.student import PageStudent, as_grey
from labelwright.training.pages.tagger import LINES_A_STEP, Tagger
from labelwright.training.precision import fast_autocast
from labelwright.training.settings import PageSettings
from labelwright.training.targets import (
    Target,
    Targets,
    clipped,
    learnable_classes,
    moved,
    on_device,
    with_classes,
)

CROP_WIDTH, CROP_HEIGHT = 224, 96
_PAGES_ON_THE_SHELF = 256
_CROPS_BETWEEN_SWAPS = 16
_ZOOM, _STRETCH = 0.25, 0.15  # The largest natural logarithm of each.
_AT_AN_OBJECT = 0.85


class Crops:
    """Endless crops of a dataset. Memory holds a few hundred pages, however many there are."""

    def __init__(self, dataset: BoxDataset, picture_size: int, random: np.random.Generator) -> None:
        self._dataset, self._size, self._random = dataset, picture_size, random
        self._targets = Targets(dataset)
        self.rows = np.flatnonzero((self._targets.known | self._targets.boxed).any(1))
        """The images of which anything is known."""
        self._waiting = self._pages()
        self._shelf = deque(islice(self._waiting, min(len(self.rows), _PAGES_ON_THE_SHELF)))
        self._cut = 0

    def cut(self) -> tuple[Tensor, Target]:
        """A random crop as grey bytes (1, CROP_HEIGHT, CROP_WIDTH), and its labels."""
        self._cut += 1
        if len(self.rows) > len(self._shelf) and self._cut % _CROPS_BETWEEN_SWAPS == 0:
            self._shelf.popleft()
            self._shelf.append(next(self._waiting))
        random = self._random
        page, target = self._shelf[random.integers(len(self._shelf))]
        zoom = np.exp(
            random.uniform(-_ZOOM, _ZOOM) + random.uniform(-_STRETCH, _STRETCH) * np.array([1, 0])
        )
        window = np.ceil((CROP_WIDTH, CROP_HEIGHT) / zoom)
        corner = self._aim(page, target) - window * random.uniform(0.15, 0.85, 2)
        corner = corner.clip(0, np.maximum(page.size - window, 0)).round()
        paper = Image.new("L", window.astype(int).tolist(), 255)
        paper.paste(page, (-corner).astype(int).tolist())
        crop = paper.resize((CROP_WIDTH, CROP_HEIGHT), Image.Resampling.BICUBIC)
        scale = (CROP_WIDTH, CROP_HEIGHT) / window
        target = moved(target, tuple(scale), tuple(-corner * scale))
        return torch.from_numpy(np.array(crop))[None], clipped(target, CROP_HEIGHT, CROP_WIDTH)

    def _aim(self, page: Image.Image, target: Target) -> Floats:
        """Usually at an object, as a page is mostly blank; at rare classes beyond their share."""
        if not len(target["boxes"]) or self._random.random() > _AT_AN_OBJECT:
            return self._random.random(2) * page.size
        labels = target["labels"].numpy()
        odds = np.bincount(labels)[labels] ** -0.5
        box = target["boxes"][self._random.choice(len(odds), p=odds / odds.sum())].numpy()
        return (box[:2] + box[2:]) / 2

    def _pages(self) -> Iterator[tuple[Image.Image, Target]]:
        while True:
            for row in self._random.permutation(self.rows).tolist():
                with image_path(self._dataset, row) as path:
                    image = pictures.load(path)
                page = as_grey(image, self._size)
                scale = (page.width / image.width, page.height / image.height)
                yield page, moved(self._targets.get(row, image.size), scale)


Stream = TypeVar("Stream", Crops, LineExamples)


@dataclass(frozen=True)
class Checkpoint:
    """A student partway through its training."""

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
    """Train a student for pages with the partial loss.

    A class that one dataset lacks is unknown on its pages. `fields` are learned from the text that
    `read` gives for each page, and the rest from pixels. The student is the last checkpoint:
    nothing that `on_checkpoint` sees can change it.
    """
    settings, random = settings or PageSettings(), np.random.default_rng(seed)
    datasets = [dataset for dataset in (synthetic, real) if dataset]
    classes = learnable_classes(*datasets)
    tagged = [name for name in classes if name in fields]
    seen = [name for name in classes if name not in fields]
    if tagged and read is None:
        raise LabelwrightError("`fields` are learned from the pages' text. Give `read` too.")
    crops = [Crops(with_classes(d, seen), settings.picture_size, random) for d in datasets if seen]
    examples = [
        LineExamples(with_classes(dataset, tagged), read, random, progress)
        for dataset in datasets
        if tagged and read
    ]
    is_fake = [dataset is synthetic for dataset in datasets]
    to_see = [(one, fake) for one, fake in zip(crops, is_fake, strict=False) if len(one.rows)]
    to_tag = [(one, fake) for one, fake in zip(examples, is_fake, strict=False) if len(one)]
    if tagged and not to_tag:
        raise LabelwrightError(f"OCR read no text on the pages labelled for {listed(tagged)}.")
    crops_a_page = settings.picture_size**2 / (CROP_WIDTH * CROP_HEIGHT)
    steps_an_epoch = max(
        sum(len(one.rows) for one in crops) * crops_a_page / settings.batch_size,
        sum(map(len, examples)) / LINES_A_STEP,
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

    def mixed(streams: list[tuple[Stream, bool]], share: float, count: int) -> list[Stream]:
        chosen = [streams[0 if x < share else -1] for x in random.random(count)]
        drawn.extend(fake for _, fake in chosen)
        return [stream for stream, _ in chosen]

    for step, share in enumerate(np.linspace(*settings.synthetic_share, steps), start=1):
        student.train()
        if network:
            cut = (stream.cut() for stream in mixed(to_see, share, settings.batch_size))
            greys, targets = zip(*cut, strict=True)
            grey = torch.stack(greys).to(device) / 255
            with fast_autocast(grey.device):
                cells = network(grey)
            optimisers[network].step(page_loss(cells, [on_device(t, device) for t in targets]))
        if tagger:
            batch = [stream.draw() for stream in mixed(to_tag, share, LINES_A_STEP)]
            optimisers[tagger].step(tagger.loss(batch))
        progress("Training", step, steps)
        if on_checkpoint and step in stops:
            on_checkpoint(Checkpoint(student.eval(), step, float(np.mean(drawn))))
            drawn.clear()
    return student.eval()
