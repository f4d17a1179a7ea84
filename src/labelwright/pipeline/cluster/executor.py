"""Hand images to Ray actors, a bounded number at a time, and outlive the loss of any."""

import time
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import ray
from ray.exceptions import RayError, RayTaskError
from threadpoolctl import threadpool_limits

from labelwright.core.compute import RaySettings
from labelwright.core.errors import ImageError, LabelwrightError, one_line
from labelwright.core.items import Item
from labelwright.pipeline.cluster.remote import RemoteWorker, Task, identity, model_files
from labelwright.pipeline.devices import cluster_gpus
from labelwright.pipeline.item_steps import Entries, Outcome
from labelwright.pipeline.worker import DeviceFailed, Worker, WorkerSpec

# An image that was in hand this often when a worker died is taken to be the cause.
_MOST_DEATHS = 3
_SECONDS_BETWEEN_COUNTS = 5
_SECONDS_TO_CLOSE = 2


@dataclass(eq=False)
class _Actor:
    handle: Any
    free: int = 0
    """How many more images it may be given; none until it is ready."""
    ready: bool = False
    reads_images: bool = True


class RayExecutor:
    """The executor that runs workers as Ray actors.

    Actors start when the first image needs a model, so a cached job starts none.
    """

    def __init__(self, spec: WorkerSpec, cache: Entries, settings: RaySettings) -> None:
        self._spec, self._worker, self._settings = spec, Worker(spec, cache), settings
        self._on_gpu = spec.placement.device != "cpu"
        self._threads = spec.placement.runtime.workers
        self._actors: set[_Actor] = set()
        self._calls: dict[Any, tuple[_Actor, Task | None]] = {}
        """What Ray is working on: an actor's task, or with None its preparation."""
        self._again: deque[Task] = deque()
        self._deaths: Counter[str] = Counter()
        self._failed_starts = 0
        self._files: Any = None
        self._counted = -float("inf")

    def examine(self, items: Iterable[Item], total: int) -> Iterator[Outcome]:
        """One outcome an item. Those that the cache holds never leave the driver."""
        with threadpool_limits(1, user_api="blas"):
            for item in items:
                if cached := self._worker.recall(item):
                    yield cached
                else:
                    self._again.append(self._task(item))
                    yield from self._work(total, until_idle=False)
            yield from self._work(total, until_idle=True)

    def close(self) -> None:
        """Stop the actors."""
        if closing := [actor.handle.close.remote() for actor in self._actors if actor.ready]:
            ray.wait(closing, num_returns=len(closing), timeout=_SECONDS_TO_CLOSE)
        for actor in self._actors:
            ray.kill(actor.handle)
        self._actors.clear()

    def _task(self, item: Item) -> Task:
        entries = {key: self._worker.cache.get(key, item.id) for key in self._spec.cache_keys}
        return Task(item, {key: arrays for key, arrays in entries.items() if arrays})

    def _work(self, total: int, *, until_idle: bool) -> Iterator[Outcome]:
        """Until every waiting image is handed out, or until all are answered."""
        staffed = time.monotonic()
        while True:
            yield from self._hand_out()
            if not (self._again or (until_idle and any(t for _, t in self._calls.values()))):
                return
            self._hire(total)
            done, _ = ray.wait(list(self._calls), timeout=1)
            for call in done:
                yield from self._receive(call)
            if any(actor.ready for actor in self._actors):
                staffed = time.monotonic()
            elif time.monotonic() - staffed > self._settings.patience:
                raise LabelwrightError(
                    f"The cluster ran no worker for {self._settings.patience:g} s; each needs "
                    f"{self._needs()}. See `ray status`, or raise `ray.patience`. Finished "
                    "images are kept."
                )

    def _hand_out(self) -> Iterator[Outcome]:
        while self._again:
            # An image that may have killed a worker goes alone, so that it takes no other along.
            suspect = self._deaths[self._again[0].item.id] > 0
            actor = max(self._actors, key=lambda one: one.free, default=None)
            if not actor or actor.free < self._places(suspect):
                return
            task = self._again.popleft()
            sendable = task if actor.reads_images else self._with_pixels(task)
            if isinstance(sendable, Outcome):
                yield sendable
            else:
                actor.free -= self._places(suspect)
                self._calls[actor.handle.examine.remote(sendable)] = actor, sendable

    def _with_pixels(self, task: Task) -> Task | Outcome:
        """The outcome, if the driver can't read it either. No model runs here."""
        try:
            return task if task.pixels else replace(task, pixels=self._worker.load(task.item))
        except ImageError as error:
            fault = error

        def fail(item: Item) -> NoReturn:
            raise fault

        return self._worker.using(task, fail).examine(task.item)

    def _places(self, alone: bool) -> int:
        # One more than it has threads, so that it never waits for the driver.
        return self._threads + 1 if alone else 1

    def _receive(self, call: Any) -> Iterator[Outcome]:
        actor, task = self._calls.pop(call)
        try:
            reply = ray.get(call)
        except RayTaskError as error:
            raise LabelwrightError(
                f"A worker failed on the cluster ({one_line(error.cause)}). Install Labelwright "
                "and its plug-ins on every node."
            ) from error
        except RayError as error:
            yield from self._bury(actor, task, error)
            return
        if isinstance(reply, DeviceFailed):
            yield from self._bury(actor, task, reply)
            return
        if isinstance(reply, LabelwrightError):
            raise reply
        if task is None:
            actor.ready, actor.free, self._failed_starts = True, self._places(True), 0
            return
        actor.free += self._places(self._deaths[task.item.id] > 0)
        if reply is not None:
            yield reply
        elif isinstance(sendable := self._with_pixels(task), Outcome):
            yield sendable
        else:
            self._again.appendleft(sendable)
            actor.reads_images = False

    def _bury(self, actor: _Actor, task: Task | None, error: Exception) -> Iterator[Outcome]:
        if actor in self._actors:
            ray.kill(actor.handle)
            self._actors.remove(actor)
            self._counted = -float("inf")
        if task is None:
            self._failed_starts += 1
            if self._failed_starts >= _MOST_DEATHS and not any(a.ready for a in self._actors):
                raise LabelwrightError(
                    f"Workers die as they start on the cluster ({one_line(error)[-300:]}). Check "
                    "that every node has Labelwright, and memory for the models."
                ) from error
            return
        self._deaths[task.item.id] += 1
        if self._deaths[task.item.id] < _MOST_DEATHS:
            self._again.append(task)
        else:
            fault = f"{_MOST_DEATHS} workers in turn died while they examined it"
            yield Outcome(task.item, faults={self._spec.steps[0].info.name: fault})

    def _hire(self, total: int) -> None:
        """Keep as many actors as there is room for, since nodes come and go."""
        if time.monotonic() - self._counted < _SECONDS_BETWEEN_COUNTS:
            return
        self._counted, settings, has = time.monotonic(), self._settings, ray.cluster_resources()
        room = has.get("CPU", 0) / settings.cpus
        gpus, unusable = cluster_gpus() if self._on_gpu else (0, {})
        if self._on_gpu:
            room = min(room, gpus / settings.gpus)
        wanted = max(min(settings.workers or int(room), -(-total // self._threads)), 1)
        self._files = self._files or ray.put(model_files(self._spec))
        for _ in range(wanted - len(self._actors)):
            handle: Any = ray.remote(RemoteWorker).options(
                num_cpus=settings.cpus,
                num_gpus=settings.gpus if self._on_gpu else 0,
                max_concurrency=self._threads,
                scheduling_strategy="SPREAD",
                label_selector={"ray.io/node-id": f"!in({','.join(unusable)})"} if unusable else {},
            )
            actor = _Actor(handle.remote())
            expected = identity(self._spec.cache_keys)
            call = actor.handle.prepare.remote(self._spec, self._files, expected)
            self._calls[call] = actor, None
            self._actors.add(actor)

    def _needs(self) -> str:
        gpu = f" and {self._settings.gpus:g} GPU" if self._on_gpu else ""
        return f"{self._settings.cpus} CPU{gpu}"
