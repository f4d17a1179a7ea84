"""Pass pictures through a worker, and commit what it computes to the cache."""

from collections.abc import Callable, Iterable, Iterator

from labelwright.core.arrays import Arrays
from labelwright.core.items import Item
from labelwright.core.progress import Progress
from labelwright.engine.executor import Executor, LocalExecutor
from labelwright.engine.recipe import Recipe
from labelwright.engine.worker import Outcome, Worker
from labelwright.store.workspace import Workspace

# A part is written when it has this many claims or pictures, which bounds memory.
_CLAIMS_A_PART, _PICTURES_A_PART = 100_000, 2_000


class Examination:
    """Model outputs reach the cache as they come, so a killed job repeats none of them."""

    def __init__(
        self, workspace: Workspace, worker: Worker, recipe: Recipe, progress: Progress
    ) -> None:
        self.worker, self.cache, self.progress = worker, workspace.cache, progress
        self._limit, self._executor = workspace.cache_limit, _executor(recipe, worker)
        self._bytes_since_trim = 0
        self.computed: set[str] = set()
        """The pictures on which a model ran, in any pass."""
        self.complete: Callable[[Outcome], None] = lambda outcome: None
        """Adds the answers of sources that run on the driver, as a user's rules do."""

    def over(
        self, items: Iterable[Item], total: int, step: str, skipped: Callable[[], int] = int
    ) -> Iterator[Outcome]:
        """When an outcome is given, its picture's entries are in the cache.

        `skipped` says how many of the `total` have so far been left out of `items`.
        """
        self.progress(step, 0, total)
        for done, outcome in enumerate(self._executor.examine(items, total), start=1):
            self.commit(outcome.item.id, outcome.fresh)
            self.complete(outcome)
            self.progress(step, done + skipped(), total)
            yield outcome

    def commit(self, item: str, fresh: dict[str, Arrays]) -> None:
        """Move the entries out of `fresh`, by source, into the cache."""
        if fresh and self._bytes_since_trim > self._limit / 10:
            self.trim()
        while fresh:
            source, arrays = fresh.popitem()
            self.cache.put(source, item, arrays)
            self.computed.add(item)
            self._bytes_since_trim += sum(array.nbytes for array in arrays.values())

    def close(self) -> None:
        self._executor.close()

    def trim(self) -> None:
        if self._bytes_since_trim:
            self.cache.trim(self._limit)
            self._bytes_since_trim = 0


def _executor(recipe: Recipe, worker: Worker) -> Executor:
    if not recipe.lineup.ray:
        return LocalExecutor(recipe, worker)
    from labelwright.engine.cluster.executor import RayExecutor

    return RayExecutor(recipe, worker, recipe.lineup.ray)


def in_parts(outcomes: Iterable[Outcome]) -> Iterator[list[Outcome]]:
    part: list[Outcome] = []
    claims = 0
    for outcome in outcomes:
        part.append(outcome)
        claims += sum(len(answer.found) for answer in outcome.answers.values())
        if claims >= _CLAIMS_A_PART or len(part) >= _PICTURES_A_PART:
            yield part
            part, claims = [], 0
    if part:
        yield part
