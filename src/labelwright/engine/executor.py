"""Carry items to workers, a bounded number at a time. Only the driver writes what comes back."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, as_completed, wait
from queue import SimpleQueue
from typing import Protocol, TypeVar

from threadpoolctl import threadpool_limits

from labelwright.core.items import Item
from labelwright.engine.recipe import Recipe
from labelwright.engine.worker import Outcome, Worker

Task = TypeVar("Task")
Result = TypeVar("Result")


class Executor(Protocol):
    def examine(self, items: Iterable[Item], total: int) -> Iterator[Outcome]:
        """One outcome an item, in any order."""

    def close(self) -> None: ...


class LocalExecutor:
    """Threads on this machine. A picture goes to whichever device has a place free."""

    def __init__(self, recipe: Recipe, worker: Worker) -> None:
        self._first = worker
        copies = [recipe.on(name).worker(worker.cache) for name in recipe.lineup.more_devices]
        self._places: SimpleQueue[Worker] = SimpleQueue()
        for copy in [worker, *copies] * recipe.lineup.runtime.workers:
            self._places.put(copy)
        self._threads = self._places.qsize()

    def examine(self, items: Iterable[Item], total: int) -> Iterator[Outcome]:
        return run_locally(self._examine, items, self._threads)

    def close(self) -> None:
        pass

    def _examine(self, item: Item) -> Outcome:
        worker = self._places.get()
        try:
            worker.probe_for = self._first.probe_for
            return worker.examine(item)
        finally:
            self._places.put(worker)


def run_locally(
    work: Callable[[Task], Result], tasks: Iterable[Task], workers: int
) -> Iterator[Result]:
    """Results as they finish, so that a slow picture doesn't hold finished ones in memory."""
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
