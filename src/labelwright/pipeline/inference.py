"""Pass images through the item steps, and commit what they compute to the cache."""

from collections.abc import Callable, Iterable, Iterator

from labelwright.core.items import Item
from labelwright.core.progress import Progress
from labelwright.pipeline.executor import Executor, LocalExecutor, ProbeFor
from labelwright.pipeline.item_steps import Outcome
from labelwright.pipeline.worker import WorkerSpec
from labelwright.store.cache import CacheWriter


class InferenceRunner:
    """The driver's side of the item steps. Outputs reach the cache as they come, so a killed
    run repeats none of them."""

    def __init__(self, spec: WorkerSpec, cache: CacheWriter, progress: Progress) -> None:
        self.cache, self.progress = cache.cache, progress
        self._writer, self._executor = cache, _executor(spec, cache)

    def over(
        self,
        items: Iterable[Item],
        total: int,
        step: str,
        probe_for: ProbeFor = lambda item: None,
        skipped: Callable[[], int] = int,
    ) -> Iterator[Outcome]:
        """One outcome an item, in any order. When one is given, its entries are in the cache.

        `step` names the work in the progress bar. `skipped` says how many of the `total` have so
        far been left out of `items`.
        """
        self.progress(step, 0, total)
        for done, outcome in enumerate(self._executor.examine(items, total, probe_for), start=1):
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
