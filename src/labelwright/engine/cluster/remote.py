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
from labelwright.core.errors import LabelwrightError, PictureError
from labelwright.core.items import Item
from labelwright.engine.recipe import Recipe
from labelwright.engine.worker import DeviceFailed, Loader, NoPixels, Outcome
from labelwright.methods.probe import Probe
from labelwright.sources.checkpoint import Checkpoint, locate, model_files_in

ModelFiles = Mapping[str, Mapping[str, bytes]]
"""Local models' files, by role and then by name."""


@dataclass(frozen=True)
class Task:
    item: Item
    entries: Mapping[str, Arrays] = field(default_factory=dict)
    """What the project's cache already holds for the picture, by key."""
    probe: Probe | None = None
    pixels: Image.Image | None = None
    """For a node that can't read the picture itself."""

    def get(self, source: str, item: str) -> Arrays | None:
        return self.entries.get(source)

    def load(self, read: Loader, item: Item) -> Image.Image:
        if self.pixels is not None:
            return self.pixels
        with suppress(PictureError, OSError):
            return read(item)
        raise NoPixels


class RemoteWorker:
    """Its methods return a `LabelwrightError`, since Ray would wrap a raised one."""

    def __init__(self) -> None:
        self._folder = TemporaryDirectory(prefix="labelwright-")

    def prepare(
        self, recipe: Recipe, files: ModelFiles, expected: list[str]
    ) -> LabelwrightError | None:
        """`expected` is the driver's `identity`: a node that differs would give other labels."""
        threadpool_limits(1, user_api="blas")
        try:
            found = {
                role: self._checkpoint(role, checkpoint, files.get(role))
                for role, checkpoint in recipe.checkpoints.items()
            }
            self._worker = replace(recipe, checkpoints=found).worker(Task(Item("", "", None, 0, 0)))
        except LabelwrightError as error:
            return LabelwrightError(f"On a node of the cluster: {error}")
        if identity(self._worker.cache_keys) != expected:
            return LabelwrightError(
                "A node of the cluster has other versions of Labelwright or its model libraries "
                "than this machine. Install the same on all, as `pip freeze` lists them."
            )
        return None

    def examine(self, task: Task) -> Outcome | LabelwrightError | None:
        """None asks for the task again, with its `pixels`."""
        worker = self._worker.using(task, partial(task.load, self._worker.load))
        worker.probe_for = (lambda _: probe) if (probe := task.probe) else None
        try:
            return worker.examine(task.item)
        except NoPixels:
            return None
        except DeviceFailed as error:
            return error
        except LabelwrightError as error:
            return LabelwrightError(f"On a node of the cluster: {error}")

    def close(self) -> None:
        """An actor is killed outright, which would leave its copies of models on the node."""
        self._folder.cleanup()

    def _checkpoint(
        self, role: str, checkpoint: Checkpoint, files: Mapping[str, bytes] | None
    ) -> Checkpoint:
        if files is None:
            pinned = f"{checkpoint.name.partition('@')[0]}@{checkpoint.revision}"
            return replace(locate(pinned), name=checkpoint.name)
        folder = Path(self._folder.name, role)
        folder.mkdir()
        for name, content in files.items():
            (folder / name).write_bytes(content)
        return replace(checkpoint, folder=folder)


def model_files(recipe: Recipe) -> ModelFiles:
    """Models in local folders, such as students. Each node fetches hub models for itself."""
    return {
        role: {file.name: file.read_bytes() for file in model_files_in(checkpoint.folder)}
        for role, checkpoint in recipe.checkpoints.items()
        if not checkpoint.from_hub
    }


def identity(cache_keys: list[str]) -> list[str]:
    return [version("labelwright"), *cache_keys]
