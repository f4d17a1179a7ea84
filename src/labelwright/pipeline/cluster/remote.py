"""The worker as it runs on a node. It needs no access to the project, and writes nothing there."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image
from threadpoolctl import threadpool_limits

from labelwright.core.arrays import Arrays
from labelwright.core.errors import ImageError, LabelwrightError
from labelwright.core.items import Item
from labelwright.pipeline.item_steps import ItemStep, Loader, Outcome
from labelwright.pipeline.worker import DeviceFailed, NoPixels, Worker, WorkerSpec
from labelwright.sources.checkpoint import locate

ModelFiles = Mapping[int, Mapping[str, bytes]]
"""Local models' files, by the step's position and then by name."""


@dataclass(frozen=True)
class Task:
    """One image for a worker on a node, with all that the worker needs from the project."""

    item: Item
    entries: Mapping[str, Arrays] = field(default_factory=dict)
    """What the project's cache already holds for the image, by key."""
    pixels: Image.Image | None = None
    """For a node that can't read the image itself."""

    def get(self, source: str, item: str) -> Arrays | None:
        """The image's cache entry under the key `source`."""
        return self.entries.get(source)

    def load(self, read: Loader, item: Item) -> Image.Image:
        """The pixels that were sent, or else those that the node can `read` for itself."""
        if self.pixels is not None:
            return self.pixels
        with suppress(ImageError, OSError):
            return read(item)
        raise NoPixels


class RemoteWorker:
    """The actor that holds a worker on a node.

    Its methods return a `LabelwrightError`, since Ray would wrap a raised one.
    """

    def __init__(self) -> None:
        self._folder = TemporaryDirectory(prefix="labelwright-")

    def prepare(
        self, spec: WorkerSpec, files: ModelFiles, expected: list[str]
    ) -> LabelwrightError | None:
        """Fetch the models and make the worker.

        `expected` is the driver's `identity`: a node that differs would give other labels.
        """
        threadpool_limits(1, user_api="blas")
        try:
            steps = (self._local(step, at, files.get(at)) for at, step in enumerate(spec.steps))
            spec = replace(spec, steps=tuple(steps))
            self._worker, own = Worker(spec, Task(Item("", "", None, 0, 0))), spec.cache_keys
        except LabelwrightError as error:
            return LabelwrightError(f"On a node of the cluster: {error}")
        if identity(own) != expected:
            return LabelwrightError(
                "A node of the cluster has other versions of Labelwright or its model libraries "
                "than this machine. Install the same on all, as `pip freeze` lists them."
            )
        return None

    def examine(self, task: Task) -> Outcome | LabelwrightError | None:
        """The image's outcome. None asks for the task again, with its `pixels`."""
        worker = self._worker.using(task, partial(task.load, self._worker.load))
        try:
            return worker.examine(task.item)
        except NoPixels:
            return None
        except DeviceFailed as error:
            return error
        except LabelwrightError as error:
            return LabelwrightError(f"On a node of the cluster: {error}")

    def close(self) -> None:
        """Delete the node's copies of local models, before the actor is killed."""
        self._folder.cleanup()

    def _local(self, step: ItemStep, at: int, files: Mapping[str, bytes] | None) -> ItemStep:
        """The step, with its model's files on this node."""
        if not (checkpoint := step.checkpoint):
            return step
        if files is None:
            pinned = f"{checkpoint.name.partition('@')[0]}@{checkpoint.revision}"
            return replace(step, checkpoint=replace(locate(pinned), name=checkpoint.name))
        folder = Path(self._folder.name, str(at))
        folder.mkdir()
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        return replace(step, checkpoint=replace(checkpoint, folder=folder))


def model_files(spec: WorkerSpec) -> ModelFiles:
    """The files of models in local folders, such as students. Nodes fetch hub models themselves."""
    return {
        at: step.checkpoint.contents()
        for at, step in enumerate(spec.steps)
        if step.checkpoint and not step.checkpoint.from_hub
    }


def identity(cache_keys: list[str]) -> list[str]:
    """What a node must share with the driver to give the same labels."""
    return [version("labelwright"), *cache_keys]
