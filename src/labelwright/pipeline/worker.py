"""The worker: it passes one image through the item steps, and writes nothing."""

import copy
import threading
from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import dataclass, replace

from PIL import Image

from labelwright.core.errors import ImageError, LabelwrightError, one_line
from labelwright.core.items import Item
from labelwright.pipeline.devices import choose_device
from labelwright.pipeline.item_steps import Abstain, Entries, ItemStep, Loader, Outcome, WorkItem
from labelwright.pipeline.placement import Placement
from labelwright.sources.batching import spoils_device

# Images past this size are examined one at a time, to bound memory.
_HUGE_PIXELS = 40_000_000


class NoPixels(LabelwrightError):
    """A loader's refusal of an image, which is then examined elsewhere."""


class DeviceFailed(LabelwrightError):
    """A GPU failure after which this process would fail every further image."""


@dataclass(frozen=True)
class WorkerSpec:
    """What a worker is made from, so that another device or machine can make the same one."""

    steps: tuple[ItemStep, ...]
    placement: Placement

    @classmethod
    def of(cls, steps: Iterable[ItemStep], placement: Placement) -> "WorkerSpec":
        """The spec of these steps, each with the placement's runtime."""
        runtime = placement.runtime
        placed = (s if s.runtime == runtime else replace(s, runtime=runtime) for s in steps)
        return cls(tuple(placed), placement)

    @property
    def cache_keys(self) -> list[str]:
        """Every key that a worker may read."""
        return [step.cache_key for step in self.steps]

    def on(self, placement: Placement) -> "WorkerSpec":
        """The same steps, with models of their own, placed elsewhere."""
        steps = tuple(replace(step, runtime=placement.runtime) for step in self.steps)
        return WorkerSpec(steps, placement)

    def on_driver(self) -> "WorkerSpec":
        """The same steps, placed on this machine.

        For the little that runs beside the driver, which may lack the cluster's GPUs.
        """
        place = self.placement
        if place.ray:
            device = choose_device("cpu" if place.device == "cpu" else "auto")
            place = replace(place, ray=None, device=device)
        return self.on(place)


class Worker:
    """The item steps, with a cache to read and a way to load pixels."""

    def __init__(self, spec: WorkerSpec, cache: Entries) -> None:
        self.steps, self.cache = spec.steps, cache
        self.load: Loader = spec.steps[0].load
        self._huge = threading.Lock()

    def using(self, cache: Entries, load: Loader) -> "Worker":
        """The same models, fed from elsewhere."""
        twin = copy.copy(self)
        twin.cache, twin.load = cache, load
        return twin

    def recall(self, item: Item) -> Outcome | None:
        """The outcome, if the cache holds all that it takes."""
        try:
            return self.using(self.cache, _refuse).examine(item)
        except NoPixels:
            return None

    def examine(self, item: Item) -> Outcome:
        """The outcome of every step, computing only what the cache lacks."""
        work = WorkItem(item, self.load, self.cache)
        is_huge = (item.width or 0) * (item.height or 0) > _HUGE_PIXELS
        with self._huge if is_huge else nullcontext():
            for step in self.steps:
                if step.needs is None or step.needs in work.outcome.outputs:
                    _attempt(step, work)
        return work.outcome


def _refuse(item: Item) -> Image.Image:
    raise NoPixels


def _attempt(step: ItemStep, work: WorkItem) -> None:
    name, outcome = step.info.name, work.outcome
    try:
        outcome.outputs[name] = step.run(work)
    except Abstain as reason:
        outcome.abstentions[name] = str(reason)
    except ImageError as error:
        outcome.faults[name] = str(error)
    except LabelwrightError:
        raise
    except Exception as error:  # One odd image must not end a job of hours.
        if spoils_device(error):
            raise DeviceFailed(
                f"The GPU failed on {work.item.name} ({one_line(error)}). Run the command "
                "again: finished images are kept."
            ) from error
        outcome.faults[name] = f"the {name} failed: {type(error).__name__}: {one_line(error)}"
