"""Carry images to workers, a bounded number at a time, and cache what the workers compute."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, as_completed, wait
from dataclasses import replace
from queue import SimpleQueue
from typing import Protocol, TypeVar

from threadpoolctl import threadpool_limits

from labelwright.core.items import Item
from labelwright.core.progress import Progress
from labelwright.pipeline.item_steps import Entries, Outcome
from labelwright.pipeline.worker import Worker, WorkerSpec
from labelwright.store.cache import CacheWriter

Task = TypeVar("Task")
Result = TypeVar("Result")


class Executor(Protocol):
    """What carries items to workers."""

    def examine(self, items: Iterable[Item], total: int) -> Iterator[Outcome]:
        """One outcome an item, in any order."""

    def close(self) -> None:
        """Release the workers."""


class LocalExecutor:
    """The executor that runs workers in threads. An image goes to whichever device is free."""

    def __init__(self, spec: WorkerSpec, cache: Entries) -> None:
        place = spec.placement
        copies = [spec.on(replace(place, device=name)) for name in place.more_devices]
        self._places: SimpleQueue[Worker] = SimpleQueue()
        for worker in [Worker(one, cache) for one in (spec, *copies)] * place.runtime.workers:
            self._places.put(worker)
        self._threads = self._places.qsize()

    def examine(self, items: Iterable[Item], total: int) -> Iterator[Outcome]:
        """One outcome an item, as each finishes."""

        def examine_one(item: Item) -> Outcome:
            worker = self._places.get()
            try:
                return worker.examine(item)
            finally:
                self._places.put(worker)

        return run_locally(examine_one, items, self._threads)

    def close(self) -> None:
        """Threads need no release."""


def run_locally(
    work: Callable[[Task], Result], tasks: Iterable[Task], workers: int
) -> Iterator[Result]:
    """The results of `work` on each task, from a pool of threads, as they finish.

    So a slow image doesn't hold finished ones in memory.
    """
    pool = ThreadPoolExecutor(workers)
    running: set[Future[Result]] = set()
    # NumPy's own threads would spin on the cores that the models need.
    with threadpool_limits(1, user_api="blas"):
        try:
            for task in tasks:
                running.add(pool.submit(work, task))
                if len(running) > workers:
                    finished, running = wait(running, return_when=FIRST_COMPLETED)
                    yield from (future.result() for future in finished)
            yield from (future.result() for future in as_completed(running))
        finally:
            pool.shutdown(cancel_futures=True)


class InferenceRunner:
    """The driver's side of the item steps, and the only writer of the cache.

    Outputs reach the cache as they come, so a killed run repeats none of them.
    """

    def __init__(self, spec: WorkerSpec, cache: CacheWriter, progress: Progress) -> None:
        self.cache, self.progress = cache.cache, progress
        self._writer, self._executor = cache, _executor(spec, cache)

    def over(
        self,
        items: Iterable[Item],
        total: int,
        step: str,
        skipped: Callable[[], int] = int,
    ) -> Iterator[Outcome]:
        """One outcome an item, in any order. When one is given, its entries are in the cache.

        `step` names the work in the progress bar. `skipped` says how many of the `total` have so
        far been left out of `items`.
        """
        self.progress(step, 0, total)
        for done, outcome in enumerate(self._executor.examine(items, total), start=1):
            self._writer.commit(outcome.item.id, outcome.fresh)
            self.progress(step, done + skipped(), total)
            yield outcome

    def close(self) -> None:
        """Release the workers."""
        self._executor.close()


def _executor(spec: WorkerSpec, cache: CacheWriter) -> Executor:
    if not spec.placement.ray:
        return LocalExecutor(spec, cache.cache)
    from labelwright.pipeline.cluster.executor import RayExecutor

    return RayExecutor(spec, cache.cache, spec.placement.ray)
